//! Finds the uses of kubernetes.core and Python's client that are no task and no call of a lookup.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::{Finding, Need, Subject, Verdict, counterparts};

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

fn connection(span: &Range<usize>) -> Finding {
    let why = "the kubectl connection needs kubernetes.core. Use k8s_exec and k8s_cp";
    Finding::new(span, Subject::Other)
        .counted_as("connection kubectl", Need::Collection)
        .with(Verdict::Stays, why)
}

/// Looks at the YAML value at `span`, which belongs to `key`. It may name a connection, or a lookup for later use.
pub fn in_value(text: &str, span: &Range<usize>, key: &str) -> Vec<Finding> {
    static FULL_NAME: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\b(?:kubernetes\.core|community\.kubernetes)\.\w+"));
    let written = text.get(span.clone()).unwrap_or_default();
    let value = written.trim_matches(['"', '\'']);
    let start = span.start + written.find(value).unwrap_or_default();
    if key.ends_with("connection") && matches!(value.rsplit('.').next(), Some("kubectl" | "oc")) {
        return vec![connection(span)];
    }
    if let Some(ours) = counterparts::of_lookup(value) {
        let subject = Subject::NameInVariable { variable: key.into(), is_full: value.contains('.') };
        let finding =
            Finding::new(&(start..start + value.len()), subject).renamed_to(counterparts::full_name(ours));
        return vec![finding.counted_as(format!("lookup {ours}"), Need::Collection)];
    }
    let is_prose = ["name", "msg", "description", "fail_msg", "success_msg"].contains(&key);
    let mention = |found: regex::Match| {
        let finding = Finding::new(&(start + found.start()..start + found.end()), Subject::Mention);
        let why = format!("{} is named here in a way that cannot be followed", found.as_str());
        finding.counted_as("other uses", Need::Collection).with(Verdict::Stays, why)
    };
    FULL_NAME.find_iter(value).filter(|_| !is_prose).map(mention).collect()
}

/// Looks at an inventory in the INI format, or at ansible.cfg.
pub fn in_settings(text: &str) -> Vec<Finding> {
    static CONNECTION: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"(?m)^[^#;\n]*\b(?:ansible_connection|transport) *= *['"]?(?:[\w.]+\.)?(?:kubectl|oc)\b"#)
    });
    CONNECTION.find_iter(text).map(|found| connection(&found.range())).collect()
}

/// Looks at the imports of one of the project's own plugins.
pub fn in_plugin(text: &str) -> Vec<Finding> {
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?m)^[ \t]*(?:from|import) +(?:kubernetes|openshift|(?<collection>ansible_collections\.(?:kubernetes\.core|community\.kubernetes)))\b",
        )
    });
    let describe = |found: regex::Captures| {
        let (what, need) = match found.name("collection") {
            Some(_) => ("kubernetes.core", Need::Collection),
            None => ("Python's Kubernetes client", Need::Client),
        };
        let finding = Finding::new(&found.get(0)?.range(), Subject::Other).counted_as("own plugins", need);
        Some(finding.with(Verdict::Stays, format!("this plugin imports {what}")))
    };
    let mut findings: Vec<Finding> = IMPORT.captures_iter(text).filter_map(describe).collect();
    findings.dedup_by_key(|finding| finding.usage.clone());
    findings
}

/// Whether a file that cannot be parsed may use any of it. An API group such as `k8s.io` does not count.
pub fn may_be_in(text: &str) -> bool {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"\b(?:k8s|helm|kustomize)\w*['":]|kubernetes\.core"#));
    NAME.is_match(text)
}
