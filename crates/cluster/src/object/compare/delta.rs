//! Describes a change to an object in a way that does not depend on what controllers do to the rest of the object.

use serde_json::Value;

use super::content;
use crate::object::ownership::fields;
use crate::object::ownership::fields::Path;
use crate::object::ownership::managers::ManagerEntry;
use crate::object::ownership::walk::Place;
use crate::object::{Object, remove};

/// The paths at which two versions of an object differ. A list whose items have no names is compared as a whole.
pub fn changed_paths(before: &Value, after: &Value) -> Vec<Path> {
    let mut paths = Vec::new();
    compare(Some(Place::top(before, &[])), Some(Place::top(after, &[])), &mut paths);
    paths.sort();
    paths
}

fn compare(before: Option<Place>, after: Option<Place>, paths: &mut Vec<Path>) {
    let sides = || before.iter().chain(&after);
    let Some(path) = sides().next().map(|place| place.path.clone()) else { return };
    if before.as_ref().map(|place| place.value) == after.as_ref().map(|place| place.value) {
        return;
    }
    let is_named = |item: &Value| item["name"].is_string();
    let has_parts = |place: &Place| {
        place.value.is_object() || place.value.as_array().is_some_and(|items| items.iter().all(is_named))
    };
    if !sides().all(has_parts) {
        return paths.push(path);
    }
    let known = paths.len();
    let [mut old, new] = [&before, &after].map(|side| {
        let children = side.iter().flat_map(|place| place.children(|_, _| true));
        children.map(|child| (child.path.clone(), child)).collect::<indexmap::IndexMap<_, _>>()
    });
    // Appending items does not count as reordering.
    let positions = new.keys().map(|item| old.get_index_of(item).unwrap_or(usize::MAX));
    let is_reordered = sides().any(|place| place.value.is_array()) && !positions.is_sorted();
    new.into_iter().for_each(|(path, child)| compare(old.swap_remove(&path), Some(child), paths));
    old.into_values().for_each(|child| compare(Some(child), None, paths));
    if is_reordered || paths.len() == known {
        paths.push(path);
    }
}

/// The content that would be lost if the object were deleted. It leaves out what changes by itself: annotations,
/// finalizers, and fields that Kubernetes or an autoscaler manages.
pub fn substance(object: &Value, managers: &[ManagerEntry]) -> Value {
    let mut substance = content::bare(object, false);
    for key in ["annotations", "finalizers"] {
        remove(&mut substance, "/metadata", key);
    }
    for entry in managers.iter().filter(|entry| entry.is_system()) {
        fields::leaves(&entry.fields()).for_each(|path| fields::remove_at(&mut substance, path));
    }
    substance
}

/// Whether changing a workload from `before` to `after` replaces its Pods.
pub fn restarts_pods(before: &Value, after: &Value, is_recreated: bool) -> bool {
    let spec = &after["spec"];
    let has_new_template = before["spec"]["template"] != spec["template"];
    let resumes = before["spec"]["paused"] == true;
    let rolls = spec["updateStrategy"]["type"] != "OnDelete" && spec["paused"] != true;
    let replaces = match (after.group(), after.kind()) {
        ("apps", "Deployment" | "DaemonSet") => {
            is_recreated || rolls && (has_new_template || resumes && is_behind(before))
        }
        // The Pods of these kinds survive when the object is recreated.
        ("apps", "StatefulSet") | ("apps.openshift.io", "DeploymentConfig") | ("argoproj.io", "Rollout") => {
            rolls && has_new_template
        }
        ("apps", "ReplicaSet") | ("", "ReplicationController") => is_recreated,
        ("", "Pod") => is_recreated || before["spec"]["containers"] != spec["containers"],
        _ => false,
    };
    replaces && before["spec"]["replicas"] != 0
}

/// Whether a Deployment has Pods of an older template.
fn is_behind(deployment: &Value) -> bool {
    deployment["status"]["updatedReplicas"] != deployment["status"]["replicas"]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn changes_are_named_as_closely_as_the_lists_allow() {
        for (before, after, expected) in [
            ("{a: {b: 1, c: 1}}", "{a: {b: 2, c: 1, d: {e: 1}}}", "a.b a.d.e"),
            ("{l: [{name: x, v: 1}, {name: y}]}", "{l: [{name: y}, {name: x, v: 2}]}", "l l[name=x].v"),
            ("{l: [{name: x, v: 1}]}", "{l: [{name: x, v: 2}, {name: y}]}", "l[name=x].v l[name=y].name"),
            ("{l: [{name: x}, {name: y}]}", "{l: [{name: y}, {name: x}]}", "l"),
            ("{l: [1, 2], gone: {}}", "{l: [1, 3]}", "gone l"),
            ("{a: 1}", "{a: 1}", ""),
        ] {
            let paths = changed_paths(&yaml(before), &yaml(after));
            assert_eq!(Vec::from_iter(paths.iter().map(|path| fields::spell(path))).join(" "), expected);
        }
    }

    #[test]
    fn pods_restart_only_where_a_controller_replaces_them() {
        for (kind, before, after, is_recreated, expected) in [
            ("Deployment", "template: 1", "template: 2", false, true),
            ("Deployment", "template: 1, replicas: 1", "template: 1, replicas: 2", false, false),
            ("Deployment", "template: 1", "template: 2, paused: true", false, false),
            ("Deployment", "template: 1, replicas: 0", "template: 2", false, false),
            ("Deployment", "template: 1", "template: 1", true, true),
            ("StatefulSet", "template: 1", "template: 1", true, false),
            ("DaemonSet", "template: 1", "template: 2, updateStrategy: {type: OnDelete}", false, false),
            ("ReplicaSet", "template: 1", "template: 2", false, false),
        ] {
            let [before, after] = [before, after]
                .map(|spec| yaml(&format!("{{apiVersion: apps/v1, kind: {kind}, spec: {{{spec}}}}}")));
            assert_eq!(restarts_pods(&before, &after, is_recreated), expected, "{kind} {after}");
        }
    }
}
