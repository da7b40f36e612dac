//! Reading and listing objects.

use std::rc::Rc;
use std::time::Duration;

use k8s_openapi::{NamespaceResourceScope, Resource};
use kube::core::params::{GetParams, ListParams};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::client::Cluster;
use crate::client::attempt::Reply;
use crate::client::error::{ApiError, ErrorKind};
use crate::client::retry::Retry;
use crate::object::{Live, Object};
use crate::operator::PAST_THE_CACHE;
use crate::{Collection, ResourceType, Selectors, Validation, Verb, WriteRequest};

/// How many objects a list asks for at a time. kubectl uses the same number.
pub const PAGE_SIZE: usize = 500;
/// The page size after a response was too large. No object is much larger than 3 MiB, so this many always fit.
const SMALL_PAGE_SIZE: usize = 50;

pub struct Page {
    pub items: Vec<Value>,
    /// The continue token for the next page. It is empty on the last page.
    pub next: String,
    /// The `resourceVersion` of the whole collection.
    pub version: String,
    pub warnings: Vec<String>,
    /// Whether a proxy's cache answered, in which case the page may be out of date.
    pub is_cached: bool,
}

impl Cluster<'_> {
    pub async fn get(&self, collection: Collection<'_>, name: &str) -> Result<Option<Reply>, ApiError> {
        match self.call(collection.requests()?.get(name, &GetParams::default())?, Retry::Freely).await {
            Err(error) if error.is_not_found() => Ok(None),
            Ok(reply) if reply.is_cached => self.confirm(collection, name, reply).await,
            reply => reply.map(Some),
        }
    }

    pub async fn fetch(&self, collection: Collection<'_>, name: &str) -> Result<Option<Rc<Live>>, ApiError> {
        Ok(self.get(collection, name).await?.map(|reply| self.received(reply.body)))
    }

    /// [`Self::fetch`] for an object that the user may well have no right to read.
    pub async fn fetch_if_allowed(
        &self,
        collection: Collection<'_>,
        name: &str,
    ) -> Result<Option<Rc<Live>>, ApiError> {
        self.check_read(collection, name).await?;
        self.fetch(collection, name).await
    }

    /// [`Self::list`] for a kind that the user may well have no right to list.
    pub async fn list_if_allowed(
        &self,
        collection: Collection<'_>,
        selectors: Selectors<'_>,
    ) -> Result<Vec<Value>, ApiError> {
        self.check_read(collection, "").await?;
        self.list(collection, selectors).await
    }

    /// Like [`Self::fetch`], but gives up after at most five seconds, as when checking on a write whose answer was
    /// lost. Returns `None` if the read failed, and `Some(None)` if the object does not exist.
    pub async fn fetch_quickly(&self, collection: Collection<'_>, name: &str) -> Option<Option<Rc<Live>>> {
        timeout(self.patience(), self.fetch(collection, name)).await.ok()?.ok()
    }

    /// Identifies the cluster, however it is reached, by the uid of the `kube-system` Namespace. `None` if that cannot
    /// be read.
    pub async fn identity(&self) -> Option<String> {
        self.uid_of(ResourceType::known("v1", "Namespace", "namespaces", false).within(""), "kube-system")
            .await
    }

    /// The uid of one of the two objects that Kubernetes puts into every namespace. `None` if neither can be read.
    pub async fn identity_of_namespace(&self, namespace: &str) -> Option<String> {
        let accounts = ResourceType::known("v1", "ServiceAccount", "serviceaccounts", true);
        let config_maps = ResourceType::known("v1", "ConfigMap", "configmaps", true);
        match self.uid_of(accounts.within(namespace), "default").await {
            None => self.uid_of(config_maps.within(namespace), "kube-root-ca.crt").await,
            uid => uid,
        }
    }

    async fn uid_of(&self, collection: Collection<'_>, name: &str) -> Option<String> {
        let live = timeout(self.patience(), self.fetch_if_allowed(collection, name)).await.ok()?.ok()??;
        Some(live.object.uid().to_owned())
    }

    /// The name under which the server knows the user. `None` if it does not say.
    pub async fn user_name(&self) -> Option<String> {
        let reviews =
            ResourceType::known("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", false);
        let body = &json!({"apiVersion": reviews.api_version, "kind": reviews.kind});
        let (collection, validation) = (reviews.within(""), Validation::Ignore);
        let request =
            WriteRequest { collection, name: "", verb: Verb::Create, body, manager: "", validation };
        let review = timeout(self.patience(), self.dry_run(request)).await.ok()?.ok()?;
        review.live.object["status"]["userInfo"]["username"].as_str().map(str::to_owned)
    }

    /// How long to wait for an answer that the task can do without.
    fn patience(&self) -> Duration {
        self.timeout().min(Duration::from_secs(5))
    }

    pub async fn page(
        &self,
        collection: Collection<'_>,
        selectors: Selectors<'_>,
        limit: usize,
        from: &str,
    ) -> Result<Page, ApiError> {
        let mut params = ListParams {
            limit: u32::try_from(limit).ok(),
            continue_token: Some(from.to_owned()),
            ..selectors.for_list()
        };
        let mut reply = self.call(collection.requests()?.list(&params)?, Retry::Freely).await?;
        if reply.is_cached {
            let labels = params.label_selector.iter().map(String::as_str).chain([PAST_THE_CACHE]);
            params.label_selector = Some(Vec::from_iter(labels).join(","));
            reply = self.call(collection.requests()?.list(&params)?, Retry::Freely).await?;
        }
        let Reply { mut body, warnings, is_cached, .. } = reply;
        let items = match body.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) => items,
            Some(Value::Null) => Vec::new(),
            _ => {
                return Err(ApiError::new(
                    ErrorKind::BadGateway(None),
                    "the answer to a list request is not a list",
                ));
            }
        };
        // In a list of a built-in kind, the items have no `kind` or `apiVersion`, so add them.
        let typed = |item: Value| {
            let resource = collection.resource;
            let header = [("kind", &resource.kind), ("apiVersion", &resource.api_version)]
                .map(|(key, value)| (key.to_owned(), value.as_str().into()));
            header
                .into_iter()
                .chain(if let Value::Object(fields) = item { fields } else { Default::default() })
                .collect()
        };
        Ok(Page {
            items: items.into_iter().map(typed).collect(),
            version: body.resource_version().to_owned(),
            next: body.text("/metadata/continue").to_owned(),
            warnings,
            is_cached,
        })
    }

    /// Lists the matching objects of a built-in kind as `k8s_openapi` structs.
    pub async fn list_of<K>(&self, namespace: &str, selectors: Selectors<'_>) -> Result<Vec<K>, ApiError>
    where
        K: Resource<Scope = NamespaceResourceScope> + DeserializeOwned,
    {
        let objects = self.list_if_allowed(ResourceType::of::<K>().within(namespace), selectors).await?;
        let typed: Result<Vec<K>, _> = objects.iter().map(K::deserialize).collect();
        typed.map_err(|_| {
            ApiError::new(ErrorKind::BadGateway(None), format!("a listed {} is malformed", K::KIND))
        })
    }

    /// Lists every object that matches, page by page.
    pub async fn list(
        &self,
        collection: Collection<'_>,
        selectors: Selectors<'_>,
    ) -> Result<Vec<Value>, ApiError> {
        let mut items = Vec::new();
        let mut from = String::new();
        let mut page_size = PAGE_SIZE;
        let mut restarts = 0..3;
        loop {
            match self.page(collection, selectors, page_size, &from).await {
                Ok(page) => {
                    items.extend(page.items);
                    if page.next.is_empty() {
                        return Ok(items);
                    }
                    from = page.next;
                }
                Err(error) if error.kind == ErrorKind::TooLarge && page_size == PAGE_SIZE => {
                    page_size = SMALL_PAGE_SIZE
                }
                // The continue token has expired, so start again from the first page.
                Err(error) if error.is(410) && restarts.next().is_some() => {
                    items.clear();
                    from.clear();
                }
                Err(error) => return Err(error),
            }
        }
    }
}
