//! Runs the parts of a task in order: the ApplySet parent, hooks and resources, and then a rollback or pruning.

use std::collections::BTreeMap;
use std::rc::Rc;

use cluster::object::Object;

use super::chart_record::ChartRecord;
use super::hook_note::HookNote;
use super::recorder::{EntryHandle, Recorder};
use super::rollback::Rollback;
use super::set_record::SetRecord;
use super::store::Store;
use super::turn::Turns;
use super::{Effect, Options, hooks, runs};
use crate::engine::failure::Failure;
use crate::engine::plan::{Goal, Step, order};
use crate::engine::storage::Purpose;

pub struct Rollout<'a> {
    pub options: &'a Options,
    pub recorder: &'a Recorder<'a>,
    pub turns: Turns<'a>,
    pub rollback: Rollback<'a>,
    pub set: Option<SetRecord<'a>>,
    pub release: Option<ChartRecord<'a>>,
    pub hook_note: Option<HookNote<'a>>,
    pub store: &'a Store<'a>,
}

impl Rollout<'_> {
    /// Returns only errors that belong to no single step.
    pub async fn run(&self) -> Result<(), Failure> {
        let Some(set) = &self.set else { return self.apply_or_remove().await };
        let under_the_lock = async {
            let ended = self.apply_or_remove().await;
            let has_succeeded = ended.is_ok() && !self.recorder.has_failed();
            Ok((ended, has_succeeded, set.clean_up(has_succeeded).await))
        };
        let (ended, has_succeeded, cleaned) = set.keeper.guard(under_the_lock).await?;
        let closed = set.close(has_succeeded, cleaned.is_ok()).await;
        match cleaned.and(closed) {
            // The first failure is the one to report.
            Err(failure) if !has_succeeded => self.recorder.warn(failure.message),
            recorded => recorded?,
        }
        ended
    }

    async fn apply_or_remove(&self) -> Result<(), Failure> {
        if !self.open_set().await? {
            return Ok(());
        }
        let mut ended = if self.options.is_removal { self.remove().await } else { self.apply().await };
        if let Some(release) = &self.release {
            match release.close(ended.is_ok() && !self.recorder.has_failed()).await {
                // The first failure is the one to report.
                Err(failure) if ended.is_err() || self.recorder.has_failed() => {
                    self.recorder.warn(failure.message)
                }
                closed => ended = ended.and(closed),
            }
        }
        self.turns.changes.backups.drop_finished(self.turns.changes.sender, self.recorder).await;
        if ended.is_ok() && self.options.prune && !self.options.is_going_back && !self.recorder.has_failed() {
            self.drop_what_left_the_set().await;
        }
        ended
    }

    /// Writes the parent, which comes before any member except for the Namespace that it lives in. Returns whether the
    /// task goes on.
    async fn open_set(&self) -> Result<bool, Failure> {
        let Some(set) = &self.set else { return Ok(true) };
        let is_new_home = |step: &Step| {
            step.target.goal == Goal::Present
                && step.target.object.is("", "Namespace")
                && step.target.id.name == set.parent.plan.set.namespace
                && step.live().is_none_or(|live| live.object.is_terminating())
        };
        if let Some(home) = self.recorder.resources(is_new_home).first() {
            self.turns.take(*home).await;
            if matches!(home.get().effect, Effect::Created(_)) {
                set.parent.forget();
            }
        }
        let opened = if self.recorder.is_stopped() { Ok(()) } else { set.open().await };
        let has_failed = opened.is_err() || self.recorder.is_stopped() && self.recorder.has_failed();
        if has_failed && self.options.rollback {
            self.rollback.run(self.recorder).await;
        }
        opened.map(|()| !self.recorder.is_stopped())
    }

    /// Executes `state: present` or `state: patched`.
    async fn apply(&self) -> Result<(), Failure> {
        let written = self.write_declared().await;
        let has_failed = written.is_err() || self.recorder.has_failed();
        if has_failed && self.options.rollback {
            self.roll_back().await;
        }
        let prunes = self.options.prune && !has_failed;
        if let Some(set) = &self.set {
            runs::record(set.parent, &self.recorder.resources(|_| true), prunes).await;
        }
        written?;
        if prunes {
            self.prune().await?;
        }
        Ok(())
    }

    /// Executes `state: absent`.
    async fn remove(&self) -> Result<(), Failure> {
        self.set.iter().for_each(|set| set.keeper.allow_vanishing());
        self.run_pre_hooks().await?;
        self.remove_in_phases(&self.recorder.resources(|_| true)).await;
        self.run_post_hooks().await
    }

    async fn write_declared(&self) -> Result<(), Failure> {
        let mut declared = self.recorder.resources(|step| step.target.goal == Goal::Present);
        declared.retain(|entry| !entry.get().has_begun);
        self.write_phase(&declared, order::BEFORE_HOOKS).await;
        if let Some(release) = self.release.as_ref().filter(|_| !self.recorder.is_stopped()) {
            release.open().await?;
        }
        self.run_pre_hooks().await?;
        self.write_phase(&declared, order::DECLARED).await;
        self.run_post_hooks().await?;
        self.write_phase(&declared, order::EXTRAS).await;
        Ok(())
    }

    async fn write_phase(&self, declared: &[EntryHandle<'_>], phase: u8) {
        let entries: Vec<EntryHandle> =
            declared.iter().copied().filter(|entry| entry.step().phase == phase).collect();
        self.turns.take_all(&entries).await;
        self.turns.waits.at_the_end(&entries).await;
    }

    async fn run_pre_hooks(&self) -> Result<(), Failure> {
        hooks::run(&self.turns, self.recorder, order::PRE_HOOKS).await;
        if self.recorder.is_stopped() {
            return Ok(());
        }
        if let Some(release) = &self.release {
            release.after_pre_hooks().await?;
        }
        match &self.hook_note {
            Some(note) => note.write().await,
            None => Ok(()),
        }
    }

    async fn run_post_hooks(&self) -> Result<(), Failure> {
        if self.recorder.has_failed() {
            return Ok(());
        }
        hooks::run(&self.turns, self.recorder, order::POST_HOOKS).await;
        if self.recorder.is_stopped() {
            return Ok(());
        }
        if let Some(release) = &self.release {
            release.after_post_hooks().await?;
        }
        match &self.hook_note {
            Some(note) => note.wipe().await,
            None => Ok(()),
        }
    }

    async fn roll_back(&self) {
        self.set.iter().for_each(|set| set.keeper.allow_vanishing());
        self.rollback.run(self.recorder).await;
        // An object that was not rolled back is still a member of its set, and its post hooks still have to run.
        if self.recorder.has_left_something() {
            return;
        }
        self.set.iter().for_each(SetRecord::restore);
        // Errors are ignored: at worst, the next run finds post hooks due that are not.
        if let Some(release) = &self.release {
            let _ = release.withdraw().await;
        }
        if let Some(note) = &self.hook_note {
            let _ = note.restore().await;
        }
    }

    async fn prune(&self) -> Result<(), Failure> {
        let leaving = self.recorder.resources(|step| step.target.goal == Goal::Pruned);
        // Plan the pruning again, since old ConfigMaps and Secrets may be unused by now.
        if !leaving.is_empty() && self.recorder.has_changed_anything() {
            let steps: Vec<Rc<Step>> = self.recorder.all().map(EntryHandle::step).collect();
            let revised = self.turns.replanner.revise_pruning(&steps).await?;
            for (entry, step) in self.recorder.all().zip(revised) {
                if step.target.goal == Goal::Pruned {
                    entry.replace_step(step);
                }
            }
        }
        self.remove_in_phases(&leaving).await;
        Ok(())
    }

    async fn remove_in_phases(&self, entries: &[EntryHandle<'_>]) {
        let mut phases: BTreeMap<u8, Vec<EntryHandle>> = BTreeMap::new();
        for &entry in entries {
            phases.entry(entry.step().phase).or_default().push(entry);
        }
        for phase in phases.values() {
            self.turns.take_all(phase).await;
            self.turns.waits.until_finalized(phase).await;
        }
        self.turns.waits.at_the_end(entries).await;
        self.set.iter().filter(|_| !self.recorder.is_stopped()).for_each(SetRecord::narrow);
    }

    /// Wipes the backups and notes that earlier runs left of objects and hooks which the set no longer declares.
    async fn drop_what_left_the_set(&self) {
        let Some(parent) = self.set.as_ref().map(|set| set.parent).filter(|parent| parent.is_locked_by_us())
        else {
            return;
        };
        let mut places =
            Vec::from_iter(parent.plan.found.history.secrets.difference(&self.store.wiped()).cloned());
        places.retain(|place| !place.is_for(Purpose::Revision) && !self.turns.changes.backups.holds(place));
        self.store.wipe(&places).await.unwrap_or_else(|failure| self.recorder.warn(failure.message));
    }
}
