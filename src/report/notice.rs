//! What the reporter sends to a front door.

use serde::Serialize;

use super::result::Resource;
use crate::cluster::Memento;

#[derive(Serialize)]
#[serde(tag = "tell", rename_all = "snake_case")]
pub enum Notice {
    /// An entry of `resources` as it stands. Should the binary die, these are the result, in the order of `index`.
    Resource { index: usize, resource: Box<Resource> },
    /// A line of progress. `topic` is an action, `waiting`, or `diff` for a diff's summary and for the diff of a failed task.
    Line { topic: &'static str, text: String },
    /// For the next process of the same task.
    Memento(Memento),
}
