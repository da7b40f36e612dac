//! What a run writes to its set's parent when it begins and when it ends: the lock, the revision, and the kinds and
//! namespaces of the members. Those are added before any member is written, and removed only after pruning.

use std::cell::{Cell, RefCell};

use base::random;
use cluster::{ApiError, Selectors};
use jiff::Timestamp;

use super::lock::LockKeeper;
use super::recorder::Recorder;
use super::sender::Sender;
use super::set_parent::SetParent;
use super::store::Store;
use super::{Effect, JournalEntry, Options};
use crate::engine::failure::Failure;
use crate::engine::history::Author;
use crate::engine::history::lock::Lock;
use crate::engine::plan::set::apply_set::{self, Extent, ParentState};
use crate::engine::plan::set::revision::{Need, RevisionPlan};
use crate::engine::plan::{Change, Goal, SetPlan, Step};
use crate::engine::storage::{self, Place, SECRETS};

/// Whether an entry's object is a member now, or may be.
fn is_member(entry: &JournalEntry) -> bool {
    match entry.effect {
        Effect::Deleted | Effect::LeftSet => false,
        Effect::None => {
            apply_set::stays_a_member(&entry.step) || !matches!(entry.step.change, Change::Skip(_))
        }
        _ => entry.step.target.goal == Goal::Present,
    }
}

pub struct SetRecord<'a> {
    pub parent: &'a SetParent<'a>,
    pub keeper: LockKeeper<'a>,
    revision: &'a RevisionPlan,
    options: &'a Options,
    sender: &'a Sender<'a>,
    store: &'a Store<'a>,
    recorder: &'a Recorder<'a>,
    /// What the parent need not list once the run is over.
    unused: RefCell<Extent>,
    /// The whole record goes if no member is left.
    may_go: Cell<bool>,
}

impl<'a> SetRecord<'a> {
    pub fn new(
        parent: &'a SetParent<'a>,
        revision: &'a RevisionPlan,
        options: &'a Options,
        sender: &'a Sender<'a>,
        store: &'a Store<'a>,
        recorder: &'a Recorder<'a>,
    ) -> Self {
        let keeper = LockKeeper::new(parent, sender.cluster().timeout());
        let (unused, may_go) = Default::default();
        Self { parent, keeper, revision, options, sender, store, recorder, unused, may_go }
    }

    /// Takes the lock and stores the revision, if the run needs that. If another run was quicker, this one is stopped.
    pub async fn open(&self) -> Result<(), Failure> {
        if self.revision.need == Need::Nothing {
            self.recorder.note_revision(self.revision.number_without_lock);
            return Ok(());
        }
        let lock = Lock {
            holder: random::text()?,
            renewals: 0,
            since: format!("{:.0}", Timestamp::now()),
            user: self.sender.cluster().user_name().await,
            host: self.revision.host.clone(),
            may_roll_back: self.options.rollback,
        };
        let before = self.parent.state()?;
        let after = self.opened(before.clone(), &lock);
        let taken = self.keeper.take(after.clone(), &lock).await;
        let may_be_written =
            taken.as_ref().map_or_else(|failure| failure.is_api(ApiError::may_be_stored), |has_it| *has_it);
        if may_be_written && after.extent != before.extent {
            self.recorder.note_changed_set();
        }
        match taken {
            Ok(true) => {}
            Ok(false) => {
                self.recorder.note_lost_race();
                return Ok(());
            }
            Err(failure) if self.revision.need == Need::Bookkeeping => {
                self.recorder.warn(format!("The history of the set is not up to date: {failure}"));
                self.recorder.note_revision(self.revision.number_without_lock);
                return Ok(());
            }
            Err(failure) => return Err(failure),
        }
        self.recorder.note_revision(self.revision.number);
        if before.is_history_damaged && !self.options.is_removal {
            let id = self.parent.plan.set.parent_id();
            self.recorder
                .warn(format!("The history in {id} was damaged, and begins again with this revision."));
        }
        self.store_content(&after).await;
        Ok(())
    }

    fn opened(&self, mut state: ParentState, lock: &Lock) -> ParentState {
        let (set, plan) = (&self.parent.plan.set, self.revision);
        let declared = self.steps_where(|entry| entry.step.target.goal == Goal::Present);
        state.extent = state.extent.with(&set.extent_of(&declared));
        state.history.last_call.clone_from(&plan.call);
        state.is_history_damaged = false;
        let Some((revision, parts)) = &plan.stored else {
            state.history.resume();
            return state;
        };
        let mut revision = revision.clone();
        revision.author = Author { time: lock.since.clone(), user: lock.user.clone(), ..revision.author };
        state.last_number = state.last_number.max(revision.number);
        state.history.begin(revision, plan.history_limit, parts.len(), set.places_for_revisions());
        state
    }

    /// Trouble with a revision's Secrets, such as a quota, must not stop a deploy.
    async fn store_content(&self, state: &ParentState) {
        let Some(((_, parts), latest)) = self.revision.stored.as_ref().zip(state.history.latest()) else {
            return;
        };
        let unused = state.history.unused_secrets();
        let (stored, wiped) = tokio::join!(self.store.put(&latest.parts, parts), self.store.wipe(&unused));
        if let Err(failure) = stored {
            let number = latest.number;
            self.recorder.warn(format!(
                "The documents of revision {number} were not stored, so nobody can go back to it: {failure}"
            ));
        }
        wiped.unwrap_or_else(|failure| self.recorder.warn(failure.message));
    }

    /// Notes that all pruning is done, so that the parent can forget the kinds and namespaces without members.
    pub fn narrow(&self) {
        let SetPlan { set, found, .. } = self.parent.plan;
        self.unused.replace(found.extent.without(&set.extent_of(&self.steps_where(is_member))));
        self.may_go.set(self.options.is_removal);
    }

    /// Notes that a rollback has undone everything, so that the parent can forget what this run added.
    pub fn restore(&self) {
        let SetPlan { set, found, parent, .. } = self.parent.plan;
        self.unused.replace(set.extent_of(&self.steps_where(|_| true)).without(&found.extent));
        self.may_go.set(parent.is_none());
    }

    /// Wipes the Secrets that are no longer needed. The lock must still be renewed meanwhile.
    pub async fn clean_up(&self, has_succeeded: bool) -> Result<(), Failure> {
        if !self.parent.is_locked_by_us() {
            return Ok(());
        }
        // The parent may have gone with its Namespace.
        if self.options.is_removal || self.may_go.get() {
            self.parent.reread().await?;
        }
        if self.is_going(has_succeeded)? {
            return self.store.wipe(&self.all_secrets().await?).await;
        }
        let trim = |state: &mut ParentState| {
            state.history.end(true);
            state.history.trim(self.revision.history_limit);
        };
        let mut trimmed = self.parent.state()?;
        let count = trimmed.history.revisions.len();
        trim(&mut trimmed);
        if has_succeeded && self.revision.stored.is_some() && trimmed.history.revisions.len() < count {
            self.parent.change(trim).await?;
            let wiped = self.store.wipe(&trimmed.history.unused_secrets()).await;
            wiped.unwrap_or_else(|failure| self.recorder.warn(failure.message));
        }
        Ok(())
    }

    /// Notes how the run has ended, and gives the lock back. If the whole set is gone, it deletes the parent.
    pub async fn close(&self, has_succeeded: bool, is_clean: bool) -> Result<(), Failure> {
        let has_vanished = self.parent.live().is_none();
        if !self.parent.is_locked_by_us() || has_vanished && (self.options.is_removal || self.may_go.get()) {
            return Ok(());
        }
        let mut deleted = Ok(());
        if is_clean && self.is_going(has_succeeded)? {
            deleted = self.parent.delete().await;
            if deleted.is_ok() {
                self.recorder.note_changed_set();
                self.recorder.note_revision(None);
                return Ok(());
            }
        }
        let (before, wiped) = (self.parent.state()?.extent, self.store.wiped());
        let close = |state: &mut ParentState| {
            state.extent = state.extent.without(&self.unused.borrow());
            state.history.end(has_succeeded && !self.options.is_removal);
            state.history.secrets.retain(|place| !wiped.contains(place));
            if self.options.is_removal {
                // The parent stays, but nobody can go back to these any more.
                state
                    .history
                    .revisions
                    .retain(|revision| !revision.parts.iter().any(|part| wiped.contains(part)));
            }
            state.lock = None;
        };
        let closed = self.parent.change(close).await;
        let may_be_written =
            closed.as_ref().err().is_none_or(|failure| failure.is_api(ApiError::may_be_stored));
        if may_be_written && before.without(&self.unused.borrow()) != before {
            self.recorder.note_changed_set();
        }
        // After a rollback, a parent that may not be deleted only records the failure.
        if self.options.is_removal { deleted.and(closed) } else { closed }
    }

    fn is_going(&self, has_succeeded: bool) -> Result<bool, Failure> {
        let is_empty = self.parent.state()?.extent.without(&self.unused.borrow()).kinds.is_empty();
        // A removal that has failed in its last hook is still owed that hook.
        Ok(self.may_go.get() && is_empty && (has_succeeded || !self.options.is_removal))
    }

    /// Those that the parent lists, and those that a damaged history has lost or a user could only empty.
    async fn all_secrets(&self) -> Result<Vec<Place>, Failure> {
        let set = &self.parent.plan.set;
        let mut places = self.parent.state()?.history.secrets;
        let label = format!("{}={}", storage::LABEL, set.id);
        match self.sender.cluster().list(SECRETS.within(&set.namespace), Selectors::labels(&label)).await {
            Ok(secrets) => places.extend(secrets.iter().filter_map(Place::of)),
            Err(error) if error.is(403) => {}
            Err(error) => {
                return Err(Failure::from(error).during("the revisions of the set cannot be listed"));
            }
        }
        Ok(places.difference(&self.store.wiped()).cloned().collect())
    }

    fn steps_where(&self, is_wanted: impl Fn(&JournalEntry) -> bool) -> Vec<Step> {
        let wanted =
            self.recorder.all().filter(|entry| entry.step().target.joins_set() && is_wanted(&entry.get()));
        wanted.map(|entry| Step::clone(&entry.step())).collect()
    }
}
