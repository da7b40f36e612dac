//! What the renderer asks of Ansible's templar.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

/// A template value, in the form that `wire` describes.
pub type Wire = Value;

pub trait Templar: Send + Sync {
    /// Starts a template.
    fn begin(&self, path: &str, full_path: &Path) -> Result<TemplateScope>;
    fn variable(&self, name: &str) -> Result<Option<Wire>>;
    fn variable_names(&self) -> Result<Vec<String>>;
    /// The values of variables that an error message holds.
    fn values_in(&self, message: &str) -> Result<Vec<String>>;
    /// Whether the value of any variable holds this text.
    fn any_value_holds(&self, text: &str) -> Result<bool>;
    /// A value that was held back because it is itself a template.
    fn resolve(&self, handle: u64) -> Result<Wire>;
    /// Some parts of a large value.
    fn chunk(&self, stream: u64, number: usize) -> Result<Wire>;
    /// The value of a Jinja expression in which `_0`, `_1` and so on stand for the arguments. `what` names it in
    /// an error.
    fn evaluate(&self, what: &str, expression: &str, arguments: Vec<Wire>) -> Result<Wire>;
    /// The current template as Ansible renders it.
    fn render(&self, text: &str, settings: &Value) -> Result<Rendered>;
}

/// What surrounds one template.
#[derive(Clone, Default, Deserialize)]
pub struct TemplateScope {
    /// Folders in which includes are searched.
    pub search_path: Vec<PathBuf>,
    /// Names of the filters and tests that the user's own plugins define.
    pub custom_plugins: Vec<String>,
    /// Why this Ansible must render the template itself, if it must.
    pub incompatibility: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Rendered {
    Text(String),
    Failed { error: TemplateError },
}

/// An error in Ansible's words, which may quote values.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TemplateError {
    pub message: String,
    /// The text of the variable that failed. What stands in there is code, not a value.
    pub source: String,
    /// Values that the message may hold.
    pub values: Vec<String>,
    pub line: Option<usize>,
    pub template: Option<String>,
    pub undefined: bool,
}
