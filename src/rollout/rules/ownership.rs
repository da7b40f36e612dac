//! Who owns which fields, and which of them pass to us.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::defaults;
use super::fields::{self, Fields, Path, has_below, item_keys, value_at};
use super::manager::PREFIX;
use crate::manifest::Object;
use crate::manifest::normalize::LAST_APPLIED;

pub fn is_our_apply(entry: &Value, manager: &str) -> bool {
    entry["manager"] == manager && entry["operation"] == "Apply" && entry.text("/subresource").is_empty()
}

fn fields_of<'a>(entries: impl Iterator<Item = &'a Value>) -> Fields {
    entries.flat_map(|entry| fields::from_tree(&entry["fieldsV1"])).collect()
}

pub fn applied_by(managers: &[Value], manager: &str) -> Fields {
    fields_of(managers.iter().filter(|entry| is_our_apply(entry, manager)))
}

pub fn owned_by(managers: &[Value], manager: &str) -> Fields {
    fields_of(managers.iter().filter(|entry| entry["manager"] == manager))
}

/// The appliers that we succeed, judged at our first apply: kubectl, and a template that has at least half of its
/// fields among ours, which is what a rename looks like. If that one is still in use it takes its share back on
/// its next run, and from then on both keep it.
pub fn former_names(before: &[Value], after: &[Value], manager: &str) -> Vec<String> {
    if !applied_by(before, manager).is_empty() {
        return Vec::new();
    }
    let ours = applied_by(after, manager);
    let is_former = |name: &&str| {
        let theirs = applied_by(before, name);
        let values = theirs.iter().filter(|path| !has_below(&theirs, path));
        let (passing, staying): (Vec<_>, Vec<_>) = values.partition(|path| ours.contains(*path));
        !name.starts_with(PREFIX) || passing.len() >= staying.len()
    };
    before.iter().map(|entry| entry.text("/manager")).filter(is_former).map(str::to_owned).collect()
}

/// Whether an entry is a person's earlier way of writing the same manifest, as opposed to a controller.
fn yields(entry: &Value, manager: &str, former: &[String]) -> bool {
    let name = entry.text("/manager");
    let is_predecessor = name.starts_with(PREFIX)
        || name.starts_with("kubectl")
        || matches!(name, "OpenAPI-Generator" | "Swagger-Codegen" | "before-first-apply");
    is_predecessor
        && entry.text("/subresource").is_empty()
        && !is_our_apply(entry, manager)
        && (entry["operation"] == "Update" || former.iter().any(|former| former == name))
}

/// `theirs` without what `goes`, but with the keys of each list item in which they keep something.
fn kept(theirs: &Fields, goes: impl Fn(&Path) -> bool) -> Fields {
    let mut kept: Fields = theirs.iter().filter(|path| !goes(path)).cloned().collect();
    for path in kept.clone() {
        for (depth, keys) in
            path.iter().enumerate().filter_map(|(depth, step)| Some((depth, item_keys(step)?)))
        {
            let item = path[..=depth].to_vec();
            let identity = keys
                .keys()
                .map(|key| [item.clone(), vec![format!("f:{key}")]].concat())
                .chain([item.clone()]);
            kept.extend(identity.filter(|path| theirs.contains(path)));
        }
    }
    kept
}

/// Whether [`release`] has anything to do, or a last-applied annotation is left to drop.
pub fn is_shared(object: &Value, managers: &[Value], manager: &str, former: &[String]) -> bool {
    let mut predecessors = managers.iter().filter(|entry| yields(entry, manager, former)).peekable();
    let ours = if predecessors.peek().is_some() { applied_by(managers, manager) } else { Fields::new() };
    let has_share = |entry: &Value| {
        let theirs = fields::from_tree(&entry["fieldsV1"]);
        // Our first apply may have taken all that they declared, and left them the defaults.
        former.iter().any(|name| entry["manager"] == **name)
            || kept(&theirs, |path| ours.contains(path)) != theirs
    };
    object.annotation(LAST_APPLIED).is_some() || predecessors.any(has_share)
}

/// The entries after our predecessors have let go of the fields that we apply, and of the server's defaults.
/// A field that nobody owns stays as it is, and goes when what holds it goes.
pub fn release(
    object: &Value,
    managers: Vec<Value>,
    manager: &str,
    former: &[String],
    with_defaults: Option<&Value>,
) -> Vec<Value> {
    let ours = applied_by(&managers, manager);
    let release_one = |mut entry: Value| {
        if !yields(&entry, manager, former) {
            return Some(entry);
        }
        let theirs = fields::from_tree(&entry["fieldsV1"]);
        let is_default = |path: &Path| {
            entry["operation"] == "Update"
                && match with_defaults {
                    Some(defaults) => value_at(defaults, path).is_some_and(|default| {
                        has_below(&theirs, path) || value_at(object, path) == Some(default)
                    }),
                    None => defaults::is_usual(object, path),
                }
        };
        let kept = kept(&theirs, |path| ours.contains(path) || has_below(&ours, path) || is_default(path));
        entry["fieldsV1"] = fields::to_tree(&kept);
        (!kept.is_empty()).then_some(entry)
    };
    managers.into_iter().filter_map(release_one).collect()
}

/// Each of `paths` in which another manager owns something, spelt out, with that manager.
pub fn others_within(managers: &[Value], manager: &str, paths: &[Path]) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for entry in managers.iter().filter(|entry| entry["manager"] != manager) {
        let theirs = fields::from_tree(&entry["fieldsV1"]);
        let touched = paths.iter().filter(|path| theirs.contains(*path) || has_below(&theirs, path));
        found.extend(touched.map(|path| (fields::spell(path), entry.text("/manager").to_owned())));
    }
    found
}

/// The entries with `paths`, and all below them, ours alone.
pub fn claim(mut managers: Vec<Value>, manager: &str, api_version: &str, paths: &[Path]) -> Vec<Value> {
    if !managers.iter().any(|entry| is_our_apply(entry, manager)) {
        managers.push(json!({
            "manager": manager, "operation": "Apply", "apiVersion": api_version, "fieldsType": "FieldsV1",
        }));
    }
    for entry in managers.iter_mut().filter(|entry| entry.is_object()) {
        let mut owned = fields::from_tree(&entry["fieldsV1"]);
        owned.retain(|field| !paths.iter().any(|path| field.starts_with(path)));
        owned.extend(paths.iter().filter(|_| is_our_apply(entry, manager)).cloned());
        entry["fieldsV1"] = fields::to_tree(&owned);
    }
    managers
}

/// A warning for each manager whose value an apply overwrote.
pub fn taken_back(
    (before, old): (&Value, &[Value]),
    (after, new): (&Value, &[Value]),
    manager: &str,
) -> Vec<String> {
    let ours = applied_by(new, manager);
    let mut lost: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for entry in old.iter().filter(|entry| entry["manager"] != manager) {
        let theirs = fields::from_tree(&entry["fieldsV1"]);
        let overwritten =
            theirs.intersection(&ours).filter(|path| !has_below(&ours, path) && !has_below(&theirs, path));
        for path in overwritten.filter(|path| value_at(before, path) != value_at(after, path)) {
            lost.entry(entry.text("/manager")).or_default().push(fields::spell(path));
        }
    }
    lost.iter()
        .map(|(other, paths)| format!("took back {} from the field manager '{other}'", paths.join(", ")))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_predecessor_keeps_only_what_it_alone_set() {
        let item = r#"k:{"name":"app"}"#;
        let entry = |manager, operation, fields| json!({"manager": manager, "operation": operation, "fieldsV1": {"f:list": {item: fields}}});
        let managers = vec![
            entry("ours", "Apply", json!({".": {}, "f:name": {}, "f:image": {}})),
            entry(
                "OpenAPI-Generator",
                "Update",
                json!({".": {}, "f:name": {}, "f:image": {}, "f:policy": {}, "f:extra": {}}),
            ),
            entry("a-controller", "Update", json!({"f:image": {}})),
        ];
        let object = json!({"list": [{"name": "app", "image": "i", "policy": "default", "extra": 1}]});
        let defaults = json!({"list": [{"name": "app", "image": "i", "policy": "default"}]});
        assert!(is_shared(&object, &managers, "ours", &[]));
        let released = release(&object, managers.clone(), "ours", &[], Some(&defaults));
        assert_eq!(released[1]["fieldsV1"]["f:list"][item], json!({".": {}, "f:name": {}, "f:extra": {}}));
        assert_eq!(released[2], managers[2]);
        assert!(!is_shared(&object, &released, "ours", &[]));
    }
}
