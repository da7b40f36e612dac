//! Whole tasks against the fake cluster: what is planned, what is sent, and what the result says.

mod execution;
mod interruptions;
mod lock;
mod planning;
mod revisions;
mod rollback;

use std::sync::Arc;

use cluster::fake::FakeCluster;
use cluster::object::Object;
use serde_json::{Value, json};

use super::TemplateModule;
use crate::engine::frontend::{ExecutionTarget, Standalone};
use crate::engine::plan::set::apply_set::{ApplySet, ParentState};
use crate::modules;
use crate::modules::{Context, Invocation, Prepared};
use crate::testing::yaml;

const ALWAYS: usize = usize::MAX;
const SET: &str = "apply_set: app, prune: true";

/// Builds a ConfigMap. `data` is a YAML flow mapping without its braces.
fn config_map(name: &str, data: &str) -> Value {
    let data = yaml(&format!("{{{data}}}"));
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "shop"}, "data": data})
}

fn config_maps(names: &str, data: &str) -> Vec<Value> {
    names.split(' ').map(|name| config_map(name, data)).collect()
}

fn immutable(name: &str, data: &str) -> Value {
    let mut object = config_map(name, data);
    object["immutable"] = true.into();
    object
}

/// A Secret whose key `password` is generated.
fn with_password(name: &str, user: &str) -> Value {
    let metadata =
        json!({"name": name, "namespace": "shop", "annotations": {"k8s-template/generate": "password"}});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"user": user}})
}

fn password(fake: &FakeCluster, name: &str) -> Value {
    fake.get("Secret", name).unwrap_or_default()["data"]["password"].clone()
}

/// What the parent of the set `app` says.
fn record(fake: &FakeCluster) -> ParentState {
    ApplySet::new("app", "shop").unwrap().read(&fake.get("Secret", "app").unwrap()).unwrap()
}

fn data(fake: &FakeCluster, name: &str) -> Value {
    fake.get("ConfigMap", name).unwrap_or_default()["data"].clone()
}

fn run(fake: &FakeCluster, documents: &[Value], options: &str, check_mode: bool) -> Value {
    let mut given = FakeCluster::connection();
    let definition = (!options.contains("revision:")).then_some(documents);
    json_patch::merge(&mut given, &json!({"definition": definition, "namespace": "shop", "apply": true}));
    json_patch::merge(&mut given, &yaml(&format!("{{{options}}}")));
    let invocation = Invocation { check_mode, ..Invocation::default() };
    let (arguments, task) =
        modules::parse::<TemplateModule>(serde_json::from_value(given).unwrap(), invocation).unwrap();
    let mut context = Context::new(task, Arc::new(Standalone::default()), &drop);
    context.network = fake.network();
    fake.take_requests();
    json!(match modules::prepare::<TemplateModule>(arguments, ExecutionTarget::ThisProcess, &mut context) {
        Prepared::Job(job) => modules::run::<TemplateModule>(job, &context),
        Prepared::Done(result) => result,
    })
}

/// Runs a task, and returns its result. `options` are YAML without their braces.
fn apply(fake: &FakeCluster, documents: &[Value], options: &str) -> Value {
    run(fake, documents, options, false)
}

fn check(fake: &FakeCluster, documents: &[Value], options: &str) -> Value {
    run(fake, documents, options, true)
}

fn actions(result: &Value) -> String {
    Vec::from_iter(result.items("/resources").iter().map(|resource| resource.text("/action"))).join(" ")
}
