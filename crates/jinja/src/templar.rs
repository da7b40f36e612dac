//! The interface through which the native renderer calls Ansible's templar.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

/// A template value, encoded as JSON in the format that the module `wire` describes.
pub type Wire = Value;

pub trait Templar: Send + Sync {
    /// Prepares to render the template at `path`. The calls that follow refer to this template.
    fn begin(&self, path: &str, full_path: &Path) -> Result<TemplateScope>;
    fn variable(&self, name: &str) -> Result<Option<Wire>>;
    fn variable_names(&self) -> Result<Vec<String>>;
    /// Returns the values of variables that appear in an error message, so that they can be masked.
    fn values_in(&self, message: &str) -> Result<Vec<String>>;
    /// Whether a string in any variable contains this text.
    fn any_value_holds(&self, text: &str) -> Result<bool>;
    /// Evaluates a value that was sent only as a handle because it is itself a template.
    fn resolve(&self, handle: u64) -> Result<Wire>;
    /// Returns one chunk of a large value. The module `table` describes streams and chunks.
    fn chunk(&self, stream: u64, number: usize) -> Result<Wire>;
    /// Evaluates a Jinja expression in which `_0`, `_1` and so on stand for the arguments. `what` describes the
    /// expression in an error message.
    fn evaluate(&self, what: &str, expression: &str, arguments: Vec<Wire>) -> Result<Wire>;
    /// Has Ansible render the whole of the current template.
    fn render(&self, text: &str, settings: &Value) -> Result<Rendered>;
}

/// What the renderer needs to know about Ansible's setup in order to render one template.
#[derive(Clone, Default, Deserialize)]
pub struct TemplateScope {
    /// Folders in which includes are searched.
    pub search_path: Vec<PathBuf>,
    /// Names of the filters and tests that the user's own plugins define.
    pub custom_plugins: Vec<String>,
    /// The reason why this version of Ansible must render the template itself, or `None` if it need not.
    pub incompatibility: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Rendered {
    Text(String),
    Failed { error: TemplateError },
}

/// A template error as Ansible reported it. The message may quote the values of variables.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TemplateError {
    pub message: String,
    /// The template text of the variable that failed. It counts as code, so a message may quote it unmasked.
    pub source: String,
    /// The values that the message may contain, which must be masked.
    pub values: Vec<String>,
    pub line: Option<usize>,
    pub template: Option<String>,
    pub undefined: bool,
}
