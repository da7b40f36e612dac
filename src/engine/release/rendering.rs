//! What a chart has rendered, in the form in which Helm prints and stores it.

use std::collections::HashMap;

use anyhow::{Result, anyhow};
use base::yaml::{self, Dialect};
use cluster::object::conventions::helm::{self, Hook};
use cluster::object::input::normalize;
use cluster::object::{self, Object};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::engine::manifest::{self, Document, Part, Source};

const SOURCE: &str = "---\n# Source: ";

/// One object of a chart.
#[derive(Clone)]
pub struct Piece {
    pub object: Value,
    /// The template that produced the object, such as `redis/templates/service.yaml`.
    pub file: String,
    pub part: Part,
    /// The fields to which the chart has just given a new random value, in the syntax of the rule `leave`.
    pub random_fields: Vec<String>,
    /// The fields whose live value an upgrade would keep, so that a repair must keep it too.
    pub kept_fields: Vec<String>,
    /// Whether the object is gone and an upgrade would not make it again, so that a repair must not either.
    pub is_bygone: bool,
}

impl Piece {
    pub fn is_hook(&self) -> bool {
        self.part == Part::Chart && self.object.annotation(helm::HOOK).is_some()
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Rendering {
    manifest: String,
    hooks: Vec<Value>,
}

impl Rendering {
    /// Takes it from Helm's JSON for a release.
    pub fn of(release: &Value) -> Self {
        Self { manifest: release.text("/manifest").to_owned(), hooks: release.items("/hooks").to_vec() }
    }

    /// The text that `helm template` prints, in which the hooks follow the other objects.
    pub fn printed(manifest: String) -> Self {
        Self { manifest, hooks: Vec::new() }
    }

    pub fn put_into(self, release: &mut Value) {
        (release["manifest"], release["hooks"]) = (self.manifest.into(), self.hooks.into());
    }

    /// Builds it from objects, each with the name of its template.
    pub fn from_objects<'o>(objects: impl Iterator<Item = (&'o str, &'o Value)>) -> Self {
        let mut rendering = Self::printed(String::new());
        for (file, object) in objects {
            let text = yaml::write(object);
            let Some(hook) = Hook::of(object) else {
                rendering.manifest += &format!("{SOURCE}{file}\n{text}");
                continue;
            };
            let words = |key| helm::words_of(object, key).unwrap_or_default();
            rendering.hooks.push(json!({
                "name": object.name(), "kind": object.kind(), "path": file, "manifest": text,
                "events": Vec::from_iter(words(helm::HOOK).iter().map(|event| event.replace("test-success", "test"))),
                "weight": hook.weight, "last_run": {"phase": ""},
                "delete_policies": words(helm::DELETE_POLICY), "output_log_policies": words(helm::LOG_POLICY),
            }));
        }
        rendering
    }

    /// The objects that are not hooks, in Helm's order.
    pub fn resources(&self) -> Result<Vec<Piece>> {
        let mut pieces = Vec::new();
        for section in format!("\n{}", self.manifest).split(&format!("\n{SOURCE}")).enumerate() {
            // A post-renderer may have removed the comments that name the templates.
            let (file, text) = match section {
                (0, text) => ("the manifest", text),
                (_, section) => section.split_once('\n').unwrap_or((section, "")),
            };
            pieces.extend(parse(text, file, Part::Chart)?);
        }
        Ok(pieces)
    }

    /// All objects, with the hooks last.
    pub fn pieces(&self) -> Result<Vec<Piece>> {
        let mut pieces = self.resources()?;
        for hook in &self.hooks {
            pieces.extend(parse(hook.text("/manifest"), hook.text("/path"), Part::Chart)?);
        }
        Ok(pieces)
    }
}

/// Reads the objects of one file as Helm does.
pub fn parse(text: &str, file: &str, part: Part) -> Result<Vec<Piece>> {
    let stream = yaml::read_as(&format!("{text}\n"), Dialect::Helm);
    let mut values = stream.map_err(|error| anyhow!("after rendering {file}, {error}"))?.documents;
    values.iter_mut().for_each(normalize::whole_numbers);
    values.iter_mut().for_each(pass_hook_on_to_items);
    let piece = |document: Document| Piece {
        object: document.object,
        file: file.into(),
        part,
        random_fields: Vec::new(),
        kept_fields: Vec::new(),
        is_bygone: false,
    };
    Ok(manifest::documents(values, file, None)?.into_iter().map(piece).collect())
}

/// Helm reads a hook's annotations from the top of its document, which may be a `List`.
fn pass_hook_on_to_items(list: &mut Value) {
    if list.annotation(helm::HOOK).is_none() || !list.kind().ends_with("List") {
        return;
    }
    let annotations = list["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    for item in list.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten() {
        for (key, value) in annotations.iter().filter(|(key, _)| key.starts_with(helm::HOOK)) {
            object::set(item, &["metadata", "annotations", key], value.clone());
        }
    }
}

/// This takes the place of a template's file name, from which the name of the field manager is derived.
pub fn file_name(namespace: &str, release: &str) -> String {
    format!("charts/{namespace}/{release}")
}

/// Turns the pieces of a release into documents.
pub fn documents(pieces: Vec<Piece>, namespace: &str, release: &str) -> Vec<Document> {
    let mut counts: HashMap<String, usize> = HashMap::new();
    let file_name = Some(file_name(namespace, release));
    let document = |Piece { object, file, part, random_fields, kept_fields, .. }| {
        let count = counts.entry(file.clone()).or_default();
        *count += 1;
        let source = Source { file, document: *count, position: None };
        Document {
            file_name: file_name.clone(),
            part,
            random_fields,
            kept_fields,
            ..Document::new(object, source)
        }
    };
    pieces.into_iter().map(document).collect()
}

/// A digest of the objects, whatever their order and that of their keys.
pub fn digest<'o>(objects: impl Iterator<Item = &'o Value>) -> String {
    let one = |object: &Value| {
        let mut sorted = object.clone();
        sorted.sort_all_objects();
        openssl::sha::sha256(sorted.to_string().as_bytes())
    };
    let mut all: Vec<[u8; 32]> = objects.map(one).collect();
    all.sort_unstable();
    hex::encode(&openssl::sha::sha256(all.as_flattened())[..16])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_are_read_as_go_reads_them_and_come_back_from_a_record() {
        let list =
            "{kind: List, metadata: {annotations: {helm.sh/hook: test-success}}, items: [{kind: Pod}]}";
        let text =
            format!("{SOURCE}a/templates/b\n{{kind: A, stdin: y, port: 8e3, text: 'n'}}\n{SOURCE}c\n{list}");
        let pieces = Rendering::printed(text).pieces().unwrap();
        assert_eq!(pieces[0].object, json!({"kind": "A", "stdin": true, "port": 8000, "text": "n"}));

        let rebuilt = Rendering::from_objects(pieces.iter().map(|piece| (&*piece.file, &piece.object)));
        assert_eq!((&rebuilt.hooks[0]["events"], rebuilt.resources().unwrap().len()), (&json!(["test"]), 1));
        let objects = |pieces: &[Piece]| digest(pieces.iter().map(|piece| &piece.object));
        assert_eq!(objects(&rebuilt.pieces().unwrap()), objects(&pieces));
    }
}
