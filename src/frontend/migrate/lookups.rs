//! Finds kubernetes.core's lookups and filter in Jinja.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::{Finding, Need, Subject, Verdict, counterparts};

/// The Ansible keywords whose values are Jinja expressions without braces.
const CONDITIONS: [&str; 7] = ["when", "until", "failed_when", "changed_when", "break_when", "that", "var"];

/// Matches lookups, the filter and opening Jinja braces. Comments and raw blocks come first in the pattern, so that
/// nothing inside them is matched. The quotes around a lookup's name may be escaped for YAML.
static USES: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?xs)
        \{\#.*?\#\} | \{%[-+]?\s*raw\s*[-+]?%\}.*?endraw
        | (?<opening>\{[{%])
        | \b(?:lookup|query|q)\s*\(\s*\\?['"]{1,2}(?<lookup>[\w.]+)\\?['"]
        | \b(?:lookup|query|q)\s*\(\s*(?<variable>[A-Za-z_][\w.]*)
        | \|\s*(?<filter>(?:[\w.]+\.)?k8s_config_resource_name)"#;
    Regex::new(pattern).expect("a valid pattern")
});

/// Finds the lookups and filters within `span` of `text`. The span is a whole template, or the value of the key `key`.
pub fn find(text: &str, span: Range<usize>, key: &str) -> Vec<Finding> {
    let (mut findings, mut is_jinja) = (Vec::new(), CONDITIONS.contains(&key));
    let within = |part: regex::Match| span.start + part.start()..span.start + part.end();
    for found in USES.captures_iter(text.get(span.clone()).unwrap_or_default()) {
        is_jinja |= found.name("opening").is_some();
        if let Some(name) = found.name("lookup").or(found.name("filter")).filter(|_| is_jinja) {
            findings.extend(of_name(name.as_str(), &within(name)));
        }
        if let Some(variable) = found.name("variable").filter(|_| is_jinja) {
            let options =
                text[within(variable).end..span.end.min(text.len())].split(')').next().unwrap_or_default();
            let looks_like_ours =
                ["kind=", "cluster_info=", "resource_name="].iter().any(|option| options.contains(option));
            let name = variable.as_str().rsplit('.').next().unwrap_or_default().to_owned();
            findings.push(Finding::new(
                &within(variable),
                Subject::LookupThrough { variable: name, looks_like_ours },
            ));
        }
    }
    findings
}

pub fn of_name(name: &str, span: &Range<usize>) -> Option<Finding> {
    if let Some(ours) = counterparts::of_lookup(name) {
        let finding =
            Finding::new(span, Subject::Other).counted_as(format!("lookup {ours}"), Need::Collection);
        return Some(finding.renamed_to(counterparts::full_name(ours)));
    }
    let short =
        counterparts::in_kubernetes_core(name).filter(|short| *short == "k8s_config_resource_name")?;
    let finding = Finding::new(span, Subject::Other).counted_as(format!("filter {short}"), Need::Collection);
    Some(finding.with(Verdict::Stays, format!("{name} needs kubernetes.core")))
}
