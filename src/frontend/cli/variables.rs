//! Variables from `-e`, in the forms that `ansible-playbook` takes, and env files.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use base::text::read_text;
use base::yaml;
use serde_json::{Map, Value};

type Variables = Map<String, Value>;

/// Loads the variables of all `-e` arguments. Later arguments override earlier ones.
pub fn load(arguments: &[String]) -> Result<Variables> {
    let mut variables = Variables::new();
    for argument in arguments {
        variables.extend(match argument.strip_prefix('@') {
            Some(path) => read_text(Path::new(path))
                .and_then(|text| from_file(&text))
                .with_context(|| format!("-e @{path}"))?,
            None if argument.trim_start().starts_with('{') => from_yaml(argument).context("-e")?,
            None => from_pairs(argument)?,
        });
    }
    Ok(variables)
}

/// Splits `name=value` into the name and the rest. Returns `None` if the text does not start with such a name.
fn assignment(text: &str) -> Option<(&str, &str)> {
    let (name, value) = text.split_once('=')?;
    let name = name.trim_end();
    (!name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_')).then_some((name, value))
}

fn from_yaml(text: &str) -> Result<Variables> {
    // Ansible tries JSON first, in which `1e3` is a number.
    if let Ok(Value::Object(variables)) = base::json::parse(text.as_bytes()) {
        return Ok(variables);
    }
    match <[Value; 1]>::try_from(yaml::read_as(text, yaml::Dialect::Variables)?.documents) {
        Ok([Value::Object(variables)]) => Ok(variables),
        Err(documents) if documents.is_empty() => Ok(Variables::new()),
        _ => bail!("variables must be one YAML or JSON mapping, or KEY=value lines"),
    }
}

fn from_file(text: &str) -> Result<Variables> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let lines =
        (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let mut lines = lines
        .map(|(number, line)| (number, assignment(line.strip_prefix("export ").unwrap_or(line).trim_start())))
        .peekable();
    if lines.peek().is_none_or(|(_, first)| first.is_none()) {
        return from_yaml(&text);
    }
    let variable = |(number, line): (usize, Option<(&str, &str)>)| {
        let (name, value) = line.with_context(|| format!("line {number} is not KEY=value"))?;
        let value = match quoted(value.trim_start()) {
            Some(Ok((value, rest))) if rest.trim().is_empty() || rest.trim_start().starts_with('#') => value,
            Some(_) => bail!("line {number}: the quotes must enclose the whole value, on one line"),
            None => without_comment(value).with_context(|| {
                format!("line {number}: it is not clear whether '#' starts a comment. Quote the value, or put a space after it")
            })?,
        };
        Ok((name.to_owned(), yaml::as_unsafe(value.into())))
    };
    lines.map(variable).collect()
}

/// Some programs cut an env file's value at ` #`, and others do not. `None` if the rest does not look like a comment.
fn without_comment(value: &str) -> Option<String> {
    let (kept, comment) = value.split_once(" #").unwrap_or((value, ""));
    (comment.is_empty() || comment.starts_with(' ')).then(|| kept.trim().to_owned())
}

/// Parses the quoted value at the start of `text`, and returns it with the text after it. Returns `None` if `text` does
/// not start with a quote.
fn quoted(text: &str) -> Option<Result<(String, &str)>> {
    let quote = text.chars().next().filter(|c| matches!(c, '"' | '\''))?;
    let (mut value, mut chars) = (String::new(), text[1..].chars());
    while let Some(c) = chars.next() {
        match (c, chars.clone().next()) {
            _ if c == quote => return Some(Ok((value, chars.as_str()))),
            ('\\', Some(escaped @ ('"' | '\\' | 'n'))) if quote == '"' => {
                value.push(if escaped == 'n' { '\n' } else { escaped });
                chars.next();
            }
            _ => value.push(c),
        }
    }
    Some(Err(anyhow!("a quote is not closed")))
}

/// Parses pairs such as `a=1 b='two words' c={{ a }}`. As in Ansible, every value is a string.
fn from_pairs(mut rest: &str) -> Result<Variables> {
    let mut variables = Variables::new();
    while !rest.trim().is_empty() {
        let (name, text) = assignment(rest.trim_start()).context("-e takes key=value, JSON or @file")?;
        let is_outside_braces = |end: usize| {
            ["{{", "{%"].map(|s| text[..end].matches(s).count())
                == ["}}", "%}"].map(|s| text[..end].matches(s).count())
        };
        let starts_next =
            |end: usize| assignment(text[end..].trim_start()).is_some() && is_outside_braces(end);
        let end =
            text.match_indices(' ').map(|(end, _)| end).find(|end| starts_next(*end)).unwrap_or(text.len());
        let value;
        (value, rest) = quoted(text)
            .unwrap_or_else(|| Ok((text[..end].to_owned(), &text[end..])))
            .with_context(|| format!("-e {name}"))?;
        variables.insert(name.to_owned(), value.into());
    }
    Ok(variables)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn pairs_may_hold_spaces_quotes_and_templates() {
        let variables = from_pairs(r#"a=1 b='x y' c={{ a | f(1, k=2) }}! d=two words e="#).unwrap();
        assert_eq!(
            Value::from(variables),
            json!({"a": "1", "b": "x y", "c": "{{ a | f(1, k=2) }}!", "d": "two words", "e": ""})
        );
    }

    #[test]
    fn env_files_are_told_from_yaml() {
        let variables =
            from_file("# note\r\nexport A=1 # one\r\nB = \"x # \\\"y\\\"\"\r\nC=a=b: c#d\r\n").unwrap();
        assert_eq!(
            Value::from(variables),
            yaml::as_unsafe(json!({"A": "1", "B": "x # \"y\"", "C": "a=b: c#d"}))
        );
        assert_eq!(Value::from(from_file("a: b=c").unwrap()), json!({"a": "b=c"}));
        assert!(from_file("A=1\nhunter2").unwrap_err().to_string().starts_with("line 2"));
    }
}
