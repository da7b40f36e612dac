//! Puts template errors into words that name what is wrong and show no variable's value.

use base::suggest::did_you_mean;
use regex::{Captures, Regex};

use crate::fault::{Cause, Marker};
use crate::session::Session;
use crate::templar::TemplateError;
use crate::value::Value;

/// What Python's messages quote that is no value.
const VOCABULARY: [&str; 17] = [
    "str", "int", "float", "bool", "list", "dict", "tuple", "range", "bytes", "NoneType", "utf-8", "integer",
    "key", "value", "/", "//", "%",
];

/// Blanks the known values and all that is quoted, except what `is_code` finds in a template's own text.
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
    // What follows one of these words is a name.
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

/// The name in Jinja's "'name' is undefined".
pub fn undefined_name(message: &str) -> Option<&str> {
    message.split_once("' is undefined")?.0.rsplit('\'').next()
}

pub fn near_variable(session: &Session, name: &str) -> String {
    let names = session.ask(|templar| templar.variable_names()).unwrap_or_default();
    did_you_mean(name, names.iter().map(String::as_str))
}

/// Adds the variable's name to a fault in its value, where the message has no name to go by.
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
