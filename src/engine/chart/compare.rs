//! Compares renderings with each other and with live objects. Fields are named in the syntax of the rule `leave`.

use cluster::object::compare::quantity;
use cluster::object::input::normalize;
use cluster::object::ownership::fields;
use cluster::object::ownership::pattern::Pattern;
use cluster::object::ownership::walk::Place;
use cluster::object::{Id, Object};
use serde_json::Value;

use crate::engine::release::Piece;

/// A Secret as the server stores it, and any other object as it is.
pub fn as_stored(object: &Value) -> Value {
    let mut stored = object.clone();
    normalize::fold_string_data(&mut stored);
    stored
}

fn key_path(path: &str, key: &str) -> String {
    let is_bare = key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    match (is_bare, path) {
        (true, "") => key.to_owned(),
        (true, _) => format!("{path}.{key}"),
        (false, _) => format!("{path}[{key}]"),
    }
}

/// The name of a list's item, if no other item has it.
fn name_in<'v>(item: &'v Value, items: &[Value]) -> Option<&'v str> {
    let name = item["name"].as_str().filter(|name| !name.contains([',', ']', '=']))?;
    (items.iter().filter(|other| other["name"] == name).count() == 1).then_some(name)
}

/// The fields in which two renderings of one object differ.
fn differences(one: &Value, other: &Value, path: &str, paths: &mut Vec<String>) {
    match (one, other) {
        _ if one == other => {}
        (Value::Object(ours), Value::Object(theirs)) => {
            for key in ours.keys().chain(theirs.keys().filter(|key| !ours.contains_key(*key))) {
                differences(&one[key], &other[key], &key_path(path, key), paths);
            }
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            for (index, (item, twin)) in ours.iter().zip(theirs).enumerate() {
                let name = name_in(item, ours).filter(|name| twin["name"] == *name);
                let below =
                    name.map_or_else(|| format!("{path}[{index}]"), |name| format!("{path}[name={name}]"));
                differences(item, twin, &below, paths);
            }
        }
        _ => paths.push(path.to_owned()),
    }
}

fn differing_fields(one: &Value, other: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    if one != other {
        differences(&as_stored(one), &as_stored(other), "", &mut paths);
    }
    paths
}

/// The indexes of the pieces in an order that does not depend on random names, nor on the version of Helm.
fn in_order(pieces: &[Piece]) -> Vec<usize> {
    let mut indexes: Vec<usize> = (0..pieces.len()).collect();
    indexes.sort_by_key(|index| (&pieces[*index].file, pieces[*index].object.kind()));
    indexes
}

/// Adds to each piece the fields that are different in another rendering of the same inputs.
pub fn mark_random(pieces: &mut [Piece], again: &[Piece]) {
    for (index, twin) in in_order(pieces).into_iter().zip(in_order(again)) {
        let piece = &mut pieces[index];
        let mut found = differing_fields(&piece.object, &again[twin].object);
        found.retain(|path| !piece.random_fields.contains(path));
        piece.random_fields.extend(found);
    }
}

/// Whether a new rendering differs from the stored one only in its random fields.
pub fn is_same_apart_from_random(fresh: &[Piece], stored: &[Piece]) -> bool {
    let is_same = |(new, old): (usize, usize)| {
        differing_fields(&fresh[new].object, &stored[old].object)
            .iter()
            .all(|path| fresh[new].random_fields.contains(path))
    };
    fresh.len() == stored.len() && in_order(fresh).into_iter().zip(in_order(stored)).all(is_same)
}

/// The piece that is the same object as `piece`, in another rendering.
pub fn twin_in<'p>(pieces: &'p [Piece], piece: &Piece) -> Option<&'p Piece> {
    let is_twin = |other: &&Piece| {
        other.object.name() == piece.object.name() && Id::of(&other.object) == Id::of(&piece.object)
    };
    pieces.iter().filter(is_twin).find(|other| other.is_hook() == piece.is_hook())
}

/// Whether `live` has what `declared` says, allowing for the ways in which the server stores values.
fn holds(declared: &Value, live: &Value) -> bool {
    match (declared, live) {
        (Value::Object(map), _) => map.iter().all(|(key, value)| holds(value, &live[key])),
        (Value::Array(items), Value::Array(others)) => {
            items.len() == others.len() && items.iter().zip(others).all(|(item, other)| holds(item, other))
        }
        (Value::Null, _) => true,
        (_, Value::Null) => {
            *declared == "" || *declared == false || *declared == 0 || normalize::is_empty(declared)
        }
        _ => declared == live || quantity::is_same(declared, live),
    }
}

/// The fields that applying `stored` would take back from `live`, and that applying `fresh` would leave as they are. If
/// `fresh` is null, those are all that it would take back.
pub fn contested(stored: &Value, live: &Value, fresh: &Value) -> Vec<String> {
    let (mut stored, mut paths) = (as_stored(stored), Vec::new());
    // The server ignores a status, and the namespace of a cluster-scoped object.
    cluster::object::remove(&mut stored, "", "status");
    cluster::object::remove(&mut stored, "/metadata", "namespace");
    find_contested(&stored, live, &as_stored(fresh), "", &mut paths);
    paths
}

fn find_contested(stored: &Value, live: &Value, fresh: &Value, path: &str, paths: &mut Vec<String>) {
    match (stored, live) {
        _ if holds(stored, live) => {}
        (Value::Object(map), Value::Object(_)) => {
            for (key, value) in map {
                find_contested(value, &live[key], &fresh[key], &key_path(path, key), paths);
            }
        }
        (Value::Array(items), Value::Array(others))
            if items.iter().all(|item| name_in(item, items).is_some()) && !items.is_empty() =>
        {
            for item in items {
                let named = |list: &[Value]| {
                    list.iter().find(|other| other["name"] == item["name"]).cloned().unwrap_or_default()
                };
                let below = format!("{path}[name={}]", item.text("/name"));
                find_contested(item, &named(others), &named(fresh.items("")), &below, paths);
            }
        }
        _ if fresh.is_null() || holds(fresh, live) => paths.push(path.to_owned()),
        _ => {}
    }
}

/// Gives fields of a rendered object the values that they have in `live`, where it has them.
pub fn take_live_values(object: &mut Value, paths: &[String], live: &Value) {
    for pattern in
        paths.iter().filter_map(|path| Pattern::parse(path).ok()).filter(|pattern| !pattern.covers_identity())
    {
        let mut stored = as_stored(object);
        let (here, there) = (pattern.find(Place::top(&stored, &[])), pattern.find(Place::top(live, &[])));
        let value = there.first().and_then(|path| fields::value_at(live, path));
        if let Some((path, value)) = here.first().zip(value) {
            fields::set_at(&mut stored, path, value.clone());
            *object = stored;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::manifest::Part;
    use crate::engine::release;
    use crate::testing::yaml;

    fn rendering(text: &str) -> Vec<Piece> {
        release::parse(text, "f", Part::Chart).unwrap()
    }

    #[test]
    fn a_change_counts_only_outside_of_the_fields_that_differ_anyway() {
        let secret = |password, user| {
            format!("{{apiVersion: v1, kind: Secret, stringData: {{tls.key: {password}, user: {user}}}}}")
        };
        let mut fresh = rendering(&secret("a", "u"));
        mark_random(&mut fresh, &rendering(&secret("b", "u")));
        assert_eq!(fresh[0].random_fields, ["data[tls.key]"]);
        assert!(is_same_apart_from_random(&fresh, &rendering(&secret("c", "u"))));
        assert!(
            !is_same_apart_from_random(&fresh, &rendering(&secret("a", "v")))
                && !is_same_apart_from_random(&fresh, &[])
        );

        let Piece { object, random_fields, .. } = &mut fresh[0];
        take_live_values(object, random_fields, &yaml("{data: {tls.key: bGl2ZQ==, user: eA==}}"));
        assert_eq!(object["data"], yaml("{tls.key: bGl2ZQ==, user: dQ==}"));
    }

    #[test]
    fn a_repair_leaves_what_an_upgrade_would_leave() {
        let stored = yaml(
            "{hooks: [{name: a, policy: Ignore, port: 1}], password: old, random: r1, cpu: 0.5, none: ''}",
        );
        let live =
            yaml("{hooks: [{name: a, policy: Fail, port: 2}], password: new, random: edited, cpu: 500m}");
        let fresh = yaml("{hooks: [{name: a, port: 1}], password: new, random: r2, cpu: 0.5}");
        assert_eq!(contested(&stored, &live, &fresh), ["hooks[name=a].policy", "password"]);
        assert_eq!(contested(&stored, &live, &Value::Null).len(), 4);
    }
}
