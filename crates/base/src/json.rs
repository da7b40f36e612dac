//! JSON parsing and escaping for the cases where serde_json's nesting limit or choice of escapes does not fit.

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::Value;

use crate::limits;

/// Parses JSON that may be nested deeper than serde_json's limit of 128 levels. It accepts four times
/// [`limits::NESTING`], which leaves room for the levels that a message wraps around a value.
pub fn parse(bytes: &[u8]) -> Result<Value> {
    serde_json::from_slice(bytes).or_else(|_| parse_deep(bytes))
}

fn parse_deep(bytes: &[u8]) -> Result<Value> {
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

/// Replaces the characters that `must_escape` selects with `\uXXXX` escapes. It must select only characters that cannot
/// occur outside of a JSON string.
pub fn escape(json: &str, must_escape: impl Fn(char) -> bool) -> String {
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
