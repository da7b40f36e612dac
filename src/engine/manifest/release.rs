//! A chart's release, as the cluster held it when the chart was rendered.

use cluster::object::conventions::helm;
use cluster::object::{Id, Object};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Clusters remember these two: how they are spelt must never change.
const RECORD_PREFIX: &str = "k8s-template.chart.";
const STAGE: &str = "k8s-template/stage";

/// How far a release has come. It tells an install from an upgrade, and which hooks an interrupted run still owes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReleaseStage {
    /// In this stage, and in the other two that are under way, the pre hooks have succeeded.
    Installing,
    Installed,
    Upgrading,
    Removing,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Release {
    pub name: String,
    pub namespace: String,
    pub stage: Option<ReleaseStage>,
    /// Set while Helm still has records of it.
    pub helm: Option<HelmRelease>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct HelmRelease {
    /// Oldest first, without their data.
    pub records: Vec<Value>,
    /// What Helm may have written, by its last good revision and any that failed since.
    pub objects: Vec<Value>,
}

pub fn record_name(release: &str) -> String {
    format!("{RECORD_PREFIX}{release}")
}

pub fn stage_in(record: &Value) -> Option<ReleaseStage> {
    serde_json::from_value(record.annotation(STAGE)?.into()).ok()
}

impl Release {
    /// Our own record: a Secret without data.
    pub fn record(&self, stage: ReleaseStage) -> Value {
        let metadata = json!({"name": record_name(&self.name), "namespace": self.namespace, "annotations": {STAGE: stage}});
        json!({"apiVersion": "v1", "kind": "Secret", "type": "k8s-template/chart", "metadata": metadata})
    }

    /// `helm uninstall --keep-history` leaves records of what is gone.
    pub fn is_installed_by_helm(&self) -> bool {
        let newest = self.helm.as_ref().and_then(|helm| helm.records.last());
        newest.is_some_and(|record| record.label("status") != Some("uninstalled"))
    }

    pub fn is_upgrade(&self) -> bool {
        self.is_installed_by_helm()
            || matches!(self.stage, Some(ReleaseStage::Installed | ReleaseStage::Upgrading))
    }

    /// Whether the run only carries on with what exists, so that it must not replace a random password.
    pub fn keeps_random_values(&self) -> bool {
        self.helm.is_some() || self.stage == Some(ReleaseStage::Installing)
    }

    pub fn has_marked(&self, object: &Value) -> bool {
        helm::release_of(object) == Some((&self.namespace, &self.name))
    }

    /// Helm's manifests of an object, which need not name its namespace.
    pub fn helm_manifests(&self, id: &Id) -> Vec<&Value> {
        let is_about_it = |object: &&Value| {
            let namespace =
                Some(object.namespace()).filter(|given| !given.is_empty()).unwrap_or(&self.namespace);
            object.name() == id.name
                && object.is(&id.group, &id.kind)
                && (id.namespace.is_empty() || id.namespace == namespace)
        };
        self.helm.iter().flat_map(|helm| &helm.objects).filter(is_about_it).collect()
    }
}
