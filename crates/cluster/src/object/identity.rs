//! What makes a resource the same resource.

use std::fmt;

use serde_json::Value;

use super::Object;

/// `Kind.group/namespace/name`. Version, position and content are no part of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Id {
    pub group: String,
    pub kind: String,
    /// Empty for a cluster-scoped resource.
    pub namespace: String,
    /// Empty where the server will choose it.
    pub name: String,
}

impl Id {
    pub fn of(object: &Value) -> Self {
        let [group, kind, namespace, name] =
            [object.group(), object.kind(), object.namespace(), object.name()].map(str::to_owned);
        Self { group, kind, namespace, name }
    }

    /// `Deployment.apps`, or `Service` for a core kind.
    pub fn group_kind(&self) -> String {
        if self.group.is_empty() { self.kind.clone() } else { format!("{}.{}", self.kind, self.group) }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.group_kind())?;
        [&self.namespace, &self.name]
            .iter()
            .filter(|part| !part.is_empty())
            .try_for_each(|part| write!(f, "/{part}"))
    }
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Whether Kubernetes itself serves this group. Add-ons use `k8s.io` too, so the suffix does not tell.
pub fn is_built_in(group: &str) -> bool {
    const GROUPS: &str = "admissionregistration apiextensions apiregistration authentication authorization \
        certificates coordination discovery events flowcontrol.apiserver internal.apiserver networking node \
        rbac.authorization resource scheduling storage storagemigration";
    !group.contains('.')
        || group.strip_suffix(".k8s.io").is_some_and(|stem| GROUPS.split(' ').any(|g| g == stem))
}
