//! The options that say where a task's documents come from.

use jinja::Renderer;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::engine::chart::Chart;

// This does not derive `Debug`, because definitions and chart values may hold passwords.
#[derive(Clone, Serialize, Deserialize)]
pub struct Options {
    pub template: Option<Value>,
    pub renderer: Renderer,
    pub src: Option<String>,
    pub resource_definition: Option<Value>,
    pub chart: Option<Chart>,
    pub api_version: String,
    pub kind: Option<String>,
    pub name: Option<String>,
    pub generate_name: Option<String>,
    pub patches: Vec<Patch>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    pub patch: Option<Value>,
    pub path: Option<String>,
    pub target: Option<Value>,
    pub options: Option<Value>,
}
