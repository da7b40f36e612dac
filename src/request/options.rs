//! The options as types. Their meaning and defaults are declared in plugins/modules/k8s_template.py.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Chart, Waiting};
use crate::cluster::{Connection, DeleteOptions, Validation};
use crate::manifest::{Preparation, images, rules};

// No `Debug`: this holds credentials.
#[derive(Clone, Serialize, Deserialize)]
pub struct Options {
    pub template: Option<Value>,
    /// The host lays them over its own.
    pub template_vars: Option<Value>,
    pub src: Option<String>,
    pub resource_definition: Option<Value>,
    pub chart: Option<Chart>,
    pub api_version: String,
    pub kind: Option<String>,
    pub name: Option<String>,
    pub generate_name: Option<String>,
    pub namespace: Option<String>,
    pub state: State,
    pub renderer: Renderer,
    pub dest: Option<String>,
    pub mode: Option<Value>,
    pub show_secrets: bool,
    pub hidden_fields: Vec<String>,
    #[serde(flatten)]
    pub images: images::Policy,
    pub patches: Vec<Patch>,
    pub append_hash: bool,
    pub rules: Vec<rules::Entry>,
    pub restart_on_config: bool,
    pub label_selectors: Vec<String>,
    pub apply: Option<bool>,
    pub server_side_apply: Option<ServerSideApply>,
    pub merge_type: Option<Vec<MergeType>>,
    pub force: bool,
    pub validate: Option<Validate>,
    pub preflight: bool,
    pub approve: Option<String>,
    pub drift: OnDrift,
    pub continue_on_error: bool,
    pub rollback: bool,
    pub recreate: bool,
    pub field_scope: Option<String>,
    pub apply_set: Option<String>,
    pub prune: bool,
    pub allow_delete: Vec<String>,
    pub delete_all: bool,
    pub delete_options: Option<DeleteOptions>,
    #[serde(flatten)]
    pub waiting: Waiting,
    pub wait_at: WaitAt,
    pub kind_timeout: u64,
    pub concurrency: usize,
    #[serde(flatten)]
    pub connection: Connection,
}

impl Options {
    pub fn preparation<'a>(&'a self, default_namespace: &'a str) -> Preparation<'a> {
        let (append_hash, restart_on_config) = (self.append_hash, self.restart_on_config);
        let will_be_written = !matches!(self.state, State::Absent | State::Rendered);
        Preparation { rules: &self.rules, will_be_written, append_hash, restart_on_config, default_namespace }
    }

    /// Whether the task waits for a resource that has these rules.
    pub fn waits_for(&self, rules: &rules::Rules) -> bool {
        rules.wait.unwrap_or(self.waiting.wait)
    }

    /// A user who names the field manager gets plain server-side apply.
    pub fn takes_over_fields(&self) -> bool {
        self.server_side_apply.as_ref().is_none_or(|settings| settings.field_manager.is_none())
    }

    pub fn forces_conflicts(&self) -> bool {
        self.server_side_apply.as_ref().is_none_or(|settings| settings.force_conflicts)
    }

    pub fn validation(&self) -> Validation {
        match &self.validate {
            Some(validate) if !validate.strict => Validation::Ignore,
            Some(validate) if validate.fail_on_error == Some(false) => Validation::Warn,
            _ => Validation::Strict,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Present,
    Absent,
    Patched,
    Rendered,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Renderer {
    Auto,
    Native,
    Ansible,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnDrift {
    Report,
    Remove,
    Ignore,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitAt {
    Each,
    End,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MergeType {
    Merge,
    StrategicMerge,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    pub patch: Option<Value>,
    pub path: Option<String>,
    pub target: Option<Value>,
    pub options: Option<Value>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServerSideApply {
    pub field_manager: Option<String>,
    pub force_conflicts: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Validate {
    pub fail_on_error: Option<bool>,
    pub strict: bool,
    pub version: Option<String>,
}
