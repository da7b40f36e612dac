//! Keeps the items that controllers append to a ServiceAccount's `imagePullSecrets`.
//!
//! The list is atomic, so `managedFields` cannot tell who added an item. We list our own items in an annotation.

use cluster::object;
use cluster::object::Object;
use cluster::object::conventions::labels::PULL_SECRETS;
use cluster::object::ownership::fields;
use cluster::object::ownership::fields::Path;
use cluster::object::ownership::leave::Writing;
use cluster::object::ownership::managers::ManagerEntry;
use serde_json::Value;

use super::Current;
use crate::engine::plan::Declaration;

const FIELD: &str = "imagePullSecrets";

fn names(account: &Value) -> Vec<&str> {
    account[FIELD].items("").iter().map(|item| item.text("/name")).collect()
}

fn place_of_note() -> Path {
    fields::path(&["metadata", "annotations", PULL_SECRETS])
}

fn note(declaration: &mut Declaration, names: &[&str]) {
    object::set(declaration.edit(), &["metadata", "annotations", PULL_SECRETS], names.join(","));
}

pub fn before_creation(declaration: &mut Declaration) {
    let declared = declaration.object.clone();
    if declared.is("", "ServiceAccount") && !names(&declared).is_empty() {
        note(declaration, &names(&declared));
    }
}

/// Merges our items with those that controllers added. It does not if the list is among `left`, the fields that the
/// rule `leave` has matched.
pub fn follow(declaration: &mut Declaration, current: &Current, left: &[Path]) {
    if left.iter().any(|path| path.starts_with(&fields::path(&[FIELD]))) {
        declaration.leave_silently(current, &place_of_note());
    } else {
        merge(declaration, current);
    }
}

fn merge(declaration: &mut Declaration, current: &Current) {
    let (declared, live, path) = (declaration.object.clone(), current.object, fields::path(&[FIELD]));
    if !live.is("", "ServiceAccount") {
        return;
    }
    let (owners, noted) = (current.owners(), live.annotation(PULL_SECRETS));
    if declared.get(FIELD).is_none() && !current.would_remove(&place_of_note()) {
        return;
    }
    let (wanted, stored) = (names(&declared), names(live));
    let is_by_hand = owners.other_owners(&path).any(ManagerEntry::is_predecessor);
    let has_additions = owners.controller_of(&path).is_some() || noted.is_some() && !is_by_hand;
    let is_added = |name: &&str| {
        has_additions
            && !wanted.contains(name)
            && !noted.unwrap_or_default().split(',').any(|ours| ours == *name)
    };
    let added: Vec<&str> = stored.iter().copied().filter(is_added).collect();
    let merged = [wanted.clone(), added.clone()].concat();
    let is_same = merged.len() == stored.len() && merged.iter().all(|name| stored.contains(name));
    if !added.is_empty() {
        declaration.reasons.push(format!("{FIELD} keeps what a controller added: {}", added.join(", ")));
    }
    if is_same && !added.is_empty() {
        declaration.leave_silently(current, &path);
    } else if !added.is_empty() || !is_same && noted.is_some() {
        declaration.edit()[FIELD] = merged.iter().map(|name| serde_json::json!({"name": name})).collect();
    }
    declaration.needs_same_version = true;
    if current.writing == Writing::Apply && !merged.is_empty() && (noted.is_some() || !is_same) {
        note(declaration, &wanted);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::plan::declare::adapted;
    use crate::testing::live;

    #[test]
    fn items_of_controllers_stay_and_ours_follow_the_template() {
        let account = |names: &str, noted: Option<&str>| {
            let items: Vec<String> = names.chars().map(|name| format!("{{name: {name}}}")).collect();
            let noted = noted.map(|noted| format!("{PULL_SECRETS}: '{noted}'")).unwrap_or_default();
            format!(
                "{{kind: ServiceAccount, metadata: {{annotations: {{{noted}}}}}, {FIELD}: [{}]}}",
                items.join(",")
            )
        };
        for (wanted, stored, noted, manager, expected) in [
            ("a", "ax", Some("a"), "registry Update", None),
            ("", "x", None, "registry Update", None),
            ("b", "ax", Some("a"), "registry Update", Some("bx")),
            ("b", "bx", Some("b"), "us Apply", Some("bx")),
            ("", "bx", Some("b"), "us Apply", Some("x")),
            ("b", "ax", None, "registry Update", Some("bax")),
            ("b", "a", None, "us Apply", Some("b")),
            ("a", "ax", Some("a"), "kubectl-edit Update", Some("a")),
        ] {
            let stored = live(&account(stored, noted), &[&format!("{manager} {FIELD}")]);
            let object = adapted(&account(wanted, None), &stored, merge).object;
            let sent = object.get(FIELD).map(|_| names(&object).concat());
            assert_eq!(sent.as_deref(), expected, "{wanted} {noted:?} {manager}");
        }
    }
}
