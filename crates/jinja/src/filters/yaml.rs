//! `to_yaml`, `from_yaml` and their variants, with the same results as PyYAML with libyaml.

use std::collections::HashSet;
use std::sync::Arc;

use base::yaml;
use base::yaml::{Dialect, Layout};
use libyaml_safer::{Event, MappingStyle, ScalarStyle, SequenceStyle};

use super::{Call, Table};
use crate::args::Arg;
use crate::fault::{Fault, Result};
use crate::python::{compare, print};
use crate::session::Session;
use crate::value::{Origin, Value};
use crate::wire::from_json;

pub const FILTERS: Table = &[
    ("to_yaml", |call| dump(call, 0, 2, None)),
    ("to_nice_yaml", |call| dump(call, 1, 4, Some(false))),
    ("from_yaml", |call| match load(call)?.as_slice() {
        // A second document is an error even if it is empty.
        _ if call.input.as_str()?.trim_start().contains("\n---") => Err(Fault::Declined),
        [only] => Ok(only.clone()),
        _ => Err(Fault::Declined),
    }),
    ("from_yaml_all", |call| {
        // Our reader drops empty documents, which PyYAML gives as None.
        let (documents, text) = (load(call)?, call.input.as_str()?);
        let written = text.matches("\n---").count() + 1;
        if documents.len() == written { Ok(Value::list(documents)) } else { Err(Fault::Declined) }
    }),
];

fn load(call: &Call) -> Result<Vec<Value>> {
    let text = call.args.none().and(call.input.as_str())?;
    let is_plain = !text.contains(['\u{feff}', '\r']) && !text.contains("\\u");
    let stream = yaml::read(text)
        .ok()
        .filter(|stream| is_plain && !stream.differs_from_pyyaml)
        .ok_or(Fault::Declined)?;
    stream.documents.into_iter().map(from_json).collect()
}

struct Dumper {
    events: Vec<Event>,
    /// PyYAML's `default_flow_style`. `None` means flow style for collections of scalars, and block style for others.
    flow: Option<bool>,
    sort_keys: bool,
    astral: Vec<char>,
    bare_strings: Vec<String>,
}

/// A placeholder for a character above U+FFFF, such as an emoji, and the way the emitter escapes that placeholder.
/// libyaml escapes such characters, but its Rust port does not. The placeholder needs the same quotes, bytes and
/// columns, so the layout is right, and it is replaced with the real escape afterwards.
const STAND_IN: (&str, &str) = ("\u{fffe}\x7f", "\\uFFFE\\x7F");

/// Fails if the value contains a vaulted string, or contains the same list or dict twice. Ansible would write
/// ciphertext or an anchor for those. We cannot, and neither can Ansible if we send it a copy of the value.
fn check_plain(value: &Value, session: &Session, seen: &mut HashSet<*const ()>) -> Result<()> {
    let (identity, parts): (*const (), Vec<Value>) = match value.clone().force()? {
        Value::Str(text) if session.is_vaulted(&text) => {
            return Err(Fault::Inexact("to_yaml meets a vaulted value".into()));
        }
        Value::List(list) | Value::Tuple(list) => (Arc::as_ptr(&list).cast(), list.snapshot()),
        Value::Dict(dict) => (Arc::as_ptr(&dict).cast(), dict.snapshot().into_values().collect()),
        _ => return Ok(()),
    };
    if !seen.insert(identity) {
        return Err(Fault::Inexact("to_yaml meets one value twice, and would write an anchor".into()));
    }
    parts.iter().try_for_each(|part| check_plain(part, session, seen))
}

fn dump(call: &Call, positional: usize, default_indent: usize, default_flow: Option<bool>) -> Result {
    check_plain(call.input, call.session, &mut HashSet::new())?;
    let [indent, width, sort_keys, flow, explicit_start] = call
        .args
        .bind_named(positional, ["indent", "width", "sort_keys", "default_flow_style", "explicit_start"])?;
    let small = |number: Arg, default| {
        i32::try_from(number.0.map_or(Ok(default), Value::as_int)?).map_err(|_| Fault::Declined)
    };
    let layout = Layout {
        indent: small(indent, default_indent as i64)?,
        width: small(width, 80)?,
        explicit_start: explicit_start.flag_or(false)?,
    };
    let flow = if flow.0.is_none() { default_flow } else { flow.optional().map(Value::truth).transpose()? };
    let mut dumper = Dumper {
        events: Vec::new(),
        flow,
        sort_keys: sort_keys.flag_or(true)?,
        astral: Vec::new(),
        bare_strings: Vec::new(),
    };
    dumper.node(call.input)?;
    call.session.printed.lock().bare_strings.extend(dumper.bare_strings);
    let text = yaml::emit(dumper.events, &layout).map_err(|_| Fault::Declined)?;
    if text.matches(STAND_IN.1).count() != dumper.astral.len() {
        return Err(Fault::Declined);
    }
    let escapes = dumper.astral.iter().map(|c| format!("\\U{:08X}", u32::from(*c))).chain([String::new()]);
    Ok(text
        .split(STAND_IN.1)
        .zip(escapes)
        .map(|(piece, escape)| format!("{piece}{escape}"))
        .collect::<String>()
        .into())
}

impl Dumper {
    fn scalar(&mut self, text: &str, may_be_plain: bool) {
        let is_astral = |c: char| c > '\u{ffff}';
        self.astral.extend(text.chars().filter(|c| is_astral(*c)));
        self.events.push(Event::scalar(
            None,
            None,
            &text.replace(is_astral, STAND_IN.0),
            may_be_plain,
            true,
            ScalarStyle::Any,
        ));
    }

    /// Whether a collection with these children goes in flow style.
    fn is_flow(&self, children: &[Value]) -> bool {
        let is_collection =
            |child: &Value| matches!(child, Value::List(_) | Value::Tuple(_) | Value::Dict(_));
        self.flow.unwrap_or_else(|| !children.iter().any(is_collection))
    }

    fn node(&mut self, value: &Value) -> Result<()> {
        match value {
            Value::None => self.scalar("null", true),
            Value::Bool(truth) => self.scalar(&truth.to_string(), true),
            Value::Int(number) => self.scalar(&number.to_string(), true),
            Value::Float(number) if number.is_finite() => {
                let text = print::float(*number);
                self.scalar(&if text.contains('.') { text } else { text.replacen('e', ".0e", 1) }, true);
            }
            Value::Str(text) => {
                if yaml::is_typed_only_in(text, Dialect::Helm) {
                    self.bare_strings.push(text.to_string());
                }
                self.scalar(text, !yaml::is_typed_in_pyyaml(text));
            }
            Value::List(list) | Value::Tuple(list) if list.origin != Origin::Range => {
                let items = list.items()?;
                let is_flow = self.is_flow(&items);
                self.events.push(Event::sequence_start(
                    None,
                    None,
                    true,
                    if is_flow { SequenceStyle::Flow } else { SequenceStyle::Block },
                ));
                items.iter().try_for_each(|item| self.node(item))?;
                self.events.push(Event::sequence_end());
            }
            Value::Dict(dict) => {
                let mut pairs = dict.pairs()?;
                if self.sort_keys {
                    pairs =
                        compare::sort(pairs.into_iter().map(|pair| (pair.0.clone(), pair)).collect(), false)
                            .map_err(|_| Fault::Declined)?;
                }
                let children: Vec<Value> = pairs.into_iter().flat_map(<[Value; 2]>::from).collect();
                let is_flow = self.is_flow(&children);
                self.events.push(Event::mapping_start(
                    None,
                    None,
                    true,
                    if is_flow { MappingStyle::Flow } else { MappingStyle::Block },
                ));
                children.iter().try_for_each(|child| self.node(child))?;
                self.events.push(Event::mapping_end());
            }
            _ => return Err(value.unexpected()),
        }
        Ok(())
    }
}
