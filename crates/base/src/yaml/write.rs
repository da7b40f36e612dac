//! Writes YAML with a Rust port of libyaml's emitter, which is the emitter that Ansible's `to_yaml` uses.

use libyaml_safer::{Emitter, Encoding, Event, MappingStyle, ScalarStyle, SequenceStyle};
use serde_json::Value;

use super::ODD_BREAKS;
use super::scalar::needs_quotes;

pub struct Layout {
    pub indent: i32,
    /// The column after which long lines are folded. A negative width turns folding off.
    pub width: i32,
    pub explicit_start: bool,
}

/// Writes the events of one node as a document.
pub fn emit(node: Vec<Event>, layout: &Layout) -> Result<String, libyaml_safer::Error> {
    let mut bytes = Vec::new();
    let mut emitter = Emitter::new();
    emitter.set_output_string(&mut bytes);
    emitter.set_unicode(true);
    emitter.set_indent(layout.indent);
    emitter.set_width(layout.width);
    let opening =
        [Event::stream_start(Encoding::Utf8), Event::document_start(None, &[], !layout.explicit_start)];
    let closing = [Event::document_end(true), Event::stream_end()];
    opening.into_iter().chain(node).chain(closing).try_for_each(|event| emitter.emit(event))?;
    drop(emitter);
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Writes `value` as one YAML document that kubectl, PyYAML and our own reader all read back unchanged.
pub fn write(value: &Value) -> String {
    let mut events = Vec::new();
    push_events(value, &mut events);
    // The emitter fails only if the events are out of order. JSON is valid YAML, so it serves as the fallback.
    emit(events, &Layout { indent: 2, width: -1, explicit_start: false })
        .unwrap_or_else(|_| format!("{value}\n"))
}

fn plain(text: &str) -> Event {
    Event::scalar(None, None, text, true, false, ScalarStyle::Plain)
}

fn string(text: &str) -> Event {
    let style = if needs_quotes(text) || text.contains(ODD_BREAKS) {
        ScalarStyle::DoubleQuoted
    } else if text.contains('\n') {
        ScalarStyle::Literal
    } else {
        ScalarStyle::Any
    };
    Event::scalar(None, None, text, true, true, style)
}

fn push_events(value: &Value, events: &mut Vec<Event>) {
    match value {
        Value::String(text) => events.push(string(text)),
        Value::Number(number) if number.is_f64() => {
            // PyYAML reads a number with an exponent as a float only if it has a decimal point and the exponent has a
            // sign.
            let text = number.to_string();
            events.push(plain(&match text.split_once('e') {
                Some((mantissa, exponent)) => {
                    let point = if mantissa.contains('.') { "" } else { ".0" };
                    let sign = if exponent.starts_with(['+', '-']) { "" } else { "+" };
                    format!("{mantissa}{point}e{sign}{exponent}")
                }
                None => text,
            }));
        }
        Value::Array(items) => {
            events.push(Event::sequence_start(None, None, true, SequenceStyle::Block));
            items.iter().for_each(|item| push_events(item, events));
            events.push(Event::sequence_end());
        }
        Value::Object(map) => {
            events.push(Event::mapping_start(None, None, true, MappingStyle::Block));
            for (key, child) in map {
                events.push(string(key));
                push_events(child, events);
            }
            events.push(Event::mapping_end());
        }
        other => events.push(plain(&other.to_string())),
    }
}
