//! The methods of `str`.

use crate::args::{Arg, Args};
use crate::fault::{Fault, Result};
use crate::value::{Value, check_bytes, check_items};

pub fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)
}

pub fn lines(text: &str) -> Vec<&str> {
    let is_break = |c: char| "\n\r\x0b\x0c\x1c\x1d\x1e\u{85}\u{2028}\u{2029}".contains(c);
    let (mut lines, mut rest) = (Vec::new(), text);
    while let Some((line, after)) = rest.split_once(is_break) {
        lines.push(line);
        rest = rest[line.len()..].strip_prefix("\r\n").unwrap_or(after);
    }
    lines.extend(Some(rest).filter(|rest| !rest.is_empty()));
    lines
}

pub fn zero_filled(text: &str, width: usize) -> String {
    let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    format!("{sign}{}{digits}", "0".repeat(width.saturating_sub(text.chars().count())))
}

/// Declines text that is not ASCII, because its case and character classes depend on Python's own Unicode tables.
pub fn ascii(text: &str) -> Result<&str> {
    if text.is_ascii() { Ok(text) } else { Err(Fault::Declined) }
}

pub fn strip(text: &str, chars: Arg, (left, right): (bool, bool)) -> Result {
    let chars = chars.optional().map(Value::as_str).transpose()?;
    let is_stripped = |c: char| chars.map_or_else(|| is_space(c), |chars| chars.contains(c));
    let text = if left { text.trim_start_matches(is_stripped) } else { text };
    Ok(if right { text.trim_end_matches(is_stripped) } else { text }.into())
}

pub fn replace(text: &str, old: &str, new: &str, count: usize) -> Result {
    check_bytes(text.matches(old).take(count).count().saturating_mul(new.len()))?;
    Ok(text.replacen(old, new, count).into())
}

fn split(text: &str, args: &Args, from_the_right: bool) -> Result {
    let [separator, limit] = args.bind(["sep", "maxsplit"])?;
    let parts = limit.count_or(usize::MAX)?.saturating_add(1);
    let pieces: Vec<&str> = match separator.optional().map(Value::as_str).transpose()? {
        None if parts == usize::MAX => text.split(is_space).filter(|word| !word.is_empty()).collect(),
        None | Some("") => return Err(Fault::Declined),
        Some(separator) if from_the_right => {
            text.rsplitn(parts, separator).collect::<Vec<_>>().into_iter().rev().collect()
        }
        Some(separator) => text.splitn(parts, separator).collect(),
    };
    check_items(pieces.len())?;
    Ok(pieces.into_iter().collect())
}

pub fn join(items: impl Iterator<Item = Result<String>>, separator: &str) -> Result {
    let mut joined = String::new();
    for (index, item) in items.enumerate() {
        joined += if index > 0 { separator } else { "" };
        joined += &item?;
        check_bytes(joined.len())?;
    }
    Ok(joined.into())
}

pub fn call(text: &str, name: &str, args: &Args) -> Result {
    let argument = || args.one()?.as_str();
    let any_affix = |has: fn(&str, &str) -> bool| {
        let affixes = if let Value::Tuple(affixes) = args.one()? {
            affixes.items()?
        } else {
            vec![args.one()?.clone()]
        };
        affixes
            .iter()
            .try_fold(false, |found, affix| Ok(found || has(text, affix.as_str()?)))
            .map(Value::from)
    };
    let all = |is: fn(&u8) -> bool| {
        Ok((args.none().and(ascii(text))?.as_bytes().iter().all(is) && !text.is_empty()).into())
    };
    let index =
        |offset: Option<usize>| offset.map_or(Value::Int(-1), |offset| text[..offset].chars().count().into());
    let triple = |parts: [&str; 3]| Value::tuple(parts.map(Value::from).into());
    Ok(match name {
        "upper" => args.none().map(|()| text.to_uppercase())?.into(),
        "lower" => args.none().map(|()| text.to_lowercase())?.into(),
        "capitalize" => {
            let (first, rest) = args.none().and(ascii(text))?.split_at(text.len().min(1));
            (first.to_uppercase() + &rest.to_lowercase()).into()
        }
        "strip" => strip(text, args.bind([""])?[0], (true, true))?,
        "lstrip" => strip(text, args.bind([""])?[0], (true, false))?,
        "rstrip" => strip(text, args.bind([""])?[0], (false, true))?,
        "split" => split(text, args, false)?,
        "rsplit" => split(text, args, true)?,
        "splitlines" => args.none().map(|()| lines(text))?.into_iter().collect(),
        "startswith" => any_affix(|text, prefix| text.starts_with(prefix))?,
        "endswith" => any_affix(|text, suffix| text.ends_with(suffix))?,
        "removeprefix" => text.strip_prefix(argument()?).unwrap_or(text).into(),
        "removesuffix" => text.strip_suffix(argument()?).unwrap_or(text).into(),
        "find" => index(text.find(argument()?)),
        "rfind" => index(text.rfind(argument()?)),
        "count" => text.matches(argument()?).count().into(),
        "replace" => {
            let [old, new, count] = args.bind(["", "", ""])?;
            replace(text, old.str()?, new.str()?, count.count_or(usize::MAX)?)?
        }
        "partition" | "rpartition" => {
            let separator =
                Some(argument()?).filter(|separator| !separator.is_empty()).ok_or(Fault::Declined)?;
            let (found, otherwise) = match name {
                "partition" => (text.split_once(separator), [text, "", ""]),
                _ => (text.rsplit_once(separator), ["", "", text]),
            };
            triple(found.map_or(otherwise, |(before, after)| [before, separator, after]))
        }
        "join" => join(args.one()?.items()?.iter().map(|item| item.as_str().map(str::to_owned)), text)?,
        "format" => super::format::braces(text, args)?.into(),
        "zfill" => zero_filled(text, Arg(Some(args.one()?)).count_or(0)?).into(),
        "isdigit" | "isnumeric" | "isdecimal" => all(u8::is_ascii_digit)?,
        "isalpha" => all(u8::is_ascii_alphabetic)?,
        "isalnum" => all(u8::is_ascii_alphanumeric)?,
        _ => return Err(Fault::Declined),
    })
}
