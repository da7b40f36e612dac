//! The labels and annotations that make an object a member of a set, and that remember how it came to be one.

use cluster::object;
use cluster::object::compare::content;
use cluster::object::ownership::fields::Path;
use cluster::object::ownership::managers::{ManagerEntry, PREFIX, is_content};
use cluster::object::ownership::{fields, managers};
use cluster::object::{Live, Object};
use serde_json::Value;

use super::apply_set::{ALSO_PART_OF, ApplySet, PART_OF};
use crate::engine::plan::field_manager::manager;

/// The annotation on a member that existed before it joined the set. It names the field manager that it belonged to.
pub const ADOPTED_FROM: &str = "k8s-template/adopted-from";
/// The value of `ADOPTED_FROM` on an object that `chart.take_over` has made entirely ours.
pub const HELM_RELEASE: &str = "helm release";
/// The annotation on an adopted member whose document only adds to it, and declares nothing of what was there.
pub const ADDED_TO: &str = "k8s-template/added-to";

fn is_membership_label(key: &str) -> bool {
    key == PART_OF || key.strip_prefix(ALSO_PART_OF).is_some_and(|id| id.starts_with("applyset-"))
}

/// Returns the keys of the labels that mark an object as a member of sets other than `set`.
pub fn of_other_sets<'o>(set: Option<&ApplySet>, object: &'o Value) -> Vec<&'o str> {
    let ours = set.and_then(|set| set.label_on(object));
    let keys = object["metadata"]["labels"].as_object().into_iter().flat_map(|labels| labels.keys());
    keys.filter(|key| is_membership_label(key) && Some(*key) != ours.as_ref()).map(String::as_str).collect()
}

fn owns_label(entry: &ManagerEntry, key: &str) -> bool {
    entry.owns(&["metadata", "labels", key])
}

pub fn is_of_a_set(entry: &ManagerEntry) -> bool {
    let labels =
        entry.tree()["f:metadata"]["f:labels"].as_object().into_iter().flat_map(|labels| labels.keys());
    entry.name().starts_with(PREFIX)
        && labels.filter_map(|step| step.strip_prefix("f:")).any(is_membership_label)
}

/// Whether the object has the set's label, and our field manager owns that label. The label alone proves nothing,
/// because controllers and people copy labels onto objects of their own.
pub fn is_member(set: &ApplySet, live: &Live, managers: &[ManagerEntry], manager: &str) -> bool {
    let mut ours = managers.iter().filter(|entry| manager::belongs_to(entry.name(), manager));
    set.label_on(&live.object).is_some_and(|key| ours.any(|entry| owns_label(entry, &key)))
}

/// Returns the set's field manager for one object. The namespace is added to it if a set of the same name in another
/// namespace shares the object. The two would otherwise be one manager, and remove each other's fields.
pub fn manager(set: &ApplySet, usual: &str, live: Option<&Live>, managers: &[ManagerEntry]) -> String {
    let distinct = manager::in_namespace(usual, &set.namespace);
    let theirs = live.map(|live| of_other_sets(Some(set), &live.object)).unwrap_or_default();
    let calls_for_it = |entry: &ManagerEntry| {
        manager::belongs_to(entry.name(), &distinct)
            || manager::belongs_to(entry.name(), usual) && theirs.iter().any(|key| owns_label(entry, key))
    };
    if managers.iter().any(calls_for_it) { distinct } else { usual.to_owned() }
}

/// Returns the declared object with the label and annotations that make it a member of the set.
pub fn enlist(
    set: &ApplySet,
    declared: &Value,
    live: Option<&Live>,
    managers: &[ManagerEntry],
    manager: &str,
) -> Value {
    let mut member = declared.clone();
    // An exported manifest may carry the set labels and annotations of the object that it was exported from.
    for key in of_other_sets(None, declared) {
        object::remove(&mut member, "/metadata/labels", key);
    }
    for key in [ADOPTED_FROM, ADDED_TO] {
        object::remove(&mut member, "/metadata/annotations", key);
    }
    match live {
        Some(live) if set.needs_second_label(&live.object) => {
            object::set(&mut member, &["metadata", "labels", &set.second_label()], "true");
        }
        _ => object::set(&mut member, &["metadata", "labels", PART_OF], set.id.as_str()),
    }
    let Some(live) = live else { return member };

    // If any of our sets has the object already, its annotations about the object's origin hold for this set too.
    let is_known = is_member(set, live, managers, manager) || managers.iter().any(is_of_a_set);
    let (origin, is_added_to) = match live.object.annotation(ADOPTED_FROM) {
        Some(origin) => {
            let theirs = managers.iter().filter(|entry| entry.name() == origin);
            (origin, live.object.annotation(ADDED_TO).is_some() && !overlaps(declared, &live.object, theirs))
        }
        None if is_known => return member,
        None => (main_manager(managers), !overlaps(declared, &live.object, managers)),
    };
    object::set(&mut member, &["metadata", "annotations", ADOPTED_FROM], origin);
    if is_added_to {
        object::set(&mut member, &["metadata", "annotations", ADDED_TO], "true");
    }
    member
}

/// Returns the field manager that owns the most content, not counting those of Kubernetes itself.
fn main_manager(managers: &[ManagerEntry]) -> &str {
    let size = |entry: &&ManagerEntry| entry.fields().iter().filter(|path| is_content(path)).count();
    managers.iter().filter(|entry| !entry.is_system()).max_by_key(size).map_or("unknown", ManagerEntry::name)
}

/// Whether `manager` has adopted somebody's object and declares at most half of its content. Such a manager takes over
/// no fields: a value that both have set must still be there when the object leaves the set.
pub fn is_fragment(object: &Value, managers: &[ManagerEntry], manager: &str) -> bool {
    object.annotation(ADOPTED_FROM).is_some() && {
        let ours = managers::applied_by(managers, manager);
        let all = managers::fields_of(managers.iter().filter(|entry| !entry.is_system()));
        let (ours, theirs): (Vec<_>, Vec<_>) =
            content::chosen(object, &all).into_iter().partition(|path| ours.contains(*path));
        theirs.len() >= ours.len().max(1)
    }
}

/// Whether a document may be the manifest that made the object, as opposed to an addition to it.
pub fn overlaps<'e>(
    declared: &Value,
    object: &Value,
    makers: impl IntoIterator<Item = &'e ManagerEntry>,
) -> bool {
    let makers: Vec<&ManagerEntry> = makers.into_iter().filter(|entry| !entry.is_system()).collect();
    let is_declared = |path: &&Path| fields::value_at(declared, path).is_some();
    let mut owned = managers::fields_of(makers.iter().copied());
    // An apply of `stringData` owns keys that are stored under `data`.
    let applied_as_text: Vec<Path> = owned.iter().filter(|path| path[0] == "f:stringData").cloned().collect();
    owned.extend(applied_as_text.iter().map(|path| [&["f:data".to_owned()], &path[1..]].concat()));
    let content = content::chosen(object, &owned);
    if !content.is_empty() {
        return content.iter().any(is_declared);
    }
    // An object without content, such as a ServiceAccount, can be judged only by its labels and annotations. Those from
    // our own templates are ignored, since they may be additions themselves.
    let owned = managers::fields_of(makers.into_iter().filter(|entry| !entry.name().starts_with(PREFIX)));
    let bare = content::bare(object, false);
    let is_written = |path: &&Path| {
        path.len() > 2
            && !is_content(path)
            && fields::value_at(&bare, path).is_some()
            && path[2] != "f:kubernetes.io/metadata.name"
    };
    let metadata: Vec<&Path> = fields::leaves(&owned).filter(is_written).collect();
    !metadata.is_empty() && metadata.iter().all(is_declared)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{live, yaml};

    const OWNS_LABEL: &str = "metadata.labels:applyset.kubernetes.io/part-of";

    fn set() -> ApplySet {
        ApplySet::new("app", "shop").unwrap()
    }

    #[test]
    fn a_member_remembers_what_it_was_before_it_joined() {
        let ours = format!("metadata: {{labels: {{{PART_OF}: {}}}}}", set().id);
        let marked = format!("metadata: {{annotations: {{{ADOPTED_FROM}: them, {ADDED_TO}: 'true'}}}}");
        let (we_label, they_label) = (format!("us Apply {OWNS_LABEL}"), format!("them Update {OWNS_LABEL}"));
        for (declared, object, managers, expected) in [
            ("data: {a: x}", ours.as_str(), vec![we_label.as_str()], (None, false)),
            ("data: {a: x}", &ours, vec![&they_label], (Some("them"), true)),
            ("data: {a: x}", "data: {a: z, b: z}", vec!["them Update data.a data.b"], (Some("them"), false)),
            ("data: {a: x}", "data: {a: z}", vec!["them Apply stringData.a"], (Some("them"), false)),
            ("data: {c: x}", "data: {a: z}", vec!["them Update data.a"], (Some("them"), true)),
            (
                "data: {c: x}, type: Opaque",
                "data: {a: z}, type: Opaque",
                vec!["them Update data.a type"],
                (Some("them"), true),
            ),
            ("metadata: {labels: {l: v}}", "", vec![], (Some("unknown"), true)),
            (
                "metadata: {labels: {l: v}}",
                "metadata: {labels: {l: v}}",
                vec!["them Update metadata.labels.l"],
                (Some("them"), false),
            ),
            (
                "data: {c: x}",
                &format!("{marked}, data: {{a: z, c: z}}"),
                vec!["them Update data.a", "editor Update data.c"],
                (Some("them"), true),
            ),
            (
                "data: {a: x, c: x}",
                &format!("{marked}, data: {{a: z}}"),
                vec!["them Update data.a"],
                (Some("them"), false),
            ),
        ] {
            let object = live(&format!("{{{object}}}"), &managers);
            let member =
                enlist(&set(), &yaml(&format!("{{{declared}}}")), Some(&object), &object.managers(), "us");
            let marks = (member.annotation(ADOPTED_FROM), member.annotation(ADDED_TO).is_some());
            assert_eq!(marks, expected, "{declared} on {}", object.object);
            assert_eq!(member.label(PART_OF), Some(set().id.as_str()));
        }
    }

    #[test]
    fn a_fragment_is_no_more_than_half_of_what_was_there() {
        for (ours, expected) in [("spec.m.a", true), ("spec.m.a spec.m.b", false)] {
            let object = live(
                &format!(
                    "{{metadata: {{annotations: {{{ADOPTED_FROM}: them}}}}, spec: {{m: {{a: x, b: x}}}}}}"
                ),
                &[&format!("us Apply {ours}"), "them Update spec spec.m spec.m.a spec.m.b"],
            );
            assert_eq!(is_fragment(&object.object, &object.managers(), "us"), expected, "{ours}");
        }
    }

    #[test]
    fn another_sets_label_is_never_taken() {
        let usual = "k8s_template/app";
        for (holder, expected) in [("k8s_template/other", usual), (usual, "k8s_template/app@shop")] {
            let object = live(
                &format!("{{metadata: {{labels: {{{PART_OF}: theirs}}}}}}"),
                &[&format!("{holder} Apply {OWNS_LABEL}")],
            );
            let name = manager(&set(), usual, Some(&object), &object.managers());
            let member = enlist(&set(), &yaml("{}"), Some(&object), &object.managers(), &name);
            assert_eq!(
                (name.as_str(), &member["metadata"]),
                (expected, &serde_json::json!({"labels": {set().second_label(): "true"}}))
            );
        }
    }
}
