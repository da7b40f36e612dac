//! The log of a container.

use base::backoff::Backoff;
use k8s_openapi::api::core::v1::Pod;
use kube::api::LogParams;
use tokio::time::timeout;

use crate::client::attempt::AttemptError;
use crate::{ApiError, Cluster, Collection, ResourceType, transport};

const MOST_EXCERPT_BYTES: usize = 64 << 10;

impl Cluster<'_> {
    /// The last lines of a container's log, or of the log of its previous run. It makes one attempt.
    pub async fn log_excerpt(
        &self,
        namespace: &str,
        pod: &str,
        container: &str,
        is_previous: bool,
        lines: usize,
    ) -> Result<String, ApiError> {
        let params = LogParams {
            container: Some(container.into()),
            previous: is_previous,
            tail_lines: lines.try_into().ok(),
            limit_bytes: MOST_EXCERPT_BYTES.try_into().ok(),
            ..LogParams::default()
        };
        let mut bytes = self.read_log(ResourceType::of::<Pod>().within(namespace), pod, &params).await?;
        // A line that was cut off may end in part of a Secret value, which masking would not recognise.
        if bytes.len() >= MOST_EXCERPT_BYTES {
            bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').unwrap_or_default());
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The whole log. One that is cut short is read again, within `request_timeout`.
    pub async fn log(
        &self,
        collection: Collection<'_>,
        name: &str,
        params: &LogParams,
    ) -> Result<Vec<u8>, ApiError> {
        let timed_out = |_| Err(AttemptError::timed_out(&self.server(), self.timeout()).error);
        let mut backoff = Backoff::within(self.timeout());
        loop {
            match timeout(self.timeout(), self.read_log(collection, name, params))
                .await
                .unwrap_or_else(timed_out)
            {
                Err(error) if error.is_outage() && self.client.has_answered() && backoff.pause().await => {}
                ended => return ended,
            }
        }
    }

    async fn read_log(
        &self,
        collection: Collection<'_>,
        name: &str,
        params: &LogParams,
    ) -> Result<Vec<u8>, ApiError> {
        let response = self.client.stream(collection.requests()?.logs(name, params)?).await?;
        transport::read_body(response)
            .await
            .map_err(|cause| AttemptError::unreadable(&self.server(), cause).error)
    }
}
