//! Plans Helm hooks: which ones run, where they go among the steps, and what happens to one that already exists.

use std::rc::Rc;

use cluster::object;
use cluster::object::compare::content;
use cluster::object::conventions::helm;
use cluster::object::conventions::helm::{Event, Hook, Operation};
use cluster::object::{Object, Prerequisite, readiness};
use serde_json::Value;

use super::owed_hooks;
use crate::engine::failure::{Code, Failure};
use crate::engine::manifest::release::ReleaseStage;
use crate::engine::manifest::{Document, Part};
use crate::engine::plan::dry_run::DryRunner;
use crate::engine::plan::field_manager::manager;
use crate::engine::plan::removal::deletion_checks;
use crate::engine::plan::removal::deletion_checks::{Objection, Reason};
use crate::engine::plan::update::first_write::first_write;
use crate::engine::plan::update::{Updates, recreate, runs};
use crate::engine::plan::{
    Change, DryRuns, Goal, OwedHooks, Plan, ReleasePlan, Skip, Step, TaskScope, order,
};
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
            format!("it is passed over, as a Helm hook for '{events}'. To apply it, remove helm.sh/hook");
        step.skip(Skip::NotApplicable, warning);
    }
}

/// What the choice of hooks depends on.
#[derive(Clone, Copy)]
struct Situation {
    is_removal: bool,
    stage: Option<ReleaseStage>,
    /// The application exists in the cluster, whatever our record of the release says.
    exists: bool,
    has_changes: bool,
}

struct Agenda {
    operation: Operation,
    runs_pre: bool,
    runs_post: bool,
    /// The pre-install hooks have already succeeded once, so only those that are also pre-upgrade hooks run again.
    resumes_install: bool,
}

impl Situation {
    fn agenda(self) -> Agenda {
        let Self { is_removal, stage, exists, has_changes } = self;
        let (operation, runs_pre, runs_post) = match stage {
            Some(ReleaseStage::Removing) if is_removal => (Operation::Delete, false, true),
            Some(_) if is_removal => (Operation::Delete, true, true),
            None if is_removal => (Operation::Delete, has_changes, has_changes),
            Some(ReleaseStage::Installing) => (Operation::Install, has_changes, true),
            Some(ReleaseStage::Upgrading) => (Operation::Upgrade, has_changes, true),
            Some(ReleaseStage::Installed) => (Operation::Upgrade, has_changes, has_changes),
            _ if exists => (Operation::Upgrade, has_changes, has_changes),
            _ => (Operation::Install, has_changes, has_changes),
        };
        Agenda {
            operation,
            runs_pre,
            runs_post,
            resumes_install: stage == Some(ReleaseStage::Installing) && !is_removal,
        }
    }
}

impl Agenda {
    /// Returns one step for each event at which a hook must run, in Helm's order.
    fn due(&self, hooks: &[Step]) -> Vec<Step> {
        let mut due = Vec::new();
        for step in hooks.iter().filter(|step| !matches!(step.change, Change::Skip(_))) {
            let has =
                |event| step.target.rules.hook.as_ref().is_some_and(|hook| hook.events.contains(&event));
            let runs_pre = self.runs_pre && (!self.resumes_install || has(Event::Pre(Operation::Upgrade)));
            let moments =
                [(Event::Pre(self.operation), runs_pre), (Event::Post(self.operation), self.runs_post)];
            for (event, _) in moments.into_iter().filter(|(event, runs)| *runs && has(*event)) {
                let mut step = step.clone();
                step.edit_target().event = Some(event);
                due.push(step);
            }
        }
        due.sort_by_cached_key(|step| {
            let target = &step.target;
            (
                target.rules.hook.as_ref().map(|hook| hook.weight),
                target.id.name.clone(),
                target.id.kind.clone(),
            )
        });
        due
    }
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
        _ if step.target.part == Part::HelmRecord => false,
        (Change::Unchanged | Change::Adopt(_) | Change::Skip(_) | Change::LeaveSet(_), _) => false,
        (Change::Update(_), Some((before, after))) => unmarked(&before.object) != unmarked(after),
        _ => true,
    }
}

/// Infers the stage of a task without a chart, which keeps no release record. A failed post hook that still exists is
/// the only sign of an unfinished install or upgrade.
fn stage_by_failure(hooks: &[Step]) -> Option<ReleaseStage> {
    let has_failed = |object: &Value| runs::has_failed(object) || object["status"]["phase"] == "Failed";
    let failed = hooks.iter().filter(|step| step.live().is_some_and(|live| has_failed(&live.object)));
    let events: Vec<&Event> =
        failed.flat_map(|step| &step.target.rules.hook).flat_map(|hook| &hook.events).collect();
    [(Operation::Upgrade, ReleaseStage::Upgrading), (Operation::Install, ReleaseStage::Installing)]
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
    let mut situation = situation(scope, &plan.steps);
    let note = match scope.release {
        None => owed_hooks::read(updates.cluster, scope, &hooks).await?,
        Some(_) => None,
    };
    if let Some(OwedHooks { stage, .. }) = &note {
        // A note does not count for an application that has since been removed, or installed again.
        let is_current = if situation.is_removal { !situation.has_changes } else { situation.exists };
        situation.stage = stage.filter(|_| is_current);
    }
    if scope.release.is_none() && situation.stage.is_none() && !situation.has_changes && !situation.is_removal
    {
        observe(updates, hooks.iter_mut().collect()).await;
        situation.stage = stage_by_failure(&hooks);
    }
    let agenda = situation.agenda();
    let mut due = agenda.due(&hooks);
    if !situation.has_changes && !situation.is_removal {
        plan.warnings.extend(outdated_config(updates, &mut hooks, agenda.operation).await);
    }
    observe(updates, due.iter_mut().collect()).await;
    updates.decide_all(due.iter_mut().collect(), dry_runs).await;

    let owes_hooks = due.iter().any(|step| matches!(step.target.event, Some(Event::Post(_))));
    plan.release = scope.release.map(|release| {
        let under_way = match agenda.operation {
            Operation::Install => Some(ReleaseStage::Installing),
            Operation::Upgrade if owes_hooks => Some(ReleaseStage::Upgrading),
            Operation::Delete => release.stage.and(Some(ReleaseStage::Removing)),
            _ => release.stage,
        };
        let at_last = (!situation.is_removal).then_some(ReleaseStage::Installed);
        ReleasePlan { release: Rc::new(release.clone()), under_way, at_last }
    });
    let stage = owes_hooks.then_some(match agenda.operation {
        Operation::Install => ReleaseStage::Installing,
        Operation::Upgrade => ReleaseStage::Upgrading,
        Operation::Delete => ReleaseStage::Removing,
    });
    plan.owed_hooks = note.filter(|note| owes_hooks || note.is_noted).map(|note| OwedHooks { stage, ..note });
    order::around_hooks(&mut plan.steps, due, scope.release);
    Ok(())
}

async fn observe(updates: &Updates<'_>, hooks: Vec<&mut Step>) {
    crate::engine::plan::observe::read_all(updates.cluster, hooks, updates.scope.options.continue_on_error)
        .await;
}

/// Returns a warning for each hook ConfigMap or Secret whose data differs from its document. Such a difference does not
/// trigger hooks, but a new password, say, must not be ignored silently.
async fn outdated_config(updates: &Updates<'_>, hooks: &mut [Step], operation: Operation) -> Vec<String> {
    let is_config = |step: &&mut Step| {
        matches!(&*step.target.id.group_kind(), "ConfigMap" | "Secret")
            && step
                .target
                .rules
                .hook
                .as_ref()
                .is_some_and(|hook| hook.serves(operation) && !hook.goes_after_success)
    };
    observe(updates, hooks.iter_mut().filter(is_config).collect()).await;
    let is_outdated =
        |step: &&mut Step| step.live().is_some_and(|live| live.object["data"] != step.target.object["data"]);
    let warning = |step: &mut Step| {
        format!(
            "{} differs from its document, but is a hook, and runs only with another change.",
            step.target.id
        )
    };
    hooks.iter_mut().filter(is_config).filter(is_outdated).map(warning).collect()
}

fn situation(scope: TaskScope<'_>, steps: &[Step]) -> Situation {
    let (is_removal, has_changes) = (scope.options.state == State::Absent, steps.iter().any(is_a_change));
    let mut existing = steps.iter().filter(|step| step.live().is_some()).map(|step| &step.target);
    let Some(release) = scope.release else {
        let exists = existing.any(|target| Prerequisite::provided_by(&target.object).is_none());
        return Situation { is_removal, stage: None, exists, has_changes };
    };
    let has_workload =
        existing.any(|target| target.part == Part::Chart && readiness::is_main_kind(&target.object));
    let exists = release.is_installed_by_helm() || has_workload;
    // A first install is a change, even of a chart that has only hooks.
    let is_first = !is_removal && !exists && release.stage.is_none();
    Situation { is_removal, stage: release.stage, exists, has_changes: has_changes || is_first }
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
        use ReleaseStage::*;
        for (is_removal, stage, exists, has_changes, expected) in [
            (false, None, false, true, "pre-install migrate, pre-install seed, post-install tell"),
            (false, None, true, true, "pre-upgrade migrate, post-upgrade tell"),
            (false, None, true, false, ""),
            (false, Some(Installed), true, false, ""),
            (false, Some(Installed), false, true, "pre-upgrade migrate, post-upgrade tell"),
            (false, Some(Installing), true, false, "post-install tell"),
            (false, Some(Installing), true, true, "pre-install migrate, post-install tell"),
            (false, Some(Upgrading), true, false, "post-upgrade tell"),
            (true, Some(Installed), true, true, "pre-delete drain, post-delete drain"),
            (true, Some(Removing), false, false, "post-delete drain"),
            (true, None, false, false, ""),
        ] {
            let due = Situation { is_removal, stage, exists, has_changes }.agenda().due(&hooks());
            let spell = |step: &Step| format!("{} {}", step.target.event.unwrap(), step.target.id.name);
            assert_eq!(Vec::from_iter(due.iter().map(spell)).join(", "), expected, "{stage:?}");
        }
    }
}
