//! Finds live fields that are mutually exclusive with fields of the manifest.
//!
//! An apply does not remove fields that others own. If someone has turned an `httpGet` probe into an `exec` one, or the
//! server has filled in `rollingUpdate`, the apply gives an invalid object unless their field is removed.

use serde_json::{Value, json};

use super::fields::Path;

/// Pairs of field names and mutually exclusive keys. Each of the fields may hold only one of the keys.
const CHOICES: [(&str, &str); 3] = [
    ("livenessProbe readinessProbe startupProbe postStart preStop", "exec httpGet tcpSocket grpc sleep"),
    ("env", "value valueFrom"),
    ("valueFrom", "configMapKeyRef secretKeyRef fieldRef resourceFieldRef fileKeyRef"),
];

pub fn find(desired: &Value, live: &Value) -> Vec<Path> {
    let mut paths = Vec::new();
    walk(desired, live, "", &Path::new(), &mut paths);
    paths
}

fn has(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// Whether `key`, which only the live mapping under `field` has, is an alternative to what `desired` says.
fn is_alternative(field: &str, key: &str, desired: &Value) -> bool {
    match field {
        "strategy" | "updateStrategy" => {
            key == "rollingUpdate" && desired["type"].as_str().is_some_and(|kind| kind != "RollingUpdate")
        }
        "conversion" => key == "webhook" && desired["strategy"] != "Webhook",
        "volumes" => desired.as_object().is_some_and(|volume| volume.len() > 1),
        _ => CHOICES.iter().any(|(fields, keys)| {
            has(fields, field) && has(keys, key) && keys.split(' ').any(|other| desired.get(other).is_some())
        }),
    }
}

/// The keys that identify a port in `managedFields`.
fn port_keys(port: &Value) -> Value {
    let number = if port.get("containerPort").is_some() { "containerPort" } else { "port" };
    json!({number: port[number], "protocol": port["protocol"].as_str().unwrap_or("TCP")})
}

/// Whether two ports cannot be in one list. Ports need distinct names, and a Service's port may be unnamed only if it
/// is the only port.
fn ports_clash(a: &Value, b: &Value) -> bool {
    match (a.get("name"), b.get("name")) {
        (Some(a), Some(b)) => a == b,
        _ => a.get("port").is_some(),
    }
}

fn walk(desired: &Value, live: &Value, field: &str, here: &Path, paths: &mut Vec<Path>) {
    let below = |step: String| [here.clone(), vec![step]].concat();
    match (desired, live) {
        (Value::Array(ports), Value::Array(live)) if field == "ports" => {
            let is_displaced = |old: &&Value| {
                ports.iter().all(|new| port_keys(new) != port_keys(old))
                    && ports.iter().any(|new| ports_clash(new, old))
            };
            paths
                .extend(live.iter().filter(is_displaced).map(|port| below(format!("k:{}", port_keys(port)))));
        }
        (Value::Array(items), Value::Array(live)) if has("containers initContainers env volumes", field) => {
            for item in items {
                if let Some(twin) = live.iter().find(|twin| twin["name"] == item["name"]) {
                    walk(item, twin, field, &below(format!("k:{}", json!({"name": twin["name"]}))), paths);
                }
            }
        }
        (Value::Object(_), Value::Object(live)) => {
            for (key, value) in live {
                match desired.get(key) {
                    Some(child) => walk(child, value, key, &below(format!("f:{key}")), paths),
                    None if is_alternative(field, key, desired) => paths.push(below(format!("f:{key}"))),
                    None => {}
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::ownership::fields::spell;
    use crate::testing::yaml;

    #[test]
    fn only_alternatives_are_displaced() {
        for (desired, live, expected) in [
            ("{strategy: {type: Recreate}}", "{strategy: {rollingUpdate: {}}}", "strategy.rollingUpdate"),
            ("{strategy: {type: RollingUpdate}}", "{strategy: {rollingUpdate: {}}}", ""),
            (
                "{livenessProbe: {exec: {}}}",
                "{livenessProbe: {httpGet: {}, periodSeconds: 1}}",
                "livenessProbe.httpGet",
            ),
            ("{env: [{name: A, value: a}]}", "{env: [{name: A, valueFrom: {}}]}", "env[name=A].valueFrom"),
            ("{ports: [{name: a, port: 1}]}", "{ports: [{name: a, port: 2}]}", "ports[port=2,protocol=TCP]"),
            ("{ports: [{name: a, port: 1}]}", "{ports: [{name: b, port: 2}]}", ""),
        ] {
            let found: Vec<String> =
                find(&yaml(desired), &yaml(live)).iter().map(|path| spell(path)).collect();
            assert_eq!(found.join(" "), expected);
        }
    }
}
