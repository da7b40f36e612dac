//! The `%` operator and `str.format`, for the usual conversions.

use super::print;
use crate::args::Args;
use crate::fault::{Fault, Result};
use crate::value::{Value, check_bytes};

/// Formats by a `%` specification such as `05d` or `-8s`.
fn convert(specification: &str, conversion: char, value: &Value) -> Result<String> {
    let (left_aligned, rest) =
        specification.strip_prefix('-').map_or((false, specification), |rest| (true, rest));
    let (width, precision) =
        rest.split_once('.').map_or((rest, None), |(width, precision)| (width, Some(precision)));
    let number = |digits: &str| match digits {
        "" => Ok(0),
        _ if digits.starts_with('+') => Err(Fault::Declined),
        _ => digits.parse::<u8>().map(usize::from).map_err(|_| Fault::Declined),
    };
    let natural = || u64::try_from(value.as_int()?).map_err(|_| Fault::Declined);
    let text = match (conversion, precision, value) {
        ('s', None, _) => print::text(value)?,
        ('r', None, _) => print::repr(value)?,
        ('d' | 'i', None, Value::Float(float)) if float.abs() < 1e18 => (*float as i64).to_string(),
        ('d' | 'i', None, _) => value.as_int()?.to_string(),
        ('x', None, _) => format!("{:x}", natural()?),
        ('X', None, _) => format!("{:X}", natural()?),
        ('o', None, _) => format!("{:o}", natural()?),
        ('f', _, _) if value.as_float()?.is_finite() => {
            format!("{:.*}", precision.map_or(Ok(6), number)?, value.as_float()?)
        }
        _ => return Err(Fault::Declined),
    };
    let pads_with_zeros = width.starts_with('0') && !matches!(conversion, 's' | 'r');
    let width = number(width)?;
    Ok(match (left_aligned, pads_with_zeros) {
        (true, _) => format!("{text:<width$}"),
        (false, true) => super::strings::zero_filled(&text, width),
        (false, false) => format!("{text:>width$}"),
    })
}

pub fn percent(pattern: &str, operand: &Value) -> Result<String> {
    let mut positional =
        if let Value::Tuple(items) = operand { items.items()? } else { vec![operand.clone()] }.into_iter();
    let mut used_a_key = false;
    let (mut out, mut rest) = (String::new(), pattern);
    while let Some((literal, after)) = rest.split_once('%') {
        out += literal;
        if let Some(after) = after.strip_prefix('%') {
            out.push('%');
            rest = after;
            continue;
        }
        let (value, after) = match after.strip_prefix('(').and_then(|after| after.split_once(')')) {
            Some((key, after)) => {
                used_a_key = true;
                (operand.as_dict()?.get(&key.into())?, after)
            }
            None => (positional.next().filter(|_| !used_a_key), after),
        };
        let (end, conversion) =
            after.char_indices().find(|(_, c)| c.is_ascii_alphabetic()).ok_or(Fault::Declined)?;
        out += &convert(&after[..end], conversion, &value.ok_or(Fault::Declined)?)?;
        check_bytes(out.len())?;
        rest = &after[end + 1..];
    }
    if positional.len() > 0 && !used_a_key { Err(Fault::Declined) } else { Ok(out + rest) }
}

pub fn braces(pattern: &str, args: &Args) -> Result<String> {
    let (mut out, mut rest) = (String::new(), pattern);
    let (mut automatic, mut is_numbered) = (0, false);
    while let Some(start) = rest.find(['{', '}']) {
        out += &rest[..start];
        rest = &rest[start..];
        if rest.starts_with("{{") || rest.starts_with("}}") {
            out += &rest[..1];
            rest = &rest[2..];
            continue;
        }
        let (field, after) =
            rest.strip_prefix('{').and_then(|rest| rest.split_once('}')).ok_or(Fault::Declined)?;
        let (name, specification) = field.split_once(':').unwrap_or((field, ""));
        let value = if name.is_empty() {
            automatic += 1;
            args.positional.get(automatic - 1)
        } else if name.bytes().all(|byte| byte.is_ascii_digit()) {
            is_numbered = true;
            name.parse().ok().and_then(|index: usize| args.positional.get(index))
        } else {
            args.named.iter().find(|(known, _)| known == name).map(|(_, value)| value)
        };
        let value = value.filter(|_| automatic == 0 || !is_numbered).ok_or(Fault::Declined)?;
        out += &match (specification.char_indices().last(), value) {
            (None, _) => print::text(value)?,
            (Some((end, conversion @ ('d' | 'x'))), Value::Int(_))
            | (Some((end, conversion @ 'f')), Value::Int(_) | Value::Float(_))
                if !specification.starts_with('-') =>
            {
                convert(&specification[..end], conversion, value)?
            }
            _ => return Err(Fault::Declined),
        };
        check_bytes(out.len())?;
        rest = after;
    }
    Ok(out + rest)
}
