//! Annotations that say which fields of an object were written from the Vault.
//!
//! A later task may not have that Vault value any more, and must still mask it when the field goes. There is one
//! annotation for each field, so that each field manager keeps its own, and a patch keeps those of earlier patches.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::object::kinds::secret;
use crate::object::ownership::fields::{self, Path};
use crate::object::{Object, set};

/// The start of each annotation's key. A digest of the field's path follows.
pub const PREFIX: &str = "k8s-template/masked-";

/// The value of such an annotation, as JSON.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct MaskedField {
    /// The field, or else the list or mapping around it that can be named without an index or a masked key.
    pub path: Path,
    /// For a text of several lines, how many it has, and which of them to mask, counted from 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lines: Option<(usize, BTreeSet<usize>)>,
}

impl MaskedField {
    /// Whether the line at `index` of this field's present text must be masked.
    pub fn covers_line(&self, index: usize, count: usize) -> bool {
        self.lines.as_ref().is_none_or(|(written, masked)| *written != count || masked.contains(&index))
    }

    fn key(&self) -> String {
        format!("{PREFIX}{}", hex::encode(&openssl::sha::sha256(self.path.join("\n").as_bytes())[..6]))
    }
}

pub fn of(object: &Value) -> Vec<MaskedField> {
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    let ours = annotations.filter(|(key, _)| key.starts_with(PREFIX));
    ours.filter_map(|(_, value)| serde_json::from_str(value.as_str()?).ok()).collect()
}

/// Annotates a manifest for each of its fields that holds a text for which `is_masked` is true.
pub fn note(manifest: &mut Value, is_masked: &dyn Fn(&str) -> bool) {
    if secret::is_secret(manifest) {
        return;
    }
    let mut found = Vec::new();
    find(manifest, &mut Path::new(), is_masked, &mut found);
    let identity =
        [&["apiVersion"][..], &["kind"], &["metadata", "name"], &["metadata", "namespace"]].map(fields::path);
    for field in found.into_iter().filter(|field| !identity.contains(&field.path) && !field.path.is_empty()) {
        set(manifest, &["metadata", "annotations", &field.key()], json!(field).to_string());
    }
}

/// The keys of the annotations of `live` whose fields a patch gives a value that is not masked.
pub fn outdated(live: &Value, patch: &Value) -> Vec<String> {
    let is_overwritten =
        |field: &MaskedField| fields::value_at(patch, &field.path).is_some_and(|new| !new.is_object());
    of(live)
        .into_iter()
        .filter(is_overwritten)
        .map(|field| field.key())
        .filter(|key| patch.annotation(key).is_none())
        .collect()
}

fn find(value: &Value, path: &mut Path, is_masked: &dyn Fn(&str) -> bool, found: &mut Vec<MaskedField>) {
    let name_of = |item: &Value| item["name"].as_str().map(|name| format!("k:{}", json!({"name": name})));
    let children: Option<Vec<(String, &Value)>> = match value {
        Value::Object(map) => Some(map.iter().map(|(key, child)| (format!("f:{key}"), child)).collect()),
        Value::Array(items) => items.iter().map(|item| Some((name_of(item)?, item))).collect(),
        _ => None,
    };
    let can_be_named = |children: &Vec<(String, &Value)>| {
        let steps: BTreeSet<&String> = children.iter().map(|(step, _)| step).collect();
        steps.len() == children.len() && !steps.iter().any(|step| is_masked(step))
    };
    if let Some(children) = children.filter(can_be_named) {
        for (step, child) in children {
            path.push(step);
            find(child, path, is_masked, found);
            path.pop();
        }
    } else if holds(value, is_masked) {
        let all: Vec<&str> = value.text("").split('\n').collect();
        let masked: BTreeSet<usize> = (0..all.len()).filter(|index| is_masked(all[*index])).collect();
        let lines = (all.len() > 1 && !masked.is_empty()).then_some((all.len(), masked));
        found.push(MaskedField { path: path.clone(), lines });
    }
}

fn holds(value: &Value, is_masked: &dyn Fn(&str) -> bool) -> bool {
    match value {
        Value::String(text) => is_masked(text),
        Value::Number(number) => is_masked(&number.to_string()),
        Value::Array(items) => items.iter().any(|item| holds(item, is_masked)),
        Value::Object(map) => map.iter().any(|(key, child)| is_masked(key) || holds(child, is_masked)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn a_note_names_its_field_and_never_holds_the_value() {
        let mut object = yaml(
            r#"{kind: X, metadata: {name: pw, labels: {pw: a}},
                spec: {env: [{name: A, value: pw}, {name: B, value: b}], args: [-p, pw], file: "a\npw\nb"}}"#,
        );
        note(&mut object, &|text| text.contains("pw"));
        let noted: Vec<_> =
            of(&object).into_iter().map(|field| (fields::spell(&field.path), field.lines)).collect();
        let expected = [
            ("metadata.labels", None),
            ("spec.env[name=A].value", None),
            ("spec.args", None),
            ("spec.file", Some((3, BTreeSet::from([1])))),
        ];
        assert_eq!(noted, expected.map(|(path, lines)| (path.to_owned(), lines)));
        assert!(!object["metadata"]["annotations"].to_string().contains("pw"));
    }
}
