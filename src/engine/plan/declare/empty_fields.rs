//! Keeps the values of fields that a template leaves empty for the server or a controller to fill in.

use cluster::object;
use cluster::object::compare::content;
use cluster::object::input::normalize;
use cluster::object::ownership::fields;
use cluster::object::ownership::leave::Writing;
use cluster::object::ownership::walk::Place;
use cluster::object::{Object, identity};
use serde_json::Value;

use super::Current;
use crate::engine::plan::Declaration;

/// The kinds and `spec` fields that admission or a binding fills in, often without a field manager.
const FILLED: [(&str, &str); 5] = [
    ("PersistentVolumeClaim", "volumeName"),
    ("PersistentVolume", "claimRef"),
    ("Pod", "nodeName"),
    ("Pod", "serviceAccountName"),
    ("Route", "host"),
];
const WHY: &str = "it is empty in the template, and the cluster has filled it in";

fn is_blank(value: &Value) -> bool {
    *value == "" || normalize::is_empty(value)
}

/// Removes the filled-in fields from an object that is being recreated. It must be bound again, and not inherit the
/// volume or node of the object that it replaces.
pub fn reopen(successor: &mut Value, document: &Value) {
    for (_, key) in FILLED.iter().filter(|(kind, _)| *kind == document.kind() && *kind != "Route") {
        if document["spec"].get(key).is_none_or(is_blank) {
            object::remove(successor, "/spec", key);
        }
    }
}

pub fn leave(declaration: &mut Declaration, current: &Current) {
    let (declared, live) = (declaration.object.clone(), current.object);
    for (_, key) in FILLED.iter().filter(|(kind, _)| *kind == live.kind()) {
        let is_left_open = declared["spec"].get(key).map_or(current.writing == Writing::Replace, is_blank);
        if is_left_open && live["spec"].get(key).is_some_and(|value| !is_blank(value)) {
            declaration.leave(current, &fields::path(&["spec", key]), WHY);
        }
    }
    if content::is_within(&declared, live) {
        return;
    }
    // In a ConfigMap or in a Pod's environment variables, the empty string is an ordinary value.
    let is_any_controllers = live.is("", "Secret") || !identity::is_built_in(live.group());
    for Place { path, .. } in
        Place::top(&declared, current.managers()).search(&|key, value| !key.is_empty() && *value == "")
    {
        let is_filled = fields::value_at(live, &path).is_some_and(|value| !value.text("").is_empty());
        let is_filled_by_controller = || {
            let owners = current.owners();
            let controller = owners.controller_of(&path).filter(|_| !owners.is_ours(&path));
            controller.is_some_and(|entry| entry.is_system() || is_any_controllers && path[0] != "f:metadata")
        };
        if is_filled && is_filled_by_controller() {
            declaration.leave(current, &path, WHY);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::plan::declare::adapted;
    use crate::testing::live;

    #[test]
    fn what_the_cluster_filled_in_stays_and_what_a_person_did_does_not() {
        for (api_version, kind, key, manager, stays) in [
            ("v1", "PersistentVolumeClaim", "volumeName", "kubectl-patch", true),
            ("v1", "Pod", "nodeName", "us", true),
            ("v1", "Service", "x", "kube-controller-manager", true),
            ("v1", "Secret", "x", "generator", true),
            ("example.com/v1", "Widget", "x", "operator", true),
            ("example.com/v1", "Widget", "x", "kubectl-edit", false),
            ("example.com/v1", "Widget", "x", "us", false),
            ("v1", "ConfigMap", "x", "operator", false),
        ] {
            let object =
                |value| format!("{{apiVersion: {api_version}, kind: {kind}, spec: {{{key}: '{value}'}}}}");
            let stored = live(&object("filled"), &[&format!("{manager} Apply spec.{key}")]);
            let declaration = adapted(&object(""), &stored, leave);
            assert_eq!(declaration.object["spec"][key] != "", stays, "{kind} {manager}");
            assert_eq!(declaration.reasons.len(), usize::from(stays));
        }
    }
}
