//! Compares and combines the content of objects.

use serde_json::Value;

use super::defaults;
use crate::object::input::normalize;
use crate::object::ownership::fields;
use crate::object::ownership::fields::{Fields, Path, has_below, value_at};
use crate::object::ownership::managers::is_content;
use crate::object::{member, remove};

/// An object without what the server and the controllers write on their own.
pub fn bare(object: &Value, keeps_status: bool) -> Value {
    let mut bare = object.clone();
    normalize::drop_bookkeeping(&mut bare);
    if !keeps_status {
        remove(&mut bare, "", "status");
    }
    bare
}

/// Whether two objects are equal apart from bookkeeping. The status counts only if the manifest `desired` sets it.
pub fn is_same(before: &Value, after: &Value, desired: &Value) -> bool {
    let keeps_status = desired.get("status").is_some();
    bare(before, keeps_status) == bare(after, keeps_status)
}

pub fn agree_on(fields: &Fields, a: &Value, b: &Value) -> bool {
    fields.iter().filter(|path| !has_below(fields, path)).all(|path| value_at(a, path) == value_at(b, path))
}

/// The `owned` fields that somebody set on purpose. That leaves out metadata, status, defaults, and the keys that only
/// identify list items.
pub fn chosen<'f>(object: &Value, owned: &'f Fields) -> Vec<&'f Path> {
    let is_chosen = |path: &&Path| {
        // `kubectl rollout restart` leaves this behind.
        let is_restart = path.last().is_some_and(|step| step == "f:kubectl.kubernetes.io/restartedAt");
        let exists = fields::value_at(object, path).is_some();
        is_content(path)
            && exists
            && !is_restart
            && !fields::is_item_key(path)
            && !defaults::is_usual(object, path)
    };
    fields::leaves(owned).filter(is_chosen).collect()
}

/// Whether `whole` has all of `part`, and perhaps more keys.
pub fn is_within(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Object(part), Value::Object(_)) => {
            part.iter().all(|(key, value)| is_within(value, member(whole, key)))
        }
        (Value::Array(part), Value::Array(whole)) => {
            part.len() == whole.len() && part.iter().zip(whole).all(|(a, b)| is_within(a, b))
        }
        _ => part == whole,
    }
}

/// Merges `top` into `base`. A list in `base` that already contains all that `top` declares is kept, with its defaults.
pub fn merge(base: &mut Value, top: &Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            top.iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value))
        }
        (base, top) if is_within(top, base) => {}
        (base, top) => *base = top.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn bookkeeping_and_status_are_no_difference() {
        for (before, after, desired, expected) in [
            ("{metadata: {generation: 1}, a: 1}", "{metadata: {generation: 2}, a: 1}", "{}", true),
            ("{status: 1}", "{status: 2}", "{}", true),
            ("{status: 1}", "{status: 2}", "{status: 2}", false),
            ("{metadata: {labels: {a: b}}}", "{metadata: {}}", "{}", false),
        ] {
            assert_eq!(is_same(&yaml(before), &yaml(after), &yaml(desired)), expected, "{before} {after}");
        }
    }

    #[test]
    fn a_merge_keeps_the_defaults_of_what_is_there_already() {
        let mut base = yaml("{same: [{a: 1, default: 2}], other: [{a: 1, default: 2}]}");
        merge(&mut base, &yaml("{same: [{a: 1}], other: [{a: 3}]}"));
        assert_eq!(base, yaml("{same: [{a: 1, default: 2}], other: [{a: 3}]}"));
    }
}
