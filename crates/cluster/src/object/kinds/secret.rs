//! Recognises Secrets by their shape, also malformed ones and those inside other objects.

use serde_json::{Map, Value};

use super::pods;
use crate::object::{Object, member, remove};

/// Whether `object` is a Secret. That includes one with a wrong `apiVersion`, and one that has merged with the next
/// document because a `---` is missing.
pub fn is_secret(object: &Value) -> bool {
    let is_so_called = matches!(object.kind().to_lowercase().as_str(), "secret" | "secrets");
    is_so_called && (!object.group().contains('.') || object["data"].is_object())
        || object["stringData"].is_object() && object["kind"].is_string()
}

/// Whether a top-level field of a Secret may be shown. Every other field is assumed to hold secret values, which covers
/// a misspelt `stringData`.
pub fn is_public(key: &str) -> bool {
    matches!(key, "apiVersion" | "kind" | "metadata" | "type" | "immutable")
}

/// Whether `value` is a whole Secret, as opposed to a reference such as `{kind: Secret, name: tls}`.
fn is_embedded_secret(value: &Value) -> bool {
    ["data", "stringData"].iter().any(|key| member(value, key).is_object()) && is_secret(value)
}

/// Calls `visit` on `object` if it is a Secret, or else on each Secret inside it.
pub fn each(object: &mut Value, visit: &mut dyn FnMut(&mut Map<String, Value>)) {
    each_below(object, true, visit);
}

fn each_below(object: &mut Value, is_top: bool, visit: &mut dyn FnMut(&mut Map<String, Value>)) {
    let is_one = if is_top { is_secret(object) } else { is_embedded_secret(object) };
    match object {
        Value::Object(map) if is_one => {
            // Values that were indented under `metadata` by mistake are still secret.
            for field in ["data", "stringData"] {
                let misplaced = map.get_mut("metadata").and_then(|metadata| remove(metadata, "", field));
                map.extend(misplaced.map(|values| (format!("metadata.{field}"), values)));
            }
            visit(map);
        }
        Value::Object(map) => map.values_mut().for_each(|child| each_below(child, false, visit)),
        Value::Array(items) => items.iter_mut().for_each(|item| each_below(item, false, visit)),
        _ => {}
    }
}

/// Whether this is a Secret, or has one inside.
pub fn is_or_holds(object: &Value) -> bool {
    is_secret(object) || holds_secret(object)
}

fn holds_secret(value: &Value) -> bool {
    match value {
        Value::Object(map) => is_embedded_secret(value) || map.values().any(holds_secret),
        Value::Array(items) => items.iter().any(holds_secret),
        _ => false,
    }
}

/// Collects the settings in an object that is not a Secret: a ConfigMap's values, and the values of containers'
/// environment variables.
pub fn settings_in(object: &Value) -> Vec<String> {
    let (mut object, mut found) = (object.clone(), Vec::new());
    if object.is("", "ConfigMap") {
        crate::object::each_text(&mut object["data"], &mut |value| found.push(value.clone()));
    }
    pods::each_pod_spec(&mut object, &mut |spec| {
        for list in pods::CONTAINER_LISTS {
            pods::each_string(spec, &format!("{list}.env.value"), &mut |value| found.push(value.clone()));
        }
    });
    found
}
