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

/// Whether a list item has these key values. A missing `protocol` counts as TCP: it is the only key of a built-in list
/// that has a default.
pub fn is_item(item: &Value, keys: &Map<String, Value>) -> bool {
    keys.iter()
        .all(|(key, wanted)| item.get(key).map_or(key == "protocol" && wanted == "TCP", |is| is == wanted))
}

/// The index of the list item that `step` refers to.
pub fn position(items: &[Value], step: &str) -> Option<usize> {
    match step.split_at_checked(2)? {
        ("i:", index) => index.parse().ok().filter(|index| *index < items.len()),
        ("v:", wanted) => {
            let wanted: Value = serde_json::from_str(wanted).ok()?;
            items.iter().position(|item| *item == wanted)
        }
        _ => item_keys(step).and_then(|keys| items.iter().position(|item| is_item(item, &keys))),
    }
}

pub fn value_at<'a>(object: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(object, |value, step| match value {
        Value::Array(items) => items.get(position(items, step)?),
        _ => value.get(step.strip_prefix("f:")?),
    })
}

/// Builds a path from mapping keys, such as `["metadata", "labels", "app"]`.
pub fn path(keys: &[&str]) -> Path {
    keys.iter().map(|key| format!("f:{key}")).collect()
}

/// Whether a path ends at one of the keys that identify its list item, such as a container's `name`.
pub fn is_item_key(path: &[String]) -> bool {
    let [.., item, field] = path else { return false };
    item_keys(item).zip(field.strip_prefix("f:")).is_some_and(|(keys, field)| keys.contains_key(field))
}

/// The paths that end at a value, rather than at something that holds other paths.
pub fn leaves(fields: &Fields) -> impl Iterator<Item = &Path> {
    fields.iter().filter(|path| !has_below(fields, path))
}

/// Removes what is at `path`, if anything.
pub fn remove_at(value: &mut Value, path: &[String]) {
    let Some((step, rest)) = path.split_first() else { return };
    match (value, step.strip_prefix("f:")) {
        (Value::Object(map), Some(key)) if rest.is_empty() => drop(map.shift_remove(key)),
        (Value::Object(map), Some(key)) => {
            map.get_mut(key).into_iter().for_each(|child| remove_at(child, rest))
        }
        (Value::Array(items), _) => match position(items, step) {
            Some(index) if rest.is_empty() => drop(items.remove(index)),
            Some(index) => remove_at(&mut items[index], rest),
            None => {}
        },
        _ => {}
    }
}

/// Sets the value at `path`, and creates missing mappings along the way. It does nothing if the path leads through a
/// list item that does not exist.
pub fn set_at(place: &mut Value, path: &[String], value: Value) {
    let Some((step, rest)) = path.split_first() else { return *place = value };
    let only_keys_follow = rest.iter().all(|step| step.starts_with("f:"));
    match (place, step.strip_prefix("f:")) {
        (Value::Object(map), Some(key)) if only_keys_follow || map.contains_key(key) => {
            set_at(map.entry(key).or_insert_with(|| Map::new().into()), rest, value)
        }
        (Value::Array(items), None) => match position(items, step) {
            Some(index) => set_at(&mut items[index], rest, value),
            None if rest.is_empty() => items.push(value),
            None => {}
        },
        _ => {}
    }
}

/// Copies the value at `path` from `from` into `to`, and creates missing mappings and list items along the way. It
/// never overwrites a value in `to`.
pub fn copy_at(to: &mut Value, from: &Value, path: &[String]) {
    let Some((step, rest)) = path.split_first() else {
        if to.is_null() {
            *to = from.clone();
        }
        return;
    };
    let Some(source) = value_at(from, &path[..1]).filter(|source| value_at(source, rest).is_some()) else {
        return;
    };
    if to.is_null() {
        *to = if from.is_array() { Value::Array(Vec::new()) } else { Value::Object(Map::new()) };
    }
    match (to, step.strip_prefix("f:")) {
        (Value::Object(map), Some(key)) => copy_at(map.entry(key).or_insert(Value::Null), source, rest),
        (Value::Array(items), None) => {
            let index = position(items, step).unwrap_or_else(|| {
                items.push(item_keys(step).filter(|_| !rest.is_empty()).map_or(Value::Null, Value::Object));
                items.len() - 1
            });
            copy_at(&mut items[index], source, rest);
        }
        _ => {}
    }
}

/// Formats a path as people write it: `spec.containers[name=app].image`.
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
    use crate::testing::{field, yaml};

    #[test]
    fn a_field_is_copied_with_what_holds_it_and_never_over_another() {
        let from = yaml("{l: [{name: a, x: 1, y: 2}], m: {k: 1}}");
        for (to, path, expected) in [
            ("{}", "l[a].x", "{l: [{name: a, x: 1}]}"),
            ("{l: [{name: b}]}", "l[a]", "{l: [{name: b}, {name: a, x: 1, y: 2}]}"),
            ("{m: {k: 9}}", "m.k", "{m: {k: 9}}"),
            ("{}", "m.gone", "{}"),
        ] {
            let mut to = yaml(to);
            copy_at(&mut to, &from, &field(path));
            assert_eq!(to, yaml(expected), "{path}");
        }
    }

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
