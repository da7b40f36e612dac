//! The values that the server fills into a Pod's probes, containers and volumes.
//!
//! This is for where a dry run will not show them: to a user who may only patch, or for a partial manifest.

use serde_json::{Value, json};

use super::fields::{Path, value_at};

pub fn is_usual(object: &Value, path: &Path) -> bool {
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
