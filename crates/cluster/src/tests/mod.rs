//! Tests of the whole client, against the fake cluster.

mod precedence;
mod reads;
mod retries;

use base::environment::Environment;
use serde_json::{Value, json};

use crate::ResourceType;

fn config_maps() -> ResourceType {
    ResourceType::known("v1", "ConfigMap", "configmaps", true)
}

fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "shop"}})
}

fn environment(variables: Value) -> Environment {
    serde_json::from_value(variables).unwrap()
}
