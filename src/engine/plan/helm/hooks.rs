//! Plans Helm hooks: which ones run, where they go among the steps, and what happens to one that already exists.

use cluster::object;
use cluster::object::compare::content;
use cluster::object::conventions::helm;
use cluster::object::conventions::helm::{Event, Hook, Operation};
use cluster::object::{Object, Prerequisite};
use serde_json::Value;

use super::owed_hooks::{self, HookStage};
use crate::engine::failure::{Code, Failure};
use crate::engine::manifest::{Document, Part};
use crate::engine::plan::dry_run::DryRunner;
use crate::engine::plan::field_manager::manager;
use crate::engine::plan::removal::deletion_checks;
use crate::engine::plan::removal::deletion_checks::{Objection, Reason};
use crate::engine::plan::update::first_write::first_write;
use crate::engine::plan::update::{Updates, recreate, runs};
use crate::engine::plan::{Change, DryRuns, Goal, OwedHooks, Plan, Skip, Step, TaskScope, order};
use crate::engine::release::{Course, Progress, Release, Status};
use crate::engine::state::State;

/// Whether any document is not a hook. Hooks run only along with another change, so a task that has nothing but hooks
/// applies them as ordinary resources.
pub fn accompany_something(documents: &[Document]) -> bool {
    documents.iter().any(|document| document.part != Part::Namespace && Hook::of(&document.object).is_none())
}

/// Handles the annotation `helm.sh/hook`: makes the step a hook, or skips it if it is a hook for other events.
pub fn recognise(step: &mut Step, has_hooks: bool) {
    let (is_removal, is_of_chart) = (step.target.goal == Goal::Absent, step.target.part != Part::Own);
    let Some(hook) = Hook::of(&step.target.object).filter(|_| step.target.part != Part::ChartCrds) else {
        return;
    };
    let is_about_task = match is_removal {
        true => hook.serves(Operation::Delete),
        false => hook.serves(Operation::Install) || hook.serves(Operation::Upgrade),
    };
    if is_of_chart || is_about_task && has_hooks {
        let target = step.edit_target();
        let is_awaited = helm::runs_to_an_end(&target.object) || target.rules.wait == Some(true);
        (target.goal, target.rules.run, target.rules.wait) = (Goal::Present, None, Some(is_awaited));
        target.rules.hook = Some(hook);
    } else if !is_about_task && !is_removal {
        let events = step.target.object.annotation(helm::HOOK).unwrap_or_default();
        let warning =
            format!("it is skipped, as a Helm hook for '{events}'. To apply it, remove helm.sh/hook");
        step.skip(Skip::NotApplicable, warning);
    }
}

/// What the choice depends on, for the hooks that are not a chart's.
#[derive(Clone, Copy)]
struct Situation {
    is_removal: bool,
    stage: Option<HookStage>,
    /// The application exists in the cluster.
    exists: bool,
    has_changes: bool,
}

struct Agenda {
    operation: Operation,
    runs_pre: bool,
    runs_post: bool,
    /// The pre-install hooks have already succeeded once, so only those that are also pre-upgrade hooks run again.
    resumes_install: bool,
    /// The kind and name of each hook that runs again all the same, since it has changed.
    changed_hooks: Vec<(String, String)>,
}

impl Situation {
    fn agenda(self) -> Agenda {
        let Self { is_removal, stage, exists, has_changes } = self;
        let (operation, runs_pre, runs_post) = match stage {
            Some(HookStage::Removing) if is_removal => (Operation::Delete, false, true),
            Some(_) if is_removal => (Operation::Delete, true, true),
            None if is_removal => (Operation::Delete, has_changes, has_changes),
            Some(HookStage::Installing) => (Operation::Install, has_changes, true),
            Some(HookStage::Upgrading) => (Operation::Upgrade, has_changes, true),
            _ if exists => (Operation::Upgrade, has_changes, has_changes),
            _ => (Operation::Install, has_changes, has_changes),
        };
        Agenda {
            operation,
            runs_pre,
            runs_post,
            resumes_install: stage == Some(HookStage::Installing) && !is_removal,
            changed_hooks: Vec::new(),
        }
    }
}

impl Agenda {
    /// A chart's hooks run once for each new revision. `has_changes` matters only for a release of version 0.2.0.
    fn of_release(release: &Release, has_changes: bool) -> Self {
        let progress = release.note().map(|note| note.progress).unwrap_or_default();
        let is_removing = release.heads.last().is_some_and(|head| head.status == Status::Uninstalling);
        let (runs_pre, runs_post) = match release.course {
            Course::Rerun | Course::GoBack => (false, false),
            Course::Deploy => (true, true),
            Course::Resume => (progress < Progress::PreHooksDone, progress < Progress::PostHooksDone),
            Course::Migrate { owes_hooks } => (has_changes, has_changes || owes_hooks),
            Course::Remove => (!is_removing, true),
        };
        let operation = release.operation();
        let has_begun = release.has_run_pre_install || matches!(release.course, Course::Migrate { .. });
        Self {
            operation,
            runs_pre,
            runs_post,
            resumes_install: operation == Operation::Install && has_begun,
            changed_hooks: release.changed_hooks.clone(),
        }
    }

    /// Returns one step for each event at which a hook must run.
    fn due(&self, hooks: &[Step]) -> Vec<Step> {
        let mut due = Vec::new();
        for step in hooks.iter().filter(|step| !matches!(step.change, Change::Skip(_))) {
            let has =
                |event| step.target.rules.hook.as_ref().is_some_and(|hook| hook.events.contains(&event));
            let has_changed =
                self.changed_hooks.contains(&(step.target.id.kind.clone(), step.target.id.name.clone()));
            let runs_pre = self.runs_pre
                && (!self.resumes_install || has_changed || has(Event::Pre(Operation::Upgrade)));
            let moments =
                [(Event::Pre(self.operation), runs_pre), (Event::Post(self.operation), self.runs_post)];
            for (event, _) in moments.into_iter().filter(|(event, runs)| *runs && has(*event)) {
                let mut step = step.clone();
                step.edit_target().event = Some(event);
                due.push(step);
            }
        }
        due
    }
}

/// Helm's order: by weight, then by name, and then as it has sorted them by kind.
fn put_in_order(due: &mut [Step]) {
    due.sort_by_cached_key(|step| {
        let target = &step.target;
        (
            target.rules.hook.as_ref().map(|hook| hook.weight),
            target.id.name.clone(),
            helm::rank_of_kind(&target.id.kind),
        )
    });
}

/// Whether a step changes more than the ownership of its object. Only such a change triggers hooks.
fn is_a_change(step: &Step) -> bool {
    let unmarked = |object: &Value| {
        let mut bare = content::bare(object, false);
        for place in ["labels", "annotations"] {
            let is_a_mark = |key: &str| {
                ["k8s-template/", "applyset.kubernetes.io/"].iter().any(|start| key.starts_with(start))
                    || helm::MARKS.contains(&[place, key])
            };
            let mut entries = object["metadata"][place].as_object().cloned().unwrap_or_default();
            entries.retain(|key, _| !is_a_mark(key));
            object::set(&mut bare, &["metadata", place], entries);
        }
        bare
    };
    match (&step.change, step.live().zip(step.prediction.object.as_ref())) {
        (Change::Unchanged | Change::Adopt(_) | Change::Skip(_) | Change::LeaveSet(_), _) => false,
        (Change::Update(_), Some((before, after))) => unmarked(&before.object) != unmarked(after),
        _ => true,
    }
}

/// Infers the stage if no note tells it. A failed post hook that still exists is the only sign of an unfinished install or
/// upgrade.
fn stage_by_failure(hooks: &[Step]) -> Option<HookStage> {
    let has_failed = |object: &Value| runs::has_failed(object) || object["status"]["phase"] == "Failed";
    let failed = hooks.iter().filter(|step| step.live().is_some_and(|live| has_failed(&live.object)));
    let events: Vec<&Event> =
        failed.flat_map(|step| &step.target.rules.hook).flat_map(|hook| &hook.events).collect();
    [(Operation::Upgrade, HookStage::Upgrading), (Operation::Install, HookStage::Installing)]
        .into_iter()
        .find_map(|(operation, stage)| events.contains(&&Event::Post(operation)).then_some(stage))
}

/// Adds the hooks that are due, once all other steps are decided.
pub async fn schedule_hooks(
    updates: &Updates<'_>,
    plan: &mut Plan,
    mut hooks: Vec<Step>,
    dry_runs: DryRuns,
) -> Result<(), Failure> {
    let scope = updates.scope;
    if hooks.is_empty() && scope.release.is_none() {
        return Ok(());
    }
    hooks.retain(|_| scope.release.is_none_or(|release| release.runs_hooks));
    let (own, of_chart): (Vec<_>, Vec<_>) = hooks.into_iter().partition(|hook| hook.target.part == Part::Own);
    let mut due = Vec::new();
    if let Some(planned) = &mut plan.release {
        due = Agenda::of_release(&planned.release, plan.steps.iter().any(is_a_change)).due(&of_chart);
        planned.owes_pre_hooks = due.iter().any(|step| !is_post(step));
        planned.owes_post_hooks = due.iter().any(is_post);
    }
    if !own.is_empty() {
        due.extend(own_hooks_due(updates, plan, own).await?);
    }
    put_in_order(&mut due);
    observe(updates, due.iter_mut().collect()).await;
    updates.decide_all(due.iter_mut().collect(), dry_runs).await;
    order::around_hooks(&mut plan.steps, due, scope.release);
    Ok(())
}

fn is_post(step: &Step) -> bool {
    matches!(step.target.event, Some(Event::Post(_)))
}

/// The hooks that come from templates run along with any other change.
async fn own_hooks_due(
    updates: &Updates<'_>,
    plan: &mut Plan,
    mut hooks: Vec<Step>,
) -> Result<Vec<Step>, Failure> {
    let mut situation = situation(updates.scope, &plan.steps);
    let note = owed_hooks::read(updates.cluster, updates.scope, &hooks).await?;
    if let Some(OwedHooks { stage, .. }) = &note {
        // A note does not count for an application that has since been removed, or installed again.
        let is_current = if situation.is_removal { !situation.has_changes } else { situation.exists };
        situation.stage = stage.filter(|_| is_current);
    }
    if !situation.has_changes && !situation.is_removal {
        observe(updates, hooks.iter_mut().collect()).await;
        situation.stage = situation.stage.or_else(|| stage_by_failure(&hooks));
        situation.has_changes = hooks.iter().any(is_outdated_config);
    }
    let agenda = situation.agenda();
    let due = agenda.due(&hooks);
    let stage = due.iter().any(is_post).then_some(match agenda.operation {
        Operation::Install => HookStage::Installing,
        Operation::Upgrade => HookStage::Upgrading,
        Operation::Delete => HookStage::Removing,
    });
    plan.owed_hooks =
        note.filter(|note| stage.is_some() || note.is_noted).map(|note| OwedHooks { stage, ..note });
    Ok(due)
}

async fn observe(updates: &Updates<'_>, hooks: Vec<&mut Step>) {
    crate::engine::plan::observe::read_all(updates.cluster, hooks, updates.scope.options.continue_on_error)
        .await;
}

/// Whether a hook is a ConfigMap or Secret that stays in the cluster, and whose document has other data by now.
fn is_outdated_config(step: &Step) -> bool {
    let stays = |hook: &Hook| hook.serves(Operation::Upgrade) && !hook.goes_after_success;
    matches!(&*step.target.id.group_kind(), "ConfigMap" | "Secret")
        && step.target.rules.hook.as_ref().is_some_and(stays)
        && !step.target.rules.forbid_blind_writes()
        && step
            .live()
            .is_some_and(|live| !content::is_within(&step.target.object["data"], &live.object["data"]))
}

fn situation(scope: TaskScope<'_>, steps: &[Step]) -> Situation {
    let (is_removal, has_changes) = (scope.options.state == State::Absent, steps.iter().any(is_a_change));
    let mut existing = steps.iter().filter(|step| step.live().is_some());
    let exists = match scope.release {
        Some(release) => release.course != Course::Deploy || release.operation() != Operation::Install,
        None => existing.any(|step| Prerequisite::provided_by(&step.target.object).is_none()),
    };
    let is_deployed = scope.release.is_some_and(|release| release.course == Course::Deploy);
    Situation { is_removal, stage: None, exists, has_changes: has_changes || is_deployed }
}

/// Decides what happens to a hook whose object already exists. Returns `None` if the hook is written like any other
/// resource.
pub async fn decide_hook(
    scope: TaskScope<'_>,
    dry_runner: &DryRunner<'_>,
    step: &mut Step,
) -> Option<Change> {
    let target = step.target.clone();
    let hook = target.rules.hook.as_ref().filter(|_| !target.rules.is_create_only())?;
    let live = step.live().filter(|live| !live.object.is_terminating())?.clone();
    let must_run = helm::runs_to_an_end(&target.object);
    let is_ours = live.managers().iter().any(|entry| manager::belongs_to(entry.name(), &target.manager))
        || scope.release.is_some_and(|release| release.has_marked(&live.object));
    let set = scope.apply_set();
    let objection = match deletion_checks::permit(&live, Reason::Hook { set }, &scope.options.deletion) {
        Ok(permit) if must_run || hook.goes_before_creation => {
            let write = first_write(scope, step);
            return Some(
                recreate::dry_run_recreate(scope, dry_runner, step, write, &live, permit)
                    .await
                    .unwrap_or_else(Change::Refused),
            );
        }
        Ok(_) => return None,
        Err(objection) => objection,
    };
    (must_run || objection == Objection::NotAHook && !is_ours).then(|| {
        let message =
            format!("it exists, and is not replaced, since {objection}. Delete it yourself if that is meant");
        Change::Refused(Failure::new(Code::DeletionRefused, message))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::step;

    fn hooks() -> Vec<Step> {
        let hook = |(name, events, weight)| {
            let annotations = format!("{{helm.sh/hook: '{events}', helm.sh/hook-weight: '{weight}'}}");
            let mut step =
                step(&format!("{{metadata: {{name: {name}, annotations: {annotations}}}}}"), Goal::Present);
            step.edit_target().part = Part::Chart;
            recognise(&mut step, true);
            step
        };
        let all = [
            ("seed", "pre-install", 10),
            ("migrate", "pre-install,pre-upgrade", 9),
            ("tell", "post-install,post-upgrade", 10),
            ("drain", "pre-delete,post-delete", 0),
        ];
        all.map(hook).into()
    }

    #[test]
    fn hooks_are_due_only_with_a_change_or_a_debt() {
        use HookStage::*;
        for (is_removal, stage, exists, has_changes, expected) in [
            (false, None, false, true, "pre-install migrate, pre-install seed, post-install tell"),
            (false, None, true, true, "pre-upgrade migrate, post-upgrade tell"),
            (false, None, true, false, ""),
            (false, Some(Installing), true, false, "post-install tell"),
            (false, Some(Installing), true, true, "pre-install migrate, post-install tell"),
            (false, Some(Upgrading), true, false, "post-upgrade tell"),
            (true, None, true, true, "pre-delete drain, post-delete drain"),
            (true, Some(Removing), false, false, "post-delete drain"),
            (true, None, false, false, ""),
        ] {
            let mut due = Situation { is_removal, stage, exists, has_changes }.agenda().due(&hooks());
            put_in_order(&mut due);
            let spell = |step: &Step| format!("{} {}", step.target.event.unwrap(), step.target.id.name);
            assert_eq!(Vec::from_iter(due.iter().map(spell)).join(", "), expected, "{stage:?}");
        }
    }
}
