//! Finds Pod specs by their shape, so that those inside custom resources count too.

use serde_json::Value;

use crate::object::Object;

pub const CONTAINER_LISTS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];

/// The Pod spec of a built-in kind, with the keys that lead to it.
pub fn spec_of(object: &Value) -> Option<(&'static [&'static str], &Value)> {
    let keys: &[&str] = match (object.group(), object.kind()) {
        ("", "Pod") => &["spec"],
        ("", "PodTemplate") => &["template", "spec"],
        ("batch", "CronJob") => &["spec", "jobTemplate", "spec", "template", "spec"],
        ("apps", _) | ("batch", "Job") | ("", "ReplicationController") => &["spec", "template", "spec"],
        _ => return None,
    };
    Some((keys, keys.iter().try_fold(object, |value, key| value.get(key))?))
}

/// Calls `visit` on every mapping that has a list of containers.
pub fn each_pod_spec(object: &mut Value, visit: &mut dyn FnMut(&mut Value)) {
    if CONTAINER_LISTS.iter().any(|list| object[list].is_array()) {
        visit(object);
    }
    match object {
        Value::Array(items) => items.iter_mut().for_each(|item| each_pod_spec(item, visit)),
        Value::Object(map) => map.values_mut().for_each(|child| each_pod_spec(child, visit)),
        _ => {}
    }
}

/// Calls `visit` on every string at a dotted path, going through each item of the lists on the way.
pub fn each_string(value: &mut Value, path: &str, visit: &mut dyn FnMut(&mut String)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| each_string(item, path, visit)),
        Value::String(text) if path.is_empty() => visit(text),
        Value::Object(map) if !path.is_empty() => {
            let (key, rest) = path.split_once('.').unwrap_or((path, ""));
            map.get_mut(key).into_iter().for_each(|child| each_string(child, rest, visit));
        }
        _ => {}
    }
}
