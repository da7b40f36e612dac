//! Finds how a task would behave differently with our module. docs/migrating.md has the reasons.

use base::coerce::boolean;
use base::yaml::outline::Node;
use serde_json::json;

use super::Verdict::{Differs, Stays};
use super::counterparts::{self, MAIN};
use super::{Registered, Remark, Verdict};
use crate::engine::plan::resolve::looks_cluster_scoped;
use crate::modules::helm::UNSUPPORTED;

pub struct Task<'a> {
    /// The name of our module.
    pub module: &'static str,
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

    fn says_how(&self) -> bool {
        self.has("apply") || self.has("merge_type") || self.may_be_on("force")
    }

    /// Whether the task writes whole manifests from files.
    fn is_whole(&self) -> bool {
        (self.has("template") || self.has("src"))
            && !matches!(self.option("state"), Some("absent" | "patched"))
    }

    pub fn registered(&self) -> Option<Registered> {
        Some(Registered {
            variable: self.register?.into(),
            may_be_secret: [MAIN, "k8s_json_patch", "helm"].contains(&self.module)
                && self.is_secret() != Some(false),
            changes_method: self.module == MAIN && self.is_whole() && !self.says_how(),
        })
    }

    /// Whether the options `kind` and `name`, rather than a document, name a namespaced object.
    fn names_a_namespaced_object(&self) -> bool {
        let is_namespaced = |kind| !looks_cluster_scoped(&json!({"kind": kind}));
        self.has("name") && self.option("kind").is_some_and(is_namespaced)
    }
}

/// Whether it applies, what follows from it, and what to say.
type Rule = (bool, Verdict, &'static str);

pub fn of(task: &Task) -> Vec<Remark> {
    let is_expression = task
        .options
        .iter()
        .flatten()
        .any(|options| options.text().is_some_and(|text| text.starts_with("{{")));
    let mut rules = if task.module == MAIN { of_main_module(task) } else { of_other_module(task) };
    rules.push((is_expression, Differs, "its options come from a variable, so they were not checked"));
    let applying = rules.into_iter().filter(|(applies, ..)| *applies);
    applying.map(|(_, verdict, text)| (verdict, text.to_owned())).chain(unsupported(task)).collect()
}

fn unsupported(task: &Task) -> Vec<Remark> {
    let given = task.options.into_iter().flatten().flat_map(Node::entries).map(|(name, ..)| name);
    // `action` and `local_action` have the module's name among its options.
    let unknown = given.filter(|name| {
        !["module", "args"].contains(name)
            && !name.contains("{{")
            && !counterparts::has_option(task.module, name)
    });
    let mut remarks: Vec<Remark> =
        unknown.map(|name| (Stays, format!("the new module has no option '{name}'"))).collect();
    for (name, harmless, advice) in UNSUPPORTED.into_iter().filter(|_| task.module == "helm") {
        if task.option(name).is_some_and(|value| harmless.is_none() || boolean(&value.into()) != harmless) {
            remarks.push((Stays, format!("{name} is not supported with this value. {advice}")));
        }
    }
    remarks
}

fn of_other_module(task: &Task) -> Vec<Rule> {
    let has_no_place =
        !["name", "namespace", "src"].iter().any(|name| task.has(name)) && task.definition().is_none();
    let waits =
        task.options.into_iter().flatten().any(|options| {
            options.get("delete_options").is_some_and(|own| own.get("wait_timeout").is_some())
        });
    match task.module {
        "k8s_scale" => vec![
            (
                task.may_be_on("continue_on_error"),
                Differs,
                "continue_on_error tries the rest, and then fails the task",
            ),
            (task.has("kind") && has_no_place, Differs, "without a name, it needs a namespace"),
        ],
        "k8s_drain" => vec![(
            waits,
            Differs,
            "it fails, and does not only warn, if a Pod is still there after wait_timeout",
        )],
        "k8s_json_patch" => {
            vec![(task.may_be_on("wait"), Differs, "wait knows more kinds, and fails on a failed Job or Pod")]
        }
        "helm" => vec![
            (
                task.option("history_max")
                    .is_some_and(|most| most.parse().is_ok_and(|most: u64| !(1..=100).contains(&most))),
                Stays,
                "history_max must be from 1 to 100",
            ),
            (
                task.may_be_on("wait") || task.may_be_on("atomic"),
                Differs,
                "it waits for Jobs and custom resources too",
            ),
            (task.may_be_on("reuse_values"), Differs, "reuse_values does not keep the old chart's defaults"),
        ],
        _ => Vec::new(),
    }
}

fn of_main_module(task: &Task) -> Vec<Rule> {
    let (is_absent, says_how, is_whole) =
        (task.option("state") == Some("absent"), task.says_how(), task.is_whole());
    let selects = task.has("label_selectors") || task.may_be_on("delete_all") || task.may_be_on("all");
    let has_same_wait = task.kind().is_some_and(|kind| {
        matches!(kind, "Deployment" | "DaemonSet" | "StatefulSet" | "ConfigMap" | "Secret")
    });
    vec![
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
            "it is applied, not patched: a field that you remove from the file is removed from the object",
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
    ]
}
