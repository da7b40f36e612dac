//! Decides whether a plain (unquoted) YAML scalar is a null, a boolean, a number or a string.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::Dialect;

macro_rules! pattern {
    ($name:ident, $($part:literal),+) => {
        static $name: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(concat!("^(?:", $($part,)+ ")$")).expect("a valid pattern"));
    };
}

pattern!(INTEGER, "[-+]?(?:0b[01_]+|0[0-7_]*|[1-9][0-9_]*|0x[0-9a-fA-F_]+)");
pattern!(FLOAT, r"(?:[-+]?[0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)(?:[eE][-+][0-9]+)?");
// PyYAML reads these as strings, but Go and Python print numbers in these forms, so we read them as numbers.
pattern!(PRINTED_NUMBER, "[-+]?(?:0o[0-7]+|[0-9]+[eE][-+][0-9]+)");
// PyYAML gives these a type, but we read them as strings: base-60 numbers, timestamps, infinities and NaN.
pattern!(
    PYYAML_ONLY,
    r"[-+]?[1-9][0-9_]*(?::[0-5]?[0-9])+|[-+]?[0-9][0-9_]*(?::[0-5]?[0-9])+\.[0-9_]*",
    r"|[0-9]{4}-[0-9]{2}-[0-9]{2}",
    r"|[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}(?:[Tt]|[ \t]+)[0-9]{1,2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]*)?",
    r"(?:[ \t]*(?:Z|[-+][0-9]{1,2}(?::[0-9]{2})?))?",
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)"
);

fn word(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Some(true.into()),
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Some(false.into()),
        _ => None,
    }
}

/// Whether `text` has only characters that occur in numbers and timestamps. This quick check saves running the regular
/// expressions on most scalars.
fn is_numeric_in_shape(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
        && text.chars().all(|c| c.is_ascii_hexdigit() || "+-._: \txXoOtTzZiInN".contains(c))
}

fn integer(text: &str) -> Option<Value> {
    let digits = text.trim_start_matches(['+', '-']).replace('_', "");
    let (radix, digits) = match digits.split_at_checked(2) {
        Some(("0b", rest)) => (2, rest),
        Some(("0o", rest)) => (8, rest),
        Some(("0x", rest)) => (16, rest),
        _ if digits.starts_with('0') => (8, &*digits),
        _ => (10, &*digits),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    if text.starts_with('-') {
        i64::try_from(-i128::from(magnitude)).ok().map(Value::from)
    } else {
        Some(magnitude.into())
    }
}

pub fn float(text: &str) -> Option<Value> {
    serde_json::Number::from_f64(text.replace('_', "").parse().ok()?).map(Value::Number)
}

/// The null, boolean or number that a plain scalar stands for, or `None` if it is a string.
pub fn resolve(text: &str) -> Option<Value> {
    if !is_numeric_in_shape(text) {
        word(text)
    } else if text.bytes().all(|byte| byte.is_ascii_digit()) || INTEGER.is_match(text) {
        integer(text)
    } else if FLOAT.is_match(text) {
        float(text)
    } else if PRINTED_NUMBER.is_match(text) {
        if text.contains('o') { integer(text) } else { float(text) }
    } else {
        None
    }
}

/// Like [`resolve`], by the rules of `dialect`.
pub fn resolve_in(text: &str, dialect: Dialect) -> Option<Value> {
    match dialect {
        Dialect::Manifest => resolve(text),
        Dialect::Helm => resolve(text).or_else(|| resolve_as_go_alone(text)),
        Dialect::Variables if is_typed_in_pyyaml(text) => resolve(text).or_else(|| base_60(text)),
        Dialect::Variables => None,
    }
}

/// Whether `dialect` gives a type to a plain scalar that PyYAML reads, and therefore writes, as a string.
pub fn is_typed_only_in(text: &str, dialect: Dialect) -> bool {
    resolve_in(text, dialect).is_some() && !is_typed_in_pyyaml(text)
}

/// Reads a number such as `22:22`, which is 1342 to PyYAML.
fn base_60(text: &str) -> Option<Value> {
    let digits = text.trim_start_matches(['+', '-']).replace('_', "");
    let mut parts = digits.split(':').map(|part| part.parse::<f64>().ok());
    let magnitude =
        parts.try_fold(0.0, |sum, part| Some(sum * 60.0 + part?)).filter(|_| text.contains(':'))?;
    let number = if text.starts_with('-') { -magnitude } else { magnitude };
    Some(if text.contains('.') { number.into() } else { (number as i64).into() })
}

/// Whether PyYAML makes a time, an infinity or NaN of this scalar. JSON has none of those. A date is not among them,
/// since it prints as it is written.
pub fn needs_python(text: &str) -> bool {
    let is_date = text.len() == "2000-01-01".len() && !text.contains(':');
    is_numeric_in_shape(text) && PYYAML_ONLY.is_match(text) && !is_date
}

/// Resolves the scalars that [`resolve`] leaves as strings but Go's YAML parser does not, such as `y` and `1e3`.
fn resolve_as_go_alone(text: &str) -> Option<Value> {
    match text {
        "y" | "Y" => Some(true.into()),
        "n" | "N" => Some(false.into()),
        _ => float(text).filter(|_| is_numeric_in_shape(text)),
    }
}

/// Whether PyYAML reads this plain scalar as anything but a string.
pub fn is_typed_in_pyyaml(text: &str) -> bool {
    word(text).is_some()
        || text.parse::<u64>().is_ok_and(|number| number.to_string() == text)
        || matches!(text, "=" | "<<" | "!" | "&" | "*")
        || is_numeric_in_shape(text) && [&INTEGER, &FLOAT, &PYYAML_ONLY].iter().any(|re| re.is_match(text))
}

/// Whether PyYAML, kubectl or we might read this plain scalar as anything but a string.
pub fn needs_quotes(text: &str) -> bool {
    word(text).is_some() || matches!(text, "=" | "<<" | "y" | "Y" | "n" | "N") || is_numeric_in_shape(text)
}
