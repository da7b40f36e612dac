//! The common kinds that every supported server serves, in one version only. A task that has no others needs no
//! discovery, which is a fifth of its time over a slow network. tests/cluster checks this table against real servers.

use std::rc::Rc;

use super::resource_type::ResourceType;
use crate::object::identity::group_of;

/// The API version, kind and plural, whether it is namespaced, and whether it has the subresource `status`.
const KINDS: [(&str, &str, &str, bool, bool); 18] = [
    ("v1", "ConfigMap", "configmaps", true, false),
    ("v1", "Namespace", "namespaces", false, true),
    ("v1", "PersistentVolumeClaim", "persistentvolumeclaims", true, true),
    ("v1", "Pod", "pods", true, true),
    ("v1", "Secret", "secrets", true, false),
    ("v1", "Service", "services", true, true),
    ("v1", "ServiceAccount", "serviceaccounts", true, false),
    ("apps/v1", "DaemonSet", "daemonsets", true, true),
    ("apps/v1", "Deployment", "deployments", true, true),
    ("apps/v1", "StatefulSet", "statefulsets", true, true),
    ("batch/v1", "CronJob", "cronjobs", true, true),
    ("batch/v1", "Job", "jobs", true, true),
    ("networking.k8s.io/v1", "Ingress", "ingresses", true, true),
    ("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", true, true),
    ("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", false, false),
    ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", false, false),
    ("rbac.authorization.k8s.io/v1", "Role", "roles", true, false),
    ("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings", true, false),
];

pub fn in_group(group: &str, kind: &str) -> Option<Rc<ResourceType>> {
    let row =
        KINDS.into_iter().find(|(api_version, known, ..)| *known == kind && group_of(api_version) == group);
    let (api_version, kind, plural, is_namespaced, has_status) = row?;
    let mut resource = ResourceType::known(api_version, kind, plural, is_namespaced);
    resource.has_status = has_status;
    Some(Rc::new(resource))
}

pub fn in_version(api_version: &str, kind: &str) -> Option<Rc<ResourceType>> {
    in_group(group_of(api_version), kind).filter(|resource| resource.api_version == api_version)
}
