//! Makes a [`Plan`] from the task's documents and the live objects in the cluster.
//!
//! Planning only reads and sends dry runs. It is given no handle that can change the cluster.

mod approval;
mod declare;
mod dry_run;
pub mod field_manager;
pub mod helm;
mod namespace;
mod observe;
mod options;
pub mod order;
mod predecessors;
mod preflight;
pub mod removal;
mod replan;
pub mod resolve;
pub mod role_stages;
mod scope;
pub mod set;
mod step;
mod transient;
mod unjudged;
pub mod update;

use std::collections::HashSet;
use std::rc::Rc;

use cluster::Cluster;
use cluster::object::compare::content;
use cluster::object::{Id, Object};
use declare::autoscalers;
pub use dry_run::DryRunner;
use futures::{FutureExt, StreamExt, stream};
use helm::{hooks, leftovers, ownership};
pub use options::*;
use order::{pending, port_conflicts};
pub use replan::Replanner;
use scope::TaskScope;
use set::{going_back, members, parent};
pub use step::*;
pub use transient::{TransientRetry, is_webhook_down};
use update::{backup, first_write};

use crate::engine::failure::{Failure, Stage};
use crate::engine::manifest::Document;
use crate::engine::release::Release;

/// The most reads and dry runs that are in flight at once.
const READS_AT_ONCE: usize = 16;

/// Which changes are checked with a server-side dry run.
#[derive(Clone, Copy, PartialEq)]
pub enum DryRuns {
    None,
    /// Only writes to existing objects, where a dry run may be the only way to tell whether anything changes.
    Updates,
    All,
}

/// Returns the plan, and a [`Replanner`] that can plan its steps again during execution. `release` is the Helm release
/// of the task's chart, if it has one.
pub async fn plan<'a>(
    cluster: &'a Cluster<'a>,
    options: &'a Options,
    retry: &'a TransientRetry<'a>,
    documents: Vec<Document>,
    release: Option<Release>,
) -> (Plan, Replanner<'a>) {
    let mut known = Replanner {
        cluster,
        options,
        retry,
        release,
        set: None,
        autoscalers: Default::default(),
        configs: Default::default(),
    };
    let mut plan = Plan::default();
    plan.failure = fill(&mut plan, &mut known, documents).await.err();
    plan.is_stopped = plan.failure.is_some()
        || must_stop(&plan.steps, options)
        || options.preflight && has_failed(&plan.steps);
    (plan, known)
}

async fn fill(
    plan: &mut Plan,
    known: &mut Replanner<'_>,
    mut documents: Vec<Document>,
) -> Result<(), Failure> {
    let options = known.options;
    documents.splice(..0, namespace::to_create(known.cluster, options, &documents).await?);
    let mut hooks = known.resolver().resolve(plan, documents).await?;
    if must_stop(&plan.steps, options) {
        return Ok(());
    }
    let hook_ids = hooks.iter().map(|hook| hook.target.id.clone()).collect();
    read_declared(plan, known, &hook_ids).await?;
    if must_stop(&plan.steps, options) {
        return Ok(());
    }
    let leaving = members::leaving_members(known.cluster, known.scope(), &plan.steps).await?;
    // The removal of a part makes the checks of a member, and leaves the set and its other members as they are.
    let is_partial = members::removes_only_a_part(options, &plan.steps, &leaving);
    if !is_partial {
        plan.steps.extend(leaving);
    }
    if role_stages::only_prunes(options) {
        role_stages::keep_only_pruning(&mut plan.steps, options);
        hooks.clear();
    } else if let Some(release) = &known.release {
        let leftovers = leftovers::find(known.cluster, options, release, &hook_ids, plan).await?;
        let release = Rc::new(release.clone());
        plan.release =
            Some(ReleasePlan { release, owes_pre_hooks: false, owes_post_hooks: false, leftovers });
    }

    let is_thorough = options.check_mode || options.preflight || options.is_approved;
    let dry_runs = if is_thorough { DryRuns::All } else { DryRuns::Updates };
    decide(plan, known, hooks, dry_runs).await?;
    arrange(&mut plan.steps, known.scope());
    prepare_for_review(plan, known.cluster, options).await?;
    if role_stages::defers_pruning(options) {
        role_stages::defer_pruning(plan);
    }
    if !is_partial {
        plan.set = parent::plan_parent(known.cluster, known.scope(), plan, dry_runs).await?;
    }
    Ok(())
}

/// Reads the set's parent, and the objects that the documents name.
async fn read_declared(
    plan: &mut Plan,
    known: &mut Replanner<'_>,
    hooks: &HashSet<Id>,
) -> Result<(), Failure> {
    let set = parent::read_set(known.cluster, known.options, known.release.is_some(), &plan.steps).await?;
    known.set = set.map(|set| SetPlan { hooks: hooks.clone(), ..set });
    observe::read_all(known.cluster, plan.steps.iter_mut().collect(), known.options.continue_on_error).await;
    if let Err(error) = known.cluster.check_contact() {
        let unread =
            plan.steps.iter_mut().filter(|step| matches!(step.change, Change::Failed(Stage::Reading, _)));
        unread.for_each(|step| step.change = Change::Deferred);
        return Err(error.into());
    }
    ownership::refuse_what_others_hold(known.scope(), hooks, &mut plan.steps);
    ownership::skip_bygone(known.scope(), &mut plan.steps);
    plan.steps.iter_mut().for_each(declare::valueless::refuse_emptying);
    backup::find_all(known.cluster, known.scope(), &mut plan.steps).await?;
    if known.options.is_going_back {
        plan.steps.iter_mut().for_each(going_back::pass_over);
    }
    Ok(())
}

/// Decides the change of each step. Removals come first, because an autoscaler that is pruned no longer controls its
/// workload. Hooks come last, because whether they run depends on all other changes.
async fn decide(
    plan: &mut Plan,
    known: &mut Replanner<'_>,
    hooks: Vec<Step>,
    dry_runs: DryRuns,
) -> Result<(), Failure> {
    known.removals().decide_all(&mut plan.steps, dry_runs).await?;
    known.autoscalers = autoscalers::Autoscalers::among(&plan.steps);
    let updates = known.updates();
    updates.decide_all(plan.steps.iter_mut().collect(), dry_runs).await;
    port_conflicts::fail_services(&mut plan.steps);
    hooks::schedule_hooks(&updates, plan, hooks, dry_runs).await
}

/// Orders the steps, and defers those that an earlier step may make possible.
fn arrange(steps: &mut [Step], scope: TaskScope<'_>) {
    pending::excuse(steps, scope.options.check_mode);
    order::arrange(steps, scope.options);
    for step in steps.iter_mut().filter(|step| step.is_open()) {
        guess(scope, step);
    }
}

/// Adds what check mode, `preflight`, `approve` and a diff need.
async fn prepare_for_review(
    plan: &mut Plan,
    cluster: &Cluster<'_>,
    options: &Options,
) -> Result<(), Failure> {
    if options.check_mode || options.preflight {
        unjudged::check(cluster, options, &mut plan.steps).await;
    }
    if options.preflight {
        preflight::preflight(cluster, plan).await?;
        plan.steps.iter_mut().for_each(fail_if_refused);
    }
    if options.is_approved {
        plan.steps.iter_mut().for_each(approval::note);
    }
    if options.is_approved || options.diff {
        predecessors::find_predecessors(cluster, &mut plan.steps).await;
    }
    Ok(())
}

/// Predicts the result of a deferred step locally, since the server cannot dry-run it yet.
fn guess(scope: TaskScope<'_>, step: &mut Step) {
    step.prediction.is_guess = true;
    if step.target.goal == Goal::Present {
        let staying = step.live().filter(|live| !live.object.is_terminating());
        let mut object = staying.map(|live| serde_json::Value::clone(&live.object)).unwrap_or_default();
        content::merge(&mut object, &first_write::first_write(scope, step).body);
        step.prediction.object = Some(Rc::new(object));
    }
}

fn must_stop(steps: &[Step], options: &Options) -> bool {
    has_failed(steps) && !options.continue_on_error
}

fn has_failed(steps: &[Step]) -> bool {
    steps.iter().any(|step| matches!(step.change, Change::Failed(..)))
}

fn fail_if_refused(step: &mut Step) {
    if let Change::Refused(failure) = &step.change {
        step.change = Change::Failed(Stage::Preflight, failure.clone());
    }
}

/// Does `work` on each item in order, with up to `limit` in progress.
async fn each<T>(items: impl IntoIterator<Item = T>, limit: usize, work: impl AsyncFn(T)) {
    stream::iter(items).for_each_concurrent(limit, |item| work(item).boxed_local()).await;
}
