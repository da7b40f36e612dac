//! Rewrites a manifest so that writing it leaves a live field as it is.
//!
//! Dropping the field from the manifest is not enough: an apply removes the fields that we own and no longer declare,
//! and overwrites a list or mapping that is owned as a single value.

use serde_json::Value;

use super::fields;
use super::fields::Path;
use super::managers::ManagerEntry;
use super::walk::{node_at, owns_whole_around, steps};
use crate::object::input::normalize;

/// How the manifest is going to be written.
#[derive(Clone, Copy, PartialEq)]
pub enum Writing {
    Apply,
    Patch,
    Replace,
}

pub struct Leaver<'a> {
    pub live: &'a Value,
    pub writing: Writing,
    /// The `managedFields` entries of our own applies.
    pub ours: Vec<&'a ManagerEntry>,
    pub others: Vec<&'a ManagerEntry>,
}

impl Leaver<'_> {
    /// Rewrites `manifest` so that the field at `path` stays as it is. Returns whether the live value was copied into
    /// the manifest, which is then valid only for this version of the object.
    pub fn leave(&self, manifest: &mut Value, path: &Path) -> bool {
        let Some(live) = fields::value_at(self.live, path) else {
            if !self.is_in_new_item(path) {
                fields::remove_at(manifest, path);
            }
            return false;
        };
        let is_declared = fields::value_at(manifest, path).is_some();
        let [ours, theirs] = [&self.ours, &self.others].map(|entries| nodes_at(entries, path));
        let is_inside_a_whole =
            self.ours.iter().chain(&self.others).any(|entry| owns_whole_around(entry, path))
                && path.split_last().is_some_and(|(_, parent)| fields::value_at(manifest, parent).is_some());
        let value = match self.writing {
            Writing::Apply if !ours.is_empty() => our_part(live, &ours, &theirs),
            Writing::Apply if !theirs.is_empty() => {
                if is_declared {
                    remove_with_empty_parents(manifest, path);
                }
                return false;
            }
            Writing::Apply | Writing::Patch if !is_declared && !is_inside_a_whole => return false,
            _ => live.clone(),
        };
        fields::set_at(manifest, path, value);
        true
    }

    /// Whether `path` is inside a list item that does not exist yet. Such an item, for example a container that the
    /// manifest adds, is created with all of its fields.
    fn is_in_new_item(&self, path: &Path) -> bool {
        let is_new = |depth: usize| fields::value_at(self.live, &path[..depth]).is_none();
        (1..path.len()).any(|depth| !path[depth - 1].starts_with("f:") && is_new(depth))
    }

    /// The other managers that own the field, a part of it, or an atomic value that contains it.
    pub fn other_owners(&self, path: &Path) -> impl Iterator<Item = &ManagerEntry> {
        let owns =
            move |entry: &&ManagerEntry| node_at(entry, path).is_some() || owns_whole_around(entry, path);
        self.others.iter().copied().filter(owns)
    }

    pub fn is_ours(&self, path: &Path) -> bool {
        !nodes_at(&self.ours, path).is_empty()
    }

    /// Another owner of the field that is a controller, rather than a tool such as kubectl that a person runs.
    pub fn controller_of(&self, path: &Path) -> Option<&ManagerEntry> {
        self.other_owners(path).find(|entry| !entry.is_predecessor())
    }
}

/// Removes a field, and any parents that this leaves empty. Applying an empty mapping would claim ownership of it, and
/// then only the server could tell that the apply changes nothing.
fn remove_with_empty_parents(manifest: &mut Value, path: &[String]) {
    fields::remove_at(manifest, path);
    if let [parent @ .., _] = path
        && !parent.is_empty()
        && fields::value_at(manifest, parent).is_some_and(normalize::is_empty)
    {
        remove_with_empty_parents(manifest, parent);
    }
}

fn nodes_at<'e>(entries: &[&'e ManagerEntry], path: &Path) -> Vec<&'e Value> {
    entries.iter().filter_map(|entry| node_at(entry, path)).collect()
}

/// The part of a live value that we own. If we declared more, we would share other managers' fields, which would then
/// stay after those managers remove them.
fn our_part(live: &Value, ours: &[&Value], theirs: &[&Value]) -> Value {
    let is_divided = ours.iter().chain(theirs).any(|node| steps(node).next().is_some());
    let part = |child: &Value, leads_there: &dyn Fn(&str) -> bool| {
        let [ours, theirs]: [Vec<&Value>; 2] = [ours, theirs].map(|nodes| {
            let below = nodes.iter().flat_map(|node| steps(node));
            below.filter(|(step, _)| leads_there(step)).map(|(_, node)| node).collect()
        });
        (!ours.is_empty()).then(|| our_part(child, &ours, &theirs))
    };
    match live {
        Value::Object(map) if is_divided => (map.iter())
            .filter_map(|(key, child)| {
                Some((key.clone(), part(child, &|step| step.strip_prefix("f:") == Some(key))?))
            })
            .collect(),
        Value::Array(items) if is_divided => (items.iter().enumerate())
            .filter_map(|(index, item)| part(item, &|step| fields::position(items, step) == Some(index)))
            .collect(),
        _ => live.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::Writing::*;
    use super::*;
    use crate::testing::{field, live, yaml};

    #[test]
    fn the_live_value_stays_however_it_is_owned_and_written() {
        let (list, other_list) = ("{l: [{name: a, x: 1}]}", "{l: [{name: a, x: 5}]}");
        for (writing, manifest, object, managers, path, expected) in [
            (Apply, "{n: 1}", "{n: 5}", vec!["them Update n"], "n", "{}"),
            (Apply, "{m: {n: 1}}", "{m: {n: 5}}", vec!["them Update m.n"], "m.n", "{}"),
            (Apply, "{n: 1}", "{n: 5}", vec!["us Apply n"], "n", "{n: 5}"),
            (Apply, "{}", "{m: {n: 5}}", vec!["us Apply m.n"], "m.n", "{m: {n: 5}}"),
            (Apply, "{n: 1}", "{n: 5}", vec![], "n", "{n: 5}"),
            (Apply, "{}", "{n: 5}", vec![], "n", "{}"),
            (Apply, "{n: 1}", "{}", vec![], "n", "{}"),
            (
                Apply,
                "{m: {a: 1}}",
                "{m: {a: 2, b: 3}}",
                vec!["us Apply m.a", "them Update m.b"],
                "m",
                "{m: {a: 2}}",
            ),
            (Apply, "{m: {}}", "{m: {b: 3}}", vec!["us Apply m", "them Update m.b"], "m", "{m: {}}"),
            (Apply, list, other_list, vec!["them Update l"], "l[a].x", other_list),
            (Apply, "{l: [{name: a}]}", other_list, vec!["them Update l"], "l[a].x", other_list),
            (Apply, list, "{l: [{name: b}]}", vec![], "l[a].x", list),
            (Apply, "{l: []}", other_list, vec!["us Apply l[a].x"], "l[a].x", "{l: []}"),
            (
                Apply,
                "{l: []}",
                "{l: [{name: z}, {name: t}, {name: a}]}",
                vec!["us Apply l[a].name l[z].name", "them Update l[t].name"],
                "l",
                "{l: [{name: z}, {name: a}]}",
            ),
            (Patch, "{n: 1}", "{n: 5}", vec!["them Update n"], "n", "{n: 5}"),
            (Patch, "{}", "{n: 5}", vec!["them Update n"], "n", "{}"),
            (Replace, "{}", "{n: 5}", vec!["them Update n"], "n", "{n: 5}"),
        ] {
            let live = live(object, &managers);
            let entries = live.managers();
            let (ours, others) = entries.iter().partition(|entry| entry.name() == "us");
            let mut written = yaml(manifest);
            Leaver { live: &live.object, writing, ours, others }.leave(&mut written, &field(path));
            assert_eq!(written, yaml(expected), "{manifest} {object} {managers:?}");
        }
    }
}
