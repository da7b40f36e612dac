//! Where a document was written.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::trace::{Question, Spot, Trace};

#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub file: String,
    /// Counted from 1, empty documents left out.
    pub document: usize,
    /// Nothing for what a program has made, or a definition.
    pub position: Option<Position>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Position {
    /// Many documents share a trace, so it travels apart from them, and is found again by this number.
    pub trace_number: usize,
    #[serde(skip)]
    pub trace: Option<Arc<Trace>>,
    /// The line of the trace's text.
    pub start: usize,
    /// Its place in the document, if that is a list.
    pub item: usize,
    pub is_patched: bool,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, document {}", self.file, self.document)
    }
}

impl Source {
    pub fn line(&self) -> Option<usize> {
        let position = self.position.as_ref()?;
        position.trace.as_ref()?.own_line(position.start)
    }

    pub fn locate(&self, question: Question) -> Option<Spot> {
        let Position { trace, start, item, is_patched, .. } = self.position.as_ref()?;
        Some(trace.as_ref()?.locate(*start, *item, *is_patched, question))
    }

    /// The line that goes below a message about this field, or nothing.
    pub fn pointer(&self, field: &str) -> String {
        let spot = self.locate(Question { field: Some(field), met: None });
        spot.map(|spot| spot.to_string()).unwrap_or_default()
    }
}
