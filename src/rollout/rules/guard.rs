//! What may be deleted without being asked for by name.

use serde_json::Value;

use super::fields::{self, Path};
use crate::manifest::Object;
use crate::manifest::identity::{Id, is_built_in};
use crate::manifest::normalize::LAST_APPLIED;
use crate::rollout::apply_set::{ADOPTED_FROM, PART_OF};

/// Marks that other deployment tools leave on what they manage: where, the key, and the tool.
const MARKS: [(&str, &str, &str); 6] = [
    ("annotations", LAST_APPLIED, "kubectl apply"),
    ("annotations", "meta.helm.sh/release-name", "Helm"),
    ("annotations", "argocd.argoproj.io/tracking-id", "Argo CD"),
    ("labels", "kustomize.toolkit.fluxcd.io/name", "Flux"),
    ("labels", "kapp.k14s.io/app", "kapp"),
    ("labels", "objectset.rio.cattle.io/hash", "Rancher"),
];

/// Deleting one of these can destroy data.
pub fn is_guarded(id: &Id) -> bool {
    matches!(
        id.group_kind().as_str(),
        "Namespace"
            | "PersistentVolume"
            | "PersistentVolumeClaim"
            | "CustomResourceDefinition.apiextensions.k8s.io"
    )
}

pub fn is_named(id: &Id, allow_delete: &[String]) -> bool {
    allow_delete
        .iter()
        .any(|entry| entry.eq_ignore_ascii_case(&id.kind) || entry.eq_ignore_ascii_case(&id.group_kind()))
}

/// The guarded kind that deleting `object` would delete, unless `allow_delete` names it.
pub fn forbidden_kind(object: &Value, allow_delete: &[String]) -> Option<String> {
    let mut id = Id::of(object);
    if object["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
        && !object.items("/spec/volumeClaimTemplates").is_empty()
    {
        (id.group, id.kind) = (String::new(), "PersistentVolumeClaim".into());
    }
    (is_guarded(&id) && !is_named(&id, allow_delete)).then_some(id.kind)
}

/// Lower goes first: custom resources while their operator still runs, then workloads before what they use.
pub fn deletion_rank(id: &Id) -> u8 {
    match id.kind.as_str() {
        _ if !is_built_in(&id.group) => 0,
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" | "APIService" | "Ingress" => 1,
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "CronJob" | "Job" | "Pod" => 2,
        "PersistentVolume" | "CustomResourceDefinition" => 4,
        "Namespace" => 5,
        _ => 3,
    }
}

pub enum Claim {
    OursAlone,
    /// Someone copied the set's label onto an object of their own.
    NotOurs,
    /// With the name of the other owner.
    Shared(String),
}

/// How many fields an entry owns outside the metadata and the status.
fn content_size(entry: &Value) -> usize {
    // The aggregation controller applies the rules of a ClusterRole that is ours.
    if !entry.text("/subresource").is_empty() || entry["manager"] == "clusterrole-aggregation-controller" {
        return 0;
    }
    let is_content = |path: &&Path| path.first().is_some_and(|top| top != "f:metadata" && top != "f:status");
    fields::from_tree(&entry["fieldsV1"]).iter().filter(is_content).count()
}

/// The manager that an object mostly belongs to, unless it applies: that one counts as an owner in any case.
pub fn main_updater(managers: &[Value]) -> Option<&str> {
    // The built-in controllers fill in what people made, such as a token's Secret.
    let makers = managers.iter().filter(|entry| entry["manager"] != "kube-controller-manager");
    let sizes = makers.map(|entry| (entry, content_size(entry))).filter(|(_, size)| *size > 0);
    let (main, _) = sizes.max_by_key(|(_, size)| *size)?;
    (main["operation"] == "Update").then(|| main.text("/manager"))
}

/// Whose an object with the set's label is.
pub fn claim_on(object: &Value, managers: &[Value], manager: &str) -> Claim {
    let (ours, others): (Vec<&Value>, Vec<&Value>) =
        managers.iter().partition(|entry| entry["manager"] == manager);
    let is_ours = |place: &str, key: &str| {
        ours.iter().any(|entry| {
            entry["fieldsV1"]["f:metadata"][format!("f:{place}")][format!("f:{key}")].is_object()
        })
    };
    if !is_ours("labels", PART_OF) {
        return Claim::NotOurs;
    }
    let we_set_owners =
        ours.iter().any(|entry| entry["fieldsV1"]["f:metadata"]["f:ownerReferences"].is_object());
    let owner = object.items("/metadata/ownerReferences").first().filter(|_| !we_set_owners);
    let owner = owner.map(|owner| format!("{} {}", owner.kind(), owner.text("/name")));
    let tool = MARKS
        .iter()
        .find(|(place, key, _)| object["metadata"][place][key].is_string() && !is_ours(place, key));
    // Any other manager that updates is a controller or a person at work on our object.
    let is_owner = |entry: &&&Value| {
        (entry["operation"] == "Apply" || object.annotation(ADOPTED_FROM) == entry["manager"].as_str())
            && content_size(entry) > 0
    };
    let applier =
        others.iter().find(is_owner).map(|entry| format!("the field manager '{}'", entry.text("/manager")));
    owner.or(tool.map(|(.., tool)| (*tool).to_owned())).or(applier).map_or(Claim::OursAlone, Claim::Shared)
}
