//! What a module tells its frontend while it runs.

use cluster::CacheEntry;
use serde::{Serialize, Serializer};

use super::Action;
use super::result::Resource;

#[derive(Serialize)]
#[serde(tag = "tell", rename_all = "snake_case")]
pub enum Notice {
    /// An entry of `resources` as it stands. Should the binary die, these are the result, in the order of `index`.
    Resource { index: usize, resource: Box<Resource> },
    /// A line of progress.
    Line { topic: Topic, text: String },
    /// What the task's next item or retry can use.
    CacheEntry(CacheEntry),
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
