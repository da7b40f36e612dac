//! Converts an aggregated discovery response into the documents that `/apis` and each group version would return.
//!
//! https://kubernetes.io/docs/concepts/overview/kubernetes-api/#aggregated-discovery

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    APIGroup, APIGroupList, APIResource, APIResourceList, GroupVersionForDiscovery,
};
use kube::core::discovery::v2::{APIGroupDiscoveryList, APIResourceDiscovery, GroupVersionKind};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::object::Object;

pub struct Unfolded {
    /// The `APIGroupList` that a plain request for `/apis` returns.
    pub groups: Value,
    /// The `APIResourceList` of each API version. A version that the server marks as stale is left out, and must be
    /// requested separately.
    pub resources: Vec<(String, Value)>,
}

/// Splits up the response to `/apis`. If it is a plain list of groups, it is returned unchanged with no resources.
pub fn unfold(answer: Value) -> Unfolded {
    let aggregated = match APIGroupDiscoveryList::deserialize(&answer) {
        Ok(aggregated) if answer.kind() == "APIGroupDiscoveryList" => aggregated,
        _ => return Unfolded { groups: answer, resources: Vec::new() },
    };
    let mut groups = Vec::new();
    let mut resources = Vec::new();
    for group in aggregated.items {
        let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
        let mut versions = Vec::new();
        for served in group.versions {
            let version = served.version.unwrap_or_default();
            let group_version = format!("{name}/{version}");
            if served.freshness.as_deref() != Some("Stale") {
                let list = APIResourceList {
                    group_version: group_version.clone(),
                    resources: served.resources.into_iter().flat_map(with_subresources).collect(),
                };
                resources.push((group_version.clone(), json!(list)));
            }
            versions.push(GroupVersionForDiscovery { group_version, version });
        }
        groups.push(APIGroup {
            name,
            preferred_version: versions.first().cloned(),
            versions,
            ..Default::default()
        });
    }
    Unfolded { groups: json!(APIGroupList { groups }), resources }
}

/// Removes from an `APIGroupList` the group versions that `stays` does not pick, and the groups that are then empty.
pub fn keep_versions(list: &mut Value, stays: impl Fn(&str) -> bool) {
    let Some(Value::Array(groups)) = list.get_mut("groups") else { return };
    groups.retain_mut(|group| {
        let mut versions = group.items("/versions").to_vec();
        versions.retain(|version| stays(version.text("/groupVersion")));
        let Some(first) = versions.first().cloned() else { return false };
        if !versions.contains(&group["preferredVersion"]) {
            group["preferredVersion"] = first;
        }
        group["versions"] = versions.into();
        true
    });
}

/// Converts one resource into `APIResourceList` entries: one for itself, and one for each subresource.
fn with_subresources(resource: APIResourceDiscovery) -> Vec<APIResource> {
    let kind_in = |response: Option<GroupVersionKind>| response.and_then(|it| it.kind).unwrap_or_default();
    let plural = resource.resource.unwrap_or_default();
    let namespaced = resource.scope.as_deref() == Some("Namespaced");
    let mut entries = vec![APIResource {
        name: plural.clone(),
        singular_name: resource.singular_resource.unwrap_or_default(),
        short_names: Some(resource.short_names),
        kind: kind_in(resource.response_kind),
        verbs: resource.verbs,
        namespaced,
        ..Default::default()
    }];
    entries.extend(resource.subresources.into_iter().map(|part| APIResource {
        name: format!("{plural}/{}", part.subresource.unwrap_or_default()),
        kind: kind_in(part.response_kind),
        verbs: part.verbs,
        namespaced,
        ..Default::default()
    }));
    // A resource without a kind is only there to hold its subresources.
    entries.retain(|entry| !entry.kind.is_empty());
    entries
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::discovery::resource_type::listed_in;
    use crate::testing::yaml;

    const ANSWER: &str = "
        kind: APIGroupDiscoveryList
        items:
        - metadata: {name: shop.test}
          versions:
          - version: v2
            freshness: Current
            resources:
            - {resource: carts, singularResource: cart, shortNames: [ct], scope: Namespaced, verbs: [get],
               responseKind: {kind: Cart}, subresources: [{subresource: status, responseKind: {kind: Cart}}]}
            - {resource: tills, scope: Cluster, verbs: [create], responseKind: {kind: Till}}
            - {resource: doors, scope: Cluster, subresources: [{subresource: open, responseKind: {kind: Door}}]}
          - {version: v1, freshness: Stale}";

    #[test]
    fn kinds_are_as_their_own_document_has_them() {
        let (api_version, list) = &unfold(yaml(ANSWER)).resources[0];
        let own = yaml(
            "resources:
            - {name: carts, singularName: cart, shortNames: [ct], namespaced: true, kind: Cart, verbs: [get]}
            - {name: carts/status, namespaced: true, kind: Cart}
            - {name: tills, singularName: '', namespaced: false, kind: Till, verbs: [create]}",
        );
        assert_eq!(listed_in(api_version, list).unwrap(), listed_in("shop.test/v2", &own).unwrap());
        assert_eq!(list.items("/resources")[3]["name"], "doors/open");
    }

    #[test]
    fn a_stale_version_is_named_and_left_to_be_asked() {
        let Unfolded { groups, resources } = unfold(yaml(ANSWER));
        let group = &groups["groups"][0];
        assert_eq!(group["preferredVersion"]["groupVersion"], "shop.test/v2");
        assert_eq!(group["versions"][1]["groupVersion"], "shop.test/v1");
        assert_eq!(resources.len(), 1);

        let mut seen = groups.clone();
        keep_versions(&mut seen, |version| version != "shop.test/v2");
        assert_eq!(seen["groups"][0]["preferredVersion"]["groupVersion"], "shop.test/v1");
        keep_versions(&mut seen, |_| false);
        assert_eq!(seen["groups"], json!([]));
    }

    #[test]
    fn a_plain_list_of_groups_stays() {
        let plain = yaml("{kind: APIGroupList, groups: [{name: apps}]}");
        let Unfolded { groups, resources } = unfold(plain.clone());
        assert!(groups == plain && resources.is_empty());
    }
}
