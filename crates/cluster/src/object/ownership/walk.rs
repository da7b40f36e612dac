//! Walks an object along with its `managedFields`, which alone tell how a list's items are identified.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::fields;
use super::fields::Path;
use super::managers::ManagerEntry;

/// A value somewhere in an object.
#[derive(Clone)]
pub struct Place<'a> {
    pub value: &'a Value,
    pub path: Path,
    /// The node of each manager's `fieldsV1` tree at this path.
    nodes: Vec<&'a Value>,
}

impl<'a> Place<'a> {
    pub fn top(object: &'a Value, managers: &'a [ManagerEntry]) -> Self {
        Self { value: object, path: Path::new(), nodes: managers.iter().map(ManagerEntry::tree).collect() }
    }

    /// The direct children that `picks` accepts. It is given each child's key, or its index in a list, and its value.
    pub fn children(&self, picks: impl Fn(&str, &Value) -> bool) -> Vec<Self> {
        match self.value {
            Value::Object(map) => (map.iter().filter(|(key, value)| picks(key, value)))
                .map(|(key, value)| self.child(format!("f:{key}"), value))
                .collect(),
            Value::Array(items) => {
                let known = self.known_steps(items);
                (items.iter().enumerate().filter(|(index, item)| picks(&index.to_string(), item)))
                    .map(|(index, item)| {
                        let step = known
                            .get(&index)
                            .map_or_else(|| guessed_step(items, index), |step| step.to_string());
                        self.child(step, item)
                    })
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    /// Finds the places at any depth below this one that `is_wanted` accepts. A list item is given the empty key.
    pub fn search(&self, is_wanted: &dyn Fn(&str, &Value) -> bool) -> Vec<Self> {
        let is_list = self.value.is_array();
        let leads_on = |key: &str, value: &Value| {
            is_wanted(if is_list { "" } else { key }, value) || holds_any(value, is_wanted)
        };
        let mut found = Vec::new();
        for child in self.children(leads_on) {
            found.extend(child.search(is_wanted));
            let key = child.path.last().and_then(|step| step.strip_prefix("f:")).unwrap_or_default();
            if is_wanted(key, child.value) {
                found.push(child);
            }
        }
        found
    }

    fn child(&self, step: String, value: &'a Value) -> Self {
        let nodes = self.nodes.iter().filter_map(|node| node.get(&step)).collect();
        Self { value, path: [self.path.clone(), vec![step]].concat(), nodes }
    }

    /// The step that `managedFields` uses for each list item, by the item's index.
    fn known_steps(&self, items: &[Value]) -> HashMap<usize, &'a str> {
        let known = self.nodes.iter().rev().flat_map(|node| steps(node));
        known.filter_map(|(step, _)| Some((fields::position(items, step)?, step.as_str()))).collect()
    }
}

/// The step for a list item that no manager knows: by its name if that identifies it, or else by its index.
fn guessed_step(items: &[Value], index: usize) -> String {
    let by_name = items[index].get("name").map(|name| format!("k:{}", json!({"name": name})));
    by_name
        .filter(|step| fields::position(items, step) == Some(index))
        .unwrap_or_else(|| format!("i:{index}"))
}

/// Whether `is_wanted` accepts anything below `value`. It is much cheaper than [`Place::search`], as it builds no
/// paths.
pub fn holds_any(value: &Value, is_wanted: &dyn Fn(&str, &Value) -> bool) -> bool {
    match value {
        Value::Object(map) => {
            map.iter().any(|(key, child)| is_wanted(key, child) || holds_any(child, is_wanted))
        }
        Value::Array(items) => items.iter().any(|item| is_wanted("", item) || holds_any(item, is_wanted)),
        _ => false,
    }
}

/// The children of a node in a `fieldsV1` tree, without the `.` entry that stands for the node itself.
pub fn steps(node: &Value) -> impl Iterator<Item = (&String, &Value)> {
    node.as_object().into_iter().flatten().filter(|(step, _)| *step != ".")
}

/// The part of a manager's tree at `path`, if the manager owns anything there.
pub fn node_at<'e>(entry: &'e ManagerEntry, path: &[String]) -> Option<&'e Value> {
    path.iter().try_fold(entry.tree(), |node, step| node.get(step))
}

/// Whether the manager owns an ancestor of `path` as a single atomic value, such as a list without merge keys.
pub fn owns_whole_around(entry: &ManagerEntry, path: &[String]) -> bool {
    let is_whole = |node: &Value| node.as_object().is_some_and(|node| node.is_empty());
    (1..path.len()).any(|depth| node_at(entry, &path[..depth]).is_some_and(is_whole))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::ownership::managers;
    use crate::testing::yaml;

    #[test]
    fn items_are_identified_as_their_managers_do() {
        let object = yaml("{ports: [{name: a, port: 80}, {name: b}, {name: b}]}");
        let owned = [vec!["f:ports".to_owned(), r#"k:{"port":80,"protocol":"TCP"}"#.to_owned()]];
        let managers = [managers::entry("us", "Apply", "v1", &owned.into())];
        let items = Place::top(&object, &managers).search(&|key, _| key.is_empty()).into_iter();
        let spelt: Vec<String> = items.map(|place| fields::spell(&place.path)).collect();
        assert_eq!(spelt, ["ports[port=80,protocol=TCP]", "ports[name=b]", "ports[2]"]);
    }
}
