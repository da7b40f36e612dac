//! Implements `a.b`, `a[b]` and `a[b:c]`. A missing attribute or item is undefined, and so is any further access on it.

use std::sync::Arc;

use crate::fault::{Cause, Fault, Marker, Result};
use crate::python::methods;
use crate::session::Session;
use crate::value::{Key, Origin, Value};

fn missing(owner: &Value, written: &str) -> Value {
    let whole = written.to_owned();
    Value::Marker(match owner {
        Value::Marker(marker) => match &marker.cause {
            Cause::Missing { whole: stem, missing, owner } if written.starts_with(stem) => {
                Marker::new(Cause::Missing { whole, missing: missing.clone(), owner: owner.clone() })
            }
            _ => marker.clone(),
        },
        _ => Marker::new(Cause::Missing { missing: whole.clone(), whole, owner: Some(owner.clone()) }),
    })
}

/// If Ansible answers that an attribute or item is missing, replaces its marker with ours. Ansible's message names only
/// the last step of the expression, and might quote the value of a computed key.
fn renamed(answer: Value, owner: &Value, written: &str) -> Value {
    match &answer {
        Value::Marker(marker) if marker.is_undefined() && !marker.message().ends_with("' is undefined") => {
            missing(owner, written)
        }
        _ => answer,
    }
}

/// Evaluates `owner.name`. `written` is the whole expression as the template has it, for error messages.
pub fn attribute(owner: &Value, name: &str, written: &str, session: &Arc<Session>) -> Result {
    match owner {
        Value::Foreign { .. } | Value::Markup(_) => {
            Ok(renamed(session.evaluate("this attribute", &format!("_0.{name}"), &[owner])?, owner, written))
        }
        _ if methods::is_python_attribute(owner, name) => Err(uncalled(name)),
        _ => item(owner, &name.into(), written, session),
    }
}

fn uncalled(name: &str) -> Fault {
    Fault::Inexact(format!("'.{name}' is a Python method here; write ['{name}'] to get a key of that name"))
}

pub fn item(owner: &Value, key: &Value, written: &str, session: &Arc<Session>) -> Result {
    let position = |length: usize| {
        let index = key.as_int().ok()?;
        usize::try_from(if index < 0 { index + length as i64 } else { index }).ok()
    };
    let found = match (owner, key) {
        (Value::Marker(_), _) => None,
        (Value::Foreign { .. } | Value::Markup(_), _) | (_, Value::Foreign { .. } | Value::Markup(_)) => {
            return Ok(renamed(session.evaluate("this item", "_0[_1]", &[owner, key])?, owner, written));
        }
        (Value::Dict(dict) | Value::Namespace(dict), _) => dict.get(&Key::new(key)?)?,
        (Value::Tuple(pair), Value::Str(name)) if pair.origin == Origin::Group => ["grouper", "list"]
            .iter()
            .position(|part| *part == &**name)
            .and_then(|index| pair.lock().get(index).cloned()),
        (Value::List(_) | Value::Tuple(_), Value::Marker(_)) => Some(key.clone()),
        (Value::List(list) | Value::Tuple(list), _) => {
            let items = list.lock();
            position(items.len()).and_then(|index| items.get(index).cloned())
        }
        (Value::Str(text), _) => {
            position(text.chars().count()).and_then(|i| text.chars().nth(i)).map(|c| c.to_string().into())
        }
        (Value::Engine(object), Value::Str(name)) => object
            .get_attr(name)
            .ok()
            .filter(|found| !found.is_undefined())
            .map(|found| super::primitives::unwrap(&found)),
        (Value::None | Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::Omit, _) => None,
        _ => return Err(Fault::Declined),
    };
    match (found, key) {
        (Some(found), _) => found.force(),
        (None, Value::Str(name)) if methods::is_python_attribute(owner, name) => Err(uncalled(name)),
        (None, _) => Ok(missing(owner, written)),
    }
}

pub fn slice(owner: &Value, bounds: [Value; 3], session: &Arc<Session>) -> Result {
    let pick = |length: usize| indices(length as i64, &bounds);
    let sliced = match owner {
        Value::Marker(_) => Ok(owner.clone()),
        Value::Str(text) => {
            let chars: Vec<char> = text.chars().collect();
            pick(chars.len())
                .map(|indices| indices.into_iter().map(|index| chars[index]).collect::<String>().into())
        }
        Value::List(list) | Value::Tuple(list) => {
            owner.entangle_parts();
            let items = list.snapshot();
            pick(items.len())
                .map(|indices| indices.into_iter().map(|index| items[index].clone()).collect())
                .map(|items| {
                    if let Value::Tuple(_) = owner {
                        Value::tuple(items)
                    } else {
                        Value::list_from(list.origin, items)
                    }
                })
        }
        _ => Err(Fault::Declined),
    };
    match sliced {
        Err(Fault::Declined) => session
            .evaluate("this slice", "_0[_1:_2:_3]", &[owner, &bounds[0], &bounds[1], &bounds[2]])?
            .defined(),
        other => other,
    }
}

fn indices(length: i64, [start, stop, step]: &[Value; 3]) -> Result<Vec<usize>> {
    let step = if let Value::None = step { 1 } else { step.as_int()? };
    let (lowest, highest) = if step < 0 { (-1, length - 1) } else { (0, length) };
    let clamp = |bound: &Value, default: i64| match bound {
        Value::None => Ok(default),
        _ => {
            bound.as_int().map(|index| if index < 0 { index + length } else { index }.clamp(lowest, highest))
        }
    };
    let stride = step.unsigned_abs() as usize;
    let as_index = |index: i64| index as usize;
    Ok(match step {
        0 => return Err(Fault::Declined),
        1.. => (clamp(start, lowest)?..clamp(stop, highest)?).step_by(stride).map(as_index).collect(),
        _ => {
            (clamp(stop, lowest)? + 1..=clamp(start, highest)?).rev().step_by(stride).map(as_index).collect()
        }
    })
}
