//! Writes JSON that is byte for byte the same as the output of Python's `json.dumps`.

use base::json;

use super::{compare, print};
use crate::fault::{Fault, Result};
use crate::value::{Origin, Value, check_bytes};

pub struct Style {
    pub indent: Option<usize>,
    pub sort_keys: bool,
    pub ascii: bool,
    pub item_separator: String,
    pub key_separator: String,
}

impl Default for Style {
    fn default() -> Self {
        Self {
            indent: None,
            sort_keys: false,
            ascii: true,
            item_separator: ", ".into(),
            key_separator: ": ".into(),
        }
    }
}

pub fn dumps(value: &Value, style: &Style) -> Result<String> {
    let mut out = String::new();
    write(value, style, 0, &mut out).map(|()| out)
}

fn write(value: &Value, style: &Style, depth: usize, out: &mut String) -> Result<()> {
    match value {
        Value::None => *out += "null",
        Value::Bool(truth) => *out += &truth.to_string(),
        Value::Int(number) => *out += &number.to_string(),
        Value::Float(number) if number.is_finite() => *out += &print::float(*number),
        Value::Str(text) => {
            *out += &json::escape(&serde_json::Value::from(&**text).to_string(), |c| style.ascii && c > '~')
        }
        Value::List(list) | Value::Tuple(list) if list.origin != Origin::Range => {
            write_members(
                list.items()?.into_iter().map(|item| (None, item)).collect(),
                "[]",
                style,
                depth,
                out,
            )?;
        }
        Value::Dict(dict) => {
            let mut members = Vec::new();
            for (key, item) in dict.pairs()? {
                let key = match key {
                    Value::Str(_) => key,
                    Value::Tuple(_) => return Err(Fault::Declined),
                    _ if style.sort_keys => return Err(Fault::Declined),
                    scalar => dumps(&scalar, style)?.into(),
                };
                members.push((key.clone(), (Some(key), item)));
            }
            let members = if style.sort_keys {
                compare::sort(members, false)?
            } else {
                members.into_iter().map(|(_, m)| m).collect()
            };
            write_members(members, "{}", style, depth, out)?;
        }
        _ => return Err(value.unexpected()),
    }
    check_bytes(out.len())
}

fn write_members(
    members: Vec<(Option<Value>, Value)>,
    brackets: &str,
    style: &Style,
    depth: usize,
    out: &mut String,
) -> Result<()> {
    let new_line = |depth: usize| {
        style.indent.map(|indent| format!("\n{}", " ".repeat(indent * depth))).unwrap_or_default()
    };
    *out += &brackets[..1];
    for (index, (key, item)) in members.iter().enumerate() {
        *out += if index > 0 { &style.item_separator } else { "" };
        *out += &new_line(depth + 1);
        if let Some(key) = key {
            write(key, style, depth, out)?;
            *out += &style.key_separator;
        }
        write(item, style, depth + 1, out)?;
    }
    if !members.is_empty() {
        *out += &new_line(depth);
    }
    *out += &brackets[1..];
    Ok(())
}
