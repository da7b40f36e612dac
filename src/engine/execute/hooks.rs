//! Runs the Helm hooks of one event, one at a time, and applies their delete policies.

use std::rc::Rc;
use std::time::Instant;

use cluster::object::Object;

use super::Effect;
use super::changes::Changes;
use super::recorder::{EntryHandle, Recorder};
use super::turn::Turns;
use super::waits::subject;
use crate::engine::failure::{Code, Failure};
use crate::engine::plan::removal::deletion_checks;
use crate::engine::plan::removal::deletion_checks::{DeletionPolicy, Reason};
use crate::engine::plan::{Change, DryRuns, Step};

pub async fn run(turns: &Turns<'_>, recorder: &Recorder<'_>, phase: u8) {
    let is_due = |step: &Step| step.target.event.is_some() && step.phase == phase;
    let hooks: Vec<EntryHandle> = recorder.all().filter(|entry| is_due(&entry.step())).collect();
    for &hook in &hooks {
        if recorder.is_stopped() {
            break;
        }
        // Plan the hook again, since it may have run or been deleted at an earlier event.
        if !matches!(hook.step().change, Change::Failed(..)) {
            turns.freshness.revise(hook, DryRuns::None).await;
        }
        turns.take(hook).await;
        // A hook may change anything.
        turns.freshness.distrust_all_reads();
        if hook.get().failure.is_some() {
            recorder.stop();
        }
    }
    // Hooks are deleted only after all have run, since a later one may need an earlier one, such as its ServiceAccount.
    for &hook in hooks.iter().rev() {
        if let Err(failure) = clean_up(&turns.changes, &turns.options.deletion, hook).await {
            hook.warn([format!("it stays in spite of its delete policy: {failure}")]);
        }
    }
}

async fn clean_up(
    changes: &Changes<'_>,
    deletion: &DeletionPolicy,
    entry: EntryHandle<'_>,
) -> Result<(), Failure> {
    let (step, has_failed) = (entry.step(), entry.get().failure.is_some());
    let ours = match entry.get().effect.clone() {
        Effect::Created(ours) | Effect::Recreated(ours) => Some(ours),
        // The hook's object was left behind by an earlier run.
        Effect::Updated(_) | Effect::Unchanged => step.live().cloned(),
        _ => None,
    };
    let Some((hook, ours)) = step.target.rules.hook.as_ref().zip(ours) else { return Ok(()) };
    let policy = match has_failed {
        true if hook.goes_after_failure => "hook-failed",
        false if hook.goes_after_success => "hook-succeeded",
        _ => return Ok(()),
    };
    let permit = match deletion_checks::permit(&ours, Reason::Hook { set: changes.set }, deletion) {
        Ok(permit) => permit.without_version(),
        Err(objection) => return Err(Failure::new(Code::DeletionRefused, objection.to_string())),
    };
    changes.sender.delete(step.target.collection()?, &step.target.id.name, &permit).await?;
    let mut noted = Step::clone(&step);
    noted.declaration.reasons.push(format!("it was deleted afterwards ({policy})"));
    entry.report(|entry| entry.step = Rc::new(noted));
    changes.waiter.until_gone(subject(&step.target)?, ours.object.uid(), Instant::now()).await
}
