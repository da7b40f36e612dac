//! The identity of an object: its group, kind, namespace and name.

use std::fmt;

use serde_json::Value;

use super::Object;

/// Identifies an object, whatever its API version or content. It is displayed as `Kind.group/namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Id {
    pub group: String,
    pub kind: String,
    /// The namespace, which is empty for a cluster-scoped resource.
    pub namespace: String,
    /// The name, which is empty if the server will choose it.
    pub name: String,
}

impl Id {
    pub fn of(object: &Value) -> Self {
        let [group, kind, namespace, name] =
            [object.group(), object.kind(), object.namespace(), object.name()].map(str::to_owned);
        Self { group, kind, namespace, name }
    }

    /// The kind with its group, such as `Deployment.apps`. A core kind has no suffix: `Service`.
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

/// Whether Kubernetes has a cluster-scoped kind of this name.
pub fn is_cluster_scoped_kind(kind: &str) -> bool {
    const KINDS: &str = "APIService CSIDriver CSINode CertificateSigningRequest ClusterRole ClusterRoleBinding \
        ClusterTrustBundle CustomResourceDefinition DeviceClass FlowSchema IPAddress IngressClass MutatingAdmissionPolicy \
        MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace Node PersistentVolume PriorityClass \
        PriorityLevelConfiguration ResourceSlice RuntimeClass ServiceCIDR StorageClass ValidatingAdmissionPolicy \
        ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment VolumeAttributesClass";
    KINDS.split(' ').any(|known| known == kind)
}
