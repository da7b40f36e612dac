//! Brings a manifest into the form that the server stores, so that sending it again changes nothing.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::object::conventions::labels;
use crate::object::kinds::pods;
use crate::object::{Object, identity, remove, set};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Metadata that the server writes, and that `kubectl get -o yaml` exports.
pub const SERVER_METADATA: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

/// Annotations that kubectl and the controllers keep for themselves.
pub const BOOKKEEPING_ANNOTATIONS: [&str; 3] =
    [LAST_APPLIED, "deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation"];

/// Maps of strings, where the server reads a null value as the empty string.
const STRING_MAPS: [&str; 8] = [
    "data",
    "stringData",
    "binaryData",
    "labels",
    "annotations",
    "matchLabels",
    "nodeSelector",
    "parameters",
];

/// Whether this key holds a map that a built-in kind stores in the same way whether it is empty or null.
pub fn is_plain_map(key: &str) -> bool {
    STRING_MAPS.contains(&key) || matches!(key, "limits" | "requests" | "selector" | "metadata" | "hard")
}

pub fn drop_bookkeeping(object: &mut Value) {
    let Some(Value::Object(metadata)) = object.get_mut("metadata") else { return };
    metadata.retain(|key, _| !SERVER_METADATA.contains(&key.as_str()));
    let Some(Value::Object(annotations)) = metadata.get_mut("annotations") else { return };
    annotations.retain(|key, _| !BOOKKEEPING_ANNOTATIONS.contains(&key.as_str()) && !labels::is_note(key));
    if annotations.is_empty() {
        metadata.shift_remove("annotations");
    }
}

/// Moves a Secret's `stringData` into `data`. The server would do so without recording an owner, and then a key that
/// was removed from the template would stay forever. A value that is not a string is left for the server to refuse.
pub fn fold_string_data(object: &mut Value) {
    if !object.is("", "Secret") || !matches!(object["data"], Value::Null | Value::Object(_)) {
        return;
    }
    let Some(entries) = object["stringData"].as_object().cloned() else { return };
    for (key, value) in entries {
        if let Some(text) = value.as_str() {
            set(object, &["data", &key], BASE64_STANDARD.encode(text));
            remove(object, "/stringData", &key);
        }
    }
    if object["stringData"].as_object().is_some_and(|rest| rest.is_empty()) {
        remove(object, "", "stringData");
    }
}

/// Removes nulls before an apply or a replace, where null means "not set". In a map of strings, a null becomes the
/// empty string. Do not use this on a patch, where null means "remove".
pub fn settle_nulls(object: &mut Value) {
    if identity::is_built_in(object.group()) && !object.is_crd() {
        drop_nulls(object, false);
    } else if let Some(map) = object.as_object_mut() {
        // Deeper inside a custom resource, null can be a real value, as in Helm values.
        map.retain(|_, value| !value.is_null());
        map.get_mut("metadata").into_iter().for_each(|metadata| drop_nulls(metadata, false));
    }
}

fn drop_nulls(value: &mut Value, holds_strings: bool) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| drop_nulls(item, false)),
        Value::Object(map) => map.retain(|key, child| {
            if child.is_null() && holds_strings {
                *child = "".into();
            }
            drop_nulls(child, STRING_MAPS.contains(&key.as_str()));
            !child.is_null()
        }),
        _ => {}
    }
}

/// Removes the nulls at the given paths, such as `spec.items[0].name`, and says whether there were any.
///
/// Creating a custom resource drops the nulls that its schema forbids, but applying it refuses them.
pub fn drop_nulls_at(value: &mut Value, here: &str, paths: &[&str]) -> bool {
    let mut found = false;
    match value {
        _ if !paths.iter().any(|path| path.starts_with(here)) => {}
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                found |= drop_nulls_at(item, &format!("{here}[{index}]"), paths);
            }
        }
        Value::Object(map) => map.retain(|key, child| {
            let path = if here.is_empty() { key.clone() } else { format!("{here}.{key}") };
            let is_refused = child.is_null() && paths.contains(&path.as_str());
            found |= is_refused || drop_nulls_at(child, &path, paths);
            !is_refused
        }),
        _ => {}
    }
    found
}

/// Declares both `serviceAccountName` and its deprecated alias `serviceAccount` if a manifest has either. The server
/// fills each from the other, so a change or removal of only one would not last.
pub fn declare_account_alias(object: &mut Value) {
    const KEYS: [&str; 2] = ["serviceAccountName", "serviceAccount"];
    let Some((path, spec)) = pods::spec_of(object) else { return };
    let given = KEYS.iter().filter_map(|key| spec.get(key));
    let name = given.clone().find(|name| !name.text("").is_empty());
    // An empty name leaves a Pod's account to admission.
    let Some(name) = name.or(given.clone().next().filter(|_| !object.is("", "Pod"))).cloned() else { return };
    for key in KEYS {
        set(object, &[path, &[key]].concat(), name.clone());
    }
}

/// Removes each `nodePort: 0` from a Service. It asks for any free port, so applying it again could change the port.
pub fn drop_open_node_ports(object: &mut Value) {
    if object.is("", "Service") {
        let ports = object.pointer_mut("/spec/ports").and_then(Value::as_array_mut).into_iter().flatten();
        ports.filter(|port| port["nodePort"] == 0).for_each(|port| drop(remove(port, "", "nodePort")));
    }
}

/// The keys of a Secret that have no value, as when a variable is empty.
pub fn valueless_keys(object: &Value) -> Vec<&str> {
    let maps = ["data", "stringData"].into_iter().filter_map(|field| object[field].as_object());
    let keys = maps.flatten().filter(|(_, value)| value.is_null()).map(|(key, _)| key.as_str());
    keys.filter(|_| object.is("", "Secret")).collect()
}

/// Removes empty `rules` from an aggregated ClusterRole. A controller fills them in, and applying `rules: []` would
/// empty them.
pub fn leave_aggregated_rules(object: &mut Value) {
    if object.is("rbac.authorization.k8s.io", "ClusterRole")
        && object["aggregationRule"].is_object()
        && object.items("/rules").is_empty()
    {
        remove(object, "", "rules");
    }
}

pub fn is_empty(value: &Value) -> bool {
    value.as_object().is_some_and(|map| map.is_empty()) || value.as_array().is_some_and(Vec::is_empty)
}

/// Turns a number such as `8080.0` into an integer. An apply is read as YAML, in which it fits an integer field, but any
/// other write is read as JSON, in which it does not.
pub fn whole_numbers(value: &mut Value) {
    const EXACT_UP_TO: f64 = 9e15;
    match value {
        Value::Array(items) => items.iter_mut().for_each(whole_numbers),
        Value::Object(map) => map.values_mut().for_each(whole_numbers),
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < EXACT_UP_TO);
            whole.inspect(|float| *number = (*float as i64).into());
        }
        _ => {}
    }
}
