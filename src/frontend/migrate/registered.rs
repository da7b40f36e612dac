//! What playbooks read of registered results, as far as that differs with our modules.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

/// The keys that may follow `NAME.result` without giving access to a Secret's data.
const HARMLESS: [&str; 7] = ["changed", "method", "metadata", "spec", "status", "kind", "apiVersion"];

/// The module, the key of its result, and how that differs.
const DIFFERENCES: [(&str, &str, &str); 8] = [
    ("k8s_template", "diff", "is a list of YAML texts"),
    ("k8s_json_patch", "diff", "is a list of YAML texts"),
    ("k8s_scale", "diff", "is a list of YAML texts"),
    ("k8s_cp", "changed", "is true only if a file has changed"),
    ("k8s_cluster_info", "connection", "has no password"),
    ("helm", "command", "is empty"),
    ("helm", "stdout", "has only the release's name, revision and notes"),
    ("helm_template", "changed", "is true only if a file in output_dir has changed"),
];

/// The keys that are read of each variable, in any file.
#[derive(Default)]
pub struct Reads {
    keys: HashMap<String, HashSet<String>>,
    /// The variables whose `result` may be passed on whole, by a loop or a fact.
    passed_on: HashSet<String>,
    /// The variables of which `status.values` is read.
    with_values: HashSet<String>,
    reads_data: bool,
    reads_method: bool,
}

impl Reads {
    pub fn of(texts: &[&str]) -> Self {
        static READ: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"(?-u)\b(\w+)(?:\.| is (?:not )?)(results?|diff|changed|connection|command|stdout|status)\b(?:\.(\w+))?";
            Regex::new(pattern).expect("a valid pattern")
        });
        // Picking one key of each document's result is like reading that key of a single one.
        static PICKED: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"\.result\.results *\| *map\(attribute=['"](?:result\.)?(\w+)"#)
                .expect("a valid pattern")
        });
        let mut reads = Self::default();
        for text in texts {
            let text = text.replace("['", ".").replace("[\"", ".").replace("']", "").replace("\"]", "");
            reads.reads_data |= text.contains(".data");
            reads.reads_method |= text.contains(".method") || text.contains("'method'");
            let text = PICKED.replace_all(&text, ".result.$1");
            for read in READ.captures_iter(&text) {
                let has_values =
                    &read[2] == "status" && read.get(3).is_some_and(|key| key.as_str() == "values");
                reads.with_values.extend(has_values.then(|| read[1].to_owned()));
                let is_harmless = read.get(3).is_some_and(|key| HARMLESS.contains(&key.as_str()));
                reads
                    .passed_on
                    .extend((read[2].starts_with("result") && !is_harmless).then(|| read[1].to_owned()));
                reads.keys.entry(read[1].to_owned()).or_default().insert(read[2].to_owned());
            }
        }
        reads
    }

    pub fn may_need_data(&self, variable: &str) -> bool {
        self.reads_data && self.passed_on.contains(variable) || self.with_values.contains(variable)
    }

    /// A result may be read under another name, so any use of `method` counts for a task that is applied from now on.
    pub fn differences(&self, module: &str, variable: &str, changes_method: bool) -> Vec<String> {
        let is_read = |key: &str| self.keys.get(variable).is_some_and(|keys| keys.contains(key));
        let found = DIFFERENCES.iter().filter(|(of, key, _)| *of == module && is_read(key));
        let method = (changes_method && self.reads_method).then(|| {
            format!("{variable}.method will be 'apply', and no longer 'create' or 'update'. Test 'changed', or add apply: false")
        });
        found.map(|(_, key, how)| format!("{variable}.{key} {how}")).chain(method).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_may_be_needed_once_the_result_is_passed_on() {
        for (text, expected) in [
            ("made['result'].data.a", true),
            ("loop: made.results, item.data", true),
            ("made.result.metadata.name, other.result.data", false),
            ("made.result", false),
            ("made.result.results | map(attribute='result.kind'), other.data", false),
            ("made.result.results | map(attribute='result'), item.data", true),
            ("made.status['values']", true),
        ] {
            assert_eq!(Reads::of(&[text]).may_need_data("made"), expected, "{text}");
        }
    }
}
