//! Recognises a refusal to change an immutable field, which only deleting the object can get past.
//!
//! The match is narrow on purpose: any other mistake must never lead to a deletion.

use cluster::ApiError;
use cluster::object::ownership::fields::Fields;
use serde_json::Value;

const WORDINGS: [&str; 16] = [
    "is immutable",
    "are immutable",
    "may not change once set",
    "cannot change roleRef",
    "updates to statefulset spec for fields other than",
    "pod updates may not change fields other than",
    "may not be changed in an update",
    "updates to parameters are forbidden",
    "updates to provisioner are forbidden",
    "updates to reclaimPolicy are forbidden",
    "updates to driverName are forbidden",
    "may not add or remove containers",
    "existing toleration can not be modified",
    "must be less than or equal to previous value",
    "must not update from a positive integer to nil value",
    "field can not be less than",
];

pub fn is_sole_complaint(error: &ApiError) -> bool {
    let is_about_immutability = |complaint: &str| {
        // Skip the quoted value, which could contain any of these wordings.
        let words = complaint
            .strip_prefix("Invalid value: \"")
            .and_then(|rest| rest.rsplit_once("\": "))
            .map_or(complaint, |(_, words)| words);
        WORDINGS.iter().any(|wording| words.contains(wording))
    };
    error.is(422)
        && !error.causes.is_empty()
        && error.causes.iter().all(|cause| is_about_immutability(&cause.complaint))
}

/// The `spec` fields of a StatefulSet or Pod that may be changed.
const MUTABLE: &str = "replicas ordinals template updateStrategy revisionHistoryLimit minReadySeconds \
    persistentVolumeClaimRetentionPolicy activeDeadlineSeconds";

/// Returns the fields that the refusal is about. For some kinds the server names only `spec`, so this works out which
/// of its fields differ.
pub fn fields(refusal: &ApiError, desired: &Value, live: &Value, owned: &Fields) -> Vec<String> {
    let is_owned =
        |key: &str| owned.iter().any(|path| path.starts_with(&["f:spec".into(), format!("f:{key}")]));
    let declared = desired["spec"].as_object().into_iter().flatten();
    let changed = declared.filter(|(key, value)| !is_start_of(value, &live["spec"][key]));
    let existing = live["spec"].as_object().into_iter().flatten();
    let dropped = existing.filter(|(key, _)| desired["spec"].get(key).is_none() && is_owned(key));
    let differing: Vec<String> = (changed.chain(dropped))
        .filter(|(key, _)| !MUTABLE.split(' ').any(|mutable| mutable == *key))
        .map(|(key, _)| format!("spec.{key}"))
        .collect();
    let name = |field: &str| match field {
        "spec" if !differing.is_empty() => differing.clone(),
        _ => vec![field.to_owned()],
    };
    let mut fields: Vec<String> = refusal.fields().into_iter().flat_map(name).collect();
    fields.dedup();
    fields
}

/// Whether `live` matches `declared`, ignoring extra keys and extra items at the end of lists. The server adds keys as
/// defaults, and admission appends to a Pod's lists.
fn is_start_of(declared: &Value, live: &Value) -> bool {
    match declared {
        Value::Object(map) => map.iter().all(|(key, value)| is_start_of(value, &live[key])),
        Value::Array(items) => items.iter().enumerate().all(|(index, item)| is_start_of(item, &live[index])),
        _ => declared == live,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{field, refusal, yaml};

    #[test]
    fn only_immutability_alone_counts() {
        for (code, message, expected) in [
            (422, "spec.selector: field is immutable", true),
            (422, "roleRef: cannot change roleRef; type: field is immutable", true),
            (422, "spec.selector: field is immutable; spec.replicas: must be positive", false),
            (422, r#"metadata.name: Invalid value: "field is immutable": must be a DNS name"#, false),
            (409, "spec.selector: field is immutable", false),
            (422, "field is immutable", false),
        ] {
            assert_eq!(is_sole_complaint(&refusal(code, "Invalid", message)), expected, "{message}");
        }
    }

    #[test]
    fn a_complaint_about_the_whole_spec_is_narrowed_to_what_changed() {
        let (desired, live) =
            (yaml("{spec: {a: 2, same: 1, replicas: 2}}"), yaml("{spec: {a: 1, same: 1, b: 1, c: 1}}"));
        let found = fields(
            &refusal(422, "Invalid", "spec: is immutable"),
            &desired,
            &live,
            &[field("spec.b")].into(),
        );
        assert_eq!(found, ["spec.a", "spec.b"]);
    }
}
