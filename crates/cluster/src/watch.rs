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
    /// The object as it is now, then its changes. Starting from its own version would fail for an old object,
    /// whose version has left the server's window.
    pub async fn watch(&self, collection: Collection<'_>, name: &str) -> Result<Watch, ApiError> {
        // An operator's cache takes a watch on one name for a read.
        if self.owner.is_some() || self.is_behind_a_cache.get() {
            return self.watch_all(collection).await;
        }
        let escaped = name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        self.watch_with(collection, Selectors::fields(&format!("metadata.name={escaped}"))).await
    }

    /// Changes from now on, without the objects that are there already, which may be very many.
    pub async fn watch_all(&self, collection: Collection<'_>) -> Result<Watch, ApiError> {
        let now = self.page(collection, Selectors::NONE, 1, "").await?.version;
        self.watch_since(collection, Selectors::NONE, &now).await
    }

    /// The objects that match now, then their changes.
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
    /// Nothing once the watch has ended, broken or expired.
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
