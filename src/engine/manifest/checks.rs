//! Refuses documents that cannot be told apart or addressed.

use std::collections::HashMap;

use anyhow::{Result, anyhow, bail};
use base::masking::MASK;
use base64::prelude::{BASE64_STANDARD, Engine};
use cluster::object::conventions::helm;
use cluster::object::{Id, Object};
use serde_json::Value;

use super::{Document, Part, Source};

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

/// The key by which a result marks an object in which values are masked.
pub const HAS_MASKED_VALUES: &str = "has_masked_values";

/// Refuses an object that was taken from one of our results, where its secret values are hidden or masked.
pub fn has_its_data(Document { object, source, .. }: &Document) -> Result<()> {
    if object.is("", "Secret") && object.get("hidden_data").is_some() {
        bail!(
            "{source}: this Secret has hidden_data in place of its data. Set show_secrets on the task that returned it."
        );
    }
    if object.get(HAS_MASKED_VALUES).is_some() {
        return Err(masked_value_in(source));
    }
    Ok(())
}

/// Refuses a document with a field that was copied from such an object. `masked_texts` gives the fields with a mask.
pub fn has_no_masked_text(
    documents: &[Document],
    masked_texts: impl FnOnce() -> Result<Vec<String>>,
) -> Result<()> {
    let mut suspects = Vec::new();
    for Document { object, source, .. } in documents {
        let encoded = object["data"].as_object().filter(|_| object.kind() == "Secret").into_iter().flatten();
        let decoded = encoded
            .filter_map(|(_, value)| String::from_utf8(BASE64_STANDARD.decode(value.text("")).ok()?).ok());
        let mut texts: Vec<String> = decoded.filter(|text| text.contains(MASK)).collect();
        texts_with_mask(object, &mut texts);
        suspects.extend(texts.into_iter().map(|text| (source, text)));
    }
    if suspects.is_empty() {
        return Ok(());
    }
    let masked = masked_texts()?;
    let has = |text: &str, masked: &str| {
        // A row of stars is no mask.
        text.match_indices(masked)
            .any(|(at, _)| !text[..at].ends_with('*') && !text[at + masked.len()..].starts_with('*'))
    };
    match suspects.iter().find(|(_, text)| masked.iter().any(|masked| has(text, masked))) {
        Some((source, _)) => Err(masked_value_in(source)),
        None => Ok(()),
    }
}

fn texts_with_mask(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::String(text) if text.contains(MASK) => found.push(text.clone()),
        Value::Array(items) => items.iter().for_each(|item| texts_with_mask(item, found)),
        Value::Object(map) => map.values().for_each(|child| texts_with_mask(child, found)),
        _ => {}
    }
}

fn masked_value_in(source: &Source) -> anyhow::Error {
    anyhow!(
        "{source} comes from a result that has {MASK} in place of a secret value. Set show_secrets on the task that returned it."
    )
}

/// Refuses to delete another object than the one that the option `name` names.
pub fn is_what_is_named(Document { object, source, .. }: &Document, name: Option<&str>) -> Result<()> {
    if let Some(name) = name.filter(|name| *name != object.name()) {
        bail!(
            "The option 'name' says to delete '{name}', but {source} is '{}'. Remove the option or the document.",
            object.name()
        );
    }
    Ok(())
}

/// Drops each document that repeats an earlier one exactly, with a warning. Any other repeated id is an error.
pub fn deduplicate(documents: Vec<Document>, warnings: &mut Vec<String>) -> Result<Vec<Document>> {
    let mut positions: HashMap<(Id, bool), usize> = HashMap::new();
    let mut kept: Vec<Document> = Vec::with_capacity(documents.len());
    for document in documents {
        let id = Id::of(&document.object);
        // Helm runs hooks of one name one after the other, and a hook may have the name of another object.
        let is_hook = document.part != Part::ChartCrds && document.object.annotation(helm::HOOK).is_some();
        let key = (id.clone(), is_hook);
        match positions.get(&key).map(|&position| &kept[position]) {
            Some(first) if !id.name.is_empty() && (!is_hook || first.object == document.object) => {
                let twice = format!("{id} is defined twice: in {} and in {}", first.source, document.source);
                if first.object != document.object {
                    let [one, other] = [first, &document].map(|twin| twin.source.pointer("metadata.name"));
                    bail!("{twice}. Remove or rename one.{one}{other}");
                }
                warnings.push(format!("{twice}. They are equal, so the second is skipped."));
            }
            _ => {
                positions.insert(key, kept.len());
                kept.push(document);
            }
        }
    }
    Ok(kept)
}
