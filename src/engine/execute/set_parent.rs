//! Keeps the ApplySet parent accurate, even when runs overlap, fail or are killed.
//!
//! Kinds and namespaces are added to the parent before any member is written, and removed only after pruning. Each
//! write is conditional on the `resourceVersion` that was read. A run that has written members reads the parent again,
//! and a run that has narrowed the parent lists the members again. So whichever of two runs comes second sees what the
//! first has done.

use std::cell::RefCell;
use std::rc::Rc;

use cluster::object::{Id, Live, Object};
use cluster::{Validation, WriteState};
use tokio::sync::Mutex;

use super::recorder::{EntryHandle, Recorder};
use super::sender::{ATTEMPTS, Sender, conditional, is_conflict};
use super::{Effect, JournalEntry};
use crate::engine::failure::Failure;
use crate::engine::plan::removal::deletion_checks::Permit;
use crate::engine::plan::set::apply_set::{Extent, ParentState};
use crate::engine::plan::set::claims::Claims;
use crate::engine::plan::set::{apply_set, members};
use crate::engine::plan::update::runs::Runs;
use crate::engine::plan::{Change, Goal, SetPlan, Step};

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

pub struct SetParent<'a> {
    pub plan: &'a SetPlan,
    sender: &'a Sender<'a>,
    recorder: &'a Recorder<'a>,
    /// The parent as it was last seen.
    live: RefCell<Option<Rc<Live>>>,
    /// This lock makes concurrent Jobs record their runs one at a time.
    recording_runs: Mutex<()>,
}

impl<'a> SetParent<'a> {
    pub fn new(plan: &'a SetPlan, sender: &'a Sender<'a>, recorder: &'a Recorder<'a>) -> Self {
        Self {
            plan,
            sender,
            recorder,
            live: RefCell::new(plan.parent.clone()),
            recording_runs: Mutex::new(()),
        }
    }

    /// Forgets the parent that was read. Call it when the parent's Namespace has been created anew.
    pub fn forget(&self) {
        self.live.take();
    }

    /// Adds the kinds and namespaces of all declared objects. This comes before any of them is written.
    pub async fn widen(&self) -> Result<(), Failure> {
        let declared = self.steps_where(|entry| entry.step.target.goal == Goal::Present);
        let extent = self.plan.set.extent_of(&declared);
        let widen = |record: &mut ParentState| {
            record.extent = record.extent.with(&extent);
            if let Some(pass) = &self.plan.pass {
                record.claims.add(pass, declared.iter().map(|step| &step.target.id));
            }
        };
        self.change(false, &widen).await.map(drop)
    }

    /// Reads and widens the parent again, since another run may have narrowed it while we wrote members.
    pub async fn confirm(&self) -> Result<(), Failure> {
        if !self.recorder.has_changed_anything() {
            return Ok(());
        }
        self.reread().await?;
        self.widen().await
    }

    /// Drops this pass's claims on the `leaving` members that other passes claim too. Returns the claims of all passes.
    pub async fn yield_claims(&self, leaving: &[EntryHandle<'_>]) -> Result<Claims, Failure> {
        let Some(pass) = &self.plan.pass else { return Ok(Claims::default()) };
        let ids: Vec<Id> = leaving.iter().map(|entry| entry.step().target.id.clone()).collect();
        self.reread().await?;
        Ok(self.change(false, &|record| record.claims.yield_shared(pass, &ids)).await?.claims)
    }

    /// Removes the kinds, namespaces and claims that no member needs any more. If the whole set was removed, it deletes
    /// the parent.
    pub async fn narrow(&self, is_removal: bool) -> Result<(), Failure> {
        let members = self.steps_where(is_member);
        let let_go = |claims: &mut Claims| match &self.plan.pass {
            Some(pass) => claims.keep_only(pass, members.iter().map(|step| &step.target.id)),
            // A task that runs only once declares the whole set, so no claims are needed.
            None => *claims = Claims::default(),
        };
        let unused = self.plan.found.extent.without(&self.plan.set.extent_of(&members));
        self.shrink(&unused, is_removal, let_go).await
    }

    /// Whether another host or loop item declares this member too, by what the parent says now.
    pub async fn is_claimed_by_another(&self, id: &Id) -> Result<bool, Failure> {
        let Some(pass) = &self.plan.pass else { return Ok(false) };
        self.reread().await?;
        Ok(self.known()?.claims.is_shared(pass, id))
    }

    /// Removes what this task added to the parent, once a rollback has undone everything else.
    pub async fn restore(&self) -> Result<(), Failure> {
        let SetPlan { set, found, parent, .. } = self.plan;
        let added = set.extent_of(&self.steps_where(|_| true)).without(&found.extent);
        self.shrink(&added, parent.is_none(), |_| {}).await
    }

    pub async fn change_runs(&self, change: impl Fn(&mut Runs)) -> Result<(), Failure> {
        let _one_at_a_time = self.recording_runs.lock().await;
        self.change(false, &|record| change(&mut record.runs)).await.map(drop)
    }

    fn steps_where(&self, is_wanted: impl Fn(&JournalEntry) -> bool) -> Vec<Step> {
        let wanted =
            self.recorder.all().filter(|entry| entry.step().target.joins_set() && is_wanted(&entry.get()));
        wanted.map(|entry| Step::clone(&entry.step())).collect()
    }

    async fn shrink(
        &self,
        unused: &Extent,
        may_delete: bool,
        let_go: impl Fn(&mut Claims),
    ) -> Result<(), Failure> {
        let shrink = |record: &mut ParentState| {
            record.extent = record.extent.without(unused);
            let_go(&mut record.claims);
        };
        let before = self.known()?.extent;
        if self.change(may_delete, &shrink).await?.extent == before {
            return Ok(());
        }
        let members = members::find(self.sender.cluster(), self.plan, &before).await;
        let members = members.map_err(|failure| failure.during("the members of the set cannot be listed"))?;
        let extent = self.plan.set.extent_of(&members);
        self.change(false, &|record| record.extent = record.extent.with(&extent)).await.map(drop)
    }

    fn known(&self) -> Result<ParentState, Failure> {
        match &*self.live.borrow() {
            Some(parent) => self.plan.set.read(&parent.object),
            None => Ok(ParentState::default()),
        }
    }

    async fn reread(&self) -> Result<(), Failure> {
        let set = &self.plan.set;
        let parent = self.sender.cluster().fetch(set.collection(), &set.name).await;
        self.live.replace(parent.map_err(|error| set.failure("read", error))?);
        Ok(())
    }

    /// Applies `change` to the parent's state, retrying on conflicts, and returns the new state. With `may_delete`, a
    /// parent that lists no kinds is deleted.
    async fn change(
        &self,
        may_delete: bool,
        change: &dyn Fn(&mut ParentState),
    ) -> Result<ParentState, Failure> {
        // All hosts of a play may write the parent at once. Each conflict means that one succeeded, so allow more
        // retries for more hosts.
        let mut retries = 0..ATTEMPTS + self.plan.pass.as_ref().map_or(0, |pass| 3 * pass.hosts.len());
        loop {
            let parent = self.live.borrow().clone();
            let old = self.known()?;
            let mut new = old.clone();
            change(&mut new);
            let is_empty = new.extent.kinds.is_empty();
            let (verb, sent) = match &parent {
                Some(parent) if is_empty && may_delete => {
                    ("deleted", self.delete(parent).await.map(|()| None))
                }
                _ if new == old || parent.is_none() && is_empty => return Ok(new),
                _ => ("written", self.write(&new, parent.as_deref()).await.map(Some)),
            };
            // Claims and runs are bookkeeping, like `managedFields`, so they do not make the task report `changed`.
            let is_a_change = new.extent != old.extent || verb == "deleted";
            let has_changed = match &sent {
                Ok(_) => true,
                Err(failure) => self.may_have_changed(failure).await,
            };
            if is_a_change && has_changed {
                self.recorder.note_changed_set();
            }
            match sent {
                Ok(parent) => {
                    self.live.replace(parent);
                    return Ok(new);
                }
                Err(error) if error.is_api(is_conflict) && retries.next().is_some() => self.reread().await?,
                Err(error) => return Err(self.plan.set.failure(verb, error)),
            }
        }
    }

    async fn write(&self, record: &ParentState, parent: Option<&Live>) -> Result<Rc<Live>, Failure> {
        let set = &self.plan.set;
        let write = conditional(&set.write(record), parent);
        let request = write.request(set.collection(), Validation::Strict);
        self.sender
            .retry
            .run(&set.parent_id(), async || Ok(self.sender.writer.write(request).await?.live))
            .await
    }

    async fn delete(&self, parent: &Live) -> Result<(), Failure> {
        let set = &self.plan.set;
        self.sender.delete(set.collection(), &set.name, &Permit::for_record(parent)).await?;
        Ok(())
    }

    /// Whether a write to the parent may have been stored, although it failed.
    async fn may_have_changed(&self, failure: &Failure) -> bool {
        let set = &self.plan.set;
        let version =
            |parent: Option<&Rc<Live>>| parent.map(|parent| parent.object.resource_version().to_owned());
        match failure.api.as_ref().map_or(WriteState::NotStored, |error| error.write) {
            WriteState::NotStored => false,
            WriteState::InFlight => true,
            WriteState::AnswerLost => {
                let now = self.sender.cluster().fetch_quickly(set.collection(), &set.name).await;
                now.is_none_or(|now| version(now.as_ref()) != version(self.live.borrow().as_ref()))
            }
        }
    }
}
