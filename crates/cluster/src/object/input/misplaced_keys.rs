//! Finds misplaced keys that only repeat a value from the right place, such as a `name` next to `metadata`.

use serde_json::Value;

use crate::object::compare::content;
use crate::object::remove;

/// The path of each misplaced key, and the path where it belongs.
const MISPLACED: [(&str, &str); 7] = [
    ("name", "metadata.name"),
    ("generateName", "metadata.generateName"),
    ("namespace", "metadata.namespace"),
    ("labels", "metadata.labels"),
    ("annotations", "metadata.annotations"),
    ("metadata.apiVersion", "apiVersion"),
    ("metadata.kind", "kind"),
];

/// Returns the misplaced keys that add nothing. If the kind is namespaced, `object` must already have its namespace.
pub fn find(object: &Value) -> Vec<&'static str> {
    let at = |path: &str| path.split('.').fold(object, |value, key| &value[key]);
    let only_repeats = |(misplaced, home): &(&str, &str)| {
        let has_no_use = *misplaced == "namespace" && at(home).is_null();
        !at(misplaced).is_null() && (has_no_use || content::is_within(at(misplaced), at(home)))
    };
    MISPLACED.into_iter().filter(only_repeats).map(|(misplaced, _)| misplaced).collect()
}

/// Removes and returns the misplaced keys that, according to `is_unknown`, are not real fields of this kind.
pub fn drop(object: &mut Value, is_unknown: impl Fn(&str) -> bool) -> Vec<&'static str> {
    let misplaced: Vec<&str> = find(object).into_iter().filter(|misplaced| is_unknown(misplaced)).collect();
    for misplaced in &misplaced {
        match misplaced.strip_prefix("metadata.") {
            Some(key) => remove(object, "/metadata", key),
            None => remove(object, "", misplaced),
        };
    }
    misplaced
}

pub fn warning(misplaced: &str) -> String {
    let home = MISPLACED.into_iter().find(|(known, _)| *known == misplaced).unwrap_or_default().1;
    format!("'{misplaced}' is in the wrong place and adds nothing to {home}, so it is ignored. Remove it")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn only_a_repetition_is_harmless() {
        for (object, expected) in [
            ("{name: a, namespace: b, metadata: {name: a, namespace: b}}", "name namespace"),
            ("{name: x, namespace: x, metadata: {name: a, namespace: b}}", ""),
            ("{namespace: b, metadata: {name: a}}", "namespace"),
            ("{labels: {a: b}, metadata: {labels: {a: b, c: d}}}", "labels"),
            ("{labels: {a: b, e: f}, metadata: {labels: {a: b}}}", ""),
            ("{labels: {a: b}, metadata: {}}", ""),
            ("{kind: K, nmae: a, metadata: {name: a, kind: K}}", "metadata.kind"),
        ] {
            let mut object = yaml(object);
            assert_eq!(drop(&mut object, |_| true).join(" "), expected);
            assert!(find(&object).is_empty());
        }
    }
}
