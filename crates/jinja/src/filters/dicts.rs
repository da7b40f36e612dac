//! Filters on dictionaries.

use super::{Call, Table, lists};
use crate::args::Args;
use crate::fault::{Fault, Result};
use crate::python::{compare, methods};
use crate::value::{Dict, Key, Value};

pub const FILTERS: Table = &[
    ("combine", combine),
    ("items", |call| call.args.none().and(call.input.as_dict()).and_then(methods::items)),
    ("dict2items", |call| {
        let (key_name, value_name) = names(call)?;
        let entry = |(key, value)| Value::dict([(key_name.clone(), key), (value_name.clone(), value)].into());
        Ok(call.input.as_dict()?.pairs()?.into_iter().map(entry).collect())
    }),
    ("items2dict", |call| {
        let (key_name, value_name) = names(call)?;
        let Value::List(items) = call.input else { return Err(Fault::Declined) };
        let field = |item: &Value, name| item.as_dict()?.get(name)?.ok_or(Fault::Declined)?.defined();
        let entry = |item: &Value| Ok((Key::new(&field(item, &key_name)?)?, field(item, &value_name)?));
        items.items()?.iter().map(entry).collect::<Result<_>>().map(Value::dict)
    }),
    ("dictsort", |call| {
        let [case_sensitive, by, reverse] = call.args.bind(["case_sensitive", "by", "reverse"])?;
        let by_key = match by.str_or("key")? {
            "key" => true,
            "value" => false,
            _ => return Err(Fault::Declined),
        };
        let keyed = call.input.as_dict()?.pairs()?.into_iter().map(|(key, value)| {
            Ok((
                lists::folded(if by_key { &key } else { &value }.clone(), case_sensitive)?,
                Value::tuple(vec![key, value]),
            ))
        });
        compare::sort(keyed.collect::<Result<_>>()?, reverse.flag_or(false)?).map(Value::list)
    }),
];

fn names(call: &Call) -> Result<(Key, Key)> {
    let [key_name, value_name] = call.args.bind(["key_name", "value_name"])?;
    Ok((key_name.str_or("key")?.into(), value_name.str_or("value")?.into()))
}

fn combine(call: &Call) -> Result {
    let options = Args { positional: Vec::new(), named: call.args.named.clone() };
    let [recursive, list_merge] = options.bind(["recursive", "list_merge"])?;
    let (recursive, list_merge) = (recursive.flag_or(false)?, list_merge.str_or("replace")?);
    if !["replace", "keep", "append", "prepend", "append_rp", "prepend_rp"].contains(&list_merge) {
        return Err(Fault::Declined);
    }
    let mut layers =
        lists::flatten(std::iter::once(call.input).chain(&call.args.positional).cloned().collect(), 1, true)?;
    let top = layers.pop().unwrap_or_else(|| Value::dict(Default::default()));
    layers
        .iter()
        .rev()
        .try_fold(top, |high, low| merge(low.as_dict()?, high.as_dict()?, recursive, list_merge))
}

fn merge(low: &Dict, high: &Dict, recursive: bool, list_merge: &str) -> Result {
    // Ansible compares the two dictionaries, which evaluates all of their values, so an undefined one must fail here
    // too.
    low.pairs()?;
    // Ansible does not merge two equal dictionaries. The result has the key order of the later one, and no list is
    // appended to itself.
    if low.lock().is_empty() || compare::equal(&Value::Dict(low.clone()), &Value::Dict(high.clone()))? {
        return Ok(Value::dict(high.snapshot()));
    }
    let mut merged = low.snapshot();
    for (key, new) in high.pairs()? {
        let key = Key(key);
        let old = if recursive || list_merge != "replace" {
            low.get(&key)?.map(Value::defined).transpose()?
        } else {
            None
        };
        let value = match (old, &new) {
            (Some(Value::Dict(old)), Value::Dict(new)) if recursive => {
                merge(&old, new, recursive, list_merge)?
            }
            (Some(Value::List(old)), Value::List(new)) if list_merge != "replace" => {
                let new = new.snapshot();
                let mut kept = Vec::new();
                for item in old.snapshot() {
                    if !list_merge.ends_with("_rp") || compare::position(&new, &item)?.is_none() {
                        kept.push(item);
                    }
                }
                Value::list(match list_merge {
                    "keep" => kept,
                    "append" | "append_rp" => [kept, new].concat(),
                    _ => [new, kept].concat(),
                })
            }
            (Some(Value::Foreign { .. }), _) | (Some(_), Value::Foreign { .. }) => {
                return Err(Fault::Declined);
            }
            _ => new,
        };
        merged.insert(key, value);
    }
    Ok(Value::dict(merged))
}
