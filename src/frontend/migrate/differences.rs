//! Finds how a `kubernetes.core.k8s` task would behave differently with our module. docs/migrating.md has the reasons.

use base::coerce::boolean;
use base::yaml::outline::Node;
use serde_json::json;

use super::Remark;
use super::Verdict::{Differs, Stays};
use crate::engine::plan::resolve::looks_cluster_scoped;

pub struct Task<'a> {
    /// The value of the module's key, and that of `args`. Each is a mapping, `key=value` words, or an expression.
    pub options: [Option<&'a Node>; 2],
    pub register: Option<&'a str>,
}

impl<'a> Task<'a> {
    /// The option's value, or `None` if it is not set. The value is empty if it is a list or a mapping.
    fn option(&self, name: &str) -> Option<&'a str> {
        self.options.into_iter().flatten().find_map(|options| match options.text() {
            Some(words) => {
                words.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
            }
            None => options.get(name).map(|value| value.text().unwrap_or_default()),
        })
    }

    fn has(&self, name: &str) -> bool {
        self.option(name).is_some()
    }

    /// Whether a boolean option may be true. That includes a Jinja expression, whose value is not known here.
    fn may_be_on(&self, name: &str) -> bool {
        self.option(name).is_some_and(|value| boolean(&value.into()) != Some(false))
    }

    fn definition(&self) -> Option<&'a Node> {
        let named = |options: &'a Node| {
            ["definition", "resource_definition", "inline"].iter().find_map(|name| options.get(name))
        };
        self.options.into_iter().flatten().find_map(named)
    }

    /// The kind that the task manages. `None` if the task does not state it literally.
    fn kind(&self) -> Option<&'a str> {
        let declared = self.definition().and_then(|definition| definition.get("kind")?.text());
        declared.or(self.option("kind")).filter(|kind| !kind.contains("{{"))
    }

    /// Whether the task manages a Secret. `None` if its kind is not known.
    fn is_secret(&self) -> Option<bool> {
        self.kind().map(|kind| matches!(kind.to_lowercase().as_str(), "secret" | "secrets"))
    }

    /// The variable in which the task registers its result, if that result may be a Secret.
    pub fn registered_secret(&self) -> Option<String> {
        self.register.filter(|_| self.is_secret() != Some(false)).map(str::to_owned)
    }

    /// Whether the options `kind` and `name`, rather than a document, name a namespaced object.
    fn names_a_namespaced_object(&self) -> bool {
        let is_namespaced = |kind| !looks_cluster_scoped(&json!({"kind": kind}));
        self.has("name") && self.option("kind").is_some_and(is_namespaced)
    }
}

pub fn of(task: &Task) -> Vec<Remark> {
    let is_absent = task.option("state") == Some("absent");
    let says_how = task.has("apply") || task.has("merge_type") || task.may_be_on("force");
    let is_whole =
        (task.has("template") || task.has("src")) && !is_absent && task.option("state") != Some("patched");
    let selects = task.has("label_selectors") || task.may_be_on("delete_all") || task.may_be_on("all");
    let has_same_wait = task.kind().is_some_and(|kind| {
        matches!(kind, "Deployment" | "DaemonSet" | "StatefulSet" | "ConfigMap" | "Secret")
    });
    let is_expression = task
        .options
        .iter()
        .flatten()
        .any(|options| options.text().is_some_and(|text| text.starts_with("{{")));
    let rules = [
        (
            task.may_be_on("append_hash"),
            Stays,
            "append_hash may give other names, and rewrites references to them",
        ),
        (
            task.option("src").is_some_and(|src| src.starts_with("ftp://")),
            Stays,
            "src cannot be an ftp:// URL",
        ),
        (
            task.is_secret() == Some(true) && task.register.is_some(),
            Differs,
            "the result has no Secret data, unless show_secrets is set",
        ),
        (
            is_whole && !says_how,
            Differs,
            "it is applied, not patched: a field that leaves the file leaves the object",
        ),
        (
            task.may_be_on("apply") && !task.has("server_side_apply"),
            Differs,
            "apply is server-side, and keeps no last-applied annotation",
        ),
        (
            task.may_be_on("force")
                && (task.may_be_on("apply")
                    || task.has("merge_type")
                    || task.option("state") == Some("patched")),
            Differs,
            "force is refused together with apply, merge_type or state: patched",
        ),
        (
            task.has("server_side_apply") && !says_how && !is_whole && !is_absent,
            Differs,
            "server_side_apply is refused without apply: true",
        ),
        (
            task.option("namespace") == Some("") || task.option("context") == Some(""),
            Differs,
            "an empty namespace or context is refused",
        ),
        (task.has("wait_condition") && !task.has("wait"), Differs, "wait_condition implies wait"),
        (
            task.may_be_on("continue_on_error"),
            Differs,
            "continue_on_error tries the rest, and then fails the task",
        ),
        (
            task.may_be_on("wait") && !is_absent && !task.has("wait_condition") && !has_same_wait,
            Differs,
            "wait knows more kinds, and fails on a failed Job or Pod",
        ),
        (task.has("hidden_fields"), Differs, "hidden_fields hides, and does not alter changed"),
        (task.has("validate"), Differs, "validate is done by the server"),
        (
            is_absent && (selects || task.names_a_namespaced_object()) && !task.has("namespace"),
            Differs,
            "without a namespace, it deletes in the kubeconfig's default one",
        ),
        (
            is_absent && task.kind() == Some("Job") && !task.has("delete_options"),
            Differs,
            "the Job's Pods go with it",
        ),
        (is_expression, Differs, "its options come from a variable, so they were not checked"),
    ];
    rules
        .into_iter()
        .filter(|(applies, ..)| *applies)
        .map(|(_, verdict, text)| (verdict, text.to_owned()))
        .collect()
}
