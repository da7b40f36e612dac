//! The labels and annotations that Helm uses for hooks and for the objects of a release.

use std::fmt;

use serde_json::Value;

use crate::object::{Object, set};

pub const HOOK: &str = "helm.sh/hook";
pub const DELETE_POLICY: &str = "helm.sh/hook-delete-policy";
pub const LOG_POLICY: &str = "helm.sh/hook-output-log-policy";
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
/// The labels and annotations that Helm adds to each object after rendering, as a `metadata` field and a key.
pub const MARKS: [[&str; 2]; 3] = [
    ["annotations", RELEASE_NAME],
    ["annotations", RELEASE_NAMESPACE],
    ["labels", "app.kubernetes.io/managed-by"],
];

/// The namespace and name of the Helm release that an object belongs to.
pub fn release_of(object: &Value) -> Option<(&str, &str)> {
    Some((object.annotation(RELEASE_NAMESPACE).unwrap_or_default(), object.annotation(RELEASE_NAME)?))
}

/// Gives an object the marks of a release.
pub fn mark(object: &mut Value, namespace: &str, release: &str) {
    for ([place, key], value) in MARKS.into_iter().zip([release, namespace, "Helm"]) {
        set(object, &["metadata", place, key], value);
    }
}

/// The items of an annotation that is a list with commas.
pub fn words_of(object: &Value, key: &str) -> Option<Vec<String>> {
    let words = object.annotation(key)?.split(',').map(|word| word.trim().to_lowercase());
    Some(words.filter(|word| !word.is_empty()).collect())
}

pub fn has_release_mark(owns: impl Fn(&[&str]) -> bool) -> bool {
    owns(&["metadata", "annotations", RELEASE_NAME])
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Install,
    Upgrade,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    Pre(Operation),
    Post(Operation),
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (moment, operation) = match self {
            Self::Pre(operation) => ("pre", operation),
            Self::Post(operation) => ("post", operation),
        };
        write!(f, "{moment}-{}", format!("{operation:?}").to_lowercase())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hook {
    /// The events at which the hook runs. It is empty for a test or rollback hook, which we never run.
    pub events: Vec<Event>,
    pub weight: i64,
    pub goes_before_creation: bool,
    pub goes_after_success: bool,
    pub goes_after_failure: bool,
}

impl Hook {
    pub fn of(object: &Value) -> Option<Self> {
        let (named, policies) =
            (words_of(object, HOOK)?, words_of(object, DELETE_POLICY).unwrap_or_default());
        let has = |policy: &str| policies.iter().any(|given| given == policy);
        let all = [Operation::Install, Operation::Upgrade, Operation::Delete];
        let events = all.into_iter().flat_map(|operation| [Event::Pre(operation), Event::Post(operation)]);
        Some(Self {
            events: events.filter(|event| named.contains(&event.to_string())).collect(),
            weight: object
                .annotation("helm.sh/hook-weight")
                .and_then(|weight| weight.parse().ok())
                .unwrap_or(0),
            goes_before_creation: policies.is_empty() || has("before-hook-creation"),
            goes_after_success: has("hook-succeeded"),
            goes_after_failure: has("hook-failed"),
        })
    }

    pub fn serves(&self, operation: Operation) -> bool {
        self.events.contains(&Event::Pre(operation)) || self.events.contains(&Event::Post(operation))
    }
}

/// The place of a kind in the order in which Helm installs objects. Other kinds come last, by the alphabet.
pub fn rank_of_kind(kind: &str) -> (usize, String) {
    const ORDER: &str = "PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange PodSecurityPolicy PodDisruptionBudget \
        ServiceAccount Secret ConfigMap StorageClass PersistentVolume PersistentVolumeClaim CustomResourceDefinition \
        ClusterRole ClusterRoleBinding Role RoleBinding Service DaemonSet Pod ReplicationController ReplicaSet Deployment \
        HorizontalPodAutoscaler StatefulSet Job CronJob IngressClass Ingress APIService";
    (ORDER.split_whitespace().position(|known| known == kind).unwrap_or(usize::MAX), kind.to_owned())
}

/// Whether the object is a hook only for events that we never run, such as tests and rollbacks.
pub fn never_runs(object: &Value) -> bool {
    Hook::of(object).is_some_and(|hook| hook.events.is_empty())
}

/// Whether the object runs to completion. These are the only hooks that we wait for.
pub fn runs_to_an_end(object: &Value) -> bool {
    object.is("batch", "Job") || object.is("", "Pod")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn hook(events: &str, weight: &str, policy: &str) -> Hook {
        let annotations =
            json!({HOOK: events, "helm.sh/hook-weight": weight, "helm.sh/hook-delete-policy": policy});
        Hook::of(&json!({"metadata": {"annotations": annotations}})).unwrap()
    }

    #[test]
    fn annotations_are_read_as_helm_reads_them() {
        let first = hook("post-upgrade, Pre-Install,test", "-5", "");
        assert_eq!(first.events, [Event::Pre(Operation::Install), Event::Post(Operation::Upgrade)]);
        assert!(first.weight == -5 && first.goes_before_creation && !first.goes_after_success);
        let second = hook("test,pre-rollback", "soon", "hook-failed, hook-succeeded");
        assert!(second.events.is_empty() && second.weight == 0 && !second.goes_before_creation);
        assert!(second.goes_after_failure && second.goes_after_success);
    }
}
