//! `managedFields`: who owns which fields.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fields;
use super::fields::{Fields, Path};
use crate::object::Object;

/// The prefix of the names of our own field managers.
pub const PREFIX: &str = "k8s_template/";
/// The field manager that holds the fields which no template declares any more, but which were left in place.
pub const RELEASED: &str = "k8s_template-released";

/// The field managers of Kubernetes itself. They fill in objects that people created, such as a token Secret or a
/// ClusterRole's rules.
const SYSTEM: [&str; 6] = [
    "kube-controller-manager",
    "clusterrole-aggregation-controller",
    "kube-apiserver",
    "kube-scheduler",
    "kubelet",
    "k3s",
];

/// One entry of `managedFields`. It serializes back to what the server sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ManagerEntry {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fields_type: Option<String>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub fields_v1: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manager: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subresource: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
}

impl ManagerEntry {
    pub fn name(&self) -> &str {
        self.manager.as_deref().unwrap_or_default()
    }

    pub fn is_apply(&self) -> bool {
        self.operation.as_deref() == Some("Apply")
    }

    /// The subresource that the manager wrote through. It is empty for the object itself.
    pub fn subresource(&self) -> &str {
        self.subresource.as_deref().unwrap_or_default()
    }

    pub fn tree(&self) -> &Value {
        &self.fields_v1
    }

    pub fn set_fields(&mut self, fields: &Fields) {
        self.fields_v1 = fields::to_tree(fields);
    }

    pub fn fields(&self) -> Fields {
        fields::from_tree(self.tree())
    }

    pub fn owns(&self, keys: &[&str]) -> bool {
        keys.iter().fold(self.tree(), |node, key| &node[format!("f:{key}")]).is_object()
    }

    pub fn is_apply_of(&self, manager: &str) -> bool {
        self.name() == manager && self.is_apply() && self.subresource().is_empty()
    }

    /// Whether the manager wrote through a subresource such as `status` or `scale`, or is a part of Kubernetes itself.
    pub fn is_system(&self) -> bool {
        !self.subresource().is_empty() || SYSTEM.contains(&self.name())
    }

    /// Whether the manager is a tool with which a person may have written this manifest before, rather than a
    /// controller. That covers kubectl, the Python client of kubernetes.core, and this module.
    pub fn is_predecessor(&self) -> bool {
        let name = self.name();
        name.starts_with(PREFIX)
            || name.starts_with("kubectl")
            || matches!(name, RELEASED | "OpenAPI-Generator" | "Swagger-Codegen" | "before-first-apply")
    }
}

/// Builds a `managedFields` entry. `operation` is `Apply` or `Update`.
pub fn entry(manager: &str, operation: &str, api_version: &str, fields: &Fields) -> ManagerEntry {
    let mut entry = ManagerEntry {
        manager: Some(manager.into()),
        operation: Some(operation.into()),
        api_version: Some(api_version.into()),
        fields_type: Some("FieldsV1".into()),
        ..ManagerEntry::default()
    };
    entry.set_fields(fields);
    entry
}

/// Whether the server would treat these as the same entry, whatever their fields and times.
pub fn is_same_entry(a: &ManagerEntry, b: &ManagerEntry) -> bool {
    (a.name(), a.is_apply(), a.subresource()) == (b.name(), b.is_apply(), b.subresource())
        && (a.is_apply() || a.api_version == b.api_version)
}

pub fn fields_of<'a>(entries: impl IntoIterator<Item = &'a ManagerEntry>) -> Fields {
    entries.into_iter().flat_map(ManagerEntry::fields).collect()
}

pub fn applied_by(managers: &[ManagerEntry], manager: &str) -> Fields {
    fields_of(managers.iter().filter(|entry| entry.is_apply_of(manager)))
}

pub fn owned_by(managers: &[ManagerEntry], manager: &str) -> Fields {
    fields_of(managers.iter().filter(|entry| entry.name() == manager))
}

/// Returns the entry with only the fields that `stays` picks, or `None` if no field is left.
pub fn narrowed(mut entry: ManagerEntry, stays: impl Fn(&Path) -> bool) -> Option<ManagerEntry> {
    let owned = entry.fields();
    let kept: Fields = owned.iter().filter(|path| stays(path)).cloned().collect();
    if kept != owned {
        entry.set_fields(&kept);
    }
    (!kept.is_empty()).then_some(entry)
}

/// Merges `entry` into the matching entry of `managers`, or appends it if there is none.
pub fn add(managers: &mut Vec<ManagerEntry>, entry: ManagerEntry) {
    match managers.iter_mut().find(|known| is_same_entry(known, &entry)) {
        Some(known) => known.set_fields(&fields_of([&*known, &entry])),
        None => managers.push(entry),
    }
}

/// Whether a field is outside of the metadata and the status.
pub fn is_content(path: &Path) -> bool {
    path.first().is_some_and(|top| top != "f:metadata" && top != "f:status")
}

/// The keys of a ConfigMap or Secret that no manager owns, such as those that were applied as `stringData`.
pub fn unowned_data(object: &Value, managers: &[ManagerEntry]) -> Fields {
    let mut unowned = Fields::new();
    for field in ["data", "binaryData"].into_iter().filter(|_| object.group().is_empty()) {
        let keys = object[field].as_object().into_iter().flat_map(|data| data.keys());
        let free = keys.filter(|key| !managers.iter().any(|entry| entry.owns(&[field, key])));
        unowned.extend(free.map(|key| fields::path(&[field, key])));
    }
    unowned
}
