//! Takes the Helm record of a task through its statuses, and keeps the release's history in order.

use std::cell::{Cell, RefCell};

use cluster::object::conventions::helm::Operation;
use futures::future::join_all;

use super::Effect;
use super::helm_storage::HelmStorage;
use super::recorder::Recorder;
use super::sender::Sender;
use crate::engine::failure::Failure;
use crate::engine::manifest::Part;
use crate::engine::plan::{Change, ReleasePlan, Skip};
use crate::engine::release::{self, Course, Head, Progress, Record, Status};

pub struct ChartRecord<'a> {
    plan: ReleasePlan,
    history_limit: usize,
    sender: &'a Sender<'a>,
    recorder: &'a Recorder<'a>,
    /// The record as it was last read or written.
    record: RefCell<Option<Record>>,
    /// Whether this run has made the record pending, and so must give it a final status.
    is_open: Cell<bool>,
}

impl<'a> ChartRecord<'a> {
    pub fn new(
        plan: ReleasePlan,
        history_limit: usize,
        sender: &'a Sender<'a>,
        recorder: &'a Recorder<'a>,
    ) -> Self {
        let record = RefCell::new(plan.release.record.clone());
        Self { plan, history_limit, sender, recorder, record, is_open: Cell::new(false) }
    }

    fn storage(&self) -> HelmStorage<'_> {
        HelmStorage { sender: self.sender, release: &self.plan.release }
    }

    async fn change(&self, change: impl FnOnce(&mut Record)) -> Result<(), Failure> {
        let Some(mut record) = self.record.borrow().clone() else { return Ok(()) };
        change(&mut record);
        let written = self.storage().write(&mut record).await;
        let may_be_stored =
            written.as_ref().err().is_none_or(|failure| failure.is_api(cluster::ApiError::may_be_stored));
        if may_be_stored && self.plan.release.changes() {
            self.recorder.note_changed_set();
        }
        written.map(|()| drop(self.record.replace(Some(record))))
    }

    /// Stores the rendering as pending, before any of it is applied. A run that is cut short is resumed from there.
    pub async fn open(&self) -> Result<(), Failure> {
        let release = &self.plan.release;
        if !release.is_under_way() {
            return Ok(());
        }
        let status = match release.operation() {
            Operation::Install => Status::PendingInstall,
            _ if release.course == Course::GoBack => Status::PendingRollback,
            _ => Status::PendingUpgrade,
        };
        let progress =
            if self.plan.owes_pre_hooks { Progress::Begun } else { self.progress_after_pre_hooks() };
        self.change(|record| {
            record.set_status(status, Some("Under way"));
            record
                .note
                .iter_mut()
                .for_each(|note| (note.progress, note.leftovers) = (progress, self.plan.leftovers.clone()));
        })
        .await?;
        self.is_open.set(true);
        Ok(())
    }

    fn progress_after_pre_hooks(&self) -> Progress {
        if self.plan.owes_post_hooks { Progress::PreHooksDone } else { Progress::PostHooksDone }
    }

    async fn note_progress(&self, progress: Progress) -> Result<(), Failure> {
        self.change(|record| record.note.iter_mut().for_each(|note| note.progress = progress)).await
    }

    pub async fn after_pre_hooks(&self) -> Result<(), Failure> {
        let release = &self.plan.release;
        let is_installed = |head: &Head| !matches!(head.status, Status::Uninstalling | Status::Uninstalled);
        match release.course {
            Course::Remove if release.heads.last().is_some_and(is_installed) => {
                self.change(|record| {
                    record.claim();
                    record.set_status(Status::Uninstalling, Some("Deletion in progress"));
                })
                .await
            }
            _ if self.is_open.get() && self.plan.owes_pre_hooks => {
                self.note_progress(self.progress_after_pre_hooks()).await
            }
            _ => Ok(()),
        }
    }

    pub async fn after_post_hooks(&self) -> Result<(), Failure> {
        match self.is_open.get() && self.plan.owes_post_hooks {
            true => self.note_progress(Progress::PostHooksDone).await,
            false => Ok(()),
        }
    }

    /// Deletes the new record, after a rollback has undone all that it stands for.
    pub async fn withdraw(&self) -> Result<(), Failure> {
        let head = self.record.borrow().as_ref().map(|record| record.head.clone());
        if let Some(head) = head.filter(|_| self.is_open.get() && self.plan.release.is_new()) {
            self.storage().delete(&head).await?;
            self.is_open.set(false);
        }
        Ok(())
    }

    pub async fn close(&self, has_succeeded: bool) -> Result<(), Failure> {
        match self.plan.release.course {
            _ if !has_succeeded && self.is_open.get() => {
                self.change(|record| record.set_status(Status::Failed, Some("The task has failed"))).await
            }
            _ if !has_succeeded => Ok(()),
            Course::Remove => self.delete_all().await,
            _ => {
                self.confirm().await?;
                self.tidy_up().await;
                Ok(())
            }
        }
    }

    async fn confirm(&self) -> Result<(), Failure> {
        let release = &self.plan.release;
        let spared = self.recorder.resources(|step| {
            step.target.part == Part::Leftover
                && matches!(step.change, Change::Skip(Skip::InUse | Skip::Postponed))
        });
        let spared = spared.iter().filter(|entry| !matches!(entry.get().effect, Effect::Deleted));
        let mut leftovers = self.plan.leftovers.clone();
        leftovers.extend(spared.map(|entry| release::identity_of(&entry.step().target.object)));
        if !self.is_open.get()
            && !release.is_record_outdated
            && release.note().is_none_or(|note| note.leftovers == leftovers)
        {
            return Ok(());
        }
        let description = release.note().filter(|_| self.is_open.get()).map(|note| note.description.as_str());
        let written = self.change(|record| {
            record.set_status(Status::Deployed, description);
            record.note.iter_mut().for_each(|note| note.leftovers.clone_from(&leftovers));
        });
        // A rerun writes only what would save the next one a rendering, so a user who may only read can do without.
        written.await.or_else(|failure| if release.changes() { Err(failure) } else { Ok(()) })
    }

    /// The revision is deployed by now, so what fails here is only a warning. The next run tries again.
    async fn tidy_up(&self) {
        let (release, storage) = (&self.plan.release, self.storage());
        let Some(current) = self.record.borrow().as_ref().map(|record| record.head.version) else { return };
        let earlier: Vec<&Head> = release.heads.iter().filter(|head| head.version < current).collect();
        let is_trimmed = release.is_under_way() && release.course != Course::GoBack;
        let newest_surplus = earlier
            .iter()
            .rev()
            .filter(|head| head.is_written_by_us())
            .nth(self.history_limit.saturating_sub(1));
        let is_surplus = |head: &Head| {
            is_trimmed
                && head.is_of_our_release()
                && newest_surplus.is_some_and(|last| head.version <= last.version)
        };
        let tidy = async |head: &&Head| match head.status {
            _ if is_surplus(head) => storage.delete(head).await,
            status if status == Status::Deployed || status.is_pending() || release.is_taken_over => {
                self.retire(head).await
            }
            _ => Ok(()),
        };
        let mut failures: Vec<Failure> =
            join_all(earlier.iter().map(tidy)).await.into_iter().filter_map(Result::err).collect();
        if release.has_old_state {
            failures.extend(storage.delete_old_state().await.err().map(Failure::from));
        }
        if let Some(failure) = failures.first() {
            self.recorder.warn(format!("The history of the release is not in order yet: {failure}"));
        }
    }

    /// Gives an earlier record its final status, and makes `helm rollback` to it work over our fields.
    async fn retire(&self, head: &Head) -> Result<(), Failure> {
        let Some(mut record) = self.storage().read(head).await? else { return Ok(()) };
        let has_changed = record.leave_server_side_apply();
        match record.head.status {
            Status::Deployed => record.set_status(Status::Superseded, None),
            status if status.is_pending() => {
                record.set_status(Status::Failed, Some("The task was cut short"))
            }
            _ if !has_changed => return Ok(()),
            _ => {}
        }
        self.storage().write(&mut record).await
    }

    /// The latest record goes last, so that a run which is cut short can be finished.
    async fn delete_all(&self) -> Result<(), Failure> {
        let (release, storage) = (&self.plan.release, self.storage());
        if release.has_old_state {
            storage.delete_old_state().await?;
            self.recorder.note_changed_set();
        }
        for head in &release.heads {
            storage.delete(head).await?;
            self.recorder.note_changed_set();
        }
        Ok(())
    }
}
