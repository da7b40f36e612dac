//! Finds the ConfigMaps and Secrets that must not be pruned yet.

use std::collections::{BTreeSet, HashSet};

use cluster::object::Id;
use cluster::object::kinds::references;
use cluster::object::kinds::suspects::{self, Suspects};
use cluster::{Cluster, ResourceType, Selectors};

use crate::engine::failure::Failure;
use crate::engine::manifest::hashed;
use crate::engine::plan::{Change, Goal, Options, Skip, Step};
use crate::engine::state::State;

/// Returns the old versions that are about to be pruned, but that a ReplicaSet, Pod or unfinished Job still refers to.
pub async fn find(cluster: &Cluster<'_>, options: &Options, steps: &[Step]) -> Result<HashSet<Id>, Failure> {
    if options.state == State::Absent {
        return Ok(HashSet::new());
    }
    let (declared, leaving): (Vec<&Step>, Vec<&Step>) =
        steps.iter().partition(|step| step.target.goal == Goal::Present);
    // The version from before `append_hash` was turned on has the plain name.
    let plain: HashSet<Id> =
        declared.iter().filter_map(|step| hashed::plain_id(&step.target.object)).collect();
    let is_old_version =
        |step: &&&Step| hashed::plain_id(&step.target.object).is_some() || plain.contains(&step.target.id);
    let old: HashSet<&Id> = leaving.iter().filter(is_old_version).map(|step| &step.target.id).collect();
    let mut in_use = HashSet::new();
    for namespace in BTreeSet::from_iter(old.iter().map(|id| id.namespace.as_str())) {
        for (resource, is_required) in [
            (ResourceType::known("apps/v1", "ReplicaSet", "replicasets", true), true),
            (ResourceType::known("v1", "Pod", "pods", true), true),
            (ResourceType::known("batch/v1", "Job", "jobs", true), false),
        ] {
            let users = match cluster.list_if_allowed(resource.within(namespace), Selectors::NONE).await {
                Err(error) if error.is(403) && !is_required => Vec::new(),
                Err(error) => {
                    return Err(Failure::from(error)
                        .during("whether old hashed config is still in use cannot be checked"));
                }
                Ok(users) => users,
            };
            let running = users.iter().filter(|user| user["status"]["completionTime"].is_null());
            in_use.extend(running.flat_map(references::of).filter(|id| old.contains(id)));
        }
    }
    Ok(in_use)
}

/// Keeps the ConfigMaps and Secrets in the set that one of the task's documents still names.
pub fn spare_what_is_named(steps: &mut [Step]) {
    let is_at_risk = |step: &Step| {
        step.target.goal == Goal::Pruned
            && matches!(step.change, Change::Delete(_))
            && matches!(&*step.target.id.group_kind(), "ConfigMap" | "Secret")
    };
    if !steps.iter().any(is_at_risk) {
        return;
    }
    let declared = steps.iter().map(|step| step.target.clone()).filter(|target| target.goal == Goal::Present);
    for user in declared.collect::<Vec<_>>() {
        // A Role only permits the use of what it names.
        if user.id.group == "rbac.authorization.k8s.io" {
            continue;
        }
        let named = references::of(&user.object);
        let suspected = Suspects::from_iter(suspects::in_object(&user.object, &user.id.namespace));
        for step in steps.iter_mut().filter(|step| is_at_risk(step)) {
            if named.contains(&step.target.id) || suspected.name(&step.target.id) {
                step.skip(Skip::Postponed, format!("it is not pruned, since {} still names it", user.id));
            }
        }
    }
}
