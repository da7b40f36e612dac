//! Handles Ansible's `omit` in templates. It is rendered as a placeholder, which is removed after the YAML is parsed.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use cluster::object::Object;
use regex::Regex;
use serde_json::Value;

const START: &str = "__omit_place_holder__";
/// What a filter such as `quote` turns `omit` into since ansible-core 2.19.
const AS_TEXT: &str = "<<Omit>>";

static ANY_PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("__omit_place_holder__[0-9a-f]{40}").expect("a valid pattern"));

/// Drops each key and list item whose value is `omit`. Inside a longer string, `omit` becomes empty, as in Ansible.
pub fn drop_omitted(document: &mut Value) {
    let encoded = if document.kind() == "Secret" { "data" } else { "binaryData" };
    if let Some(data) = document.get_mut(encoded).and_then(Value::as_object_mut) {
        data.retain(|_, value| stays_encoded(value));
    }
    stays(document);
}

fn stays(value: &mut Value) -> bool {
    match value {
        Value::String(text) => return text_stays(text),
        Value::Array(items) => items.retain_mut(stays),
        Value::Object(map) => map.retain(|key, child| !is_omitted_key(key) && stays(child)),
        _ => {}
    }
    true
}

fn is_omitted_key(key: &str) -> bool {
    key.contains(START) && ANY_PLACEHOLDER.is_match(key)
}

fn text_stays(text: &mut String) -> bool {
    if !text.contains(START) {
        return text != AS_TEXT;
    }
    *text = ANY_PLACEHOLDER.replace_all(text, "").into_owned();
    !text.trim().is_empty()
}

fn stays_encoded(value: &mut Value) -> bool {
    let decoded = BASE64_STANDARD.decode(value.text("")).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let Some(mut text) = decoded else { return true };
    let (length, stays) = (text.len(), text_stays(&mut text));
    if text.len() != length {
        *value = BASE64_STANDARD.encode(text).into();
    }
    stays
}

#[cfg(test)]
mod tests {
    use jinja::OMIT_PLACEHOLDER as PLACEHOLDER;

    use super::*;
    use crate::testing::yaml;

    #[test]
    fn an_omitted_value_takes_its_key_along() {
        let encoded = |text: &str| BASE64_STANDARD.encode(text.replace("OMIT", PLACEHOLDER));
        let secret = format!("{{kind: Secret, data: {{a: {}, b: {}}}}}", encoded("OMIT"), encoded("xOMIT"));
        for (document, expected) in [
            ("{a: OMIT, b: 'OMIT', c: '', d: {e: OMIT}}", "{c: '', d: {}}"),
            ("{l: [1, OMIT, {a: OMIT, b: 2}], OMIT: 3}", "{l: [1, {b: 2}]}"),
            ("{a: 'x-OMIT-z', b: \"OMIT\\n\", c: '<<Omit>>'}", "{a: x--z}"),
            (&secret, "{kind: Secret, data: {b: eA==}}"),
            (&format!("{{binaryData: {{a: {}}}}}", encoded("OMIT")), "{binaryData: {}}"),
        ] {
            let mut document = yaml(&document.replace("OMIT", PLACEHOLDER));
            drop_omitted(&mut document);
            assert_eq!(document, yaml(expected));
        }
    }
}
