//! Compares and combines the content of objects.

use serde_json::{Map, Value};

use super::fields::{Fields, has_below, value_at};
use crate::manifest::{self, normalize};

/// An object without what the server and the controllers write on their own.
fn bare(object: &Value, keeps_status: bool) -> Value {
    let mut bare = object.clone();
    normalize::drop_bookkeeping(&mut bare);
    if !keeps_status {
        manifest::remove(&mut bare, "", "status");
    }
    bare
}

/// The status counts only where the manifest `desired` sets it.
pub fn is_same(before: &Value, after: &Value, desired: &Value) -> bool {
    let keeps_status = desired.get("status").is_some();
    bare(before, keeps_status) == bare(after, keeps_status)
}

pub fn agree_on(fields: &Fields, a: &Value, b: &Value) -> bool {
    fields.iter().filter(|path| !has_below(fields, path)).all(|path| value_at(a, path) == value_at(b, path))
}

/// Whether `whole` has all of `part`, and perhaps more keys.
pub fn is_within(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Object(part), Value::Object(_)) => {
            part.iter().all(|(key, value)| is_within(value, &whole[key]))
        }
        (Value::Array(part), Value::Array(whole)) => {
            part.len() == whole.len() && part.iter().zip(whole).all(|(a, b)| is_within(a, b))
        }
        _ => part == whole,
    }
}

/// Lays `top` over `base`. What `base` already has in full stays, with its defaults.
pub fn merge(base: &mut Value, top: &Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            top.iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value))
        }
        (base, top) if is_within(top, base) => {}
        (base, top) => *base = top.clone(),
    }
}

/// The JSON merge patch that turns the content of `from` into that of `to`.
pub fn patch_between(from: &Value, to: &Value) -> Value {
    fn difference(from: &Value, to: &Value) -> Value {
        let Value::Object(old) = from else { return to.clone() };
        let Value::Object(new) = to else { return to.clone() };
        let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
        let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
        removed.chain(changed.map(|(key, value)| (key.clone(), difference(&from[key], value)))).collect()
    }
    let [from, to] = [from, to].map(|object| {
        let mut bare = bare(object, false);
        // Key by key even where there were none, since controllers add their own.
        for key in ["labels", "annotations"]
            .into_iter()
            .filter(|key| object["metadata"].is_object() && !bare["metadata"][key].is_object())
            .collect::<Vec<_>>()
        {
            manifest::set(&mut bare, &["metadata", key], Map::new());
        }
        bare
    });
    difference(&from, &to)
}
