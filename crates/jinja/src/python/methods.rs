//! The methods of `list` and `dict`, and the names of the attributes that Python's built-in types have.

use super::{compare, strings};
use crate::args::Args;
use crate::fault::{Fault, Result};
use crate::value::{Dict, Entries, Key, List, Origin, Value};

/// The methods that change their object in place. They cannot be passed on to Ansible, which would change only a copy.
pub const MUTATING: [&str; 11] = [
    "append",
    "extend",
    "insert",
    "remove",
    "pop",
    "popitem",
    "clear",
    "sort",
    "reverse",
    "update",
    "setdefault",
];

/// Whether `name` is an attribute of the value's Python type. In `owner.name`, such an attribute hides a key of the
/// same name.
pub fn is_python_attribute(owner: &Value, name: &str) -> bool {
    let names = match owner {
        Value::Dict(_) => "clear copy fromkeys get items keys pop popitem setdefault update values",
        Value::List(list) if list.origin == Origin::Range => "count index start step stop",
        Value::List(_) => "append clear copy count extend index insert pop remove reverse sort",
        Value::Tuple(_) => "count index",
        Value::Bool(_) | Value::Int(_) | Value::Float(_) => {
            "as_integer_ratio bit_count bit_length conjugate denominator from_bytes fromhex hex imag is_integer \
             numerator real to_bytes __and__ __lshift__ __or__ __rshift__ __xor__"
        }
        Value::Str(_) => {
            "capitalize casefold center count encode endswith expandtabs find format format_map index isalnum \
             isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable isspace istitle isupper \
             join ljust lower lstrip maketrans partition removeprefix removesuffix replace rfind rindex rjust \
             rpartition rsplit rstrip split splitlines startswith strip swapcase title translate upper zfill"
        }
        _ => "",
    };
    names.split_ascii_whitespace().any(|known| known == name)
}

pub fn call(owner: &Value, name: &str, args: &Args) -> Result {
    match owner {
        Value::Str(text) => strings::call(text, name, args),
        Value::List(list) | Value::Tuple(list) => list_method(list, name, args),
        Value::Dict(dict) => dict_method(dict, name, args),
        _ => Err(Fault::Declined),
    }
}

fn list_method(list: &List, name: &str, args: &Args) -> Result {
    let length = list.lock().len();
    let from_the_end = |index: i64| if index < 0 { index + length as i64 } else { index };
    let find = || compare::position(&list.snapshot(), args.one()?)?.ok_or(Fault::Declined);
    let insert =
        |index: usize, item: &Value| list.admit(item).map(|()| list.edit().insert(index, item.clone()));
    match name {
        "copy" => return args.none().map(|()| Value::list(list.snapshot())),
        "index" => return find().map(Value::from),
        "pop" => {
            let index = from_the_end(args.bind([""])?[0].value_or(Value::Int(-1)).as_int()?);
            let index = usize::try_from(index).ok().filter(|index| *index < length).ok_or(Fault::Declined)?;
            let item = list.edit().remove(index);
            return item.force();
        }
        "append" => insert(length, args.one()?)?,
        "extend" => {
            (length..).zip(args.one()?.items()?).try_for_each(|(index, item)| insert(index, &item))?
        }
        "insert" => {
            let [index, item] = args.bind(["", ""])?;
            insert(
                from_the_end(index.required()?.as_int()?).clamp(0, length as i64) as usize,
                item.required()?,
            )?;
        }
        "remove" => drop(find().map(|index| list.edit().remove(index))?),
        "clear" => args.none().map(|()| list.edit().clear())?,
        "reverse" => args.none().map(|()| list.edit().reverse())?,
        "sort" => {
            let reverse = args.bind_named(0, ["reverse"])?[0].flag_or(false)?;
            let sorted =
                compare::sort(list.items()?.into_iter().map(|item| (item.clone(), item)).collect(), reverse)?;
            *list.edit() = sorted;
        }
        _ => return Err(Fault::Declined),
    }
    Ok(Value::None)
}

pub fn items(dict: &Dict) -> Result {
    Ok(dict.pairs()?.into_iter().map(|(key, value)| Value::tuple(vec![key, value])).collect())
}

fn dict_method(dict: &Dict, name: &str, args: &Args) -> Result {
    let insert = |key: Key, value: Value| dict.admit(&value).map(|()| drop(dict.edit().insert(key, value)));
    match name {
        "keys" => args.none().map(|()| Value::list(dict.keys())),
        "values" => {
            Ok(args.none().and_then(|()| dict.pairs())?.into_iter().map(|(_, value)| value).collect())
        }
        "items" => args.none().and_then(|()| items(dict)),
        "copy" => args.none().map(|()| Value::dict(dict.snapshot())),
        "clear" => args.none().map(|()| dict.edit().clear()).map(|()| Value::None),
        "update" => entries_from(args)?
            .into_iter()
            .try_for_each(|(key, value)| insert(key, value))
            .map(|()| Value::None),
        "get" | "pop" | "setdefault" => {
            let [key, default] = args.bind(["", ""])?;
            let key = Key::new(key.required()?)?;
            match (name, dict.get(&key)?) {
                ("pop", Some(found)) => {
                    dict.edit().shift_remove(&key);
                    Ok(found)
                }
                (_, Some(found)) => Ok(found),
                ("pop", None) => default.required().cloned(),
                ("setdefault", None) => {
                    insert(key, default.value_or(Value::None)).map(|()| default.value_or(Value::None))
                }
                (_, None) => Ok(default.value_or(Value::None)),
            }
        }
        _ => Err(Fault::Declined),
    }
}

/// Builds entries from the arguments of `dict()`: an optional mapping or list of pairs, then keyword arguments.
pub fn entries_from(args: &Args) -> Result<Entries> {
    let mut entries = match args.positional.as_slice() {
        [] => Entries::new(),
        [Value::Dict(dict)] => dict.pairs()?.into_iter().map(|(key, value)| (Key(key), value)).collect(),
        [pairs] => {
            let entry = |pair: &Value| match pair.items()?.as_slice() {
                [key, value] => Ok((Key::new(key)?, value.clone())),
                _ => Err(Fault::Declined),
            };
            pairs.items()?.iter().map(entry).collect::<Result<_>>()?
        }
        _ => return Err(Fault::Declined),
    };
    entries.extend(args.named.iter().map(|(name, value)| (name.as_str().into(), value.clone())));
    Ok(entries)
}
