//! Gives each document its kind, namespace, final form and place in the order.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::Value;

use super::item::{Item, Presence, Verdict};
use super::live::Live;
use super::{Rollout, rules};
use crate::cluster::{ApiError, Collection, Lookup, ResourceType};
use crate::manifest::order::{self, Prerequisite};
use crate::manifest::{self, Document, Object, hashed, identity, normalize};
use crate::report::Action;
use crate::request::{Method, State};

/// How long the server gets to serve the kind of a CRD that it has accepted.
pub const CRD_TIMEOUT: Duration = Duration::from_secs(60);

/// Used only to spell the id of a kind that the cluster could not be asked about.
const CLUSTER_SCOPED: &str = "Namespace Node PersistentVolume CustomResourceDefinition APIService StorageClass \
    PriorityClass IngressClass RuntimeClass CSIDriver MutatingWebhookConfiguration ValidatingWebhookConfiguration";

impl Rollout<'_> {
    pub(super) async fn resolve(
        &self,
        documents: Vec<Document>,
        items: &mut Vec<Item>,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let crds: HashMap<Prerequisite, Value> =
            (documents.iter().filter(|document| document.object.is_crd()))
                .filter_map(|crd| Some((Prerequisite::provided_by(&crd.object)?, outline(&crd.object))))
                .collect();
        let versions: BTreeSet<&str> =
            documents.iter().map(|document| document.object["apiVersion"].as_str().unwrap_or("v1")).collect();
        self.cluster.discover(versions).await;

        let mut unreachable = None;
        for document in documents {
            self.reporter.secrets.learn(&document.object);
            let mut item = Item::new(document, None);
            let [_, kind] = Prerequisite::needed_by(item.object());
            if let Err(error) = self.find_kind(&mut item, crds.get(&kind)).await {
                unreachable.get_or_insert(error);
            }
            items.push(item);
        }
        if let Some(error) = unreachable {
            return Err(error.into());
        }
        self.expand_nameless(items, warnings).await?;
        *items = order::in_working_order(identity::deduplicate(std::mem::take(items), warnings)?);
        if self.options.append_hash {
            hashed::append_hashes(
                &mut items.iter_mut().map(|item| &mut item.document).collect::<Vec<_>>(),
                "",
            );
        }
        items.iter_mut().for_each(|item| self.finish(item));
        if self.options.state == State::Absent {
            items.reverse();
        }
        Ok(())
    }

    /// The error is for a cluster that cannot be asked. A kind that it does not have fails the item.
    async fn find_kind(&self, item: &mut Item, crd: Option<&Value>) -> Result<(), ApiError> {
        let has_version = !item.object().api_version().is_empty();
        if !has_version {
            manifest::set(&mut item.document.object, &["apiVersion"], "v1");
        }
        let (api_version, kind) = (item.object().api_version().to_owned(), item.object().kind().to_owned());
        let crd = crd.filter(|crd| {
            crd.items("/versions")
                .iter()
                .any(|version| Some(version.as_str().unwrap_or_default()) == api_version.rsplit('/').next())
        });
        item.has_own_crd = crd.is_some();
        let mut lookup = self.cluster.lookup(&api_version, &kind).await;
        if matches!(lookup, Ok(Lookup::Unknown)) && !has_version {
            let mut candidates = self.cluster.lookup_anywhere(&kind).await;
            candidates.retain(|resource| resource.api_version.ends_with("/v1"));
            if let [only] = candidates.as_slice() {
                lookup = Ok(Lookup::Found(only.clone()));
            }
        }
        if let Ok(Lookup::Found(resource)) = lookup {
            self.adopt_kind(item, resource);
            return Ok(());
        }
        let looks_cluster_scoped = kind.starts_with("Cluster") && item.object().namespace().is_empty()
            || CLUSTER_SCOPED.split(' ').any(|known| known == kind);
        self.place(item, crd.map_or(!looks_cluster_scoped, |crd| crd["scope"] != "Cluster"));
        let is_absent = self.options.state == State::Absent;
        let may_come = !identity::is_built_in(item.object().group());
        match lookup? {
            _ if may_come && !is_absent && (item.has_own_crd || self.options.kind_timeout > 0) => {
                return Ok(());
            }
            Lookup::Unavailable(error) => {
                self.fail(&mut item.outcome, "failed", unavailable(&api_version, error))
            }
            // Its objects can still exist under another version.
            _ if may_come
                && is_absent
                && matches!(
                    self.cluster.lookup_in_group(item.object().group(), &kind).await?,
                    Lookup::Unknown
                ) =>
            {
                let advice = if item.has_own_crd { String::new() } else { self.cluster.advice(&kind).await };
                item.outcome.warn([format!(
                    "the cluster does not serve this kind, so its CRD is taken to be gone.{advice}"
                )]);
                item.outcome.settle(Action::Unchanged);
            }
            _ => {
                let error = self
                    .unknown_kind(item.object(), "If something is still installing it, set kind_timeout.")
                    .await;
                self.fail(&mut item.outcome, "failed", error);
            }
        }
        item.verdict = Verdict::Settled;
        Ok(())
    }

    async fn unknown_kind(&self, object: &Value, remedy: &str) -> ApiError {
        let (kind, advice) = (object.kind(), self.cluster.advice(object.kind()).await);
        ApiError::local(
            "UnknownKind",
            format!(
                "unknown kind: the cluster does not serve {kind} in {}.{advice} {remedy}",
                object.api_version()
            ),
        )
    }

    fn adopt_kind(&self, item: &mut Item, resource: Rc<ResourceType>) {
        manifest::set(&mut item.document.object, &["apiVersion"], resource.api_version.as_str());
        manifest::set(&mut item.document.object, &["kind"], resource.kind.as_str());
        self.place(item, resource.is_namespaced);
        item.resource = Some(resource);
    }

    fn place(&self, item: &mut Item, is_namespaced: bool) {
        let object = &mut item.document.object;
        if !is_namespaced {
            manifest::remove(object, "/metadata", "namespace");
        } else if object.namespace().is_empty() {
            let namespace = self.options.namespace.as_deref().unwrap_or(self.cluster.default_namespace());
            manifest::set(object, &["metadata", "namespace"], namespace);
        }
        item.reidentify();
    }

    /// Refuses a document without a name, unless it can do without or stands for the objects of its kind.
    async fn expand_nameless(&self, items: &mut Vec<Item>, warnings: &mut Vec<String>) -> Result<()> {
        let options = self.options;
        let is_kind_only =
            options.template.is_none() && options.src.is_none() && options.resource_definition.is_none();
        for mut item in std::mem::take(items) {
            let has_prefix = !item.object().text("/metadata/generateName").is_empty();
            let needs_no_name =
                has_prefix || item.resource.as_ref().is_some_and(|resource| !resource.is_readable);
            match (item.resource.clone(), options.state) {
                _ if !item.name().is_empty() || item.is_settled() => {}
                (_, State::Present) if needs_no_name => {}
                (Some(resource), State::Absent)
                    if !has_prefix
                        && (!options.label_selectors.is_empty() || is_kind_only && options.delete_all) =>
                {
                    let collection = Collection { resource: &resource, namespace: item.object().namespace() };
                    let found = self
                        .cluster
                        .list(collection, &[("labelSelector", &options.label_selectors.join(","))])
                        .await?;
                    items.extend(
                        found.into_iter().map(|object| Item::found(Live::new(object), resource.clone())),
                    );
                    continue;
                }
                (_, State::Absent | State::Patched) if needs_no_name || is_kind_only => {
                    warnings.push(format!("{} has no name, so it is passed over.", item.outcome.id));
                    item.verdict = Verdict::Settled;
                }
                _ => bail!(
                    "{} has no name. Set metadata.name on this {}.",
                    item.document.source,
                    item.object().kind()
                ),
            }
            items.push(item);
        }
        Ok(())
    }

    /// Puts the object into the form that is sent.
    fn finish(&self, item: &mut Item) {
        item.manager = rules::manager::name(self.request, item.document.file_name.as_deref());
        item.reidentify();
        let object = &mut item.document.object;
        // In a definition that is patched or replaced, a version is the user's guard against lost updates.
        let is_guarded = self.request.method != Method::Apply && item.document.file_name.is_none();
        let version = manifest::remove(object, "/metadata", "resourceVersion").filter(|_| is_guarded);
        normalize::drop_bookkeeping(object);
        version
            .into_iter()
            .for_each(|version| manifest::set(object, &["metadata", "resourceVersion"], version));
        if self.request.method != Method::Patch {
            let warn =
                |key| format!("the key '{key}' has no value, so it is empty. Should the value be in quotes?");
            item.outcome.warn(
                normalize::valueless_keys(object)
                    .into_iter()
                    .filter(|_| self.options.state != State::Absent)
                    .map(warn),
            );
            normalize::settle_nulls(object);
            normalize::declare_account_alias(object);
            normalize::drop_open_node_ports(object);
        }
        normalize::fold_string_data(object);
        normalize::leave_aggregated_rules(object);
        if item.resource.as_ref().is_some_and(|resource| resource.has_status) {
            manifest::remove(object, "", "status");
        }
        if self.options.state != State::Absent && !self.selector.matches(object) {
            (item.verdict, item.outcome.is_filtered_out) = (Verdict::Settled, true);
        }
    }

    /// Waits, at an item's turn, until the cluster serves its kind.
    pub(super) async fn await_kind(&self, item: &mut Item) -> Result<(), ApiError> {
        let timeout = Duration::from_secs(self.options.kind_timeout).max(if item.has_own_crd {
            CRD_TIMEOUT
        } else {
            Duration::ZERO
        });
        let (start, api_version) = (Instant::now(), item.object().api_version().to_owned());
        let mut has_said_so = item.has_own_crd;
        for attempt in 0_u64.. {
            match self.cluster.lookup(&api_version, item.object().kind()).await? {
                Lookup::Found(resource) => {
                    if resource.has_status {
                        manifest::remove(&mut item.document.object, "", "status");
                    }
                    self.adopt_kind(item, resource);
                    break;
                }
                Lookup::Unavailable(error) if start.elapsed() >= timeout => {
                    return Err(unavailable(&api_version, error));
                }
                _ if start.elapsed() >= timeout => {
                    return Err(self
                        .unknown_kind(
                            item.object(),
                            &format!("It did not come within kind_timeout ({} s).", timeout.as_secs()),
                        )
                        .await);
                }
                _ if !std::mem::replace(&mut has_said_so, true) => {
                    self.reporter.line("waiting", &item.outcome.id, "for its kind")
                }
                _ => {}
            }
            tokio::time::sleep(Duration::from_millis((attempt * 25).min(500))).await;
            self.cluster.forget(&api_version);
        }
        item.presence = Presence::Absent;
        Ok(())
    }
}

fn unavailable(api_version: &str, error: ApiError) -> ApiError {
    let message =
        format!("the API {api_version} is unavailable. Check its APIService and the Pods behind it");
    ApiError { message, reason: "ServiceUnavailable".into(), ..error }
}

/// The scope and served versions of a CRD.
fn outline(crd: &Value) -> Value {
    let served = crd.items("/spec/versions").iter().filter(|version| version["served"] != false);
    let versions: Vec<_> = served.map(|version| &version["name"]).collect();
    serde_json::json!({"scope": crd["spec"]["scope"], "versions": versions})
}
