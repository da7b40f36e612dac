//! Jinja's and Ansible's tests, such as `defined` in `x is defined`.

use super::{Call, Table};
use crate::fault::{Fault, Result};
use crate::python::{compare, operators, print, strings};
use crate::value::Value;

pub const TESTS: Table = &[
    ("defined", |call| is_defined(call, true)),
    ("undefined", |call| is_defined(call, false)),
    ("none", |call| has_type(call, &["NoneType"])),
    ("string", |call| has_type(call, &["str"])),
    ("boolean", |call| has_type(call, &["bool"])),
    ("integer", |call| has_type(call, &["int"])),
    ("float", |call| has_type(call, &["float"])),
    ("number", |call| has_type(call, &["bool", "int", "float"])),
    ("mapping", |call| has_type(call, &["dict"])),
    ("sequence", |call| has_type(call, &["str", "list", "tuple", "range", "dict"])),
    ("iterable", |call| has_type(call, &["str", "list", "tuple", "range", "dict"])),
    ("true", |call| call.args.none().map(|()| matches!(call.input, Value::Bool(true)).into())),
    ("false", |call| call.args.none().map(|()| matches!(call.input, Value::Bool(false)).into())),
    ("sameas", |call| match call.args.one()? {
        Value::Bool(expected) => Ok(matches!(call.input, Value::Bool(truth) if truth == expected).into()),
        Value::None => Ok(matches!(call.input, Value::None).into()),
        _ => Err(Fault::Inexact("'sameas' compares identities".into())),
    }),
    ("truthy", |call| call.args.none().and(call.input.truth()).map(Value::from)),
    ("falsy", |call| call.args.none().and(call.input.truth()).map(|truth| (!truth).into())),
    ("even", |call| call.args.none().and(call.input.as_int()).map(|number| (number % 2 == 0).into())),
    ("odd", |call| call.args.none().and(call.input.as_int()).map(|number| (number % 2 != 0).into())),
    ("divisibleby", |call| {
        let remainder =
            call.input.as_int()?.checked_rem(call.args.one()?.as_int()?).ok_or(Fault::Declined)?;
        Ok((remainder == 0).into())
    }),
    ("eq", |call| by_operator(call, "==")),
    ("ne", |call| by_operator(call, "!=")),
    ("lt", |call| by_operator(call, "<")),
    ("le", |call| by_operator(call, "<=")),
    ("gt", |call| by_operator(call, ">")),
    ("ge", |call| by_operator(call, ">=")),
    ("in", |call| by_operator(call, "in")),
    ("contains", |call| operators::native("in", call.args.one()?, call.input)),
    ("any", |call| truths(call).map(|truths| truths.contains(&true).into())),
    ("all", |call| truths(call).map(|truths| (!truths.contains(&false)).into())),
    ("version", version),
    ("version_compare", version),
];

/// The name of the test that a symbol or alias stands for.
pub fn spelt_out(name: &str) -> &str {
    match name {
        "==" | "equalto" => "eq",
        "!=" => "ne",
        "<" | "lessthan" => "lt",
        "<=" => "le",
        ">" | "greaterthan" => "gt",
        ">=" => "ge",
        other => other,
    }
}

fn is_defined(call: &Call, wanted: bool) -> Result {
    match call.args.none().map(|()| call.input)? {
        Value::Marker(marker) if !marker.is_undefined() => Ok(call.input.clone()),
        Value::Marker(_) | Value::Blank => Ok((!wanted).into()),
        _ => Ok(wanted.into()),
    }
}

fn has_type(call: &Call, names: &[&str]) -> Result {
    Ok(names.contains(&call.args.none().and(call.input.type_name())?).into())
}

fn by_operator(call: &Call, symbol: &str) -> Result {
    operators::native(symbol, call.input, call.args.one()?)
}

fn truths(call: &Call) -> Result<Vec<bool>> {
    call.args.none()?;
    call.input.iterate()?.iter().map(|item| item.truth().map_err(|_| Fault::Declined)).collect()
}

/// Splits a version as Ansible's `LooseVersion` does: into runs of digits, of lower-case letters and of other
/// characters. The dots are dropped.
fn components(version: &Value) -> Result {
    let text = print::text(version)?;
    let class = |c: &u8| (c.is_ascii_digit(), c.is_ascii_lowercase(), *c == b'.');
    let component = |run: &[u8]| match (String::from_utf8_lossy(run), run[0].is_ascii_digit()) {
        (digits, true) => digits.parse().map(Value::Int).map_err(|_| Fault::Declined),
        (text, false) => Ok(Value::from(&*text)),
    };
    if !version.truth()? {
        return Err(Fault::Declined);
    }
    strings::ascii(&text)?
        .as_bytes()
        .chunk_by(|a, b| class(a) == class(b))
        .filter(|run| run[0] != b'.')
        .map(component)
        .collect()
}

fn version(call: &Call) -> Result {
    let [other, operator] = call.args.bind(["version", "operator"])?;
    let order = compare::order(&components(call.input)?, &components(other.required()?)?)
        .map_err(|_| Fault::Declined)?;
    Ok(match operator.str_or("eq")? {
        "==" | "=" | "eq" => order.is_eq(),
        "!=" | "<>" | "ne" => order.is_ne(),
        "<" | "lt" => order.is_lt(),
        "<=" | "le" => order.is_le(),
        ">" | "gt" => order.is_gt(),
        ">=" | "ge" => order.is_ge(),
        _ => return Err(Fault::Declined),
    }
    .into())
}
