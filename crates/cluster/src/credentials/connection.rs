//! The options that say where to connect, and as whom.

use serde::{Deserialize, Serialize};
use serde_json::Value;

// No `Debug`: this holds credentials.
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
    pub request_timeout: u64,
    /// Whether we run as a command-line tool. If so, as in kubectl, any kubeconfig takes precedence over the service
    /// account of the Pod that we run in.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_from_command_line: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProxyHeaders {
    pub proxy_basic_auth: Option<String>,
    pub basic_auth: Option<String>,
    pub user_agent: Option<String>,
}
