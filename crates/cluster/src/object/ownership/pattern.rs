//! Field paths as people write them: `spec.containers[name=app].resources`.

use anyhow::{Result, bail};
use serde_json::Value;

use super::fields;
use super::fields::Path;
use super::walk::Place;
use crate::object::Object;

#[derive(Clone, Debug, PartialEq)]
pub struct Pattern(Vec<Segment>);

#[derive(Clone, Debug, PartialEq)]
enum Segment {
    /// A key of a mapping, or a position in a list.
    Key(String),
    /// The list items that have these values.
    Items(Vec<(String, String)>),
    Any,
}

impl Segment {
    fn parse(text: &str) -> Self {
        let unquoted = |text: &str| text.trim().trim_matches(['"', '\'']).to_owned();
        let pair = |pair: &str| pair.split_once('=').map(|(key, value)| (unquoted(key), unquoted(value)));
        match text.split(',').map(pair).collect() {
            _ if text == "*" => Self::Any,
            Some(pairs) => Self::Items(pairs),
            None => Self::Key(unquoted(text)),
        }
    }

    fn picks(&self, key: &str, child: &Value) -> bool {
        let has = |(field, wanted): &(String, String)| match &child[field] {
            Value::String(text) => text == wanted,
            other => serde_json::from_str::<Value>(wanted).is_ok_and(|wanted| *other == wanted),
        };
        match self {
            Self::Key(wanted) => wanted == key,
            Self::Items(pairs) => pairs.iter().all(has),
            Self::Any => true,
        }
    }

    fn picked_from<'a>(&self, parent: &Place<'a>) -> Vec<Place<'a>> {
        let mut picked = parent.children(|key, child| self.picks(key, child));
        // An item may have a different index in the manifest and in the live object, so identify it by the values that
        // picked it.
        if let (Self::Items(pairs), Some(first)) = (self, picked.first_mut())
            && let Some(step) = first.path.last_mut().filter(|step| step.starts_with("i:"))
        {
            let keys = pairs.iter().map(|(key, _)| (key.clone(), first.value[key].clone()));
            let by_keys = format!("k:{}", Value::from_iter(keys));
            if fields::position(parent.value.items(""), &by_keys).is_some() {
                *step = by_keys;
            }
        }
        picked
    }
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self> {
        let (mut segments, mut rest) = (Vec::new(), text.trim().trim_start_matches('.'));
        loop {
            let (segment, after) = match rest.strip_prefix('[') {
                Some(inside) => inside.split_once(']').unwrap_or_default(),
                None => rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())),
            };
            let is_bare = !rest.starts_with('[');
            let is_odd = is_bare && (segment.contains([' ', ']', '=', ',']) || segment.starts_with('/'));
            if segment.is_empty() || is_odd {
                bail!(
                    "'{text}' is not a field path. Write spec.replicas, spec.containers[name=app].image \
                     or metadata.annotations[example.com/key]."
                );
            }
            segments.push(Segment::parse(segment));
            if after.is_empty() {
                return Ok(Self(segments));
            }
            rest = after.strip_prefix('.').unwrap_or(after);
        }
    }

    /// Whether the pattern includes the object's `apiVersion`, `kind`, name or namespace.
    pub fn covers_identity(&self) -> bool {
        let covers = |keys: &[&str]| {
            self.0.len() <= keys.len()
                && self.0.iter().zip(keys).all(|(segment, key)| segment.picks(key, &Value::Null))
        };
        [&["apiVersion"][..], &["kind"], &["metadata", "name"], &["metadata", "namespace"]]
            .into_iter()
            .any(covers)
    }

    /// Rewrites a leading `stringData` to `data`, which is where the server stores a Secret's values.
    pub fn in_stored_secret(mut self) -> Self {
        if let Some(first) = self.0.first_mut().filter(|first| **first == Segment::Key("stringData".into())) {
            *first = Segment::Key("data".into());
        }
        self
    }

    /// The paths of the fields below `top` that the pattern matches.
    pub fn find(&self, top: Place) -> Vec<Path> {
        let mut places = vec![top];
        for segment in &self.0 {
            places = places.iter().flat_map(|place| segment.picked_from(place)).collect();
        }
        places.into_iter().map(|place| place.path).collect()
    }
}

/// Splits a list of patterns at the commas that stand outside of brackets.
pub fn split(list: &str) -> Vec<String> {
    let mut is_inside = false;
    let ends_one = |c: char| {
        is_inside = c == '[' || is_inside && c != ']';
        c == ',' && !is_inside
    };
    list.split(ends_one).map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::object::ownership::fields::spell;
    use crate::testing::yaml;

    #[test]
    fn a_pattern_finds_the_fields_that_it_names() {
        let object = yaml(
            "{m: {a.b/c: 1, d: 2}, l: [{name: a, x: 1}, {name: b, x: 2, port: 80}], n: [7, 8], r: [{h: a}, {h: b}]}",
        );
        for (pattern, expected) in [
            ("m.d", "m.d"),
            (".m.d", "m.d"),
            ("m[a.b/c]", "m.a.b/c"),
            ("m['a.b/c']", "m.a.b/c"),
            ("m.*", "m.a.b/c m.d"),
            ("l[name=b].x", "l[name=b].x"),
            ("l[port=80, x=2]", "l[name=b]"),
            ("l[*].x", "l[name=a].x l[name=b].x"),
            ("l[0].x", "l[name=a].x"),
            ("n[1]", "n[1]"),
            ("r[h=b]", "r[h=b]"),
            ("l[name=c].x", ""),
            ("m.d.e", ""),
        ] {
            let found = Pattern::parse(pattern).unwrap().find(Place::top(&object, &[]));
            assert_eq!(
                found.iter().map(|path| spell(path)).collect::<Vec<_>>().join(" "),
                expected,
                "{pattern}"
            );
        }
    }

    #[test]
    fn what_is_no_path_is_refused() {
        for text in ["", "a..b", "a[", "a[]", "a.", "/spec/replicas", "a b", "a]"] {
            assert!(Pattern::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn identity_is_told_from_other_metadata() {
        for (text, expected) in
            [("metadata", true), ("*", true), ("metadata.name", true), ("metadata.labels", false)]
        {
            assert_eq!(Pattern::parse(text).unwrap().covers_identity(), expected, "{text}");
        }
    }

    #[test]
    fn a_list_is_not_split_inside_brackets() {
        assert_eq!(split("a.b, l[port=80,protocol=TCP].x,\n c,"), ["a.b", "l[port=80,protocol=TCP].x", "c"]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn whatever_is_found_exists(text in r"[ab.\[\]=*0é,]{0,8}", object in crate::testing::json_values()) {
            for path in Pattern::parse(&text).iter().flat_map(|pattern| pattern.find(Place::top(&object, &[]))) {
                prop_assert!(crate::object::ownership::fields::value_at(&object, &path).is_some());
            }
        }
    }
}
