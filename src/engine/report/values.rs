//! Masks the values from the Vault and from the task's Secrets wherever they appear in an object. The fields that
//! identify the object stay readable.

use base::masking::{MASK, Secrets};
use cluster::object::conventions::masked_fields::MaskedField;
use cluster::object::input::normalize::LAST_APPLIED;
use cluster::object::ownership::fields;
use serde_json::Value;

use crate::engine::manifest::checks::HAS_MASKED_VALUES;

/// The mappings whose keys the user chooses. Their keys may hold Vault values, so they are masked too.
const FREE_KEYS: [&str; 4] = ["labels", "annotations", "matchLabels", "data"];

/// Masks an object for a result, and marks it if that has changed it. `noted` are the fields that its annotations name.
pub fn hide(secrets: &Secrets, noted: &[MaskedField], object: &mut Value) {
    if mask_pair(secrets, noted, &mut Value::Null, object) {
        // kubectl's last-applied annotation may hold the earlier value, which the masked value replaces.
        cluster::object::remove(object, "/metadata/annotations", LAST_APPLIED);
        cluster::object::set(object, &[HAS_MASKED_VALUES], true);
    }
}

/// Masks both sides of a diff, and returns whether there was anything to mask. A value that a masked value replaces is
/// masked too, because it was most likely the previous secret. `noted` are the fields that the annotations of the live
/// object name, whose values the task may not know.
pub fn mask_pair(secrets: &Secrets, noted: &[MaskedField], before: &mut Value, after: &mut Value) -> bool {
    let mut has_masked = false;
    if secrets.has_values_for_objects() {
        mask_predecessors(secrets, before, after);
    }
    for field in noted {
        has_masked |= mask_noted(secrets, field, before, after);
    }
    if !secrets.has_values_for_objects() {
        return has_masked;
    }
    for side in [before, after] {
        let identity = ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"];
        let kept = identity.map(|pointer| side.pointer_mut(pointer).map(Value::take));
        has_masked |= mask(secrets, side, false);
        for (pointer, value) in identity.into_iter().zip(kept) {
            side.pointer_mut(pointer).zip(value).into_iter().for_each(|(place, value)| *place = value);
        }
    }
    has_masked
}

/// Masks the lines of a noted field that [`mask`] cannot be trusted with: all but those that stay, and in which it finds
/// something.
fn mask_noted(secrets: &Secrets, field: &MaskedField, before: &mut Value, after: &mut Value) -> bool {
    let [old, new] = [&*before, &*after].map(|side| fields::value_at(side, &field.path).cloned());
    let live = if before.is_null() { &new } else { &old };
    let Some(noted) = live.clone() else { return false };
    let new_lines = new.as_ref().map(lines_in).unwrap_or_default();
    let mut lines = lines_in(&noted);
    let (count, mut indexes) = (lines.len(), 0..);
    lines.retain(|_| indexes.next().is_some_and(|index| field.covers_line(index, count)));
    let is_known = |line: &String| secrets.mask_field(line).is_some();
    // In a list, the note does not say which item it is about. If the task knows one, the others are not secret.
    let knows_one = !noted.is_string() && lines.iter().any(|line| is_known(line) && new_lines.contains(line));
    lines.retain(|line| !line.is_empty() && !(new_lines.contains(line) && (knows_one || is_known(line))));
    for (side, value) in [(before, old), (after, new)] {
        let Some(mut value) = value else { continue };
        replace_lines(&mut value, &|line| {
            let is_secret = lines.iter().any(|secret| secret == line) && !line.starts_with(MASK);
            is_secret.then(|| {
                if new_lines.iter().any(|new| new == line) { MASK.into() } else { format!("{MASK} (before)") }
            })
        });
        fields::set_at(side, &field.path, value);
    }
    !lines.is_empty()
}

fn lines_in(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(lines_in).collect(),
        Value::Object(map) => map.values().flat_map(lines_in).collect(),
        _ => as_text(value).iter().flat_map(|text| text.split('\n')).map(str::to_owned).collect(),
    }
}

fn replace_lines(value: &mut Value, replacement: &dyn Fn(&str) -> Option<String>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| replace_lines(item, replacement)),
        Value::Object(map) => map.values_mut().for_each(|child| replace_lines(child, replacement)),
        _ => {
            let lines = lines_in(value);
            if lines.iter().any(|line| replacement(line).is_some()) {
                let lines = lines.into_iter().map(|line| replacement(&line).unwrap_or(line));
                *value = lines.collect::<Vec<_>>().join("\n").into();
            }
        }
    }
}

fn as_text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned).or_else(|| value.as_number().map(ToString::to_string))
}

/// Returns whether it has masked anything.
fn mask(secrets: &Secrets, value: &mut Value, has_free_keys: bool) -> bool {
    let mut has_masked = false;
    let masked = match value {
        Value::Array(items) => {
            items.iter_mut().for_each(|item| has_masked |= mask(secrets, item, false));
            None
        }
        Value::Object(map) => {
            for (key, child) in map.iter_mut() {
                has_masked |= mask(secrets, child, FREE_KEYS.contains(&key.as_str()));
            }
            let has_masked_key = has_free_keys && map.keys().any(|key| secrets.mask_field(key).is_some());
            let entries = map
                .iter()
                .map(|(key, child)| (secrets.mask_field(key).unwrap_or(key.clone()), child.clone()));
            has_masked_key.then(|| Value::Object(entries.collect()))
        }
        Value::String(text) => secrets.mask_field(text).map(Value::from),
        Value::Number(number) => secrets.mask_field(&number.to_string()).map(Value::from),
        _ => None,
    };
    if let Some(masked) = masked {
        (*value, has_masked) = (masked, true);
    }
    has_masked
}

fn mask_predecessors(secrets: &Secrets, before: &mut Value, after: &Value) {
    let is_masked = |text: &str| secrets.mask_field(text).is_some();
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
            if new.lines().any(|line| !is_in(&old, line) && is_masked(line)) {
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
        hide(&secrets, &[], &mut object);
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
            mask_pair(&secrets, &[], &mut old, &mut new);
            assert_eq!((old, new), (yaml(shown_before), yaml(shown_after)));
        }
    }
}
