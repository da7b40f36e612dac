//! `map`, `select` and their kin, which apply other filters and tests.

use super::{Call, Table};
use crate::render::args::{Arg, Args};
use crate::render::engine::item;
use crate::render::fault::{Fault, Result};
use crate::render::python::operators::truth;
use crate::render::value::Value;

pub const FILTERS: Table = &[
    ("map", map),
    ("select", |call| select(call, call.args, Arg(None), true)),
    ("reject", |call| select(call, call.args, Arg(None), false)),
    ("selectattr", |call| {
        call.args.split_first().and_then(|(name, args)| select(call, &args, Arg(Some(name)), true))
    }),
    ("rejectattr", |call| {
        call.args.split_first().and_then(|(name, args)| select(call, &args, Arg(Some(name)), false))
    }),
    ("extract", |call| {
        let [container, more] = call.args.bind(["container", "morekeys"])?;
        let more = match more.optional() {
            Some(Value::List(keys)) => keys.items()?,
            other => other.cloned().into_iter().collect(),
        };
        let mut keys = std::iter::once(call.input).chain(&more);
        keys.try_fold(container.required()?.clone(), |owner, key| {
            item(&owner, key, "the key to extract", call.session)
        })
    }),
];

/// Follows an `attribute` argument such as `spec.ports.0`. Without one, it is the item itself.
pub fn attribute_of(owner: &Value, attribute: Arg, call: &Call) -> Result {
    match attribute.optional() {
        None => Ok(owner.clone()),
        Some(Value::Str(path)) => path.split('.').try_fold(owner.clone(), |owner, part| {
            let index = part.parse().ok().filter(|_| part.bytes().all(|byte| byte.is_ascii_digit()));
            item(
                &owner,
                &index.map_or_else(|| part.into(), Value::Int),
                &format!("an item's {path}"),
                call.session,
            )
        }),
        Some(index) => item(owner, index, "an item's index", call.session),
    }
}

/// Jinja takes any false input for an empty one.
fn items(call: &Call) -> Result<Vec<Value>> {
    if call.input.truth()? { call.input.iterate() } else { Ok(Vec::new()) }
}

fn map(call: &Call) -> Result {
    if let Ok((name, args)) = call.args.split_first() {
        let name = name.as_str()?;
        return items(call)?.iter().map(|item| super::filter(name, item, &args, call.session)).collect();
    }
    let [attribute, default] = call.args.bind(["attribute", "default"])?;
    let path = attribute.required()?;
    let pick = |item: &Value| match (attribute_of(item, attribute, call)?, default.optional()) {
        // Jinja puts the default in after each step of a path, and goes on from there.
        (Value::Marker(_), Some(_)) if path.as_str().is_ok_and(|path| path.contains('.')) => {
            Err(Fault::Declined)
        }
        (Value::Marker(_), Some(default)) => Ok(default.clone()),
        (found, _) => Ok(found),
    };
    items(call)?.iter().map(pick).collect()
}

fn select(call: &Call, args: &Args, attribute: Arg, keep_if: bool) -> Result {
    let test = args.split_first().ok();
    let mut kept = Vec::new();
    for item in items(call)? {
        let subject = attribute_of(&item, attribute, call)?;
        let verdict = match &test {
            Some((name, args)) => super::test(name.as_str()?, &subject, args, call.session)?,
            None => subject,
        };
        if truth(&verdict, call.session)? == keep_if {
            kept.push(item);
        }
    }
    Ok(Value::list(kept))
}
