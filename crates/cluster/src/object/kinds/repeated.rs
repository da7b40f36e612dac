//! Lists that the server merges by a key, although it allows that key more than once.

use serde_json::{Value, json};

use super::pods;
use crate::object::Object;
use crate::object::ownership::fields::{self, Path};

pub struct KeyedList {
    pub path: Path,
    /// The key that a strategic patch merges by. An apply tells ports apart by their protocol too.
    pub merge_key: &'static str,
}

impl KeyedList {
    pub fn items<'o>(&self, object: &'o Value) -> &'o [Value] {
        fields::value_at(object, &self.path).map_or(&[], |list| list.items(""))
    }

    /// What an apply knows an item by.
    pub fn identity<'i>(&self, item: &'i Value) -> (&'i Value, &'i str) {
        (&item[self.merge_key], item["protocol"].as_str().unwrap_or("TCP"))
    }

    /// Whether an apply cannot tell two of the object's items apart.
    pub fn repeats_in(&self, object: &Value) -> bool {
        let items = self.items(object);
        let is_repeated = |(index, item): (usize, &Value)| {
            !item[self.merge_key].is_null()
                && items[..index].iter().any(|earlier| self.identity(earlier) == self.identity(item))
        };
        items.iter().enumerate().any(is_repeated)
    }
}

/// The lists of this sort that an object has.
pub fn lists_in(object: &Value) -> Vec<KeyedList> {
    if object.is("", "Service") {
        return vec![KeyedList { path: fields::path(&["spec", "ports"]), merge_key: "port" }];
    }
    let Some((keys, spec)) = pods::spec_of(object) else { return Vec::new() };
    let mut lists = Vec::new();
    for (list, merge_key) in [("imagePullSecrets", "name"), ("hostAliases", "ip")] {
        lists.extend(
            spec.get(list).map(|_| KeyedList { path: fields::path(&[keys, &[list]].concat()), merge_key }),
        );
    }
    for containers in ["containers", "initContainers"] {
        for container in spec[containers].items("") {
            for (list, merge_key) in [("env", "name"), ("ports", "containerPort")] {
                lists.extend(container.get(list).map(|_| {
                    let mut path = fields::path(&[keys, &[containers]].concat());
                    path.extend([format!("k:{}", json!({"name": container["name"]})), format!("f:{list}")]);
                    KeyedList { path, merge_key }
                }));
            }
        }
    }
    lists
}

/// Whether server-side apply cannot handle one of the object's lists. The server refuses such a Service anyway.
pub fn has_repeats(object: &Value) -> bool {
    !object.is("", "Service") && lists_in(object).iter().any(|list| list.repeats_in(object))
}

/// The object with only the first of each repeated item.
pub fn without_repeats(object: &Value) -> Value {
    let mut reduced = object.clone();
    for list in lists_in(object).iter().filter(|list| list.repeats_in(object)) {
        let mut kept: Vec<Value> = Vec::new();
        for item in list.items(object) {
            if !kept.iter().any(|earlier| list.identity(earlier) == list.identity(item)) {
                kept.push(item.clone());
            }
        }
        fields::set_at(&mut reduced, &list.path, kept.into());
    }
    reduced
}
