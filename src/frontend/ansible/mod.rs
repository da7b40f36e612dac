//! The frontend for Ansible: the command `plugin` on the controller, and `module` on a remote host.
//!
//! Both speak JSON lines. The binary sends questions (`ask`) and notices (`tell`). The plugin sends one [`Start`], and
//! then one answer to each question. The last notice is the `result`, or a `handoff` with the job for `module` to
//! carry out. `plugin` then says hello again, and serves the task's next item or retry.

mod background;
mod channel;
mod handoff;
mod questions;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use background::Background;
use channel::{Channel, send};
use handoff::{Delivery, Handoff};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::engine::frontend::{Application, ExecutionTarget, Frontend, Standalone};
use crate::engine::report::{Action, Notice, Topic};
use crate::modules;
use crate::modules::{Context, Invocation, Module, Prepared, WithModule};

/// The version of the protocol. Raise it whenever the plugin and the binary would misunderstand each other. The
/// plugin's copy is in plugins/plugin_utils/runner/binary.py.
pub const PROTOCOL: u64 = 9;

#[derive(Deserialize)]
struct Start {
    module: String,
    arguments: Map<String, Value>,
    target: ExecutionTarget,
    invocation: Invocation,
    /// This is `Some` if the task has the keyword `async`.
    background: Option<Background>,
}

#[derive(Serialize)]
#[serde(tag = "tell", rename_all = "snake_case")]
enum LastNotice<T> {
    Result { result: T },
    Handoff { job: T },
}

/// Checks the protocol version of a first message, and deserializes its field `key`. Errors do not quote the message.
fn opening<T: serde::de::DeserializeOwned>(mut message: Value, key: &str) -> Result<T> {
    if message["protocol"] != PROTOCOL {
        let (theirs, version) = (message["protocol"].as_u64().unwrap_or_default(), env!("CARGO_PKG_VERSION"));
        bail!(
            "The plugin speaks protocol {theirs}, but k8s-template {version} speaks {PROTOCOL}. \
             Install matching versions."
        );
    }
    serde_json::from_value(message[key].take()).ok().context("The plugin's message is malformed.")
}

fn greet() {
    send(&json!({"tell": "hello", "protocol": PROTOCOL}));
}

fn send_result(result: impl Serialize) {
    send(&LastNotice::Result { result });
}

/// Passes notices on to the plugin. An unchanged resource gets its line only under `-v`, and a dry run of the role's own
/// gets none for its resources.
fn tell_plugin(invocation: &Invocation) -> impl Fn(Notice) + use<> {
    let is_verbose = invocation.is_verbose;
    let is_silent = invocation.review.application.as_ref().is_some_and(Application::is_silent);
    move |notice| match notice {
        Notice::Line { topic: Topic::Action(_) | Topic::Waiting, .. } if is_silent => {}
        Notice::Line { topic: Topic::Action(Action::Unchanged), .. } if !is_verbose => {}
        notice => send(&notice),
    }
}

/// Serves the loop items and retries of one task. The process ends when its standard input closes.
pub fn plugin() -> ! {
    let _ = std::thread::Builder::new().spawn(cluster::transport::warm_up);
    let channel = Arc::new(Channel::listen());
    loop {
        greet();
        let served =
            channel.receive().and_then(|message| opening(message, "start")).and_then(|start: Start| {
                modules::by_name(&start.module.clone(), Call { start, channel: channel.clone() })
            });
        served.unwrap_or_else(|error| send_result(modules::refusal::<()>(error)));
    }
}

/// One item or retry of a task, on the controller.
struct Call {
    start: Start,
    channel: Arc<Channel>,
}

impl WithModule for Call {
    fn with<M: Module>(self) {
        let Start { arguments, target, invocation, background, .. } = self.start;
        let sink = tell_plugin(&invocation);
        let (arguments, task) = match modules::parse::<M>(arguments, invocation) {
            Ok(parsed) => parsed,
            Err(error) => return send_result(modules::refusal::<M::Output>(error)),
        };
        let mut context = Context::new(task, self.channel.clone(), &sink);
        let job = match modules::prepare::<M>(arguments, target, &mut context) {
            Prepared::Job(job) => job,
            Prepared::Done(result) => return send_result(result),
        };
        let must_travel =
            target != ExecutionTarget::ThisProcess && (M::needs_its_host(&job) || background.is_some());
        let handoff = Handoff { module: M::NAME.into(), task: context.into_task(), job, background };
        if must_travel {
            send(&LastNotice::Handoff { job: Delivery::Job(handoff.into()) });
        } else {
            carry_out::<M>(handoff, self.channel);
        }
    }
}

fn carry_out<M: Module>(handoff: Handoff<M::Job>, frontend: Arc<dyn Frontend>) {
    if let Some(background) = handoff.background.clone() {
        return match background.start(handoff, M::MAY_CHANGE) {
            Ok(started) => send_result(started),
            Err(error) => send_result(modules::refusal::<M::Output>(error)),
        };
    }
    let sink = tell_plugin(&handoff.task.invocation);
    send_result(modules::run::<M>(handoff.job, &Context::new(handoff.task, frontend, &sink)));
}

/// Carries out one job on a remote host, or as another user.
pub fn module(file: Option<&Path>) {
    let delivery = Delivery::read(file);
    greet();
    channel::keep_probing();
    let served = delivery.and_then(|delivery| match delivery {
        Delivery::Job(handoff) => modules::by_name(&handoff.module.clone(), OnTheHost(*handoff)),
        Delivery::Reads(reads) => {
            send_result(json!({"sealed": reads.run()}));
            Ok(())
        }
    });
    served.unwrap_or_else(|error| send_result(modules::refusal::<()>(error)));
}

struct OnTheHost(Handoff<Value>);

impl WithModule for OnTheHost {
    fn with<M: Module>(self) {
        match self.0.typed() {
            Ok(handoff) => carry_out::<M>(handoff, Arc::new(Standalone::default())),
            Err(error) => send_result(modules::refusal::<M::Output>(error)),
        }
    }
}

/// Runs a job in the process that [`Background::start`] spawns. Nobody reads its output.
pub fn in_background() {
    if let Ok(Delivery::Job(handoff)) = Delivery::read(None) {
        let _ = modules::by_name(&handoff.module.clone(), InBackground(*handoff));
    }
}

struct InBackground(Handoff<Value>);

impl WithModule for InBackground {
    fn with<M: Module>(self) {
        if let Ok(Handoff { task, job, background: Some(background), .. }) = self.0.typed() {
            background.see_through::<M>(task, job);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::modules::template::{Arguments, TemplateModule};
    use crate::testing::{json_values, seeded};

    proptest! {
        #![proptest_config(ProptestConfig { cases: 300, ..seeded() })]

        #[test]
        fn any_arguments_are_refused_or_survive_the_handoff(name in "wait|images|template|definition|mode|wait_timeout|validate|kubeconfig|registry_mirrors|api_version", value in json_values()) {
            let message = json!({"protocol": PROTOCOL, "start": {
                "module": "k8s_template", "arguments": {"kind": "Pod", name: value}, "target": "this_process", "invocation": Invocation::default(),
            }});
            let line = message.to_string();
            let start: Start = opening(base::json::parse(line.as_bytes()).unwrap(), "start").unwrap();
            if let Ok((job, task)) = modules::parse::<TemplateModule>(start.arguments, start.invocation) {
                let sent = json!(Handoff { module: start.module, task, job, background: None });
                let received: Handoff<Value> = opening(json!({"protocol": PROTOCOL, "job": sent}), "job").unwrap();
                prop_assert_eq!(json!(received.typed::<Arguments>().unwrap()), sent);
            }
        }

        #[test]
        fn any_other_opening_is_refused(message in json_values()) {
            prop_assert!(opening::<Start>(message, "start").is_err());
        }
    }
}
