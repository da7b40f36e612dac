//! Sends writes and deletions, and finds out whether one took effect if its response was lost. It keeps no journal.

use std::rc::Rc;

use cluster::object::compare::{content, unchanged};
use cluster::object::input::normalize;
use cluster::object::ownership::managers::RELEASED;
use cluster::object::ownership::undo;
use cluster::object::{Live, Object};
use cluster::{
    ApiError, Cluster, Collection, NO_VERSION, Stored, Validation, Verb, WriteRequest, WriteState, Writer,
    object,
};
use serde_json::Value;

use crate::engine::failure::{Code, Failure};
use crate::engine::plan::field_manager::manager;
use crate::engine::plan::removal::deletion_checks::Permit;
use crate::engine::plan::{Change, DryRuns, Replanner, Step, Target, TransientRetry, Write};

/// The most times that a request is sent while others keep changing the object.
pub const ATTEMPTS: usize = 8;

/// Returns the write with preconditions, so that it fails unless the object is still `live`. If `live` is `None`, it
/// fails unless the object is still absent.
pub fn conditional(write: &Write, live: Option<&Live>) -> Write {
    let write = write.clone();
    match live {
        None if write.verb.is_apply() => write.with_metadata("resourceVersion", NO_VERSION),
        None => write,
        Some(live) if write.needs_same_version => write
            .with_metadata("uid", live.object.uid())
            .with_metadata("resourceVersion", live.object.resource_version()),
        Some(live) => write.with_metadata("uid", live.object.uid()),
    }
}

/// Whether the error says that one of our own preconditions failed.
pub fn is_conflict(error: &ApiError) -> bool {
    error.is(409)
        || error.fields().contains(&"metadata.uid")
        || error.message.contains("resourceVersion should not be set")
}

pub struct Sender<'a> {
    pub writer: &'a Writer<'a>,
    pub retry: &'a TransientRetry<'a>,
    pub replanner: &'a Replanner<'a>,
    pub validation: Validation,
}

impl Sender<'_> {
    pub fn cluster(&self) -> &Cluster<'_> {
        self.writer.cluster()
    }

    /// Sends `request`, which is `write` with or without preconditions.
    pub async fn send(&self, step: &Step, write: &Write, request: &Write) -> Result<Stored, Failure> {
        let request = request.request(step.target.collection()?, self.validation);
        let send = async || match self.writer.write(request).await {
            Err(error) if error.may_be_stored() && step.target.is_addressable() => {
                self.look_whether_stored(step, write, error).await
            }
            sent => Ok(sent?),
        };
        self.retry.run(&step.target.id, send).await
    }

    async fn look_whether_stored(
        &self,
        step: &Step,
        write: &Write,
        error: ApiError,
    ) -> Result<Stored, Failure> {
        let target = &step.target;
        let Some(now) = self.cluster().fetch_quickly(target.collection()?, &target.id.name).await else {
            return Err(error.into());
        };
        let not_stored = ApiError { write: WriteState::NotStored, ..error.clone() };
        let is_untouched = match (step.live(), &now) {
            (Some(before), Some(now)) => content::is_same(&before.object, &now.object, &write.body),
            (before, now) => before.is_none() && now.is_none(),
        };
        let now = match now {
            _ if is_untouched && error.write == WriteState::AnswerLost => return Err(not_stored.into()),
            Some(now) if !is_untouched => now,
            _ => return Err(error.into()),
        };
        let (managers, is_new) = (now.managers(), step.live().is_none());
        let is_ours = unchanged::is_proven(&write.body, &now.object, &managers, &write.manager)
            || is_new && managers.iter().any(|entry| entry.name() == write.manager);
        // A 409 may mean that a retry met the result of the first try. If the object needs no further change, assume
        // that the first try was stored.
        let is_done = async || {
            let revised = self.replanner.revise(&[Rc::new(step.clone())], DryRuns::Updates).await;
            revised.iter().all(|step| matches!(step.change, Change::Unchanged | Change::Adopt(_)))
        };
        if is_ours || error.is(409) && is_done().await {
            return Ok(Stored { live: now, is_new, warnings: Vec::new() });
        }
        Err(if error.is(409) { not_stored } else { error }.into())
    }

    /// Patches the object from `live` to `wanted`. It fails if the object has changed since `live` was read.
    pub async fn patch(
        &self,
        target: &Target,
        manager: &str,
        live: &Live,
        wanted: &Live,
    ) -> Result<Rc<Live>, Failure> {
        self.send_patch(target, manager, &live.patch_to(wanted)).await
    }

    pub async fn send_patch(
        &self,
        target: &Target,
        manager: &str,
        body: &Value,
    ) -> Result<Rc<Live>, Failure> {
        let (collection, name) = (target.collection()?, &target.id.name);
        let request = WriteRequest {
            collection,
            name,
            verb: Verb::JsonPatch,
            body,
            manager,
            validation: Validation::Strict,
        };
        Ok(self.writer.write(request).await?.live)
    }

    /// Patches an object into what `change` returns for it. After a concurrent write, it reads again and retries.
    pub async fn edit(
        &self,
        target: &Target,
        manager: &str,
        mut live: Rc<Live>,
        mut change: impl FnMut(&Live) -> Live,
    ) -> Result<Rc<Live>, Failure> {
        let mut retries = 1..ATTEMPTS;
        loop {
            let failure = match self.patch(target, manager, &live, &change(&live)).await {
                Err(failure)
                    if matches!(failure.http_status(), Some(409 | 422)) && retries.next().is_some() =>
                {
                    failure
                }
                patched => return patched,
            };
            live = match self.cluster().fetch(target.collection()?, &target.id.name).await? {
                Some(now) if now.object.resource_version() == live.object.resource_version() => {
                    return Err(failure);
                }
                Some(now) if now.object.uid() == live.object.uid() => now,
                _ => return Err(Failure::new(Code::NotFound, "somebody has deleted it in the meantime")),
            };
        }
    }

    /// Gives the fields of `written` to the field managers that `owners` has. This takes a patch of its own, because
    /// the server assigns the fields of a write to the writer.
    pub async fn assign_fields(
        &self,
        target: &Target,
        written: Rc<Live>,
        owners: &Live,
    ) -> Result<Rc<Live>, Failure> {
        let wanted = Live::with_managers(Value::clone(&written.object), &owners.managers());
        self.edit(target, &target.manager, written.clone(), |now| undo::undo(&wanted, &written, now).live)
            .await
    }

    /// Creates an object again as it was before it was deleted, with its managers. `ours` is the manager of our apply.
    ///
    /// Returns `false` if the object is back, but its fields still have the manager that created it.
    pub async fn put_back(&self, target: &Target, before: &Live, ours: &str) -> Result<bool, Failure> {
        let is_all_ours = before.managers().iter().all(|entry| entry.name() == ours || entry.is_system());
        let interim = manager::while_rolling_back(ours).filter(|_| is_all_ours);
        let mut body = Value::clone(&before.object);
        normalize::SERVER_METADATA.iter().for_each(|key| drop(object::remove(&mut body, "/metadata", key)));
        let (collection, name) = (target.collection()?, &target.id.name);
        let request = WriteRequest {
            collection,
            name,
            verb: Verb::Create,
            body: &body,
            manager: &interim.unwrap_or_else(|| RELEASED.into()),
            validation: Validation::Strict,
        };
        let created = self.writer.write(request).await?;
        Ok(self.assign_fields(target, created.live, before).await.is_ok())
    }

    /// Sends a DELETE; all deletions go through here. Returns the server's response, or `None` if the object was
    /// already gone.
    pub async fn delete(
        &self,
        collection: Collection<'_>,
        name: &str,
        permit: &Permit,
    ) -> Result<Option<Rc<Live>>, ApiError> {
        let no_answer = || Rc::new(Live::new(serde_json::json!({})));
        let error = match self.writer.delete(collection, name, permit.options()).await {
            Ok(answer) => return Ok(Some(answer)),
            // If the response to an earlier try was lost, that try deleted the object.
            Err(error) if error.is_not_found() => return Ok(error.may_be_stored().then(no_answer)),
            Err(error) if error.may_be_stored() => error,
            Err(error) => return Err(error),
        };
        match self.cluster().fetch_quickly(collection, name).await {
            Some(now) if now.as_ref().is_none_or(|now| now.object.is_terminating()) => Ok(Some(no_answer())),
            Some(Some(now)) if error.write == WriteState::AnswerLost && permit.may_be_for(&now) => {
                Err(ApiError { write: WriteState::NotStored, ..error })
            }
            _ => Err(error),
        }
    }
}
