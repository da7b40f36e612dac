//! Whether a playbook may need a Secret's data from a registered result, which we would hide.

use regex::Regex;

/// The keys that may follow `NAME.result` without giving access to a Secret's data.
const HARMLESS: [&str; 5] = ["metadata", "spec", "status", "kind", "apiVersion"];

/// Whether any of `texts` may read Secret data from the registered variable `name`. A loop or a fact may pass the
/// result on, to be read in another file under another name. `texts` must have gone through [`dotted`].
pub fn may_need_data(name: &str, texts: &[String]) -> bool {
    let pattern = format!(r"\b{}\.results?\b(?:\.(\w+))?", regex::escape(name));
    let Ok(uses) = Regex::new(&pattern) else { return true };
    let is_harmless = |used: regex::Captures| used.get(1).is_some_and(|key| HARMLESS.contains(&key.as_str()));
    let is_passed_on = texts.iter().any(|text| !uses.captures_iter(text).all(is_harmless));
    is_passed_on && texts.iter().any(|text| text.contains(".data"))
}

/// Rewrites subscripts as attributes, so that `a['b']` becomes `a.b`.
pub fn dotted(text: &str) -> String {
    text.replace("['", ".").replace("[\"", ".").replace("']", "").replace("\"]", "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_is_followed_through_loops_facts_and_files() {
        for (texts, expected) in [
            (&["{{ s.result.data.password }}"][..], true),
            (&["{{ s['result']['data'] }}"], true),
            (&["loop: '{{ s.results }}'\nmsg: '{{ item.result.data.a }}'"], true),
            (&["set_fact: {kept: '{{ s.result }}'}", "{{ kept.data.a }}"], true),
            (&["{{ s.result.results[0].result.data }}"], true),
            (&["{{ s.result.metadata.name }} {{ other.data }}"], false),
            (&["when: s.changed", "{{ others.result.data }}"], false),
            (&["var: s.result"], false),
        ] {
            let texts: Vec<String> = texts.iter().map(|text| dotted(text)).collect();
            assert_eq!(may_need_data("s", &texts), expected, "{texts:?}");
        }
    }
}
