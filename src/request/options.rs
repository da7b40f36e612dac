//! The options as types. Their meaning and defaults are declared in plugins/modules/k8s_template.py.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::manifest::images::Override;

// No `Debug`: this holds credentials.
#[derive(Clone, Serialize, Deserialize)]
pub struct Options {
    pub template: Option<Value>,
    /// The host lays them over its own.
    pub template_vars: Option<Value>,
    pub src: Option<String>,
    pub resource_definition: Option<Value>,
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
    pub images: Vec<Override>,
    pub registry_mirrors: BTreeMap<String, String>,
    pub patches: Vec<Patch>,
    pub append_hash: bool,
    pub label_selectors: Vec<String>,
    pub apply: Option<bool>,
    pub server_side_apply: Option<ServerSideApply>,
    pub merge_type: Option<Vec<MergeType>>,
    pub force: bool,
    pub validate: Option<Validate>,
    pub preflight: bool,
    pub continue_on_error: bool,
    pub rollback: bool,
    pub recreate: bool,
    pub field_scope: Option<String>,
    pub apply_set: Option<String>,
    pub prune: bool,
    pub allow_delete: Vec<String>,
    pub delete_all: bool,
    /// Sent to the server as they are.
    pub delete_options: Option<Value>,
    pub wait: bool,
    pub wait_at: WaitAt,
    pub wait_timeout: u64,
    pub wait_sleep: u64,
    pub wait_condition: Option<WaitCondition>,
    pub kind_timeout: u64,
    pub concurrency: usize,
    pub request_timeout: u64,
    #[serde(flatten)]
    pub connection: Connection,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Connection {
    pub kubeconfig: Option<Value>,
    pub context: Option<String>,
    pub host: Option<String>,
    pub api_key: Option<String>,
    pub username: Option<String>,
    pub password: Option<String>,
    pub client_cert: Option<String>,
    pub client_key: Option<String>,
    pub ca_cert: Option<String>,
    pub validate_certs: Option<bool>,
    pub proxy: Option<String>,
    pub no_proxy: Option<String>,
    pub proxy_headers: Option<ProxyHeaders>,
    pub persist_config: Option<bool>,
    pub impersonate_user: Option<String>,
    pub impersonate_groups: Option<Vec<String>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProxyHeaders {
    pub proxy_basic_auth: Option<String>,
    pub basic_auth: Option<String>,
    pub user_agent: Option<String>,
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

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WaitCondition {
    pub r#type: Option<String>,
    pub status: String,
    pub reason: Option<String>,
}
