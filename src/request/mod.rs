//! The typed requests that the front doors, Ansible and the command line, produce.

mod chart;
mod options;
mod pass;
mod query;
mod spec;
mod waiting;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use chart::Chart;
pub use options::*;
pub use pass::{Pass, SetPass};
pub use query::{ClusterInfo, Query};
pub use spec::boolean;
pub use waiting::Waiting;

use crate::cluster::{Access, Connection, Memory};
use crate::environment::Environment;
use crate::net::Network;
use crate::object::selector;

/// How the task is run, as opposed to what it asks for.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Invocation {
    pub check_mode: bool,
    pub diff: bool,
    /// Nothing in the diff is folded.
    pub is_verbose: bool,
    pub role: Option<String>,
    /// The role `manifests` has chosen the set's name, so a clash over it is not the user's to solve.
    pub is_set_named_by_role: bool,
    pub environment: Environment,
    /// Set where the task runs more than once.
    pub pass: Option<Pass>,
    pub memory: Option<Memory>,
}

impl Invocation {
    pub fn access<'a>(&'a self, connection: &'a Connection, network: &'a Arc<dyn Network>) -> Access<'a> {
        Access { connection, environment: &self.environment, memory: self.memory.as_ref(), network }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    pub options: Options,
    pub method: Method,
    pub invocation: Invocation,
    pub warnings: Vec<String>,
}

/// Where the second half of the task runs.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Site {
    ThisProcess,
    /// This machine, under `become`.
    AnotherUser,
    AnotherMachine,
}

/// How an object that exists is brought up to date.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Method {
    Apply,
    Patch,
    Replace,
}

impl Request {
    pub fn new(mut arguments: Map<String, Value>, invocation: Invocation) -> Result<Self> {
        let warnings = spec::settle_aliases(&mut arguments, &spec::TEMPLATE);
        let mut arguments = spec::conform(arguments, &spec::TEMPLATE, "")?;
        if arguments["state"] == "absent" && arguments.get("name").is_some_and(|name| name == "") {
            bail!("The option 'name' is empty. Name what to delete, or leave the option out.");
        }
        drop_empty(&mut arguments);
        check_mirrors(&arguments["registry_mirrors"])?;
        let mut options: Options = serde_json::from_value(arguments.into())?;
        options.waiting.settle()?;
        options.chart.iter_mut().try_for_each(Chart::settle)?;
        check_combinations(&options)?;
        selector::parse(&options.label_selectors)?;
        let request = Self { method: method(&options), options, invocation, warnings };
        request.file_mode()?;
        Ok(request)
    }

    /// The permissions of `dest`. As everywhere in Ansible, text is octal and a number is taken as it is.
    pub fn file_mode(&self) -> Result<u32> {
        let mode = match &self.options.mode {
            None => Some(0o600),
            Some(Value::String(text)) => u32::from_str_radix(text.trim_start_matches("0o"), 8).ok(),
            Some(other) => other.as_u64().and_then(|mode| mode.try_into().ok()),
        };
        mode.filter(|mode| *mode <= 0o777)
            .context("The option 'mode' must be octal and in quotes, such as '0644'.")
    }
}

/// An empty string counts as not set, as in kubernetes.core.
fn drop_empty(arguments: &mut Map<String, Value>) {
    arguments.retain(|name, value| {
        *value != ""
            || matches!(name.as_str(), "template" | "resource_definition" | "api_version" | "approve")
    });
    arguments.retain(|name, value| name != "kubeconfig" || *value != json!({}) && *value != json!([]));
}

fn method(options: &Options) -> Method {
    let is_whole_manifest = options.template.is_some() || options.src.is_some() || options.chart.is_some();
    let asks_for_patch = options.merge_type.is_some() || options.state == State::Patched;
    match options.apply {
        Some(true) => Method::Apply,
        _ if options.force => Method::Replace,
        None if is_whole_manifest && !asks_for_patch => Method::Apply,
        _ => Method::Patch,
    }
}

fn is_prefix(text: &str) -> bool {
    !text.is_empty() && !text.contains("://") && !text.contains(['*', ' ', '@'])
}

fn check_mirrors(mirrors: &Value) -> Result<()> {
    let is_sound = |(from, to): (&String, &Value)| {
        (from == "*" || is_prefix(from)) && to.as_str().is_some_and(is_prefix)
    };
    if !mirrors.as_object().into_iter().flatten().all(is_sound) {
        bail!(
            "The option 'registry_mirrors' must map a registry or prefix, or '*', to another, as in \
             {{gcr.io: registry.example/gcr}}. Neither takes https:// or a pattern."
        );
    }
    Ok(())
}

fn check_combinations(options: &Options) -> Result<()> {
    let template = ("template", options.template.is_some());
    let src = ("src", options.src.is_some());
    let definition = ("definition", options.resource_definition.is_some());
    let prune = ("prune", options.prune);
    let apply_set = ("apply_set", options.apply_set.is_some());
    let dest = ("dest", options.dest.is_some());
    let selectors = ("label_selectors", !options.label_selectors.is_empty());
    let removes_set = ("state: absent with apply_set", apply_set.1 && options.state == State::Absent);
    let chart = ("chart", options.chart.is_some());
    let whole_release = "It is about a whole release.";
    let is_applied = "A chart is always applied.";
    let one_input = "Keep one, or use two tasks.";
    let partial = "What the task passes over would be deleted.";
    let conflicts = [
        (template, src, one_input),
        (template, definition, one_input),
        (src, definition, one_input),
        (("name", options.name.is_some()), ("generate_name", options.generate_name.is_some()), "Keep one."),
        (("merge_type", options.merge_type.is_some()), ("apply", options.apply == Some(true)), "Keep one."),
        (prune, selectors, partial),
        (removes_set, selectors, partial),
        (prune, ("state: patched", options.state == State::Patched), partial),
        (chart, ("state: patched", options.state == State::Patched), is_applied),
        (
            ("approve", options.approve.is_some()),
            ("state: rendered", options.state == State::Rendered),
            "It makes no plan.",
        ),
        (chart, ("force", options.force), is_applied),
        (chart, ("merge_type", options.merge_type.is_some()), is_applied),
        (chart, ("apply: false", options.apply == Some(false)), is_applied),
        (chart, ("kind", options.kind.is_some()), one_input),
        (chart, ("name", options.name.is_some()), "The name of the release is chart.release."),
        (
            ("chart.take_over", options.chart.as_ref().is_some_and(|chart| chart.take_over)),
            selectors,
            whole_release,
        ),
        (("state: absent with chart", chart.1 && options.state == State::Absent), selectors, whole_release),
    ];
    for ((first, has_first), (second, has_second), advice) in conflicts {
        if has_first && has_second {
            bail!("The options '{first}' and '{second}' are mutually exclusive. {advice}");
        }
    }
    let is_rendered = options.state == State::Rendered;
    let needs = [
        (prune, apply_set, "to name the set of resources"),
        (
            apply_set,
            ("namespace", options.namespace.is_some() || is_rendered),
            "to say where the set is recorded",
        ),
        (dest, ("state: rendered", is_rendered), "since it writes a file in place of a cluster"),
        (("mode", options.mode.is_some()), dest, "to name the file"),
    ];
    for ((option, is_set), (needed, is_met), why) in needs {
        if is_set && !is_met {
            bail!("The option '{option}' needs '{needed}', {why}.");
        }
    }
    if !(template.1 || src.1 || definition.1 || chart.1 || options.kind.is_some() || removes_set.1) {
        bail!(
            "There is nothing to work on. Set one of the options template, src, definition, chart or kind."
        );
    }
    if !options.images.allowed_registries.iter().flatten().all(|prefix| is_prefix(prefix)) {
        bail!(
            "The option 'allowed_registries' must list registries or prefixes, as in [registry.example/team]. \
             None takes https:// or a pattern."
        );
    }
    for (option, value) in
        [("concurrency", options.concurrency as u64), ("request_timeout", options.connection.request_timeout)]
    {
        if value == 0 {
            bail!("The option '{option}' must be at least 1.");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn request(arguments: Value) -> Result<Request> {
        Request::new(arguments.as_object().unwrap().clone(), Invocation::default())
    }

    #[test]
    fn the_documentation_and_the_type_name_the_same_options() {
        let names = |value: Value| value.as_object().unwrap().keys().cloned().collect::<BTreeSet<_>>();
        let options = request(json!({"kind": "Pod"})).unwrap().options;
        assert_eq!(names(serde_json::to_value(options).unwrap()), names(spec::TEMPLATE.clone()));
    }

    #[test]
    fn aliases_and_coercions_are_ansibles() {
        let arguments = json!({"inline": {}, "wait": "yes", "wait_timeout": "30", "name": 7, "verify_ssl": 0,
            "label_selectors": "a=b,c", "wait_condition": "type=Ready status=no", "context": null});
        let options = request(arguments).unwrap().options;
        assert!(options.waiting.wait && options.resource_definition.is_some());
        assert_eq!((options.waiting.wait_timeout, options.name.as_deref()), (30, Some("7")));
        assert_eq!((options.connection.validate_certs, options.label_selectors.len()), (Some(false), 2));
        assert_eq!(options.waiting.wait_condition.unwrap().status, "False");
    }

    #[test]
    fn mistakes_come_with_advice() {
        for (arguments, advice) in [
            (json!({"tempalte": "a"}), "Did you mean 'template'?"),
            (json!({"src": "a", "state": "absnet"}), "Did you mean 'absent'?"),
            (json!({"src": "a", "images": [{"name": "a", "newtag": "1"}]}), "Did you mean 'newTag'?"),
            (json!({"src": "a", "template": "a"}), "mutually exclusive"),
            (json!({"src": "a", "prune": true}), "needs 'apply_set'"),
            (json!({"src": "a", "apply_set": "s"}), "needs 'namespace'"),
            (
                json!({"src": "a", "apply_set": "s", "namespace": "n", "prune": true, "state": "patched"}),
                "deleted",
            ),
            (
                json!({"src": "a", "apply_set": "s", "namespace": "n", "prune": true, "label_selectors": "a"}),
                "deleted",
            ),
            (json!({"src": "a", "wait": "perhaps"}), "true or false"),
            (json!({"src": "a", "state": "rendered", "dest": "d", "mode": 644}), "octal"),
            (json!({"src": "a", "registry_mirrors": {"gcr.io/*": "r.test"}}), "pattern"),
            (json!({"src": "a", "registry_mirrors": {"gcr.io": "https://r.test"}}), "https://"),
            (json!({"src": "a", "patches": ["p.yaml"]}), "a list of mappings"),
            (json!({}), "nothing to work on"),
        ] {
            let error = request(arguments).err().unwrap().to_string();
            assert!(error.contains(advice), "{error}");
        }
    }
}
