//! Plans steps again when their decisions may be out of date.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use super::recorder::EntryHandle;
use crate::engine::plan::{Change, DryRuns, Goal, Replanner, Step};

/// A step is planned again if its object was read longer ago than this, for example before a wait.
const FRESH_FOR: Duration = Duration::from_secs(5);
/// The most updates that are planned again in one batch. Each costs a dry run, and may be stale again before its turn.
const UPDATES_AT_ONCE: usize = 250;

pub struct Freshness<'a> {
    replanner: &'a Replanner<'a>,
    is_enabled: bool,
    /// Reads from before this time are stale. A hook may have changed the objects since, or they may have been deleted
    /// along with another object.
    stale_before: Cell<Option<Instant>>,
    /// This lock is held during a refresh. Concurrent steps wait for it, and then usually need no refresh of their own.
    refreshing: Mutex<()>,
}

impl<'a> Freshness<'a> {
    pub fn new(replanner: &'a Replanner<'a>, is_enabled: bool) -> Self {
        Self { replanner, is_enabled, stale_before: Cell::new(None), refreshing: Mutex::new(()) }
    }

    pub fn distrust_all_reads(&self) {
        self.stale_before.set(Some(Instant::now()));
    }

    /// Begins a step's turn. If the step is stale, later stale steps are refreshed with it, so that a few list requests
    /// serve them all.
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
            // Reset the time, so that the time spent on planning a large batch does not make it stale again.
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
        self.is_enabled
            && is_old
            && !entry.has_begun
            && step.target.goal == Goal::Present
            && matches!(step.change, Change::Unchanged | Change::Update(_) | Change::Adopt(_))
    }
}
