//! The module `k8s_log`. The log is not masked.

use std::cmp::Reverse;

use anyhow::anyhow;
use cluster::object::{Id, Object, selector};
use cluster::{Cluster, Collection, LogParams, ResourceType, Selectors};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::kinds;
use crate::engine::failure::{Code, Failure};
use crate::engine::frontend::ExecutionTarget;
use crate::engine::report::ModuleResult;
use crate::modules::{Context, Module, Prepared};

pub struct LogModule;

#[derive(Serialize, Deserialize)]
pub struct Arguments {
    api_version: String,
    kind: String,
    name: Option<String>,
    namespace: Option<String>,
    label_selectors: Vec<String>,
    container: Option<String>,
    all_containers: bool,
    since_seconds: Option<i64>,
    tail_lines: Option<i64>,
    previous: bool,
}

/// The module's return values, which plugins/modules/k8s_log.py documents.
#[derive(Serialize)]
pub struct Output {
    log: String,
    log_lines: Vec<String>,
}

impl Module for LogModule {
    const NAME: &'static str = "k8s_log";
    const DOCUMENTATION: &'static str = include_str!("../../plugins/modules/k8s_log.py");
    const MAY_CHANGE: bool = false;

    type Arguments = Arguments;
    type Job = Arguments;
    type Output = Option<Output>;

    fn prepare(arguments: Arguments, _: ExecutionTarget, _: &mut Context) -> Result<Prepared<Self>, Failure> {
        if arguments.name.is_some() != arguments.label_selectors.is_empty() {
            return Err(anyhow!("Set exactly one of the options 'name' and 'label_selectors'.").into());
        }
        if arguments.container.is_some() && arguments.all_containers {
            return Err(anyhow!(
                "The options 'container' and 'all_containers' are mutually exclusive. Keep one."
            )
            .into());
        }
        Ok(Prepared::Job(arguments))
    }

    fn run(arguments: Arguments, context: &Context) -> Result<ModuleResult<Option<Output>>, Failure> {
        let bytes = context.with_cluster(async |cluster, _| read(cluster, &arguments).await)?;
        let log = String::from_utf8(bytes).unwrap_or_else(|error| {
            context.warn("The log is not UTF-8, so some bytes are replaced.");
            String::from_utf8_lossy(error.as_bytes()).into_owned()
        });
        let log_lines = log.split('\n').map(str::to_owned).collect();
        Ok(ModuleResult::success(false, Some(Output { log, log_lines })))
    }
}

async fn read(cluster: &Cluster<'_>, arguments: &Arguments) -> Result<Vec<u8>, Failure> {
    let namespace = arguments.namespace.as_deref().unwrap_or(cluster.default_namespace());
    let (resource, pods) =
        (kinds::find(cluster, &arguments.api_version, &arguments.kind).await?, ResourceType::of::<Pod>());
    let (named, pods) = (resource.within(namespace), pods.within(namespace));
    let labels = match &arguments.name {
        None => Some(arguments.label_selectors.join(",")),
        // OpenShift's Builds and DeploymentConfigs have a log of their own.
        Some(_) if resource.kind == "Pod" || resource.group().ends_with(".openshift.io") => None,
        Some(name) => Some(labels_of_workload(cluster, named, name).await?),
    };
    let (collection, name) = match labels {
        Some(labels) => (pods, find_pod(cluster, pods, &labels).await?),
        None => (named, arguments.name.clone().unwrap_or_default()),
    };
    let mut containers = vec![arguments.container.clone()];
    if arguments.all_containers {
        let pod = kinds::existing(cluster, pods, &name).await?;
        containers =
            pod.object.items("/spec/containers").iter().map(|one| Some(one.text("/name").into())).collect();
        containers.sort();
    }
    let mut log = Vec::new();
    for container in containers {
        let Arguments { previous, since_seconds, tail_lines, .. } = *arguments;
        let since_seconds = since_seconds.filter(|seconds| *seconds > 0);
        let params = LogParams { container, previous, since_seconds, tail_lines, ..LogParams::default() };
        let what = format!("The log of {} {name} cannot be read", collection.resource.kind);
        log.extend(
            cluster
                .log(collection, &name, &params)
                .await
                .map_err(|error| Failure::from(error).during(&what))?,
        );
    }
    Ok(log)
}

/// The label selector of a workload's Pods. For a CronJob, it is that of its newest Job.
async fn labels_of_workload(
    cluster: &Cluster<'_>,
    collection: Collection<'_>,
    name: &str,
) -> Result<String, Failure> {
    let mut workload = Value::clone(&kinds::existing(cluster, collection, name).await?.object);
    let id = Id::of(&workload);
    if workload.is("batch", "CronJob") {
        let jobs =
            cluster.list(ResourceType::of::<Job>().within(collection.namespace), Selectors::NONE).await?;
        let is_its = |job: &Value| {
            job.items("/metadata/ownerReferences").iter().any(|owner| owner["uid"] == workload.uid())
        };
        let newest = jobs.into_iter().filter(is_its).max_by_key(|job| created(job).to_owned());
        workload = newest.ok_or_else(|| Failure::new(Code::NotFound, format!("{id} has no Job")))?;
    }
    let selector = selector::of_workload(&workload);
    Ok(selector
        .ok_or_else(|| anyhow!("{id} has no selector for Pods. Use label_selectors in place of name"))?
        .to_string())
}

async fn find_pod(cluster: &Cluster<'_>, pods: Collection<'_>, labels: &str) -> Result<String, Failure> {
    let found = cluster.list(pods, Selectors::labels(labels)).await?;
    let none = || {
        Failure::new(
            Code::NotFound,
            format!("No pods in namespace {} matched selector {labels}", pods.namespace),
        )
    };
    Ok(choose(&found).ok_or_else(none)?.name().to_owned())
}

fn created(object: &Value) -> &str {
    object.text("/metadata/creationTimestamp")
}

/// The first Pod that runs or has succeeded, or else the last that has failed. One that is being deleted comes last.
fn choose(pods: &[Value]) -> Option<&Value> {
    pods.iter().min_by_key(|pod| match pod.text("/status/phase") {
        "Running" | "Succeeded" => (pod.is_terminating(), 0, Reverse("")),
        "Failed" => (pod.is_terminating(), 1, Reverse(created(pod))),
        _ => (pod.is_terminating(), 2, Reverse("")),
    })
}

#[cfg(test)]
mod tests {
    use cluster::testing::yaml;

    use super::*;

    #[test]
    fn the_pod_with_the_most_telling_log_is_chosen() {
        let pods = yaml(
            "[{metadata: {name: old, deletionTimestamp: x}, status: {phase: Running}}, {metadata: {name: pending}},
              {metadata: {name: first, creationTimestamp: '1'}, status: {phase: Failed}},
              {metadata: {name: second, creationTimestamp: '2'}, status: {phase: Failed}},
              {metadata: {name: done}, status: {phase: Succeeded}}, {metadata: {name: later}, status: {phase: Running}}]",
        );
        let chosen = (1..=6).map(|count| choose(&pods.items("")[..count]).unwrap().name());
        assert_eq!(Vec::from_iter(chosen), ["old", "pending", "first", "second", "done", "done"]);
    }
}
