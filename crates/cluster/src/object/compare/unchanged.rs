//! Proves, without the server, that applying a manifest would change nothing.
//!
//! The proof holds if we own exactly the fields that the manifest declares, and each has the declared value. In any
//! other case, such as a value that the server rewrites, the caller has to ask the server.

use serde_json::{Map, Value};

use crate::object::Object;
use crate::object::ownership::fields::{is_item, item_keys};
use crate::object::ownership::managers::ManagerEntry;
use crate::object::ownership::walk::steps;

pub fn is_proven(desired: &Value, live: &Value, managers: &[ManagerEntry], manager: &str) -> bool {
    let (ours, others): (Vec<&ManagerEntry>, Vec<&ManagerEntry>) =
        managers.iter().partition(|entry| entry.is_apply_of(manager));
    let nothing = Value::Object(Map::new());
    let owned = match ours.as_slice() {
        [] => &nothing,
        [entry] if entry.api_version.as_deref() == Some(desired.api_version()) => entry.tree(),
        _ => return false,
    };
    // No manager owns `apiVersion`, `kind`, the name or the namespace, so they are left out.
    let Some(fields) = desired.as_object() else { return false };
    let mut metadata = desired["metadata"].clone();
    if let Value::Object(metadata) = &mut metadata {
        metadata.retain(|key, _| key != "name" && key != "namespace");
    }
    let declared = fields.iter().filter_map(|(key, value)| match key.as_str() {
        "apiVersion" | "kind" => None,
        "metadata" => (metadata != nothing).then_some((key, &metadata)),
        _ => Some((key, value)),
    });
    let others: Vec<&Value> = others.iter().map(|entry| entry.tree()).collect();
    mapping_holds(declared, live, owned, &others)
}

/// Whether an apply by this entry's manager would neither add a field to it nor drop one.
pub fn declares_exactly(desired: &Value, entry: &ManagerEntry) -> bool {
    is_proven(desired, desired, std::slice::from_ref(entry), entry.name())
}

fn below<'a>(nodes: &[&'a Value], step: &str) -> Vec<&'a Value> {
    nodes.iter().filter_map(|node| node.get(step)).collect()
}

fn mapping_holds<'a>(
    mut declared: impl Iterator<Item = (&'a String, &'a Value)> + Clone,
    live: &Value,
    owned: &Value,
    others: &[&Value],
) -> bool {
    steps(owned).count() == declared.clone().count()
        && declared.all(|(key, value)| {
            let step = format!("f:{key}");
            owned
                .get(&step)
                .zip(live.get(key))
                .is_some_and(|(owned, live)| holds(value, live, owned, &below(others, &step)))
        })
}

fn holds(declared: &Value, live: &Value, owned: &Value, others: &[&Value]) -> bool {
    match (declared, live) {
        // We own this as a single value. If another manager owns a part of it, it is really a mapping that we applied
        // empty, and nothing is proven.
        _ if steps(owned).next().is_none() => {
            declared == live && others.iter().all(|node| steps(node).next().is_none())
        }
        (Value::Object(declared), _) => mapping_holds(declared.iter(), live, owned, others),
        // An apply might reorder items that others have added, so the proof needs a list with only our items.
        (Value::Array(declared), Value::Array(live))
            if declared.len() == live.len() && declared.len() == steps(owned).count() =>
        {
            let mut unmatched: Vec<_> =
                steps(owned).map(|(step, node)| (step, item_keys(step), node)).collect();
            declared.iter().zip(live).all(|(declared, live)| {
                let position = unmatched.iter().position(|(step, keys, _)| match keys {
                    Some(keys) => is_item(live, keys) && is_item(declared, keys),
                    None => step.strip_prefix("v:") == Some(&declared.to_string()),
                });
                position
                    .map(|position| unmatched.swap_remove(position))
                    .is_some_and(|(step, _, node)| holds(declared, live, node, &below(others, step)))
            })
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{entry, yaml};

    #[test]
    fn only_equal_fields_with_equal_values_are_proof() {
        for (desired, live, owned, expected) in [
            ("{a: 1}", "{a: 1, default: 2}", "a", true),
            ("{a: 1}", "{a: 2}", "a", false),
            ("{a: 1}", "{a: 1, b: 2}", "a b", false),
            ("{a: 1, b: 2}", "{a: 1, b: 2}", "a", false),
            ("{l: [{name: x}]}", "{l: [{name: x, default: 1}]}", "l[x].name", true),
            ("{l: [{name: x}]}", "{l: [{name: x}, {name: theirs}]}", "l[x].name", false),
        ] {
            let mut manifest = yaml(desired);
            manifest["apiVersion"] = "v1".into();
            let managers = [entry("us", "Apply", owned)];
            assert_eq!(is_proven(&manifest, &yaml(live), &managers, "us"), expected, "{desired} {live}");
        }
    }
}
