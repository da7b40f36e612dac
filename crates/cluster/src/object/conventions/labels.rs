//! The labels and annotations by which tools say what is theirs, and what must never be deleted.

use serde_json::Value;

use crate::object::Object;
use crate::object::input::normalize::LAST_APPLIED;

/// How all of our own annotations start.
pub const PREFIX: &str = "k8s-template/";
pub const KEEP: &str = "k8s-template/keep";
/// On a Secret: the keys whose values are generated.
pub const GENERATE: &str = "k8s-template/generate";
/// On a Job with the rule `run`: a digest of the spec that it was made from.
pub const SPEC_DIGEST: &str = "k8s-template/spec-digest";
/// On a Pod template: a digest of the config that its Pods were started with.
pub const CONFIG_DIGEST: &str = "k8s-template/config-digest";
/// On that config: random text that goes into the digest, so that only its readers can test a guess.
pub const CONFIG_SALT: &str = "k8s-template/config-salt";
/// On a ServiceAccount: which of its `imagePullSecrets` the template declared.
pub const PULL_SECRETS: &str = "k8s-template/image-pull-secrets";
/// Our notes to ourselves. No result shows them, and writing them is no change.
pub const NOTES: [&str; 2] = [SPEC_DIGEST, CONFIG_SALT];

/// What other deployment tools leave on what they manage: where, the key, and the tool.
const TOOLS: [(&str, &str, &str); 6] = [
    ("annotations", "meta.helm.sh/release-name", "Helm"),
    ("annotations", "argocd.argoproj.io/tracking-id", "Argo CD"),
    ("labels", "kustomize.toolkit.fluxcd.io/name", "Flux"),
    ("labels", "kapp.k14s.io/app", "kapp"),
    ("labels", "objectset.rio.cattle.io/hash", "Rancher"),
    ("annotations", LAST_APPLIED, KUBECTL_APPLY),
];
pub const KUBECTL_APPLY: &str = "kubectl apply";

/// Each key, with the values that forbid a deletion. Case and spaces do not count, and a value may be in a list.
const KEEP_MARKS: [(&str, &[&str]); 9] = [
    (crate::object::conventions::helm::RESOURCE_POLICY, &["keep"]),
    ("argocd.argoproj.io/sync-options", &["prune=false", "delete=false", "prune=confirm", "delete=confirm"]),
    ("argocd.argoproj.io/hook", &["skip"]),
    ("kustomize.toolkit.fluxcd.io/prune", &["disabled"]),
    ("kustomize.toolkit.fluxcd.io/reconcile", &["disabled"]),
    ("kustomize.toolkit.fluxcd.io/ssa", &["ignore"]),
    ("kapp.k14s.io/delete-strategy", &["orphan"]),
    ("kapp.k14s.io/noop", &[""]),
    ("kapp.k14s.io/exists", &[""]),
];

/// The tool whose mark an object carries. `is_ours` says whether we set the label or annotation ourselves.
pub fn other_tool(object: &Value, is_ours: impl Fn(&str, &str) -> bool) -> Option<&'static str> {
    let is_marked = |place, key| object["metadata"][place][key].is_string() && !is_ours(place, key);
    TOOLS.into_iter().find(|(place, key, _)| is_marked(*place, *key)).map(|(.., tool)| tool)
}

pub fn may_say_keep(key: &str) -> bool {
    KEEP_MARKS.iter().any(|(known, _)| *known == key)
}

/// The key of the mark that says to keep an object.
pub fn keep(object: &Value) -> Option<&'static str> {
    let written = |key| [object.annotation(key), object.label(key)].into_iter().flatten();
    // A misspelt value is still somebody's attempt to protect the object.
    if written(KEEP).any(|value| !value.trim().eq_ignore_ascii_case("false")) {
        return Some(KEEP);
    }
    let says = |key, words: &[&str]| {
        let mut values = written(key).flat_map(|list| list.split(','));
        values.any(|value| words.contains(&value.replace(' ', "").trim().to_lowercase().as_str()))
    };
    KEEP_MARKS.into_iter().find(|(key, words)| says(*key, words)).map(|(key, _)| key)
}

/// The key of another tool's mark that says to create an object and never to update it.
pub fn create_only(object: &Value) -> Option<&'static str> {
    let says = |(key, word): &(&str, &str)| {
        let mut written = [object.annotation(key), object.label(key)].into_iter().flatten();
        written.any(|value| value.trim().eq_ignore_ascii_case(word))
    };
    [("kustomize.toolkit.fluxcd.io/ssa", "IfNotPresent"), ("kapp.k14s.io/update-strategy", "skip")]
        .into_iter()
        .find(says)
        .map(|(key, _)| key)
}
