//! Filters on sequences.

use indexmap::IndexSet;

use super::{Call, Table, selections};
use crate::args::Arg;
use crate::fault::{Fault, Result};
use crate::python::{compare, operators, print, strings};
use crate::value::{Key, Origin, Value, check_items};

pub const FILTERS: Table = &[
    ("length", length),
    ("count", length),
    ("list", |call| call.args.none().and_then(|()| call.input.items()).map(Value::list)),
    ("first", |call| end(call, "first", <[Value]>::first)),
    ("last", |call| end(call, "last", <[Value]>::last)),
    ("reverse", |call| match call.args.none().map(|()| call.input)? {
        Value::Str(text) => Ok(text.chars().rev().collect::<String>().into()),
        other => Ok(other.items()?.into_iter().rev().collect()),
    }),
    ("join", |call| {
        let [separator, attribute] = call.args.bind(["d", "attribute"])?;
        let separator = print::text(&separator.value_or("".into()))?;
        let items = call.input.items()?;
        strings::join(items.iter().map(|item| print::text(&attribute_of(item, attribute, call)?)), &separator)
    }),
    ("sort", sort),
    ("groupby", groupby),
    ("unique", unique),
    ("min", |call| extreme(call, std::cmp::Ordering::Less)),
    ("max", |call| extreme(call, std::cmp::Ordering::Greater)),
    ("sum", sum),
    ("flatten", |call| {
        let [levels, skip_nulls] = call.args.bind(["levels", "skip_nulls"])?;
        flatten(call.input.items()?, Arg(levels.optional()).count_or(usize::MAX)?, skip_nulls.flag_or(true)?)
            .map(Value::list)
    }),
    ("batch", batch),
    ("slice", slice),
    ("zip", |call| {
        let columns = columns(call)?;
        let rows = columns.iter().map(Vec::len).min().unwrap_or(0);
        Ok((0..rows)
            .map(|row| Value::tuple(columns.iter().map(|column| column[row].clone()).collect()))
            .collect())
    }),
    ("product", |call| {
        let mut rows = vec![Vec::new()];
        for column in columns(call)? {
            check_items(rows.len().saturating_mul(column.len()))?;
            rows = rows
                .iter()
                .flat_map(|row| column.iter().map(|item| [row.clone(), vec![item.clone()]].concat()))
                .collect();
        }
        Ok(rows.into_iter().map(Value::tuple).collect())
    }),
];

/// Reads an item's attribute. Unlike `map` and `select`, the filters in this file fail on a missing attribute even if
/// they would not use its value.
fn attribute_of(item: &Value, attribute: Arg, call: &Call) -> Result {
    selections::attribute_of(item, attribute, call)?.defined()
}

fn length(call: &Call) -> Result {
    Ok(match call.args.none().map(|()| call.input)? {
        Value::Str(text) | Value::Markup(text) => text.chars().count(),
        Value::List(list) | Value::Tuple(list) => list.lock().len(),
        Value::Dict(dict) => dict.lock().len(),
        _ => return Err(Fault::Declined),
    }
    .into())
}

fn end(call: &Call, which: &str, pick: fn(&[Value]) -> Option<&Value>) -> Result {
    let items = match call.args.none().map(|()| call.input)? {
        // Avoid copying the list, because a loop may call this on a long list in every iteration.
        Value::List(list) => Vec::from_iter(pick(&list.lock()).cloned()),
        other => other.iterate()?,
    };
    pick(&items)
        .cloned()
        .unwrap_or_else(|| Value::undefined(format!("there is no {which} item: the sequence is empty")))
        .force()
}

/// Returns the arguments of `batch` or `slice`: the items, the positive size or count, and the `fill_with` value.
fn to_divide(call: &Call, number: &'static str) -> Result<(Vec<Value>, usize, Option<Value>)> {
    let [number, filler] = call.args.bind([number, "fill_with"])?;
    let number = usize::try_from(number.required()?.as_int()?)
        .ok()
        .filter(|number| *number > 0)
        .ok_or(Fault::Declined)?;
    Ok((call.input.items()?, number, filler.optional().cloned()))
}

fn batch(call: &Call) -> Result {
    let (mut items, size, filler) = to_divide(call, "linecount")?;
    if let Some(filler) = filler {
        check_items(size)?;
        items.resize(items.len().next_multiple_of(size), filler);
    }
    Ok(items.chunks(size).map(|batch| Value::list(batch.to_vec())).collect())
}

/// If the items do not divide evenly, the first slices get one extra item. Jinja adds `fill_with` to all other slices,
/// even if no slice has an extra item.
fn slice(call: &Call) -> Result {
    let (items, count, filler) = to_divide(call, "slices")?;
    check_items(count)?;
    let (size, longer) = (items.len() / count, items.len() % count);
    let mut items = items.into_iter();
    let next_slice = |number| {
        let is_longer = number < longer;
        let own = items.by_ref().take(size + usize::from(is_longer));
        own.chain(filler.clone().filter(|_| !is_longer)).collect::<Value>()
    };
    Ok((0..count).map(next_slice).collect())
}

fn columns(call: &Call) -> Result<Vec<Vec<Value>>> {
    if !call.args.named.is_empty() {
        return Err(Fault::Declined);
    }
    std::iter::once(call.input).chain(&call.args.positional).map(Value::items).collect()
}

pub fn folded(value: Value, case_sensitive: Arg) -> Result {
    Ok(match value {
        Value::Str(text) if !case_sensitive.flag_or(false)? => text.to_lowercase().into(),
        Value::Markup(_) => return Err(Fault::Declined),
        other => other,
    })
}

fn sort(call: &Call) -> Result {
    let [reverse, case_sensitive, attribute] = call.args.bind(["reverse", "case_sensitive", "attribute"])?;
    let attributes: Vec<Value> = match attribute.optional() {
        Some(Value::Str(names)) => names.split(',').map(Value::from).collect(),
        _ => vec![attribute.value_or(Value::None)],
    };
    let keyed = call.input.items()?.into_iter().map(|item| {
        let key =
            attributes.iter().map(|name| folded(attribute_of(&item, Arg(Some(name)), call)?, case_sensitive));
        Ok((key.collect::<Result>()?, item))
    });
    compare::sort(keyed.collect::<Result<_>>()?, reverse.flag_or(false)?).map(Value::list)
}

fn groupby(call: &Call) -> Result {
    let [attribute, default, case_sensitive] = call.args.bind(["attribute", "default", "case_sensitive"])?;
    if default.optional().is_some() || attribute.optional().is_none() {
        return Err(Fault::Declined);
    }
    let key = |item: &Value| folded(attribute_of(item, attribute, call)?, case_sensitive);
    let keyed = call.input.items()?.into_iter().map(|item| Ok((key(&item)?, item)));
    let mut groups: Vec<(Value, Vec<Value>)> = Vec::new();
    for item in compare::sort(keyed.collect::<Result<_>>()?, false)? {
        let key = key(&item)?;
        match groups.last_mut() {
            Some((last, items)) if compare::equal(last, &key)? => items.push(item),
            _ => groups.push((key, vec![item])),
        }
    }
    // Grouping may ignore case, so the `grouper` is taken from the group's first item.
    groups
        .into_iter()
        .map(|(_, items)| Ok(Value::group(attribute_of(&items[0], attribute, call)?, items)))
        .collect()
}

/// Pairs each item with the key by which `unique`, `min` and `max` compare it.
fn keyed(call: &Call) -> Result<Vec<(Value, Value)>> {
    let [case_sensitive, attribute] = call.args.bind(["case_sensitive", "attribute"])?;
    let items = call.input.items()?.into_iter();
    items.map(|item| Ok((folded(attribute_of(&item, attribute, call)?, case_sensitive)?, item))).collect()
}

fn unique(call: &Call) -> Result {
    let items = keyed(call)?;
    let mut kept = Vec::new();
    match items.iter().map(|(key, _)| Key::new(key)).collect::<Result<Vec<_>>>() {
        Ok(keys) => {
            let mut seen = IndexSet::new();
            kept.extend(
                keys.into_iter().zip(items).filter_map(|(key, (_, item))| seen.insert(key).then_some(item)),
            );
        }
        // If an item is unhashable, Ansible compares whole items, and does so case-sensitively.
        Err(_)
            if call.args.none().is_ok() && items.iter().all(|(_, item)| matches!(item, Value::Dict(_))) =>
        {
            for (_, item) in items {
                if compare::position(&kept, &item)?.is_none() {
                    kept.push(item);
                }
            }
        }
        Err(_) => return Err(Fault::Declined),
    }
    Ok(Value::list(kept))
}

fn extreme(call: &Call, wanted: std::cmp::Ordering) -> Result {
    let mut best: Option<(Value, Value)> = None;
    for candidate in keyed(call)? {
        if best.as_ref().map_or(Ok(wanted), |best| compare::order(&candidate.0, &best.0))? == wanted {
            best = Some(candidate);
        }
    }
    Ok(best.map_or_else(
        || Value::undefined("there is no least or greatest item: the sequence is empty"),
        |(_, item)| item,
    ))
}

fn sum(call: &Call) -> Result {
    let [attribute, start] = call.args.bind(["attribute", "start"])?;
    call.input.items()?.iter().try_fold(start.value_or(Value::Int(0)), |total, item| {
        match (&total, attribute_of(item, attribute, call)?) {
            // How floats are summed depends on the version of Python.
            (Value::Str(_), _) | (_, Value::Float(_)) => Err(Fault::Declined),
            (_, item) => operators::native("+", &total, &item)?.within_limits(),
        }
    })
}

pub fn flatten(items: Vec<Value>, levels: usize, skip_nulls: bool) -> Result<Vec<Value>> {
    let mut flat = Vec::new();
    for item in items {
        match &item {
            Value::None if skip_nulls => {}
            Value::Str(text) if skip_nulls && matches!(&**text, "None" | "null") => {}
            Value::List(list) if list.origin == Origin::Range => return Err(Fault::Declined),
            Value::List(list) | Value::Tuple(list) if levels > 0 => {
                flat.extend(flatten(list.items()?, levels - 1, skip_nulls)?)
            }
            Value::Foreign { .. } => return Err(Fault::Declined),
            _ => flat.push(item),
        }
    }
    Ok(flat)
}
