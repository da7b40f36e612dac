//! Executes one step, which is called its turn: checks that its decision still holds, makes the change, and waits.

use std::time::{Duration, Instant};

use base::backoff::Backoff;
use cluster::object::Object;
use cluster::{ApiError, Cluster};
use tokio::sync::Semaphore;

use super::changes::Changes;
use super::freshness::Freshness;
use super::recorder::EntryHandle;
use super::sender::{ATTEMPTS, is_conflict};
use super::set_parent::SetParent;
use super::waits::{Waits, subject};
use super::{Effect, Options, runs, schedule, waits};
use crate::engine::failure::{Failure, Stage};
use crate::engine::plan::update::runs::is_at_work;
use crate::engine::plan::{Change, DryRuns, Goal, Replanner, Skip, Step};

/// How long the server may keep validating against the old schema of a CRD that was just changed.
pub const SCHEMA_LAG: Duration = Duration::from_secs(2);

pub struct Turns<'a> {
    pub cluster: &'a Cluster<'a>,
    pub options: &'a Options,
    pub replanner: &'a Replanner<'a>,
    pub freshness: Freshness<'a>,
    pub changes: Changes<'a>,
    pub waits: Waits<'a>,
    pub parent: Option<&'a SetParent<'a>>,
    /// Limits how many steps write at once. A step gives up its slot before it waits for readiness.
    pub slots: Semaphore,
}

impl Turns<'_> {
    /// Executes the steps in order or, with `concurrency`, each as soon as the steps that it follows are done.
    pub async fn take_all(&self, entries: &[EntryHandle<'_>]) {
        let Some(recorder) = entries.first().map(|entry| entry.recorder) else { return };
        let concurrency = self.options.concurrency;
        let waits = entries.iter().any(|entry| self.waits.is_wanted(&entry.step()));
        let limit = if concurrency > 1 && waits { usize::MAX } else { concurrency };
        let indexes: Vec<usize> = entries.iter().map(|entry| entry.index).collect();
        let follows = |index| recorder.entry(index).step().follows.clone();
        schedule::run(&indexes, follows, limit, async |index| self.take(recorder.entry(index)).await).await;
    }

    pub async fn take(&self, entry: EntryHandle<'_>) {
        let slot = self.slots.acquire().await;
        if entry.recorder.is_stopped() {
            return;
        }
        self.freshness.begin_turn(entry).await;
        if entry.get().failure.is_none() && !self.spare_if_a_dependency_failed(entry) {
            let done = match self.prepare(entry).await {
                Ok(()) if entry.recorder.is_stopped() => return,
                Ok(()) => self.carry_out(entry).await,
                Err(failure) => Err((Stage::Resolving, failure)),
            };
            done.unwrap_or_else(|(stage, failure)| entry.fail(stage, failure));
        }
        if matches!(entry.get().effect, Effect::None) {
            self.replanner.note_unwritten_config(&entry.step().target.id);
        }
        drop(slot);
        entry.finish();
        if let Some(parent) = self.parent {
            runs::record_start(parent, entry).await;
        }
        self.waits.after_turn(entry).await;
    }

    async fn prepare(&self, entry: EntryHandle<'_>) -> Result<(), Failure> {
        let step = entry.step();
        if step.is_open() && step.target.resource.is_none() {
            let observer = entry.recorder.observer;
            let resource =
                waits::await_kind(self.cluster, &step.target, self.options.kind_timeout, observer).await?;
            entry.replace_step(self.replanner.with_kind(&step, resource));
        }
        match (&step.change, step.target.goal) {
            // An earlier step may have removed the cause of the refusal. If not, the server will refuse again.
            (Change::Deferred, _) | (Change::Refused(_), Goal::Present) => {
                self.freshness.revise(entry, DryRuns::None).await
            }
            (Change::Recreate(_), _) => self.freshness.revise(entry, DryRuns::Updates).await,
            (Change::Delete(_), _) if self.parent.is_some() => spare_if_content_stays(entry),
            (Change::Delete(_) | Change::Skip(_) | Change::Failed(..), _) => {}
            _ if self.replanner.has_outdated_config(&step) => {
                self.freshness.revise(entry, DryRuns::Updates).await
            }
            _ => {}
        }
        Ok(())
    }

    /// Postpones the step if one that it depends on has failed or was postponed, and returns whether it did. With
    /// `concurrency`, `continue_on_error` continues only with independent steps.
    fn spare_if_a_dependency_failed(&self, entry: EntryHandle<'_>) -> bool {
        if self.options.concurrency == 1 || entry.step().target.goal != Goal::Present {
            return false;
        }
        let is_missing = |other: &EntryHandle| {
            other.get().failure.is_some() || matches!(other.step().change, Change::Skip(Skip::Postponed))
        };
        let Some(other) = entry.predecessors().into_iter().find(is_missing) else { return false };
        entry.postpone(format!("it is not written, since it depends on {}", other.step().target.id));
        true
    }

    /// Makes the step's change, with retries. After a refusal the step is planned again, which picks up changes to the
    /// object or finds a fallback.
    async fn carry_out(&self, entry: EntryHandle<'_>) -> Result<(), (Stage, Failure)> {
        let mut attempts = 1;
        let mut schema_lag = Backoff::within(SCHEMA_LAG);
        loop {
            self.outlast_deletion(entry).await.map_err(|failure| (Stage::Resolving, failure))?;
            self.outlast_run(entry).await.map_err(|failure| (Stage::Resolving, failure))?;
            let step = entry.step();
            if let Change::Failed(stage, failure) = &step.change {
                return Err((*stage, failure.clone()));
            }
            let failure = match self.changes.attempt(entry, attempts == ATTEMPTS).await {
                Ok(()) if attempts < ATTEMPTS && is_going(entry) => {
                    entry.settle(Effect::None, None);
                    self.freshness.revise(entry, DryRuns::None).await;
                    attempts += 1;
                    continue;
                }
                Ok(()) => return Ok(()),
                Err(failure) => failure,
            };
            let is_untouched =
                !failure.is_api(ApiError::may_be_stored) && matches!(entry.get().effect, Effect::None);
            if !is_untouched {
                return Err((Stage::Writing, failure));
            }
            entry.update(|entry| entry.is_unconfirmed = false);
            if step.target.has_own_crd && failure.is_api(ApiError::breaks_schema) && schema_lag.pause().await
            {
                self.freshness.revise(entry, DryRuns::All).await;
                continue;
            }
            if attempts == ATTEMPTS || !failure.is_api(|error| deserves_second_look(&step, error)) {
                return Err((Stage::Writing, failure));
            }
            self.freshness.revise(entry, DryRuns::All).await;
            if !failure.is_api(is_conflict) && !tells_more(&step, &entry.step()) {
                return Err((Stage::Writing, failure));
            }
            attempts += 1;
        }
    }

    /// If the step was deferred because its object is being deleted, waits until that is gone and plans the step again.
    async fn outlast_deletion(&self, entry: EntryHandle<'_>) -> Result<(), Failure> {
        let step = entry.step();
        let Some(live) = step.live().filter(|_| step.is_open()) else { return Ok(()) };
        let gone =
            self.waits.waiter.until_gone(subject(&step.target)?, live.object.uid(), Instant::now()).await;
        gone.map_err(|failure| {
            failure.during("it is being deleted, and can be created again only once it is gone")
        })?;
        self.freshness.distrust_all_reads();
        self.freshness.revise(entry, DryRuns::None).await;
        Ok(())
    }

    /// Waits for a running Job to end before it is replaced. A migration that is killed halfway may leave its data in
    /// neither the old form nor the new.
    async fn outlast_run(&self, entry: EntryHandle<'_>) -> Result<(), Failure> {
        let step = entry.step();
        let is_a_run = step.target.rules.run.is_some() || step.target.rules.hook.is_some();
        let is_replaced = is_a_run && matches!(step.change, Change::Recreate(_));
        let Some(live) = step.live().filter(|live| is_replaced && is_at_work(&live.object)) else {
            return Ok(());
        };
        let subject = subject(&step.target)?;
        let ended =
            self.waits.waiter.while_running(subject, live.object.clone(), is_at_work, Instant::now()).await;
        ended.map_err(|failure| {
            failure.during("it is not replaced while it runs. Delete it to cut that short")
        })?;
        self.freshness.revise(entry, DryRuns::Updates).await;
        Ok(())
    }
}

/// Postpones the deletion of a set's Namespace or CRD if an object in it could not be deleted, or is meant to stay.
fn spare_if_content_stays(entry: EntryHandle<'_>) {
    let stays = |other: &EntryHandle| {
        other.get().failure.is_some() || matches!(other.step().change, Change::Skip(_) | Change::LeaveSet(_))
    };
    if let Some(other) = entry.predecessors().into_iter().find(stays) {
        entry.postpone(format!("it is not deleted yet, since {} would go with it", other.step().target.id));
    }
}

/// Whether somebody began to delete the object just before our write, or again after it was gone.
fn is_going(entry: EntryHandle<'_>) -> bool {
    let entry = entry.get();
    let was_going = entry.step.live().is_some_and(|live| live.object.is_terminating());
    entry.step.is_open()
        || !was_going
            && entry.step.target.goal == Goal::Present
            && entry.latest.as_ref().is_some_and(|object| object.is_terminating())
}

fn deserves_second_look(step: &Step, error: &ApiError) -> bool {
    match step.change {
        Change::Create(_) | Change::Update(_) | Change::Adopt(_) => {
            error.code().is_some() && !error.is_outage() && !error.is(401)
        }
        Change::Recreate(_) | Change::Delete(_) => error.is(409),
        // A JSON patch may not even apply to a newer version of the object, which gives a 422.
        Change::LeaveSet(_) => matches!(error.code(), Some(404 | 409 | 422)),
        _ => false,
    }
}

/// Whether planning a refused step again has led to another change, or to a better explanation of the refusal.
fn tells_more(refused: &Step, revised: &Step) -> bool {
    let version = |step: &Step| step.live().map(|live| live.object.resource_version().to_owned());
    match (&refused.change, &revised.change) {
        (_, Change::Failed(..)) => false,
        (_, Change::Refused(failure)) => !failure.is_api(ApiError::is_outage),
        (Change::Create(sent), Change::Create(next)) | (Change::Update(sent), Change::Update(next)) => {
            sent != next
        }
        (Change::LeaveSet(_), Change::LeaveSet(_)) => version(refused) != version(revised),
        _ => true,
    }
}
