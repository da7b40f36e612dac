//! Finds the objects that carry a set's label.

use std::collections::{BTreeSet, HashSet};

use cluster::object::{Id, Object};
use cluster::{ApiError, Cluster, Lookup, ResourceType, Selectors};
use futures::{StreamExt, TryStreamExt, future, stream};
use serde_json::Value;

use super::apply_set::{Extent, PART_OF};
use super::membership;
use crate::engine::failure::{Code, Failure};
use crate::engine::plan::{Goal, Options, READS_AT_ONCE, SetPlan, Step, TaskScope, order};
use crate::engine::state::State;

/// Up to this many namespaces are listed one by one, which spares the server a scan of the whole cluster.
const FEW_NAMESPACES: usize = 3;

/// Returns a step for every member within `extent` that is not being deleted, or whose finalizer may still need
/// another member.
pub async fn find(cluster: &Cluster<'_>, plan: &SetPlan, extent: &Extent) -> Result<Vec<Step>, Failure> {
    let SetPlan { set, manager: usual, hooks, .. } = plan;
    let look_up = async |group_kind: &String| {
        let (kind, group) = group_kind.split_once('.').unwrap_or((group_kind, ""));
        match cluster.lookup_in_group(group, kind).await? {
            Lookup::Found(resource) => Ok(Some((resource, extent.shared_kinds.contains(group_kind)))),
            // The CRD is gone, so its objects are gone too.
            Lookup::Unknown => Ok(None),
            Lookup::Unavailable(error) => {
                Err(Failure::explaining(error, Code::Api, format!("the API of {group_kind} is unavailable")))
            }
        }
    };
    let resources = future::try_join_all(extent.kinds.iter().map(look_up)).await?;
    let selectors = [format!("{PART_OF}={}", set.id), set.second_label()];
    let mut searches = Vec::new();
    for (resource, is_shared) in resources.iter().flatten() {
        searches.extend(selectors[..1 + usize::from(*is_shared)].iter().map(|selector| (resource, selector)));
    }
    let namespaces: BTreeSet<&str> =
        extent.namespaces.iter().chain([&set.namespace]).map(String::as_str).collect();
    let list = stream::iter(searches).map(async |(resource, selector)| {
        let objects = list_labelled(cluster, resource, &namespaces, selector).await?;
        let members = objects.into_iter().map(|object| cluster.received(object)).filter(|live| {
            let managers = live.managers();
            let manager = membership::manager(set, usual, Some(live), &managers);
            (!live.object.is_terminating() || order::has_custom_finalizer(&live.object))
                && !hooks.contains(&Id::of(&live.object))
                && membership::is_member(set, live, &managers, &manager)
        });
        Ok::<Vec<Step>, Failure>(
            members.map(|live| Step::found(live, resource.clone(), Goal::Pruned, usual.clone())).collect(),
        )
    });
    list.buffered(READS_AT_ONCE).try_concat().await
}

/// Lists the objects in `namespaces` that match `selector`. With many namespaces it sends one cluster-wide request,
/// unless the user may only list them one by one.
async fn list_labelled(
    cluster: &Cluster<'_>,
    resource: &ResourceType,
    namespaces: &BTreeSet<&str>,
    selector: &str,
) -> Result<Vec<Value>, ApiError> {
    let filter = Selectors::labels(selector);
    if !resource.is_namespaced || namespaces.len() > FEW_NAMESPACES {
        match cluster.list(resource.across_namespaces().within(""), filter).await {
            Err(error) if error.is(403) && resource.is_namespaced => {}
            Err(error) => return Err(error),
            Ok(mut all) => {
                all.retain(|object| !resource.is_namespaced || namespaces.contains(object.namespace()));
                return Ok(all);
            }
        }
    }
    let lists = stream::iter(namespaces).map(|namespace| cluster.list(resource.within(namespace), filter));
    lists.buffered(FEW_NAMESPACES).try_concat().await
}

/// The members that no document names any more, in the order of deletion.
pub async fn leaving_members(
    cluster: &Cluster<'_>,
    scope: TaskScope<'_>,
    declared: &[Step],
) -> Result<Vec<Step>, Failure> {
    let options = scope.options;
    let is_removal = options.state == State::Absent;
    let Some(plan @ SetPlan { found, .. }) = scope.set.filter(|_| options.prune || is_removal) else {
        return Ok(Vec::new());
    };
    let members = find(cluster, plan, &found.extent).await;
    let mut leaving = members.map_err(|failure| failure.during("the members of the set cannot be listed"))?;
    let named: HashSet<_> = declared.iter().map(|step| &step.target.id).collect();
    // Two API groups can serve one object, as with Events, or with Roles on OpenShift.
    let mut seen: HashSet<String> =
        declared.iter().filter_map(Step::live).map(|live| live.object.uid().into()).collect();
    leaving.retain(|step| {
        let uid = step.target.object.uid();
        !named.contains(&step.target.id) && (uid.is_empty() || seen.insert(uid.into()))
    });
    leaving.sort_by_key(|step| order::deletion_rank(&step.target.id));

    let may_be_empty = is_removal || options.deletion.allows_empty();
    if declared.is_empty() && !leaving.is_empty() && !may_be_empty {
        let message = format!(
            "The task has no documents, so prune would delete all {} members of the set. \
                 Add 'empty' to allow_delete if that is meant.",
            leaving.len()
        );
        return Err(Failure::new(Code::DeletionRefused, message));
    }
    Ok(leaving)
}

/// Whether `state: absent` is about one object, or one kind, of a set that has other members. Those then stay.
pub fn removes_only_a_part(options: &Options, declared: &[Step], others: &[Step]) -> bool {
    let is_narrow = options.is_kind_only || declared.len() == 1;
    options.state == State::Absent && options.names_its_objects && is_narrow && !others.is_empty()
}
