//! Writes template error messages that say what is wrong without showing the value of any variable.

use base::suggest::did_you_mean;
use regex::{Captures, Regex};

use crate::fault::{Cause, Marker};
use crate::session::Session;
use crate::templar::TemplateError;
use crate::value::Value;

/// Words that Python's error messages put in quotes and that are not the values of variables.
const VOCABULARY: [&str; 17] = [
    "str", "int", "float", "bool", "list", "dict", "tuple", "range", "bytes", "NoneType", "utf-8", "integer",
    "key", "value", "/", "//", "%",
];

/// Masks the values in `failure.values` and, unless the error is about something undefined, every quoted string in the
/// message. Text for which `is_code` returns true is kept, because it is part of a template's source.
pub fn without_values(failure: &TemplateError, is_code: impl Fn(&str) -> bool) -> String {
    let mut message = failure.message.clone();
    let mut values: Vec<&String> = failure.values.iter().filter(|v| v.len() > 3 && !is_code(v)).collect();
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    for value in values {
        message = message.replace(value, "***");
    }
    if failure.undefined {
        return message;
    }
    // A quoted string after one of these words is a name, not a value, so it is kept.
    let quoted = concat!(
        r"(?s)(plugin |named |tag |expected token |expected |looking for |\bb|\B)",
        r#"(?:'((?:\\.|[^'\\])*)'|"((?:\\.|[^"\\])*)")"#
    );
    let Ok(quoted) = Regex::new(quoted) else { return String::new() };
    let blank = |found: &Captures| {
        let text = found.get(2).or(found.get(3)).map_or("", |text| text.as_str());
        let is_name = found[1].len() > 1
            || VOCABULARY.contains(&text)
            || ["_Ansible", "end of "].iter().any(|start| text.starts_with(start));
        if is_name || is_code(text) { found[0].to_owned() } else { "'***'".to_owned() }
    };
    quoted.replace_all(&message, blank).into_owned()
}

/// Extracts the name from Jinja's message "'name' is undefined".
pub fn undefined_name(message: &str) -> Option<&str> {
    message.split_once("' is undefined")?.0.rsplit('\'').next()
}

pub fn near_variable(session: &Session, name: &str) -> String {
    let names = session.ask(|templar| templar.variable_names()).unwrap_or_default();
    did_you_mean(name, names.iter().map(String::as_str))
}

/// If a variable's value is a marker, adds the variable's name to its message. A message that already names something
/// undefined is left as it is.
pub fn blaming(value: Value, variable: &str) -> Value {
    let blame = |message: &str| format!("{}, in the variable '{variable}'", message.trim_end_matches('.'));
    let Value::Marker(marker) = &value else { return value };
    Value::Marker(Marker::new(match &marker.cause {
        Cause::Undefined(message) if undefined_name(message).is_none() => Cause::Undefined(blame(message)),
        Cause::Error(message) => Cause::Error(blame(message)),
        _ => return value,
    }))
}

pub fn describe(marker: &Marker, session: &Session) -> String {
    let message = match marker.cause {
        Cause::Missing { .. } => marker.message(),
        _ => session.without_variables(marker.message()),
    };
    let hint = match &marker.cause {
        Cause::Missing { missing, owner: Some(Value::Dict(owner)), .. } => {
            let key = missing.trim_end_matches(['\'', ']']).rsplit(['.', '\'']).next().unwrap_or_default();
            did_you_mean(key, owner.keys().iter().filter_map(|key| key.as_str().ok()))
        }
        Cause::Missing { missing, owner: None, .. } => near_variable(session, missing),
        Cause::Undefined(_) => {
            undefined_name(&message).map(|name| near_variable(session, name)).unwrap_or_default()
        }
        _ => String::new(),
    };
    format!("{}.{hint}", message.trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_jinjas_tokens_are_names() {
        let message = "expected token ':', but the token 'hunter2' is refused";
        let failure = TemplateError { message: message.into(), ..Default::default() };
        assert_eq!(without_values(&failure, |_| false), "expected token ':', but the token '***' is refused");
    }

    #[test]
    fn values_go_and_names_stay() {
        let message = "The filter plugin 'ansible.builtin.f' failed: can't use 'hunter2' or b'x1' as 'int' \
            in 'a.txt' (swordfish)";
        let failure =
            TemplateError { message: message.into(), values: vec!["swordfish".into()], ..Default::default() };
        assert_eq!(
            without_values(&failure, |text| text == "a.txt"),
            "The filter plugin 'ansible.builtin.f' failed: can't use '***' or '***' as 'int' in 'a.txt' (***)"
        );
    }
}
