//! Reads the note that says that post hooks are still due. A chart's own record says that for its hooks.

use cluster::Cluster;
use cluster::object::conventions::helm::{Event, Operation};
use serde::{Deserialize, Serialize};

use crate::engine::digest::digest;
use crate::engine::failure::Failure;
use crate::engine::plan::{OwedHooks, Step, TaskScope};
use crate::engine::state::State;
use crate::engine::storage::{self, Place, Purpose, ReadError};

/// The operation whose pre hooks have succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HookStage {
    Installing,
    Upgrading,
    Removing,
}

/// `None` if the task has no post hooks. The `stage` is the one that an earlier run has noted.
pub async fn read(
    cluster: &Cluster<'_>,
    scope: TaskScope<'_>,
    hooks: &[Step],
) -> Result<Option<OwedHooks>, Failure> {
    let is_removal = scope.options.state == State::Absent;
    let is_post = |event: &Event| matches!(event, Event::Post(operation) if (*operation == Operation::Delete) == is_removal);
    let has_post_event =
        |step: &&Step| step.target.rules.hook.iter().flat_map(|hook| &hook.events).any(is_post);
    let ids: Vec<_> = hooks.iter().filter(has_post_event).map(|step| &step.target.id).collect();
    let Some(first) = ids.first() else { return Ok(None) };
    let own = Some(first.namespace.as_str()).filter(|namespace| !namespace.is_empty());
    let namespace = scope.options.namespace.as_deref().or(own).unwrap_or(cluster.default_namespace());
    let names: Vec<String> = ids.iter().map(ToString::to_string).collect();
    let place =
        Place::new(Purpose::Hooks, namespace, &digest(&format!("{is_removal} {}", names.join(" "))), 1);

    // A set lists its Secrets, which spares a rerun the request.
    let is_listed =
        scope.set.is_none_or(|set| set.parent.is_none() || set.found.history.secrets.contains(&place));
    let stage = match is_listed {
        true => storage::read(cluster, std::slice::from_ref(&place)).await,
        false => Err(ReadError::Missing(place.clone())),
    };
    match stage {
        Err(ReadError::Api(error)) if !error.is(403) => {
            Err(Failure::from(error).during(&format!("{place} cannot be read")))
        }
        stage => Ok(Some(OwedHooks { place, is_noted: stage.is_ok(), stage: stage.ok() })),
    }
}
