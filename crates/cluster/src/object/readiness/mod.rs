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
    /// No rule says what to wait for, and its status says nothing either way.
    Assumed,
    /// With the progress so far.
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
    /// Where the user has named the kind, none is passed over.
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

/// Whether waiting is mostly about this kind: a workload, a custom resource or the like.
pub fn is_main_kind(object: &Value) -> bool {
    const KINDS: &str = "Deployment StatefulSet DaemonSet ReplicaSet ReplicationController Job Pod Node APIService \
        HorizontalPodAutoscaler PodDisruptionBudget CertificateSigningRequest FlowSchema PriorityLevelConfiguration";
    !is_built_in(object.group()) || KINDS.split(' ').any(|kind| kind == object.kind())
}

/// For `wait_condition`. A kind without conditions is judged as it would be without the option. So is a Service, say,
/// that `only_accompanies` a main kind in its task, unless it shows that condition.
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

/// Whether the failure that `now` shows is one that `then` showed already, and that nobody has judged anew.
///
/// A Deployment keeps its passed deadline until it makes progress, even after a return to a good release.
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

/// Until its controller has seen the latest change, the status is about an older one.
pub fn unsettled(object: &Value) -> Option<Readiness> {
    let always_reports = object.group() == "apps" && object.kind() != "ControllerRevision";
    let observed = observed_generation(&object["status"]).or(always_reports.then_some(0));
    match observed.zip(object["metadata"]["generation"].as_i64()) {
        _ if object.is_terminating() => Some(Pending("it is being deleted".into())),
        // Not every kubelet keeps a Pod's up to date.
        Some((observed, latest)) if observed < latest && !object.is("", "Pod") => {
            Some(Pending(UNSEEN.into()))
        }
        _ => None,
    }
}
