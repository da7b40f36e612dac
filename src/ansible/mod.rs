//! The front door for Ansible: `plugin` on the controller, `module` on a remote host.
//!
//! All speak JSON lines. The binary sends questions (`ask`) and notices (`tell`); the plugin sends one
//! [`Start`], then one answer to each question. The last notice is the `result`, or a `handoff` with the job
//! for `module` to carry out. `plugin` then says hello anew, and serves the task's next item or retry.

mod background;
mod channel;
mod job;
mod questions;

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::host::{Host, Standalone};
use crate::report::Notice;
use crate::request::{Invocation, Site};
use background::Background;
use channel::{Channel, send};
use job::{Ending, Job, Plugin};

/// Raised whenever the plugin and the binary would misunderstand each other. plugins/plugin_utils/binary.py
/// has its twin.
pub const PROTOCOL: u64 = 7;

#[derive(Deserialize)]
struct Start {
    plugin: Plugin,
    arguments: Map<String, Value>,
    site: Site,
    invocation: Invocation,
    /// Set under the keyword `async`.
    background: Option<Background>,
}

#[derive(Serialize, Deserialize)]
struct Handoff {
    job: Job,
    background: Option<Background>,
}

/// Reads a first message. Errors do not quote it.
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

#[derive(Serialize)]
#[serde(tag = "tell", rename_all = "snake_case")]
enum LastNotice {
    Result { result: Ending },
    Handoff { job: Handoff },
}

fn tell(notice: Notice) {
    send(&notice);
}

fn carry_out(Handoff { job, background }: Handoff, host: &Arc<dyn Host>) -> Ending {
    match background {
        Some(background) => background.start(job),
        None => job.finish(host, &tell),
    }
}

/// It ends with its input.
pub fn plugin() -> ! {
    let channel = Arc::new(Channel::listen());
    loop {
        send(&serve(&channel));
    }
}

fn serve(channel: &Arc<Channel>) -> LastNotice {
    greet();
    let Start { plugin, arguments, site, invocation, background } =
        match channel.receive().and_then(|message| opening(message, "start")) {
            Ok(start) => start,
            Err(error) => return LastNotice::Result { result: Plugin::Template.refusal(&error) },
        };
    let host: Arc<dyn Host> = channel.clone();
    match plugin.prepare(arguments, invocation, site, &host, &tell) {
        Ok(job) if site != Site::ThisProcess && (job.needs_its_host() || background.is_some()) => {
            LastNotice::Handoff { job: Handoff { job, background } }
        }
        Ok(job) => LastNotice::Result { result: carry_out(Handoff { job, background }, &host) },
        Err(result) => LastNotice::Result { result },
    }
}

/// The job comes on standard input, or in a file, which is removed at once since it holds Secrets.
pub fn module(file: Option<&Path>) {
    let handoff = read_handoff(file);
    greet();
    channel::keep_probing();
    let host: Arc<dyn Host> = Arc::new(Standalone::default());
    let result =
        handoff.map_or_else(|error| Plugin::Template.refusal(&error), |handoff| carry_out(handoff, &host));
    send(&LastNotice::Result { result });
}

/// The process that [`Background::start`] leaves behind.
pub fn in_background() {
    if let Ok(Handoff { job, background: Some(background) }) = read_handoff(None) {
        background.see_through(job);
    }
}

fn read_handoff(file: Option<&Path>) -> Result<Handoff> {
    let mut bytes = Vec::new();
    match file {
        Some(file) => {
            std::fs::File::open(file)?.read_to_end(&mut bytes)?;
            let _ = std::fs::remove_file(file);
        }
        None => drop(std::io::stdin().read_to_end(&mut bytes)?),
    }
    opening(crate::json::parse(&bytes).ok().context("The job is not JSON.")?, "job")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::request::Request;
    use crate::testing::{json_values, seeded};

    proptest! {
        #![proptest_config(ProptestConfig { cases: 300, ..seeded() })]

        #[test]
        fn any_arguments_are_refused_or_survive_the_handoff(name in "wait|images|template|definition|mode|wait_timeout|validate|kubeconfig|registry_mirrors|api_version", value in json_values()) {
            let message = json!({"protocol": PROTOCOL, "start": {
                "plugin": "template", "arguments": {"kind": "Pod", name: value}, "site": "this_process", "invocation": Invocation::default(),
            }});
            let line = message.to_string();
            let start: Start = opening(crate::json::parse(line.as_bytes()).unwrap(), "start").unwrap();
            if let Ok(request) = Request::new(start.arguments, start.invocation) {
                let sent = serde_json::to_value(&request).unwrap();
                let received: Request = opening(json!({"protocol": PROTOCOL, "job": sent}), "job").unwrap();
                prop_assert_eq!(serde_json::to_value(received).unwrap(), sent);
            }
        }

        #[test]
        fn any_other_opening_is_refused(message in json_values()) {
            prop_assert!(opening::<Start>(message, "start").is_err());
        }
    }
}
