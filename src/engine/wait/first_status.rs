//! Decides how long to wait for a custom resource of an unknown kind to get its first status.
//!
//! Without a status it looks ready, but its controller may not have seen it yet. Or it may have no controller at all.

use std::time::Duration;

use cluster::object::Object;
use cluster::object::readiness::has_no_status;
use cluster::{ResourceType, Selectors};
use serde_json::Value;

use super::{Subject, Waiter};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StatusSupport {
    /// The CRD has no status subresource, or its schema does not allow a status.
    None,
    /// The CRD does not show whether to expect a status, or cannot be read.
    Unknown,
    /// The CRD declares `conditions` or `observedGeneration` in the status.
    Declared,
    /// The CRD declares a status as for `Declared`, and other objects of the kind have one.
    Proven,
    /// Another object of the kind got no status in time, so further objects are not waited for.
    Silent,
}

impl StatusSupport {
    /// How long to wait for a first status. `None` if only the wait's own timeout applies.
    pub fn grace(self) -> Option<Duration> {
        match self {
            Self::None | Self::Silent => Some(Duration::ZERO),
            Self::Unknown => Some(Duration::from_secs(5)),
            // An operator that was just installed takes a while to win its leader election.
            Self::Declared => Some(Duration::from_secs(30)),
            Self::Proven => None,
        }
    }
}

fn crd_name(resource: &ResourceType) -> String {
    format!("{}.{}", resource.plural, resource.group())
}

fn declared_in(crd: &Value, api_version: &str) -> StatusSupport {
    let is_in_use = |version: &&Value| api_version.rsplit('/').next() == version["name"].as_str();
    let Some(version) = crd.items("/spec/versions").iter().find(is_in_use) else {
        return StatusSupport::Unknown;
    };
    let schema = &version["schema"]["openAPIV3Schema"];
    let status = &schema["properties"]["status"];
    if !version["subresources"]["status"].is_object()
        || status.is_null() && schema["x-kubernetes-preserve-unknown-fields"] != true
    {
        StatusSupport::None
    } else if ["conditions", "observedGeneration"].iter().any(|field| status["properties"][field].is_object())
    {
        StatusSupport::Declared
    } else {
        StatusSupport::Unknown
    }
}

impl Waiter<'_> {
    pub(super) async fn status_support(&self, Subject { collection, .. }: Subject<'_>) -> StatusSupport {
        let (name, mut known) = (crd_name(collection.resource), self.status_support.lock().await);
        if let Some(support) = known.get(&name) {
            return *support;
        }
        let crds = ResourceType::known(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "customresourcedefinitions",
            false,
        );
        let mut support = match collection.resource.has_status {
            true => match self.cluster.fetch_if_allowed(crds.within(""), &name).await {
                Ok(Some(crd)) => declared_in(&crd.object, &collection.resource.api_version),
                _ => StatusSupport::Unknown,
            },
            false => StatusSupport::None,
        };
        if support == StatusSupport::Declared
            && let Ok(others) = self.cluster.page(collection, Selectors::NONE, 5, "").await
            && !others.items.iter().all(has_no_status)
        {
            support = StatusSupport::Proven;
        }
        *known.entry(name).or_insert(support)
    }

    pub(super) async fn note_silence(&self, subject: Subject<'_>) {
        self.status_support.lock().await.insert(crd_name(subject.collection.resource), StatusSupport::Silent);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn a_crd_tells_whether_to_expect_a_status() {
        for (subresources, schema, expected) in [
            (
                "{status: {}}",
                "{properties: {status: {properties: {conditions: {}}}}}",
                StatusSupport::Declared,
            ),
            ("{status: {}}", "{properties: {status: {}}}", StatusSupport::Unknown),
            ("{status: {}}", "{x-kubernetes-preserve-unknown-fields: true}", StatusSupport::Unknown),
            ("{status: {}}", "{properties: {spec: {}}}", StatusSupport::None),
            ("{}", "{x-kubernetes-preserve-unknown-fields: true}", StatusSupport::None),
        ] {
            let crd = yaml(&format!(
                "{{spec: {{versions: [{{name: v1, subresources: {subresources}, schema: {{openAPIV3Schema: {schema}}}}}]}}}}"
            ));
            assert_eq!(declared_in(&crd, "x.io/v1"), expected, "{subresources} {schema}");
        }
    }
}
