//! What a rendering knows about the values that it has printed, as far as YAML could misread them.

use std::collections::HashSet;

/// A value that a `{{ }}` has printed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PrintedValue {
    /// What came before it on its line, without the indentation. That stays the same if the line is indented later.
    pub lead: String,
    pub text: String,
}

#[derive(Default)]
pub struct Printed {
    /// The values that hold a character which can start a comment, an anchor, a tag or another key.
    pub values: HashSet<PrintedValue>,
    /// The strings that `to_yaml` has written without quotes, and that other parsers take for numbers or booleans.
    pub bare_strings: HashSet<String>,
}

impl Printed {
    /// Notes that `text` is about to be appended to `output`.
    pub(crate) fn note(&mut self, output: &str, text: &str) {
        let lead = || output.rsplit('\n').next().unwrap_or_default().trim_start();
        // Between braces, a comma ends a value that has no quotes.
        let is_bare_value = output.ends_with(": ") && !text.starts_with(['"', '\'', '[', '{']);
        let may_be_split = is_bare_value && text.contains(',') && lead().contains('{');
        if text.contains('#') || text.trim_start().starts_with(['&', '!']) || may_be_split {
            self.values.insert(PrintedValue { lead: lead().to_owned(), text: text.to_owned() });
        }
    }
}
