//! The module `k8s_cluster_info`.

use std::collections::BTreeMap;

use cluster::{PublicSettings, ServedVersion};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::engine::failure::Failure;
use crate::engine::frontend::ExecutionTarget;
use crate::engine::report::ModuleResult;
use crate::modules::{Context, Module, Prepared};

pub struct ClusterInfoModule;

/// Nothing is cached between tasks, so `invalidate_cache` always holds.
#[derive(Serialize, Deserialize)]
pub struct Arguments {}

/// The module's return values, which plugins/modules/k8s_cluster_info.py documents.
#[derive(Serialize)]
pub struct Output {
    apis: BTreeMap<String, BTreeMap<String, Value>>,
    connection: Value,
    version: Value,
}

impl Module for ClusterInfoModule {
    const NAME: &'static str = "k8s_cluster_info";
    const DOCUMENTATION: &'static str = include_str!("../../plugins/modules/k8s_cluster_info.py");
    const MAY_CHANGE: bool = false;

    type Arguments = Arguments;
    type Job = Arguments;
    type Output = Option<Output>;

    fn prepare(arguments: Arguments, _: ExecutionTarget, _: &mut Context) -> Result<Prepared<Self>, Failure> {
        Ok(Prepared::Job(arguments))
    }

    fn run(_: Arguments, context: &Context) -> Result<ModuleResult<Option<Output>>, Failure> {
        context.with_cluster(async |cluster, _| {
            let (served, version) = tokio::try_join!(cluster.survey(), cluster.version())?;
            let PublicSettings { server, proxy, ca_file, certificate_file, is_verified } =
                cluster.public_settings();
            let connection = json!({
                "host": server, "proxy": proxy, "ssl_ca_cert": ca_file, "cert_file": certificate_file,
                "verify_ssl": is_verified, "username": context.task.connection.username, "password": null,
            });
            let version = json!({"client": env!("CARGO_PKG_VERSION"), "server": {"kubernetes": version}});
            Ok(ModuleResult::success(
                false,
                Some(Output { apis: by_kind(served, context), connection, version }),
            ))
        })
    }
}

fn by_kind(served: Vec<ServedVersion>, context: &Context) -> BTreeMap<String, BTreeMap<String, Value>> {
    let mut apis: BTreeMap<String, BTreeMap<String, Value>> = BTreeMap::new();
    for ServedVersion { api_version, is_preferred, resources } in served {
        let resources = resources
            .inspect_err(|error| context.warn(format!("The API {api_version} is unavailable: {error}")));
        for resource in resources.into_iter().flatten().filter(|resource| !resource.name.contains('/')) {
            let singular = Some(resource.singular_name).filter(|name| !name.is_empty());
            let entry = json!({
                "name": resource.name, "namespaced": resource.namespaced, "preferred": is_preferred,
                "singular_name": singular.unwrap_or_else(|| resource.kind.to_lowercase()),
                "short_names": resource.short_names.unwrap_or_default(), "categories": resource.categories.unwrap_or_default(),
            });
            apis.entry(api_version.clone()).or_default().entry(resource.kind).or_insert(entry);
        }
    }
    apis
}
