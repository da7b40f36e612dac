//! The rule `generate`: a random value for each key that the live Secret lacks.

use anyhow::Result;
use base::random;
use cluster::object;
use cluster::object::conventions::labels;
use cluster::object::kinds::generated;
use cluster::object::ownership::fields;
use serde_json::Value;

use super::Current;
use crate::engine::manifest::rules::Rules;
use crate::engine::plan::{Declaration, Target};

/// Gives each key a random value, which is used only if the live Secret has none. Returns warnings.
pub fn seed(secret: &mut Value, keys: &[String]) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for key in keys {
        if generated::stored(secret, key).is_some() {
            warnings.push(format!("the key '{key}' is generated, so its value in the template is not used"));
        }
        generated::put(secret, key, &random::text()?);
    }
    Ok(warnings)
}

/// Declares the stored value of each generated key that has one. Leaving the key out would make an apply remove it.
pub fn keep_stored(declaration: &mut Declaration, target: &Target, live: Option<&Value>) {
    declaration.needs_same_version = true;
    for key in target.rules.generated_keys() {
        let stored = live.and_then(|live| generated::stored(live, key));
        if stored.is_none() {
            declaration.reasons.push(format!("the key '{key}' gets a random value (generate)"));
        }
        let value = stored.or(generated::stored(&target.object, key));
        object::set(declaration.edit(), &["data", key], value);
    }
}

/// Keeps the keys that another task generated in the `generate` annotation, because the annotation also says which
/// values to mask.
pub fn keep_others_hidden(declaration: &mut Declaration, current: &Current) {
    let (ours, mut keys) = (generated::keys(&declaration.object), generated::keys(current.object));
    keys.retain(|key| !ours.contains(key) && generated::stored(current.object, key).is_some());
    keys.retain(|key| !current.would_remove(&fields::path(&["data", key])));
    if !ours.is_empty() && !keys.is_empty() {
        keys.extend(ours);
        keys.sort();
        object::set(declaration.edit(), &["metadata", "annotations", labels::GENERATE], keys.join(","));
    }
}

/// Returns a warning for each generated key that an existing Secret lacks, and that `create_only` forbids adding.
pub fn withheld(rules: &Rules, live: &Value) -> Vec<String> {
    let missing = rules.generated_keys().iter().filter(|key| generated::stored(live, key).is_none());
    missing.map(|key| format!("it lacks the key '{key}', and create_only forbids generating it")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::plan::Goal;
    use crate::testing::{step, yaml};

    #[test]
    fn a_value_is_new_only_where_none_is_stored() {
        let mut target = Target::clone(&step("{data: {a: seed, b: seed, c: seed}}", Goal::Present).target);
        target.rules.generate = Some(["a", "b", "c"].map(String::from).into());
        let mut declaration = Declaration::of(&target.object);
        keep_stored(&mut declaration, &target, Some(&yaml("{data: {a: old, b: ''}}")));
        assert_eq!(*declaration.object, yaml("{data: {a: old, b: seed, c: seed}}"));
        assert_eq!(declaration.reasons.len(), 2);
    }
}
