//! Sets of field paths, as `managedFields` writes them.
//!
//! A step is `f:name` for a key, `k:{"name":"app"}` for the list item with those keys, `v:"x"` for the list
//! item with that value, or `i:0` for a position.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

pub type Path = Vec<String>;
pub type Fields = BTreeSet<Path>;

/// The paths of one entry's `fieldsV1`.
pub fn from_tree(tree: &Value) -> Fields {
    fn walk(node: &Value, path: &mut Path, fields: &mut Fields) {
        let Some(children) = node.as_object() else { return };
        if !path.is_empty() && (children.is_empty() || children.contains_key(".")) {
            fields.insert(path.clone());
        }
        for (step, child) in children.iter().filter(|(step, _)| *step != ".") {
            path.push(step.clone());
            walk(child, path, fields);
            path.pop();
        }
    }
    let mut fields = Fields::new();
    walk(tree, &mut Path::new(), &mut fields);
    fields
}

pub fn to_tree(fields: &Fields) -> Value {
    let mut tree = Value::Object(Map::new());
    for path in fields {
        let node = path.iter().fold(&mut tree, |node, step| &mut node[step]);
        *node = if has_below(fields, path) { serde_json::json!({".": {}}) } else { Map::new().into() };
    }
    tree
}

pub fn has_below(fields: &Fields, path: &Path) -> bool {
    let after = (std::ops::Bound::Excluded(path), std::ops::Bound::Unbounded);
    fields.range::<Path, _>(after).next().is_some_and(|next| next.starts_with(path))
}

/// The keys that identify a list item, if `step` is of that kind.
pub fn item_keys(step: &str) -> Option<Map<String, Value>> {
    serde_json::from_str(step.strip_prefix("k:")?).ok()
}

pub fn value_at<'a>(object: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(object, |value, step| match step.split_at_checked(2)? {
        ("f:", key) => value.get(key),
        ("i:", index) => value.get(index.parse::<usize>().ok()?),
        ("v:", wanted) => serde_json::from_str::<Value>(wanted)
            .ok()
            .and_then(|wanted| value.as_array()?.iter().find(|item| **item == wanted)),
        _ => item_keys(step).and_then(|keys| {
            value.as_array()?.iter().find(|item| keys.iter().all(|(key, wanted)| item[key] == *wanted))
        }),
    })
}

/// As people write it: `spec.containers[name=app].image`.
pub fn spell(path: &[String]) -> String {
    let spell_step = |step: &String| match (item_keys(step), step.split_at_checked(2)) {
        (Some(keys), _) => {
            let pairs = keys.iter().map(|(key, value)| {
                format!("{key}={}", value.as_str().map_or_else(|| value.to_string(), str::to_owned))
            });
            format!("[{}]", pairs.collect::<Vec<_>>().join(","))
        }
        (None, Some(("f:", key))) => format!(".{key}"),
        (None, other) => format!("[{}]", other.map_or("", |(_, rest)| rest)),
    };
    path.iter().map(spell_step).collect::<String>().trim_start_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn sets_round_trip(fields in prop::collection::btree_set(prop::collection::vec(r#"f:[ab]|k:\{"a":[12]\}|v:1|i:0|é|k:"#, 1..4), 0..8),
                           object in crate::testing::json_values()) {
            prop_assert_eq!(&from_tree(&to_tree(&fields)), &fields);
            for path in &fields {
                prop_assert!(value_at(&object, path).is_none() || !spell(path).is_empty());
            }
        }
    }
}
