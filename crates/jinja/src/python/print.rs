//! Python's `str()` and `repr()`.

use std::sync::Arc;

use crate::fault::{Fault, Result};
use crate::session::Session;
use crate::value::{Origin, Value, check_bytes};

pub fn text(value: &Value) -> Result<String> {
    match value {
        Value::Str(text) | Value::Markup(text) => Ok(text.to_string()),
        Value::Blank => Ok(String::new()),
        other => repr(other),
    }
}

/// Like [`text`], but declines Markup. It is for filters that join pieces of their input, which Markup would escape.
pub fn unmarked_text(value: &Value) -> Result<String> {
    if let Value::Markup(_) = value { Err(Fault::Declined) } else { text(value) }
}

pub fn text_or_ask(value: &Value, session: &Arc<Session>) -> Result<String> {
    match text(value) {
        Err(Fault::Declined) => text(&session.evaluate("printing this value", "_0 | string", &[value])?),
        other => other,
    }
}

pub fn repr(value: &Value) -> Result<String> {
    let mut out = String::new();
    write(value, &mut out).map(|()| out)
}

fn write(value: &Value, out: &mut String) -> Result<()> {
    match value {
        Value::None => *out += "None",
        Value::Bool(truth) => *out += if *truth { "True" } else { "False" },
        Value::Int(number) => *out += &number.to_string(),
        Value::Float(number) => *out += &float(*number),
        Value::Str(text) => write_quoted(text, out)?,
        Value::List(list) if list.origin == Origin::Range => {
            return Err(Fault::Inexact("a range is printed".into()));
        }
        Value::Tuple(list) if list.origin == Origin::Group => return Err(Fault::Declined),
        Value::List(list) | Value::Tuple(list) => {
            let items = list.items()?;
            let (open, close) = match value {
                Value::Tuple(_) if items.len() == 1 => ("(", ",)"),
                Value::Tuple(_) => ("(", ")"),
                _ => ("[", "]"),
            };
            *out += open;
            for (index, item) in items.iter().enumerate() {
                *out += if index > 0 { ", " } else { "" };
                write(item, out)?;
            }
            *out += close;
        }
        Value::Dict(dict) => {
            *out += "{";
            for (index, (key, item)) in dict.pairs()?.iter().enumerate() {
                *out += if index > 0 { ", " } else { "" };
                write(key, out)?;
                *out += ": ";
                write(item, out)?;
            }
            *out += "}";
        }
        _ => return Err(value.unexpected()),
    }
    check_bytes(out.len())
}

/// Formats a float as Python's `repr()` does: the shortest text that reads back as `number`, with an exponent if its
/// magnitude is below 1e-4 or at least 1e16.
pub fn float(number: f64) -> String {
    let shortest = format!("{number:?}").to_lowercase();
    match shortest.split_once('e') {
        Some((mantissa, exponent)) => {
            format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or_default())
        }
        None => shortest,
    }
}

fn write_quoted(text: &str, out: &mut String) -> Result<()> {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    out.push(quote);
    for c in text.chars() {
        match c {
            '\n' => *out += "\\n",
            '\r' => *out += "\\r",
            '\t' => *out += "\\t",
            _ if c == quote || c == '\\' => out.extend(['\\', c]),
            '\0'..='\x1f' | '\x7f'..='\u{a0}' | '\u{ad}' => *out += &format!("\\x{:02x}", u32::from(c)),
            // These ranges are printable in every version of Python. Other characters need Python's Unicode tables.
            ' '..='\u{377}'
            | '\u{400}'..='\u{52f}'
            | '\u{2010}'..='\u{2027}'
            | '\u{20a0}'..='\u{20bf}'
            | '\u{2190}'..='\u{2426}'
            | '\u{2460}'..='\u{2b73}'
            | '\u{3041}'..='\u{3096}'
            | '\u{3099}'..='\u{30ff}'
            | '\u{4e00}'..='\u{9fef}'
            | '\u{ac00}'..='\u{d7a3}'
            | '\u{1f300}'..='\u{1f6d4}' => out.push(c),
            _ => return Err(Fault::Declined),
        }
    }
    out.push(quote);
    Ok(())
}
