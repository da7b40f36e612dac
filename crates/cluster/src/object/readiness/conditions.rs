//! Reads `status.conditions`.

use serde_json::Value;

use crate::object::Object;

/// Reads `observedGeneration` from a status or a condition. Some controllers write it as a string.
pub fn observed_generation(status: &Value) -> Option<i64> {
    status["observedGeneration"].as_i64().or_else(|| status.text("/observedGeneration").parse().ok())
}

pub fn condition<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    object.items("/status/conditions").iter().find(|condition| condition["type"] == name)
}

pub fn is_current(object: &Value, condition: &Value) -> bool {
    let generations = observed_generation(condition).zip(object["metadata"]["generation"].as_i64());
    generations.is_none_or(|(observed, latest)| observed >= latest)
}

pub fn having<'a>(object: &'a Value, name: &str, status: &str) -> Option<&'a Value> {
    condition(object, name).filter(|condition| condition["status"] == status && is_current(object, condition))
}

/// The condition's status as a boolean, or `None` for `Unknown`. It accepts any case and JSON booleans, because not
/// every controller spells it as Kubernetes does.
pub fn truth(condition: &Value) -> Option<bool> {
    condition["status"].as_bool().or_else(|| condition.text("/status").to_lowercase().parse().ok())
}

pub fn reason_and_message(value: &Value) -> String {
    let parts = [value.text("/reason"), value.text("/message")];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ").replace('\n', " ")
}

pub fn describe(name: &str, condition: Option<&Value>) -> String {
    let Some(condition) = condition else { return format!("no {name} condition yet") };
    let status = truth(condition).map_or("Unknown", |truth| if truth { "True" } else { "False" });
    match reason_and_message(condition) {
        why if why.is_empty() => format!("{name} is {status}"),
        why => format!("{name} is {status} ({why})"),
    }
}
