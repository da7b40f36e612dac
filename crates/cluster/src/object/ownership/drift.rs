//! Fields that a person has added by hand.

use serde::Serialize;
use serde_json::Value;

use super::fields::{Fields, Path, has_below, value_at};
use super::managers::ManagerEntry;
use super::{fields, managers};
use crate::object::Object;
use crate::object::compare::content;
use crate::object::conventions::labels;
use crate::object::input::normalize::LAST_APPLIED;

/// The prefix of the field managers that kubectl uses for manual changes, such as `kubectl-edit`.
pub const BY_HAND: &str = "kubectl-";
const COMMANDS: [&str; 5] = ["edit", "patch", "set", "label", "annotate"];

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Drift {
    pub manager: String,
    pub fields: Vec<String>,
    #[serde(skip)]
    paths: Vec<Path>,
}

fn is_by_hand(entry: &ManagerEntry) -> bool {
    let command = entry.name().strip_prefix(BY_HAND);
    command.is_some_and(|command| COMMANDS.contains(&command)) && entry.subresource().is_empty()
}

/// Whether a field never counts as drift. Removing one of these could scale a workload to 1, restart its Pods, or lift
/// somebody's protection.
fn is_exempt(path: &Path) -> bool {
    let keys: Vec<&str> = path.iter().map(|step| step.strip_prefix("f:").unwrap_or(step)).collect();
    match keys[..] {
        ["spec", "replicas"] | ["status", ..] | ["metadata", "finalizers" | "ownerReferences", ..] => true,
        [.., "annotations", "kubectl.kubernetes.io/restartedAt" | LAST_APPLIED] => true,
        ["metadata", _, key] => {
            key.starts_with(labels::PREFIX)
                || key.starts_with("pod-security.kubernetes.io/")
                || labels::may_say_keep(key)
        }
        _ => false,
    }
}

/// Finds the fields added by hand that are not `declared`, not `left` alone by a rule, and not shared with another
/// manager. A list item counts as one field.
pub fn find(object: &Value, managers: &[ManagerEntry], declared: &Value, left: &[Path]) -> Vec<Drift> {
    let others = managers::fields_of(managers.iter().filter(|entry| !is_by_hand(entry)));
    let by_hand = managers::fields_of(managers.iter().filter(|entry| is_by_hand(entry)));
    let is_anothers = |path: &Path| others.contains(path) || has_below(&others, path);
    let whole_item = |leaf: &Path| {
        let is_new_item =
            |end: &usize| !leaf[end - 1].starts_with("f:") && value_at(declared, &leaf[..*end]).is_none();
        leaf[..(1..=leaf.len()).find(is_new_item).unwrap_or(leaf.len())].to_vec()
    };
    let is_drift = |path: &Path| {
        by_hand.contains(path)
            && value_at(object, path).is_some()
            && value_at(declared, path).is_none()
            && !is_anothers(path)
            && !is_exempt(path)
            && !left.iter().any(|left| path.starts_with(left) || left.starts_with(path))
    };
    let of_manager = |entry: &ManagerEntry| {
        let owned = entry.fields();
        let paths =
            Vec::from_iter(fields::leaves(&owned).map(whole_item).filter(is_drift).collect::<Fields>());
        let fields: Vec<String> = paths.iter().map(|path| fields::spell(path)).collect();
        (!paths.is_empty()).then(|| Drift { manager: entry.name().into(), fields, paths })
    };
    managers.iter().filter(|entry| is_by_hand(entry)).filter_map(of_manager).collect()
}

/// Whether the object mostly belongs to another manager. If so, `manager` should not remove what people add to it.
pub fn is_anothers_object(object: &Value, managers: &[ManagerEntry], manager: &str) -> bool {
    let others = || {
        managers
            .iter()
            .filter(|entry| entry.name() != manager && !is_by_hand(entry) && entry.subresource().is_empty())
    };
    // A manager that creates an object without an apply owns the mappings themselves, not only their keys.
    let has_created = |entry: &ManagerEntry| {
        let place: &[&str] = if entry.is_system() { &["metadata", "labels"] } else { &["data"] };
        !entry.is_apply() && entry.fields().contains(&fields::path(place))
    };
    let size = |fields: &Fields| content::chosen(object, fields).len();
    let theirs = managers::fields_of(
        others().filter(|entry| entry.is_apply() || entry.is_predecessor() || entry.name() == "helm"),
    );
    others().any(has_created) || size(&theirs) >= size(&managers::applied_by(managers, manager)).max(1)
}

/// Returns the managers with the drifted fields transferred to `manager`, whose next apply then removes them.
pub fn claimed(
    object: &Value,
    managers: &[ManagerEntry],
    drift: &[Drift],
    manager: &str,
) -> Vec<ManagerEntry> {
    let all = managers::fields_of(managers);
    let is_inside =
        |path: &Path| drift.iter().flat_map(|drift| &drift.paths).any(|drifted| path.starts_with(drifted));
    // A mapping or list that holds only drifted fields is transferred too.
    let goes = |path: &Path| {
        is_inside(path)
            || has_below(&all, path)
                && fields::leaves(&all).filter(|leaf| leaf.starts_with(path)).all(is_inside)
    };
    let ours: Fields = all.iter().filter(|path| goes(path)).cloned().collect();
    let mut entries: Vec<ManagerEntry> = managers
        .iter()
        .filter_map(|entry| managers::narrowed(entry.clone(), |path| !ours.contains(path)))
        .collect();
    managers::add(&mut entries, managers::entry(manager, "Apply", object.api_version(), &ours));
    entries
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{field, live, yaml};

    #[test]
    fn only_what_a_person_alone_has_added_is_drift() {
        let object = "{metadata: {labels: {a: b}, annotations: {k8s-template/keep: 'true'}}, \
            spec: {ours: 2, new: 1, left: 1, replicas: 3, env: [{name: A, value: x}, {name: B, value: x}]}}";
        let (declared, left) = (yaml("{spec: {ours: 1}}"), [field("spec.left")]);
        for (managers, expected) in [
            (&["kubectl-label Update metadata.labels.a"][..], "kubectl-label: metadata.labels.a"),
            (
                &["kubectl-edit Update spec.ours spec.new spec.left spec.replicas spec.gone"],
                "kubectl-edit: spec.new",
            ),
            (
                &["kubectl-set Update spec.env spec.env[A] spec.env[A].name spec.env[A].value"],
                "kubectl-set: spec.env[name=A]",
            ),
            (&["kubectl-edit Update spec.env[B].value", "injector Update spec.env[B] spec.env[B].name"], ""),
            (&["kubectl-patch Update spec.new", "operator Apply spec.new"], ""),
            (&["kubectl-annotate Update metadata.annotations:k8s-template/keep"], ""),
            (&["kubectl-rollout Update spec.new", "operator Update metadata.labels.a"], ""),
        ] {
            let live = live(object, managers);
            let found = find(&live.object, &live.managers(), &declared, &left);
            let spelt = found.iter().map(|drift| format!("{}: {}", drift.manager, drift.fields.join(" ")));
            assert_eq!(String::from_iter(spelt), expected, "{managers:?}");
        }
    }

    #[test]
    fn an_object_that_we_only_add_to_is_anothers() {
        for (other, expected) in [
            ("kubectl-edit Update data.b data.c", false),
            ("operator Update data.b", false),
            ("operator Update data data.b", true),
            ("kubectl-create Update data.b", true),
            ("kubelet Update metadata.labels", true),
        ] {
            let live = live("{data: {a: x, b: x, c: x}}", &["us Apply data.a", other]);
            assert_eq!(is_anothers_object(&live.object, &live.managers(), "us"), expected, "{other}");
        }
    }
}
