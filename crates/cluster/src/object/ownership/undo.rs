//! Reverses one write on an object that others may have changed since.

use serde_json::{Map, Value};

use super::fields::{Fields, Path, item_keys, value_at};
use super::managers::{ManagerEntry, is_same_entry};
use super::{fields, managers};
use crate::object::compare::content;
use crate::object::input::normalize;
use crate::object::input::normalize::LAST_APPLIED;
use crate::object::{Live, Object, set};

pub struct Undone {
    /// The current object with our write reversed.
    pub live: Live,
    /// The fields that we changed and someone else has changed again. They keep the newer value.
    pub overtaken: Vec<String>,
    /// The managers whose later changes stay.
    pub editors: Vec<String>,
}

/// Reverses in `now` the write of ours that turned `before` into `after`.
pub fn undo(before: &Live, after: &Live, now: &Live) -> Undone {
    let [old, written, current] = [before, after, now].map(Live::managers);
    let known: Fields = managers::fields_of(old.iter().chain(&written).chain(&current));
    let mut merge = Merge { known: &known, overtaken: Vec::new() };
    let [from, to] = [before, after].map(|side| content::bare(&side.object, false));
    let mut object = merge.value(&Path::new(), Some(&from), Some(&to), Some(&now.object)).unwrap_or_default();
    if let Some(copy) = before.object.annotation(LAST_APPLIED)
        && now.object.annotation(LAST_APPLIED).is_none()
    {
        set(&mut object, &["metadata", "annotations", LAST_APPLIED], copy);
    }
    let gains = gains(&written, &current, &after.object, &now.object);
    let is_editor = |entry: &&ManagerEntry| !entry.is_system();
    let editors = gains.iter().filter(is_editor).map(|entry| entry.name().to_owned()).collect();
    let managers = owners(old, current, gains, &object);
    Undone { live: Live::with_managers(object, &managers), overtaken: merge.overtaken, editors }
}

/// For each manager, the fields that it has come to own or has changed since `after`.
pub fn gains(
    written: &[ManagerEntry],
    current: &[ManagerEntry],
    after: &Value,
    now: &Value,
) -> Vec<ManagerEntry> {
    let gain = |entry: &ManagerEntry| {
        let had = managers::fields_of(written.iter().filter(|other| is_same_entry(other, entry)));
        let owns = entry.fields();
        let is_changed =
            |path: &Path| !fields::has_below(&owns, path) && value_at(after, path) != value_at(now, path);
        managers::narrowed(entry.clone(), |path| !had.contains(path) || is_changed(path))
    };
    current.iter().filter(|entry| entry.subresource() != "status").filter_map(gain).collect()
}

/// Computes the managers after the undo. Each field returns to its previous owner, unless someone has gained it since.
fn owners(
    old: Vec<ManagerEntry>,
    current: Vec<ManagerEntry>,
    gains: Vec<ManagerEntry>,
    object: &Value,
) -> Vec<ManagerEntry> {
    let gained = managers::fields_of(&gains);
    let is_taken = |path: &Path| gained.contains(path) && !fields::has_below(&gained, path);
    let old = old.into_iter().filter(|entry| entry.subresource() != "status");
    let mut owners: Vec<ManagerEntry> =
        old.filter_map(|entry| managers::narrowed(entry, |path| !is_taken(path))).collect();
    for gain in
        gains.into_iter().filter_map(|gain| managers::narrowed(gain, |path| value_at(object, path).is_some()))
    {
        managers::add(&mut owners, gain);
    }
    owners.extend(current.into_iter().filter(|entry| entry.subresource() == "status"));
    owners
}

/// A three-way merge. `None` is a field that does not exist.
struct Merge<'a> {
    /// Every field that has an owner. These paths show which keys identify the items of each list.
    known: &'a Fields,
    overtaken: Vec<String>,
}

impl Merge<'_> {
    fn value(
        &mut self,
        path: &Path,
        before: Option<&Value>,
        after: Option<&Value>,
        now: Option<&Value>,
    ) -> Option<Value> {
        if before == after || now == before {
            return now.cloned();
        }
        if now == after {
            return before.cloned();
        }
        // Both we and someone else have changed this value. If they removed it, it stays removed.
        let merged = match now {
            Some(Value::Object(now)) => self.mapping(path, before, after, now),
            Some(Value::Array(now)) => self.list(path, before, after, now),
            _ => None,
        };
        match merged {
            Some(merged) if before.is_none() && normalize::is_empty(&merged) => None,
            Some(merged) => Some(merged),
            None => {
                self.overtaken.push(fields::spell(path));
                now.cloned()
            }
        }
    }

    fn mapping(
        &mut self,
        path: &Path,
        before: Option<&Value>,
        after: Option<&Value>,
        now: &Map<String, Value>,
    ) -> Option<Value> {
        let is_added_item = before.is_none() && path.last().is_some_and(|step| step.starts_with("k:"));
        let is_atomic = self.known.contains(path) && !fields::has_below(self.known, path);
        if is_added_item || is_atomic || [before, after].into_iter().flatten().any(|side| !side.is_object()) {
            return None;
        }
        let restored = before.and_then(Value::as_object).into_iter().flat_map(Map::keys);
        let mut merged = Map::new();
        for key in now.keys().chain(restored.filter(|key| !now.contains_key(*key))) {
            let below = [path.clone(), vec![format!("f:{key}")]].concat();
            let [before, after] = [before, after].map(|side| side.and_then(|side| side.get(key)));
            merged.extend(self.value(&below, before, after, now.get(key)).map(|value| (key.clone(), value)));
        }
        Some(merged.into())
    }

    /// Merges a list item by item. Returns `None` for an atomic list, which can only be replaced as a whole.
    fn list(
        &mut self,
        path: &Path,
        before: Option<&Value>,
        after: Option<&Value>,
        now: &[Value],
    ) -> Option<Value> {
        let sample = self.known.range::<Path, _>(path..).find(|known| known.len() > path.len());
        let sample = sample.filter(|sample| sample.starts_with(path)).map(|sample| &sample[path.len()])?;
        let keys = item_keys(sample);
        let step_of = |item: &Value| match &keys {
            Some(keys) => {
                format!("k:{}", Value::from_iter(keys.keys().map(|key| (key.clone(), item[key].clone()))))
            }
            None => format!("v:{item}"),
        };
        let [before, after] = [before, after].map(|side| side.map_or(&[][..], |side| side.items("")));
        // Order can matter, as in `env`. So the old items come first in their old order, then those that others added.
        let mut steps: Vec<String> = before.iter().map(step_of).collect();
        let added: Vec<String> = now.iter().map(step_of).filter(|step| !steps.contains(step)).collect();
        steps.extend(added);
        let mut merged = Vec::new();
        for step in steps {
            let [before, after, now] =
                [before, after, now].map(|items| items.iter().find(|item| step_of(item) == step));
            merged.extend(self.value(&[path.clone(), vec![step]].concat(), before, after, now));
        }
        Some(merged.into())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{live, seeded, spelt, yaml};

    #[test]
    fn only_our_own_change_is_reversed() {
        let owner = ["us Apply l[a].x l[a].name whole"];
        for (before, after, now, expected, overtaken) in [
            ("{a: 1}", "{a: 2, b: 1}", "{a: 2, b: 1}", "{a: 1}", ""),
            ("{a: 1}", "{a: 2}", "{a: 2, theirs: 1}", "{a: 1, theirs: 1}", ""),
            ("{a: 1, b: 1}", "{a: 2, b: 2}", "{a: 3, b: 2}", "{a: 3, b: 1}", "a"),
            ("{a: 1}", "{a: 2}", "{}", "{}", "a"),
            ("{a: 1}", "{}", "{a: 3}", "{a: 3}", "a"),
            ("{}", "{m: {ours: 1}}", "{m: {ours: 1, theirs: 1}}", "{m: {theirs: 1}}", ""),
            ("{args: [1]}", "{args: [2]}", "{args: [2, 3]}", "{args: [2, 3]}", "args"),
            ("{whole: {a: 1}}", "{whole: {a: 2}}", "{whole: {a: 2, b: 1}}", "{whole: {a: 2, b: 1}}", "whole"),
            (
                "{l: [{name: a, x: 1}, {name: gone}]}",
                "{l: [{name: a, x: 2}, {name: new}]}",
                "{l: [{name: theirs}, {name: a, x: 2, y: 1}, {name: new}]}",
                "{l: [{name: a, x: 1, y: 1}, {name: gone}, {name: theirs}]}",
                "",
            ),
            (
                "{}",
                "{l: [{name: b, x: 1}]}",
                "{l: [{name: b, x: 1, y: 1}]}",
                "{l: [{name: b, x: 1, y: 1}]}",
                "l[name=b]",
            ),
        ] {
            let undone = undo(&live(before, &owner), &live(after, &owner), &live(now, &owner));
            assert_eq!(
                (&*undone.live.object, undone.overtaken.join(" ").as_str()),
                (&yaml(expected), overtaken),
                "{now}"
            );
        }
    }

    #[test]
    fn fields_go_back_to_their_owners_unless_someone_has_gained_them() {
        let undone = undo(
            &live("{a: 1, b: 1}", &["earlier Update a b"]),
            &live("{a: 2, b: 2, c: 2}", &["us Apply a b c"]),
            &live("{a: 2, b: 3, c: 2, d: 3}", &["us Apply a c", "later Update b d"]),
        );
        assert_eq!(spelt(&undone.live.managers()), ["earlier a", "later b d"]);
        assert_eq!(undone.editors, ["later"]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_key_gets_its_old_value_unless_someone_changed_it_after_us(sides in prop::array::uniform3(prop::collection::btree_map("[a-d]", 0..3, 0..4))) {
            let [before, after, now] = sides.clone().map(|data| Live::new(serde_json::json!({"data": data})));
            let undone = undo(&before, &after, &now);
            for key in ["a", "b", "c", "d"] {
                let [before, after, now] = [0, 1, 2].map(|side| sides[side].get(key).map(|value| i64::from(*value)));
                prop_assert_eq!(undone.live.object["data"][key].as_i64(), if now == after { before } else { now });
            }
        }
    }
}
