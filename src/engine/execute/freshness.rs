//! Has steps planned again when their decisions may no longer hold.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use super::recorder::EntryHandle;
use crate::engine::plan::{Change, DryRuns, Goal, Replanner, Step};

/// A decision on an object that was read longer ago than this, as before a wait, is made again.
const FRESH_FOR: Duration = Duration::from_secs(5);
/// Each update costs a dry run, and may be stale again before its turn. So only this many are refreshed ahead.
const UPDATES_AT_ONCE: usize = 250;

pub struct Freshness<'a> {
    replanner: &'a Replanner<'a>,
    /// What was read before this may have been changed by a hook, or have gone with an object that was being deleted.
    stale_before: Cell<Option<Instant>>,
    /// Held during a refresh. Steps that run side by side wait for it, and then find themselves fresh.
    refreshing: Mutex<()>,
}

impl<'a> Freshness<'a> {
    pub fn new(replanner: &'a Replanner<'a>) -> Self {
        Self { replanner, stale_before: Cell::new(None), refreshing: Mutex::new(()) }
    }

    pub fn distrust_all_reads(&self) {
        self.stale_before.set(Some(Instant::now()));
    }

    /// Begins a step's turn. If the step is stale, those after it are refreshed too, so that a few lists serve all.
    pub async fn begin_turn(&self, entry: EntryHandle<'_>) {
        if self.is_stale(entry) {
            let _one_at_a_time = self.refreshing.lock().await;
            if self.is_stale(entry) {
                self.revise_all(&self.stale_from(entry), DryRuns::Updates).await;
            }
        }
        entry.update(|entry| entry.has_begun = true);
    }

    pub async fn revise(&self, entry: EntryHandle<'_>, dry_runs: DryRuns) {
        self.revise_all(&[entry], dry_runs).await;
    }

    async fn revise_all(&self, entries: &[EntryHandle<'_>], dry_runs: DryRuns) {
        let steps: Vec<Rc<Step>> = entries.iter().map(|entry| entry.step()).collect();
        for (entry, step) in entries.iter().zip(self.replanner.revise(&steps, dry_runs).await) {
            // Deciding many takes time of its own, which must not make them stale again.
            entry.replace_step(Step { observed_at: Instant::now(), ..step });
        }
    }

    fn stale_from<'e>(&self, first: EntryHandle<'e>) -> Vec<EntryHandle<'e>> {
        let mut stale = Vec::new();
        let mut updates = 0;
        for entry in first.recorder.all().skip(first.index).filter(|&entry| self.is_stale(entry)) {
            stale.push(entry);
            updates += usize::from(!matches!(entry.step().change, Change::Unchanged));
            if updates == UPDATES_AT_ONCE {
                break;
            }
        }
        stale
    }

    fn is_stale(&self, entry: EntryHandle<'_>) -> bool {
        let entry = entry.get();
        let step = &entry.step;
        let is_old =
            step.observed_at.elapsed() > FRESH_FOR || Some(step.observed_at) < self.stale_before.get();
        is_old
            && !entry.has_begun
            && step.target.goal == Goal::Present
            && matches!(step.change, Change::Unchanged | Change::Update(_) | Change::Adopt(_))
    }
}
