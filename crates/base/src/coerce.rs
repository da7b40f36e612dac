//! Reads a scalar as Ansible reads the value of an option.

use serde_json::Value;

/// `None` for a word that Ansible does not take for true or false.
pub fn boolean(value: &Value) -> Option<bool> {
    match text(value)?.trim().to_lowercase().as_str() {
        "y" | "yes" | "on" | "1" | "1.0" | "true" | "t" => Some(true),
        "n" | "no" | "off" | "0" | "0.0" | "false" | "f" => Some(false),
        _ => None,
    }
}

/// `None` for anything but a string, a number or a boolean.
pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        Value::Bool(truth) => Some(if *truth { "True" } else { "False" }.into()),
        _ => None,
    }
}
