//! The values that must never be shown: credentials, what Secrets hold, and what came from the Vault.
//!
//! Every stage adds what it meets. `report` takes them out of all that it shows.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

pub const MASK: &str = "***";
/// A shorter value is masked only where it stands as a word of its own.
const UNMISTAKABLE_LENGTH: usize = 6;

pub struct Secrets {
    pub are_shown: bool,
    known: RefCell<Values>,
    /// These are also sought inside objects, where the others are masked by structure.
    vaulted: RefCell<Values>,
}

/// Texts by their first bytes, so that a search does not take longer for there being many.
#[derive(Default)]
struct Values(HashMap<Vec<u8>, HashSet<String>>);

impl Values {
    fn add(&mut self, forms: impl IntoIterator<Item = String>) {
        for form in forms.into_iter().filter(|form| !form.trim().is_empty()) {
            let start = form.bytes().take(UNMISTAKABLE_LENGTH).collect();
            self.0.entry(start).or_default().insert(form);
        }
    }

    fn mask(&self, text: &str) -> String {
        let is_word = |c: Option<char>| c.is_some_and(char::is_alphanumeric);
        let (mut masked, mut hidden_until) = (String::new(), None);
        for (start, c) in text.char_indices() {
            let rest = &text[start..];
            let stands_alone = |value: &str| {
                !is_word(text[..start].chars().next_back()) && !is_word(rest[value.len()..].chars().next())
            };
            let starts =
                (1..=UNMISTAKABLE_LENGTH).filter_map(|length| self.0.get(rest.as_bytes().get(..length)?));
            let found = starts.flatten().filter(|value| {
                rest.starts_with(value.as_str())
                    && (value.len() >= UNMISTAKABLE_LENGTH || stands_alone(value))
            });
            if let Some(length) = found.map(String::len).max() {
                if hidden_until.is_none_or(|end| end < start) {
                    masked += MASK;
                }
                hidden_until = hidden_until.max(Some(start + length));
            }
            if hidden_until.is_none_or(|end| end <= start) {
                masked.push(c);
            }
        }
        masked
    }
}

/// The ways in which a message may spell a value.
fn forms(text: &str) -> Vec<String> {
    let quoted = Value::from(text).to_string();
    let encoded = BASE64_STANDARD.encode(text);
    let lines = text.lines().map(str::trim).filter(|line| line.len() >= UNMISTAKABLE_LENGTH);
    [text, text.trim(), &quoted[1..quoted.len() - 1], &encoded]
        .into_iter()
        .chain(lines)
        .map(str::to_owned)
        .collect()
}

/// What the usual filters make of a value, also where it is a part of a longer text.
fn filtered_forms(text: &str) -> Vec<String> {
    const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');
    let quoted = crate::json::escape(&Value::from(text).to_string(), |c| !c.is_ascii());
    let mut forms = vec![quoted[1..quoted.len() - 1].to_owned(), text.replace('\'', "''")];
    forms.push(text.replace('\'', r#"'"'"'"#));
    let decoded = BASE64_STANDARD.decode(text.trim()).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    forms.extend(decoded.filter(|form| form.len() >= UNMISTAKABLE_LENGTH));
    // What YAML keeps of a value that was printed without quotes.
    forms.extend(text.split_once(" #").map(|(kept, _)| kept.to_owned()).filter(|kept| kept.len() >= 3));
    forms.extend([IN_QUERY, IN_PATH].map(|reserved| utf8_percent_encode(text, reserved).to_string()));
    for shift in 0..3 {
        let whole_groups = text.as_bytes().get(shift..).unwrap_or_default().as_chunks::<3>().0.as_flattened();
        forms.extend(
            Some(BASE64_STANDARD.encode(whole_groups)).filter(|form| form.len() > UNMISTAKABLE_LENGTH),
        );
    }
    forms
}

impl Secrets {
    pub fn new(are_shown: bool) -> Self {
        Self { are_shown, known: RefCell::default(), vaulted: RefCell::default() }
    }

    /// Credentials stay hidden even where Secrets are shown.
    pub fn learn_credential(&self, text: &str) {
        self.known.borrow_mut().add(forms(text));
    }

    pub fn learn_vaulted(&self, text: &str) {
        // A Vault file also holds switches and counts. Masking those would hide nothing, and garble much.
        let is_trivial =
            text.trim().len() < 3 || ["true", "false", "yes"].contains(&text.to_lowercase().as_str());
        if !self.are_shown && !is_trivial {
            let forms = [forms(text), filtered_forms(text)].concat();
            self.known.borrow_mut().add(forms.clone());
            self.vaulted.borrow_mut().add(forms);
        }
    }

    /// Learns a text, and also what it decodes to if it is base64.
    pub fn learn_encoded(&self, text: &str) {
        self.learn_credential(text);
        let decoded = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok();
        decoded.and_then(|bytes| String::from_utf8(bytes).ok()).inspect(|plain| self.learn_credential(plain));
    }

    /// Learns every string and number in `value`, also decoded where it is base64.
    pub fn learn_value(&self, value: &Value) {
        match value {
            _ if self.are_shown => {}
            Value::String(text) => self.learn_encoded(text),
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

    /// Replaces every known value in a message.
    pub fn scrub(&self, message: &str) -> String {
        self.known.borrow().mask(message)
    }

    pub fn has_vaulted(&self) -> bool {
        !self.vaulted.borrow().0.is_empty()
    }

    /// Replaces every vaulted value in a field's text.
    pub fn scrub_vaulted(&self, text: &str) -> String {
        self.vaulted.borrow().mask(text)
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn what_cannot_be_a_key_is_taken_for_a_value() {
        let secrets = Secrets::new(false);
        secrets.learn_pairs("KEY=first\nsecond==\nKEY:third=");
        assert_eq!(secrets.scrub("KEY first second KEY:third"), "KEY *** *** ***");
    }

    #[test]
    fn vaulted_values_are_found_after_the_usual_filters() {
        let secrets = Secrets::new(false);
        ["p@ss wörd/1", "true", "3"].into_iter().for_each(|value| secrets.learn_vaulted(value));
        assert_eq!(
            secrets.scrub_vaulted(r"x://u:p%40ss%20w%C3%B6rd/1@db p@ss w\u00f6rd/1 true 3"),
            "x://u:***@db *** true 3"
        );
        for user in ["a:", "ab:", "abc:"] {
            let masked = secrets.scrub_vaulted(&BASE64_STANDARD.encode(format!("{user}p@ss wörd/1")));
            assert!(masked.contains(MASK) && masked.len() <= 15, "{masked}");
        }
    }
}
