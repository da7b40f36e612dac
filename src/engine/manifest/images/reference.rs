//! Image references: their parts, their registry, and their mirror.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// One entry of `images`, with kustomize's keys.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Override {
    pub name: String,
    pub new_name: Option<String>,
    pub new_tag: Option<String>,
    pub digest: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct Reference {
    pub name: String,
    pub tag: Option<String>,
    pub digest: Option<String>,
}

impl Reference {
    pub fn parse(text: &str) -> Self {
        let (rest, digest) = text.split_once('@').map_or((text, None), |(rest, digest)| (rest, Some(digest)));
        let (name, tag) = match rest.rsplit_once(':') {
            // A colon before a slash is a registry's port.
            Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
            _ => (rest, None),
        };
        Self { name: name.into(), tag: tag.map(Into::into), digest: digest.map(Into::into) }
    }

    pub fn matches(&self, pattern: &str) -> bool {
        let pattern = Self::parse(pattern);
        qualified(&pattern.name) == qualified(&self.name)
            && (pattern.tag.is_none() || pattern.tag == self.tag)
            && (pattern.digest.is_none() || pattern.digest == self.digest)
    }

    pub fn apply(&mut self, change: &Override) {
        let [name, tag, digest] = [&change.new_name, &change.new_tag, &change.digest]
            .map(|part| part.clone().filter(|part| !part.is_empty()));
        if let Some(name) = name {
            self.name = name;
        }
        // Replace both, because a leftover digest would silently take precedence over a new tag.
        if tag.is_some() || digest.is_some() {
            (self.tag, self.digest) = (tag, digest);
        }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

/// The name as a container runtime resolves it: `nginx` is `docker.io/library/nginx`.
pub fn qualified(name: &str) -> String {
    let (registry, path) = match name.split_once('/') {
        Some(("index.docker.io", path)) => ("docker.io", path),
        Some((host, path))
            if host.contains(|c| matches!(c, '.' | ':' | 'A'..='Z')) || host == "localhost" =>
        {
            (host, path)
        }
        _ => ("docker.io", name),
    };
    let library = if registry == "docker.io" && !path.contains('/') { "library/" } else { "" };
    format!("{registry}/{library}{path}")
}

/// What follows `prefix` in `name`, if the prefix ends between two path segments.
fn below<'a>(name: &'a str, prefix: &str) -> Option<&'a str> {
    let prefix = prefix.replace("index.docker.io", "docker.io");
    name.strip_prefix(prefix.trim_end_matches('/')).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn mirrored(name: &str, mirrors: &BTreeMap<String, String>) -> Option<String> {
    let name = qualified(name);
    let longest = (mirrors.iter())
        .filter_map(|(prefix, mirror)| Some((mirror, below(&name, prefix)?)))
        .min_by_key(|(_, rest)| rest.len());
    let (mirror, rest) = longest.or_else(|| {
        let is_mirrored = mirrors.values().any(|mirror| below(&name, mirror).is_some());
        Some((mirrors.get("*").filter(|_| !is_mirrored)?, &name[name.find('/')?..]))
    })?;
    Some(format!("{}{rest}", mirror.trim_end_matches('/')))
}

pub fn is_under(image: &str, prefixes: &[String]) -> bool {
    let name = qualified(&Reference::parse(image).name);
    prefixes.iter().any(|prefix| below(&name, prefix).is_some())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_longest_whole_prefix_wins() {
        let mirrors = [
            ("docker.io", "r.test/hub"),
            ("gcr.io", "r.test/gcr"),
            ("gcr.io/a", "r.test/a/"),
            ("*", "r.test/x"),
        ];
        let mirrors = mirrors.map(|(from, to)| (from.to_owned(), to.to_owned())).into();
        for (name, expected) in [
            ("nginx", Some("r.test/hub/library/nginx")),
            ("index.docker.io/bitnami/redis", Some("r.test/hub/bitnami/redis")),
            ("gcr.io/a/b", Some("r.test/a/b")),
            ("gcr.io/ab/c", Some("r.test/gcr/ab/c")),
            ("gcr.io:5000/a", Some("r.test/x/a")),
            ("Registry/app", Some("r.test/x/app")),
            ("r.test/hub/library/nginx", None),
        ] {
            assert_eq!(mirrored(name, &mirrors).as_deref(), expected, "{name}");
        }
    }

    #[test]
    fn a_new_tag_drops_the_old_digest() {
        let mut reference = Reference::parse("host:5000/app:1@sha256:ab");
        assert!(reference.matches("host:5000/app") && !reference.matches("host:5000/app:2"));
        reference.apply(&Override { new_tag: Some("2".into()), ..Default::default() });
        assert_eq!(reference.to_string(), "host:5000/app:2");
        let empty = || Some(String::new());
        reference.apply(&Override {
            name: String::new(),
            new_name: empty(),
            new_tag: empty(),
            digest: empty(),
        });
        assert_eq!(reference.to_string(), "host:5000/app:2");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn references_round_trip(text in "[a1é.:/@]{0,12}") {
            let reference = Reference::parse(&text);
            prop_assert_eq!(reference.to_string(), text);
            let name = qualified(&reference.name);
            prop_assert_eq!(qualified(&name), name);
        }
    }
}
