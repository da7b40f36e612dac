//! What we add to a Helm record, so that the next run can tell whether anything has changed without rendering.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Rendering;

pub const THIS_FORMAT: u32 = 1;

/// Digests of a chart's files, with those of its subcharts.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// The templates, default values and CRDs. A change of those is a change of the chart.
    pub core: String,
    /// All files. A change elsewhere counts only if the rendering shows it, since Helm may ignore that file.
    pub whole: String,
}

/// How far the run of a record has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    #[default]
    Begun,
    PreHooksDone,
    PostHooksDone,
}

// It has no `Debug`, since a rendering holds Secrets.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    pub format: u32,
    pub chart: Fingerprint,
    /// A digest of the values.
    pub values: String,
    /// The `.Release.Revision` that the chart was rendered with, and whether that was as an install.
    pub rendered_as: (u64, bool),
    /// Whether the record's hooks are those of an install.
    pub is_install: bool,
    /// A digest of the cluster's version and APIs, without those that the release itself adds.
    pub capabilities: String,
    /// For each API path that the chart has looked up outside of its release, a digest of the answer.
    pub lookups: BTreeMap<String, String>,
    /// The path and a digest of each file in `crds/` that the values enable.
    pub crds: Vec<(String, String)>,
    /// A digest of the record's objects.
    pub applied: String,
    /// The rendering before patches, mirrors and hashed names, if those have changed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original: Option<Rendering>,
    /// What the chart has rendered, if the record of a release from 0.2.0 has more of its live objects than random values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before_migration: Option<Rendering>,
    pub progress: Progress,
    /// What `helm history` shows once the run has succeeded.
    pub description: String,
    /// The identities of objects that have left the chart and are still in the cluster.
    pub leftovers: Vec<Value>,
}

impl Note {
    pub fn new() -> Self {
        Self { format: THIS_FORMAT, ..Self::default() }
    }
}
