//! Decides the order in which steps are executed.

pub mod dependencies;
pub mod pending;
pub mod port_conflicts;

use std::collections::{HashMap, HashSet};

use cluster::object::conventions::helm::{Event, Operation};
use cluster::object::identity::is_built_in;
use cluster::object::kinds::references;
use cluster::object::{Id, Object, Prerequisite, readiness};
use serde_json::Value;

use super::{Change, Goal, Options, Step};
use crate::engine::manifest::Part;
use crate::engine::release::Release;
use crate::engine::state::State;

// The phases of execution, lowest first. With `state: absent`, members that no document names are deleted before the
// declared objects, because those may include the Namespace that holds the ApplySet parent.
pub const BEFORE_HOOKS: u8 = 7;
pub const PRE_HOOKS: u8 = 8;
pub const DECLARED: u8 = 10;
pub const POST_HOOKS: u8 = 12;
/// The phase of the documents that the task adds to a chart.
pub const EXTRAS: u8 = 13;
const AFTER_DECLARED: u8 = 20;

/// Ranks an object for deletion, lowest first. Custom resources are deleted while their operator still runs, and
/// workloads before the objects that they use.
pub fn deletion_rank(id: &Id) -> u8 {
    match id.kind.as_str() {
        _ if !is_built_in(&id.group) => 0,
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" | "APIService" | "Ingress" => 1,
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "CronJob" | "Job" | "Pod" => 2,
        "PersistentVolume" | "CustomResourceDefinition" => 4,
        "Namespace" => 5,
        _ => 3,
    }
}

/// Makes each workload or custom resource follow the earlier Jobs that have the rule `run`. Nothing in its manifest
/// refers to such a Job, but the Job is typically a migration that must come first.
fn follow_migrations(steps: &mut [Step]) {
    let mut jobs = Vec::new();
    for (index, step) in steps.iter_mut().enumerate().filter(|(_, step)| step.target.goal == Goal::Present) {
        if readiness::is_main_kind(&step.target.object) {
            step.follows.extend(&jobs);
        }
        jobs.extend(step.target.rules.run.map(|_| index));
    }
}

/// Inserts the hooks among the steps, and assigns phases. The objects that the hooks need come before them, and the
/// documents that the task adds to a chart come last.
pub fn around_hooks(steps: &mut Vec<Step>, hooks: Vec<Step>, release: Option<&Release>) {
    let (pre, post): (Vec<_>, Vec<_>) =
        hooks.into_iter().partition(|hook| matches!(hook.target.event, Some(Event::Pre(_))));
    let is_own = |step: &Step| step.target.part == Part::Own;
    let of_chart = || steps.iter().chain(&pre).chain(&post).filter(|step| !is_own(step));
    // A chart's Pods may wait for a Secret that the task adds.
    let config: HashSet<Id> = of_chart().flat_map(|step| references::of(&step.target.object)).collect();
    let is_awaited = |step: &Step| is_own(step) && config.contains(&step.target.id);
    let early = pre.iter().chain(steps.iter().filter(|step| is_awaited(step)));
    let mut needed: HashSet<Prerequisite> =
        early.flat_map(|step| Prerequisite::needed_by(&step.target.object)).collect();
    needed.extend(release.map(|release| Prerequisite::Namespace(release.namespace.clone())));
    // If one of the task's own documents stands among the chart's, it was moved there because one of those needs it.
    let end_of_chart = steps.iter().rposition(|step| step.target.part == Part::Chart).unwrap_or_default();

    let declared = steps.iter().take_while(|step| step.target.goal == Goal::Present).count();
    let removals = steps.split_off(declared);
    for (index, step) in steps.iter_mut().enumerate() {
        let is_needed =
            Prerequisite::provided_by(&step.target.object).is_some_and(|what| needed.contains(&what));
        step.phase = match step.target.part {
            _ if is_needed || is_awaited(step) => BEFORE_HOOKS,
            Part::ChartCrds => BEFORE_HOOKS,
            Part::Own if release.is_some() && index >= end_of_chart => EXTRAS,
            _ => DECLARED,
        };
    }
    let is_removal = pre.iter().chain(&post).any(|hook| {
        matches!(hook.target.event, Some(Event::Pre(Operation::Delete) | Event::Post(Operation::Delete)))
    });
    steps.extend(pre.into_iter().map(|hook| Step { phase: PRE_HOOKS, ..hook }));
    let post = post.into_iter().map(|hook| Step { phase: POST_HOOKS, ..hook });
    if is_removal {
        steps.extend(removals.into_iter().chain(post));
    } else {
        steps.extend(post);
        steps.sort_by_key(|step| step.phase);
        steps.extend(removals);
    }
}

/// Marks the custom resources whose finalizer may need a workload or a right that the task deletes too.
fn finalize_first(steps: &mut [Step]) {
    let goes = |step: &Step| step.target.goal != Goal::Present && matches!(step.change, Change::Delete(_));
    let may_be_needed = |id: &Id| {
        matches!(
            &*id.kind,
            "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "Pod" | "ServiceAccount"
        ) || id.group == "rbac.authorization.k8s.io"
    };
    if !steps.iter().any(|step| goes(step) && may_be_needed(&step.target.id)) {
        return;
    }
    for step in steps.iter_mut().filter(|step| step.target.goal != Goal::Present) {
        let Some(live) = step.live().filter(|live| has_custom_finalizer(&live.object)) else { continue };
        step.must_be_gone_first = goes(step) || live.object.is_terminating();
    }
}

/// Whether the object is a custom resource that its controller must clean up after.
pub fn has_custom_finalizer(object: &Value) -> bool {
    !is_built_in(object.group()) && !object.items("/metadata/finalizers").is_empty()
}

/// Gives each removal its phase, and each step the list of steps that it must follow.
pub fn arrange(steps: &mut [Step], options: &Options) {
    finalize_first(steps);
    if options.state == State::Absent {
        steps.sort_by_key(|step| (step.phase != PRE_HOOKS, !step.must_be_gone_first));
    }
    let providers: HashMap<Prerequisite, usize> = (steps.iter().enumerate())
        .filter_map(|(index, step)| Some((Prerequisite::provided_by(&step.target.object)?, index)))
        .collect();
    // Without concurrency, each step already runs after all earlier ones.
    if options.is_concurrent {
        let declared = steps.iter().take_while(|step| step.target.goal == Goal::Present);
        let needed = dependencies::of(&declared.map(|step| &*step.target.object).collect::<Vec<_>>());
        steps.iter_mut().zip(needed).for_each(|(step, needed)| step.follows = needed);
        follow_migrations(steps);
    }
    for index in 0..steps.len() {
        let target = steps[index].target.clone();
        let is_container = Prerequisite::provided_by(&target.object).is_some();
        steps[index].phase = match target.goal {
            Goal::Absent if steps[index].must_be_gone_first => deletion_rank(&target.id),
            Goal::Pruned if options.state == State::Absent && !is_container => deletion_rank(&target.id),
            Goal::Pruned => AFTER_DECLARED + deletion_rank(&target.id),
            Goal::Absent if is_container && options.is_concurrent => DECLARED + 1,
            Goal::Absent => DECLARED,
            Goal::Present => steps[index].phase,
        };
        for provider in
            Prerequisite::needed_by(&target.object).iter().filter_map(|needed| providers.get(needed))
        {
            match (target.goal, steps[*provider].target.goal) {
                (Goal::Present, Goal::Present) => steps[index].follows.push(*provider),
                (Goal::Present, _) | (_, Goal::Present) => {}
                _ => steps[*provider].follows.push(index),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{plan_options, step};

    #[test]
    fn containers_come_first_and_go_last() {
        for (options, declared, expected) in [
            ("{}", Goal::Present, [(10, vec![]), (10, vec![0]), (22, vec![]), (25, vec![2])]),
            ("{state: absent}", Goal::Absent, [(10, vec![1]), (10, vec![]), (2, vec![]), (25, vec![2])]),
            (
                "{state: absent, concurrency: 2}",
                Goal::Absent,
                [(11, vec![1]), (10, vec![]), (2, vec![]), (25, vec![2])],
            ),
        ] {
            let mut steps = [
                step("{apiVersion: v1, kind: Namespace, metadata: {name: a}}", declared),
                step("{apiVersion: v1, kind: Pod, metadata: {namespace: a}}", declared),
                step("{apiVersion: v1, kind: Pod, metadata: {namespace: b}}", Goal::Pruned),
                step("{apiVersion: v1, kind: Namespace, metadata: {name: b}}", Goal::Pruned),
            ];
            arrange(&mut steps, &plan_options(options));
            assert_eq!(steps.map(|step| (step.phase, step.follows)), expected, "{options}");
        }
    }
}
