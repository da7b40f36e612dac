//! Finds the objects that a query asks for.

use std::rc::Rc;

use anyhow::{Result, bail};
use cluster::{ApiError, Cluster, Lookup, ResourceType, Selectors};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::engine::failure::{Code, Failure};
use crate::engine::wait;
use crate::engine::wait::{Cause, Search};
use crate::modules::{Context, kinds};

/// The options of `k8s_info`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Query {
    pub kind: String,
    pub api_version: String,
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub label_selectors: Vec<String>,
    pub field_selectors: Vec<String>,
    pub hidden_fields: Vec<String>,
    pub metadata_only: bool,
    #[serde(flatten)]
    pub waiting: wait::Options,
    /// Whether an unknown kind or a bad selector is an error instead of an empty result. The lookup sets this.
    pub is_strict: bool,
}

impl Query {
    pub fn checked(mut self) -> Result<Self> {
        self.waiting.settle()?;
        if let Some(condition) = &mut self.waiting.wait_condition {
            condition.holds_for_any_kind = true;
        }
        if self.kind.is_empty() {
            bail!("There is nothing to look for. Set the option 'kind'.");
        }
        if self.api_version.is_empty() {
            self.api_version = "v1".into();
        }
        Ok(self)
    }
}

/// What a query has found so far. It is reported even if the query fails afterwards.
#[derive(Default)]
pub struct Findings {
    pub objects: Vec<Value>,
    pub is_served: bool,
    /// A message that explains an empty result which is not a failure.
    pub remark: Option<String>,
    pub causes: Vec<Cause>,
}

pub struct Reading<'a> {
    pub query: &'a Query,
    pub cluster: &'a Cluster<'a>,
    pub context: &'a Context<'a>,
}

impl Reading<'_> {
    /// Turns a failure into a warning, for the cases in which kubernetes.core returns an empty result. With
    /// `wait_until` it stays a failure, since success must mean that the condition holds.
    pub(super) fn find_nothing(&self, why: Failure) -> Result<(), Failure> {
        if self.query.waiting.wait_until.is_some() {
            return Err(why);
        }
        self.context.warn(format!("Nothing was found: {why}"));
        Ok(())
    }

    pub async fn read_objects(&self, findings: &mut Findings) -> Result<(), Failure> {
        if let Some(resource) = self.resource().await? {
            findings.is_served = true;
            match self.search(&resource, findings).await {
                Err(failure) if failure.is_api(ApiError::is_bad_request) && !self.query.is_strict => {
                    self.find_nothing(failure)?
                }
                searched => searched?,
            }
            // The kind may have come from the discovery cache, and no longer be served.
            findings.is_served = !findings.objects.is_empty() || self.resource().await?.is_some();
        }
        if !findings.is_served {
            let Query { api_version, kind, .. } = self.query;
            // This is kubernetes.core's wording, which playbooks test for.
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

    /// Looks up the query's kind. An `api_version` without a group, such as the default `v1`, matches any group.
    async fn resource(&self) -> Result<Option<Rc<ResourceType>>, ApiError> {
        let Query { api_version, kind, .. } = self.query;
        Ok(match kinds::look_up(self.cluster, api_version, kind).await? {
            Lookup::Found(resource) => Some(resource),
            Lookup::Unknown => None,
            Lookup::Unavailable(error) => {
                self.context.warn(format!("The API {api_version} is unavailable: {error}"));
                None
            }
        })
    }

    async fn search(&self, resource: &ResourceType, findings: &mut Findings) -> Result<(), Failure> {
        let Query { name, namespace, label_selectors, field_selectors, waiting, .. } = self.query;
        if resource.is_namespaced && name.is_some() && namespace.is_none() {
            let problem = format!("a {} is found by its name only with a namespace. Set one", resource.kind);
            return self.find_nothing(Failure::new(Code::Invalid, problem));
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
        if waiting.is_on() {
            return self.wait(&search, resource, findings).await;
        }
        findings.objects = search.once(self.cluster).await?;
        Ok(())
    }
}
