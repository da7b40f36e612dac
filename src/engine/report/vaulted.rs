//! Masks Vault values wherever they appear in an object. The fields that identify the object stay readable.

use base::masking::{MASK, Secrets};
use cluster::object::input::normalize::LAST_APPLIED;
use serde_json::Value;

/// The mappings whose keys the user chooses. Their keys may hold Vault values, so they are masked too.
const FREE_KEYS: [&str; 4] = ["labels", "annotations", "matchLabels", "data"];

pub fn hide(secrets: &Secrets, object: &mut Value) {
    if !secrets.has_vaulted() {
        return;
    }
    let plain = object.clone();
    mask_pair(secrets, &mut Value::Null, object);
    // kubectl's last-applied annotation may hold the earlier value, which the Vault value replaces.
    if *object != plain {
        cluster::object::remove(object, "/metadata/annotations", LAST_APPLIED);
    }
}

/// Masks Vault values on both sides of a diff. A value that a Vault value replaces is masked too, because it was most
/// likely the previous secret, which we no longer know.
pub fn mask_pair(secrets: &Secrets, before: &mut Value, after: &mut Value) {
    if !secrets.has_vaulted() {
        return;
    }
    let identity = ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"];
    let kept = [&*before, &*after].map(|side| identity.map(|pointer| side.pointer(pointer).cloned()));
    mask_predecessors(secrets, before, after);
    for (side, kept) in [before, after].into_iter().zip(kept) {
        mask(secrets, side, false);
        for (pointer, value) in identity.into_iter().zip(kept) {
            side.pointer_mut(pointer).zip(value).into_iter().for_each(|(place, value)| *place = value);
        }
    }
}

fn as_text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned).or_else(|| value.as_number().map(ToString::to_string))
}

fn mask(secrets: &Secrets, value: &mut Value, has_free_keys: bool) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| mask(secrets, item, false)),
        Value::Object(map) => {
            map.iter_mut().for_each(|(key, child)| mask(secrets, child, FREE_KEYS.contains(&key.as_str())));
            if has_free_keys {
                *map = std::mem::take(map)
                    .into_iter()
                    .map(|(key, child)| (secrets.scrub_vaulted(&key), child))
                    .collect();
            }
        }
        _ => {
            let masked = as_text(value)
                .and_then(|text| Some(secrets.scrub_vaulted(&text)).filter(|masked| *masked != text));
            masked.into_iter().for_each(|masked| *value = masked.into());
        }
    }
}

fn mask_predecessors(secrets: &Secrets, before: &mut Value, after: &Value) {
    let is_vaulted = |text: &str| secrets.scrub_vaulted(text) != text;
    match (&mut *before, after) {
        (Value::Object(old), Value::Object(_)) => {
            old.iter_mut().for_each(|(key, child)| mask_predecessors(secrets, child, &after[key]));
        }
        (Value::Array(old), Value::Array(new)) => {
            let fresh: Vec<&Value> = new.iter().filter(|item| !old.contains(item)).collect();
            for item in old.iter_mut().filter(|item| !new.contains(item)) {
                // If no new item has the same name, any of the new items may be the one that replaces this item.
                let namesake =
                    fresh.iter().find(|other| item["name"].is_string() && other["name"] == item["name"]);
                for successor in namesake.map_or(&fresh[..], std::slice::from_ref) {
                    mask_predecessors(secrets, item, successor);
                }
            }
        }
        _ => {
            let Some((old, new)) = as_text(before).zip(as_text(after)).filter(|(old, new)| old != new) else {
                return;
            };
            let is_in = |text: &str, line: &str| text.lines().any(|other| other == line);
            if new.lines().any(|line| !is_in(&old, line) && is_vaulted(line)) {
                let hidden = format!("{MASK} (before)");
                let lines = old
                    .split('\n')
                    .map(|line| if line.is_empty() || is_in(&new, line) { line } else { &hidden });
                *before = lines.collect::<Vec<_>>().join("\n").into();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn no_other_form_or_copy_gives_a_value_away() {
        let secrets = Secrets::new(false);
        ["it's-secret", "ZGVjb2RlZC1zZWNyZXQ=", "cut-secret #rest"]
            .into_iter()
            .for_each(|value| secrets.learn_vaulted(value));
        let mut object = serde_json::json!({
            "metadata": {"annotations": {LAST_APPLIED: "older-secret"}},
            "data": {"quoted": r#"'it'"'"'s-secret'"#, "decoded": "decoded-secret", "cut": "cut-secret"},
        });
        hide(&secrets, &mut object);
        assert!(!object.to_string().contains("secret"), "{object}");
    }

    #[test]
    fn a_vaulted_value_and_its_predecessor_are_masked() {
        let secrets = Secrets::new(false);
        ["hunter2", "123456"].into_iter().for_each(|value| secrets.learn_vaulted(value));
        for (before, after, shown_before, shown_after) in [
            ("{a: hunter2, b: 1}", "{a: hunter2, b: 2}", "{a: '***', b: 1}", "{a: '***', b: 2}"),
            ("{url: 'u:old@db'}", "{url: 'u:hunter2@db'}", "{url: '*** (before)'}", "{url: 'u:***@db'}"),
            ("{pin: 654321}", "{pin: 123456}", "{pin: '*** (before)'}", "{pin: '***'}"),
            (
                "{env: [{name: A, value: old}, {name: B, value: x}]}",
                "{env: [{name: B, value: z}, {name: A, value: hunter2}]}",
                "{env: [{name: A, value: '*** (before)'}, {name: B, value: x}]}",
                "{env: [{name: B, value: z}, {name: A, value: '***'}]}",
            ),
            (
                "{args: [a, old]}",
                "{args: [b, a, hunter2]}",
                "{args: [a, '*** (before)']}",
                "{args: [b, a, '***']}",
            ),
            (
                r#"{f: "a\npw old\n"}"#,
                r#"{f: "a\npw hunter2\n"}"#,
                r#"{f: "a\n*** (before)\n"}"#,
                r#"{f: "a\npw ***\n"}"#,
            ),
            (
                r#"{f: "a\npw hunter2"}"#,
                r#"{f: "b\npw hunter2"}"#,
                r#"{f: "a\npw ***"}"#,
                r#"{f: "b\npw ***"}"#,
            ),
            (
                "{}",
                "{metadata: {name: hunter2, labels: {hunter2: x}}}",
                "{}",
                "{metadata: {name: hunter2, labels: {'***': x}}}",
            ),
        ] {
            let (mut old, mut new) = (yaml(before), yaml(after));
            mask_pair(&secrets, &mut old, &mut new);
            assert_eq!((old, new), (yaml(shown_before), yaml(shown_after)));
        }
    }
}
