//! Runs the parts of a task in order: the ApplySet parent, hooks and resources, and then a rollback or pruning.

use std::collections::BTreeMap;
use std::rc::Rc;

use cluster::object::Object;

use super::chart_record::ChartRecord;
use super::recorder::{EntryHandle, Recorder};
use super::rollback::Rollback;
use super::set_parent::SetParent;
use super::turn::Turns;
use super::{Options, hooks, runs};
use crate::engine::failure::Failure;
use crate::engine::manifest::Part;
use crate::engine::plan::set::claims::Claims;
use crate::engine::plan::{Goal, Step, order};

pub struct Rollout<'a> {
    pub options: &'a Options,
    pub recorder: &'a Recorder<'a>,
    pub turns: Turns<'a>,
    pub rollback: Rollback<'a>,
    pub parent: Option<&'a SetParent<'a>>,
    pub release: Option<ChartRecord<'a>>,
}

impl Rollout<'_> {
    /// Executes `state: present` or `state: patched`. Returns only errors that belong to no single step.
    pub async fn apply(&self) -> Result<(), Failure> {
        let written = self.write_declared().await;
        let has_failed = written.is_err() || self.recorder.has_failed();
        if has_failed && self.options.rollback {
            self.roll_back().await;
        }
        let prunes = self.options.prune && !has_failed;
        if let Some(parent) = self.parent {
            let is_whole_set = prunes && parent.plan.pass.is_none();
            runs::record(parent, &self.recorder.resources(|_| true), is_whole_set).await;
        }
        written?;
        if prunes {
            self.prune().await?;
        }
        self.remove_helm_records().await;
        Ok(())
    }

    /// Executes `state: absent`.
    pub async fn remove(&self) -> Result<(), Failure> {
        self.begin_release().await?;
        self.remove_in_phases(&self.recorder.resources(|_| true)).await?;
        self.conclude_release().await
    }

    async fn write_declared(&self) -> Result<(), Failure> {
        let mut declared = self.recorder.resources(|step| step.target.goal == Goal::Present);
        if let Some(parent) = self.parent {
            // The parent is written before any member, except for the Namespace that it lives in.
            let is_new_home = |step: &Step| {
                step.target.object.is("", "Namespace")
                    && step.target.id.name == parent.plan.set.namespace
                    && step.live().is_none_or(|live| live.object.is_terminating())
            };
            if let Some(place) = declared.iter().position(|entry| is_new_home(&entry.step())) {
                self.turns.take(declared.remove(place)).await;
                parent.forget();
            }
            if self.recorder.is_stopped() {
                return Ok(());
            }
            parent.widen().await?;
        }
        self.write_phase(&declared, order::BEFORE_HOOKS).await?;
        self.begin_release().await?;
        self.write_phase(&declared, order::DECLARED).await?;
        self.conclude_release().await?;
        self.write_phase(&declared, order::EXTRAS).await
    }

    async fn write_phase(&self, declared: &[EntryHandle<'_>], phase: u8) -> Result<(), Failure> {
        let entries: Vec<EntryHandle> =
            declared.iter().copied().filter(|entry| entry.step().phase == phase).collect();
        if entries.is_empty() && phase != order::DECLARED {
            return Ok(());
        }
        self.turns.take_all(&entries).await;
        let confirmed = match self.parent {
            Some(parent) => parent.confirm().await,
            None => Ok(()),
        };
        self.turns.waits.at_the_end(&entries).await;
        // If a step has failed, a failure to confirm the parent would only repeat the cause.
        if self.recorder.has_failed() { Ok(()) } else { confirmed }
    }

    async fn begin_release(&self) -> Result<(), Failure> {
        hooks::run(&self.turns, self.recorder, order::PRE_HOOKS).await;
        match &self.release {
            Some(release) if !self.recorder.is_stopped() => release.begin().await,
            _ => Ok(()),
        }
    }

    async fn conclude_release(&self) -> Result<(), Failure> {
        if self.recorder.has_failed() {
            return Ok(());
        }
        hooks::run(&self.turns, self.recorder, order::POST_HOOKS).await;
        match &self.release {
            Some(release) if !self.recorder.is_stopped() => release.conclude().await,
            _ => Ok(()),
        }
    }

    async fn roll_back(&self) {
        self.rollback.run(self.recorder).await;
        // An object that was not rolled back is still a member of its set, and its post hooks still have to run.
        if self.recorder.has_left_something() {
            return;
        }
        // Errors are ignored: at worst, the parent lists too much, or the release record keeps its later stage.
        if let Some(parent) = self.parent {
            let _ = parent.restore().await;
        }
        if let Some(release) = &self.release {
            let _ = release.restore().await;
        }
    }

    async fn prune(&self) -> Result<(), Failure> {
        let leaving = self.recorder.resources(|step| step.target.goal == Goal::Pruned);
        let has_other_passes = self.parent.is_some_and(|parent| parent.plan.pass.is_some());
        // Plan the pruning again. Old ConfigMaps and Secrets may be unused by now, and other passes may have run.
        if !leaving.is_empty() && (self.recorder.has_changed_anything() || has_other_passes) {
            let claims = match self.parent {
                Some(parent) => parent.yield_claims(&leaving).await?,
                None => Claims::default(),
            };
            let steps: Vec<Rc<Step>> = self.recorder.all().map(EntryHandle::step).collect();
            let revised = self.turns.replanner.revise_pruning(&steps, &claims).await?;
            for (entry, step) in self.recorder.all().zip(revised) {
                if step.target.goal == Goal::Pruned {
                    entry.replace_step(step);
                }
            }
        }
        self.remove_in_phases(&leaving).await
    }

    async fn remove_in_phases(&self, entries: &[EntryHandle<'_>]) -> Result<(), Failure> {
        let mut phases: BTreeMap<u8, Vec<EntryHandle>> = BTreeMap::new();
        for &entry in entries {
            phases.entry(entry.step().phase).or_default().push(entry);
        }
        for phase in phases.values() {
            self.turns.take_all(phase).await;
        }
        self.turns.waits.at_the_end(entries).await;
        match self.parent {
            Some(parent) if !self.recorder.is_stopped() => parent.narrow(self.options.is_removal).await,
            _ => Ok(()),
        }
    }

    /// Deletes Helm's release records last of all, oldest first, so that a rerun finds what it needs to finish the
    /// takeover.
    async fn remove_helm_records(&self) {
        for entry in self.recorder.all().filter(|entry| entry.step().target.part == Part::HelmRecord) {
            if !self.recorder.has_failed() {
                self.turns.take(entry).await;
            }
        }
    }
}
