//! From text to documents: YAML, identity, order, images and hashed names. No I/O.

pub mod hashed;
pub mod identity;
pub mod images;
pub mod normalize;
pub mod order;
pub mod pods;
pub mod selector;
pub mod yaml;

use std::fmt;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::limits;

/// Where a document was written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub file: String,
    /// Counted from 1, empty documents left out.
    pub document: usize,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, document {}", self.file, self.document)
    }
}

/// One Kubernetes object as the user wrote it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Document {
    /// Always a JSON object.
    pub object: Value,
    pub source: Source,
    /// The file's name without its folders, which names the field manager. Inline definitions have none.
    pub file_name: Option<String>,
}

/// Read access to the fields that every Kubernetes object has. What is missing reads as empty.
pub trait Object {
    fn text(&self, pointer: &str) -> &str;
    fn items(&self, pointer: &str) -> &[Value];
    fn label(&self, key: &str) -> Option<&str>;
    fn annotation(&self, key: &str) -> Option<&str>;
    fn is_terminating(&self) -> bool;

    fn kind(&self) -> &str {
        self.text("/kind")
    }
    fn api_version(&self) -> &str {
        self.text("/apiVersion")
    }
    fn group(&self) -> &str {
        identity::group_of(self.api_version())
    }
    fn name(&self) -> &str {
        self.text("/metadata/name")
    }
    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }
    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }
    fn resource_version(&self) -> &str {
        self.text("/metadata/resourceVersion")
    }
    fn is(&self, group: &str, kind: &str) -> bool {
        self.kind() == kind && self.group() == group
    }
    fn is_crd(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }
}

/// Follows a JSON pointer without escapes. Unlike `Value::pointer`, it does not allocate.
fn follow<'a>(value: &'a Value, pointer: &str) -> &'a Value {
    pointer.split('/').skip(1).fold(value, |value, key| &value[key])
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        follow(self, pointer).as_str().unwrap_or_default()
    }
    fn items(&self, pointer: &str) -> &[Value] {
        follow(self, pointer).as_array().map_or(&[], Vec::as_slice)
    }
    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }
    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }
    fn is_terminating(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }
}

/// Sets the value at a path of keys, putting a mapping in place of whatever else is on the way.
pub fn set(object: &mut Value, path: &[&str], value: impl Into<Value>) {
    let mut place = object;
    for key in path {
        if !place.is_object() {
            *place = Value::Object(Default::default());
        }
        place = &mut place[*key];
    }
    *place = value.into();
}

/// Removes and returns `key` of the mapping at a JSON pointer.
pub fn remove(object: &mut Value, pointer: &str, key: &str) -> Option<Value> {
    object.pointer_mut(pointer)?.as_object_mut()?.shift_remove(key)
}

/// Parses JSON nested as deeply as our own limit allows, with room for what wraps it. serde_json stops at 128.
pub fn from_json(bytes: &[u8]) -> Result<Value> {
    let (mut depth, mut in_string, mut is_escaped) = (0_usize, false, false);
    for byte in bytes {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > 4 * limits::NESTING {
            bail!("nesting is deeper than the limit of {}", limits::NESTING);
        }
    }
    let mut parser = serde_json::Deserializer::from_slice(bytes);
    parser.disable_recursion_limit();
    let value = Value::deserialize(&mut parser)?;
    Ok(parser.end().map(|()| value)?)
}

/// Writes the chosen characters of a JSON text as `\uXXXX`. They must be ones that only strings can hold.
pub fn escape_json(json: &str, must_escape: impl Fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if must_escape(c) {
            escaped.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Numbers the documents of one file, flattening lists of objects.
pub fn documents(values: Vec<Value>, file: &str, file_name: Option<&str>) -> Result<Vec<Document>> {
    let mut objects = Vec::new();
    values.into_iter().for_each(|value| flatten(value, &mut objects));
    if objects.len() > limits::DOCUMENTS {
        bail!("{file} holds more than {} documents, the limit for one task. Split it.", limits::DOCUMENTS);
    }
    (1..)
        .zip(objects)
        .map(|(document, object)| {
            let source = Source { file: file.to_owned(), document };
            if !object.is_object() {
                bail!("{source} is not a mapping. Each document must be an object with apiVersion and kind.");
            }
            Ok(Document { object, source, file_name: file_name.map(str::to_owned) })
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
        let error = documents(vec![json!("hunter2")], "f", None).unwrap_err().to_string();
        assert!(error.contains("f, document 1") && !error.contains("hunter2"));
    }
}
