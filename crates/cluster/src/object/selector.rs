//! Label selectors, as `kubectl -l` takes them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
pub use kube::core::Selector;
use kube::core::{Expression, SelectorExt};
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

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

/// Parses the option `label_selectors`.
pub fn parse(selectors: &[String]) -> Result<Selector> {
    let mut requirements = Vec::new();
    // Ansible splits a selector that is given as a string at every comma, also inside parentheses.
    let whole = selectors.join(",");
    let mut rest = Some(whole.as_str()).filter(|_| !selectors.is_empty());
    while let Some(text) = rest {
        let Some(found) = REQUIREMENT.captures(text) else {
            bail!(
                "label_selectors: '{whole}' is not a selector. \
                 Write key=value, key!=value, 'key in (a, b)', 'key notin (a, b)', key or !key."
            );
        };
        let part = |name| found.name(name).map_or("", |part| part.as_str());
        let key = part("key").to_owned();
        let set = || part("set").split(',').map(|value| value.trim().to_owned()).collect();
        requirements.push(match (part("op"), part("set_op")) {
            _ if key.is_empty() => Expression::DoesNotExist(part("absent").into()),
            ("", "") => Expression::Exists(key),
            ("", "in") => Expression::In(key, set()),
            ("", _) => Expression::NotIn(key, set()),
            ("!=", _) => Expression::NotEqual(key, part("value").into()),
            _ => Expression::Equal(key, part("value").into()),
        });
        rest = found[0].ends_with(',').then(|| &text[found[0].len()..]);
    }
    Ok(Selector::from_iter(requirements))
}

/// The selector by which a workload finds its Pods. Returns `None` if it is missing, invalid or selects every Pod.
pub fn of_workload(object: &Value) -> Option<Selector> {
    let written = &object["spec"]["selector"];
    // The selector of a Service or a ReplicationController is a plain map of labels, without `matchLabels`.
    let is_plain = written.as_object()?.values().all(Value::is_string);
    let selector = if is_plain {
        Selector::from_iter(BTreeMap::<String, String>::deserialize(written).ok()?)
    } else {
        LabelSelector::deserialize(written).ok()?.try_into().ok()?
    };
    (!selector.selects_all()).then_some(selector)
}

pub fn matches(selector: &Selector, object: &Value) -> bool {
    matches_map(selector, &object["metadata"]["labels"])
}

pub fn matches_map(selector: &Selector, labels: &Value) -> bool {
    let entries = labels.as_object().into_iter().flatten();
    let texts = entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())));
    selector.selects_all() || selector.matches(&texts.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_selects() {
        let object = serde_json::json!({"metadata": {"labels": {"a.io/app": "web", "tier": "x"}}});
        let selects = |text: &str| matches(&parse(&[text.into()]).unwrap(), &object);
        for text in ["a.io/app = web", "tier in (w, x),!gone", "gone!=x", "tier notin (y)", "tier"] {
            assert!(selects(text), "{text}");
        }
        for text in ["tier==y", "!tier", "gone", "tier=x,gone=y", "tier notin (x)"] {
            assert!(!selects(text), "{text}");
        }
        assert!(parse(&["a in b".into()]).is_err() && parse(&["".into()]).is_err());
        assert!(parse(&["a".into(), "".into()]).is_err());
        assert!(matches(&parse(&["tier in (w".into(), "x)".into()]).unwrap(), &object));
    }

    #[test]
    fn a_workloads_selector_is_spelt_for_the_api_unless_it_is_empty_or_unclear() {
        for (written, spelt) in [
            ("{app: web, tier: ''}", Some("app=web,tier=")),
            ("{matchLabels: {app: web}, matchExpressions: [{key: a, operator: Exists}]}", Some("app=web,a")),
            ("{matchExpressions: [{key: a, operator: DoesNotExist}]}", Some("!a")),
            ("{matchExpressions: [{key: a, operator: In, values: [c, b]}]}", Some("a in (b,c)")),
            ("{matchExpressions: [{key: a, operator: NotIn, values: [b, c]}]}", Some("a notin (b,c)")),
            ("{matchExpressions: [{key: a, operator: NotIn, values: [b]}]}", Some("a notin (b)")),
            ("{matchLabels: {app: web}, matchExpressions: [{key: a, operator: Near}]}", None),
            ("{matchExpressions: [{key: a, operator: In}]}", None),
            ("{matchLabels: {app: 1}}", None),
            ("{matchLabels: {}}", None),
            ("{}", None),
            ("app=web", None),
        ] {
            let workload = crate::testing::yaml(&format!("spec: {{selector: {written}}}"));
            assert_eq!(of_workload(&workload).map(|found| found.to_string()).as_deref(), spelt, "{written}");
        }
    }
}
