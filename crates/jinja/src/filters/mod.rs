//! The filters and tests that are implemented in Rust. Ansible evaluates all others, and any call that these decline.

mod dicts;
mod encodings;
mod lists;
mod numbers;
mod patterns;
mod selections;
mod tests;
mod text;
mod yaml;

use std::sync::Arc;

use crate::args::Args;
use crate::fault::{Fault, Result};
use crate::session::Session;
use crate::value::Value;

/// One use of a filter or test.
pub struct Call<'a> {
    pub input: &'a Value,
    pub args: &'a Args,
    pub session: &'a Arc<Session>,
}

type Table = &'static [(&'static str, fn(&Call) -> Result)];

const FILTERS: [Table; 9] = [
    CHOICES,
    text::FILTERS,
    lists::FILTERS,
    selections::FILTERS,
    dicts::FILTERS,
    encodings::FILTERS,
    numbers::FILTERS,
    patterns::FILTERS,
    yaml::FILTERS,
];

const TESTS: [Table; 2] = [tests::TESTS, patterns::TESTS];

/// The filters and tests that are called with undefined values. All others return the undefined value as their result.
const SEE_UNDEFINED: [&str; 6] = ["default", "d", "mandatory", "ternary", "defined", "undefined"];

/// The test that checks whether a value came from the Vault. A value that we send back to Ansible has lost that
/// information, so Ansible must render any template that uses this test.
const BY_ORIGIN: &str = "vault_encrypted";

const CHOICES: Table = &[
    ("default", default),
    ("d", default),
    ("mandatory", |call| match (call.input, call.args.bind(["msg"])?[0].optional()) {
        (Value::Marker(marker), Some(message)) if marker.is_undefined() => {
            Err(Fault::error(message.as_str()?))
        }
        (Value::Marker(marker), None) if marker.is_undefined() => {
            Err(Fault::error(format!("a mandatory variable is not defined: {}", marker.message())))
        }
        (input, _) => Ok(input.clone()),
    }),
    ("ternary", |call| {
        let [then, otherwise, if_none] = call.args.bind(["true_val", "false_val", "none_val"])?;
        let (then, otherwise) = (then.required()?, otherwise.required()?);
        Ok(match (call.input, if_none.optional()) {
            (Value::None, Some(if_none)) => if_none,
            (input, _) if input.truth()? => then,
            _ => otherwise,
        }
        .clone())
    }),
    ("type_debug", |call| call.args.none().and(call.input.type_name()).map(Value::from)),
];

fn default(call: &Call) -> Result {
    let [fallback, boolean] = call.args.bind(["default_value", "boolean"])?;
    let Value::Bool(also_if_false) = boolean.value_or(false.into()) else { return Err(Fault::Declined) };
    let is_undefined = matches!(call.input, Value::Marker(marker) if marker.is_undefined());
    Ok(if is_undefined || also_if_false && !call.input.truth()? {
        fallback.value_or("".into())
    } else {
        call.input.clone()
    })
}

pub fn filter(name: &str, input: &Value, args: &Args, session: &Arc<Session>) -> Result {
    dispatch(&FILTERS, ("filter", "|"), name, &Call { input, args, session })
}

pub fn test(name: &str, input: &Value, args: &Args, session: &Arc<Session>) -> Result {
    dispatch(&TESTS, ("test", "is"), tests::spelt_out(name), &Call { input, args, session })
}

/// Whether a filter or test is implemented in Rust. `kind` is `filter` or `test`.
pub fn is_native(kind: &str, name: &str) -> bool {
    let name = name.strip_prefix("ansible.builtin.").unwrap_or(name);
    let (tables, name) =
        if kind == "test" { (&TESTS[..], tests::spelt_out(name)) } else { (&FILTERS[..], name) };
    tables.iter().copied().flatten().any(|(known, _)| *known == name)
}

/// Whether every use of this filter or test goes to Ansible.
fn is_ansibles(kind: &str, name: &str, session: &Session) -> bool {
    is_name(name) && !name.ends_with(BY_ORIGIN) && (is_custom(name, session) || !is_native(kind, name))
}

fn is_custom(name: &str, session: &Session) -> bool {
    session.scope.custom_plugins.iter().any(|custom| custom == name)
}

fn is_name(name: &str) -> bool {
    let is_word =
        |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    name.split('.').all(is_word)
}

fn dispatch(tables: &[Table], (kind, operator): (&str, &str), name: &str, call: &Call) -> Result {
    let short = name.strip_prefix("ansible.builtin.").unwrap_or(name);
    let native = tables.iter().copied().flatten().find(|(known, _)| *known == short);
    let native = native.filter(|_| !is_custom(name, call.session));
    let operands = || std::iter::once(call.input).chain(call.args.values());
    let outcome = match native {
        Some((_, function)) if SEE_UNDEFINED.contains(&short) => function(call),
        Some(_) if operands().any(|operand| matches!(operand, Value::Foreign { .. })) => Err(Fault::Declined),
        Some(_) if short == "type_debug" && matches!(call.input, Value::Marker(_)) => Err(Fault::Declined),
        Some((_, function)) => first_marker(operands()).and_then(|()| function(call)),
        None if short == BY_ORIGIN => Err(Fault::Inexact("a value is tested for its origin".into())),
        None => Err(Fault::Declined),
    };
    deferred(match outcome {
        // `map` and `select` can take the name from data. It is inserted into an expression for Ansible, so it must be
        // a plain name.
        Err(Fault::Declined) if !is_name(name) => {
            Err(Fault::error(format!("the name of a {kind} is not valid")))
        }
        Err(Fault::Declined) => {
            let what = format!("{}the {kind} '{name}'", if native.is_some() { "this use of " } else { "" });
            let answer =
                call.session.delegate(&what, &format!("_0 {operator} {name}"), call.input, call.args)?;
            // Prefer our own marker, because it has the full name of what is undefined.
            match (&answer, first_marker(operands())) {
                (Value::Marker(marker), Err(fault)) if marker.is_undefined() => Err(fault),
                _ => Ok(answer),
            }
        }
        other => other,
    })
}

pub fn first_marker<'a>(values: impl IntoIterator<Item = &'a Value>) -> Result<()> {
    values
        .into_iter()
        .find(|value| matches!(value, Value::Marker(_)))
        .map_or(Ok(()), |marker| Err(marker.unexpected()))
}

/// Turns a tripped marker into the call's result, so that a later `default` filter can still catch it.
pub fn deferred(outcome: Result) -> Result {
    match outcome {
        Err(Fault::Tripped(marker)) => Ok(Value::Marker(marker)),
        other => other,
    }
}
