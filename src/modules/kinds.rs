//! Finds the kind and the object that a task names.

use std::rc::Rc;

use cluster::object::Live;
use cluster::{ApiError, Cluster, Collection, Lookup, ResourceType};

use crate::engine::failure::{Code, Failure};

/// An `api_version` without a group, such as the default `v1`, matches any group.
pub async fn look_up(cluster: &Cluster<'_>, api_version: &str, kind: &str) -> Result<Lookup, ApiError> {
    Ok(match cluster.lookup(api_version, kind).await? {
        Lookup::Unknown if !api_version.contains('/') => {
            cluster.lookup_in_version(api_version, kind).await?.map_or(Lookup::Unknown, Lookup::Found)
        }
        found => found,
    })
}

/// Finds a kind that must be served.
pub async fn find(cluster: &Cluster<'_>, api_version: &str, kind: &str) -> Result<Rc<ResourceType>, Failure> {
    match look_up(cluster, api_version, kind).await? {
        Lookup::Found(resource) => Ok(resource),
        Lookup::Unavailable(error) => Err(error.into()),
        Lookup::Unknown => {
            let message =
                format!("The cluster does not serve {kind} in {api_version}.{}", cluster.advice(kind).await);
            Err(Failure::new(Code::UnknownKind, message))
        }
    }
}

/// Reads an object that must exist.
pub async fn existing(
    cluster: &Cluster<'_>,
    collection: Collection<'_>,
    name: &str,
) -> Result<Rc<Live>, Failure> {
    let Collection { resource, namespace } = collection;
    let place = if resource.is_namespaced { format!(" in the namespace {namespace}") } else { String::new() };
    let missing = || ApiError::from_code(404, &format!("{} {name} was not found{place}", resource.kind));
    Ok(cluster.fetch(collection, name).await?.ok_or_else(missing)?)
}
