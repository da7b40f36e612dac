//! What was sent and what came back. Results are made from it, and a rollback reads it backwards.

use std::rc::Rc;

use cluster::object::{Id, Live};
use serde_json::Value;

use crate::engine::failure::{Failure, Stage};
use crate::engine::plan::{Change, Step};
use crate::engine::wait::Cause;

#[derive(Default)]
pub struct Journal {
    /// One for each step of the plan.
    pub entries: Vec<JournalEntry>,
    pub has_changed_set: bool,
    /// A failure that belongs to no single step.
    pub failure: Option<Failure>,
}

pub struct JournalEntry {
    /// As it was last decided. What it observed is the object before our write.
    pub step: Rc<Step>,
    /// Its turn has begun, so no other step may have it planned again.
    pub has_begun: bool,
    pub effect: Effect,
    /// A write was sent, and no answer has said what became of it.
    pub is_unconfirmed: bool,
    /// It went with another object, and has been created again as it was.
    pub was_made_again: bool,
    pub failure: Option<(Stage, Failure)>,
    pub warnings: Vec<String>,
    /// The object as it was last seen, or the server's answer to its deletion.
    pub latest: Option<Rc<Value>>,
    pub ready: Option<bool>,
    pub is_readiness_assumed: bool,
    pub causes: Vec<Cause>,
    pub waited_seconds: Option<u64>,
    pub rolled_back: Option<bool>,
}

/// Each object is the server's answer to our write.
#[derive(Clone)]
pub enum Effect {
    /// Its turn has not come, or it was passed over.
    None,
    Unchanged,
    Created(Rc<Live>),
    Updated(Rc<Live>),
    Recreated(Rc<Live>),
    /// It was deleted to be recreated, and is missing.
    Lost,
    /// It was deleted, and has been created again as it was.
    PutBack,
    Deleted,
    LeftSet,
}

/// Hears of each entry as it changes, so that the result is true even if this process dies.
pub trait Observer {
    /// Where nobody listens any more, this ends the process.
    fn recorded(&self, index: usize, entry: &JournalEntry);
    /// The entry has a new result.
    fn finished(&self, index: usize, entry: &JournalEntry);
    fn rolled_back(&self, id: &Id);
    /// `causes` are those that have just become known.
    fn waiting(&self, id: &Id, detail: &str, causes: &[Cause]);
}

impl JournalEntry {
    pub fn new(step: Step) -> Self {
        let failure = if let Change::Failed(stage, failure) = &step.change {
            Some((*stage, failure.clone()))
        } else {
            None
        };
        Self {
            step: Rc::new(step),
            has_begun: false,
            effect: Effect::None,
            is_unconfirmed: false,
            was_made_again: false,
            failure,
            warnings: Vec::new(),
            latest: None,
            ready: None,
            is_readiness_assumed: false,
            causes: Vec::new(),
            waited_seconds: None,
            rolled_back: None,
        }
    }

    pub fn has_changed(&self) -> bool {
        self.is_unconfirmed || self.was_made_again || !matches!(self.effect, Effect::None | Effect::Unchanged)
    }
}
