//! Filters and tests with regular expressions.

use super::{Call, Table};
use crate::args::{Arg, Args};
use crate::fault::{Fault, Result};
use crate::python::print;
use crate::python::regex::{Flags, Groups, Pattern};
use crate::value::{Value, check_bytes};

pub const FILTERS: Table = &[
    ("regex_replace", replace),
    ("regex_search", search),
    ("regex_findall", find_all),
    ("regex_escape", |call| {
        let escape =
            |c: char| "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c".contains(c).then_some('\\').into_iter().chain([c]);
        Ok(call.args.none().and(print::text(call.input))?.chars().flat_map(escape).collect::<String>().into())
    }),
];

pub const TESTS: Table = &[
    ("search", |call| is_found(call, false)),
    ("regex", |call| is_found(call, false)),
    ("match", |call| is_found(call, true)),
];

fn compile(call: &Call, pattern: Arg, ignore_case: Arg, multiline: Arg) -> Result<(Pattern, String)> {
    let subject = print::unmarked_text(call.input)?;
    let flags = Flags { ignore_case: ignore_case.flag_or(false)?, multiline: multiline.flag_or(false)? };
    Ok((Pattern::new(pattern.str()?, flags, &subject)?, subject))
}

fn group<'a>(subject: &'a str, groups: &Groups, number: usize) -> Option<&'a str> {
    subject.get(groups.get(number)?.clone()?)
}

fn is_found(call: &Call, at_the_start: bool) -> Result {
    let [pattern, ignore_case, multiline] = call.args.bind(["pattern", "ignorecase", "multiline"])?;
    let (pattern, subject) = compile(call, pattern, ignore_case, multiline)?;
    let first = pattern.matches(&subject, 1)?.pop().and_then(|groups| groups[0].clone());
    Ok(first.is_some_and(|whole| whole.start == 0 || !at_the_start).into())
}

fn search(call: &Call) -> Result {
    let (pattern, wanted) = call.args.split_first()?;
    let options = Args { positional: Vec::new(), named: wanted.named };
    let [ignore_case, multiline] = options.bind(["ignorecase", "multiline"])?;
    let (pattern, subject) = compile(call, Arg(Some(pattern)), ignore_case, multiline)?;
    let number = |reference: &Value| {
        let name = reference.as_str()?.strip_prefix('\\').ok_or(Fault::Declined)?;
        match name.strip_prefix("g<").and_then(|name| name.strip_suffix('>')) {
            Some(name) if name.parse::<usize>().is_err() => pattern.group(name),
            None if name.parse::<usize>().is_ok() => pattern.group(name),
            _ => Err(Fault::Declined),
        }
    };
    let numbers = wanted.positional.iter().map(number).collect::<Result<Vec<_>>>()?;
    let Some(groups) = pattern.matches(&subject, 1)?.pop() else { return Ok(Value::None) };
    let text = |number| group(&subject, &groups, number).map_or(Value::None, Value::from);
    Ok(if numbers.is_empty() { text(0) } else { numbers.into_iter().map(text).collect() })
}

fn find_all(call: &Call) -> Result {
    let [pattern, multiline, ignore_case] = call.args.bind(["regex", "multiline", "ignorecase"])?;
    let (pattern, subject) = compile(call, pattern, ignore_case, multiline)?;
    let found = |groups: &Groups| {
        let text = |number| Value::from(group(&subject, groups, number).unwrap_or_default());
        match pattern.group_count() {
            count @ (0 | 1) => text(count),
            count => Value::tuple((1..=count).map(text).collect()),
        }
    };
    Ok(pattern.matches(&subject, usize::MAX)?.iter().map(found).collect())
}

/// Parses a replacement string into pieces. Each is literal text and the number of the group that follows it, if any.
fn parse_replacement(mut rest: &str, pattern: &Pattern) -> Result<Vec<(String, Option<usize>)>> {
    let mut pieces = Vec::new();
    while let Some((text, escape)) = rest.split_once('\\') {
        let (code, after) = escape.split_at_checked(1).ok_or(Fault::Declined)?;
        rest = after;
        pieces.push(match code {
            "n" => (format!("{text}\n"), None),
            "t" => (format!("{text}\t"), None),
            "\\" => (format!("{text}\\"), None),
            "g" => {
                let (name, after) =
                    after.strip_prefix('<').and_then(|after| after.split_once('>')).ok_or(Fault::Declined)?;
                rest = after;
                (text.to_owned(), Some(pattern.group(name)?))
            }
            "1" | "2" | "3" | "4" | "5" | "6" | "7" | "8" | "9"
                if !after.starts_with(|c: char| c.is_ascii_digit()) =>
            {
                (text.to_owned(), Some(pattern.group(code)?))
            }
            _ if code.starts_with(|c: char| c.is_ascii_punctuation()) => (format!("{text}\\{code}"), None),
            _ => return Err(Fault::Declined),
        });
    }
    pieces.push((rest.to_owned(), None));
    Ok(pieces)
}

fn replace(call: &Call) -> Result {
    let [pattern, replacement, ignore_case, multiline, count] =
        call.args.bind(["pattern", "replacement", "ignorecase", "multiline", "count"])?;
    let (pattern, subject) = compile(call, pattern, ignore_case, multiline)?;
    let pieces = parse_replacement(replacement.str_or("")?, &pattern)?;
    let limit = Some(count.count_or(0)?).filter(|count| *count > 0).unwrap_or(usize::MAX);
    let (mut out, mut copied) = (String::new(), 0);
    for groups in pattern.matches(&subject, limit)? {
        let whole = groups[0].clone().unwrap_or_default();
        out += subject.get(copied..whole.start).ok_or(Fault::Declined)?;
        for (text, number) in &pieces {
            out += text;
            out += number.and_then(|number| group(&subject, &groups, number)).unwrap_or_default();
            check_bytes(out.len())?;
        }
        copied = whole.end;
    }
    Ok((out + &subject[copied..]).into())
}
