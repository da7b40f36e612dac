//! Batches of API reads. The Ansible controller asks for them, and they may be made on the task's host.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use base::environment::Environment;
use base::masking::Secrets;
use futures::{StreamExt, TryStreamExt, stream};
use http::{Request, header};
use kube::core::discovery::v2::ACCEPT_AGGREGATED_DISCOVERY_V2;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::client::error::ErrorKind;
use crate::client::retry::Retry;
use crate::client::{Access, Cluster};
use crate::discovery::aggregated::Unfolded;
use crate::discovery::{aggregated, api_path, group_versions, segment};
use crate::object::Object;
use crate::transport::Network;
use crate::{ApiError, CacheEntry, Connection, SessionCache, sealed, transport};

/// A placeholder in a path for the task's namespace, which may be known only from the host's kubeconfig.
pub const OWN_NAMESPACE: &str = "{namespace}";
/// The end of a list's path that asks only for the metadata of its items.
pub const ONLY_METADATA: &str = "#metadata";
const ACCEPT_METADATA: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const GROUPS: &str = "/apis";
const READS_AT_ONCE: usize = 16;

#[derive(Clone, Serialize, Deserialize)]
pub struct Batch {
    pub connection: Connection,
    pub environment: Environment,
    pub cache: Option<SessionCache>,
    pub namespace: Option<String>,
    /// The API paths to read. Asking for `/apis` also fetches the discovery document of each group version in it.
    pub paths: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Readings {
    pub namespace: String,
    pub answers: BTreeMap<String, PathAnswer>,
    pub cache_entry: Option<CacheEntry>,
}

/// The API server's answer for one path, which may be an error `Status`.
#[derive(Clone, Serialize, Deserialize)]
pub struct PathAnswer {
    pub code: u16,
    pub body: Value,
}

impl PathAnswer {
    pub fn found(body: Value) -> Self {
        Self { code: 200, body }
    }

    pub fn refused(code: u16, reason: &str, message: &str) -> Self {
        let body = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure",
            "code": code, "reason": reason, "message": message});
        Self { code, body }
    }
}

impl Batch {
    pub fn read(&self, network: &Arc<dyn Network>, secrets: &Secrets) -> Result<Readings> {
        transport::run(&**network, async {
            let access = Access {
                connection: &self.connection,
                environment: &self.environment,
                cache: self.cache.as_ref(),
                network,
            };
            let cluster = Cluster::connect(access, secrets).await?;
            let namespace = self.namespace.as_deref().unwrap_or(cluster.default_namespace()).to_owned();
            let mut answers = cluster.answers(&self.paths, &namespace, Retry::Freely).await?;
            if let Some(groups) = answers.remove(GROUPS) {
                answers.extend(cluster.discovery_from(groups).await?);
            }
            answers.values().for_each(|answer| cluster.catalog.take_in(&answer.body));
            Ok(Readings { namespace, answers, cache_entry: cluster.cache_entry() })
        })
    }
}

impl Cluster<'_> {
    /// Turns the answer to `/apis` into answers by path: the list of groups, and the discovery document of each group
    /// version. Documents that the answer did not include are fetched.
    async fn discovery_from(&self, groups: PathAnswer) -> Result<BTreeMap<String, PathAnswer>, ApiError> {
        let is_aggregated = groups.body.kind() == "APIGroupDiscoveryList";
        let Unfolded { groups: mut body, resources } = aggregated::unfold(groups.body);
        let known =
            resources.into_iter().map(|(version, list)| (api_path(&version), PathAnswer::found(list)));
        let mut answers: BTreeMap<String, PathAnswer> = known.collect();
        let paths = group_versions(&body)?.into_iter().map(|version| api_path(&version));
        let missing: Vec<String> = paths.filter(|path| !answers.contains_key(path)).collect();
        if is_aggregated {
            // client-go leaves out a version that the server marks as stale, so a chart must not see it either.
            aggregated::keep_versions(&mut body, |version| answers.contains_key(&api_path(version)));
            let stale = || PathAnswer::refused(503, "ServiceUnavailable", "the API is unavailable");
            answers.extend(missing.into_iter().map(|path| (path, stale())));
        } else {
            answers.extend(self.answers(&missing, "", Retry::Briefly).await?);
        }
        answers.insert(GROUPS.into(), PathAnswer { code: groups.code, body });
        Ok(answers)
    }

    async fn answers(
        &self,
        paths: &[String],
        namespace: &str,
        retry: Retry,
    ) -> Result<BTreeMap<String, PathAnswer>, ApiError> {
        let read = async |path: &String| {
            let address = path.trim_end_matches(ONLY_METADATA).replace(OWN_NAMESPACE, &segment(namespace));
            let mut request = Request::get(address);
            if path.ends_with(ONLY_METADATA) {
                request = request.header(header::ACCEPT, ACCEPT_METADATA);
            } else if path == GROUPS {
                // A server without aggregated discovery answers with the plain list of groups.
                request = request.header(header::ACCEPT, ACCEPT_AGGREGATED_DISCOVERY_V2);
            }
            let answer = match self.call(request.body(Vec::new()).map_err(ApiError::malformed)?, retry).await
            {
                Ok(reply) => PathAnswer::found(reply.body),
                Err(error) => match error.kind {
                    ErrorKind::Status { code, .. } | ErrorKind::BadGateway(Some(code @ 503))
                        if code != 401 =>
                    {
                        PathAnswer::refused(code, error.reason(), &error.message)
                    }
                    _ => return Err(error),
                },
            };
            Ok((path.clone(), answer))
        };
        stream::iter(paths).map(read).buffer_unordered(READS_AT_ONCE).try_collect().await
    }
}

/// A batch to send to the task's host, with the key that the host uses to encrypt its answer.
#[derive(Clone, Serialize, Deserialize)]
pub struct RemoteReads {
    batch: Batch,
    key: sealed::Key,
}

impl RemoteReads {
    pub fn new(batch: Batch) -> Result<Self> {
        Ok(Self { batch, key: openssl::sha::sha256(base::random::text()?.as_bytes()) })
    }

    /// Makes the reads, and returns the result or the error in encrypted form. This runs on the task's host.
    pub fn run(&self) -> Option<String> {
        let secrets = Secrets::new(false);
        let network: Arc<dyn Network> = Arc::new(transport::Tcp);
        sealed::seal(
            &self.batch.read(&network, &secrets).map_err(|error| secrets.scrub(&format!("{error:#}"))),
            &self.key,
        )
    }

    /// Decrypts what [`Self::run`] returned. This runs on the Ansible controller.
    pub fn open(&self, sealed: &str) -> Result<Readings> {
        let opened: Option<Result<Readings, String>> = sealed::unseal(sealed, &self.key);
        opened
            .unwrap_or_else(|| Err("the answer of the task's host is garbled".into()))
            .map_err(anyhow::Error::msg)
    }
}
