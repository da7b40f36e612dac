//! Whether an object is ready, from the object alone.

mod built_in;
mod condition_terms;
mod conditions;
mod heuristics;
mod kinds;
#[cfg(test)]
mod tests;

pub use built_in::what_holds;
use conditions::{condition, describe, is_current, observed_generation};
use serde_json::Value;

use super::Object;
use super::identity::is_built_in;

#[derive(Clone, Debug, PartialEq)]
pub enum Readiness {
    Ready,
    /// The object is assumed to be ready: no rule says what to wait for, and its status gives no evidence either way.
    Assumed,
    /// The object is not ready yet. The text describes its progress.
    Pending(String),
    /// Waiting longer would not help.
    Failed(String),
}
use Readiness::{Failed, Pending, Ready};

/// The option `wait_condition`.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WaitCondition {
    pub r#type: Option<String>,
    pub status: String,
    pub reason: Option<String>,
    /// Whether to wait for the condition even on a kind that normally has none. It is set when the user named the kind.
    #[serde(default)]
    pub holds_for_any_kind: bool,
}

const UNSEEN: &str = "its controller has not seen the change yet";

pub fn of(object: &Value) -> Readiness {
    match unsettled(object) {
        Some(pending) => pending,
        None if is_built_in(object.group()) => built_in::of(object),
        None => kinds::of(object),
    }
}

/// Whether this is a kind that users normally mean to wait for, such as a workload or a custom resource.
pub fn is_main_kind(object: &Value) -> bool {
    const KINDS: &str = "Deployment StatefulSet DaemonSet ReplicaSet ReplicationController Job Pod Node APIService \
        HorizontalPodAutoscaler PodDisruptionBudget CertificateSigningRequest FlowSchema PriorityLevelConfiguration";
    !is_built_in(object.group()) || KINDS.split(' ').any(|kind| kind == object.kind())
}

/// Whether a manifest pauses its Deployment or suspends its Job.
pub fn is_held_back(manifest: &Value) -> bool {
    manifest.is("apps", "Deployment") && manifest["spec"]["paused"] == true
        || manifest.is("batch", "Job") && manifest["spec"]["suspend"] == true
}

/// Judges an object by the option `wait_condition`.
///
/// A kind that has no conditions is judged as it would be without the option. So is a kind that only sometimes has
/// them, such as a Service, if it lacks this condition and `only_accompanies` says that its task also has a main kind.
pub fn by_condition(object: &Value, wanted: &WaitCondition, only_accompanies: bool) -> Readiness {
    let name = wanted.r#type.as_deref().unwrap_or_default();
    let found = condition(object, name);
    let may_get_it = matches!(
        object.kind(),
        "Service" | "PersistentVolumeClaim" | "Namespace" | "CustomResourceDefinition"
    );
    let is_passed_over = !is_main_kind(object) && (only_accompanies || !may_get_it);
    if found.is_none() && is_passed_over && !wanted.holds_for_any_kind {
        return of(object);
    }
    let is_met = |found: &Value| {
        found["status"] == *wanted.status
            && wanted.reason.as_ref().is_none_or(|reason| found["reason"] == **reason)
    };
    match (unsettled(object), found, of(object)) {
        (Some(pending), ..) => pending,
        (_, Some(found), _) if is_met(found) && is_current(object, found) => Ready,
        (.., Failed(why)) => Failed(why),
        (_, found, _) => Pending(format!("waiting for {name}={}; {}", wanted.status, describe(name, found))),
    }
}

/// Whether the failure in `now` was already there in `then`, with no sign that the controller has looked again.
///
/// A Deployment keeps `ProgressDeadlineExceeded` until it makes progress, even after it is reverted to a good spec.
pub fn is_old_failure(then: &Value, now: &Value) -> bool {
    if now.is("apps", "Deployment") {
        return condition(then, "Progressing") == condition(now, "Progressing");
    }
    !is_built_in(now.group())
        && then["status"] == now["status"]
        && observed_generation(&now["status"]).is_none()
}

pub fn has_no_status(object: &Value) -> bool {
    object["status"].as_object().is_none_or(|status| status.is_empty()) && !object["status"].is_string()
}

/// Returns `Pending` if the status cannot be trusted: the object is being deleted, or its controller has not seen the
/// latest generation.
pub fn unsettled(object: &Value) -> Option<Readiness> {
    let always_reports = object.group() == "apps" && object.kind() != "ControllerRevision";
    let observed = observed_generation(&object["status"]).or(always_reports.then_some(0));
    match observed.zip(object["metadata"]["generation"].as_i64()) {
        _ if object.is_terminating() => Some(Pending("it is being deleted".into())),
        // Pods are exempt, because not every kubelet keeps their `observedGeneration` up to date.
        Some((observed, latest)) if observed < latest && !object.is("", "Pod") => {
            Some(Pending(UNSEEN.into()))
        }
        _ => None,
    }
}
