//! What is saved of an object before it is deleted to be recreated, so that the next run can finish the job.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use cluster::object::kinds::{generated, secret};
use cluster::object::{self, Live, Object};
use cluster::{Cluster, Selectors, Validation, Verb, WriteRequest};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::engine::digest::digest;
use crate::engine::failure::{Code, Failure};
use crate::engine::plan::{READS_AT_ONCE, Step, Target, TaskScope};
use crate::engine::storage::{self, Place, Purpose, ReadError, SECRETS};

pub struct Backup {
    pub object: Rc<Live>,
    /// The hand-written Endpoints that go with a Service.
    pub endpoints: Option<Rc<Live>>,
    pub places: Vec<Place>,
}

/// The stored form of a backup. Both objects have their `managedFields`.
#[derive(Serialize, Deserialize)]
pub struct Stored {
    object: Value,
    endpoints: Option<Value>,
}

impl Stored {
    pub fn of(object: &Live, endpoints: Option<&Live>) -> Self {
        let whole = |live: &Live| {
            let mut object = Value::clone(&live.object);
            object::set(&mut object, &["metadata", "managedFields"], json!(live.managers()));
            object
        };
        Self { object: whole(object), endpoints: endpoints.map(whole) }
    }
}

/// Where the first part of an object's backup goes. A Secret's values never leave its namespace.
pub fn place_of(cluster: &Cluster<'_>, scope: TaskScope<'_>, target: &Target) -> Place {
    let own = Some(target.id.namespace.as_str()).filter(|namespace| !namespace.is_empty());
    let of_set =
        scope.apply_set().filter(|_| !secret::is_or_holds(&target.object)).map(|set| &*set.namespace);
    let namespace =
        of_set.or(own).or(scope.options.namespace.as_deref()).unwrap_or(cluster.default_namespace());
    Place::new(Purpose::Backup, namespace, &digest(&target.id.to_string()), 1)
}

/// Whether the object has something that its document could not bring back. A Job's earlier run is meant to go.
pub fn is_needed(target: &Target, live: &Live, preserves_fields: bool) -> bool {
    let has_own_endpoints = live.object.is("", "Service") && !live.object["spec"]["selector"].is_object();
    let has_values = !generated::keys(&live.object).is_empty() || target.rules.leave.is_some();
    target.rules.hook.is_none()
        && target.rules.run.is_none()
        && (preserves_fields || has_own_endpoints || has_values)
}

pub fn cannot_be_stored(place: &Place, cause: Failure) -> Failure {
    let message = format!(
        "it is not recreated, since an interruption could lose its generated values or what others have added, and \
         {place} cannot be written to save them: {cause}"
    );
    Failure { message, code: Code::DeletionRefused, ..cause }
}

pub async fn dry_run(cluster: &Cluster<'_>, place: &Place) -> Result<(), Failure> {
    let (collection, body) = (SECRETS.within(place.namespace()), &place.secret("", None));
    let (verb, manager, validation) = (Verb::Apply { force: true }, storage::MANAGER, Validation::Strict);
    match cluster
        .dry_run(WriteRequest { collection, name: place.name(), verb, body, manager, validation })
        .await
    {
        // The set's Namespace may be still to come.
        Err(error) if !error.is_not_found() => Err(cannot_be_stored(place, error.into())),
        _ => Ok(()),
    }
}

/// Gives each step the backup that an earlier run has left of its object.
pub async fn find_all(
    cluster: &Cluster<'_>,
    scope: TaskScope<'_>,
    steps: &mut [Step],
) -> Result<(), Failure> {
    let may_be_recreated = |step: &Step| step.target.rules.recreate.unwrap_or(scope.options.recreate);
    // A set lists its backups. Without one, they must be searched for.
    let mut known: BTreeSet<Place> =
        scope.set.iter().flat_map(|set| &set.found.history.secrets).cloned().collect();
    known.retain(|place| place.is_for(Purpose::Backup));
    let searched = steps.iter().filter(|step| scope.set.is_none() && may_be_recreated(step));
    let namespaces: BTreeSet<String> =
        searched.map(|step| place_of(cluster, scope, &step.target).namespace().to_owned()).collect();
    let mut unlisted = HashSet::new();
    let lists = stream::iter(&namespaces).map(async |namespace| (namespace, list(cluster, namespace).await));
    for (namespace, listed) in lists.buffered(READS_AT_ONCE).collect::<Vec<_>>().await {
        match listed? {
            Some(places) => known.extend(places),
            None => drop(unlisted.insert(namespace.as_str())),
        }
    }

    let mut reads = Vec::new();
    for step in steps.iter_mut().filter(|step| step.is_open() && step.target.is_addressable()) {
        let is_missing = step.live().is_none_or(|live| live.object.is_terminating());
        let gets_new_values = is_missing && !step.target.rules.generated_keys().is_empty();
        if known.is_empty() && unlisted.is_empty() && !gets_new_values {
            continue;
        }
        let place = place_of(cluster, scope, &step.target);
        let is_unlisted = is_missing && may_be_recreated(step) && unlisted.contains(place.namespace());
        if known.contains(&place) || is_unlisted || gets_new_values {
            reads.push(read(cluster, step, place));
        }
    }
    stream::iter(reads).buffer_unordered(READS_AT_ONCE).try_collect().await
}

/// `None` if the user may not list Secrets.
async fn list(cluster: &Cluster<'_>, namespace: &str) -> Result<Option<Vec<Place>>, Failure> {
    let without_a_set = format!("{}=", storage::LABEL);
    match cluster.list_if_allowed(SECRETS.within(namespace), Selectors::labels(&without_a_set)).await {
        Ok(secrets) => Ok(Some(secrets.iter().filter_map(Place::of).collect())),
        Err(error) if error.is(403) => Ok(None),
        Err(error) => {
            Err(Failure::from(error).during("whether a recreation was cut short cannot be checked"))
        }
    }
}

async fn read(cluster: &Cluster<'_>, step: &mut Step, place: Place) -> Result<(), Failure> {
    match storage::read_series::<Stored>(cluster, &place).await {
        Ok((Stored { object, endpoints }, places)) => {
            let endpoints = endpoints.map(|object| cluster.received(object));
            step.edit_target().backup =
                Some(Rc::new(Backup { object: cluster.received(object), endpoints, places }));
            Ok(())
        }
        Err(ReadError::Missing(missing)) if missing == place => Ok(()),
        Err(ReadError::Api(error)) if error.is(403) => Ok(()),
        Err(ReadError::Api(error)) => Err(Failure::from(error).during(&format!("{place} cannot be read"))),
        // The run ended while it saved the object, and so before it deleted it.
        Err(_) if step.live().is_some_and(|live| !live.object.is_terminating()) => Ok(()),
        Err(problem) => {
            let message = format!(
                "{} was deleted to be recreated, and its backup cannot be read: {problem}. To start afresh, delete {place}",
                step.target.id
            );
            Err(Failure::new(Code::Invalid, message))
        }
    }
}
