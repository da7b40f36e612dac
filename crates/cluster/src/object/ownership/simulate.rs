//! Predicts the result of a server-side apply, for cases in which the server cannot be asked.

use serde_json::Value;

use super::fields::Path;
use super::managers::ManagerEntry;
use super::walk::{node_at, owns_whole_around, steps};
use super::{fields, managers};

pub fn apply(manifest: &Value, live: &Value, managers: &[ManagerEntry], manager: &str) -> Value {
    let mut object = live.clone();
    let others: Vec<&ManagerEntry> = managers.iter().filter(|entry| !entry.is_apply_of(manager)).collect();
    for path in abandoned(manifest, managers, manager) {
        // Remove the outermost part that no other manager shares, together with the defaults inside it.
        let is_ours_alone = |part: &&[String]| {
            fields::value_at(manifest, part).is_none()
                && !fields::is_item_key(part)
                && !others
                    .iter()
                    .any(|entry| node_at(entry, part).is_some() || owns_whole_around(entry, part))
        };
        if let Some(part) = (1..=path.len()).map(|depth| &path[..depth]).find(is_ours_alone) {
            fields::remove_at(&mut object, part);
        }
    }
    merge(&mut object, manifest, &managers.iter().map(ManagerEntry::tree).collect::<Vec<_>>());
    object
}

/// The fields that `manager` has applied, and that the manifest no longer has.
pub fn abandoned(manifest: &Value, managers: &[ManagerEntry], manager: &str) -> Vec<Path> {
    let owned = managers::applied_by(managers, manager);
    fields::leaves(&owned).filter(|path| fields::value_at(manifest, path).is_none()).cloned().collect()
}

/// Merges `declared` into `place`. `nodes` are the nodes of the managers' `fieldsV1` trees at this place.
fn merge(place: &mut Value, declared: &Value, nodes: &[&Value]) {
    let known: Vec<&String> = nodes.iter().flat_map(|node| steps(node)).map(|(step, _)| step).collect();
    let below = |step: &str| nodes.iter().filter_map(|node| node.get(step)).collect::<Vec<_>>();
    match (place, declared) {
        (Value::Object(map), Value::Object(declared)) if nodes.is_empty() || !known.is_empty() => {
            for (key, value) in declared {
                merge(map.entry(key).or_insert(Value::Null), value, &below(&format!("f:{key}")));
            }
        }
        (Value::Array(items), Value::Array(declared)) if !known.is_empty() => {
            for (index, item) in declared.iter().enumerate() {
                let step = known.iter().find(|step| fields::position(declared, step) == Some(index));
                match step.and_then(|step| Some((fields::position(items, step)?, step))) {
                    Some((twin, step)) => merge(&mut items[twin], item, &below(step)),
                    None => items.insert(index.min(items.len()), item.clone()),
                }
            }
        }
        (place, _) => *place = declared.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{live, yaml};

    #[test]
    fn ours_follow_the_manifest_and_the_rest_stays() {
        for (manifest, object, managers, expected) in [
            (
                "{a: 2}",
                "{a: 1, b: 1, c: 1, d: 1}",
                vec!["us Apply a b c", "them Update c"],
                "{a: 2, c: 1, d: 1}",
            ),
            ("{m: {}}", "{m: {a: 1}}", vec!["us Apply m.a"], "{m: {}}"),
            ("{}", "{m: {a: 1, default: 1}}", vec!["us Apply m.a"], "{}"),
            ("{}", "{m: {a: 1, b: 1}}", vec!["us Apply m.a", "them Update m.b"], "{m: {b: 1}}"),
            ("{m: {b: 1}, l: [2]}", "{m: {a: 1}, l: [1]}", vec!["us Apply m l"], "{m: {b: 1}, l: [2]}"),
            (
                "{l: [{name: new}, {name: a, x: 2}]}",
                "{l: [{name: old}, {name: a, x: 1, default: 1}, {name: t}]}",
                vec!["us Apply l[old].name l[a].name l[a].x", "them Update l[t].name"],
                "{l: [{name: new}, {name: a, x: 2, default: 1}, {name: t}]}",
            ),
        ] {
            let live = live(object, &managers);
            assert_eq!(
                apply(&yaml(manifest), &live.object, &live.managers(), "us"),
                yaml(expected),
                "{manifest}"
            );
        }
    }
}
