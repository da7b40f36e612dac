//! Describes how the server serves one kind, and picks the resource that a name refers to.

use std::rc::Rc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use k8s_openapi::{NamespaceResourceScope, Resource};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Collection;
use crate::client::error::{ApiError, ErrorKind};
use crate::object::identity::group_of;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResourceType {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub is_namespaced: bool,
    pub has_status: bool,
    /// Whether the resource supports `get`. A TokenReview, for example, can be created but never read.
    pub is_readable: bool,
    other_names: Vec<String>,
}

impl ResourceType {
    /// Describes a well-known kind without asking discovery.
    pub fn known(api_version: &str, kind: &str, plural: &str, is_namespaced: bool) -> Self {
        let (api_version, kind, plural) = (api_version.into(), kind.into(), plural.into());
        Self {
            api_version,
            kind,
            plural,
            is_namespaced,
            has_status: true,
            is_readable: true,
            other_names: Vec::new(),
        }
    }

    /// Describes a namespaced built-in kind from its `k8s_openapi` type.
    pub fn of<K: Resource<Scope = NamespaceResourceScope>>() -> Self {
        Self::known(K::API_VERSION, K::KIND, K::URL_PATH_SEGMENT, true)
    }

    pub fn within<'a>(&'a self, namespace: &'a str) -> Collection<'a> {
        Collection { resource: self, namespace }
    }

    /// Returns this kind as if it were cluster-scoped, so that a list covers all namespaces.
    pub fn across_namespaces(&self) -> Self {
        Self::known(&self.api_version, &self.kind, &self.plural, false)
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    pub fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn answers_to(&self, name: &str) -> bool {
        self.kind == name || self.plural == name || self.other_names.iter().any(|other| other == name)
    }
}

/// The kinds in the discovery document of one group version.
pub fn listed_in(api_version: &str, document: &Value) -> Result<Vec<Rc<ResourceType>>, ApiError> {
    // Only `resources` is parsed, because aggregated APIs differ in the other fields that they write.
    let entries: Option<Vec<APIResource>> =
        Deserialize::deserialize(&document["resources"]).map_err(|_| {
            ApiError::new(
                ErrorKind::BadGateway(None),
                format!("the list of kinds in {api_version} is malformed"),
            )
        })?;
    let entries = entries.unwrap_or_default();
    let describe = |entry: &APIResource| {
        let status = format!("{}/status", entry.name);
        let other_names = entry.short_names.iter().flatten().chain([&entry.singular_name]);
        Rc::new(ResourceType {
            has_status: entries.iter().any(|other| other.name == status),
            is_readable: entry.verbs.iter().any(|verb| verb == "get"),
            other_names: other_names.filter(|name| !name.is_empty()).cloned().collect(),
            ..ResourceType::known(api_version, &entry.kind, &entry.name, entry.namespaced)
        })
    };
    Ok(entries.iter().filter(|entry| !entry.name.contains('/')).map(describe).collect())
}

/// Picks the resource that `name` refers to. Several resources may serve one kind, as OpenShift's `processedtemplates`
/// and `templates` do. Like kubectl we take the last, but we prefer one that can be read, because the others store
/// nothing.
pub fn choose<'r>(
    candidates: impl IntoIterator<Item = &'r Rc<ResourceType>>,
    name: &str,
) -> Option<Rc<ResourceType>> {
    let named = candidates.into_iter().filter(|resource| resource.answers_to(name));
    named
        .max_by_key(|resource| (resource.kind == name, resource.plural == name, resource.is_readable))
        .cloned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn of_several_resources_the_one_that_stores_is_meant() {
        let resource = |plural, verb| format!("{{name: {plural}, kind: Template, verbs: [{verb}]}}");
        for (first, second, name, expected) in [
            (("processed", "create"), ("templates", "get"), "Template", "templates"),
            (("templates", "get"), ("processed", "create"), "Template", "templates"),
            (("older", "get"), ("templates", "get"), "Template", "templates"),
            (("processed", "create"), ("templates", "get"), "processed", "processed"),
        ] {
            let list =
                format!("{{resources: [{}, {}]}}", resource(first.0, first.1), resource(second.0, second.1));
            assert_eq!(
                choose(&listed_in("v1", &yaml(&list)).unwrap(), name).unwrap().plural,
                expected,
                "{list}"
            );
        }
    }
}
