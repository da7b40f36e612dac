//! Proves, without the server, that applying a manifest would change nothing.
//!
//! That is so if the fields we own are exactly those it declares, and each has the declared value. Anything
//! short of that, such as a value that the server rewrites, is a doubt, and the server is asked.

use serde_json::{Map, Value};

use super::fields::item_keys;
use super::ownership::is_our_apply;
use crate::manifest::Object;

pub fn is_proven(desired: &Value, live: &Value, managers: &[Value], manager: &str) -> bool {
    let (ours, others): (Vec<&Value>, Vec<&Value>) =
        managers.iter().partition(|entry| is_our_apply(entry, manager));
    let nothing = Value::Object(Map::new());
    let owned = match ours.as_slice() {
        [] => &nothing,
        [entry] if entry.api_version() == desired.api_version() => &entry["fieldsV1"],
        _ => return false,
    };
    // What identifies an object is owned by nobody.
    let Some(mut declared) = desired.as_object().cloned() else { return false };
    declared.retain(|key, value| {
        if let ("metadata", Value::Object(metadata)) = (key.as_str(), value) {
            metadata.retain(|key, _| key != "name" && key != "namespace");
            return !metadata.is_empty();
        }
        key != "apiVersion" && key != "kind"
    });
    let others: Vec<&Value> = others.iter().map(|entry| &entry["fieldsV1"]).collect();
    mapping_holds(&declared, live, owned, &others)
}

fn steps(node: &Value) -> impl Iterator<Item = (&String, &Value)> {
    node.as_object().into_iter().flatten().filter(|(step, _)| *step != ".")
}

fn below<'a>(nodes: &[&'a Value], step: &str) -> Vec<&'a Value> {
    nodes.iter().filter_map(|node| node.get(step)).collect()
}

fn mapping_holds(declared: &Map<String, Value>, live: &Value, owned: &Value, others: &[&Value]) -> bool {
    steps(owned).count() == declared.len()
        && declared.iter().all(|(key, value)| {
            let step = format!("f:{key}");
            owned
                .get(&step)
                .zip(live.get(key))
                .is_some_and(|(owned, live)| holds(value, live, owned, &below(others, &step)))
        })
}

fn holds(declared: &Value, live: &Value, owned: &Value, others: &[&Value]) -> bool {
    match (declared, live) {
        // We own it whole. If another manager owns a part of it, it is a mapping that we applied empty.
        _ if steps(owned).next().is_none() => {
            declared == live && others.iter().all(|node| steps(node).next().is_none())
        }
        (Value::Object(declared), _) => mapping_holds(declared, live, owned, others),
        // Items that others added might be reordered by an apply, so they are a doubt too.
        (Value::Array(declared), Value::Array(live))
            if declared.len() == live.len() && declared.len() == steps(owned).count() =>
        {
            let mut unmatched: Vec<_> =
                steps(owned).map(|(step, node)| (step, item_keys(step), node)).collect();
            declared.iter().zip(live).all(|(declared, live)| {
                let position = unmatched.iter().position(|(step, keys, _)| match keys {
                    Some(keys) => keys
                        .iter()
                        .all(|(key, wanted)| live[key] == *wanted && key_of(declared, key) == *wanted),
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

/// A port's protocol is the one key of a built-in list that has a default.
fn key_of(item: &Value, key: &str) -> Value {
    item.get(key).cloned().unwrap_or_else(|| if key == "protocol" { "TCP".into() } else { Value::Null })
}
