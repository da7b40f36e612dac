//! Finds the previous version of a new ConfigMap or Secret with a hashed name, so that a diff can compare the two.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use cluster::Cluster;
use cluster::object::kinds::references;
use cluster::object::{Id, Object};

use super::{Goal, READS_AT_ONCE, Step, each};

/// The length of the hash suffix, which is the same for `append_hash` and for kustomize.
const HASH_LENGTH: usize = 10;

fn without_hash(id: &Id) -> Option<Id> {
    let (stem, hash) =
        id.name.rsplit_once('-').filter(|_| matches!(&*id.group_kind(), "ConfigMap" | "Secret"))?;
    let is_hash =
        hash.len() == HASH_LENGTH && hash.chars().all(|c| c.is_ascii_hexdigit() || "ghkmt".contains(c));
    is_hash.then(|| Id { name: stem.into(), ..id.clone() })
}

pub(super) async fn find_predecessors(cluster: &Cluster<'_>, steps: &mut [Step]) {
    let is_new_version = |step: &Step| {
        step.target.goal == Goal::Present && step.live().is_none() && without_hash(&step.target.id).is_some()
    };
    if !steps.iter().any(is_new_version) {
        return;
    }
    let declared: HashSet<Id> = steps
        .iter()
        .filter(|step| step.target.goal == Goal::Present)
        .map(|step| step.target.id.clone())
        .collect();
    let mut leaving: Vec<&Step> = steps.iter().filter(|step| step.target.goal == Goal::Pruned).collect();
    leaving.sort_by_key(|step| step.target.object.text("/metadata/creationTimestamp"));
    let in_use = steps.iter().filter_map(Step::live).flat_map(|live| references::of(&live.object));
    // The last candidate wins: the version that the live workloads use, or else the newest one.
    let candidates =
        leaving.iter().map(|step| step.target.id.clone()).chain(in_use).filter(|id| !declared.contains(id));
    let earlier: HashMap<Id, Id> =
        candidates.map(|id| (without_hash(&id).unwrap_or_else(|| id.clone()), id)).collect();
    each(steps.iter_mut().filter(|step| is_new_version(step)), READS_AT_ONCE, async |step| {
        let target = step.target.clone();
        if let Some(old) = without_hash(&target.id).and_then(|plain| earlier.get(&plain))
            && let Ok(collection) = target.collection()
            && let Ok(Some(live)) = cluster.fetch(collection, &old.name).await
        {
            step.edit_target().predecessor = Some(Rc::clone(&live.object));
        }
    })
    .await;
}
