//! The Secret values that the rule `generate` creates.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::object::conventions::labels::GENERATE;
use crate::object::{Live, Object, set};

/// The keys of a Secret whose values are generated, according to the annotation that the rule leaves on it.
pub fn keys(object: &Value) -> Vec<String> {
    let list = object.annotation(GENERATE).filter(|_| object.is("", "Secret")).unwrap_or_default();
    list.split(',').map(str::trim).filter(|key| !key.is_empty()).map(str::to_owned).collect()
}

/// The base64 value that the Secret has for `key`. An empty value counts as `None`: it is a placeholder to be filled.
pub fn stored<'s>(secret: &'s Value, key: &str) -> Option<&'s str> {
    secret["data"][key].as_str().filter(|value| !value.is_empty())
}

pub fn put(secret: &mut Value, key: &str, text: &str) {
    set(secret, &["data", key], BASE64_STANDARD.encode(text));
}

/// The state that a rollback restores: `before`, plus the generated values in `after`. They are kept because a database
/// may already have been set up with them.
pub fn surviving(before: &Live, after: &Value) -> Live {
    let mut object = Value::clone(&before.object);
    for key in keys(after) {
        if let Some(value) = stored(after, &key) {
            set(&mut object, &["data", &key], value);
            // Keep the annotation too. Without it, the value would be shown in output.
            set(&mut object, &["metadata", "annotations", GENERATE], after.annotation(GENERATE));
        }
    }
    Live::with_managers(object, &before.managers())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{live, yaml};

    #[test]
    fn only_generated_values_survive_a_rollback() {
        let after = yaml(
            "{kind: Secret, metadata: {annotations: {k8s-template/generate: 'a, b'}}, data: {a: x, c: new}}",
        );
        let survivor = surviving(&live("{kind: Secret, data: {c: old}}", &[]), &after).object;
        assert_eq!((&survivor["data"], keys(&survivor)), (&yaml("{c: old, a: x}"), keys(&after)));
    }
}
