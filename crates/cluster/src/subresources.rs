//! The subresources of a Pod: its log, and commands in its containers.

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{AttachParams, AttachedProcess, LogParams};

use crate::client::attempt::AttemptError;
use crate::client::error::{ApiError, ErrorKind};
use crate::{Cluster, ResourceType, Writer, transport};

const MOST_LOG_BYTES: usize = 64 << 10;

impl Cluster<'_> {
    /// The last lines of a container's log, or of the log of its previous run.
    pub async fn log(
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
            limit_bytes: MOST_LOG_BYTES.try_into().ok(),
            ..LogParams::default()
        };
        let request = ResourceType::of::<Pod>().within(namespace).requests()?.logs(pod, &params)?;
        let body = transport::read_body(self.client.stream(request).await?).await;
        let mut bytes = body.map_err(|error| ApiError::new(ErrorKind::ConnectionLost, error.to_string()))?;
        // A line that was cut off may end in part of a Secret value, which masking would not recognise.
        if bytes.len() >= MOST_LOG_BYTES {
            bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').unwrap_or_default());
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

impl Writer<'_> {
    /// Starts a command in a container, over a WebSocket. It is never retried, since it may have started.
    pub async fn exec(
        &self,
        namespace: &str,
        pod: &str,
        command: &[String],
        params: &AttachParams,
    ) -> Result<AttachedProcess, ApiError> {
        // This call only validates the namespace, which kube's `Api` does not do.
        ResourceType::of::<Pod>().within(namespace).requests()?;
        let session = self.cluster().client.sessions.unexpired().await?;
        let pods: Api<Pod> = Api::namespaced(session.client.clone(), namespace);
        pods.exec(pod, command, params).await.map_err(|error| AttemptError::from(error).error)
    }
}
