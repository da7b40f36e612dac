//! Reads, writes and deletes the Secrets or ConfigMaps in which Helm keeps the records of one release.

use cluster::object::{self, Id, Live, Object};
use cluster::{ApiError, Validation, Verb, WriteRequest};
use serde_json::json;

use super::sender::Sender;
use crate::engine::failure::{Code, Failure};
use crate::engine::plan::removal::deletion_checks::Permit;
use crate::engine::release::{self, Head, Record, Release};
use crate::engine::storage::SECRETS;

const MANAGER: &str = "k8s_template-chart";

pub struct HelmStorage<'a> {
    pub sender: &'a Sender<'a>,
    pub release: &'a Release,
}

impl HelmStorage<'_> {
    fn failure(&self, head: &Head, verb: &str, cause: impl Into<Failure>) -> Failure {
        let (kind, namespace, name) =
            (head.resource().kind, &self.release.namespace, head.name(&self.release.name));
        cause.into().during(&format!("{kind}/{namespace}/{name}, a record of the release, cannot be {verb}"))
    }

    pub async fn read(&self, head: &Head) -> Result<Option<Record>, Failure> {
        let (resource, name) = (head.resource(), head.name(&self.release.name));
        let found = self.sender.cluster().get(resource.within(&self.release.namespace), &name).await;
        let found = found.map_err(|error| self.failure(head, "read", error))?;
        Ok(found.map(|reply| Record::decode(&reply.body, head.is_config_map)).transpose()?)
    }

    /// Creates the record, or updates the version of it that was read. As under Helm, only one run can create a revision.
    pub async fn write(&self, record: &mut Record) -> Result<(), Failure> {
        let mut body = record.encode(&self.release.name, &self.release.namespace)?;
        let is_new = record.head.uid.is_empty();
        if !is_new {
            object::set(&mut body, &["metadata", "resourceVersion"], record.head.resource_version.as_str());
        }
        let (resource, verb) = (record.head.resource(), if is_new { Verb::Create } else { Verb::MergePatch });
        let (collection, name) = (resource.within(&self.release.namespace), body.name());
        let request = WriteRequest {
            collection,
            name,
            verb,
            body: &body,
            manager: MANAGER,
            validation: Validation::Strict,
        };
        let send = async || Ok(self.sender.writer.write(request).await?);
        record.head = match self.sender.retry.run(&Id::of(&body), send).await {
            Ok(stored) => Head::of(&stored.live.object, record.head.is_config_map),
            Err(failure) => match self.look_whether_stored(record, &failure).await {
                Some(head) => head,
                None if failure.http_status() == Some(409) => return Err(overtaken(self.release)),
                None => return Err(self.failure(&record.head, "written", failure)),
            },
        };
        Ok(())
    }

    /// The write may have been stored although its answer was lost, or another run of the same revision may have made it.
    async fn look_whether_stored(&self, record: &Record, failure: &Failure) -> Option<Head> {
        if !failure.is_api(|error| error.is(409) || error.may_be_stored()) {
            return None;
        }
        let now = self.read(&record.head).await.ok()??;
        let is_finished_by_another = now.head.uid == record.head.uid
            && now.head.status == release::Status::Deployed
            && record.head.status == now.head.status;
        (now.body == record.body && now.note == record.note || is_finished_by_another).then_some(now.head)
    }

    pub async fn delete(&self, head: &Head) -> Result<(), Failure> {
        let permit = Permit::for_record(&Live::new(json!({"metadata": {"uid": head.uid}})));
        let (resource, name) = (head.resource(), head.name(&self.release.name));
        let deleted = self.sender.delete(resource.within(&self.release.namespace), &name, &permit).await;
        deleted.map(drop).map_err(|error| self.failure(head, "deleted", error))
    }

    /// Deletes the Secret in which version 0.2.0 kept the state of the release.
    pub async fn delete_old_state(&self) -> Result<(), ApiError> {
        let (collection, name) =
            (SECRETS.within(&self.release.namespace), release::old_state_name(&self.release.name));
        if let Some(state) = self.sender.cluster().fetch(collection, &name).await? {
            self.sender.delete(collection, &name, &Permit::for_record(&state)).await?;
        }
        Ok(())
    }
}

pub fn overtaken(release: &Release) -> Failure {
    let message = format!(
        "Another run has changed the release '{}' since this one read it. Run the task again",
        release.name
    );
    Failure::new(Code::Overtaken, message)
}
