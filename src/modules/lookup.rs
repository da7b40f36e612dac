//! The lookup `k8s`. It reads objects as `k8s_info` does, or facts about the server.

use cluster::object::Object;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::info::{InfoModule, Query};
use super::{Context, Module, Prepared, info};
use crate::engine::failure::Failure;
use crate::engine::frontend::ExecutionTarget;
use crate::engine::report::ModuleResult;

pub struct LookupModule;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Arguments {
    cluster_info: Option<String>,
    kind: Option<String>,
    api_version: Option<String>,
    resource_name: Option<String>,
    namespace: Option<String>,
    label_selector: Vec<String>,
    field_selector: Vec<String>,
    resource_definition: Value,
}

#[derive(Serialize, Deserialize)]
pub enum Job {
    Version,
    ApiGroups,
    Objects(Box<Query>),
}

impl Arguments {
    /// Builds the query. Values in `resource_definition` override the other options.
    fn into_query(self) -> Query {
        let either = |pointer, option: Option<String>| match self.resource_definition.text(pointer) {
            "" => option,
            defined => Some(defined.to_owned()),
        };
        Query {
            kind: either("/kind", self.kind).unwrap_or_default(),
            api_version: either("/apiVersion", self.api_version).unwrap_or_default(),
            name: either("/metadata/name", self.resource_name),
            namespace: either("/metadata/namespace", self.namespace),
            label_selectors: self.label_selector,
            field_selectors: self.field_selector,
            is_strict: true,
            ..Query::default()
        }
    }
}

impl Module for LookupModule {
    const NAME: &'static str = "k8s";
    const DOCUMENTATION: &'static str = include_str!("../../plugins/lookup/k8s.py");
    const MAY_CHANGE: bool = false;
    /// kubernetes.core's lookup ignores the options that it does not know, and existing playbooks pass some.
    const IGNORES_UNKNOWN_OPTIONS: bool = true;

    type Arguments = Arguments;
    type Job = Job;
    type Output = info::Output;

    /// The lookup uses kubeconfig paths as they are, like kubernetes.core's.
    fn searches_kubeconfig(_: &Arguments) -> bool {
        false
    }

    fn prepare(arguments: Arguments, _: ExecutionTarget, _: &mut Context) -> Result<Prepared<Self>, Failure> {
        Ok(Prepared::Job(match arguments.cluster_info.as_deref() {
            Some("version") => Job::Version,
            Some("api_groups") => Job::ApiGroups,
            _ => Job::Objects(arguments.into_query().checked()?.into()),
        }))
    }

    fn run(job: Job, context: &Context) -> Result<ModuleResult<info::Output>, Failure> {
        let fact = match job {
            Job::Objects(query) => return InfoModule::run(*query, context),
            Job::Version => context
                .with_cluster(async |cluster, _| Ok(json!({"kubernetes": cluster.version().await?})))?,
            Job::ApiGroups => context.with_cluster(async |cluster, _| Ok(json!(cluster.groups().await?)))?,
        };
        Ok(ModuleResult { output: info::Output::found(vec![fact]), ..ModuleResult::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::modules;
    use crate::modules::Invocation;
    use crate::testing::typed;

    #[test]
    fn a_definition_beats_the_other_options() {
        let given = "{kind: Pod, namespace: shop, label_selector: 'a in (b,c)', nmae: x, verify_ssl: no,
            resource_definition: {kind: Secret, metadata: {name: db}}}";
        let (arguments, task) = modules::parse::<LookupModule>(typed(given), Invocation::default()).unwrap();
        let query = arguments.into_query();
        assert_eq!(
            (&*query.kind, query.name.as_deref(), query.namespace.as_deref()),
            ("Secret", Some("db"), Some("shop"))
        );
        assert_eq!(query.label_selectors.join(","), "a in (b,c)");
        assert_eq!(task.connection.validate_certs, Some(false));
        assert_eq!(task.warnings, ["The lookup k8s has no option 'nmae', and ignores it."]);
    }
}
