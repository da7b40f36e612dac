//! One query of `k8s_info` or the lookup, in the same two halves as a task. It has no handle that can write.

mod waits;

use std::rc::Rc;

use anyhow::Result;
use serde_json::json;

use crate::cluster::{ApiError, Cluster, Lookup, ResourceType, Selectors};
use crate::failure::{Code, Failure};
use crate::host::Host;
use crate::report::{Findings, InfoResult, Reporter};
use crate::request::{ClusterInfo, Query, Site};
use crate::source::Files;
use crate::wait::Search;
use crate::{net, task};

pub fn refusal(error: &anyhow::Error) -> InfoResult {
    let failure = Some(task::invalid(error));
    Reporter::new(None, &drop).answer(Findings { failure, ..Findings::default() }, &[])
}

/// The part on the controller.
pub fn prepare(mut query: Query, site: Site, host: &dyn Host) -> Result<Query> {
    task::check_expressions(&query.waiting)?;
    let files = Files { host, environment: &query.invocation.environment };
    let kubeconfig = query.connection.kubeconfig.as_ref().map(|option| files.kubeconfig(option, site));
    query.connection.kubeconfig = kubeconfig.transpose()?;
    Ok(query)
}

pub fn finish(query: &Query, reporter: &Reporter) -> InfoResult {
    let mut findings = Findings { warnings: query.warnings.clone(), ..Findings::default() };
    let connected = net::run(async {
        let network: std::sync::Arc<dyn net::Network> = std::sync::Arc::new(net::Tcp);
        let access = query.invocation.access(&query.connection, &network);
        let cluster = Cluster::connect(access, &reporter.secrets).await?;
        findings.warnings.extend_from_slice(cluster.warnings());
        findings.failure = Reading { query, cluster: &cluster, reporter }.answer(&mut findings).await.err();
        reporter.remember(cluster.memento());
        Ok(())
    });
    findings.failure = findings.failure.or(connected.err().as_ref().map(task::invalid));
    reporter.answer(findings, &query.hidden_fields)
}

struct Reading<'a> {
    query: &'a Query,
    cluster: &'a Cluster<'a>,
    reporter: &'a Reporter<'a>,
}

impl Reading<'_> {
    async fn answer(&self, findings: &mut Findings) -> Result<(), Failure> {
        match self.query.cluster_info {
            Some(ClusterInfo::Version) => {
                findings.objects = vec![json!({"kubernetes": self.cluster.version().await?})]
            }
            Some(ClusterInfo::ApiGroups) => findings.objects = vec![json!(self.cluster.groups().await?)],
            _ => return self.read_objects(findings).await,
        }
        Ok(())
    }

    /// kubernetes.core takes these for an empty answer. `wait_until` promises more than that.
    fn find_nothing(&self, why: Failure, findings: &mut Findings) -> Result<(), Failure> {
        if self.query.waiting.wait_until.is_some() {
            return Err(why);
        }
        findings.warnings.push(format!("Nothing was found: {why}"));
        Ok(())
    }

    async fn read_objects(&self, findings: &mut Findings) -> Result<(), Failure> {
        if let Some(resource) = self.resource(findings).await? {
            findings.is_served = true;
            match self.search(&resource, findings).await {
                Err(failure) if failure.is_api(ApiError::is_bad_request) && !self.query.is_strict => {
                    self.find_nothing(failure, findings)?
                }
                searched => searched?,
            }
            // The kind may have been a remembered one, and gone by now.
            findings.is_served = !findings.objects.is_empty() || self.resource(findings).await?.is_some();
        }
        if !findings.is_served {
            let Query { api_version, kind, .. } = self.query;
            // In kubernetes.core's words, which playbooks test for.
            let remark = format!(
                r#"Failed to find API for resource with apiVersion "{api_version}" and kind "{kind}""#
            );
            if self.query.is_strict || self.query.waiting.wait_until.is_some() {
                return Err(Failure::new(
                    Code::UnknownKind,
                    format!("{remark}.{}", self.cluster.advice(kind).await),
                ));
            }
            findings.remark = Some(remark);
        }
        Ok(())
    }

    /// A version without a group, the default included, finds the kind in any group.
    async fn resource(&self, findings: &mut Findings) -> Result<Option<Rc<ResourceType>>, ApiError> {
        let Query { api_version, kind, .. } = self.query;
        Ok(match self.cluster.lookup(api_version, kind).await? {
            Lookup::Found(resource) => Some(resource),
            Lookup::Unknown if !api_version.contains('/') => {
                self.cluster.lookup_in_version(api_version, kind).await?
            }
            Lookup::Unknown => None,
            Lookup::Unavailable(error) => {
                findings.warnings.push(format!("The API {api_version} is unavailable: {error}"));
                None
            }
        })
    }

    async fn search(&self, resource: &ResourceType, findings: &mut Findings) -> Result<(), Failure> {
        let Query { name, namespace, label_selectors, field_selectors, waiting, .. } = self.query;
        if resource.is_namespaced && name.is_some() && namespace.is_none() {
            let problem = format!("a {} is found by its name only with a namespace. Set one", resource.kind);
            return self.find_nothing(Failure::new(Code::Invalid, problem), findings);
        }
        let (everywhere, labels, fields) =
            (resource.across_namespaces(), label_selectors.join(","), field_selectors.join(","));
        let search = Search {
            collection: namespace
                .as_deref()
                .map_or(everywhere.within(""), |namespace| resource.within(namespace)),
            name: name.as_deref(),
            selectors: Selectors { labels: &labels, fields: &fields },
        };
        if waiting.wait {
            return self.wait(&search, resource, findings).await;
        }
        findings.objects = search.once(self.cluster).await?;
        Ok(())
    }
}
