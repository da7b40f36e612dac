//! The labels and annotations by which tools claim an object, or protect it from deletion.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::object::Object;
use crate::object::input::normalize::LAST_APPLIED;

/// The prefix of all our own annotations.
pub const PREFIX: &str = "k8s-template/";
pub const KEEP: &str = "k8s-template/keep";
/// The annotation on a Secret that lists the keys whose values are generated.
pub const GENERATE: &str = "k8s-template/generate";
/// The annotation on a Job with the rule `run` that holds a digest of the spec that the Job was created from.
pub const SPEC_DIGEST: &str = "k8s-template/spec-digest";
/// The annotation on a Pod template that holds a digest of the ConfigMaps and Secrets that its Pods started with.
pub const CONFIG_DIGEST: &str = "k8s-template/config-digest";
/// The annotation on such a ConfigMap or Secret that holds a random salt for the digest. Only someone who can read the
/// object can then test a guess of its content against the digest.
pub const CONFIG_SALT: &str = "k8s-template/config-salt";
/// The annotation on a ServiceAccount that lists which of its `imagePullSecrets` the template declared.
pub const PULL_SECRETS: &str = "k8s-template/image-pull-secrets";

/// Whether an annotation is our own bookkeeping. Results do not show those, and writing them does not count as a change.
pub fn is_note(key: &str) -> bool {
    [SPEC_DIGEST, CONFIG_SALT].contains(&key) || key.starts_with(super::masked_fields::PREFIX)
}

pub fn notes(object: &Value) -> BTreeMap<&String, &Value> {
    object["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| is_note(key))
        .collect()
}

/// The labels and annotations that other deployment tools put on their objects: the `metadata` field, the key, and the
/// name of the tool.
const TOOLS: [(&str, &str, &str); 6] = [
    ("annotations", "meta.helm.sh/release-name", "Helm"),
    ("annotations", "argocd.argoproj.io/tracking-id", "Argo CD"),
    ("labels", "kustomize.toolkit.fluxcd.io/name", "Flux"),
    ("labels", "kapp.k14s.io/app", "kapp"),
    ("labels", "objectset.rio.cattle.io/hash", "Rancher"),
    ("annotations", LAST_APPLIED, KUBECTL_APPLY),
];
pub const KUBECTL_APPLY: &str = "kubectl apply";

/// Other tools' labels and annotations that forbid a deletion, each with the values that do so. Case and spaces are
/// ignored, and a value may be an item of a comma-separated list.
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

/// The other tool that manages an object, according to its labels and annotations. `is_ours` says whether we set a
/// label or annotation ourselves.
pub fn other_tool(object: &Value, is_ours: impl Fn(&str, &str) -> bool) -> Option<&'static str> {
    let is_marked = |place, key| object["metadata"][place][key].is_string() && !is_ours(place, key);
    TOOLS.into_iter().find(|(place, key, _)| is_marked(*place, *key)).map(|(.., tool)| tool)
}

pub fn may_say_keep(key: &str) -> bool {
    KEEP_MARKS.iter().any(|(known, _)| *known == key)
}

/// The key of the label or annotation that protects the object from deletion, if it has one.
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

/// The key of another tool's label or annotation that says to create the object but never to update it.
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
