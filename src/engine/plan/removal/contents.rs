//! Looks at the objects that would be deleted along with a Namespace or CRD.

use std::collections::HashSet;
use std::rc::Rc;

use cluster::object::{Id, Live, Object, Prerequisite};
use cluster::{Cluster, Lookup, ResourceType, Selectors};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use crate::engine::failure::Failure;
use crate::engine::plan::READS_AT_ONCE;

/// Returns an object that would be deleted along with `container`, and for which `matters` is true. Kinds that the user
/// may not list are skipped.
pub async fn find_inside(
    cluster: &Cluster<'_>,
    container: &Value,
    matters: impl Fn(&Live) -> bool,
) -> Result<Option<Id>, Failure> {
    let (mut resources, namespace) = match Prerequisite::provided_by(container) {
        None => return Ok(None),
        Some(Prerequisite::Namespace(name)) => {
            (cluster.everything().await.into_iter().filter(|resource| resource.is_namespaced).collect(), name)
        }
        Some(Prerequisite::Kind { group, kind }) => match cluster.lookup_in_group(&group, &kind).await? {
            Lookup::Found(resource) => (vec![Rc::new(resource.across_namespaces())], String::new()),
            _ => return Ok(None),
        },
    };
    let mut kinds = HashSet::new();
    resources.retain(|resource: &Rc<ResourceType>| {
        resource.is_readable
            && resource.kind != "Event"
            && kinds.insert((resource.group().to_owned(), resource.kind.clone()))
    });
    let lists = stream::iter(&resources).map(async |resource| {
        match cluster.list(resource.within(&namespace), Selectors::NONE).await {
            Ok(objects) => {
                let mut inside = objects.into_iter().filter(|object| !object.is_terminating()).map(Live::new);
                Ok(Vec::from_iter(inside.find(&matters).map(|live| Id::of(&live.object))))
            }
            Err(error) if matches!(error.code(), Some(403..=405)) => Ok(Vec::new()),
            Err(error) => {
                Err(Failure::from(error)
                    .during(&format!("what {} holds cannot be listed", Id::of(container))))
            }
        }
    });
    Ok(lists.buffered(READS_AT_ONCE).try_concat().await?.into_iter().next())
}
