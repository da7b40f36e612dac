//! `map`, `select` and related filters, which apply another filter or test to each item.

use std::collections::HashSet;

use super::{Call, Table};
use crate::args::{Arg, Args};
use crate::engine::item;
use crate::fault::{Fault, Result};
use crate::python::operators::truth;
use crate::value::Value;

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

/// Follows an `attribute` argument such as `spec.ports.0`. Without that argument, it returns `owner` itself.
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

/// Returns the items of the input. Jinja treats any falsy input as an empty sequence.
fn items(call: &Call) -> Result<Vec<Value>> {
    if call.input.truth()? { call.input.iterate() } else { Ok(Vec::new()) }
}

/// Whether to send all subjects to Ansible in one call instead of one call each. Only strings are sent this way,
/// because sending a list or dict would evaluate all of its content.
fn is_one_question(kind: &str, name: &str, subjects: &[Value], call: &Call) -> bool {
    const MANY: usize = 32;
    // The combined call uses names such as `ansible.builtin.map`, which older versions of Ansible do not resolve.
    call.session.scope.incompatibility.is_none()
        && subjects.len() > MANY
        && super::is_ansibles(kind, name, call.session)
        && subjects.iter().all(|subject| matches!(subject, Value::Str(_)))
}

fn map(call: &Call) -> Result {
    if let Ok((name, args)) = call.args.split_first() {
        let (name, items) = (name.as_str()?, items(call)?);
        if is_one_question("filter", name, &items, call) {
            let what = format!("the filter '{name}'");
            let mapped =
                call.session.delegate(&what, "_0 | ansible.builtin.map", &Value::list(items), call.args)?;
            // Copy the items into a new list that is not entangled, so that the template may change it.
            return mapped.iterate().map(Value::list);
        }
        return items.iter().map(|item| super::filter(name, item, &args, call.session)).collect();
    }
    let [attribute, default] = call.args.bind(["attribute", "default"])?;
    let path = attribute.required()?;
    let pick = |item: &Value| match (attribute_of(item, attribute, call)?, default.optional()) {
        // Jinja substitutes the default after each step of a dotted path, and continues the path from there.
        (Value::Marker(_), Some(_)) if path.as_str().is_ok_and(|path| path.contains('.')) => {
            Err(Fault::Declined)
        }
        (Value::Marker(_), Some(default)) => Ok(default.clone()),
        (found, _) => Ok(found),
    };
    items(call)?.iter().map(pick).collect()
}

fn select(call: &Call, test: &Args, attribute: Arg, keep_if: bool) -> Result {
    let items = items(call)?;
    let subjects: Vec<Value> =
        items.iter().map(|item| attribute_of(item, attribute, call)).collect::<Result<_>>()?;
    let judged = items.into_iter().zip(verdicts(subjects, test, call)?);
    Ok(Value::list(judged.filter(|(_, verdict)| *verdict == keep_if).map(|(item, _)| item).collect()))
}

/// Applies a test to each subject. `test` holds the test's name and then its arguments. If there is no name, a subject
/// passes if it is truthy.
fn verdicts(subjects: Vec<Value>, test: &Args, call: &Call) -> Result<Vec<bool>> {
    let session = call.session;
    let (Ok((name, args)), false) = (test.split_first(), subjects.is_empty()) else {
        return subjects.iter().map(|subject| truth(subject, session)).collect();
    };
    let name = name.as_str()?;
    if !is_one_question("test", name, &subjects, call) {
        let verdict = |subject| truth(&super::test(name, subject, &args, session)?, session);
        return subjects.iter().map(verdict).collect();
    }
    let what = format!("the test '{name}'");
    let passed = session
        .delegate(&what, "_0 | ansible.builtin.select", &Value::list(subjects.clone()), test)?
        .iterate()?;
    let passed: HashSet<&str> = passed.iter().map(Value::as_str).collect::<Result<_>>()?;
    subjects.iter().map(|subject| Ok(passed.contains(subject.as_str()?))).collect()
}
