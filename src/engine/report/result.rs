//! The task's result, as playbooks and `--output json` get it. plugins/modules/k8s_template.py documents it.

use std::collections::{BTreeMap, BTreeSet};

use base::masking::Secrets;
use cluster::object::ownership::drift::Drift;
use cluster::object::{self, Object};
use jinja::Rendering;
use serde::Serialize;
use serde_json::Value;

use super::{Action, Diff, ModuleResult, ShownFinding};
use crate::engine::release::{ChartIdentity, Record};

pub type TaskResult = ModuleResult<TaskOutput>;

#[derive(Default, Serialize)]
pub struct TaskOutput {
    pub summary: Summary,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanResult>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart: Option<ChartResult>,
    /// Another run has changed the release since this one read it. The frontend then begins the task again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_overtaken: bool,
    /// For the role `manifests`: the application needs the stage that prunes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub prunes_later: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub findings: Option<Vec<ShownFinding>>,
    pub templates: Vec<Rendering>,
    pub images: BTreeSet<String>,
    pub resources: Vec<Resource>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<Vec<Diff>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub documents: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dest: Option<String>,
    #[serde(flatten)]
    pub compat: Option<CompatResult>,
}

impl TaskOutput {
    /// The output of a task that was interrupted, built from what it had reported about each resource until then.
    pub fn of_resources(resources: Vec<Resource>) -> Self {
        Self {
            summary: Summary::of(resources.iter().map(|resource| resource.action)),
            resources,
            ..Self::default()
        }
    }
}

/// How many resources have each action. Every action is listed, even with a count of zero.
#[derive(Serialize)]
pub struct Summary(pub BTreeMap<Action, usize>);

impl Summary {
    pub fn of(actions: impl IntoIterator<Item = Action>) -> Self {
        let mut counts = BTreeMap::from(Action::ALL.map(|action| (action, 0)));
        for action in actions {
            *counts.entry(action).or_default() += 1;
        }
        Self(counts)
    }
}

impl Default for Summary {
    fn default() -> Self {
        Self::of([])
    }
}

#[derive(Serialize)]
pub struct ChartResult {
    #[serde(flatten)]
    pub chart: ChartIdentity,
    pub revision: u64,
    pub notes: String,
    /// The values and the time are for the result of the module `helm`.
    #[serde(skip)]
    pub values: Value,
    #[serde(skip)]
    pub updated: String,
}

impl ChartResult {
    pub fn of(record: &Record) -> Self {
        let notes = record.body["info"]["notes"].as_str().unwrap_or_default().to_owned();
        let (values, updated) =
            (record.body["config"].clone(), record.body.text("/info/last_deployed").to_owned());
        Self { chart: record.chart(), revision: record.head.version, notes, values, updated }
    }

    pub(super) fn masked(mut self, secrets: &Secrets) -> Self {
        object::each_text(&mut self.values, &mut |text| *text = secrets.scrub(text));
        Self { notes: secrets.scrub(&self.notes), ..self }
    }
}

#[derive(Serialize)]
pub struct PlanResult {
    pub digest: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
}

#[derive(Serialize)]
pub struct Resource {
    pub id: String,
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub action: Action,
    pub changed: bool,
    pub source: Option<ResourceSource>,
    pub restarts: bool,
    pub drift: Vec<Drift>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<ResourceError>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready: Option<bool>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ready_assumed: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<ResourceCause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validated: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolled_back: Option<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct ResourceSource {
    pub file: String,
    pub document: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
}

#[derive(Serialize)]
pub struct ResourceError {
    pub code: Option<u16>,
    pub reason: String,
    pub message: String,
    pub fields: Vec<String>,
    pub variables: Vec<String>,
}

#[derive(Serialize)]
pub struct ResourceCause {
    pub pod: Option<String>,
    pub container: Option<String>,
    pub reason: String,
    pub message: String,
    pub log: String,
}

/// The keys that kubernetes.core returns for a successful task, or for each document if the task has several.
#[derive(Serialize)]
pub struct CompatResult {
    pub result: CompatObjects,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<u64>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum CompatObjects {
    One(Value),
    Several {
        results: Vec<CompatEntry>,
    },
    /// The server's responses to deleting objects by kind and labels.
    Answers(Vec<CompatObjects>),
}

#[derive(Serialize)]
pub struct CompatEntry {
    pub changed: bool,
    #[serde(flatten)]
    pub compat: CompatResult,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub msg: Option<String>,
}
