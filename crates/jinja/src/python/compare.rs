//! Equality, order and sorting.

use std::cell::Cell;
use std::cmp::Ordering;
use std::sync::Arc;

use crate::fault::{Fault, Result};
use crate::value::{Key, Origin, Value};

fn is_number(value: &Value) -> bool {
    matches!(value, Value::Bool(_) | Value::Int(_) | Value::Float(_))
}

fn numbers(left: &Value, right: &Value) -> Result<Ordering> {
    match (left.as_int(), right.as_int()) {
        (Ok(left), Ok(right)) => Ok(left.cmp(&right)),
        _ => left.as_float()?.partial_cmp(&right.as_float()?).ok_or(Fault::Declined),
    }
}

pub fn equal(left: &Value, right: &Value) -> Result<bool> {
    Ok(match (left, right) {
        (Value::Str(a) | Value::Markup(a), Value::Str(b) | Value::Markup(b)) => a == b,
        (Value::Lazy(_), _) | (_, Value::Lazy(_)) => equal(&left.clone().force()?, &right.clone().force()?)?,
        (Value::Marker(marker), _) | (_, Value::Marker(marker)) => {
            return Err(Fault::Tripped(marker.clone()));
        }
        (Value::Foreign { .. } | Value::Engine(_), _) | (_, Value::Foreign { .. } | Value::Engine(_)) => {
            return Err(Fault::Declined);
        }
        (Value::List(a), Value::List(b)) | (Value::Tuple(a), Value::Tuple(b)) => {
            let same_type = (a.origin == Origin::Range) == (b.origin == Origin::Range);
            let (a, b) = (a.snapshot(), b.snapshot());
            same_type && a.len() == b.len() && first_difference(&a, &b)?.is_none()
        }
        (Value::Dict(a), Value::Dict(b)) => {
            let (a, b) = (a.snapshot(), b.snapshot());
            let paired: Option<Vec<Value>> = a.keys().map(|key| b.get(key).cloned()).collect();
            let values: Vec<Value> = a.into_values().collect();
            match paired {
                Some(paired) if paired.len() == b.len() => first_difference(&values, &paired)?.is_none(),
                _ => false,
            }
        }
        (Value::Namespace(a), Value::Namespace(b)) => Arc::ptr_eq(a, b),
        (Value::Global(a), Value::Global(b)) => a == b,
        (Value::None, Value::None) | (Value::Omit, Value::Omit) | (Value::Blank, Value::Blank) => true,
        _ => is_number(left) && is_number(right) && numbers(left, right)?.is_eq(),
    })
}

fn first_difference(left: &[Value], right: &[Value]) -> Result<Option<usize>> {
    for (index, (a, b)) in left.iter().zip(right).enumerate() {
        if !equal(a, b)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

pub fn position(items: &[Value], wanted: &Value) -> Result<Option<usize>> {
    for (index, item) in items.iter().enumerate() {
        if equal(item, wanted)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

pub fn contains(container: &Value, wanted: &Value) -> Result<bool> {
    match container {
        Value::Str(text) => Ok(text.contains(wanted.as_str()?)),
        Value::List(list) | Value::Tuple(list) => Ok(position(&list.snapshot(), wanted)?.is_some()),
        Value::Dict(dict) => Key::new(wanted).map(|key| dict.lock().contains_key(&key)),
        _ => Err(container.unexpected()),
    }
}

pub fn order(left: &Value, right: &Value) -> Result<Ordering> {
    match (left, right) {
        (Value::Str(a), Value::Str(b)) => Ok(a.cmp(b)),
        (Value::List(a), Value::List(b)) | (Value::Tuple(a), Value::Tuple(b))
            if a.origin != Origin::Range && b.origin != Origin::Range =>
        {
            let (a, b) = (a.items()?, b.items()?);
            first_difference(&a, &b)?.map_or(Ok(a.len().cmp(&b.len())), |index| order(&a[index], &b[index]))
        }
        _ if is_number(left) && is_number(right) => numbers(left, right),
        _ => {
            let (left, right) = (left.type_name()?, right.type_name()?);
            // In Ansible, a range may have become a list, depending on the calls that it has passed through.
            if left == "range" || right == "range" {
                return Err(Fault::Inexact("a range is ordered".into()));
            }
            Err(Fault::error(format!(
                "ordering is not supported between instances of '{left}' and '{right}'"
            )))
        }
    }
}

/// A stable sort of items by their keys.
pub fn sort<T>(keyed: Vec<(Value, T)>, reverse: bool) -> Result<Vec<T>> {
    // The standard library's sort may panic if comparisons fail partway through, so this uses a plain merge sort.
    fn merge_sort<T>(mut items: Vec<T>, goes_after: &dyn Fn(&T, &T) -> bool) -> Vec<T> {
        if items.len() < 2 {
            return items;
        }
        let mut right = merge_sort(items.split_off(items.len() / 2), goes_after).into_iter().peekable();
        let mut merged = Vec::new();
        for item in merge_sort(items, goes_after) {
            merged.extend(std::iter::from_fn(|| right.next_if(|other| goes_after(&item, other))));
            merged.push(item);
        }
        merged.extend(right);
        merged
    }
    let fault = Cell::new(None);
    let after = if reverse { Ordering::Less } else { Ordering::Greater };
    let sorted =
        merge_sort(keyed, &|a, b| order(&a.0, &b.0).map_err(|error| fault.set(Some(error))) == Ok(after));
    fault.take().map_or_else(|| Ok(sorted.into_iter().map(|(_, item)| item).collect()), Err)
}
