//! Refuses documents that cannot be told apart or addressed.

use std::collections::HashMap;

use anyhow::{Result, bail};
use cluster::object::conventions::helm;
use cluster::object::{Id, Object};
use serde_json::Value;

use super::Document;

/// Refuses a document whose identifying fields are missing or could not be part of a URL.
pub fn identity(document: &Document) -> Result<()> {
    let Document { object, source, .. } = document;
    if !matches!(object["metadata"], Value::Null | Value::Object(_)) {
        bail!("{source}: metadata must be a mapping.{}", source.pointer("metadata"));
    }
    for field in ["apiVersion", "kind", "metadata.name", "metadata.generateName", "metadata.namespace"] {
        match field.split('.').fold(object, |value, key| &value[key]) {
            Value::Null => {}
            Value::String(text) => {
                let slashes = usize::from(field == "apiVersion");
                let is_dots = text.split('/').any(|part| part == "." || part == "..");
                if is_dots || text.matches('/').count() > slashes || text.contains(char::is_control) {
                    bail!(
                        "{source}: {field} is not valid. It may not be '.' or '..', or hold '/' or a line break.{}",
                        source.pointer(field)
                    );
                }
            }
            _ => bail!("{source}: {field} must be a string. Put it in quotes.{}", source.pointer(field)),
        }
    }
    if object.kind().is_empty() {
        bail!(
            "{source} has no kind. Add one, or remove a stray '---' that splits a document in two.{}",
            source.pointer("kind")
        );
    }
    Ok(())
}

/// Refuses a Secret that was taken from one of our results, where `hidden_data` has replaced its data.
pub fn has_its_data(Document { object, source, .. }: &Document) -> Result<()> {
    if object.is("", "Secret") && object.get("hidden_data").is_some() {
        bail!(
            "{source}: this Secret has hidden_data in place of its data. Set show_secrets on the task that returned it."
        );
    }
    Ok(())
}

/// Drops each document that repeats an earlier one exactly, with a warning. Any other repeated id is an error.
pub fn deduplicate(documents: Vec<Document>, warnings: &mut Vec<String>) -> Result<Vec<Document>> {
    let mut positions: HashMap<(Id, Option<String>), usize> = HashMap::new();
    let mut kept: Vec<Document> = Vec::with_capacity(documents.len());
    for document in documents {
        let id = Id::of(&document.object);
        // Helm hooks for different events may share a name.
        let key = (id.clone(), document.object.annotation(helm::HOOK).map(str::to_owned));
        match positions.get(&key).map(|&position| &kept[position]) {
            Some(first) if !id.name.is_empty() => {
                let twice = format!("{id} is defined twice: in {} and in {}", first.source, document.source);
                if first.object != document.object {
                    let [one, other] = [first, &document].map(|twin| twin.source.pointer("metadata.name"));
                    bail!("{twice}. Remove or rename one.{one}{other}");
                }
                warnings.push(format!("{twice}. They are equal, so the second is left out."));
            }
            _ => {
                positions.insert(key, kept.len());
                kept.push(document);
            }
        }
    }
    Ok(kept)
}
