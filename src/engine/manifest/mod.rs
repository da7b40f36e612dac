//! Turns parsed YAML into documents, and handles their checks, rules, order, images and hashed names. It does no I/O.

pub mod checks;
pub mod hashed;
pub mod images;
pub mod omit;
mod order;
mod prepare;
pub mod rules;
mod source;
pub mod trace;

use std::path::PathBuf;

use anyhow::{Result, bail};
use base::limits;
use cluster::object::Object;
pub use prepare::{Preparation, prepare};
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use source::{Position, Source};

/// How a resource came to be part of the task.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Part {
    /// It comes from a template, file or definition, or is a member of the task's set.
    Own,
    Chart,
    /// It comes from a chart's `crds/` folder. Such CRDs are created once and never deleted.
    ChartCrds,
    /// It was in an earlier revision of the release, and is not in the chart.
    Leftover,
    /// It is the Namespace that the option `create_namespace` adds.
    Namespace,
}

/// One Kubernetes object as the user wrote it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Document {
    /// The manifest, which is always a JSON object.
    pub object: Value,
    pub source: Source,
    /// The name of the file, without its folder. The field manager is named after it. `None` for an inline definition.
    pub file_name: Option<String>,
    /// The folder of that file, if it is a local one.
    pub folder: Option<PathBuf>,
    pub sharing: Sharing,
    pub part: Part,
    /// The fields to which a chart has just given a new random value, in the syntax of the rule `leave`.
    pub random_fields: Vec<String>,
    /// The fields of a chart's stored object whose live value an upgrade would keep.
    pub kept_fields: Vec<String>,
    /// The rules for this resource. They are empty until [`prepare()`] has run.
    #[serde(skip)]
    pub rules: rules::Rules,
    /// The document comes from a revision that could store only its identity.
    #[serde(skip)]
    pub is_withheld: bool,
}

impl Document {
    pub fn new(object: Value, source: Source) -> Self {
        Self {
            object,
            source,
            file_name: None,
            folder: None,
            sharing: Sharing { without_set: Some(String::new()), ..Sharing::default() },
            part: Part::Own,
            random_fields: Vec::new(),
            kept_fields: Vec::new(),
            rules: Default::default(),
            is_withheld: false,
        }
    }
}

/// Who else in this run of the playbook has declared a document's object under the same field manager.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sharing {
    /// A digest of the host, the loop item, the use of a role and the folder that the document comes from.
    pub declarer: String,
    pub contest: Contest,
    /// The same as `declarer`, if the task had no set. `None` if somebody else has just used the field manager that it
    /// would then have.
    pub without_set: Option<String>,
}

/// Who has declared other fields of the object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Contest {
    #[default]
    None,
    /// Another host or loop item, from the same place.
    Pass,
    /// Another use of the role, another file of the same name, or another play.
    Other,
}

/// Turns the parsed values of one file into numbered documents, flattening lists of objects.
pub fn documents(values: Vec<Value>, file: &str, file_name: Option<&str>) -> Result<Vec<Document>> {
    documents_at(values.into_iter().map(|value| (value, None)), file, file_name)
}

pub fn documents_at(
    values: impl Iterator<Item = (Value, Option<Position>)>,
    file: &str,
    file_name: Option<&str>,
) -> Result<Vec<Document>> {
    let mut objects = Vec::new();
    for (value, position) in values {
        let mut items = Vec::new();
        flatten(value, &mut items);
        let at = |item| position.clone().map(|position| Position { item, ..position });
        objects.extend(items.into_iter().enumerate().map(|(item, object)| (object, at(item))));
    }
    if objects.len() > limits::DOCUMENTS {
        bail!("{file} holds more than {} documents, the limit for one task. Split it.", limits::DOCUMENTS);
    }
    (1..)
        .zip(objects)
        .map(|(document, (mut object, position))| {
            omit::drop_omitted(&mut object);
            let source = Source { file: file.to_owned(), document, position };
            if !object.is_object() {
                let pointer = source.pointer("");
                bail!("{source} is not a mapping. Each document must be an object with apiVersion and kind.{pointer}");
            }
            Ok(Document { file_name: file_name.map(str::to_owned), ..Document::new(object, source) })
        })
        .collect()
}

fn flatten(mut value: Value, objects: &mut Vec<Value>) {
    // A custom kind such as AllowList is an object in its own right: it has a name.
    let has_items = value.get("items").is_some_and(|items| items.is_array() || items.is_null());
    let is_list =
        has_items && (value.kind() == "List" || value.kind().ends_with("List") && value.name().is_empty());
    match value {
        Value::Null => {}
        Value::Object(ref map) if map.is_empty() => {}
        Value::Array(items) => items.into_iter().for_each(|item| flatten(item, objects)),
        _ if is_list => {
            let Value::Array(items) = value["items"].take() else { return };
            let item_kind = value.kind().strip_suffix("List").unwrap_or_default();
            for mut item in items {
                if let (Some(map), false) = (item.as_object_mut(), item_kind.is_empty()) {
                    map.entry("apiVersion").or_insert_with(|| value["apiVersion"].clone());
                    map.entry("kind").or_insert_with(|| item_kind.into());
                }
                flatten(item, objects);
            }
        }
        _ => objects.push(value),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn lists_are_flattened_and_empty_documents_are_not_counted() {
        let values = vec![
            json!(null),
            json!({"kind": "List", "metadata": {"name": "named"}, "items": []}),
            json!({"apiVersion": "v1", "kind": "ServiceList", "items": [{"metadata": {"name": "a"}}]}),
            json!([{"kind": "AllowList", "metadata": {"name": "b"}, "items": [1]}]),
        ];
        let found = documents(values, "f", None).unwrap();
        let seen: Vec<_> = found.iter().map(|d| (d.source.document, d.object.kind())).collect();
        assert_eq!(seen, [(1, "Service"), (2, "AllowList")]);
    }

    #[test]
    fn a_scalar_document_is_refused_without_being_shown() {
        let error = documents(vec![json!("hunter2")], "f", None).err().unwrap().to_string();
        assert!(error.contains("f, document 1") && !error.contains("hunter2"));
    }
}
