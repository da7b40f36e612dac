//! Finds out how the server serves a kind.
//!
//! We normally request only the group versions that the task names. That takes one round trip and works on every
//! server, and an aggregated API that is down affects only its own kinds.

pub mod aggregated;
mod everywhere;
pub mod resource_type;
pub mod survey;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use base::suggest::nearest;
use futures::future::join_all;
use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroup;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use resource_type::{ResourceType, choose};
use serde::Deserialize;
use serde_json::Value;

use crate::cache::Kinds;
use crate::client::Cluster;
use crate::client::error::{ApiError, ErrorKind};
use crate::client::retry::Retry;
use crate::object::Object;
use crate::object::identity::{group_of, is_built_in};

pub enum Lookup {
    Found(Rc<ResourceType>),
    Unknown,
    /// The API is registered, but the aggregated API server behind it does not answer.
    Unavailable(ApiError),
}

type Served = Result<Vec<Rc<ResourceType>>, ApiError>;

#[derive(Default)]
pub struct Catalog {
    served: RefCell<BTreeMap<String, Served>>,
    /// Every group version but the core one, each group's preferred version first.
    versions: tokio::sync::OnceCell<Vec<String>>,
    /// The kinds that an earlier item of the task's loop discovered. If a kind outside the built-in groups is missing
    /// here, it may have been installed since.
    remembered: RefCell<Kinds>,
    has_seen_everything: Cell<bool>,
    has_changed_extensions: Cell<bool>,
}

impl Catalog {
    pub fn remembering(kinds: Kinds) -> Self {
        Self { remembered: RefCell::new(kinds), ..Self::default() }
    }

    /// Drops the kinds from the session cache. It is called when an API turns out to be gone.
    pub fn distrust_cache(&self) {
        self.remembered.take();
    }

    /// Notes the kinds in an answer that was read for another purpose, if it is a discovery document.
    pub fn take_in(&self, answer: &Value) {
        if answer.kind() == "APIResourceList" {
            let api_version = answer.text("/groupVersion");
            let served = resource_type::listed_in(api_version, answer);
            self.served.borrow_mut().insert(api_version.to_owned(), served);
        }
    }

    pub fn note_write(&self, resource: &ResourceType) {
        if matches!(resource.group(), "apiextensions.k8s.io" | "apiregistration.k8s.io") {
            self.has_changed_extensions.set(true);
        }
    }

    /// The kinds to store in the session cache. If we have written a CRD or an APIService, only built-in kinds are
    /// kept.
    pub fn to_remember(&self) -> Kinds {
        let mut kinds = self.remembered.borrow().clone();
        for (api_version, served) in self.served.borrow().iter() {
            match served {
                Ok(served) => kinds.served.insert(api_version.clone(), served.clone()),
                Err(_) => kinds.served.remove(api_version),
            };
        }
        kinds.is_complete |= self.has_seen_everything.get();
        if self.has_changed_extensions.get() {
            kinds.served.retain(|api_version, _| is_built_in(group_of(api_version)));
            kinds.is_complete = false;
        }
        kinds
    }

    fn recall(&self, api_version: &str, name: &str) -> Option<Lookup> {
        let remembered = self.remembered.borrow();
        let served =
            remembered.served.get(api_version).filter(|_| !self.served.borrow().contains_key(api_version))?;
        choose(served, name)
            .map(Lookup::Found)
            .or(is_built_in(group_of(api_version)).then_some(Lookup::Unknown))
    }
}

/// Escapes one segment of a path.
pub(crate) fn segment(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Every group version in the answer to `/apis`, each group's preferred version first.
pub(crate) fn group_versions(document: &Value) -> Result<Vec<String>, ApiError> {
    let groups: Option<Vec<APIGroup>> = Deserialize::deserialize(&document["groups"])
        .map_err(|_| ApiError::new(ErrorKind::BadGateway(None), "the list of API groups is malformed"))?;
    let versions = groups.into_iter().flatten().flat_map(|group| group.versions);
    Ok(versions.map(|version| version.group_version).collect())
}

pub fn api_path(api_version: &str) -> String {
    let segments: Vec<_> = api_version.split('/').map(segment).collect();
    format!("/{}/{}", if segments.len() > 1 { "apis" } else { "api" }, segments.join("/"))
}

impl Cluster<'_> {
    async fn served(&self, api_version: &str) -> Served {
        if let Some(served) = self.catalog.served.borrow().get(api_version) {
            return served.clone();
        }
        let is_extension = !is_built_in(group_of(api_version));
        let retry = if is_extension { Retry::Briefly } else { Retry::Freely };
        let served = match self.get_path(&api_path(api_version), retry).await {
            Ok(reply) => resource_type::listed_in(api_version, &reply.body),
            Err(error) if error.is_not_found() && api_version != "v1" => Ok(Vec::new()),
            Err(error) => Err(error),
        };
        self.catalog.served.borrow_mut().insert(api_version.to_owned(), served.clone());
        served
    }

    /// Fetches the discovery documents for these API versions and kinds concurrently, so that looking them up needs no
    /// request.
    pub async fn discover(&self, kinds: impl IntoIterator<Item = (&str, &str)>) {
        let unknown = kinds
            .into_iter()
            .filter(|(api_version, kind)| everywhere::in_version(api_version, kind).is_none());
        let api_versions: BTreeSet<&str> = unknown.map(|(api_version, _)| api_version).collect();
        let is_new = |api_version: &&str| !self.catalog.remembered.borrow().served.contains_key(*api_version);
        join_all(api_versions.into_iter().filter(is_new).map(|api_version| self.served(api_version))).await;
    }

    pub fn forget(&self, api_version: &str) {
        self.catalog.served.borrow_mut().remove(api_version);
        self.catalog.remembered.borrow_mut().served.remove(api_version);
    }

    /// Finds a kind in one API version. `name` is the kind, or its plural, singular or short name.
    pub async fn lookup(&self, api_version: &str, name: &str) -> Result<Lookup, ApiError> {
        if let Some(resource) = everywhere::in_version(api_version, name) {
            return Ok(Lookup::Found(resource));
        }
        if let Some(recalled) = self.catalog.recall(api_version, name) {
            return Ok(recalled);
        }
        let is_extension = !is_built_in(group_of(api_version));
        match self.served(api_version).await {
            Ok(served) => Ok(choose(&served, name).map_or(Lookup::Unknown, Lookup::Found)),
            Err(error)
                if is_extension && (error.is(503) || error.is(504) || error.kind == ErrorKind::Timeout) =>
            {
                Ok(Lookup::Unavailable(error))
            }
            Err(error) => Err(error),
        }
    }

    async fn versions(&self) -> Result<&Vec<String>, ApiError> {
        let fetch = async || group_versions(&self.get_path("/apis", Retry::Freely).await?.body);
        self.catalog.versions.get_or_try_init(fetch).await
    }

    /// Finds a kind in the most preferred version of its group that serves it.
    pub async fn lookup_in_group(&self, group: &str, kind: &str) -> Result<Lookup, ApiError> {
        if let Some(resource) = everywhere::in_group(group, kind) {
            return Ok(Lookup::Found(resource));
        }
        if group.is_empty() {
            return self.lookup("v1", kind).await;
        }
        for api_version in self.versions().await?.iter().filter(|api_version| group_of(api_version) == group)
        {
            match self.lookup(api_version, kind).await? {
                Lookup::Unknown => {}
                found => return Ok(found),
            }
        }
        Ok(Lookup::Unknown)
    }

    /// Lists the kinds of every group version that answers within three seconds.
    pub async fn everything(&self) -> Vec<Rc<ResourceType>> {
        let others = self.versions().await.into_iter().flatten().map(String::as_str);
        let ask =
            async |api_version| tokio::time::timeout(Duration::from_secs(3), self.served(api_version)).await;
        let answers: Vec<_> =
            stream::iter(["v1"].into_iter().chain(others)).map(ask).buffered(16).collect().await;
        self.catalog.has_seen_everything.set(answers.len() > 1 && answers.iter().all(Result::is_ok));
        answers.into_iter().flatten().flatten().flatten().collect()
    }

    /// Finds a kind in whichever group serves it in this version. Returns `None` if no group does, or if several do.
    pub async fn lookup_in_version(
        &self,
        version: &str,
        name: &str,
    ) -> Result<Option<Rc<ResourceType>>, ApiError> {
        let the_only_one = |all: Vec<Rc<ResourceType>>| {
            let fits =
                |resource: &&Rc<ResourceType>| resource.answers_to(name) && resource.version() == version;
            let groups: BTreeSet<&str> = all.iter().filter(fits).map(|resource| resource.group()).collect();
            choose(all.iter().filter(fits), name).filter(|_| groups.len() == 1)
        };
        let Kinds { served, is_complete } = self.catalog.remembered.borrow().clone();
        let quickly = match the_only_one(served.into_values().flatten().collect()).filter(|_| is_complete) {
            None => the_only_one(self.everything().await),
            recalled => recalled,
        };
        if quickly.is_some() {
            return Ok(quickly);
        }
        // The quick search skips groups that are slow or fail. Before we report no match, each must answer.
        let mut found = Vec::new();
        for api_version in
            self.versions().await?.iter().filter(|other| other.rsplit('/').next() == Some(version))
        {
            if let Lookup::Found(resource) = self.lookup(api_version, name).await? {
                found.push(resource);
            }
        }
        Ok(the_only_one(found))
    }

    /// The names of all API groups. The first is the core group, whose name is empty.
    pub async fn groups(&self) -> Result<Vec<&str>, ApiError> {
        let others = self.versions().await?.iter().map(|api_version| group_of(api_version));
        let mut groups: Vec<&str> = [""].into_iter().chain(others).collect();
        groups.dedup();
        Ok(groups)
    }

    pub async fn version(&self) -> Result<Value, ApiError> {
        Ok(self.get_path("/version", Retry::Freely).await?.body)
    }

    /// A sentence that suggests what the user may have meant by an unknown kind. It is empty if there is no suggestion.
    pub async fn advice(&self, kind: &str) -> String {
        let all = self.everything().await;
        let meant = match all.iter().find(|resource| resource.answers_to(kind)) {
            Some(resource) => Some(resource.kind.as_str()),
            None => nearest(kind, all.iter().map(|resource| resource.kind.as_str())),
        };
        let Some(meant) = meant else { return String::new() };
        let versions: Vec<&str> = all
            .iter()
            .filter(|resource| resource.kind == meant)
            .map(|resource| resource.api_version.as_str())
            .collect();
        match meant == kind {
            true => format!(" The cluster serves {kind} as {}.", versions.join(" and ")),
            false => format!(" Did you mean {meant} ({})?", versions.join(" or ")),
        }
    }
}
