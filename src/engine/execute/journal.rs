//! The journal of what was sent and what came back. The task's result is built from it, and a rollback reads it
//! backwards.

use std::rc::Rc;

use cluster::object::{Id, Live};
use serde_json::Value;

use crate::engine::failure::{Failure, Stage};
use crate::engine::plan::{Change, Step};
use crate::engine::wait::Cause;

#[derive(Default)]
pub struct Journal {
    /// One entry for each step of the plan.
    pub entries: Vec<JournalEntry>,
    pub has_changed_set: bool,
    /// The revision that the task's set is at.
    pub revision: Option<u64>,
    /// Another run has written the set's parent since the plan read it, so the task must be planned again.
    pub has_lost_race: bool,
    /// The warnings that belong to no single step.
    pub warnings: Vec<String>,
    /// A failure that belongs to no single step.
    pub failure: Option<Failure>,
}

pub struct JournalEntry {
    /// The step as it was last decided. Its observed object is the one from before our write.
    pub step: Rc<Step>,
    /// The step's turn has begun, so the refresh of another step must not plan it again.
    pub has_begun: bool,
    pub effect: Effect,
    /// A write was sent, and no response has confirmed whether it was stored.
    pub is_unconfirmed: bool,
    /// The object was deleted along with another one, and has been created again as it was.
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

/// What a step did to its object. The value in a variant is the server's response to our write.
#[derive(Clone)]
pub enum Effect {
    /// The step has not been executed yet, or was skipped.
    None,
    Unchanged,
    Created(Rc<Live>),
    Updated(Rc<Live>),
    Recreated(Rc<Live>),
    /// The object was deleted in order to be recreated, and the new one has not been created.
    Lost,
    /// It was deleted, and has been created again as it was.
    PutBack,
    Deleted,
    LeftSet,
}

/// Receives each change to an entry, so that the task's result is accurate even if this process dies.
pub trait Observer {
    /// Reports an entry's current state. If the receiver is gone, this call ends the process.
    fn recorded(&self, index: usize, entry: &JournalEntry);
    /// Reports that the entry has a new result.
    fn finished(&self, index: usize, entry: &JournalEntry);
    fn rolled_back(&self, id: &Id);
    /// Reports that an object is being waited for. `causes` holds only those that have just become known.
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
