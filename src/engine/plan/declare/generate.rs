//! The rule `generate`: a random value for each key that the live Secret lacks.

use std::collections::BTreeSet;

use anyhow::Result;
use base::random;
use cluster::object;
use cluster::object::Object;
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

/// Keeps the values that the live Secret calls generated, and that this document does not. Only their deletion on
/// purpose ends them: by hand, by a null in a patch, or by another value under `state: patched` (`is_by_hand`).
pub fn outlive_their_rule(declaration: &mut Declaration, current: &Current, is_by_hand: bool) {
    let (mut kept, mut is_outdated) = (generated::keys(&declaration.object), false);
    let ours = kept.clone();
    for key in generated::keys(current.object).into_iter().filter(|key| !ours.contains(key)) {
        let declared = declaration.object["data"].get(&key).cloned();
        let is_replaced = declared.as_ref().is_some_and(|value| value.is_null() || is_by_hand);
        let Some(value) = generated::stored(current.object, &key).filter(|_| !is_replaced) else {
            is_outdated |= declared.is_some();
            continue;
        };
        if declared.as_ref().is_some_and(|declared| declared != value) {
            declaration.warnings.push(format!(
                "the key '{key}' keeps its generated value. To use the template's, remove the key from the live Secret"
            ));
        }
        if declared.is_some() || current.would_remove(&fields::path(&["data", &key])) {
            object::set(declaration.edit(), &["data", &key], value);
            declaration.needs_same_version = true;
        }
        kept.push(key);
    }

    // The annotation also says which values to mask.
    let place = ["metadata", "annotations", labels::GENERATE];
    let is_removed = current.would_remove(&fields::path(&place));
    if kept.len() > ours.len() && (is_removed || !ours.is_empty())
        || is_outdated && !(kept.is_empty() && is_removed)
    {
        let is_as_stored =
            BTreeSet::from_iter(&kept) == BTreeSet::from_iter(&generated::keys(current.object));
        kept.sort();
        let stored = current.object.annotation(labels::GENERATE).filter(|_| is_as_stored);
        object::set(declaration.edit(), &place, stored.map_or_else(|| kept.join(","), str::to_owned));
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
