//! Sees to it that YAML reads a value as a template has printed it.
//!
//! The native renderer knows what it has printed. For text that Ansible has made, the evidence is the template's source
//! and the values of the variables.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use base::yaml::placed::{self, Dropped};
use base::yaml::{self, Dialect};
use jinja::{Origins, Output, Printed, PrintedValue, Templar};
use regex::Regex;

/// A rendered text, with what is known of how it came to be.
pub struct Rendered<'a> {
    text: &'a str,
    sources: &'a [String],
    printed: &'a Printed,
    is_by_ansible: bool,
    /// Whether lookups or includes may have added text that is not in `sources`.
    is_partial: bool,
    templar: &'a dyn Templar,
}

impl<'a> Rendered<'a> {
    pub fn new(output: &'a Output, templar: &'a dyn Templar) -> Self {
        let Output { text, sources, origins, printed } = output;
        let has =
            |words: &[&str]| sources.iter().any(|source| words.iter().any(|word| source.contains(word)));
        let is_by_ansible = matches!(origins, Origins::Unknown { .. });
        let is_partial = sources.is_empty()
            || has(&["lookup(", "query(", "q("])
            || is_by_ansible && has(&["include", "import", "extends"]);
        Self { text, sources, printed, is_by_ansible, is_partial, templar }
    }

    /// Finds the first printed value of which YAML would drop a part. Returns its line and what is wrong.
    pub fn find_cut_value(&self) -> Option<(usize, String)> {
        let may_be_cut = !self.printed.values.is_empty()
            || (self.is_by_ansible || self.is_partial) && self.text.contains(['#', '&', '!', '{']);
        if !may_be_cut {
            return None;
        }
        // A syntax error is reported when the text is parsed for its documents.
        let all = placed::read(self.text)?.dropped;
        let cut =
            all.iter().find(|dropped| self.is_of_printed_value(dropped) || self.seems_of_a_value(dropped))?;
        let problem = format!(
            "YAML would take a part of a printed value for {}, and drop it. Put the value in quotes, as in \
             {{{{ value | to_json }}}}, or indent all lines of a long text.",
            cut.what
        );
        Some((self.text[..cut.start].matches('\n').count() + 1, problem))
    }

    /// The text of a value's first line that comes before it, and the text from there to the end of the dropped text's
    /// line.
    fn around(&self, dropped: &Dropped) -> (&'a str, &'a str) {
        let text = self.text;
        let start = text[..dropped.value.start].rfind(['\n', '\r']).map_or(0, |end| end + 1);
        let end = text[dropped.start..].find(['\n', '\r']).map_or(text.len(), |end| dropped.start + end);
        (&text[start..dropped.value.start], &text[dropped.value.start..end])
    }

    /// Whether text that was printed at `span` is, or is in, the value of `dropped`, and reaches what is dropped. Text that
    /// starts earlier has its own key, and text that starts on a later line has nothing to do with the value.
    fn is_cut(&self, span: Range<usize>, dropped: &Dropped) -> bool {
        let printed = &self.text[span.clone()];
        let start = span.end - printed.trim_start_matches(' ').len();
        let follows_on_its_line = || {
            let is_indentation = self.text[..start].trim_end_matches(' ').ends_with('\n');
            !is_indentation && !self.text[dropped.value.end..=start].contains(['\n', '\r'])
        };
        (start..span.end).contains(&dropped.start)
            && start >= dropped.value.start
            && (start < dropped.value.end || follows_on_its_line())
    }

    fn is_of_printed_value(&self, dropped: &Dropped) -> bool {
        let (before, rest) = self.around(dropped);
        let origin = dropped.value.start - before.len();
        let lines = &self.text[origin..dropped.value.start + rest.len()];
        self.printed.values.iter().any(|PrintedValue { lead, text }| {
            // A long text may go on beyond the line of what is dropped.
            let first_line = format!("{lead}{}", text.lines().next().unwrap_or_default());
            lines.match_indices(&first_line).any(|(at, _)| {
                let (start, indentation) = (origin + at + lead.len(), lines[..at].rsplit('\n').next());
                indentation.is_some_and(|text| text.trim_matches([' ', '-']).is_empty())
                    && self.text[start..].starts_with(text)
                    && self.is_cut(start..start + text.len(), dropped)
            })
        })
    }

    fn source_lines(&self) -> impl Iterator<Item = &'a str> {
        self.sources.iter().flat_map(|source| source.split(['\n', '\r'])).map(str::trim)
    }

    /// Judges by the template's source and by the variables, where the renderer did not see the value being printed.
    fn seems_of_a_value(&self, dropped: &Dropped) -> bool {
        let (before, rest) = self.around(dropped);
        let (lead, lost) = (before.trim(), rest[dropped.start - dropped.value.start..].trim_end());
        if !(self.is_by_ansible || self.is_partial)
            || self.source_lines().any(|line| writes(line, lead, lost))
        {
            return false;
        }
        let of_variables = self.templar.values_in(self.text_from(dropped)).unwrap_or_default();
        let is_cut = |value: &String| {
            let starts = self.text_from(dropped).match_indices(value).map(|(at, _)| dropped.value.start + at);
            starts.into_iter().any(|start| self.is_cut(start..start + value.len(), dropped))
        };
        if of_variables.iter().filter(|value| value.len() > 1).any(is_cut) {
            return true;
        }
        // The value may come from a lookup or a filter. But a variable may also hold whole lines, with their comments.
        self.is_by_ansible
            && !rest.contains('\n')
            && self.source_lines().any(|line| prints_value(line, lead, self.is_partial))
            && !(self.is_partial && lost.starts_with("# "))
            && !self.templar.any_value_holds(format!("{before}{rest}").trim()).unwrap_or(false)
    }

    /// The text from the value of `dropped` to the end of its document.
    fn text_from(&self, dropped: &Dropped) -> &'a str {
        let rest = &self.text[dropped.value.start..];
        rest.split("\n---").next().unwrap_or(rest)
    }

    /// Quotes the strings that `to_yaml` has left bare and `dialect` would take for something else, such as `1e-4`.
    /// Returns `None` if there is none.
    pub fn with_strings_quoted(&self, dialect: Dialect) -> Option<String> {
        static WORD: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m-u)(?:^|[ \[{])([-+.]?[0-9][0-9_.oeE+-]*|[yYnN])(?:[ \r,:\]}]|$)")
                .expect("a valid pattern")
        });
        static NUMBER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("[0-9][eE][-+][0-9]|0o[0-7]").expect("a valid pattern"));
        let mut doubtful: BTreeSet<&str> = self.printed.bare_strings.iter().map(String::as_str).collect();
        // Ansible may have run the filter, also for a variable's own expression.
        if dialect == Dialect::Helm || NUMBER.is_match(self.text) {
            let words = WORD.captures_iter(self.text).filter_map(|found| Some(found.get(1)?.as_str()));
            let words: BTreeSet<&str> = words.filter(|word| yaml::is_typed_only_in(word, dialect)).collect();
            doubtful.extend(words.into_iter().filter(|word| self.is_a_variables_string(word)));
        }
        doubtful.retain(|word| yaml::is_typed_only_in(word, dialect));
        if doubtful.is_empty() {
            return None;
        }
        let mut quoted = self.text.to_owned();
        for span in placed::read(self.text)?.plain_scalars.into_iter().rev() {
            let word = &self.text[span.clone()];
            let lead = self.text[..span.start].rsplit('\n').next().unwrap_or_default().trim();
            if doubtful.contains(word) && !self.source_lines().any(|line| writes_itself(line, lead, word)) {
                quoted.replace_range(span, &format!("'{word}'"));
            }
        }
        Some(quoted)
    }

    fn is_a_variables_string(&self, word: &str) -> bool {
        self.templar
            .values_in(&format!("'{word}'"))
            .is_ok_and(|values| values.iter().any(|value| value == word))
            && self.templar.any_value_holds(word).unwrap_or(false)
    }
}

/// Whether a line of a template writes the comment, anchor or tag `lost` itself. `lead` is what precedes the value in
/// the output, such as its key.
fn writes(line: &str, lead: &str, lost: &str) -> bool {
    // A mark with Jinja in it has little literal text to compare, so it counts only on a line that may have this key.
    let key = line.split_once(':').map_or(line, |(key, _)| key);
    let may_be_this_line = line.starts_with(lead) || key.contains("{{");
    line.match_indices(['#', '&', '!']).any(|(start, _)| {
        let written = &line[start..];
        match ["{{", "{%", "{#"].into_iter().filter_map(|opening| written.find(opening)).min() {
            Some(end) => {
                let begins_alike = lost.starts_with(&written[..end]) || lost == written[..end].trim_end();
                may_be_this_line && start > 0 && begins_alike && !line[..start].ends_with('{')
            }
            None => written == lost,
        }
    })
}

/// Whether a line of a template prints a value after `lead`. Unless the line has that very key, it proves something
/// only if the template's lines are all there is.
fn prints_value(line: &str, lead: &str, is_partial: bool) -> bool {
    let has_lead = !lead.is_empty() && line.strip_prefix(lead).is_some_and(|value| value.contains("{{"));
    let has_any_key =
        line.split_once(": ").is_some_and(|(key, value)| key.contains("{{") && value.contains("{{"));
    has_lead || has_any_key && !is_partial
}

/// Whether a line of a template writes `word` after `lead` itself, or prints it there without `to_yaml`.
fn writes_itself(line: &str, lead: &str, word: &str) -> bool {
    let Some(value) = line.strip_prefix(lead).filter(|_| !lead.is_empty()) else { return false };
    value.trim_start().starts_with(word) || lead != "-" && value.contains("{{") && !value.contains("_yaml")
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::Arc;

    use jinja::{GivenVariables, Renderer, Settings, Template};
    use serde_json::{Value, json};

    use super::*;

    fn render(text: &str, value: Value) -> (Output, Arc<dyn Templar>) {
        let variables = [("v".to_owned(), yaml::as_unsafe(value))].into_iter().collect();
        let templar: Arc<dyn Templar> = Arc::new(GivenVariables::new(variables));
        let template =
            Template { path: "t", full_path: Path::new("/t"), text, settings: &Settings::default() };
        (jinja::render(&template, &templar, Renderer::Native, &mut Vec::new()).unwrap(), templar)
    }

    #[test]
    fn a_value_is_cut_only_if_yaml_drops_something_that_was_printed_in_its_place() {
        let in_macro = "{% macro m(x) %}\npw: {{ x }}\n{% endmacro %}\ndata:\n  {{ m(v) | indent(2) }}";
        for (source, value, is_cut) in [
            ("pw: {{ v }}", "a #b", true),
            ("pw: {{ v }}", "#b", true),
            ("pw: {{ v }}", " #b", true),
            ("pw: {{ v }}", "a #", true),
            ("pw: {{ v }}", "&b", true),
            ("pw: {{ v }}", "&b c", true),
            ("pw: {{ v }}", "!!str b", true),
            ("pw: {{ v }} # monthly", "a #b", true),
            ("run: echo {{ v }}", "#fff", true),
            ("pw: \"{{ v }}\"", "a\" #b", true),
            ("args:\n- {{ v }}", "--color #fff", true),
            ("pw:\n  {{ v }}", "a #b", true),
            ("{{ 'pw' }}: {{ v }}", "a #b", true),
            ("script: |\n  {{ v }}\nnext: 1", "set -e\n# lost", true),
            (in_macro, "a #b", true),
            ("pw: {{ v }}", "a#b", false),
            ("pw: {{ v }}", "a &b", false),
            ("pw: {{ v }} # monthly", "a#", false),
            ("pw: a # since {{ v }}", "#1", false),
            ("pw: {{ v | to_json }}", "a #b", false),
            ("pw: \"{{ v }}\"", "&a #b", false),
            ("script: |\n  {{ v | indent(2) }}\nnext: 1", "set -e\n# kept", false),
            ("script: |\n  a\n{{ v }}\nnext: 1", "# a comment", false),
            ("a: 1\n{{ v }}\nb: 2 # a comment", "# a comment", false),
            ("{{ v }}\nb: 2", "pw: a # monthly", false),
            ("a:{{ v }}", "\n  # none yet", false),
            ("a:\n  {{ v | indent(2) }}", "limits:\n  # measured\n  cpu: 1", false),
            ("a:\n  {{ v | indent(2) }}", "limits: # why\n  cpu: 1", false),
            ("a: {{ v }}\nb: *x", "&x 1", false),
        ] {
            let (output, templar) = render(&format!("{source}\n"), value.into());
            let found = Rendered::new(&output, &*templar).find_cut_value();
            assert_eq!(found.is_some(), is_cut, "{source} with {value}");
        }
    }

    #[test]
    fn what_to_yaml_prints_comes_back_as_the_same_text() {
        let value = json!({"rate": "1e-4", "0o7": ["0o644", "y", "1e3", 0.00001]});
        for dialect in [Dialect::Manifest, Dialect::Helm] {
            let (output, templar) = render("mode: 0o644\n{{ {'v': v} | to_yaml }}\n", value.clone());
            let text = Rendered::new(&output, &*templar).with_strings_quoted(dialect).unwrap();
            assert_eq!(yaml::read_as(&text, dialect).unwrap().documents, [json!({"mode": 420, "v": value})]);
        }
    }
}
