//! What sources and templates need from whoever runs the task: Ansible, or the command line.

mod standalone;

use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

pub use standalone::Standalone;

/// Template values travel in the form that `render::wire` describes.
#[derive(Serialize)]
#[serde(tag = "ask", rename_all = "snake_case")]
pub enum Question<'a> {
    /// The full path of a file or directory, searched as Ansible searches `folder`.
    Find {
        folder: &'a str,
        path: &'a str,
    },
    /// The content of a Vault file, in base64.
    Decrypt {
        path: &'a Path,
    },
    /// Starts a template. The answer is a [`Scope`].
    Begin {
        path: &'a str,
        full_path: &'a Path,
    },
    /// A variable's value, or `{"missing": true}`.
    Variable {
        name: &'a str,
    },
    VariableNames,
    /// The values of variables that an error message holds.
    ValuesIn {
        message: &'a str,
    },
    /// A value that was held back because it is itself a template.
    Resolve {
        handle: u64,
    },
    /// The value of a Jinja expression in which `_0`, `_1` and so on stand for the arguments.
    /// `what` names it in an error.
    Evaluate {
        what: &'a str,
        expression: &'a str,
        arguments: Vec<Value>,
    },
    /// The current template as Ansible renders it: a text, or a fault.
    Render {
        text: &'a str,
        settings: &'a Value,
    },
}

/// What surrounds one template.
#[derive(Clone, Default, serde::Deserialize)]
pub struct Scope {
    /// Folders in which includes are searched.
    pub search_path: Vec<std::path::PathBuf>,
    /// Names of the filters and tests that the user's own plugins define.
    pub custom_plugins: Vec<String>,
    /// Why this Ansible must render the template itself, if it must.
    pub incompatibility: Option<String>,
}

pub trait Host: Send + Sync {
    fn ask(&self, question: Question) -> Result<Value>;
}
