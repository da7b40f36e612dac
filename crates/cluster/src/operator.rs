//! Support for running behind the proxy of operator-sdk's Ansible operator. The proxy adds an owner to the object in
//! each POST, and answers reads from a cache that can lag:
//! https://github.com/operator-framework/ansible-operator-plugins/tree/main/internal/ansible/proxy

use std::rc::Rc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kube::core::params::{Patch, PatchParams};
use serde_json::Value;

use crate::client::Cluster;
use crate::client::attempt::Reply;
use crate::client::retry::Retry;
use crate::object::ownership::fields::Path;
use crate::object::ownership::managers::ManagerEntry;
use crate::object::ownership::{fields, managers};
use crate::object::{Live, Object};
use crate::{ApiError, Collection, Selectors, Stored, Verb, WriteRequest, object};

/// A label requirement that every object meets. The proxy's cache supports only equality, so it passes a list request
/// with this requirement on to the API server.
pub const PAST_THE_CACHE: &str = "!k8s-template/no-such-label";
/// An owner in another namespace is named by annotations whose keys start with this.
const PRIMARY_RESOURCE: &str = "operator-sdk/primary-resource";
/// How many times we try to set a new object's field managers while controllers keep changing the object.
const ATTEMPTS: usize = 8;

/// Returns the uid of the custom resource that the operator is reconciling. The operator passes a reference to that
/// resource, as base64-encoded JSON, in the kubeconfig's user name.
pub fn owner_in(user_name: &str) -> Option<String> {
    let reference = BASE64_URL_SAFE_NO_PAD.decode(user_name.trim_end_matches('=')).ok()?;
    Some(serde_json::from_slice::<Value>(&reference).ok()?["uid"].as_str()?.to_owned())
}

fn has_owner(object: &Value, uid: &str) -> bool {
    object.items("/metadata/ownerReferences").iter().any(|reference| reference["uid"] == uid)
}

fn is_owners_mark(path: &Path) -> bool {
    path.starts_with(&fields::path(&["metadata", "ownerReferences"]))
        || path.len() == 3
            && path[1] == "f:annotations"
            && path[2].starts_with(&format!("f:{PRIMARY_RESOURCE}"))
}

/// Rewrites the managers of an object that a POST created, so that it looks as if an apply had created it. The owner
/// reference and annotations stay with the POST's entry, so that no later apply removes them.
fn as_if_applied(created: Vec<ManagerEntry>, applied: &ManagerEntry) -> Vec<ManagerEntry> {
    let narrow = |entry: ManagerEntry| match entry.name() == applied.name() {
        true => managers::narrowed(entry, is_owners_mark),
        false => Some(entry),
    };
    let mut entries: Vec<ManagerEntry> = created.into_iter().filter_map(narrow).collect();
    managers::add(&mut entries, applied.clone());
    entries
}

impl Cluster<'_> {
    /// Whether we run in an operator and the manifest lacks that operator's owner reference. If the manifest has it
    /// already, the proxy would add it a second time.
    pub(crate) fn needs_an_owner(&self, manifest: &Value) -> bool {
        self.owner.as_ref().is_some_and(|uid| !has_owner(manifest, uid))
    }

    pub fn is_inside_operator(&self) -> bool {
        self.owner.is_some()
    }

    /// Whether the proxy would treat this object as belonging to its operator. See `recoverDependentWatches` in the
    /// proxy's cache_response.go.
    pub fn is_operators(&self, object: &Value) -> bool {
        self.owner
            .as_ref()
            .is_some_and(|uid| has_owner(object, uid) || object.annotation(PRIMARY_RESOURCE).is_some())
    }

    /// Creates an object with a POST instead of an apply, so that the proxy adds the owner. It then sets the field
    /// managers to what the apply would have left, which a dry run of the apply tells us.
    pub(crate) async fn create_with_owner(&self, apply: WriteRequest<'_>) -> Result<Stored, ApiError> {
        let predicted = self.write(apply, true).await?.live.managers();
        let mut body = apply.body.clone();
        object::remove(&mut body, "/metadata", "resourceVersion");
        object::input::normalize::whole_numbers(&mut body);
        let mut created =
            match self.write(WriteRequest { verb: Verb::Create, body: &body, ..apply }, false).await {
                Err(error) if error.may_be_stored() => {
                    let is_ours =
                        |live: &Rc<Live>| live.managers().iter().any(|entry| entry.name() == apply.manager);
                    let now = self.fetch_quickly(apply.collection, apply.name).await.flatten();
                    Stored { live: now.filter(is_ours).ok_or(error)?, is_new: true, warnings: Vec::new() }
                }
                created => created?,
            };
        if let Some(applied) = predicted.iter().find(|entry| entry.is_apply_of(apply.manager)) {
            match self.assign(apply, created.live.clone(), applied).await {
                Ok(live) => created.live = live,
                Err(error) => created.warnings.push(format!(
                    "a field that you remove from the template before the next run will stay, since its field managers cannot be set: {error}"
                )),
            }
        }
        Ok(created)
    }

    async fn assign(
        &self,
        apply: WriteRequest<'_>,
        created: Rc<Live>,
        applied: &ManagerEntry,
    ) -> Result<Rc<Live>, ApiError> {
        let (mut live, mut retries) = (created.clone(), 1..ATTEMPTS);
        loop {
            let wanted =
                Live::with_managers(Value::clone(&live.object), &as_if_applied(live.managers(), applied));
            let patch = live.patch_to(&wanted);
            let error = match self
                .write(WriteRequest { verb: Verb::JsonPatch, body: &patch, ..apply }, false)
                .await
            {
                Ok(stored) if Rc::ptr_eq(&live, &created) => return Ok(stored.live),
                // The object has changed since we created it. Return it as we wrote it, so that a rollback can tell
                // what others have added.
                Ok(_) => {
                    let managers = as_if_applied(created.managers(), applied);
                    return Ok(Rc::new(Live::with_managers(Value::clone(&created.object), &managers)));
                }
                Err(error) if error.is(409) && retries.next().is_some() => error,
                Err(error) => return Err(error),
            };
            let now = self.fetch(apply.collection, apply.name).await?;
            live = now.filter(|now| now.object.uid() == created.object.uid()).ok_or(error)?;
        }
    }

    /// Checks a reply from the proxy's cache against the API server, and returns the current object. A GET of one
    /// object cannot bypass the cache, but the dry run of an empty patch does.
    pub(crate) async fn confirm(
        &self,
        collection: Collection<'_>,
        name: &str,
        cached: Reply,
    ) -> Result<Option<Reply>, ApiError> {
        let nothing = Patch::Merge(serde_json::Map::new());
        let request = collection.requests()?.patch(name, &PatchParams::default().dry_run(), &nothing)?;
        match self.call(request, Retry::Freely).await {
            Ok(now) if now.body.resource_version() != cached.body.resource_version() => Ok(Some(now)),
            Err(error) if error.is_not_found() => Ok(None),
            Ok(_) => Ok(Some(cached)),
            Err(error) if error.is_outage() => Err(error),
            // We may not patch, or a webhook refused. A list also bypasses the cache, but costs more.
            Err(_) => {
                let now = self
                    .list(collection, Selectors::NONE)
                    .await?
                    .into_iter()
                    .find(|object| object.name() == name);
                Ok(now.map(|body| Reply { body, ..cached }))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{entry, spelt};

    #[test]
    fn only_an_owner_reference_is_taken_for_one() {
        let encoded = |text: &str| base64::prelude::BASE64_URL_SAFE.encode(text);
        assert_eq!(owner_in(&encoded(r#"{"kind":"App","uid":"u1"}"#)).as_deref(), Some("u1"));
        assert!([encoded("{}"), "admin".into(), String::new()].iter().all(|name| owner_in(name).is_none()));
    }

    #[test]
    fn the_creation_keeps_nothing_but_the_owner() {
        let marks = "metadata.annotations:operator-sdk/primary-resource metadata.ownerReferences";
        let created = vec![
            entry("us", "Update", &format!("data.a default {marks}")),
            entry("them", "Update", "status"),
        ];
        assert_eq!(
            spelt(&as_if_applied(created, &entry("us", "Apply", "data.a"))),
            [format!("us {}", marks.replace(':', ".")), "them status".into(), "us data.a".into()]
        );
    }
}
