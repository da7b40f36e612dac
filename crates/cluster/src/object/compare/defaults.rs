//! The default values that the API server fills in.
//!
//! We use these tables when a dry run cannot show the defaults: for a user who may only patch, for a partial manifest,
//! or for an object that no longer has a manifest.

use serde_json::{Value, json};

use crate::object::ownership::fields::{Path, value_at};

/// Whether the field at `path` has a default value of a Pod's probes, containers or volumes.
pub fn is_usual_in_pod(object: &Value, path: &Path) -> bool {
    let Some((key, value)) = path.last().and_then(|step| step.strip_prefix("f:")).zip(value_at(object, path))
    else {
        return false;
    };
    match key {
        "timeoutSeconds" | "successThreshold" => value == 1,
        "periodSeconds" => value == 10,
        "failureThreshold" => value == 3,
        "defaultMode" => value == 0o644,
        "scheme" => value == "HTTP",
        "path" => value == "/",
        "protocol" => value == "TCP",
        "divisor" => value == "0",
        "apiVersion" => value == "v1",
        "service" | "type" => value == "",
        "resources" => *value == json!({}),
        "terminationMessagePath" => value == "/dev/termination-log",
        "terminationMessagePolicy" => value == "File",
        "imagePullPolicy" => value != "Never",
        _ => false,
    }
}

/// Whether the field at `path` has a default value of any built-in kind. The list is short on purpose: mistaking a
/// default for somebody's choice is the safe error.
pub fn is_usual(object: &Value, path: &Path) -> bool {
    let (Some((last, parent)), Some(value)) = (path.split_last(), value_at(object, path)) else {
        return false;
    };
    let is_one_of = |words: &str| words.split(' ').any(|word| value == word);
    match last.trim_start_matches("f:") {
        _ if path.first().is_some_and(|top| is_data(top)) && !parent.is_empty() => false,
        _ if *value == json!({}) || is_usual_in_pod(object, path) => true,
        "type" => is_one_of("Opaque ClusterIP RollingUpdate"),
        "dnsPolicy" => value == "ClusterFirst",
        "restartPolicy" => value == "Always",
        "schedulerName" => value == "default-scheduler",
        "sessionAffinity" => value == "None",
        "internalTrafficPolicy" | "externalTrafficPolicy" => value == "Cluster",
        "podManagementPolicy" => value == "OrderedReady",
        "whenDeleted" | "whenScaled" => value == "Retain",
        "volumeMode" => value == "Filesystem",
        "concurrencyPolicy" => value == "Allow",
        "completionMode" => value == "NonIndexed",
        "podReplacementPolicy" => value == "TerminatingOrFailed",
        "maxSurge" | "maxUnavailable" => value == "25%" || value == 0 || value == 1,
        "terminationGracePeriodSeconds" => value == 30,
        "revisionHistoryLimit" => value == 10,
        "progressDeadlineSeconds" => value == 600,
        "backoffLimit" => value == 6,
        "successfulJobsHistoryLimit" => value == 3,
        "replicas" | "completions" | "parallelism" | "failedJobsHistoryLimit" => value == 1,
        "partition" => value == 0,
        "suspend" | "manualSelector" => value == false,
        "enableServiceLinks" => value == true,
        "targetPort" => value_at(object, parent).is_some_and(|port| port["port"] == *value),
        _ => false,
    }
}

/// Whether a path's first step leads to the keys of a ConfigMap or Secret.
pub fn is_data(step: &str) -> bool {
    matches!(step, "f:data" | "f:binaryData" | "f:stringData")
}
