//! Watches objects.

use http_body_util::BodyExt;
use kube::client::Body;
use kube::core::WatchEvent;
use serde::Deserialize;
use serde_json::Value;

use crate::client::Cluster;
use crate::client::error::ApiError;
use crate::{Collection, Selectors};

pub enum ObjectEvent {
    Updated(Value),
    Deleted(Value),
}

pub struct Watch {
    body: Body,
    buffer: Vec<u8>,
}

impl Cluster<'_> {
    /// Watches one object: first its current state, then its changes. The watch does not start from the object's own
    /// `resourceVersion`, because for an old object the server no longer has that version.
    ///
    /// Behind an operator's proxy this is [`Self::watch_all`], which reports only changes, and those of every object.
    pub async fn watch(&self, collection: Collection<'_>, name: &str) -> Result<Watch, ApiError> {
        // An operator's proxy mistakes a watch on one name for a read, and answers from its cache.
        if self.owner.is_some() || self.is_behind_a_cache.get() {
            return self.watch_all(collection).await;
        }
        let escaped = name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        self.watch_with(collection, Selectors::fields(&format!("metadata.name={escaped}"))).await
    }

    /// Watches for future changes only. It skips the existing objects, of which there may be very many.
    pub async fn watch_all(&self, collection: Collection<'_>) -> Result<Watch, ApiError> {
        let now = self.page(collection, Selectors::NONE, 1, "").await?.version;
        self.watch_since(collection, Selectors::NONE, &now).await
    }

    /// Watches the objects that match: first their current state, then their changes.
    pub async fn watch_with(
        &self,
        collection: Collection<'_>,
        selectors: Selectors<'_>,
    ) -> Result<Watch, ApiError> {
        self.watch_since(collection, selectors, "").await
    }

    async fn watch_since(
        &self,
        collection: Collection<'_>,
        selectors: Selectors<'_>,
        version: &str,
    ) -> Result<Watch, ApiError> {
        let response =
            self.client.stream(collection.requests()?.watch(&selectors.for_watch(), version)?).await?;
        Ok(Watch { body: response.into_body(), buffer: Vec::new() })
    }
}

impl Watch {
    /// Returns the next event, or `None` once the watch has ended, broken or expired.
    pub async fn next(&mut self) -> Option<ObjectEvent> {
        loop {
            let Some(end) = self.buffer.iter().position(|byte| *byte == b'\n') else {
                self.buffer.extend(self.body.frame().await?.ok()?.into_data().unwrap_or_default());
                continue;
            };
            let line: Vec<u8> = self.buffer.drain(..=end).collect();
            return match WatchEvent::deserialize(base::json::parse(&line).ok()?).ok()? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    Some(ObjectEvent::Updated(object))
                }
                WatchEvent::Deleted(object) => Some(ObjectEvent::Deleted(object)),
                _ => None,
            };
        }
    }
}
