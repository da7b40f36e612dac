//! Plans steps again while the plan is being executed. Execution has no other way to ask for a new decision.

use std::rc::Rc;

use cluster::object::Id;
use cluster::{Cluster, ResourceType};

use super::declare::Declarer;
use super::declare::autoscalers::Autoscalers;
use super::declare::restart::ConfigDigests;
use super::dry_run::DryRunner;
use super::removal::Removals;
use super::resolve::Resolver;
use super::update::Updates;
use super::{
    Change, DryRuns, Goal, Options, SetPlan, Skip, Step, TaskScope, TransientRetry, approval, observe,
    role_stages,
};
use crate::engine::failure::Failure;
use crate::engine::release::Release;

/// Plans steps again, using what the first plan found out about the task as a whole.
pub struct Replanner<'a> {
    pub(super) cluster: &'a Cluster<'a>,
    pub(super) options: &'a Options,
    pub(super) retry: &'a TransientRetry<'a>,
    pub(super) release: Option<Release>,
    pub(super) set: Option<SetPlan>,
    pub(super) autoscalers: Autoscalers,
    pub(super) configs: ConfigDigests,
}

impl Replanner<'_> {
    /// Reads the steps' objects again, and returns the steps with new decisions.
    pub async fn revise(&self, steps: &[Rc<Step>], dry_runs: DryRuns) -> Vec<Step> {
        let mut revised: Vec<Step> = steps.iter().map(|step| step.reopened()).collect();
        observe::read_all(self.cluster, revised.iter_mut().collect(), self.options.continue_on_error).await;
        for (step, earlier) in revised.iter_mut().zip(steps) {
            if step.is_open() && step.target.goal != Goal::Present {
                self.removals().revise(step, earlier).await;
            }
        }
        // Only a dry run tells whether a write stays within what was approved.
        let dry_runs = match dry_runs {
            DryRuns::None if self.options.is_approved => DryRuns::Updates,
            other => other,
        };
        self.updates().decide_all(revised.iter_mut().collect(), dry_runs).await;
        revised.iter_mut().for_each(approval::hold);
        revised
    }

    /// Decides again what is pruned. It takes and returns all steps, because an object that stays can prevent the
    /// deletion of another, such as its Namespace.
    pub async fn revise_pruning(&self, steps: &[Rc<Step>]) -> Result<Vec<Step>, Failure> {
        let reopen = |step: &Rc<Step>| match (step.target.goal, &step.change) {
            (_, Change::Skip(Skip::UntilPruneStage | Skip::NotInThisStage)) => Step::clone(step),
            (Goal::Pruned, _) if !(role_stages::defers_pruning(self.options) && step.target.joins_set()) => {
                step.reopened()
            }
            _ => Step::clone(step),
        };
        let mut revised: Vec<Step> = steps.iter().map(reopen).collect();
        self.removals().decide_all(&mut revised, DryRuns::None).await?;
        Ok(revised)
    }

    /// Returns the step adapted to `resource`, for a kind that the cluster has just begun to serve.
    pub fn with_kind(&self, step: &Step, resource: Rc<ResourceType>) -> Step {
        self.resolver().with_kind(step, resource)
    }

    /// Notes that this ConfigMap or Secret was not written, so workloads that are planned later do not restart for it.
    pub fn note_unwritten_config(&self, id: &Id) {
        self.configs.forget(id);
    }

    /// Whether the planned content of a ConfigMap or Secret that the step's Pods read has changed since the step was
    /// decided.
    pub fn has_outdated_config(&self, step: &Step) -> bool {
        step.declaration.configs != self.configs.read_by(&step.target)
    }

    pub(super) fn scope(&self) -> TaskScope<'_> {
        TaskScope { options: self.options, set: self.set.as_ref(), release: self.release.as_ref() }
    }

    pub(super) fn resolver(&self) -> Resolver<'_> {
        Resolver { cluster: self.cluster, options: self.options, release: self.release.as_ref() }
    }

    pub(super) fn removals(&self) -> Removals<'_> {
        Removals { cluster: self.cluster, scope: self.scope() }
    }

    pub(super) fn updates(&self) -> Updates<'_> {
        let (cluster, scope) = (self.cluster, self.scope());
        Updates {
            cluster,
            scope,
            declarer: Declarer { cluster, scope, autoscalers: &self.autoscalers, configs: &self.configs },
            dry_runner: DryRunner::new(cluster, &self.options.writing),
            retry: self.retry,
        }
    }
}
