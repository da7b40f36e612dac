//! The readiness rules for Kubernetes' built-in kinds.

use serde_json::Value;

use super::Readiness::{Failed, Pending, Ready};
use super::conditions::{condition, describe, having, is_current, reason_and_message};
use super::{Readiness, UNSEEN};
use crate::object::Object;

pub fn of(object: &Value) -> Readiness {
    match (object.group(), object.kind()) {
        ("apps", "Deployment") => deployment(object),
        ("apps", "StatefulSet") => stateful_set(object),
        ("apps", "DaemonSet") => daemon_set(object),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => {
            replicas(object, &[("readyReplicas", "ready"), ("availableReplicas", "available")])
        }
        ("batch", "Job") => job(object),
        ("", "Pod") => pod(object),
        ("", "PersistentVolumeClaim") => match object.text("/status/phase") {
            "Bound" => Ready,
            "Lost" => Failed("its volume is lost".into()),
            _ => Pending("not bound".into()),
        },
        ("", "Service")
            if object["spec"]["type"] == "LoadBalancer"
                && object.items("/status/loadBalancer/ingress").is_empty() =>
        {
            Pending("no external address".into())
        }
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            match having(object, "NamesAccepted", "False") {
                Some(refusal) => Failed(reason_and_message(refusal)),
                None => require(object, "Established"),
            }
        }
        ("apiregistration.k8s.io", "APIService") => require(object, "Available"),
        _ => Ready,
    }
}

fn require(object: &Value, name: &str) -> Readiness {
    match condition(object, name) {
        Some(found) if !is_current(object, found) => Pending(UNSEEN.into()),
        Some(found) if found["status"] == "True" => Ready,
        found => Pending(describe(name, found)),
    }
}

fn count(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or(0)
}

/// Returns `Pending` with a description of each count that is below `wanted`, or `Ready` if there is none.
fn shortfall(object: &Value, wanted: i64, counts: &[(&str, &str)]) -> Readiness {
    let short = counts.iter().filter(|(field, _)| count(object, field) < wanted);
    let short: Vec<String> =
        short.map(|(field, word)| format!("{}/{wanted} {word}", count(object, field))).collect();
    // A Pod that is not ready is not available either, so do not report both counts.
    let says_ready = short.iter().any(|text| text.ends_with("ready"));
    let short: Vec<String> =
        short.into_iter().filter(|text| !(says_ready && text.ends_with("available"))).collect();
    if short.is_empty() { Ready } else { Pending(short.join(", ")) }
}

fn wanted_replicas(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

fn replicas(object: &Value, counts: &[(&str, &str)]) -> Readiness {
    let wanted = wanted_replicas(object);
    let failure =
        having(object, "ReplicaFailure", "True").map(|failure| format!(" ({})", reason_and_message(failure)));
    match (shortfall(object, wanted, counts), count(object, "replicas") - wanted) {
        (Pending(progress), _) => Pending(progress + &failure.unwrap_or_default()),
        (_, extra @ 1..) => Pending(format!(
            "{}/{} ready, {extra} old or surplus",
            count(object, "readyReplicas"),
            wanted + extra
        )),
        (verdict, _) => verdict,
    }
}

fn deployment(object: &Value) -> Readiness {
    let counted = replicas(
        object,
        &[("readyReplicas", "ready"), ("updatedReplicas", "updated"), ("availableReplicas", "available")],
    );
    match (counted, condition(object, "Progressing")) {
        (Pending(progress), Some(progressing)) if progressing["reason"] == "ProgressDeadlineExceeded" => {
            Failed(format!("it passed its progress deadline (ProgressDeadlineExceeded) with {progress}"))
        }
        (Pending(progress), _) if object["spec"]["paused"] == true => {
            Pending(format!("{progress}, and it is paused"))
        }
        (verdict, _) => verdict,
    }
}

fn stateful_set(object: &Value) -> Readiness {
    let strategy = &object["spec"]["updateStrategy"];
    let waits_out_minimum = object["spec"]["minReadySeconds"].as_i64().is_some_and(|seconds| seconds > 0);
    let counts = [("readyReplicas", "ready"), ("availableReplicas", "available")];
    match replicas(object, &counts[..1 + usize::from(waits_out_minimum)]) {
        // With OnDelete, nothing updates until someone deletes a Pod.
        Ready if strategy["type"] != "OnDelete" => {
            let held_back = strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
            shortfall(object, wanted_replicas(object) - held_back, &[("updatedReplicas", "updated")])
        }
        verdict => verdict,
    }
}

fn daemon_set(object: &Value) -> Readiness {
    let counts =
        [("numberReady", "ready"), ("numberAvailable", "available"), ("updatedNumberScheduled", "updated")];
    let updates_itself = object["spec"]["updateStrategy"]["type"] != "OnDelete";
    shortfall(object, count(object, "desiredNumberScheduled"), &counts[..2 + usize::from(updates_itself)])
}

fn job(object: &Value) -> Readiness {
    if let Some(failure) = having(object, "Failed", "True").or(having(object, "FailureTarget", "True")) {
        return Failed(format!("the Job failed: {}", reason_and_message(failure)));
    }
    if having(object, "Complete", "True").is_some() {
        return Ready;
    }
    let suspended = if object["spec"]["suspend"] == true { ", and it is suspended" } else { "" };
    Pending(format!(
        "{}/{} complete{suspended}",
        count(object, "succeeded"),
        object["spec"]["completions"].as_i64().unwrap_or(1)
    ))
}

fn pod(object: &Value) -> Readiness {
    let containers = object.items("/status/containerStatuses");
    match object.text("/status/phase") {
        "Succeeded" => Ready,
        "Failed" => Failed(
            format!("the Pod failed. {}", reason_and_message(&object["status"]))
                .trim_end_matches(['.', ' '])
                .into(),
        ),
        "Running" if condition(object, "Ready").is_some_and(|ready| ready["status"] == "True") => Ready,
        _ => Pending(format!(
            "{}/{} ready",
            containers.iter().filter(|status| status["ready"] == true).count(),
            object.items("/spec/containers").len()
        )),
    }
}

/// Explains why an object that was deleted still exists.
pub fn what_holds(object: &Value) -> String {
    let finalizers = object.items("/metadata/finalizers").iter().chain(object.items("/spec/finalizers"));
    let finalizers: Vec<&str> = finalizers.filter_map(Value::as_str).collect();
    let inside = having(object, "NamespaceFinalizersRemaining", "True")
        .map(|condition| format!(" ({})", condition.text("/message")));
    if finalizers.is_empty() {
        "it is still terminating".into()
    } else {
        format!("held by the finalizer {}{}", finalizers.join(", "), inside.unwrap_or_default())
    }
}
