//! A chart's release, as the cluster held it when the chart was rendered.

use cluster::object::conventions::helm;
use cluster::object::{Id, Object};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The name prefix and the annotation of our release record. Both are stored in clusters, so they must never change.
const RECORD_PREFIX: &str = "k8s-template.chart.";
const STAGE: &str = "k8s-template/stage";

/// How far a release has got. The stage tells an install from an upgrade, and shows which hooks are
/// still due after an interrupted run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReleaseStage {
    /// An install is under way, and its pre hooks have succeeded. The same goes for `Upgrading` and `Removing`.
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
    /// Helm's data about the release. `None` if Helm has no records of it.
    pub helm: Option<HelmRelease>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct HelmRelease {
    /// Helm's records of the release's revisions, oldest first and without their data.
    pub records: Vec<Value>,
    /// The objects that Helm may have written: those of its last deployed revision and of any failed ones since.
    pub objects: Vec<Value>,
}

/// Which chart a revision was rendered from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChartIdentity {
    pub name: String,
    pub version: String,
    pub app_version: Option<String>,
}

pub fn record_name(release: &str) -> String {
    format!("{RECORD_PREFIX}{release}")
}

pub fn stage_in(record: &Value) -> Option<ReleaseStage> {
    serde_json::from_value(record.annotation(STAGE)?.into()).ok()
}

impl Release {
    /// Builds our own record of the release, which is a Secret without data.
    pub fn record(&self, stage: ReleaseStage) -> Value {
        let metadata = json!({"name": record_name(&self.name), "namespace": self.namespace, "annotations": {STAGE: stage}});
        json!({"apiVersion": "v1", "kind": "Secret", "type": "k8s-template/chart", "metadata": metadata})
    }

    /// Whether Helm has the release installed. Records alone do not prove that, because
    /// `helm uninstall --keep-history` leaves them behind.
    pub fn is_installed_by_helm(&self) -> bool {
        let newest = self.helm.as_ref().and_then(|helm| helm.records.last());
        newest.is_some_and(|record| record.label("status") != Some("uninstalled"))
    }

    pub fn is_upgrade(&self) -> bool {
        self.is_installed_by_helm()
            || matches!(self.stage, Some(ReleaseStage::Installed | ReleaseStage::Upgrading))
    }

    /// Whether random values such as passwords must keep their live value. That is so when the run only continues with
    /// what exists: it takes over from Helm, or resumes an interrupted install.
    pub fn keeps_random_values(&self) -> bool {
        self.helm.is_some() || self.stage == Some(ReleaseStage::Installing)
    }

    pub fn has_marked(&self, object: &Value) -> bool {
        helm::release_of(object) == Some((&self.namespace, &self.name))
    }

    /// Helm's manifests for the object `id`. A manifest without a namespace is in the release's namespace.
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
