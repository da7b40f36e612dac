//! Encodes and decodes the template values that are exchanged with the templar.
//!
//! Null, booleans, numbers, strings and lists are plain JSON. A dict is `{"dict": [[key, value], ...]}`. Every other
//! value from the templar is an object whose only key names a variant of [`Tagged`]. The Python side is
//! plugins/plugin_utils/templating/values.py.

use std::sync::Arc;

use base::limits;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::fault::{Cause, Fault, Marker, Result};
use crate::session::Session;
use crate::table::Table;
use crate::templar::TemplateError;
use crate::value::{Key, Origin, Value};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Tagged {
    /// One chunk of a large value. It is decoded as the list of the table's rows.
    Table(Table),
    /// A large value, sent as the only row of a table.
    Large(Table),
    Tuple(Vec<Json>),
    Markup(String),
    /// A string from the Vault, which Ansible's `to_yaml` writes as its ciphertext.
    Vaulted(String),
    Omit,
    Object(u64),
    Mapping(u64),
    /// The handle of a value that the templar evaluates when it is first used.
    Lazy(u64),
    /// A command-line variable that is itself a template. It is rendered when it is first used.
    Template(String),
    Undefined(String),
    Error(TemplateError),
}

/// Decodes a value from the templar. `generation` counts the variables that were followed to reach it, so that a
/// variable that refers to itself ends in an error.
pub fn decode(json: Json, session: &Arc<Session>, generation: usize) -> Result {
    let all = |items: Vec<Json>| {
        items.into_iter().map(|item| decode(item, session, generation)).collect::<Result<_>>()
    };
    let tagged = match json {
        Json::Array(items) => return Ok(Value::list(all(items)?)),
        // Dicts bypass `Tagged`, because deserializing it would copy the whole content once for each level of nesting.
        Json::Object(mut map) if map.contains_key("dict") => {
            let entry = |mut pair: Json| {
                Ok((key(pair[0].take(), session)?, decode(pair[1].take(), session, generation)?))
            };
            let pairs =
                map.get_mut("dict").and_then(Json::as_array_mut).map(std::mem::take).unwrap_or_default();
            return Ok(Value::dict(
                pairs
                    .into_iter()
                    .filter(|pair| pair.as_array().is_some_and(|pair| pair.len() == 2))
                    .map(entry)
                    .collect::<Result<_>>()?,
            ));
        }
        Json::Object(_) => Tagged::deserialize(json).map_err(|_| malformed())?,
        scalar => return from_json(scalar),
    };
    Ok(match tagged {
        Tagged::Table(table) => Value::list(table.into_rows(session, generation)?),
        Tagged::Large(table) => table.into_rows(session, generation)?.pop().ok_or_else(malformed)?,
        Tagged::Tuple(items) => Value::tuple(all(items)?),
        Tagged::Markup(text) => Value::Markup(text.into()),
        Tagged::Vaulted(text) => {
            session.note_vaulted(&text);
            text.into()
        }
        Tagged::Omit => Value::Omit,
        Tagged::Object(handle) => Value::Foreign { handle, is_mapping: false },
        Tagged::Mapping(handle) => Value::Foreign { handle, is_mapping: true },
        Tagged::Lazy(handle) => lazy(session, generation, move |session| {
            // The value is entangled, because Ansible would evaluate it again for each copy of its container.
            decode(session.ask(|templar| templar.resolve(handle))?, session, generation + 1)
                .inspect(Value::entangle)
        }),
        Tagged::Template(text) => lazy(session, generation, move |session| {
            super::engine::render_variable(session, &text, generation + 1)
        }),
        Tagged::Undefined(message) => Value::undefined(message),
        Tagged::Error(failure) => Value::Marker(Marker::new(Cause::Error(session.without_values(&failure)))),
    })
}

pub fn malformed() -> Fault {
    Fault::error("the templar sent a malformed value")
}

pub fn key(json: Json, session: &Arc<Session>) -> Result<Key> {
    Key::new(&decode(json, session, 0)?)
        .map_err(|_| Fault::Inexact("a dictionary key of an unusual type".into()))
}

pub fn lazy(
    session: &Arc<Session>,
    generation: usize,
    get: impl FnOnce(&Arc<Session>) -> Result + Send + 'static,
) -> Value {
    let session = Arc::downgrade(session);
    Value::lazy(move || match session.upgrade() {
        Some(session) if generation < limits::NESTING => get(&session),
        _ => Err(Fault::Fatal("recursive loop: a variable refers to itself".into())),
    })
}

pub fn encode(value: &Value) -> Result<Json> {
    let all = |items: Vec<Value>| items.iter().map(encode).collect::<Result<Vec<_>>>();
    Ok(match value {
        _ if let Some(handle) = value.handle() => json!({"object": handle}),
        Value::Tuple(list) if list.origin == Origin::Group => {
            return Err(Fault::Inexact("a group of groupby is passed to Ansible".into()));
        }
        Value::None => Json::Null,
        Value::Bool(truth) => json!(truth),
        Value::Int(number) => json!(number),
        Value::Float(number) if number.is_finite() => json!(number),
        Value::Str(text) => json!(**text),
        Value::Markup(text) => json!({"markup": **text}),
        Value::List(list) if list.origin == Origin::Range => {
            let items = list.items()?.iter().map(Value::as_int).collect::<Result<Vec<_>>>()?;
            let (first, last) = (items.first().unwrap_or(&0), items.last().unwrap_or(&-1));
            let step = items.get(1).map_or(1, |second| second.saturating_sub(*first));
            json!({"range": [first, last.saturating_add(step.signum()), step]})
        }
        Value::List(list) => all(list.snapshot())?.into(),
        Value::Tuple(list) => json!({"tuple": all(list.snapshot())?}),
        Value::Dict(dict) => {
            let pairs = dict.snapshot().into_iter().map(|(key, value)| all(vec![key.0, value]));
            json!({"dict": pairs.collect::<Result<Vec<_>>>()?})
        }
        Value::Omit => json!({"omit": null}),
        Value::Foreign { handle, .. } => json!({"object": handle}),
        Value::Lazy(_) => encode(&value.clone().force()?)?,
        Value::Marker(marker) if marker.is_undefined() => json!({"undefined": marker.message()}),
        Value::Marker(_) => return Err(Fault::Inexact("a broken value is passed to Ansible".into())),
        _ => return Err(Fault::Inexact("a macro, function or other special value is used as data".into())),
    })
}

/// Converts plain JSON without tags, such as the result of `from_json` or `from_yaml`.
pub fn from_json(json: Json) -> Result {
    Ok(match json {
        Json::Null => Value::None,
        Json::Bool(truth) => truth.into(),
        Json::Number(number) if number.is_f64() => Value::Float(number.as_f64().ok_or(Fault::Declined)?),
        Json::Number(number) => Value::Int(number.as_i64().ok_or(Fault::Declined)?),
        Json::String(text) => text.into(),
        Json::Array(items) => Value::list(items.into_iter().map(from_json).collect::<Result<_>>()?),
        Json::Object(map) => {
            let entries = map.into_iter().map(|(key, value)| Ok((Key(key.into()), from_json(value)?)));
            Value::dict(entries.collect::<Result<_>>()?)
        }
    })
}
