//! For the role `manifests`: finds the sets that it has deployed, and that have left its list of applications.

use std::collections::BTreeSet;

use cluster::Cluster;

use super::{Query, find_parents};
use crate::engine::failure::Failure;
use crate::engine::frontend::Application;
use crate::modules::Context;

pub async fn warn(cluster: &Cluster<'_>, context: &Context<'_>, call: &Application) -> Result<(), Failure> {
    let find = async |namespace: Option<&String>| {
        find_parents(cluster, &Query { name: None, namespace: namespace.cloned() }).await
    };
    let parents = match find(None).await {
        // A user who is confined to some namespaces hears of those that still have an application.
        Err(failure) if failure.http_status() == Some(403) => {
            let namespaces: BTreeSet<&String> =
                call.sets.iter().map(|(namespace, _)| namespace).filter(|it| !it.is_empty()).collect();
            let found =
                futures::future::join_all(namespaces.into_iter().map(|namespace| find(Some(namespace))))
                    .await;
            found.into_iter().flatten().flatten().collect()
        }
        found => found?,
    };
    let host = Some(&context.task.invocation.review.host);
    for (set, parent) in parents {
        let (name, namespace) = (set.given_name(), &set.namespace);
        let history = set.read(&parent).unwrap_or_default().history;
        let is_of_this_scope =
            history.latest().is_some_and(|latest| latest.role_scope.as_ref() == Some(&call.scope));
        let is_of_this_host = history.revisions.iter().any(|revision| revision.author.host.as_ref() == host);
        if is_of_this_scope && is_of_this_host && !call.sets.contains(&(namespace.clone(), name.to_owned())) {
            context.warn(format!(
                "The role has deployed the set '{name}' in the namespace {namespace}, and manifests_apps no longer has it. \
                 Its objects are still there. To remove them, list {{name: {name}, namespace: {namespace}, state: absent}}. \
                 If another list has it, give each list its own manifests_scope."
            ));
        }
    }
    Ok(())
}
