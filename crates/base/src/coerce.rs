//! Reads a scalar as Ansible reads the value of an option.

use serde_json::Value;

/// Converts a value to a boolean. Returns `None` if Ansible would accept it as neither true nor false.
pub fn boolean(value: &Value) -> Option<bool> {
    match text(value)?.trim().to_lowercase().as_str() {
        "y" | "yes" | "on" | "1" | "1.0" | "true" | "t" => Some(true),
        "n" | "no" | "off" | "0" | "0.0" | "false" | "f" => Some(false),
        _ => None,
    }
}

/// Converts a string, a number or a boolean to a string. Returns `None` for any other value.
pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        Value::Bool(truth) => Some(if *truth { "True" } else { "False" }.into()),
        _ => None,
    }
}
