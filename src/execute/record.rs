//! Keeps a set's record true while runs overlap, fail or are killed.
//!
//! The record is widened before any member is written and narrowed only after pruning. Each write holds only for
//! the version that was read. A run that has written members reads the record again, and one that has narrowed it
//! lists the members again, so whichever of two runs comes second sees what the first has done.

use std::rc::Rc;

use super::turn::{ATTEMPTS, is_conflict};
use super::write::conditional;
use super::{Effect, Entry, Executor};
use crate::cluster::{Validation, WriteState};
use crate::failure::Failure;
use crate::object::{Id, Live, Object};
use crate::plan::apply_set::{self, ApplySet, Extent, Record};
use crate::plan::claims::Claims;
use crate::plan::gate::{self, Reason};
use crate::plan::{Change, Goal, SetPlan, Step};
use crate::request::State;

/// Whether an entry's object is a member now, or may be.
fn is_member(entry: &Entry) -> bool {
    match entry.effect {
        Effect::Deleted | Effect::Released => false,
        Effect::None => {
            apply_set::stays_a_member(&entry.step) || !matches!(entry.step.change, Change::Skip(_))
        }
        _ => entry.step.target.goal == Goal::Present,
    }
}

impl Executor<'_> {
    fn steps_where(&self, is_wanted: impl Fn(&Entry) -> bool) -> Vec<Step> {
        self.journal
            .borrow()
            .entries
            .iter()
            .filter(|entry| entry.step.target.joins_set() && is_wanted(entry))
            .map(|entry| Step::clone(&entry.step))
            .collect()
    }

    pub(super) async fn widen_record(&self) -> Result<(), Failure> {
        let Some(SetPlan { set, .. }) = &self.set else { return Ok(()) };
        let declared = self.steps_where(|entry| entry.step.target.goal == Goal::Present);
        let extent = set.extent_of(&declared);
        let widen = |record: &mut Record| {
            record.extent = record.extent.with(&extent);
            if let Some(pass) = self.planner.set_pass() {
                record.claims.add(pass, declared.iter().map(|step| &step.target.id));
            }
        };
        self.change_record(set, false, &widen).await.map(drop)
    }

    /// Another run may have narrowed the record while we wrote members.
    pub(super) async fn confirm_record(&self) -> Result<(), Failure> {
        let Some(SetPlan { set, .. }) = self.set.as_ref().filter(|_| self.has_changed_anything()) else {
            return Ok(());
        };
        self.reread_record(set).await?;
        self.widen_record().await
    }

    /// Returns the claims of all passes, once this one has let go of the `leaving` members that others claim too.
    pub(super) async fn yield_claims(&self, leaving: &[usize]) -> Result<Claims, Failure> {
        let Some((SetPlan { set, .. }, pass)) = self.set.as_ref().zip(self.planner.set_pass()) else {
            return Ok(Claims::default());
        };
        let ids: Vec<_> = leaving.iter().map(|&index| self.step(index).target.id.clone()).collect();
        self.reread_record(set).await?;
        Ok(self.change_record(set, false, &|record| record.claims.yield_shared(pass, &ids)).await?.claims)
    }

    /// After pruning, or after the removal of the whole set.
    pub(super) async fn narrow_record(&self) -> Result<(), Failure> {
        let Some(SetPlan { set, found, .. }) = self.set.as_ref().filter(|_| !self.is_stopped.get()) else {
            return Ok(());
        };
        let members = self.steps_where(is_member);
        let let_go = |claims: &mut Claims| match self.planner.set_pass() {
            Some(pass) => claims.keep_only(pass, members.iter().map(|step| &step.target.id)),
            // A task that runs once speaks for the whole set.
            None => *claims = Claims::default(),
        };
        let unused = found.extent.without(&set.extent_of(&members));
        self.shrink_record(set, &unused, self.options.state == State::Absent, let_go).await
    }

    /// Whether another host or loop item declares this member too, by what the record says now.
    pub(super) async fn is_claimed_by_another(&self, id: &Id) -> Result<bool, Failure> {
        let Some((SetPlan { set, .. }, pass)) = self.set.as_ref().zip(self.planner.set_pass()) else {
            return Ok(false);
        };
        self.reread_record(set).await?;
        Ok(self.known_record(set)?.claims.is_shared(pass, id))
    }

    /// After a rollback.
    pub(super) async fn restore_record(&self) -> Result<(), Failure> {
        let Some(SetPlan { set, found, parent, .. }) = &self.set else { return Ok(()) };
        if self.journal.borrow().entries.iter().any(|entry| entry.rolled_back == Some(false)) {
            return Ok(());
        }
        let added = set.extent_of(&self.steps_where(|_| true)).without(&found.extent);
        self.shrink_record(set, &added, parent.is_none(), |_| {}).await
    }

    async fn shrink_record(
        &self,
        set: &ApplySet,
        unused: &Extent,
        may_delete: bool,
        let_go: impl Fn(&mut Claims),
    ) -> Result<(), Failure> {
        let shrink = |record: &mut Record| {
            record.extent = record.extent.without(unused);
            let_go(&mut record.claims);
        };
        let before = self.known_record(set)?.extent;
        if self.change_record(set, may_delete, &shrink).await?.extent == before {
            return Ok(());
        }
        let members = self.planner.members(set, &before).await;
        let extent = set.extent_of(
            &members.map_err(|failure| failure.during("the members of the set cannot be listed"))?,
        );
        self.change_record(set, false, &|record| record.extent = record.extent.with(&extent)).await.map(drop)
    }

    fn known_record(&self, set: &ApplySet) -> Result<Record, Failure> {
        Ok(self
            .parent
            .borrow()
            .as_ref()
            .map(|parent| set.read(&parent.object))
            .transpose()?
            .unwrap_or_default())
    }

    async fn reread_record(&self, set: &ApplySet) -> Result<(), Failure> {
        let parent = self
            .cluster
            .fetch(set.collection(), &set.name)
            .await
            .map_err(|error| set.failure("read", error))?;
        self.parent.replace(parent);
        Ok(())
    }

    /// Returns the record as it is afterwards. With `may_delete`, one that lists nothing goes.
    pub(super) async fn change_record(
        &self,
        set: &ApplySet,
        may_delete: bool,
        change: &dyn Fn(&mut Record),
    ) -> Result<Record, Failure> {
        // Every host of a play may want to write it at once, and each conflict means that one of them has.
        let mut retries = 0..ATTEMPTS + self.planner.set_pass().map_or(0, |pass| 3 * pass.hosts.len());
        loop {
            let (parent, old) = (self.parent.borrow().clone(), self.known_record(set)?);
            let mut new = old.clone();
            change(&mut new);
            let is_empty = new.extent.kinds.is_empty();
            let (verb, sent) = match &parent {
                Some(parent) if is_empty && may_delete => {
                    let Ok(permit) = gate::permit(parent, Reason::Record, self.options) else {
                        return Ok(old);
                    };
                    (
                        "deleted",
                        self.delete(set.collection(), &set.name, &permit)
                            .await
                            .map(|_| None)
                            .map_err(Failure::from),
                    )
                }
                _ if new == old || parent.is_none() && is_empty => return Ok(new),
                _ => {
                    let write = conditional(&set.write(&new), parent.as_deref());
                    let request = write.request(set.collection(), Validation::Strict);
                    let sent = self
                        .planner
                        .patiently(&set.parent_id(), async || Ok(self.writer.write(request).await?))
                        .await;
                    ("written", sent.map(|stored| Some(stored.live)))
                }
            };
            // Claims are bookkeeping, like `managedFields`.
            let is_a_change = new.extent != old.extent || verb == "deleted";
            let has_changed = match &sent {
                Ok(_) => true,
                Err(failure) => self.may_have_changed(set, failure).await,
            };
            self.journal.borrow_mut().has_changed_set |= is_a_change && has_changed;
            match sent {
                Ok(parent) => {
                    self.parent.replace(parent);
                    return Ok(new);
                }
                Err(error) if error.is_api(is_conflict) && retries.next().is_some() => {
                    self.reread_record(set).await?
                }
                Err(error) => return Err(set.failure(verb, error)),
            }
        }
    }

    /// After a write to the parent that failed.
    async fn may_have_changed(&self, set: &ApplySet, failure: &Failure) -> bool {
        let version =
            |parent: Option<&Rc<Live>>| parent.map(|parent| parent.object.resource_version().to_owned());
        match failure.api.as_ref().map_or(WriteState::NotStored, |error| error.write) {
            WriteState::NotStored => false,
            WriteState::InFlight => true,
            WriteState::AnswerLost => {
                let now = self.cluster.fetch_quickly(set.collection(), &set.name).await;
                now.is_none_or(|now| version(now.as_ref()) != version(self.parent.borrow().as_ref()))
            }
        }
    }
}
