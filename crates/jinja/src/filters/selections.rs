//! `map`, `select` and their kin, which apply other filters and tests.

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

/// Whether Ansible had better get all of these at once. Only texts do: sending a container would evaluate all of it.
fn is_one_question(kind: &str, name: &str, subjects: &[Value], call: &Call) -> bool {
    const MANY: usize = 32;
    // An older Ansible does not know Jinja's filters by their full names.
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
            // The list itself is new, so a template may change it.
            return mapped.iterate().map(Value::list);
        }
        return items.iter().map(|item| super::filter(name, item, &args, call.session)).collect();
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

fn select(call: &Call, test: &Args, attribute: Arg, keep_if: bool) -> Result {
    let items = items(call)?;
    let subjects: Vec<Value> =
        items.iter().map(|item| attribute_of(item, attribute, call)).collect::<Result<_>>()?;
    let judged = items.into_iter().zip(verdicts(subjects, test, call)?);
    Ok(Value::list(judged.filter(|(_, verdict)| *verdict == keep_if).map(|(item, _)| item).collect()))
}

/// `test` is a test's name and its arguments. Without one, a subject passes if it is true.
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
