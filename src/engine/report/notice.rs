//! What a module tells its frontend while it runs.

use cluster::CacheEntry;
use serde::{Serialize, Serializer};

use super::Action;
use super::result::Resource;

#[derive(Serialize)]
#[serde(tag = "tell", rename_all = "snake_case")]
pub enum Notice {
    /// The current state of one entry of `resources`. If the binary dies, the frontend builds the result from these
    /// notices, ordered by `index`.
    Resource { index: usize, resource: Box<Resource> },
    /// A line of progress.
    Line { topic: Topic, text: String },
    /// Session data that the task's next loop item or retry can reuse.
    CacheEntry(CacheEntry),
    /// An entry for a page of the run's ledger, which is on the controller.
    Ledger { page: String, entry: serde_json::Value },
}

/// What a line of progress is about. It decides the line's colour, and whether it is shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Topic {
    Action(Action),
    Waiting,
    /// The summary of a diff, or the diff of a failed task.
    Diff,
}

impl Topic {
    pub fn name(self) -> &'static str {
        match self {
            Self::Action(action) => action.name(),
            Self::Waiting => "waiting",
            Self::Diff => "diff",
        }
    }
}

impl Serialize for Topic {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
