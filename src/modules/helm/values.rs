//! The values that the options `values_files`, `release_values` and `set_values` add up to.
//!
//! We read the syntax of `--set` ourselves, so that no password is among the arguments of a program.

use std::iter::Peekable;
use std::str::Chars;

use anyhow::{Context as _, Result, anyhow, bail};
use base::yaml::Dialect;
use base::{text, yaml};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::engine::chart::values::merge;
use crate::engine::source::download::download;
use crate::modules::Context;

/// Helm's own limit on an index in a list.
const LARGEST_INDEX: usize = 65536;
const DEEPEST_KEY: usize = 30;

#[derive(Serialize, Deserialize)]
pub struct Sources {
    values_files: Vec<String>,
    release_values: Value,
    set_values: Vec<SetValue>,
}

#[derive(Serialize, Deserialize)]
struct SetValue {
    value: String,
    value_type: ValueType,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ValueType {
    Raw,
    String,
    Json,
    File,
}

pub struct Gathered {
    pub values: Value,
    /// A `--set` for each whole number that `set_values` gives. From a file, helm would read it as a float.
    pub flags: Vec<String>,
}

impl Sources {
    pub fn gather(&self, context: &Context) -> Result<Gathered> {
        let (environment, mut values) = (&context.task.invocation.environment, json!({}));
        let read = |path: &str| match path.contains("://") {
            true => text::decode(download(path, environment, context.task.connection.request_timeout)?.1),
            false => {
                text::read_text(&environment.path(path)).with_context(|| format!("{path} cannot be read"))
            }
        };
        for (number, path) in (1..).zip(&self.values_files) {
            let parsed = yaml::read_as(&read(path)?, Dialect::Helm)
                .map_err(|error| anyhow!("values_files, file {number}, {error}"))?;
            for document in parsed.documents {
                if !document.is_object() {
                    bail!("values_files, file {number}: values must be a mapping");
                }
                merge(&mut values, document);
            }
        }
        merge(&mut values, self.release_values.clone());
        let flags = assign_all(&self.set_values, &mut values, &read)?;
        Ok(Gathered { values, flags })
    }
}

fn assign_all(
    entries: &[SetValue],
    values: &mut Value,
    read: &dyn Fn(&str) -> Result<String>,
) -> Result<Vec<String>> {
    let mut numbered: Vec<_> = (1..).zip(entries).collect();
    // helm takes the flags by their kind, in this order.
    numbered.sort_by_key(|(_, entry)| {
        [ValueType::Json, ValueType::Raw, ValueType::String, ValueType::File]
            .iter()
            .position(|kind| *kind == entry.value_type)
    });
    let mut numbers = Vec::new();
    for (number, entry) in numbered {
        for (key, value) in
            parse(entry, read).with_context(|| format!("Entry {number} of set_values is not valid"))?
        {
            numbers.extend(
                (value.is_i64() && entry.value_type == ValueType::Raw).then(|| (key.clone(), value.clone())),
            );
            *key.steps.iter().fold(&mut *values, |place, step| step.enter(place)) = value;
        }
    }
    let still_holds = |(key, number): &(Key, Value)| {
        key.steps.iter().try_fold(&*values, |place, step| step.find(place)) == Some(number)
    };
    Ok(numbers
        .into_iter()
        .filter(still_holds)
        .map(|(key, number)| format!("--set={}={number}", key.written()))
        .collect())
}

#[derive(Clone)]
struct Key {
    steps: Vec<Step>,
}

#[derive(Clone)]
enum Step {
    Name(String),
    Index(usize),
}

impl Key {
    fn written(&self) -> String {
        let write = |step: &Step| match step {
            Step::Name(name) => name.chars().fold(".".to_owned(), |text, c| {
                format!("{text}{}{c}", if "\\.,=[".contains(c) { "\\" } else { "" })
            }),
            Step::Index(index) => format!("[{index}]"),
        };
        String::from_iter(self.steps.iter().map(write)).split_off(1)
    }
}

impl Step {
    fn find<'v>(&self, place: &'v Value) -> Option<&'v Value> {
        match self {
            Self::Name(name) => place.get(name),
            Self::Index(index) => place.get(index),
        }
    }

    /// Makes room for this step, and returns the place that it leads to.
    fn enter<'v>(&self, place: &'v mut Value) -> &'v mut Value {
        match self {
            Self::Name(name) => {
                if !place.is_object() {
                    *place = json!({});
                }
                &mut place[name]
            }
            Self::Index(index) => {
                let mut items = if let Value::Array(items) = place.take() { items } else { Vec::new() };
                items.resize(items.len().max(index + 1), Value::Null);
                *place = items.into();
                &mut place[index]
            }
        }
    }
}

/// Reads assignments such as `a.b[0]=1,c={x,y}`. Errors do not quote them.
fn parse(entry: &SetValue, read: &dyn Fn(&str) -> Result<String>) -> Result<Vec<(Key, Value)>> {
    let text = if entry.value_type == ValueType::Raw { unquoted(&entry.value)? } else { entry.value.clone() };
    let (mut rest, mut assignments) = (text.chars().peekable(), Vec::new());
    let scalar = |text: String| match entry.value_type {
        ValueType::File => read(&text).map(Value::from),
        ValueType::Raw => Ok(typed(text)),
        _ => Ok(text.into()),
    };
    while rest.peek().is_some() {
        let key = parse_key(&mut rest)?;
        let value = if entry.value_type == ValueType::Json {
            parse_json(&mut rest)?
        } else if rest.next_if_eq(&'{').is_some() {
            let mut items = Vec::new();
            loop {
                let (item, end) = until(&mut rest, ",}");
                items.push(scalar(item)?);
                if end.context("a list must end with }")? == '}' {
                    break;
                }
            }
            rest.next_if_eq(&',');
            items.into()
        } else {
            scalar(until(&mut rest, ",").0)?
        };
        assignments.push((key, value));
    }
    Ok(assignments)
}

/// kubernetes.core reads a raw entry as a shell would, so playbooks put quotes around a space and double a backslash.
fn unquoted(text: &str) -> Result<String> {
    let (mut plain, mut quote, mut rest) = (String::new(), None, text.chars().peekable());
    while let Some(c) = rest.next() {
        match (quote, c) {
            (None, '\'' | '"') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            (None | Some('"'), '\\') => {
                plain.push(rest.next_if(|next| "\\\"' ".contains(*next)).unwrap_or(c))
            }
            _ => plain.push(c),
        }
    }
    quote.map_or(Ok(plain), |_| {
        bail!("a quote is not closed. Put a backslash before it, or use value_type: string")
    })
}

fn parse_key(rest: &mut Peekable<Chars>) -> Result<Key> {
    let (mut steps, mut end) = (Vec::new(), Some('.'));
    while end != Some('=') {
        match end {
            _ if steps.len() > DEEPEST_KEY => bail!("a key has more than {DEEPEST_KEY} parts"),
            Some('.') => {
                let name;
                (name, end) = until(rest, ".[=,");
                steps.push(Step::Name(name));
            }
            Some('[') => {
                let index = until(rest, "]").0.parse().ok().filter(|index| *index <= LARGEST_INDEX);
                steps.push(Step::Index(
                    index.with_context(|| format!("an index must be a number up to {LARGEST_INDEX}"))?,
                ));
                end = rest.next();
            }
            _ => bail!("a key has no value. Write key=value, and put a backslash before a comma in a value"),
        }
    }
    Ok(Key { steps })
}

fn parse_json(rest: &mut Peekable<Chars>) -> Result<Value> {
    let text = String::from_iter(rest.clone());
    let mut stream = serde_json::Deserializer::from_str(&text).into_iter();
    let value = stream.next().unwrap_or(Ok(Value::Null)).ok().context("a value is not JSON")?;
    for _ in text[..stream.byte_offset()].chars() {
        rest.next();
    }
    while rest.next_if(|c| c.is_whitespace() || *c == ',').is_some() {}
    Ok(value)
}

/// Reads up to one of the `stops`, and returns that too. A backslash makes the next character plain text.
fn until(rest: &mut Peekable<Chars>, stops: &str) -> (String, Option<char>) {
    let mut text = String::new();
    loop {
        match rest.next() {
            Some('\\') => text.extend(rest.next()),
            Some(c) if !stops.contains(c) => text.push(c),
            stop => return (text, stop),
        }
    }
}

fn typed(text: String) -> Value {
    match text.to_lowercase().as_str() {
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        digits if digits.starts_with('0') && digits != "0" => text.into(),
        other => other.parse::<i64>().map_or_else(|_| text.as_str().into(), Value::from),
    }
}

#[cfg(test)]
mod tests {
    use cluster::testing::yaml;

    use super::*;

    fn assigned(entries: &[(ValueType, &str)]) -> Result<(Value, Vec<String>)> {
        let entries = Vec::from_iter(
            entries.iter().map(|&(value_type, value)| SetValue { value: value.into(), value_type }),
        );
        let mut values = yaml("{list: [{a: 1}]}");
        let flags = assign_all(&entries, &mut values, &|path| Ok(format!("from {path}")))?;
        Ok((values, flags))
    }

    #[test]
    fn values_are_set_as_helm_does() {
        let (values, flags) = assigned(&[
            (ValueType::String, "text=1,over=x"),
            (
                ValueType::Raw,
                r"list[0].b=True,list[2]=007,a\.b.c=1000000,over=2,set={1,x},comma=a\,b=c,none=null",
            ),
            (ValueType::Json, r#"json={"a": [1]}, more=2"#),
            (ValueType::File, "file=a.txt"),
            (ValueType::Raw, r#""c\.d"='x y',e\\.f=\'"#),
        ])
        .unwrap();
        let expected = "{list: [{a: 1, b: true}, null, '007'], a.b: {c: 1000000}, over: x, set: [1, x], comma: 'a,b=c', none: null,
            text: '1', json: {a: [1]}, more: 2, file: from a.txt, c.d: x y, e.f: \"'\"}";
        assert_eq!((values, flags), (yaml(expected), vec![r"--set=a\.b.c=1000000".into()]));
        for bad in ["secret", "a=1,secret", "a[x]=1", "a[99999]=1", "a={secret", "a='secret", "a[0]secret=1"]
        {
            assert!(!format!("{:#}", assigned(&[(ValueType::Raw, bad)]).unwrap_err()).contains("secret"));
        }
    }
}
