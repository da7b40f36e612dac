//! Masks a line of a template so that a message can show it.

use std::sync::LazyLock;

use base::masking::MASK;
use regex::{Captures, Regex};

/// The longest line that is shown. A longer one is left out rather than shortened, because the cut could split a Secret
/// value, and masking would not recognize the half.
const LONGEST: usize = 400;

/// Whether a document may be a Secret, judging by its text, since it may not even parse. A document without a kind may
/// be the rest of a Secret.
pub fn may_be_secret(document: &str) -> bool {
    let [kind, ..] = &*PATTERNS;
    kind.is_match(document) || !document.contains("kind")
}

static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        r#"(?i)kind\W*secrets?\b|stringData"#,
        r"^(?:- )*[\w./-]+:(?: |$)",
        r#"(?<tag>\{[{%](?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^"'])*?[%}]\})|\{+[^{]*|[^\s{][^{]*"#,
        r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\b\d{4,}"#,
    ]
    .map(|pattern| Regex::new(pattern).expect("the pattern is constant"))
});

/// Returns the line as it may be shown. A Secret's line may hold a literal value, even inside a Jinja expression, so
/// only its key and its Jinja code are kept.
pub fn line(written: &str, is_secret: bool) -> String {
    let ([_, key, parts, literal], line) = (&*PATTERNS, written.trim());
    if line.len() > LONGEST {
        return "...".into();
    }
    let (key, value) = line.split_at(key.find(line).map_or(0, |key| key.end()));
    if !is_secret || ["apiVersion:", "kind:"].contains(&key.trim_end()) {
        return line.to_owned();
    }
    let blank = |part: &Captures| match part.name("tag") {
        Some(tag) => literal.replace_all(tag.as_str(), MASK).into_owned(),
        None if part[0].trim().trim_matches(['"', '\'']).is_empty() => part[0].to_owned(),
        None => MASK.to_owned(),
    };
    format!("{key}{}", parts.replace_all(value, blank))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secrets_line_keeps_its_key_and_its_code() {
        for (written, expected) in [
            ("  password: hunter2", "password: ***"),
            (r#"password: "{{ pw | b64encode }}""#, r#"password: "{{ pw | b64encode }}""#),
            ("- url: pg://u:hunter2@{{ host | default('hunter2') }}", "- url: ***{{ host | default(***) }}"),
            ("hunter2 {{ unclosed hunter2", "******"),
            (r#"a: {{ "hunter2}}x" }}"#, "a: {{ *** }}"),
            ("kind: Secret", "kind: Secret"),
        ] {
            assert_eq!(line(written, true), expected);
            assert_eq!(line(written, false), written.trim());
        }
    }
}
