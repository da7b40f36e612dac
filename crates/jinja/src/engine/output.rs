//! Joins what a template, macro or block prints, by Ansible's rules.

use std::sync::Arc;

use crate::OMIT_PLACEHOLDER;
use crate::engine::lines::Lines;
use crate::fault::{Fault, Place, Result};
use crate::python::print;
use crate::session::Session;
use crate::value::{Origin, Value, check_bytes};

#[derive(Default)]
pub struct Output {
    text: String,
    /// The values that are converted to text only at the end, each with its offset in `text`. As in Ansible, their text
    /// includes any changes that the template makes to them after printing them.
    deferred: Vec<(usize, Value, Place)>,
    count: usize,
    first: Option<Value>,
    pub lines: Lines,
}

impl Output {
    /// What has been printed so far, without the deferred values.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn push(&mut self, value: Value, place: &Place, is_literal: bool) -> Result<()> {
        match &value {
            Value::None | Value::Blank => {}
            Value::Str(text) if is_literal => self.lines.add_literal(text, place),
            Value::Str(text) | Value::Markup(text) => self.lines.add_printed(text, place),
            _ => self.lines.add_printed("a word", place),
        }
        match &value {
            Value::None => return Ok(()),
            Value::Str(text) => self.text.push_str(text),
            Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::Markup(_) | Value::Blank => {
                self.text.push_str(&print::text(&value)?);
            }
            Value::Marker(marker) => {
                let place = marker.place.get_or_init(|| place.clone()).clone();
                self.deferred.push((self.text.len(), value.clone(), place));
            }
            _ => self.deferred.push((self.text.len(), value.passed(), place.clone())),
        }
        self.count += 1;
        self.first.get_or_insert_with(|| value.passed());
        check_bytes(self.text.len() + 128 * self.deferred.len())
    }

    /// Returns the joined output. The result is `Value::None` if nothing was printed. If exactly one value was printed,
    /// it is returned with its type instead of as a string.
    pub fn finish(&mut self, session: &Arc<Session>) -> Result {
        if self.count <= 1 {
            return Ok(self.first.take().unwrap_or(Value::None));
        }
        let mut joined = String::with_capacity(self.text.len());
        let mut copied = 0;
        for (offset, value, place) in std::mem::take(&mut self.deferred) {
            joined.push_str(&self.text[copied..offset]);
            copied = offset;
            if matches!(value, Value::Omit) {
                joined.push_str(OMIT_PLACEHOLDER);
                continue;
            }
            match finalize(&value).and_then(|value| print::text_or_ask(&value, session)) {
                Ok(text) => {
                    if text.contains('\n') {
                        self.lines.forget();
                    }
                    joined.push_str(&text);
                }
                Err(Fault::Tripped(marker)) => {
                    marker.place.get_or_init(|| place);
                    return Ok(Value::Marker(marker));
                }
                Err(fault) => return Err(fault),
            }
            check_bytes(joined.len())?;
        }
        joined.push_str(&self.text[copied..]);
        Ok(joined.into())
    }
}

/// Prepares a value for printing as Ansible does: tuples become lists, and items that are `omit` are dropped.
pub fn finalize(value: &Value) -> Result {
    let is_kept = |value: &Value| !matches!(value, Value::Omit);
    match value {
        Value::List(list) if list.origin == Origin::Range => Ok(value.clone()),
        Value::Tuple(list) if list.origin == Origin::Group => {
            Err(Fault::Inexact("a group of groupby is printed".into()))
        }
        Value::List(list) | Value::Tuple(list) => {
            list.items()?.iter().filter(|v| is_kept(v)).map(finalize).collect()
        }
        Value::Dict(dict) => {
            let kept = dict.pairs()?.into_iter().filter(|(_, value)| is_kept(value));
            let entries = kept.map(|(key, value)| Ok((crate::value::Key(key), finalize(&value)?)));
            Ok(Value::dict(entries.collect::<Result<_>>()?))
        }
        Value::Omit => Err(Fault::Inexact("'omit' is printed".into())),
        Value::Foreign { is_mapping: true, .. } => {
            Err(Fault::Inexact("a whole mapping of variables is printed".into()))
        }
        other => other.clone().defined(),
    }
}
