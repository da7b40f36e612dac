//! Which of our modules and lookups stands in for which name.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde_json::Value;

use crate::modules::{self, Module, WithModule, arguments};

/// The modules that have the name of their counterpart, apart from `k8s_status`.
const NAMESAKES: &str = "k8s_info k8s_exec k8s_cp k8s_log k8s_scale k8s_json_patch k8s_drain k8s_cluster_info helm helm_template helm_repository";
pub const MAIN: &str = "k8s_template";
pub const STATUS: &str = "k8s_status";

/// What to use in place of the modules that we leave out.
const LEFT_OUT: [(&str, &str); 8] = [
    ("k8s_service", "Write the Service as a manifest"),
    ("k8s_taint", "Patch the Node's spec.taints with k8s_json_patch"),
    ("k8s_rollback", "Use the option revision of k8s_template, or kubectl rollout undo"),
    ("helm_info", "Use the result of the module helm, or helm status"),
    ("helm_pull", "Run helm pull as a command"),
    ("helm_registry_auth", "Run helm registry login as a command"),
    ("helm_plugin", "Run helm plugin as a command"),
    ("helm_plugin_info", "Run helm plugin as a command"),
];

pub fn full_name(ours: &str) -> String {
    format!("k8s_template.core.{ours}")
}

/// Returns the name without its collection, or `None` if it belongs to a collection that cannot mean kubernetes.core.
pub fn in_kubernetes_core(name: &str) -> Option<&str> {
    match name.rsplit_once('.') {
        None => Some(name),
        Some(("kubernetes.core" | "community.kubernetes" | "ansible.builtin" | "ansible.legacy", short)) => {
            Some(short)
        }
        Some(_) => None,
    }
}

pub fn of_module(name: &str) -> Option<&'static str> {
    match name
        .strip_prefix("operator_sdk.util.")
        .filter(|short| *short == STATUS)
        .or(in_kubernetes_core(name))?
    {
        "k8s" => Some(MAIN),
        "k8s_facts" => Some("k8s_info"),
        STATUS => Some(STATUS),
        short => NAMESAKES.split(' ').find(|ours| *ours == short),
    }
}

pub fn of_lookup(name: &str) -> Option<&'static str> {
    ["k8s", "kustomize"].into_iter().find(|ours| in_kubernetes_core(name) == Some(ours))
}

pub fn advice_for_left_out(name: &str) -> Option<&'static str> {
    LEFT_OUT.iter().find(|(short, _)| in_kubernetes_core(name) == Some(short)).map(|(_, advice)| *advice)
}

pub fn has_option(ours: &str, option: &str) -> bool {
    static OPTIONS: LazyLock<HashMap<&str, Value>> = LazyLock::new(|| {
        let read = |ours| {
            let mut options = Value::Null;
            modules::by_name(ours, Documented(&mut options)).ok().map(|()| (ours, options))
        };
        NAMESAKES.split(' ').chain([MAIN, STATUS]).filter_map(read).collect()
    });
    OPTIONS.get(ours).is_some_and(|options| arguments::declares(options, option))
}

struct Documented<'a>(&'a mut Value);

impl WithModule for Documented<'_> {
    fn with<M: Module>(self) {
        *self.0 = arguments::declared_in(M::DOCUMENTATION).unwrap_or_default();
    }
}
