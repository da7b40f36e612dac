//! Masks the values that must never be shown: credentials, the contents of Secrets, and values from Ansible Vault.
//!
//! Each stage of a task registers the secret values that it comes across. The code in src/engine/report removes them
//! from everything that it shows.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

pub const MASK: &str = "***";
/// A value with fewer bytes than this is masked only where it is a whole word, since it may occur in other text by
/// chance.
const UNMISTAKABLE_LENGTH: usize = 6;

pub struct Secrets {
    pub are_shown: bool,
    known: RefCell<Values>,
    /// The values from Ansible Vault.
    vaulted: RefCell<Values>,
    /// The values from the Vault, and those of the task's own Secrets, which its other objects may repeat.
    in_objects: RefCell<Values>,
}

/// A set of strings to mask, indexed by their first bytes so that a search stays fast when there are many.
#[derive(Default)]
struct Values {
    by_start: HashMap<Vec<u8>, HashSet<String>>,
    /// For each first byte, a bit for each second byte, modulo 128. It rules out most positions without any hashing.
    pairs: Vec<u128>,
}

impl Values {
    fn add(&mut self, forms: impl IntoIterator<Item = String>) {
        for form in forms.into_iter().filter(|form| !form.trim().is_empty()) {
            let start = form.bytes().take(UNMISTAKABLE_LENGTH).collect();
            self.pairs.resize(256, 0);
            match form.as_bytes() {
                [first, second, ..] => self.pairs[usize::from(*first)] |= 1 << (second % 128),
                [only] => self.pairs[usize::from(*only)] = u128::MAX,
                [] => {}
            }
            self.by_start.entry(start).or_default().insert(form);
        }
    }

    /// The length of the longest value that stands in `text` at the byte `start`.
    fn length_at(&self, text: &str, start: usize) -> Option<usize> {
        let is_word = |c: Option<char>| c.is_some_and(char::is_alphanumeric);
        let rest = &text[start..];
        let second = rest.as_bytes().get(1).copied().unwrap_or_default();
        if self.pairs.get(usize::from(*rest.as_bytes().first()?))? & 1 << (second % 128) == 0 {
            return None;
        }
        let stands_alone = |value: &str| {
            !is_word(text[..start].chars().next_back()) && !is_word(rest[value.len()..].chars().next())
        };
        let starts =
            (1..=UNMISTAKABLE_LENGTH).filter_map(|length| self.by_start.get(rest.as_bytes().get(..length)?));
        let found = starts.flatten().filter(|value| {
            rest.starts_with(value.as_str()) && (value.len() >= UNMISTAKABLE_LENGTH || stands_alone(value))
        });
        found.map(String::len).max()
    }

    fn mask(&self, text: &str) -> String {
        let (mut masked, mut hidden_until) = (String::new(), None);
        for (start, c) in text.char_indices() {
            if let Some(length) = self.length_at(text, start) {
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

/// The forms in which a message may contain a value: unchanged, trimmed, JSON-escaped, in base64, or line by line.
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

/// The forms that common Jinja filters (quoting, URL encoding, base64) give a value, including when the filter is
/// applied to a longer string that contains the value.
fn filtered_forms(text: &str) -> Vec<String> {
    const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');
    let quoted = crate::json::escape(&Value::from(text).to_string(), |c| !c.is_ascii());
    let mut forms = vec![quoted[1..quoted.len() - 1].to_owned(), text.replace('\'', "''")];
    forms.push(text.replace('\'', r#"'"'"'"#));
    let decoded = BASE64_STANDARD.decode(text.trim()).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    forms.extend(decoded.filter(|form| form.len() >= UNMISTAKABLE_LENGTH));
    // If the value is printed without quotes, YAML reads ` #` as the start of a comment and keeps only the first part.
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

/// Vault files and Secrets also hold booleans and the like. Masking those would protect nothing, and would garble much of
/// the output.
fn is_trivial(text: &str) -> bool {
    text.trim().len() < 3 || ["true", "false", "yes"].contains(&text.to_lowercase().as_str())
}

impl Secrets {
    pub fn new(are_shown: bool) -> Self {
        Self {
            are_shown,
            known: RefCell::default(),
            vaulted: RefCell::default(),
            in_objects: RefCell::default(),
        }
    }

    /// Registers a credential. Credentials are masked even if the task asks to show Secrets.
    pub fn learn_credential(&self, text: &str) {
        self.known.borrow_mut().add(forms(text));
    }

    pub fn learn_vaulted(&self, text: &str) {
        if !self.are_shown && !is_trivial(text) {
            let forms = [forms(text), filtered_forms(text)].concat();
            self.known.borrow_mut().add(forms.clone());
            self.in_objects.borrow_mut().add(forms.clone());
            self.vaulted.borrow_mut().add(forms);
        }
    }

    /// Registers a value of one of the task's Secrets, to be masked in other objects too.
    pub fn learn_for_objects(&self, text: &str) {
        // A Secret may hold a whole configuration file, whose short lines are in many other files too.
        const DISTINCTIVE_LINE: usize = 24;
        let is_small_number = text.trim().parse::<u32>().is_ok_and(|number| number < 100_000);
        if !self.are_shown && !is_trivial(text) && !is_small_number {
            let mut forms = [forms(text), filtered_forms(text)].concat();
            forms.retain(|form| {
                !text.trim().contains('\n') || form.len() >= DISTINCTIVE_LINE.min(text.trim().len())
            });
            self.in_objects.borrow_mut().add(forms);
        }
    }

    pub fn has_values_for_objects(&self) -> bool {
        !self.in_objects.borrow().by_start.is_empty()
    }

    /// Masks a field of an object. Returns `None` if it holds nothing to mask.
    pub fn mask_field(&self, text: &str) -> Option<String> {
        let values = self.in_objects.borrow();
        text.char_indices()
            .any(|(start, _)| values.length_at(text, start).is_some())
            .then(|| values.mask(text))
    }

    /// Registers a string as a credential. If the string is base64, its decoded form is registered too.
    pub fn learn_encoded(&self, text: &str) {
        self.learn_credential(text);
        let decoded = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok();
        decoded.and_then(|bytes| String::from_utf8(bytes).ok()).inspect(|plain| self.learn_credential(plain));
    }

    /// Registers every string and number in `value`, and the decoded form of those that are base64. Does nothing if
    /// Secrets are shown.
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

    /// Registers the values in lines of `KEY=value`, the format that kustomize's generators read.
    pub fn learn_pairs(&self, text: &str) {
        for line in text.lines() {
            let (key, value) = line.split_once('=').unwrap_or(("", line));
            self.learn_value(&value.into());
            // In a line of wrapped base64, or a line that uses the wrong separator, the secret comes before the `=`.
            if value == "=" || !key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
                self.learn_value(&key.into());
            }
        }
    }

    /// Replaces every registered value in a message with [`MASK`].
    pub fn scrub(&self, message: &str) -> String {
        self.known.borrow().mask(message)
    }

    pub fn has_vaulted(&self) -> bool {
        !self.vaulted.borrow().by_start.is_empty()
    }

    /// Replaces only the values from Ansible Vault with [`MASK`]. This is meant for names of fields and images.
    pub fn scrub_vaulted(&self, text: &str) -> String {
        self.vaulted.borrow().mask(text)
    }

    /// The parts of a text that [`Self::scrub_vaulted`] would replace.
    pub fn vaulted_in<'t>(&self, text: &'t str) -> Vec<&'t str> {
        let vaulted = self.vaulted.borrow();
        let part_at = |(start, _)| Some(&text[start..start + vaulted.length_at(text, start)?]);
        text.char_indices().filter_map(part_at).collect()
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
