//! Decides whether a container's output can be masked. A container may print any Secret that it uses, even one that is
//! not part of this task, and we can mask only the values that we have read.

use cluster::object::{Live, Object};
use jiff::Timestamp;
use serde_json::Value;

use super::problems::time_at;

/// Whether `secret` still holds the values that a container of `pod` got from it at the time `started`. A missing
/// Secret passes only if the Pod refers to it as optional.
pub fn is_as_it_was(name: &str, secret: Option<&Live>, pod: &Value, started: Option<Timestamp>) -> bool {
    let Some(secret) = secret else { return is_optional(&pod["spec"], name) };
    let writers =
        secret.managers().into_iter().filter(|entry| entry.owns(&["data"]) || entry.owns(&["stringData"]));
    let writes = writers.filter_map(|entry| entry.time?.parse::<Timestamp>().ok());
    let last_write = writes.chain(time_at(&secret.object, "/metadata/creationTimestamp")).max();
    started.is_none_or(|started| last_write <= Some(started))
}

fn is_optional(part: &Value, name: &str) -> bool {
    match part {
        Value::Array(items) => items.iter().any(|item| is_optional(item, name)),
        Value::Object(fields) => {
            part["optional"] == true && [part.text("/name"), part.text("/secretName")].contains(&name)
                || fields.values().any(|field| is_optional(field, name))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn a_secret_that_has_changed_or_gone_hides_what_it_held() {
        let started = "2030-01-01T00:00:05Z".parse().ok();
        for (write, is_optional, expected) in [
            (Some(("data", 5)), false, true),
            (Some(("data", 6)), false, false),
            (Some(("metadata", 6)), false, true),
            (None, false, false),
            (None, true, true),
        ] {
            let secret = write.map(|(field, second)| {
                Live::new(yaml(&format!(
                    "{{metadata: {{managedFields: [{{time: '2030-01-01T00:00:0{second}Z', fieldsV1: {{'f:{field}': {{}}}}}}]}}}}"
                )))
            });
            let pod = yaml(&format!(
                "{{spec: {{volumes: [{{secret: {{secretName: s, optional: {is_optional}}}}}]}}}}"
            ));
            assert_eq!(
                is_as_it_was("s", secret.as_ref(), &pod, started),
                expected,
                "{write:?} {is_optional}"
            );
        }
    }
}
