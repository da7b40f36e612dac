//! Where a document was written.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::trace::{Question, Spot, Trace};

#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub file: String,
    /// The number of the document in its file, counted from 1 and skipping empty documents.
    pub document: usize,
    /// `None` if the document has no trace, as with an inline definition or the output of helm or kustomize.
    pub position: Option<Position>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Position {
    /// The index of `trace` among the loaded traces. Many documents share one trace, so it is serialized separately and
    /// found again by this index.
    pub trace_number: usize,
    #[serde(skip)]
    pub trace: Option<Arc<Trace>>,
    /// The line of the trace's text at which the document starts.
    pub start: usize,
    /// The object's index within the YAML document, if that document is a list.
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

    /// The line to print below a message about `field`, to show where it was written. Empty if that is not known.
    pub fn pointer(&self, field: &str) -> String {
        let spot = self.locate(Question { field: Some(field), met: None });
        spot.map(|spot| spot.to_string()).unwrap_or_default()
    }
}
