//! Finds what differs between two renderings of one chart with the same values.

use cluster::object::Id;
use cluster::object::conventions::helm;
use serde_json::Value;

use super::Piece;
use crate::engine::manifest::Unstable;

/// The pieces of `first` that differ in `second`, and how they differ. Hooks are ignored, because they run only when
/// something else changes.
pub fn differ<'p>(first: &'p [Piece], second: &'p [Piece]) -> impl Iterator<Item = (&'p Piece, Unstable)> {
    let pairs = first.iter().zip(second).filter(|(one, other)| one.object != other.object);
    pairs.filter(|(one, _)| helm::Hook::of(&one.object).is_none()).map(|(one, other)| {
        if Id::of(&one.object) != Id::of(&other.object) {
            return (one, Unstable::Name);
        }
        let mut paths = Vec::new();
        compare(&one.object, &other.object, "", &mut paths);
        (one, Unstable::Fields(paths))
    })
}

fn compare(one: &Value, other: &Value, path: &str, paths: &mut Vec<String>) {
    match (one, other) {
        _ if one == other => {}
        (Value::Object(ours), Value::Object(theirs)) if path.is_empty() || ours.keys().eq(theirs.keys()) => {
            for (key, value) in ours {
                let is_bare = key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
                let below = if is_bare { format!("{path}.{key}") } else { format!("{path}[{key}]") };
                compare(value, &other[key], &below, paths);
            }
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            for (index, (item, twin)) in ours.iter().zip(theirs).enumerate() {
                let name = item["name"].as_str().filter(|name| twin["name"] == *name);
                let below =
                    name.map_or_else(|| format!("{path}[{index}]"), |name| format!("{path}[name={name}]"));
                compare(item, twin, &below, paths);
            }
        }
        _ => paths.push(path.trim_start_matches('.').to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::manifest::Part;
    use crate::testing::yaml;

    #[test]
    fn differences_are_spelt_as_the_rule_leave_takes_them() {
        let fields =
            |paths: &[&str]| Some(Unstable::Fields(paths.iter().map(|path| path.to_string()).collect()));
        for (template, expected) in [
            ("{data: {a: same}}", None),
            (
                "{data: {a: same, password: RANDOM, tls.key: RANDOM}}",
                fields(&["data.password", "data[tls.key]"]),
            ),
            (
                "{spec: {env: [{name: A, value: RANDOM}], args: [a, RANDOM]}}",
                fields(&["spec.env[name=A].value", "spec.args[1]"]),
            ),
            ("{data: {RANDOM: a}}", fields(&["data"])),
            ("{metadata: {name: RANDOM}}", Some(Unstable::Name)),
            ("{metadata: {name: RANDOM, annotations: {helm.sh/hook: pre-install}}}", None),
        ] {
            let [first, second] = ["one", "two"].map(|random| {
                let object = yaml(&template.replace("RANDOM", random));
                [Piece { object, file: String::new(), part: Part::Chart, unstable: None }]
            });
            assert_eq!(differ(&first, &second).next().map(|(_, how)| how), expected, "{template}");
        }
    }
}
