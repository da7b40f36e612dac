//! Keeps Secret values and credentials out of what is shown.
//!
//! Objects are masked by structure. Only free text is searched for values, so that a password such as `cache`
//! cannot garble an id.

use std::cell::RefCell;
use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use crate::manifest::{self, Object, normalize::LAST_APPLIED};
use crate::suggest::nearest;

const MASK: &str = "***";
/// A shorter value is masked only where it stands as a word of its own.
const UNMISTAKABLE_LENGTH: usize = 6;
/// Annotations in which tools keep a copy of the Secret.
const COPIES: [&str; 4] = [
    LAST_APPLIED,
    "kapp.k14s.io/original",
    "objectset.rio.cattle.io/applied",
    "openshift.io/token-secret.value",
];

const FIELDS: [&str; 7] = ["data", "stringData", "binaryData", "type", "immutable", "metadata", "spec"];

pub struct Secrets {
    are_shown: bool,
    known: RefCell<HashSet<String>>,
}

/// Also with a wrong `apiVersion`, or run together with the next document for want of a `---`.
fn is_secret(object: &Value) -> bool {
    let is_so_called = matches!(object.kind().to_lowercase().as_str(), "secret" | "secrets");
    is_so_called && (!object.group().contains('.') || object["data"].is_object())
        || object["stringData"].is_object() && object["kind"].is_string()
}

/// In a Secret, every other top-level field is taken to hold values, a misspelt `stringData` too.
fn is_public(key: &str) -> bool {
    matches!(key, "apiVersion" | "kind" | "metadata" | "type" | "immutable")
}

/// A whole Secret, as opposed to a reference such as `{kind: Secret, name: tls}`.
fn is_embedded_secret(value: &Value) -> bool {
    ["data", "stringData"].iter().any(|key| value[key].is_object()) && is_secret(value)
}

/// Calls `visit` on `object` if it is a Secret, or else on each Secret inside it.
fn each_secret(object: &mut Value, is_top: bool, visit: &mut dyn FnMut(&mut Map<String, Value>)) {
    let is_one = if is_top { is_secret(object) } else { is_embedded_secret(object) };
    match object {
        Value::Object(map) if is_one => {
            // Values that are indented too far are values all the same.
            for field in ["data", "stringData"] {
                let stray =
                    map.get_mut("metadata").and_then(|metadata| manifest::remove(metadata, "", field));
                map.extend(stray.map(|values| (format!("metadata.{field}"), values)));
            }
            visit(map);
        }
        Value::Object(map) => map.values_mut().for_each(|child| each_secret(child, false, visit)),
        Value::Array(items) => items.iter_mut().for_each(|item| each_secret(item, false, visit)),
        _ => {}
    }
}

fn holds_secret(value: &Value) -> bool {
    match value {
        Value::Object(map) => is_embedded_secret(value) || map.values().any(holds_secret),
        Value::Array(items) => items.iter().any(holds_secret),
        _ => false,
    }
}

impl Secrets {
    pub fn new(are_shown: bool) -> Self {
        Self { are_shown, known: RefCell::default() }
    }

    /// Credentials stay hidden even where Secrets are shown.
    pub fn learn_credential(&self, text: &str) {
        let mut known = self.known.borrow_mut();
        let quoted = Value::from(text).to_string();
        let forms = [text, text.trim(), &quoted[1..quoted.len() - 1], &BASE64_STANDARD.encode(text)]
            .map(str::to_owned);
        let lines =
            text.lines().map(str::trim).filter(|line| line.len() >= UNMISTAKABLE_LENGTH).map(str::to_owned);
        known.extend(forms.into_iter().chain(lines).filter(|form| !form.trim().is_empty()));
    }

    /// Learns every string and number in `value`, also decoded where it is base64.
    pub fn learn_value(&self, value: &Value) {
        match value {
            _ if self.are_shown => {}
            Value::String(text) => {
                self.learn_credential(text);
                let decoded = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok();
                decoded
                    .and_then(|bytes| String::from_utf8(bytes).ok())
                    .inspect(|plain| self.learn_credential(plain));
            }
            Value::Number(number) => self.learn_credential(&number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.learn_value(item)),
            Value::Object(map) => map.values().for_each(|child| self.learn_value(child)),
            _ => {}
        }
    }

    /// Learns lines of `KEY=value`, as kustomize's generators take them.
    pub fn learn_pairs(&self, text: &str) {
        for line in text.lines() {
            let (key, value) = line.split_once('=').unwrap_or(("", line));
            self.learn_value(&value.into());
            // A line of wrapped base64, or one with the wrong separator, has its secret before the `=`.
            if value == "=" || !key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
                self.learn_value(&key.into());
            }
        }
    }

    /// Learns the values of `object` if it is a Secret, and of any Secret inside it.
    pub fn learn(&self, object: &Value) {
        if is_secret(object) || holds_secret(object) {
            each_secret(&mut object.clone(), true, &mut |secret| {
                for (key, values) in secret.iter().filter(|(key, _)| !is_public(key)) {
                    self.learn_value(values);
                    // Unless it is a typo, it may be a line of a value that lacks its indentation.
                    if !FIELDS.contains(&key.trim_start_matches("metadata."))
                        && nearest(key, FIELDS).is_none()
                    {
                        self.learn_value(&key.as_str().into());
                    }
                }
            });
        }
    }

    /// Like [`Self::learn`], for what may be a patch for a Secret, and need not say so.
    pub fn learn_patch(&self, patch: &Value) {
        self.learn(patch);
        if patch["kind"].is_null() {
            ["data", "stringData"].iter().for_each(|field| self.learn_value(&patch[field]));
        }
        let steps = patch.as_array().map_or(std::slice::from_ref(patch), Vec::as_slice).iter();
        let is_about_data =
            |step: &&Value| ["/data", "/stringData"].iter().any(|top| step.text("/path").starts_with(top));
        steps.filter(is_about_data).for_each(|step| self.learn_value(&step["value"]));
    }

    /// Replaces every known value in a message.
    pub fn scrub(&self, message: &str) -> String {
        let mut hidden = vec![false; message.len()];
        let is_word = |c: Option<char>| c.is_some_and(char::is_alphanumeric);
        for value in self.known.borrow().iter().filter(|value| value.len() <= message.len()) {
            for (start, found) in message.match_indices(value.as_str()) {
                let end = start + found.len();
                let stands_alone =
                    !is_word(message[..start].chars().next_back()) && !is_word(message[end..].chars().next());
                if stands_alone || found.len() >= UNMISTAKABLE_LENGTH {
                    hidden[start..end].fill(true);
                }
            }
        }
        let mut scrubbed = String::new();
        for (offset, c) in message.char_indices() {
            match hidden[offset] {
                false => scrubbed.push(c),
                true if offset == 0 || !hidden[offset - 1] => scrubbed += MASK,
                true => {}
            }
        }
        scrubbed
    }

    /// For results: `hidden_data` lists the keys, so that using a hidden value fails loudly.
    pub fn hide(&self, object: &mut Value) {
        self.each_hidden(object, &mut |secret| {
            let values =
                secret.iter().filter(|(key, _)| !is_public(key)).filter_map(|(_, values)| values.as_object());
            let mut keys: Vec<String> = values.flat_map(|values| values.keys().cloned()).collect();
            keys.sort();
            keys.dedup();
            secret.retain(|key, _| is_public(key));
            secret.insert("hidden_data".into(), keys.into());
        });
    }

    /// For diffs: shows which keys changed, never how.
    pub fn mask_pair(&self, before: &mut Value, after: &mut Value) {
        let originals = [&mut *after, &mut *before].map(|side| {
            let mut secrets = Vec::new();
            self.each_hidden(side, &mut |secret| secrets.push(secret.clone()));
            secrets
        });
        for ((side, when), others) in [(before, "before"), (after, "after")].into_iter().zip(originals) {
            let mut others = others.into_iter();
            self.each_hidden(side, &mut |secret| {
                let other = Value::Object(others.next().unwrap_or_default());
                let mask = |value: &mut Value, other: &Value| {
                    *value = if other.is_null() || other == value {
                        MASK.into()
                    } else {
                        format!("{MASK} ({when})").into()
                    };
                };
                for (field, values) in secret.iter_mut().filter(|(field, _)| !is_public(field)) {
                    match values {
                        Value::Object(values) => {
                            values.iter_mut().for_each(|(key, value)| mask(value, &other[field][key]))
                        }
                        value => mask(value, &other[field]),
                    }
                }
            });
        }
    }

    fn each_hidden(&self, object: &mut Value, visit: &mut dyn FnMut(&mut Map<String, Value>)) {
        if self.are_shown {
            return;
        }
        if object.kind() == "TokenReview" {
            manifest::remove(object, "/spec", "token");
        }
        if is_secret(object) || holds_secret(object) {
            COPIES.iter().for_each(|key| drop(manifest::remove(object, "/metadata/annotations", key)));
            each_secret(object, true, visit);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn messages_lose_values_in_every_form() {
        let secrets = Secrets::new(false);
        secrets.learn(&json!({"kind": "Secret", "data": {"a": "aHVudGVyMg=="}, "stringData": {"b": "sword\"fish", "c": 42}}));
        let scrubbed = secrets.scrub(r#"xhunter2 aHVudGVyMg== "sword\"fish" c3dvcmQiZmlzaA== 42 422"#);
        assert_eq!(scrubbed, r#"x*** *** "***" *** *** 422"#);
    }

    #[test]
    fn what_cannot_be_a_key_is_taken_for_a_value() {
        let secrets = Secrets::new(false);
        secrets.learn_pairs("KEY=first\nsecond==\nKEY:third=");
        assert_eq!(secrets.scrub("KEY first second KEY:third"), "KEY *** *** ***");
    }

    #[test]
    fn malformed_secrets_are_hidden() {
        for mut object in [
            json!({"kind": "Secret", "metadata": {"stringData": {"k": "hunter2"}}}),
            json!({"apiVersion": "core/v1", "kind": "Secret", "data": {"k": "hunter2"}}),
            json!({"apiVersion": "x.io/v1", "kind": "Widget", "stringData": {"k": "hunter2"}}),
        ] {
            Secrets::new(false).hide(&mut object);
            assert!(object["hidden_data"] == json!(["k"]) && !object.to_string().contains("hunter2"));
        }
    }

    #[test]
    fn misspelt_and_embedded_secrets_are_hidden_but_references_are_not() {
        let mut object = json!({"kind": "Secret", "stringdata": {"k": "v"}, "metadata": {"annotations": {LAST_APPLIED: "v"}}});
        Secrets::new(false).hide(&mut object);
        assert_eq!(object, json!({"kind": "Secret", "metadata": {"annotations": {}}, "hidden_data": ["k"]}));
        let mut object = json!({"kind": "Work", "items": [{"kind": "Secret", "data": {"k": "v"}}, {"kind": "Secret", "name": "n"}]});
        Secrets::new(false).hide(&mut object);
        assert_eq!(
            object["items"],
            json!([{"kind": "Secret", "hidden_data": ["k"]}, {"kind": "Secret", "name": "n"}])
        );
    }
}
