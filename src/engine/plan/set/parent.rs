//! Reads a set's parent Secret, and plans what becomes of it.

use std::collections::HashSet;

use cluster::{ApiError, Cluster, Validation};
use serde_json::Value;

use super::apply_set;
use super::apply_set::{ApplySet, ParentState};
use crate::engine::failure::{Code, Failure};
use crate::engine::plan::{DryRuns, Options, Plan, SetPlan, Step, TaskScope};
use crate::engine::state::State;

/// Reads the parent of the task's set. Returns `None` if the task has no set.
///
/// A chart, or an application that the role `manifests` deploys, often has a Secret with the set's name. The parent
/// then takes another name.
pub async fn read_set(
    cluster: &Cluster<'_>,
    options: &Options,
    has_chart: bool,
    steps: &[Step],
) -> Result<Option<SetPlan>, Failure> {
    let Some((name, namespace)) = options.apply_set.as_ref().zip(options.namespace.as_ref()) else {
        return Ok(None);
    };
    let plain = read_set_named(cluster, options, name, namespace, steps).await;
    let may_rename = has_chart || options.application.is_some();
    let is_unsettled = match &plain {
        Ok(plan) => plan.parent.is_none(),
        Err(failure) => failure.code == Code::Invalid,
    };
    let needs_no_chart = options.state == State::Absent || options.is_going_back;
    if !(may_rename || needs_no_chart) || !is_unsettled {
        return plain.map(Some);
    }
    // If a parent exists under the first name, do not switch names: its members carry the id of that name.
    let first = ApplySet::new(name, namespace)?;
    if plain.is_err()
        && read_set_named(cluster, options, name, namespace, &[])
            .await
            .is_ok_and(|plan| plan.parent.is_some())
    {
        return plain.map(Some);
    }
    let other = read_set_named(cluster, options, &first.other_name(), namespace, steps).await;
    if !may_rename {
        // Such a task may name a chart's set without giving the chart, so use the other name if that parent exists.
        return other.ok().filter(|other| other.parent.is_some()).map_or(plain, Ok).map(Some);
    }
    let other = other?;
    Ok(Some(plain.ok().filter(|_| other.parent.is_none()).unwrap_or(other)))
}

async fn read_set_named(
    cluster: &Cluster<'_>,
    options: &Options,
    name: &str,
    namespace: &str,
    steps: &[Step],
) -> Result<SetPlan, Failure> {
    let set = ApplySet::new(name, namespace)?;
    let parent_id = set.parent_id();
    let namesake = steps.iter().find(|step| step.target.id == parent_id);
    if let Some(source) = namesake.and_then(|step| step.target.source.as_ref()) {
        let message = format!(
            "{parent_id} ({source}) has the name under which the set is recorded. Choose another apply_set."
        );
        return Err(Failure::new(Code::Invalid, message));
    }
    let parent = cluster.fetch(set.collection(), name).await.map_err(|error| set.failure("read", error))?;
    let found = parent.as_ref().map(|parent| set.read(&parent.object)).transpose()?.unwrap_or_default();
    let manager = options.naming.manager(None);
    Ok(SetPlan { set, parent, found, will_change: false, manager, hooks: HashSet::new() })
}

/// Finds the parent of a set under either of its names. `None` if there is no such set.
pub async fn find(
    cluster: &Cluster<'_>,
    name: &str,
    namespace: &str,
) -> Result<Option<(ApplySet, Value)>, Failure> {
    let first = ApplySet::new(name, namespace)?;
    for set in [Some(first.clone()), ApplySet::new(&first.other_name(), namespace).ok()].into_iter().flatten()
    {
        let found =
            cluster.get(set.collection(), &set.name).await.map_err(|error| set.failure("read", error))?;
        if let Some(parent) = found.map(|reply| reply.body).filter(|parent| set.is_parent(parent)) {
            return Ok(Some((set, parent)));
        }
    }
    Ok(None)
}

/// Works out whether the parent's kinds and namespaces will change. Under `DryRuns::All`, it also dry-runs a write to
/// the parent if the run will need one, as it does for the lock.
pub async fn plan_parent(
    cluster: &Cluster<'_>,
    scope: TaskScope<'_>,
    whole: &Plan,
    dry_runs: DryRuns,
) -> Result<Option<SetPlan>, Failure> {
    let Some(plan @ SetPlan { set, found, parent, .. }) = scope.set else { return Ok(None) };
    let options = scope.options;
    let staying = set.extent_of(whole.steps.iter().filter(|step| apply_set::stays_a_member(step)));
    let is_removal = options.state == State::Absent;
    let extent = if options.prune || is_removal { staying } else { found.extent.with(&staying) };
    let will_change =
        if is_removal { parent.is_some() && extent.kinds.is_empty() } else { extent != found.extent };
    let is_locked = whole.writes() && (parent.is_some() || !is_removal);
    if (will_change || is_locked) && dry_runs == DryRuns::All {
        let is_deleted = is_removal && will_change;
        let tried = if is_deleted {
            cluster.dry_run_delete(set.collection(), &set.name, &Default::default()).await
        } else {
            let write = set.write(&ParentState { extent, ..found.clone() });
            cluster.dry_run(write.request(set.collection(), Validation::Strict)).await.map(drop)
        };
        // "Not found" is no failure, since the parent's Namespace may not have been created yet.
        let is_hopeless = |error: &ApiError| !error.is_not_found();
        if let Some(error) = tried.err().filter(is_hopeless) {
            return Err(set.failure(if is_deleted { "deleted" } else { "written" }, error));
        }
    }
    Ok(Some(SetPlan { will_change, ..plan.clone() }))
}
