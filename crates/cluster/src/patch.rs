//! Small edits of an object that exists: a patch of it or of a subresource, and the eviction of a Pod.

use http::{HeaderValue, header};
use k8s_openapi::api::core::v1::Pod;
use kube::core::params::{Patch, PatchParams, PostParams};
use serde_json::{Value, json};

use crate::client::retry::Retry;
use crate::write::add_parameter;
use crate::{ApiError, Cluster, Collection, DeleteOptions, ResourceType, Stored, Writer};

#[derive(Clone, Copy)]
pub struct PatchRequest<'a> {
    pub collection: Collection<'a>,
    pub name: &'a str,
    pub subresource: Option<&'a str>,
    /// A list is a JSON patch, and a mapping is a merge patch.
    pub patch: &'a Value,
    pub manager: &'a str,
}

impl Writer<'_> {
    pub async fn patch(&self, request: PatchRequest<'_>) -> Result<Stored, ApiError> {
        self.cluster().catalog.note_write(request.collection.resource);
        // A JSON patch that appends to a list, or removes by index, must not be applied twice.
        let retry = if request.patch.is_array() { Retry::OnlyIfNotDone } else { Retry::Idempotent };
        self.cluster().patch(request, retry).await
    }

    /// Asks once. The answer is 429 while a disruption budget forbids it.
    pub async fn evict(&self, namespace: &str, pod: &str, options: &DeleteOptions) -> Result<(), ApiError> {
        self.cluster().evict(namespace, pod, options, false).await
    }
}

impl Cluster<'_> {
    pub async fn dry_run_patch(&self, request: PatchRequest<'_>) -> Result<Stored, ApiError> {
        self.patch(request, Retry::Freely).await
    }

    pub async fn dry_run_evict(
        &self,
        namespace: &str,
        pod: &str,
        options: &DeleteOptions,
    ) -> Result<(), ApiError> {
        self.evict(namespace, pod, options, true).await
    }

    pub async fn get_subresource(
        &self,
        collection: Collection<'_>,
        name: &str,
        subresource: &str,
    ) -> Result<Value, ApiError> {
        Ok(self.call(collection.requests()?.get_subresource(subresource, name)?, Retry::Freely).await?.body)
    }

    /// Only a dry run is retried freely.
    async fn patch(&self, request: PatchRequest<'_>, retry: Retry) -> Result<Stored, ApiError> {
        let PatchRequest { collection, name, subresource, patch, manager } = request;
        let params = PatchParams {
            dry_run: retry == Retry::Freely,
            field_manager: Some(manager.into()),
            ..PatchParams::default()
        };
        let mut http = match subresource {
            Some(subresource) => {
                collection.requests()?.patch_subresource(subresource, name, &params, &Patch::Merge(patch))?
            }
            None => collection.requests()?.patch(name, &params, &Patch::Merge(patch))?,
        };
        if patch.is_array() {
            http.headers_mut()
                .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json-patch+json"));
        }
        add_parameter(&mut http, "fieldValidation=Warn")?;
        let reply = self.call(http, retry).await?;
        Ok(Stored { live: self.received(reply.body), is_new: false, warnings: reply.warnings })
    }

    async fn evict(
        &self,
        namespace: &str,
        pod: &str,
        options: &DeleteOptions,
        dry_run: bool,
    ) -> Result<(), ApiError> {
        let options = DeleteOptions { dry_run: dry_run.then(|| vec!["All".into()]), ..options.clone() };
        let metadata = json!({"name": pod, "namespace": namespace});
        let body = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options});
        let (requests, params) = (
            ResourceType::of::<Pod>().within(namespace).requests()?,
            PostParams { dry_run, field_manager: None },
        );
        let request = requests.create_subresource("eviction", pod, &params, body.to_string().into())?;
        self.call(request, Retry::Never).await.map(drop)
    }
}
