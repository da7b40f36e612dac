//! Separates the changes that admission makes to a manifest from the changes that the user has made.

use serde_json::Value;

use super::content::is_within;
use crate::object::ownership::fields;
use crate::object::ownership::fields::Fields;

/// Replaces each declared value with the live one if admission would turn it into that anyway. `fresh` is the object
/// that the server would store if the manifest were created anew.
pub fn accept(declared: &mut Value, fresh: &Value, live: &Value) {
    match declared {
        _ if is_within(declared, live) => {}
        Value::Object(map) if fresh.is_object() && live.is_object() => map.retain(|key, value| {
            let is_removed = fresh.get(key).is_none() && live.get(key).is_none();
            accept(value, &fresh[key], &live[key]);
            !is_removed
        }),
        // Containers are matched one by one, so that we do not come to own an injected container.
        Value::Array(items) if !items.is_empty() && items.iter().all(|item| item["image"].is_string()) => {
            for item in items {
                let twin = |list: &'_ Value| -> Option<Value> {
                    list.as_array()?.iter().find(|twin| twin["name"] == item["name"]).cloned()
                };
                if let Some((fresh, live)) = twin(fresh).zip(twin(live)) {
                    accept(item, &fresh, &live);
                }
            }
        }
        _ if fresh == live => *declared = live.clone(),
        _ => {}
    }
}

/// Does the same as [`accept`] for each list that is `owned` as a single value. Applying such a list as declared would
/// also remove what admission has added inside its items.
pub fn accept_whole_lists(declared: &mut Value, owned: &Fields, fresh: &Value, live: &Value) {
    for path in fields::leaves(owned) {
        let stored = fields::value_at(live, path).filter(|stored| stored.is_array());
        if let Some(stored) = stored.filter(|_| fields::value_at(fresh, path) == stored)
            && fields::value_at(declared, path).is_some()
        {
            fields::set_at(declared, path, stored.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn only_what_admission_would_do_again_is_accepted() {
        for (declared, fresh, live, expected) in [
            ("{a: app}", "{a: mirror/app}", "{a: mirror/app}", "{a: mirror/app}"),
            ("{a: new}", "{a: mirror/new}", "{a: mirror/app}", "{a: new}"),
            ("{l: [1]}", "{l: [1, 2]}", "{l: [1, 2]}", "{l: [1, 2]}"),
            ("{a: 1, b: 1}", "{b: 1}", "{b: 2}", "{b: 1}"),
            (
                "{c: [{name: a, image: i}]}",
                "{c: [{name: side-1}, {name: a, image: m/i, x: 1}]}",
                "{c: [{name: side-2}, {name: a, image: m/i, x: 2}]}",
                "{c: [{name: a, image: m/i}]}",
            ),
        ] {
            let mut accepted = yaml(declared);
            accept(&mut accepted, &yaml(fresh), &yaml(live));
            assert_eq!(accepted, yaml(expected), "{declared}");
        }
    }
}
