//! Finds the old versions of ConfigMaps and Secrets with hashed names that must not be pruned yet.

use std::collections::{BTreeSet, HashSet};

use cluster::object::Id;
use cluster::object::kinds::references;
use cluster::{Cluster, ResourceType, Selectors};

use crate::engine::failure::Failure;
use crate::engine::manifest::hashed;
use crate::engine::plan::{Goal, Options, Step};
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
            let users = match cluster.list(resource.within(namespace), Selectors::NONE).await {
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
