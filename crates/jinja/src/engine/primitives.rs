//! The operations that lowered programs call. They are minijinja filters, so a template variable cannot shadow them.

use std::sync::Arc;

use base::limits;
use minijinja::value::{Object, ObjectRepr, Rest, ValueKind};
use minijinja::{Environment, ErrorKind, State, Value as Carried};

use crate::args::Args;
use crate::engine::{Run, access, calls};
use crate::fault::{Fault, Result};
use crate::filters;
use crate::python::operators;
use crate::session::Session;
use crate::value::{Key, Origin, Value};

/// How much of minijinja's recursion limit one level of `include` uses, counting the scopes that we wrap around it.
const INCLUDE_COST: usize = 12;

/// One of our values as a minijinja object. The flag is its truth value, which is valid only if `tested` has set it.
struct Wrapped(Value, bool);

impl std::fmt::Debug for Wrapped {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a value")
    }
}

impl Object for Wrapped {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        self.1
    }
}

pub fn wrap(value: Value) -> Carried {
    Carried::from_object(Wrapped(value, false))
}

pub fn unwrap(carried: &Carried) -> Value {
    if let Some(Wrapped(value, _)) = carried.downcast_object_ref() {
        return value.clone();
    }
    match carried.kind() {
        ValueKind::Undefined => Value::undefined("there is no such item or attribute"),
        ValueKind::None => Value::None,
        ValueKind::Bool => carried.is_true().into(),
        ValueKind::Number => Value::Int(carried.as_i64().unwrap_or_default()),
        ValueKind::String => carried.as_str().unwrap_or_default().into(),
        ValueKind::Seq => Value::tuple(unwrap_all(carried)),
        _ => Value::Engine(carried.clone()),
    }
}

fn unwrap_all(sequence: &Carried) -> Vec<Value> {
    sequence.try_iter().into_iter().flatten().map(|item| unwrap(&item)).collect()
}

/// The arguments of a primitive, apart from its input.
struct Operands<'a>(&'a [Carried]);

impl Operands<'_> {
    fn raw(&self, index: usize) -> &Carried {
        self.0.get(index).unwrap_or(&Carried::UNDEFINED)
    }

    fn value(&self, index: usize) -> Value {
        unwrap(self.raw(index))
    }

    fn name(&self, index: usize) -> &str {
        self.raw(index).as_str().unwrap_or_default()
    }

    /// Collects the arguments of a call. After the first operand, they come as pairs of a name and a value.
    fn args(&self) -> Result<Args> {
        let mut args = Args::default();
        for index in (1..self.0.len()).step_by(2) {
            let value = self.value(index + 1).passed();
            match self.name(index) {
                "" => args.positional.push(value),
                "*" => args.positional.extend(value.iterate()?),
                "**" => {
                    for (key, value) in value.as_dict()?.snapshot() {
                        args.named.push((key.0.as_str()?.to_owned(), value.force()?));
                    }
                }
                name => args.named.push((name.to_owned(), value)),
            }
        }
        Ok(args)
    }
}

type Primitive = fn(&Run, &mut State, &Carried, Operands) -> Result<Carried>;

const PRIMITIVES: &[(&str, Primitive)] = &[
    ("at", |run, _, index, _| {
        *run.place.lock() =
            index.as_usize().and_then(|i| run.tables.lock().places.get(i).cloned()).unwrap_or_default();
        run.take_steps(1).map(nothing)
    }),
    ("constant", |run, _, index, _| {
        index
            .as_usize()
            .and_then(|i| run.tables.lock().constants.get(i).cloned())
            .map(wrap)
            .ok_or(Fault::Declined)
    }),
    ("variable", |run, _, local, rest| match local.is_undefined() {
        false => Ok(local.clone()),
        true if rest.raw(1).is_true() => Ok(wrap(Session::global(rest.name(0)))),
        true => run.session.variable(rest.name(0), run.generation).map(wrap),
    }),
    ("given", |_, _, parameter, _| Ok((!parameter.is_undefined()).into())),
    ("emit", |run, _, value, rest| {
        run.emit(unwrap(value), rest.raw(0).as_usize().unwrap_or_default(), rest.raw(1).is_true())
            .map(nothing)
    }),
    ("begin", |run, _, _, _| {
        run.begin_output();
        Ok(Carried::UNDEFINED)
    }),
    ("end", |run, _, _, _| run.end_output().map(wrap)),
    ("discard", |run, _, _, _| {
        run.outputs.lock().pop();
        Ok(Carried::UNDEFINED)
    }),
    ("tested", |run, _, value, _| tested(run, unwrap(value))),
    ("alternative", |run, _, value, _| match unwrap(value) {
        undefined @ Value::Marker(_) if run.session.is_condition => {
            Ok(Carried::from_object(Wrapped(undefined, false)))
        }
        value => tested(run, value),
    }),
    ("list", |_, _, items, _| sized(Value::list_from(Origin::Literal, unwrap_all(items)))),
    ("tuple", |_, _, items, _| sized(Value::tuple(unwrap_all(items)))),
    ("dict", |_, _, items, _| {
        let items = unwrap_all(items);
        let entries = items.chunks_exact(2).map(|pair| Ok((Key::new(&pair[0])?, pair[1].clone())));
        sized(Value::dict_from(Origin::Literal, entries.collect::<Result<_>>()?))
    }),
    ("attribute", |run, _, owner, rest| {
        access::attribute(&unwrap(owner), rest.name(0), rest.value(1).as_str()?, &run.session).map(wrap)
    }),
    ("item", |run, _, owner, rest| {
        access::item(&unwrap(owner), &rest.value(0), rest.value(1).as_str()?, &run.session).map(wrap)
    }),
    ("slice", |run, _, owner, rest| {
        access::slice(&unwrap(owner), [0, 1, 2].map(|i| rest.value(i)), &run.session).map(wrap)
    }),
    ("assign", |_, _, namespace, rest| match unwrap(namespace) {
        Value::Namespace(entries) => {
            entries.edit().insert(rest.name(0).into(), rest.value(1));
            Ok(Carried::UNDEFINED)
        }
        _ => Err(Fault::error("only an attribute of a namespace() can be assigned")),
    }),
    ("negate", |run, _, value, _| operators::negate(&unwrap(value), &run.session).map(wrap)),
    ("operate", |run, _, left, rest| {
        let result = operators::apply(rest.name(0), &unwrap(left), &rest.value(1), &run.session);
        sized(if run.session.is_condition { filters::deferred(result) } else { result }?)
    }),
    ("compare", |run, _, first, rest| {
        let mut left = unwrap(first);
        for index in (0..rest.0.len()).step_by(2) {
            let right = rest.value(index + 1);
            if !operators::apply(rest.name(index), &left, &right, &run.session)?.truth()? {
                return Ok(wrap(false.into()));
            }
            left = right;
        }
        Ok(wrap(true.into()))
    }),
    ("filter", |run, _, input, rest| {
        sized(filters::filter(rest.name(0), &unwrap(input).passed(), &rest.args()?, &run.session)?)
    }),
    ("test", |run, _, input, rest| {
        filters::test(rest.name(0), &unwrap(input), &rest.args()?, &run.session).map(wrap)
    }),
    ("call", |run, state, callee, rest| sized(calls::call(run, state, &unwrap(callee), &rest.args()?)?)),
    ("method", |run, state, owner, rest| {
        sized(calls::method(run, state, &unwrap(owner), rest.name(0), &rest.args()?)?)
    }),
    ("unpack", |run, _, value, rest| unpack(unwrap(value), rest.raw(0), &run.session)),
    ("iterate", |run, _, items, rest| {
        let items = iterate(&unwrap(items), &run.session)?;
        run.take_steps(items.len())?;
        items
            .into_iter()
            .map(|item| unpack(item, rest.raw(0), &run.session))
            .collect::<Result<Vec<_>>>()
            .map(Carried::from)
    }),
    ("template", |run, _, names, rest| {
        let names = match unwrap(names) {
            name @ Value::Str(_) => vec![name],
            names => names.items()?,
        };
        match run.load(&names, rest.raw(0).is_true())? {
            Some(key) => Ok(key.into()),
            None if rest.raw(1).is_true() => Ok("".into()),
            None => {
                let names: Vec<&str> = names.iter().filter_map(|name| name.as_str().ok()).collect();
                let folders: Vec<_> =
                    run.session.scope.search_path.iter().map(|path| path.to_string_lossy()).collect();
                Err(Fault::error(format!(
                    "'{}' was not found in: {}",
                    names.join("' or '"),
                    folders.join(", ")
                )))
            }
        }
    }),
];

fn nothing((): ()) -> Carried {
    Carried::UNDEFINED
}

fn sized(value: Value) -> Result<Carried> {
    value.within_limits().map(wrap)
}

fn iterate(value: &Value, session: &Arc<Session>) -> Result<Vec<Value>> {
    match (value.iterate(), value.type_name()) {
        (Err(Fault::Declined), Ok(name)) => Err(Fault::error(format!("'{name}' object is not iterable"))),
        (Err(Fault::Declined), Err(_)) => session.evaluate("this loop", "_0 | list", &[value])?.iterate(),
        (items, _) => items,
    }
}

/// Unpacks a value for an assignment. A target such as `key, (a, b)` has the shape `[none, [none, none]]`.
fn unpack(value: Value, shape: &Carried, session: &Arc<Session>) -> Result<Carried> {
    if shape.is_none() {
        return Ok(wrap(value));
    }
    let (items, shapes) =
        (iterate(&value, session)?, shape.try_iter().into_iter().flatten().collect::<Vec<_>>());
    if items.len() != shapes.len() {
        return Err(Fault::error(format!(
            "cannot unpack {} values into {} names",
            items.len(),
            shapes.len()
        )));
    }
    let parts = items.into_iter().zip(&shapes).map(|(item, shape)| unpack(item, shape, session));
    parts.collect::<Result<Vec<_>>>().map(Carried::from)
}

pub fn environment(run: &Arc<Run>) -> Environment<'static> {
    let mut environment = Environment::empty();
    environment.set_recursion_limit(INCLUDE_COST * limits::INCLUDES);
    let loader = run.clone();
    environment
        .set_loader(move |key: &str| Ok(Some(loader.programs.lock().get(key).cloned().unwrap_or_default())));
    for (name, primitive) in PRIMITIVES {
        let run = run.clone();
        environment.add_filter(*name, move |state: &mut State, input: Carried, rest: Rest<Carried>| {
            primitive(&run, state, &input, Operands(&rest)).map_err(|fault| {
                if let Fault::Tripped(marker) = &fault {
                    marker.place.get_or_init(|| run.place());
                }
                *run.pending.lock() = Some(fault);
                minijinja::Error::from(ErrorKind::InvalidOperation)
            })
        });
    }
    environment
}

fn tested(run: &Run, value: Value) -> Result<Carried> {
    let truth = operators::truth(&value, &run.session)?;
    Ok(Carried::from_object(Wrapped(value, truth)))
}
