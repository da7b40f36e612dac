//! Conversions to numbers and booleans.

use super::{Call, Table};
use crate::fault::{Fault, Result};
use crate::python::strings;
use crate::value::Value;

pub const FILTERS: Table = &[
    ("int", int),
    ("float", |call| {
        let [default] = call.args.bind(["default"])?;
        Ok(number(call.input)?.map_or_else(|| default.value_or(Value::Float(0.0)), Value::Float))
    }),
    ("bool", |call| {
        call.args.none().and(call.input.type_name())?;
        Ok(match call.input {
            Value::Str(text) => matches!(text.to_lowercase().as_str(), "yes" | "on" | "true" | "1"),
            other => other.as_float().is_ok_and(|number| number == 1.0),
        }
        .into())
    }),
    ("abs", |call| match call.args.none().map(|()| call.input)? {
        Value::Float(number) => Ok(Value::Float(number.abs())),
        other => other.as_int()?.checked_abs().map(Value::Int).ok_or(Fault::Declined),
    }),
    ("round", round),
];

/// Converts a value as Python's `float()` does. Returns `None` where Python would raise an exception.
fn number(value: &Value) -> Result<Option<f64>> {
    match value {
        Value::Str(text) => {
            let text = strings::ascii(text)?.trim_matches(strings::is_space);
            let parsed = text.replace('_', "").parse::<f64>().ok();
            if parsed.is_some_and(|number| !number.is_finite() || text.contains('_')) {
                Err(Fault::Declined)
            } else {
                Ok(parsed)
            }
        }
        Value::None | Value::List(_) | Value::Tuple(_) | Value::Dict(_) => Ok(None),
        other => other.as_float().map(Some),
    }
}

fn int(call: &Call) -> Result {
    let [default] = call.args.bind(["default"])?;
    let exact = call.input.as_int().ok().or_else(|| call.input.as_str().ok()?.parse().ok());
    match (exact, number(call.input)) {
        (Some(exact), _) => Ok(Value::Int(exact)),
        (None, Ok(Some(number))) if number.abs() < 1e15 => Ok(Value::Int(number as i64)),
        (None, Ok(None)) => Ok(default.value_or(Value::Int(0))),
        _ => Err(Fault::Declined),
    }
}

fn round(call: &Call) -> Result {
    let [precision, method] = call.args.bind(["precision", "method"])?;
    let digits = Some(precision.count_or(0)?).filter(|digits| *digits <= 9).ok_or(Fault::Declined)?;
    let number = Some(call.input.as_float()?)
        .filter(|number| number.abs() < 1e6 || digits == 0)
        .ok_or(Fault::Declined)?;
    let scale = f64::from(10_u32.pow(digits as u32));
    Ok(match (method.str_or("common")?, call.input) {
        // Formatting rounds the exact decimal value, half to even, as Python does.
        ("common", Value::Float(_)) => {
            Value::Float(format!("{number:.digits$}").parse().map_err(|_| Fault::Declined)?)
        }
        ("common", whole) => Value::Int(whole.as_int()?),
        // Python's `ceil` and `floor` return an integer, which has no negative zero. Adding 0.0 turns -0.0 into 0.0.
        ("ceil", _) => Value::Float((number * scale).ceil() / scale + 0.0),
        ("floor", _) => Value::Float((number * scale).floor() / scale + 0.0),
        _ => return Err(Fault::Declined),
    })
}
