//! Detects a Secret value that YAML cuts off at ` #`, because a template printed it without quotes.

use base::yaml;
use base::yaml::CommentedValue;
use cluster::object::kinds::secret;
use jinja::Templar;

/// The template sources that a text was rendered from.
pub struct Origin {
    pub sources: Vec<String>,
    /// Whether lookups or includes may have added text that is not in `sources`.
    pub is_partial: bool,
}

impl Origin {
    /// If Ansible did the rendering, `sources` has only the top template, and not the files that it includes.
    pub fn new(sources: Vec<String>, is_by_ansible: bool) -> Self {
        let has =
            |words: &[&str]| sources.iter().any(|source| words.iter().any(|word| source.contains(word)));
        let is_partial =
            has(&["lookup(", "query(", "q("]) || is_by_ansible && has(&["include", "import", "extends"]);
        Self { sources, is_partial }
    }
}

/// Finds the first Secret value that is cut off. Returns its line number and a description of the problem.
pub fn find_cut_secret(text: &str, origin: &Origin, templar: &dyn Templar) -> Option<(usize, String)> {
    if !text.contains('#') || !text.to_lowercase().contains("secret") {
        return None;
    }
    // Syntax errors are ignored here. They are reported when the text is parsed for its documents.
    let stream = yaml::read(text).ok()?;
    let is_in_secret =
        |value: &&CommentedValue| stream.documents.get(value.document).is_some_and(secret::is_or_holds);
    let CommentedValue { line, key, .. } = (stream.commented_data.iter().filter(is_in_secret))
        .find(|value| is_cut(value, origin, |text| templar.any_value_holds(text).unwrap_or(false)))?;
    let problem = format!(
        "the value of '{key}' holds a '#', so YAML would take the rest of it for a comment. \
         Put it in quotes, as in {{{{ value | to_json }}}}."
    );
    Some((*line, problem))
}

/// Whether what YAML reads as a comment is really the rest of the value. `is_in_a_variable` says whether the value of
/// any variable contains a given text.
fn is_cut(value: &CommentedValue, origin: &Origin, is_in_a_variable: impl Fn(&str) -> bool) -> bool {
    let lines = || origin.sources.iter().flat_map(|source| source.split(['\n', '\r']));
    // A variable may hold whole lines of YAML, with comments of their own.
    if lines().any(|line| writes_comment(line, value)) || is_in_a_variable(value.written.trim()) {
        return false;
    }
    let after_key = value.written.split_once(':').map_or("", |(_, rest)| rest.trim());
    let writes_key = |line: &str| line.contains(&format!("{}:", value.key));
    // A real comment from the template may follow the value, so try the text up to each ` #` too.
    let further_comments = after_key.match_indices(" #").map(|(end, _)| &after_key[..end]);
    let mut whole_values = further_comments.chain([after_key]).filter(|text| text.contains('#'));
    !origin.is_partial || lines().any(writes_key) || whole_values.any(&is_in_a_variable)
}

/// Whether this line of a template has some content, followed by the comment that was found after `value`.
fn writes_comment(line: &str, value: &CommentedValue) -> bool {
    let (line, comment) = (line.trim(), &value.comment);
    // A comment with Jinja in it has little literal text to compare, so it counts only on a line that
    // could have produced this key.
    let key = line.split_once(':').map_or(line, |(key, _)| key);
    let may_write_key = key.contains(&value.key) || key.contains("{{");
    line.match_indices('#').filter(|(start, _)| *start > 0 && !line.starts_with('#')).any(|(start, _)| {
        let written = &line[start..];
        match ["{{", "{%", "{#"].into_iter().filter_map(|opening| written.find(opening)).min() {
            Some(end) => {
                let begins_alike =
                    comment.starts_with(&written[..end]) || comment == written[..end].trim_end();
                may_write_key && begins_alike && !line[..start].ends_with('{')
            }
            None => written == comment,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_is_the_templates_own_or_the_rest_of_a_value() {
        for (source, is_partial, variable, rendered, expected) in [
            ("pw: {{ pw }}", false, "a #b", "pw: a #b", true),
            ("pw: {{ pw }}", false, "#b", "pw: #b", true),
            ("pw: {{ pw }}", false, "a #", "pw: a #", true),
            ("pw: {{ pw }} # monthly", false, "a", "pw: a # monthly", false),
            ("pw: {{ pw }} # monthly", false, "a #b", "pw: a #b # monthly", true),
            ("pw: {{ pw }} # since {{ day }}", false, "a", "pw: a # since Monday", false),
            ("# {{ ansible_managed }}\npw: {{ pw }}", false, "a # b", "pw: a # b", true),
            ("pw: {{ pw }} {# why {{ so }} #}", false, "a # why", "pw: a # why", true),
            ("name: s # {{ owner }}\npw: {{ pw }}", false, "a # b", "pw: a # b", true),
            ("pw: {{ pw }} # {{ owner }}", false, "a #b", "pw: a #b # shop", true),
            ("pw: {{ pw }} # monthly\rnext: x", false, "a", "pw: a # monthly", false),
            ("{{ k }}: {{ v }}", false, "", "pw: a #b", true),
            ("{{ lines }}", false, "pw: a # monthly", "pw: a # monthly", false),
            ("pw: {{ lookup('file', 'f') }}", true, "", "pw: a #b", true),
            ("{{ lookup('file', 'f') }}", true, "", "pw: a # monthly", false),
            ("{{ lookup('template', 'f') }}", true, "a #b", "pw: a #b # monthly", true),
            ("pw: {{ pw | to_json }}", false, "a #b", "pw: \"a #b\"", false),
            ("pw: {{ pw }}", false, "a#b", "pw: a#b", false),
        ] {
            let stream = yaml::read(&format!("stringData:\n  {rendered}\n  next: x\n")).unwrap();
            let origin = Origin { sources: vec![source.into()], is_partial };
            let found = stream
                .commented_data
                .iter()
                .any(|value| is_cut(value, &origin, |text| variable.contains(text)));
            assert_eq!(found, expected, "{source} gave {rendered}");
        }
    }
}
