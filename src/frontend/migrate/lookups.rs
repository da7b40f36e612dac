//! Finds kubernetes.core's lookups and filter in Jinja.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::{Finding, Subject, Verdict};

pub const LOOKUP: &str = "k8s_template.core.k8s";
/// The Ansible keywords whose values are Jinja expressions without braces.
const CONDITIONS: [&str; 7] = ["when", "until", "failed_when", "changed_when", "break_when", "that", "var"];

/// Matches lookups, the filter and opening Jinja braces. Comments and raw blocks come first in the pattern, so that
/// nothing inside them is matched. The quotes around a lookup's name may be escaped for YAML.
static USES: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?xs)
        \{\#.*?\#\} | \{%[-+]?\s*raw\s*[-+]?%\}.*?endraw
        | (?<opening>\{[{%])
        | \b(?:lookup|query|q)\s*\(\s*\\?['"]{1,2}(?<lookup>[\w.]+)\\?['"]
        | \|\s*(?<filter>(?:[\w.]+\.)?k8s_config_resource_name)"#;
    Regex::new(pattern).expect("a valid pattern")
});

/// Finds the lookups and filters within `span` of `text`. The span is a whole template, or the value of the key `key`.
pub fn find(text: &str, span: Range<usize>, key: &str) -> Vec<Finding> {
    let (mut findings, mut is_jinja) = (Vec::new(), CONDITIONS.contains(&key));
    for found in USES.captures_iter(text.get(span.clone()).unwrap_or_default()) {
        is_jinja |= found.name("opening").is_some();
        if let Some(name) = found.name("lookup").or(found.name("filter")).filter(|_| is_jinja) {
            findings.extend(of_name(name.as_str(), &(span.start + name.start()..span.start + name.end())));
        }
    }
    findings
}

pub fn of_name(name: &str, span: &Range<usize>) -> Option<Finding> {
    match super::tasks::in_kubernetes_core(name)? {
        "k8s" => Some(Finding::new(span, Subject::Other, Some(LOOKUP))),
        "kustomize" | "k8s_config_resource_name" => Some(
            Finding::new(span, Subject::Other, None)
                .with(Verdict::Stays, format!("{name} needs kubernetes.core")),
        ),
        _ => None,
    }
}
