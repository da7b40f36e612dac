//! Traces a field of a document, or a line of rendered text, back to the line of the template that produced it.
//!
//! Rendering records where each line of its output came from. Everything else is computed only after a failure.

mod field;
mod guess;
mod shown;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::OnceLock;

use base::yaml::{ODD_BREAKS, outline};
use cluster::object::Live;
use jinja::{File, Origins};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// A text that documents were read from, with the origin of its lines. It may hold Secret values.
#[derive(Serialize, Deserialize)]
pub struct Trace {
    label: String,
    pub text: String,
    origins: Origins,
    /// Whether the text came from a Vault file. If so, none of its values may be shown.
    is_vault: bool,
    #[serde(skip)]
    line_starts: OnceLock<Vec<usize>>,
    /// The document that was parsed last, with the line at which it starts. One `List` may have thousands of findings.
    #[serde(skip)]
    parsed: Mutex<Option<(usize, outline::Outline)>>,
}

/// The place where something was written. Its `text` may quote a Secret value until `report` has masked it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spot {
    pub file: String,
    pub line: Option<usize>,
    pub text: String,
    pub variables: Vec<String>,
    /// A remark that is set if this is not exactly the line that was asked for.
    pub caveat: Option<String>,
}

impl Spot {
    /// The line's text with its values masked, so that only the key and the Jinja code remain.
    pub fn blanked(&self) -> String {
        shown::line(&self.text, true)
    }
}

impl fmt::Display for Spot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n    {}", self.file)?;
        self.line.iter().try_for_each(|line| write!(f, ":{line}   {}", self.text))?;
        if !self.variables.is_empty() {
            write!(f, "   (reads {})", self.variables.join(", "))?;
        }
        self.caveat.iter().try_for_each(|caveat| write!(f, "   ({caveat})"))
    }
}

/// What to locate in a document.
#[derive(Clone, Copy, Default)]
pub struct Question<'a> {
    /// The path of the field, as the API server spells it.
    pub field: Option<&'a str>,
    /// The live object that the write went to, and the name of our field manager. They are needed because the server's
    /// list indexes also count the items of other managers.
    pub met: Option<(&'a Live, &'a str)>,
}

const START: &str = "the start of the document";

impl Trace {
    pub fn new(label: &str, text: String, origins: Origins, is_vault: bool) -> Self {
        // The YAML parser counts these characters as line breaks too, so its line numbers would not match ours.
        let has_odd_breaks =
            text.contains(ODD_BREAKS) || text.split('\r').skip(1).any(|rest| !rest.starts_with('\n'));
        let origins =
            if has_odd_breaks { Origins::Known { files: Vec::new(), lines: Vec::new() } } else { origins };
        Self {
            label: label.into(),
            text,
            origins,
            is_vault,
            line_starts: OnceLock::new(),
            parsed: Mutex::default(),
        }
    }

    pub fn is_rendered(&self) -> bool {
        !matches!(self.origins, Origins::Verbatim)
    }

    /// The text from the start of `line` to the end. Lines are counted from 1.
    fn rest_from(&self, line: usize) -> &str {
        let breaks = || self.text.match_indices('\n').map(|(offset, _)| offset + 1);
        let starts = self.line_starts.get_or_init(|| [0].into_iter().chain(breaks()).collect());
        starts.get(line.saturating_sub(1)).map_or("", |start| &self.text[*start..])
    }

    /// The document that starts at this line.
    fn document_at(&self, start: usize) -> &str {
        let rest = self.rest_from(start);
        let mut ends = rest.match_indices('\n').map(|(offset, _)| offset + 1);
        &rest[..ends.find(|end| is_separator(&rest[*end..])).unwrap_or(rest.len())]
    }

    /// Maps a line of the text to its line in the template. `None` if that is unknown or an included file wrote it.
    /// This is the only tracing that is done for a task that succeeds.
    pub fn own_line(&self, line: usize) -> Option<usize> {
        match &self.origins {
            Origins::Verbatim => Some(line),
            Origins::Known { files, lines } => {
                let (file, line) = (*lines.get(line.checked_sub(1)?)?)?;
                (files.get(file)?.name == self.label).then_some(line)
            }
            Origins::Unknown { .. } => None,
        }
    }

    /// Finds where `line` of the text was written. The line belongs to the document that starts at `start`.
    fn spot(&self, line: usize, start: usize) -> Option<Spot> {
        let is_secret = self.is_vault || shown::may_be_secret(self.document_at(start));
        let (file, number, written, variables) = match &self.origins {
            Origins::Verbatim => (&self.label, line, self.rest_from(line).lines().next()?, Vec::new()),
            Origins::Known { files, lines } => {
                let (file, number) = (*lines.get(line.checked_sub(1)?)?)?;
                let File { name, text, reads } = files.get(file)?;
                let names = reads.iter().filter(|(at, _)| *at == number).map(|(_, name)| name.clone());
                let names = indexmap::IndexSet::<String>::from_iter(names);
                (name, number, text.lines().nth(number.checked_sub(1)?)?, Vec::from_iter(names))
            }
            Origins::Unknown { .. } => return None,
        };
        let text = shown::line(written, is_secret);
        Some(Spot { file: file.clone(), line: Some(number), text, variables, caveat: None })
    }

    fn start_of_document(&self, start: usize, why: &str) -> Spot {
        let Origins::Unknown { template } = &self.origins else {
            let unknown = || Spot {
                file: self.label.clone(),
                caveat: Some("the line is not known".into()),
                ..Spot::default()
            };
            let known = |spot| Spot { caveat: Some(format!("{START}{why}")), ..spot };
            return self.spot(start, start).map_or_else(unknown, known);
        };
        let line = guess::start_in_template(template, &self.text, start, self.document_at(start));
        let written = line.and_then(|line| template.lines().nth(line - 1)).unwrap_or_default();
        let place =
            if line.is_some() { START.into() } else { format!("{START} is line {start} of the output") };
        let caveat = Some(format!("{place}; Ansible rendered it, so no closer line is known"));
        Spot {
            file: self.label.clone(),
            line,
            text: shown::line(written, self.is_vault),
            caveat,
            ..Spot::default()
        }
    }

    /// Finds where `line` of the text was written, for a problem that the parser found there.
    pub fn locate_line(&self, line: usize) -> Spot {
        let before = (1..=line).rev().find(|line| is_separator(self.rest_from(*line))).unwrap_or(0);
        let has_content =
            |line: &usize| !self.rest_from(*line).trim_start_matches(' ').starts_with(['#', '\n', '\r']);
        let start = (before + 1..=line).find(has_content).unwrap_or(line);
        self.spot(line, start).unwrap_or_else(|| self.start_of_document(start, ""))
    }

    /// Finds where a field was written in the document that starts at line `start`. If the document is a list of
    /// objects, `item` is the index of the object.
    pub fn locate(&self, start: usize, item: usize, is_patched: bool, question: Question) -> Spot {
        let text = self.document_at(start);
        let line_at = |offset: usize| start + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        let mut parsed = self.parsed.lock();
        parsed.take_if(|(known, _)| *known != start);
        let (_, outline) = parsed.get_or_insert_with(|| (start, outline::read(text).unwrap_or_default()));
        let Some(object) = outline.documents.first().and_then(|top| field::objects(top).get(item).copied())
        else {
            return self.start_of_document(start, "");
        };
        let own_start = if self.own_line(start).is_some() { line_at(object.span.start) } else { start };
        if is_patched {
            return self.start_of_document(own_start, ", which patches have changed");
        }
        let found = question.field.and_then(|path| field::find(object, path, question.met));
        let spot = found.and_then(|found| {
            let caveat = (!found.is_exact).then(|| "the nearest line around the field".into());
            Some(Spot { caveat, ..self.spot(line_at(found.offset), start)? })
        });
        spot.unwrap_or_else(|| self.start_of_document(own_start, ""))
    }
}

fn is_separator(rest: &str) -> bool {
    ["---", "..."].iter().any(|mark| {
        rest.strip_prefix(mark)
            .is_some_and(|after| after.is_empty() || after.starts_with(char::is_whitespace))
    })
}
