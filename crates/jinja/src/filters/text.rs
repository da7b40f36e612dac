//! Filters on text.

use super::{Call, Table};
use crate::fault::{Fault, Result};
use crate::python::{format, print, strings};
use crate::value::{Value, check_bytes};

pub const FILTERS: Table = &[
    ("string", |call| call.args.none().and_then(|()| keeping_markup(call, |text| Ok(text.into())))),
    ("safe", |call| call.args.none().and(print::text(call.input)).map(|text| Value::Markup(text.into()))),
    ("upper", |call| method(call, "upper")),
    ("lower", |call| method(call, "lower")),
    ("capitalize", |call| method(call, "capitalize")),
    ("trim", |call| {
        keeping_markup(call, |text| strings::strip(text, call.args.bind(["chars"])?[0], (true, true)))
    }),
    ("split", |call| strings::call(call.input.as_str()?, "split", call.args)),
    ("replace", |call| {
        let [old, new, count] = call.args.bind(["old", "new", "count"])?;
        let [text, old, new] = [call.input, old.required()?, new.required()?].map(print::text);
        strings::replace(&text?, &old?, &new?, count.count_or(usize::MAX)?)
    }),
    ("format", |call| {
        let operand = match (call.args.positional.is_empty(), call.args.named.is_empty()) {
            (_, true) => Value::tuple(call.args.positional.clone()),
            (true, false) => Value::dict(crate::python::methods::entries_from(call.args)?),
            (false, false) => return Err(Fault::Declined),
        };
        format::percent(call.input.as_str()?, &operand).map(Value::from)
    }),
    ("title", title),
    ("indent", indent),
    ("truncate", truncate),
    ("quote", quote),
    ("basename", |call| {
        Ok(call.args.none().and(call.input.as_str())?.rsplit('/').next().unwrap_or_default().into())
    }),
    ("dirname", |call| {
        let path = call.args.none().and(call.input.as_str())?;
        let head = &path[..path.rfind('/').map_or(0, |slash| slash + 1)];
        Ok(Some(head.trim_end_matches('/')).filter(|head| !head.is_empty()).unwrap_or(head).into())
    }),
];

fn keeping_markup(call: &Call, change: impl FnOnce(&str) -> Result) -> Result {
    match (call.input, change(&print::text(call.input)?)?) {
        (Value::Markup(_), Value::Str(text)) => Ok(Value::Markup(text)),
        (_, changed) => Ok(changed),
    }
}

fn method(call: &Call, name: &str) -> Result {
    keeping_markup(call, |text| strings::call(text, name, call.args))
}

fn title(call: &Call) -> Result {
    let text = call.args.none().and(print::text(call.input))?;
    let mut starts_word = true;
    let recase = |c: char| {
        let cased = if starts_word { c.to_ascii_uppercase() } else { c.to_ascii_lowercase() };
        starts_word = strings::is_space(c) || "-({[<".contains(c);
        cased
    };
    Ok(strings::ascii(&text)?.chars().map(recase).collect::<String>().into())
}

fn indent(call: &Call) -> Result {
    let [width, first, blank] = call.args.bind(["width", "first", "blank"])?;
    let indentation = match width.0 {
        Some(Value::Str(text)) => text.to_string(),
        _ => " ".repeat(width.count_or(4)?),
    };
    let (first, blank) = (first.flag_or(false)?, blank.flag_or(false)?);
    if !matches!(call.input, Value::Str(_) | Value::Markup(_)) {
        return Err(Fault::Declined);
    }
    keeping_markup(call, |text| {
        let mut out = String::new();
        for (index, line) in strings::lines(&format!("{text}\n")).into_iter().enumerate() {
            out += if index > 0 { "\n" } else { "" };
            if if index == 0 { first } else { blank || !line.is_empty() } {
                out += &indentation;
            }
            out += line;
            check_bytes(out.len())?;
        }
        Ok(out.into())
    })
}

fn truncate(call: &Call) -> Result {
    let [length, kill_words, end, leeway] = call.args.bind(["length", "killwords", "end", "leeway"])?;
    let (text, length, end) = (call.input.as_str()?, length.count_or(255)?, end.str_or("...")?);
    let room = length.checked_sub(end.chars().count()).ok_or(Fault::Declined)?;
    if text.chars().count() <= length + leeway.count_or(5)? {
        return Ok(text.into());
    }
    let cut: String = text.chars().take(room).collect();
    let kept = match cut.rsplit_once(' ') {
        Some((whole_words, _)) if !kill_words.flag_or(false)? => whole_words,
        _ => &cut,
    };
    Ok(format!("{kept}{end}").into())
}

fn quote(call: &Call) -> Result {
    call.args.none()?;
    let text = if let Value::None = call.input { String::new() } else { print::unmarked_text(call.input)? };
    let is_safe =
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c));
    Ok(if is_safe { text } else { format!("'{}'", text.replace('\'', r#"'"'"'"#)) }.into())
}
