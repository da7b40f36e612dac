//! Arithmetic, comparison and the other operators.

use std::sync::Arc;

use super::{compare, format, print};
use crate::fault::{Fault, Result};
use crate::session::Session;
use crate::value::{Origin, Value, check_bytes, check_items};

pub fn truth(value: &Value, session: &Arc<Session>) -> Result<bool> {
    match value.truth() {
        Err(Fault::Declined) => session.evaluate("this condition", "not not _0", &[value])?.truth(),
        other => other,
    }
}

pub fn negate(value: &Value, session: &Arc<Session>) -> Result {
    match (value, value.as_int().map(i64::checked_neg)) {
        (Value::Float(number), _) => Ok(Value::Float(-number)),
        (_, Ok(Some(negated))) => Ok(Value::Int(negated)),
        _ => session.evaluate("this negation", "-_0", &[&value.clone().defined()?])?.defined(),
    }
}

pub fn apply(symbol: &str, left: &Value, right: &Value, session: &Arc<Session>) -> Result {
    if symbol == "~" {
        let text = |value: &Value| match value {
            Value::Str(text) => Ok(text.clone()),
            other => print::text_or_ask(other, session).map(Arc::from),
        };
        return concatenate(&text(left)?, &text(right)?);
    }
    match native(symbol, left, right) {
        Err(Fault::Declined) => {
            let what = format!("'{symbol}' on these operands");
            session.evaluate(&what, &format!("_0 {symbol} _1"), &[left, right])?.defined()
        }
        other => other,
    }
}

pub fn native(symbol: &str, left: &Value, right: &Value) -> Result {
    let truth = match symbol {
        "==" => compare::equal(left, right)?,
        "!=" => !compare::equal(left, right)?,
        "<" => compare::order(left, right)?.is_lt(),
        "<=" => compare::order(left, right)?.is_le(),
        ">" => compare::order(left, right)?.is_gt(),
        ">=" => compare::order(left, right)?.is_ge(),
        "in" => compare::contains(right, left)?,
        "not in" => !compare::contains(right, left)?,
        _ => return arithmetic(symbol, left, right),
    };
    Ok(truth.into())
}

fn arithmetic(symbol: &str, left: &Value, right: &Value) -> Result {
    // Python's `%` treats an undefined value as a mapping, and a format string is allowed to ignore a mapping.
    if matches!((symbol, left, right), ("%", Value::Str(pattern), Value::Marker(_)) if !pattern.contains('%'))
    {
        return Ok(left.clone());
    }
    let types = (left.type_name()?, right.type_name()?);
    let is_whole = |name| matches!(name, "int" | "bool");
    let is_number = |name| is_whole(name) || name == "float";
    match (symbol, left, right) {
        _ if is_whole(types.0) && is_whole(types.1) && symbol != "/" => {
            integers(symbol, left.as_int()?, right.as_int()?)
        }
        _ if is_number(types.0) && is_number(types.1) => floats(symbol, left.as_float()?, right.as_float()?),
        ("%", Value::Str(pattern), _) => format::percent(pattern, right).map(Value::from),
        ("+", Value::Str(a), Value::Str(b)) => concatenate(a, b),
        ("+", Value::Tuple(a), Value::Tuple(b)) => Ok(Value::tuple([a.snapshot(), b.snapshot()].concat())),
        ("+", Value::List(a), Value::List(b)) if types == ("list", "list") => {
            [left, right].iter().for_each(|operand| operand.entangle_parts());
            let origin = if a.origin == b.origin { a.origin } else { Origin::Managed };
            let mut items = a.snapshot();
            items.extend(b.snapshot());
            Ok(Value::list_from(origin, items))
        }
        ("*", Value::Str(_) | Value::List(_) | Value::Tuple(_), _) if is_whole(types.1) => {
            repeat(left, right.as_int()?)
        }
        ("*", _, Value::Str(_) | Value::List(_) | Value::Tuple(_)) if is_whole(types.0) => {
            repeat(right, left.as_int()?)
        }
        _ => Err(Fault::error(format!(
            "unsupported operand types for {symbol}: '{}' and '{}'",
            types.0, types.1
        ))),
    }
}

fn concatenate(left: &str, right: &str) -> Result {
    check_bytes(left.len() + right.len()).map(|()| [left, right].concat().into())
}

fn repeat(sequence: &Value, times: i64) -> Result {
    let times = usize::try_from(times).unwrap_or(0);
    match sequence {
        Value::Str(text) => check_bytes(text.len().saturating_mul(times)).map(|()| text.repeat(times).into()),
        Value::List(list) | Value::Tuple(list) if list.origin != Origin::Range => {
            sequence.entangle_parts();
            let items = list.snapshot();
            let length = items.len().saturating_mul(times);
            check_items(length)?;
            let items = items.iter().cycle().take(length).cloned().collect();
            Ok(if let Value::Tuple(_) = sequence {
                Value::tuple(items)
            } else {
                Value::list_from(list.origin, items)
            })
        }
        _ => Err(Fault::Declined),
    }
}

fn by_zero() -> Fault {
    Fault::error("division by zero")
}

fn integers(symbol: &str, a: i64, b: i64) -> Result {
    // Python's remainder takes the sign of the divisor.
    let remainder = || a.checked_rem(b).map(|r| if r != 0 && (r < 0) != (b < 0) { r + b } else { r });
    let result = match symbol {
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        "//" | "%" if b == 0 => return Err(by_zero()),
        "//" => remainder().and_then(|r| a.checked_sub(r)?.checked_div(b)),
        "%" => remainder(),
        _ if b > 100_000 && a.unsigned_abs() > 1 => return Err(Fault::Fatal("a power is too large".into())),
        _ => u32::try_from(b).ok().and_then(|exponent| a.checked_pow(exponent)),
    };
    result.map(Value::Int).ok_or(Fault::Declined)
}

fn floats(symbol: &str, a: f64, b: f64) -> Result {
    let result = match symbol {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" | "//" | "%" if b == 0.0 => return Err(by_zero()),
        "/" => a / b,
        "%" if a > 0.0 && b > 0.0 => a % b,
        "//" if a > 0.0 && b > 0.0 && a / b < 1e15 => ((a - a % b) / b).round(),
        _ => return Err(Fault::Declined),
    };
    if result.is_finite() { Ok(Value::Float(result)) } else { Err(Fault::Declined) }
}
