//! Preserves the fields that others have added to an object when it is recreated.

use cluster::object::compare::{content, defaults};
use cluster::object::ownership::fields::{Fields, Path};
use cluster::object::ownership::managers::{ManagerEntry, is_content};
use cluster::object::ownership::{fields, managers};
use cluster::object::{Live, Object};
use serde_json::Value;

/// Returns `declared` plus the live fields that an apply would have left alone, with their field managers. Returns
/// `None` if there are no such fields.
pub fn over(live: &Live, declared: &Value, manager: &str) -> Option<Live> {
    let (old, mut entries) = (content::bare(&live.object, false), live.managers());
    let mut unowned = managers::unowned_data(&old, &entries);
    // If the replica count was a default, scaling the object leaves the count without a field manager.
    let count = ["spec", "replicas"];
    unowned.extend((!entries.iter().any(|entry| entry.owns(&count))).then(|| fields::path(&count)));
    entries.push(managers::entry(managers::RELEASED, "Update", old.api_version(), &unowned));

    let (mut object, mut owners) = (declared.clone(), Vec::new());
    for entry in entries.into_iter().filter(|entry| may_hand_on(entry, manager)) {
        let owned = entry.fields();
        let is_carried = |path: &&Path| {
            // Spec fields that we patched earlier come from an older form of this same manifest, so they are dropped.
            let is_outdated = entry.name() == manager && is_content(path) && !defaults::is_data(&path[0]);
            // Finalizers are dropped. Their controllers add them again where they are needed.
            let is_finalizer = path.starts_with(&fields::path(&["metadata", "finalizers"]));
            let is_missing =
                fields::value_at(declared, path).is_none() && fields::value_at(&old, path).is_some();
            is_missing && !is_outdated && !is_finalizer && !defaults::is_usual(&old, path)
        };
        let preserved: Fields = fields::leaves(&owned).filter(is_carried).cloned().collect();
        preserved.iter().for_each(|path| fields::copy_at(&mut object, &old, path));
        owners.extend(managers::narrowed(entry, |path| preserved.contains(path)));
    }
    (!owners.is_empty()).then(|| Live::with_managers(object, &owners))
}

/// Whether this manager's fields may be preserved. What Kubernetes filled in belongs to the old object, except for the
/// replica count that an autoscaler chose.
fn may_hand_on(entry: &ManagerEntry, manager: &str) -> bool {
    !entry.is_apply_of(manager) && (!entry.is_system() || entry.subresource() == "scale")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{live, yaml};

    #[test]
    fn what_others_added_is_carried_and_nothing_else() {
        for (object, managers, expected) in [
            ("{data: {a: old, dropped: x}}", vec!["us Apply data.a data.dropped"], None),
            ("{data: {a: old}}", vec!["them Update data.a"], None),
            ("{data: {b: x}}", vec!["them Update data.b"], Some("{data: {a: new, b: x}}")),
            ("{data: {b: x}}", vec![], Some("{data: {a: new, b: x}}")),
            ("{data: {b: x}, spec: {c: 2}}", vec!["us Update data.b spec.c"], Some("{data: {a: new, b: x}}")),
            ("{spec: {replicas: 5}}", vec![], Some("{data: {a: new}, spec: {replicas: 5}}")),
            ("{data: {token: x}}", vec!["kube-controller-manager Update data.token"], None),
            (
                "{type: Opaque, metadata: {finalizers: [f]}}",
                vec!["them Update type metadata.finalizers"],
                None,
            ),
            (
                "{metadata: {labels: {l: v}}}",
                vec!["them Apply metadata.labels.l"],
                Some("{data: {a: new}, metadata: {labels: {l: v}}}"),
            ),
        ] {
            let preserved = over(&live(object, &managers), &yaml("{data: {a: new}}"), "us");
            assert_eq!(preserved.map(|live| Value::clone(&live.object)), expected.map(yaml), "{object}");
        }
    }
}
