//! Selects the resources that an entry of `rules` applies to. The syntax is that of a kustomize patch's `target`.

use std::fmt;

use anyhow::{Result, anyhow};
use cluster::object::selector::Selector;
use cluster::object::{Object, selector};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RuleTarget {
    group: String,
    version: String,
    kind: String,
    name: String,
    namespace: String,
    label_selector: String,
    annotation_selector: String,
}

pub struct Matcher {
    /// The patterns for the group, version, kind, name and namespace, in that order. `None` matches anything.
    patterns: Vec<Option<Regex>>,
    labels: Selector,
    annotations: Selector,
}

impl RuleTarget {
    pub fn matcher(&self) -> Result<Matcher> {
        let whole = |text: &String| {
            let pattern = (!text.is_empty()).then(|| Regex::new(&format!("^(?:{text})$"))).transpose();
            pattern.map_err(|_| anyhow!("'{text}' is not a regular expression. For any text, write .*"))
        };
        let selector = |text: &String| {
            let parsed = if text.is_empty() {
                Ok(Selector::default())
            } else {
                selector::parse(std::slice::from_ref(text))
            };
            parsed.map_err(|_| anyhow!("'{text}' is not a selector, such as app=web or 'tier in (a, b)'."))
        };
        let texts = [&self.group, &self.version, &self.kind, &self.name, &self.namespace];
        Ok(Matcher {
            patterns: texts.into_iter().map(whole).collect::<Result<_>>()?,
            labels: selector(&self.label_selector)?,
            annotations: selector(&self.annotation_selector)?,
        })
    }
}

impl Matcher {
    pub fn matches(&self, object: &Value, default_namespace: &str) -> bool {
        let version = object.api_version().rsplit('/').next().unwrap_or_default();
        let namespace = if object.namespace().is_empty() { default_namespace } else { object.namespace() };
        let texts = [object.group(), version, object.kind(), object.name(), namespace];
        let fits = |(pattern, text): (&Option<Regex>, &str)| {
            pattern.as_ref().is_none_or(|pattern| pattern.is_match(text))
        };
        self.patterns.iter().zip(texts).all(fits)
            && selector::matches(&self.labels, object)
            && selector::matches_map(&self.annotations, &object["metadata"]["annotations"])
    }
}

impl fmt::Display for RuleTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = json!(self);
        let given = all.as_object().into_iter().flatten().filter(|(_, value)| **value != "");
        let pairs: Vec<String> = given.map(|(key, value)| format!("{key}: {}", value.text(""))).collect();
        write!(f, "{{{}}}", pairs.join(", "))
    }
}
