//! Label selectors, as `kubectl -l` takes them.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::Regex;
use serde_json::Value;

use super::Object;

static REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u) ^\s* (?:
        ! \s* (?<absent> [\w./-]+ )
        | (?<key> [\w./-]+ ) (?:
            \s* (?<op> == | != | = ) \s* (?<value> [\w.-]* )
            | \s+ (?<set_op> in | notin ) \s* \( (?<set> [\w.,\s-]* ) \)
        )?
    ) \s* (?: , | $ )";
    Regex::new(pattern).expect("a valid pattern")
});

pub struct Selector(Vec<Requirement>);

struct Requirement {
    key: String,
    /// The values to choose from; none if any will do.
    values: Option<Vec<String>>,
    negated: bool,
}

impl Selector {
    pub fn parse(selectors: &[String]) -> Result<Self> {
        let mut requirements = Vec::new();
        if selectors.is_empty() {
            return Ok(Self(requirements));
        }
        // Ansible splits a selector that is given as a string at every comma, also inside parentheses.
        let whole = selectors.join(",");
        let mut rest = whole.as_str();
        loop {
            let Some(found) = REQUIREMENT.captures(rest) else {
                bail!(
                    "label_selectors: '{whole}' is not a selector. \
                     Write key=value, key!=value, 'key in (a, b)', 'key notin (a, b)', key or !key."
                );
            };
            let part = |name| found.name(name).map(|part| part.as_str());
            let values = part("value").or(part("set"));
            requirements.push(Requirement {
                key: part("absent").or(part("key")).unwrap_or_default().to_owned(),
                values: values.map(|values| values.split(',').map(|value| value.trim().to_owned()).collect()),
                negated: part("absent").is_some()
                    || part("op") == Some("!=")
                    || part("set_op") == Some("notin"),
            });
            if !found[0].ends_with(',') {
                break;
            }
            rest = &rest[found[0].len()..];
        }
        Ok(Self(requirements))
    }

    pub fn matches(&self, object: &Value) -> bool {
        self.0.iter().all(|Requirement { key, values, negated }| {
            let is_among =
                |label: &str| values.as_ref().is_none_or(|values| values.iter().any(|v| v == label));
            object.label(key).is_some_and(is_among) != *negated
        })
    }
}

/// A workload's `selector` as text.
pub fn spell(selector: &Value) -> String {
    let labels = selector["matchLabels"].as_object().into_iter().flatten();
    let expressions = selector.items("/matchExpressions").iter().map(|expression| {
        let key = expression.text("/key");
        let values: Vec<&str> = expression.items("/values").iter().filter_map(Value::as_str).collect();
        match expression.text("/operator") {
            "Exists" => key.to_owned(),
            "DoesNotExist" => format!("!{key}"),
            operator => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
        }
    });
    labels
        .map(|(key, value)| format!("{key}={}", value.text("")))
        .chain(expressions)
        .collect::<Vec<_>>()
        .join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_selects() {
        let object = serde_json::json!({"metadata": {"labels": {"a.io/app": "web", "tier": "x"}}});
        let matches = |text: &str| Selector::parse(&[text.into()]).unwrap().matches(&object);
        for text in ["a.io/app = web", "tier in (w, x),!gone", "gone!=x", "tier notin (y)", "tier"] {
            assert!(matches(text), "{text}");
        }
        for text in ["tier==y", "!tier", "gone", "tier=x,gone=y", "tier notin (x)"] {
            assert!(!matches(text), "{text}");
        }
        assert!(Selector::parse(&["a in b".into()]).is_err() && Selector::parse(&["".into()]).is_err());
        assert!(Selector::parse(&["a".into(), "".into()]).is_err());
        assert!(Selector::parse(&["tier in (w".into(), "x)".into()]).unwrap().matches(&object));
    }
}
