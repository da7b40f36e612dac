//! Test helpers that build objects, field managers and API errors from short strings.

pub use base::testing::*;
use serde_json::{Value, json};

use crate::ApiError;
use crate::object::Live;
use crate::object::ownership::fields::{self, Path};
use crate::object::ownership::managers::{self, ManagerEntry};

/// Parses a path such as `spec.containers[app].image`, where `[app]` is the list item of that name. A key that contains
/// dots goes last, after a colon: `metadata.labels:example.com/key`.
pub fn field(text: &str) -> Path {
    let (text, last) = text.split_once(':').map_or((text, None), |(text, last)| (text, Some(last)));
    let mut path = Path::new();
    for part in text.split('.') {
        let (key, item) = part.split_once('[').unwrap_or((part, ""));
        path.push(format!("f:{key}"));
        path.extend(item.strip_suffix(']').map(|name| format!(r#"k:{{"name":"{name}"}}"#)));
    }
    path.extend(last.map(|key| format!("f:{key}")));
    path
}

/// An entry of `managedFields` that owns these fields, separated by spaces.
pub fn entry(manager: &str, operation: &str, fields: &str) -> ManagerEntry {
    managers::entry(manager, operation, "v1", &fields.split_whitespace().map(field).collect())
}

/// A live object. Each manager is written as `NAME OPERATION FIELD FIELD ...`.
pub fn live(object: &str, managers: &[&str]) -> Live {
    let parse = |text: &&str| {
        let mut words = text.splitn(3, ' ');
        entry(words.next().unwrap(), words.next().unwrap(), words.next().unwrap_or_default())
    };
    Live::with_managers(yaml(object), &managers.iter().map(parse).collect::<Vec<_>>())
}

/// Formats each manager as `NAME FIELD FIELD ...`, for comparison in assertions.
pub fn spelt(managers: &[ManagerEntry]) -> Vec<String> {
    let spell = |entry: &ManagerEntry| {
        let paths: Vec<String> = entry.fields().iter().map(|path| fields::spell(path)).collect();
        format!("{} {}", entry.name(), paths.join(" "))
    };
    managers.iter().map(spell).collect()
}

/// Builds an error from the API server, with a cause for each `FIELD: COMPLAINT` that `message` lists.
pub fn refusal(code: u16, reason: &str, message: &str) -> ApiError {
    let causes = message.split("; ").filter_map(|cause| cause.split_once(": "));
    let causes: Vec<Value> = causes.map(|(field, text)| json!({"field": field, "message": text})).collect();
    let status = json!({"metadata": {}, "reason": reason, "message": message, "details": {"causes": causes}});
    ApiError::from_status(code, &serde_json::from_value(status).unwrap())
}
