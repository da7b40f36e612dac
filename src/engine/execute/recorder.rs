//! Holds the journal while it is being written, and tracks whether the task has failed or stopped.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;

use cluster::ApiError;
use cluster::object::Live;
use tokio::sync::Notify;

use super::{Effect, Journal, JournalEntry, Observer};
use crate::engine::failure::{Failure, Stage};
use crate::engine::plan::{Skip, Step};

pub struct Recorder<'a> {
    entries: Vec<RefCell<JournalEntry>>,
    pub observer: &'a dyn Observer,
    continue_on_error: bool,
    /// The journal without its entries.
    rest: RefCell<Journal>,
    has_failed: Cell<bool>,
    /// Once this is set, no further step begins.
    is_stopped: Cell<bool>,
    stopping: Notify,
}

impl<'a> Recorder<'a> {
    pub fn new(entries: Vec<JournalEntry>, observer: &'a dyn Observer, continue_on_error: bool) -> Self {
        for (index, entry) in entries.iter().enumerate() {
            observer.recorded(index, entry);
        }
        Self {
            has_failed: Cell::new(entries.iter().any(|entry| entry.failure.is_some())),
            entries: entries.into_iter().map(RefCell::new).collect(),
            observer,
            continue_on_error,
            rest: RefCell::default(),
            is_stopped: Cell::new(false),
            stopping: Notify::new(),
        }
    }

    pub fn into_journal(self, failure: Option<Failure>) -> Journal {
        let entries = self.entries.into_iter().map(RefCell::into_inner).collect();
        Journal { entries, failure, ..self.rest.into_inner() }
    }

    /// Returns the entry of the step at `index` in the plan.
    pub fn entry(&self, index: usize) -> EntryHandle<'_> {
        EntryHandle { recorder: self, index }
    }

    pub fn all(&self) -> impl Iterator<Item = EntryHandle<'_>> {
        (0..self.entries.len()).map(|index| self.entry(index))
    }

    /// Returns the entries for which `is_wanted` is true. Hooks are left out, since they are
    /// executed separately and never rolled back.
    pub fn resources(&self, is_wanted: impl Fn(&Step) -> bool) -> Vec<EntryHandle<'_>> {
        let is_resource = |step: &Step| step.target.event.is_none();
        self.all().filter(|entry| is_resource(&entry.step()) && is_wanted(&entry.step())).collect()
    }

    pub fn has_changed_anything(&self) -> bool {
        self.all().any(|entry| entry.get().has_changed())
    }

    /// Whether a rollback has had to leave something as the task made it.
    pub fn has_left_something(&self) -> bool {
        self.all().any(|entry| entry.get().rolled_back == Some(false))
    }

    /// Notes that the ApplySet parent or the record of a chart's release has changed.
    pub fn note_changed_set(&self) {
        self.rest.borrow_mut().has_changed_set = true;
    }

    pub fn note_revision(&self, number: Option<u64>) {
        self.rest.borrow_mut().revision = number;
    }

    /// It also stops the task.
    pub fn note_lost_race(&self) {
        self.rest.borrow_mut().has_lost_race = true;
        self.stop();
    }

    pub fn warn(&self, warning: String) {
        self.rest.borrow_mut().warnings.push(warning);
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed.get()
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.get()
    }

    pub fn stop(&self) {
        self.is_stopped.set(true);
        self.stopping.notify_waiters();
    }

    /// Waits until the task is stopped.
    pub async fn stopped(&self) {
        if !self.is_stopped() {
            self.stopping.notified().await;
        }
    }
}

/// Reads and changes the entry of one step.
#[derive(Clone, Copy)]
pub struct EntryHandle<'a> {
    pub recorder: &'a Recorder<'a>,
    pub index: usize,
}

impl<'a> EntryHandle<'a> {
    /// Borrows the entry. The borrow must not be held across an `await`.
    pub fn get(self) -> Ref<'a, JournalEntry> {
        self.recorder.entries[self.index].borrow()
    }

    pub fn step(self) -> Rc<Step> {
        self.get().step.clone()
    }

    /// The entries of the steps that must be done before this one.
    pub fn predecessors(self) -> Vec<Self> {
        self.step().follows.iter().map(|&index| self.recorder.entry(index)).collect()
    }

    /// Changes the entry without telling the observer. Use it only if the task's result stays accurate should this
    /// process die before the next report.
    pub fn update(self, change: impl FnOnce(&mut JournalEntry)) {
        change(&mut self.recorder.entries[self.index].borrow_mut());
    }

    /// Changes the entry, and tells the observer at once.
    pub fn report(self, change: impl FnOnce(&mut JournalEntry)) {
        self.update(change);
        self.recorder.observer.recorded(self.index, &self.get());
    }

    /// Tells the observer that the entry has a new result.
    pub fn finish(self) {
        self.recorder.observer.finished(self.index, &self.get());
    }

    pub fn replace_step(self, step: Step) {
        self.update(|entry| entry.step = Rc::new(step));
    }

    /// Leaves the step to a later run.
    pub fn postpone(self, warning: String) {
        let mut step = Step::clone(&self.step());
        step.skip(Skip::Postponed, warning);
        self.replace_step(step);
    }

    pub fn warn(self, warnings: impl IntoIterator<Item = String>) {
        self.update(|entry| entry.warnings.extend(warnings));
    }

    /// Marks the object's state as unknown, until [`Self::settle`] is called.
    pub fn about_to_write(self) {
        self.report(|entry| entry.is_unconfirmed = true);
    }

    pub fn settle(self, effect: Effect, latest: Option<&Live>) {
        self.update(|entry| {
            entry.effect = effect;
            entry.is_unconfirmed = false;
            entry.latest = latest.map(|live| live.object.clone());
        });
    }

    pub fn fail(self, stage: Stage, failure: Failure) {
        let is_isolated = self.step().target.is_deleted_apart(&failure);
        self.recorder.has_failed.set(true);
        if !self.recorder.continue_on_error && !is_isolated {
            self.recorder.stop();
        }
        self.update(|entry| {
            entry.is_unconfirmed &= failure.is_api(ApiError::may_be_stored);
            entry.failure = Some((stage, failure));
        });
    }
}
