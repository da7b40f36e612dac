//! Finds the objects that an earlier revision of a release had, and that the chart no longer has.

use std::collections::HashSet;
use std::rc::Rc;

use cluster::object::Id;
use cluster::{Cluster, Lookup, ResourceType};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use crate::engine::failure::Failure;
use crate::engine::manifest::Part;
use crate::engine::plan::{Goal, Options, Plan, READS_AT_ONCE, Step, order};
use crate::engine::release::{self, Course, Release};

/// Adds a step for each that the task prunes or removes. Returns the identities of the others, for the record.
pub async fn find(
    cluster: &Cluster<'_>,
    options: &Options,
    release: &Release,
    hooks: &HashSet<Id>,
    plan: &mut Plan,
) -> Result<Vec<Value>, Failure> {
    let deletes = options.prune || release.course == Course::Remove;
    if !deletes && !release.is_under_way() {
        return Ok(release.note().map(|note| note.leftovers.clone()).unwrap_or_default());
    }
    let mut known: HashSet<Id> =
        plan.steps.iter().map(|step| &step.target.id).chain(hooks).cloned().collect();
    let mut wanted = Vec::new();
    for manifest in &release.earlier_objects {
        wanted.extend(locate(cluster, manifest, release).await?.filter(|(id, _)| known.insert(id.clone())));
    }
    wanted.sort_by_key(|(id, _)| order::deletion_rank(id));
    let reads = stream::iter(wanted).map(async |(id, resource)| {
        let live = cluster.fetch(resource.within(&id.namespace), &id.name).await?;
        Ok::<_, Failure>(live.filter(|live| release.has_marked(&live.object)).map(|live| (live, resource)))
    });
    let found: Vec<_> = reads.buffered(READS_AT_ONCE).try_collect().await?;

    let mut staying = Vec::new();
    for (live, resource) in found.into_iter().flatten() {
        if deletes {
            let file_name = release::file_name(&release.namespace, &release.name);
            let mut step =
                Step::found(live, resource, Goal::Pruned, options.naming.manager(Some(&file_name)));
            step.edit_target().part = Part::Leftover;
            plan.steps.push(step);
        } else {
            plan.warnings.push(format!(
                "{} is no longer in the chart. It stays, since prune is not set.",
                Id::of(&live.object)
            ));
            staying.push(release::identity_of(&live.object));
        }
    }
    Ok(staying)
}

/// `None` if the cluster no longer serves the object's kind in any version.
async fn locate(
    cluster: &Cluster<'_>,
    manifest: &Value,
    release: &Release,
) -> Result<Option<(Id, Rc<ResourceType>)>, Failure> {
    let mut id = Id::of(manifest);
    let Lookup::Found(resource) = cluster.lookup_in_group(&id.group, &id.kind).await? else {
        return Ok(None);
    };
    if !resource.is_namespaced {
        id.namespace.clear();
    } else if id.namespace.is_empty() {
        id.namespace.clone_from(&release.namespace);
    }
    Ok((!id.name.is_empty()).then_some((id, resource)))
}
