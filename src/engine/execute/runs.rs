//! Stores the outcome of each Job with the rule `run` in the ApplySet parent.

use std::collections::HashSet;

use super::recorder::EntryHandle;
use super::set_parent::SetParent;
use super::{Effect, JournalEntry};
use crate::engine::failure::{Code, Stage};
use crate::engine::manifest::rules::Run;
use crate::engine::plan::Goal;
use crate::engine::plan::update::runs::{LastRun, Runs};

/// Records a run before it is waited for, since this process may not live to see its end.
pub async fn record_start(parent: &SetParent<'_>, entry: EntryHandle<'_>) {
    if entry.step().target.rules.run.is_some() && entry.get().has_changed() {
        record(parent, &[entry], false).await;
    }
}

/// Stores the runs of these entries' Jobs in the parent. With `is_whole_set`, it also removes all other Jobs from it.
pub async fn record(parent: &SetParent<'_>, entries: &[EntryHandle<'_>], is_whole_set: bool) {
    let is_recorded = |entry: &&EntryHandle| {
        let target = &entry.step().target;
        target.goal == Goal::Present && target.rules.run == Some(Run::OnChange)
    };
    let jobs: Vec<EntryHandle> = entries.iter().filter(is_recorded).copied().collect();
    let key = |job: EntryHandle| Runs::key(&job.step().target.id);
    let keys: HashSet<String> = jobs.iter().copied().map(key).collect();
    let update = |runs: &mut Runs| {
        runs.0.retain(|key, _| !is_whole_set || keys.contains(key));
        for &job in &jobs {
            match news_of_run(&job.get()) {
                News::Ran(run) => runs.0.insert(key(job), run),
                News::MustRunAgain => runs.0.remove(&key(job)),
                News::None => None,
            };
        }
    };
    if let Err(failure) = parent.change(|state| update(&mut state.runs)).await {
        for job in jobs {
            job.warn([format!("it may run again once it is gone: {failure}")]);
        }
    }
}

fn news_of_run(entry: &JournalEntry) -> News {
    // A timeout does not count as a failure, since the Job may still succeed.
    let has_failed = matches!(&entry.failure, Some((Stage::WaitingUntilReady, failure))
            if matches!(failure.code, Code::Failed | Code::NotFound));
    match (&entry.effect, &entry.latest) {
        _ if entry.rolled_back == Some(true) || has_failed => News::MustRunAgain,
        (Effect::None, _) => News::None,
        (Effect::Unchanged, None) => entry.step.ended_run.clone().map_or(News::None, News::Ran),
        (_, latest) => latest.as_deref().and_then(LastRun::of).map_or(News::MustRunAgain, News::Ran),
    }
}

/// What the task has learnt about a Job's run.
enum News {
    None,
    Ran(LastRun),
    MustRunAgain,
}
