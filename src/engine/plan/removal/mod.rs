//! Decides what happens to each resource that is to be removed, under `state: absent` or because it has left its set.

pub mod config_in_use;
pub mod contents;
pub mod deletion_checks;
pub mod leave_set;
mod spared_secrets;

use std::rc::Rc;

use cluster::object::{Live, Object, Prerequisite};
use cluster::{Cluster, Validation, Verb, WriteRequest};
use deletion_checks::{Evidence, Objection, Permit, Reason};
use leave_set::Removes;

use super::helm::ownership;
use super::set::membership;
use super::{Change, DryRuns, Goal, Observed, READS_AT_ONCE, SetPlan, Skip, Step, TaskScope, approval, each};
use crate::engine::failure::{Code, Failure, Stage};
use crate::engine::manifest::Part;
use crate::engine::state::State;

pub struct Removals<'a> {
    pub cluster: &'a Cluster<'a>,
    pub scope: TaskScope<'a>,
}

impl Removals<'_> {
    /// Decides every undecided step whose goal is `Absent` or `Pruned`.
    pub async fn decide_all(&self, steps: &mut [Step], dry_runs: DryRuns) -> Result<(), Failure> {
        let in_use = config_in_use::find(self.cluster, self.scope.options, steps).await?;
        let hashed = spared_secrets::hashed_secrets(steps);
        let is_due = |step: &&mut Step| step.is_open() && step.target.goal != Goal::Present;
        each(steps.iter_mut().filter(is_due), READS_AT_ONCE, async |step| {
            if in_use.contains(&step.target.id) {
                step.change = Change::Skip(Skip::InUse);
            } else if let Some(why) = spared_secrets::reason_to_stay(self.scope.options, step, &hashed) {
                step.skip(Skip::Postponed, format!("it is not pruned, since {why}"));
            } else {
                self.decide(step).await;
            }
        })
        .await;
        config_in_use::spare_what_is_named(steps);
        for index in 0..steps.len() {
            self.spare_container(steps, index).await?;
        }
        self.check_reading(steps)?;
        steps.iter_mut().filter(|step| step.target.goal != Goal::Present).for_each(approval::hold);
        if dry_runs == DryRuns::All {
            each(steps.iter_mut(), READS_AT_ONCE, async |step| self.try_deletion(step).await).await;
        }
        Ok(())
    }

    /// Decides a removal again during execution, such as after a conflict. `earlier` is the step as it was last
    /// decided.
    pub async fn revise(&self, step: &mut Step, earlier: &Step) {
        let is_found = step.target.source.is_none();
        match step.live().cloned().zip(earlier.live()).filter(|_| is_found) {
            Some((now, then)) if now.object.uid() != then.object.uid() => {
                step.skip(
                    Skip::NotOurs(Objection::Replaced),
                    format!("it is not deleted, since {}", Objection::Replaced),
                );
            }
            Some((now, then))
                if step.target.goal == Goal::Pruned && is_declared_anew(then, &now, &step.target.manager) =>
            {
                step.skip(
                    Skip::Postponed,
                    "it is not pruned, since another run of the set has just written it",
                );
            }
            _ => self.decide(step).await,
        }
    }

    async fn decide(&self, step: &mut Step) {
        let options = self.scope.options;
        let hurries =
            options.deletion.delete_options.as_ref().is_some_and(|how| how.grace_period_seconds.is_some());
        step.change = match (step.observed.clone(), self.scope.set) {
            (Observed::Absent, _) => Change::Unchanged,
            (Observed::Hidden(_), None) if options.label_selectors.is_empty() && !self.is_guarded(step) => {
                Change::Delete(Permit::by_name(&options.deletion, None))
            }
            (Observed::Hidden(forbidden), _) => Change::Failed(Stage::Reading, forbidden.into()),
            (Observed::Present(live), _) if !options.selects(&live.object) => {
                Change::Skip(Skip::NotApplicable)
            }
            (Observed::Present(live), _) if live.object.is_terminating() && !hurries => {
                step.warnings.extend(
                    (!step.target.rules.wait.unwrap_or(options.wait))
                        .then(|| "it is being deleted already, and is not gone yet".into()),
                );
                Change::Unchanged
            }
            (Observed::Present(live), _)
                if let Some(change) = ownership::leave_chart(self.scope, step, &live) =>
            {
                change
            }
            (Observed::Present(live), None) if self.is_guarded(step) => {
                let reason = Reason::Named { declared: &step.target.object.clone() };
                delete_unless_refused(step, deletion_checks::permit(&live, reason, &options.deletion))
            }
            (Observed::Present(live), None) if options.is_approved => {
                Change::Delete(Permit::by_name(&options.deletion, None).only_for(&live))
            }
            (Observed::Present(live), None) => Change::Delete(Permit::by_name(
                &options.deletion,
                step.target.source.is_none().then_some(&*live),
            )),
            (Observed::Present(live), Some(plan)) => self.leave_set(step, &live, plan, None).await,
        };
        // In a dry run, the application that takes the object has left no mark on it yet.
        let would_go = matches!(step.change, Change::Delete(_) | Change::Refused(_));
        if let Some(live) = step.live().cloned().filter(|live| would_go && options.is_claimed(live)) {
            step.change = match self.scope.set {
                Some(plan) => self.leave_set(step, &live, plan, Some(Objection::Moves)).await,
                None => delete_unless_refused(step, Err(Objection::Moves)),
            };
        }
    }

    /// Whether keep marks and `allow_delete` apply. Only a plain `state: absent` deletes whatever it names.
    fn is_guarded(&self, step: &Step) -> bool {
        let options = self.scope.options;
        options.apply_set.is_some() || options.application.is_some() || step.target.part != Part::Own
    }

    /// Refuses to prune while a file that may declare the members was not read.
    fn check_reading(&self, steps: &[Step]) -> Result<(), Failure> {
        let options = self.scope.options;
        let is_pruned = |step: &&Step| {
            step.target.goal == Goal::Pruned && matches!(step.change, Change::Delete(_) | Change::LeaveSet(_))
        };
        let Some((file, step)) = options.unread.first().zip(steps.iter().find(is_pruned)) else {
            return Ok(());
        };
        if options.state == State::Absent {
            return Ok(());
        }
        let message = format!(
            "Nothing was written: {} would be pruned, and {file} was not read. If that file is no manifest of this \
             task, move it away, or start its name with '_'",
            step.target.id
        );
        Err(Failure::new(Code::DeletionRefused, message))
    }

    /// Decides whether an object of a set is deleted, or leaves the set and stays in the cluster. The caller can pass
    /// an `objection` that the object alone does not show.
    async fn leave_set(
        &self,
        step: &mut Step,
        live: &Live,
        plan: &SetPlan,
        objection: Option<Objection>,
    ) -> Change {
        let SetPlan { set, parent, .. } = plan;
        let (target, managers) = (step.target.clone(), live.managers());
        let manager = &membership::manager(set, &target.manager, Some(live), &managers);
        let declared = target.source.as_ref().map(|_| &*target.object);
        let reason = Reason::LeavesSet { set, parent: parent.as_deref(), manager, declared };
        let objection = match objection
            .map_or_else(|| deletion_checks::permit(live, reason, &self.scope.options.deletion), Err)
        {
            Ok(permit) => return Change::Delete(permit),
            Err(objection) => objection,
        };
        if let Objection::Guarded(_) = objection {
            return refusal_to_delete(&objection);
        }
        if !membership::is_member(set, live, &managers, manager) {
            step.warnings
                .push(format!("it is not deleted, since it is not a member of the set, and {objection}"));
            return Change::Skip(Skip::NotOurs(objection));
        }
        step.warnings.push(format!("it is taken out of the set and not deleted, since {objection}"));
        let evidence = Evidence::new(live, manager, None);
        let removes = leave_set::what_goes(live, &evidence, &objection);
        let mut released = leave_set::released(live, &evidence, set, removes);
        if removes != Removes::Nothing
            && let Err(refusal) = self.try_release(step, live, &released, manager).await
            && refusal.http_status() != Some(409)
        {
            step.warnings
                .push(format!("the template's fields stay, as it cannot do without them: {refusal}"));
            released = leave_set::released(live, &evidence, set, Removes::Nothing);
        }
        step.prediction.object = Some(released.object.clone());
        Change::LeaveSet(Rc::new(released))
    }

    async fn try_release(
        &self,
        step: &Step,
        live: &Live,
        released: &Live,
        manager: &str,
    ) -> Result<(), Failure> {
        let (collection, name) = (step.target.collection()?, &step.target.id.name);
        let (verb, body) = (Verb::JsonPatch, &live.patch_to(released));
        self.cluster
            .dry_run(WriteRequest { collection, name, verb, body, manager, validation: Validation::Strict })
            .await?;
        Ok(())
    }

    async fn try_deletion(&self, step: &mut Step) {
        let (Change::Delete(permit), Ok(collection)) = (&step.change, step.target.collection()) else {
            return;
        };
        // Drop the `resourceVersion` that planning added. In a plain deletion it is the user's, so the dry run tests
        // it.
        let permit = if self.is_guarded(step) || self.scope.options.is_approved {
            permit.without_version()
        } else {
            permit.clone()
        };
        match self.cluster.dry_run_delete(collection, &step.target.id.name, permit.options()).await {
            Err(error) if error.is_not_found() => {
                (step.observed, step.change) = (Observed::Absent, Change::Unchanged)
            }
            Err(error) => step.change = Change::Refused(error.into()),
            Ok(()) => {}
        }
    }

    /// Prevents the deletion of a Namespace or CRD while an object in it has to stay.
    async fn spare_container(&self, steps: &mut [Step], index: usize) -> Result<(), Failure> {
        let Some(live) = steps[index].live().cloned().filter(|_| self.is_guarded(&steps[index])) else {
            return Ok(());
        };
        let set = self.scope.apply_set();
        let (Change::Delete(_), Some(container)) =
            (&steps[index].change, Prerequisite::provided_by(&live.object))
        else {
            return Ok(());
        };
        let stays = |step: &&Step| {
            step.target.goal == Goal::Present || !matches!(step.change, Change::Delete(_) | Change::Unchanged)
        };
        let staying: Vec<&Step> =
            steps.iter().filter(|step| container.is_needed_by(&step.target.object)).filter(stays).collect();
        let holds_record = set.is_some_and(|set| container == Prerequisite::Namespace(set.namespace.clone()))
            && self.scope.options.state != State::Absent;
        if holds_record || staying.iter().any(|step| step.target.goal == Goal::Present) {
            let message =
                "pruning it would delete objects that are still in the set. Put it back into the templates";
            steps[index].change = Change::Refused(Failure::new(Code::DeletionRefused, message));
            return Ok(());
        }
        if let Some(member) =
            staying.iter().find(|step| crate::engine::plan::set::apply_set::stays_a_member(step))
        {
            let objection = Objection::Holds(member.target.id.clone());
            steps[index].skip(Skip::Postponed, format!("it is not deleted yet, since {objection}"));
            return Ok(());
        }
        let held = match staying.first() {
            Some(step) => Some(step.target.id.clone()),
            None => {
                contents::find_inside(self.cluster, &live.object, |inside| {
                    deletion_checks::is_protected(&inside.object, set)
                })
                .await?
            }
        };
        if let Some(objection) = held.map(Objection::Holds) {
            steps[index].change = match self.scope.set {
                Some(plan) => self.leave_set(&mut steps[index], &live, plan, Some(objection)).await,
                None => delete_unless_refused(&mut steps[index], Err(objection)),
            };
        }
        Ok(())
    }
}

/// The change for an object that is in no set, given the outcome of its deletion checks.
pub fn delete_unless_refused(step: &mut Step, checked: Result<Permit, Objection>) -> Change {
    match checked {
        Ok(permit) => Change::Delete(permit),
        Err(objection @ Objection::Guarded(_)) => refusal_to_delete(&objection),
        Err(objection) => {
            step.warnings.push(format!("it is not deleted, since {objection}"));
            Change::Skip(Skip::NotOurs(objection))
        }
    }
}

fn refusal_to_delete(objection: &Objection) -> Change {
    let advice = "or annotate it with k8s-template/keep: \"true\" to let it stay";
    Change::Refused(Failure::new(
        Code::DeletionRefused,
        format!("it is not deleted, since {objection}, {advice}"),
    ))
}

/// Whether the set's own field manager wrote the object between the reads `then` and `now`.
fn is_declared_anew(then: &Live, now: &Live, manager: &str) -> bool {
    let gains =
        cluster::object::ownership::undo::gains(&then.managers(), &now.managers(), &then.object, &now.object);
    gains.iter().any(|entry| crate::engine::plan::field_manager::manager::belongs_to(entry.name(), manager))
}
