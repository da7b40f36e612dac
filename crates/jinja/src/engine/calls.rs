//! Calls macros, global functions and methods. As in Ansible, a failed call returns a marker instead of raising.

use minijinja::value::Kwargs;
use minijinja::{State, Value as Carried};

use crate::args::Args;
use crate::engine::Run;
use crate::engine::primitives::{unwrap, wrap};
use crate::fault::{Fault, Result};
use crate::filters::{deferred, first_marker};
use crate::python::methods;
use crate::value::{Origin, Value, check_items};

pub fn call(run: &Run, state: &mut State, callee: &Value, args: &Args) -> Result {
    deferred(match callee {
        Value::Engine(function) => call_macro(run, state, function, args),
        Value::Global(name @ ("lookup" | "query" | "q")) => lookup(run, name, args),
        Value::Global(name) => match first_marker(args.values()).and_then(|()| global(name, args)) {
            Err(Fault::Declined) => run.session.delegate(&format!("'{name}()'"), name, &Value::None, args),
            other => other,
        },
        Value::Foreign { .. } => run.session.delegate("this call", "_0", callee, args),
        other => {
            other.type_name().and_then(|name| Err(Fault::error(format!("'{name}' object is not callable"))))
        }
    })
}

pub fn method(run: &Run, state: &mut State, owner: &Value, name: &str, args: &Args) -> Result {
    match owner {
        Value::Engine(object)
            if name == "cycle" && object.get_attr("index0").is_ok_and(|index| index.is_integer()) =>
        {
            let index = unwrap(&object.get_attr("index0").unwrap_or_default()).as_int()? as usize;
            index
                .checked_rem(args.positional.len())
                .map(|index| args.positional[index].clone())
                .ok_or(Fault::Declined)
        }
        Value::Engine(_) if name == "changed" => Err(Fault::Inexact("'loop.changed' is used".into())),
        _ if owner.is_entangled() && methods::MUTATING.contains(&name) => Err(Fault::Inexact(format!(
            "'.{name}' changes a part of a copy, or a value that Ansible worked on"
        ))),
        _ if methods::is_python_attribute(owner, name)
            || matches!(owner, Value::Foreign { .. } | Value::Markup(_)) =>
        {
            if name == "copy" {
                owner.entangle_parts();
            }
            deferred(match first_marker(args.values()).and_then(|()| methods::call(owner, name, args)) {
                Err(Fault::Declined)
                    if !methods::MUTATING.contains(&name) || matches!(owner, Value::Foreign { .. }) =>
                {
                    run.session.delegate(&format!("the method '{name}'"), &format!("_0.{name}"), owner, args)
                }
                other => other,
            })
        }
        _ => call(run, state, &super::access::attribute(owner, name, name, &run.session)?, args),
    }
}

fn call_macro(run: &Run, state: &mut State, function: &Carried, args: &Args) -> Result {
    let mut arguments: Vec<Carried> = args.positional.iter().cloned().map(wrap).collect();
    if !args.named.is_empty() {
        arguments.push(
            Kwargs::from_iter(args.named.iter().map(|(name, value)| (name.clone(), wrap(value.clone()))))
                .into(),
        );
    }
    let (place, depth) = (run.place(), run.outputs.lock().len());
    run.begin_output();
    let returned = function.call(state, &arguments).map_err(|error| run.fault_behind(&error));
    let result = returned.and_then(|_| run.end_output());
    run.outputs.lock().truncate(depth);
    if matches!(result, Ok(_) | Err(Fault::Tripped(_))) {
        *run.place.lock() = place;
    }
    result
}

fn lookup(run: &Run, function: &str, args: &Args) -> Result {
    fn holds_braces(value: &Value) -> bool {
        match value {
            Value::Str(text) => ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening)),
            Value::List(list) | Value::Tuple(list) => list.snapshot().iter().any(holds_braces),
            Value::Dict(dict) => dict.snapshot().values().any(holds_braces),
            _ => false,
        }
    }
    // Ansible templates a lookup term that contains braces only if it is a literal in the template. We cannot tell here
    // where the term came from, so Ansible must render the template.
    if args.positional.iter().any(holds_braces) {
        return Err(Fault::Inexact("a lookup's term holds braces".into()));
    }
    let plugin = args.positional.first().and_then(|name| name.as_str().ok()).unwrap_or_default();
    run.session.delegate(&format!("the lookup '{plugin}'"), function, &Value::None, args)
}

fn global(name: &str, args: &Args) -> Result {
    match name {
        "range" => {
            let [first, second, step] = args.bind(["", "", ""])?;
            let (start, stop) = match second.0 {
                Some(stop) => (first.required()?.as_int()?, stop.as_int()?),
                None => (0, first.required()?.as_int()?),
            };
            let step = Some(step.value_or(Value::Int(1)).as_int()?)
                .filter(|step| *step != 0)
                .ok_or(Fault::Declined)?;
            check_items(
                usize::try_from((i128::from(stop) - i128::from(start)) / i128::from(step)).unwrap_or(0),
            )?;
            let numbers = std::iter::successors(Some(start), |number| number.checked_add(step));
            let numbers = numbers.take_while(|number| if step > 0 { *number < stop } else { *number > stop });
            Ok(Value::list_from(Origin::Range, numbers.map(Value::Int).collect()))
        }
        "dict" => methods::entries_from(args).map(Value::dict),
        "namespace" => Ok(Value::Namespace(Value::dict(methods::entries_from(args)?).as_dict()?.clone())),
        "undef" => Ok(Value::undefined(
            args.bind(["hint"])?[0].str_or("Mandatory variable has not been overridden")?,
        )),
        _ => Err(Fault::Declined),
    }
}
