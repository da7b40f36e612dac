//! The rule `run` at a Job's turn: no run is cut short, and the set's record learns how each one went.

use std::collections::HashSet;
use std::time::Instant;

use super::{Effect, Entry, Executor};
use crate::failure::{Code, Failure, Stage};
use crate::manifest::rules::Run;
use crate::plan::runs::{self, LastRun, Runs};
use crate::plan::{Change, DryRuns, Goal};

impl Executor<'_> {
    /// A migration that is killed halfway may leave its data in neither form.
    pub(super) async fn outlast_run(&self, index: usize) -> Result<(), Failure> {
        let step = self.step(index);
        let is_a_run = step.target.rules.run.is_some() || step.target.rules.hook.is_some();
        let is_replaced = is_a_run && matches!(step.change, Change::Recreate(_));
        let Some(live) = step.live().filter(|live| is_replaced && runs::is_at_work(&live.object)) else {
            return Ok(());
        };
        let subject = self.subject(&step.target)?;
        let ended =
            self.waiter.while_running(subject, live.object.clone(), runs::is_at_work, Instant::now()).await;
        ended.map_err(|failure| {
            failure.during("it is not replaced while it runs. Delete it to cut that short")
        })?;
        self.revise(&[index], DryRuns::Updates).await;
        Ok(())
    }

    /// Before the wait, since this process may not live to see its end.
    pub(super) async fn record_started_run(&self, index: usize) {
        if self.step(index).target.rules.run.is_some() && self.entry(index).has_changed() {
            self.record_runs(&[index], false).await;
        }
    }

    /// With `is_whole_set`, the record also forgets the Jobs that are not among these steps.
    pub(super) async fn record_runs(&self, indexes: &[usize], is_whole_set: bool) {
        let Some(plan) = &self.set else { return };
        let is_recorded = |index: &&usize| {
            let target = &self.step(**index).target;
            target.goal == Goal::Present && target.rules.run == Some(Run::OnChange)
        };
        let jobs: Vec<usize> = indexes.iter().filter(is_recorded).copied().collect();
        let key = |index: usize| Runs::key(&self.step(index).target.id);
        let keys: HashSet<String> = jobs.iter().map(|&index| key(index)).collect();
        let update = |runs: &mut Runs| {
            runs.0.retain(|key, _| !is_whole_set || keys.contains(key));
            for &index in &jobs {
                match self.news_of_run(&self.entry(index)) {
                    News::Ran(run) => runs.0.insert(key(index), run),
                    News::MustRunAgain => runs.0.remove(&key(index)),
                    News::None => None,
                };
            }
        };
        let _one_at_a_time = self.recording.lock().await;
        if let Err(failure) = self.change_record(&plan.set, false, &|record| update(&mut record.runs)).await {
            for &index in &jobs {
                self.warn(index, [format!("it may run again once it is gone: {failure}")]);
            }
        }
    }

    fn news_of_run(&self, entry: &Entry) -> News {
        // After a timeout it may still succeed.
        let has_failed = matches!(&entry.failure, Some((Stage::WaitingUntilReady, failure))
            if matches!(failure.code, Code::Failed | Code::NotFound));
        match (&entry.effect, &entry.latest) {
            _ if entry.rolled_back == Some(true) || has_failed => News::MustRunAgain,
            (Effect::None, _) => News::None,
            (Effect::Unchanged, None) => {
                self.planner.ended_run(&entry.step.target.id).map_or(News::None, News::Ran)
            }
            (_, latest) => latest.as_deref().and_then(LastRun::of).map_or(News::MustRunAgain, News::Ran),
        }
    }
}

/// What the task has learnt of a Job.
enum News {
    None,
    Ran(LastRun),
    MustRunAgain,
}
