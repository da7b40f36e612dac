//! Masks the Secrets in objects by their structure rather than by searching for their values. A search for a password
//! such as `cache` would also garble names that contain it.

use base::masking::MASK;
use cluster::object;
use cluster::object::Object;
use cluster::object::conventions::labels;
use cluster::object::input::normalize::LAST_APPLIED;
use cluster::object::kinds::secret::is_public;
use cluster::object::kinds::{generated, secret};
use serde_json::{Map, Value};

/// Annotations in which tools keep a copy of the Secret.
const COPIES: [&str; 4] = [
    LAST_APPLIED,
    "kapp.k14s.io/original",
    "objectset.rio.cattle.io/applied",
    "openshift.io/token-secret.value",
];

/// Removes Secret data from an object for a result, and lists its keys in `hidden_data`. A playbook that uses a hidden
/// value then fails, instead of getting a mask.
pub fn hide(object: &mut Value) {
    each_hidden(object, &mut |secret| {
        let values =
            secret.iter().filter(|(key, _)| !is_public(key)).filter_map(|(_, values)| values.as_object());
        let mut keys: Vec<String> = values.flat_map(|values| values.keys().cloned()).collect();
        keys.sort();
        keys.dedup();
        secret.retain(|key, _| is_public(key));
        secret.insert("hidden_data".into(), keys.into());
    });
}

/// Hides what even `show_secrets` does not show: generated values and our bookkeeping annotations. `forms` are versions
/// of one object, such as the two sides of a diff.
pub fn hide_our_own<const N: usize>(forms: [&mut Value; N]) {
    let keys: Vec<String> = forms.iter().flat_map(|form| generated::keys(form)).collect();
    for form in forms {
        if let Some(Value::Object(annotations)) = form.pointer_mut("/metadata/annotations") {
            annotations.retain(|key, _| {
                !labels::is_note(key) && (keys.is_empty() || !COPIES.contains(&key.as_str()))
            });
        }
        let data = form.get_mut("data").and_then(Value::as_object_mut).into_iter().flatten();
        data.filter(|(key, value)| keys.contains(key) && **value != "")
            .for_each(|(_, value)| *value = MASK.into());
    }
}

/// Masks Secret data on both sides of a diff. The diff shows which keys changed, but never their values.
pub fn mask_pair(before: &mut Value, after: &mut Value) {
    let originals = [&mut *after, &mut *before].map(|side| {
        let mut secrets = Vec::new();
        each_hidden(side, &mut |secret| secrets.push(secret.clone()));
        secrets
    });
    for ((side, when), others) in [(before, "before"), (after, "after")].into_iter().zip(originals) {
        let mut others = others.into_iter();
        each_hidden(side, &mut |secret| {
            let other = Value::Object(others.next().unwrap_or_default());
            let mask = |value: &mut Value, other: &Value| {
                *value = if other.is_null() || other == value {
                    MASK.into()
                } else {
                    format!("{MASK} ({when})").into()
                };
            };
            for (field, values) in secret.iter_mut().filter(|(field, _)| !is_public(field)) {
                match values {
                    Value::Object(values) => {
                        values.iter_mut().for_each(|(key, value)| mask(value, &other[field][key]))
                    }
                    value => mask(value, &other[field]),
                }
            }
        });
    }
}

fn each_hidden(object: &mut Value, visit: &mut dyn FnMut(&mut Map<String, Value>)) {
    if object.kind() == "TokenReview" {
        object::remove(object, "/spec", "token");
    }
    if secret::is_or_holds(object) {
        COPIES.iter().for_each(|key| drop(object::remove(object, "/metadata/annotations", key)));
        secret::each(object, visit);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn malformed_secrets_are_hidden() {
        for mut object in [
            json!({"kind": "Secret", "metadata": {"stringData": {"k": "hunter2"}}}),
            json!({"apiVersion": "core/v1", "kind": "Secret", "data": {"k": "hunter2"}}),
            json!({"apiVersion": "x.io/v1", "kind": "Widget", "stringData": {"k": "hunter2"}}),
        ] {
            hide(&mut object);
            assert!(object["hidden_data"] == json!(["k"]) && !object.to_string().contains("hunter2"));
        }
    }

    #[test]
    fn misspelt_and_embedded_secrets_are_hidden_but_references_are_not() {
        let mut object = json!({"kind": "Secret", "stringdata": {"k": "v"}, "metadata": {"annotations": {LAST_APPLIED: "v"}}});
        hide(&mut object);
        assert_eq!(object, json!({"kind": "Secret", "metadata": {"annotations": {}}, "hidden_data": ["k"]}));
        let mut object = json!({"kind": "Work", "items": [{"kind": "Secret", "data": {"k": "v"}}, {"kind": "Secret", "name": "n"}]});
        hide(&mut object);
        assert_eq!(
            object["items"],
            json!([{"kind": "Secret", "hidden_data": ["k"]}, {"kind": "Secret", "name": "n"}])
        );
    }
}
