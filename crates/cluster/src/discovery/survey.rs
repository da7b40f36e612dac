//! Lists all that the server serves, with every detail of its discovery documents.

use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use serde::Deserialize;

use super::{api_path, group_versions};
use crate::client::retry::Retry;
use crate::object::Object;
use crate::{ApiError, Cluster};

pub struct ServedVersion {
    pub api_version: String,
    /// Whether it is the version that its group prefers.
    pub is_preferred: bool,
    /// An aggregated API may be registered, and yet not answer.
    pub resources: Result<Vec<APIResource>, ApiError>,
}

impl Cluster<'_> {
    pub async fn survey(&self) -> Result<Vec<ServedVersion>, ApiError> {
        let groups = self.get_path("/apis", Retry::Freely).await?.body;
        let is_preferred = |api_version: &str| {
            let mut all = groups.items("/groups").iter();
            api_version == "v1"
                || all.any(|group| group.text("/preferredVersion/groupVersion") == api_version)
        };
        let describe = async |api_version: String| {
            let reply = self.get_path(&api_path(&api_version), Retry::Briefly).await;
            let resources = reply.map(|reply| Vec::deserialize(&reply.body["resources"]).unwrap_or_default());
            ServedVersion { is_preferred: is_preferred(&api_version), api_version, resources }
        };
        let api_versions = ["v1".to_owned()].into_iter().chain(group_versions(&groups)?);
        Ok(stream::iter(api_versions).map(describe).buffered(16).collect().await)
    }
}
