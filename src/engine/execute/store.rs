//! Writes and wipes the Secrets of our storage. With a set, its parent lists each of them before it is written.

use std::cell::RefCell;
use std::collections::BTreeSet;

use cluster::object::{self, Id};
use cluster::{Validation, Verb, WriteRequest};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::sender::Sender;
use super::set_parent::SetParent;
use crate::engine::failure::Failure;
use crate::engine::plan::removal::deletion_checks::Permit;
use crate::engine::storage::{self, PARTS_AT_ONCE, Part, Place, SECRETS};

pub struct Store<'a> {
    sender: &'a Sender<'a>,
    parent: Option<&'a SetParent<'a>>,
    /// The parent need not list these any more.
    wiped: RefCell<BTreeSet<Place>>,
}

impl<'a> Store<'a> {
    pub fn new(sender: &'a Sender<'a>, parent: Option<&'a SetParent<'a>>) -> Self {
        Self { sender, parent, wiped: RefCell::default() }
    }

    pub fn wiped(&self) -> BTreeSet<Place> {
        self.wiped.borrow().clone()
    }

    pub async fn put(&self, places: &[Place], parts: &[Part]) -> Result<(), Failure> {
        self.wiped.borrow_mut().retain(|place| !places.contains(place));
        if let Some(parent) = self.parent {
            parent.change(|state| state.history.secrets.extend(places.iter().cloned())).await?;
        }
        let writes =
            stream::iter(places.iter().zip(parts)).map(|(place, part)| self.write(place, Some(part)));
        writes.buffer_unordered(PARTS_AT_ONCE).try_collect().await
    }

    /// Deletes the Secrets. A user who may not do that leaves them empty.
    pub async fn wipe(&self, places: &[Place]) -> Result<(), Failure> {
        let wipe = async |place: &Place| {
            let collection = SECRETS.within(place.namespace());
            match self.sender.delete(collection, place.name(), &Permit::for_storage(place)).await {
                Err(error) if error.is(403) => {
                    if self.sender.cluster().get(collection, place.name()).await?.is_some() {
                        self.write(place, None).await?;
                    }
                }
                deleted => drop(deleted?),
            }
            self.wiped.borrow_mut().insert(place.clone());
            Ok::<(), Failure>(())
        };
        let wiping = stream::iter(places).map(async |place| {
            wipe(place).await.map_err(|failure| failure.during(&format!("{place} cannot be deleted")))
        });
        wiping.buffer_unordered(PARTS_AT_ONCE).try_collect().await
    }

    async fn write(&self, place: &Place, part: Option<&Part>) -> Result<(), Failure> {
        let body = &self.secret(place, part);
        let (verb, manager, validation) = (Verb::Apply { force: true }, storage::MANAGER, Validation::Strict);
        let collection = SECRETS.within(place.namespace());
        let request = WriteRequest { collection, name: place.name(), verb, body, manager, validation };
        let send = async || Ok(self.sender.writer.write(request).await?);
        self.sender.retry.run(&Id::of(body), send).await.map(drop)
    }

    fn secret(&self, place: &Place, part: Option<&Part>) -> Value {
        let set = self.parent.map(|parent| &parent.plan.set);
        let mut secret = place.secret(set.map_or("", |set| &set.id), part);
        // Inside an operator the parent goes with the custom resource, and so must what it lists.
        let is_beside_parent = set.is_some_and(|set| set.namespace == place.namespace());
        if let Some(parent) = self.parent.filter(|_| is_beside_parent).and_then(SetParent::live)
            && let Some(owners) = parent.object.pointer("/metadata/ownerReferences")
        {
            object::set(&mut secret, &["metadata", "ownerReferences"], owners.clone());
        }
        secret
    }
}
