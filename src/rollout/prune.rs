//! Finds and deletes what has left an ApplySet.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, stream};

use super::apply_set::{ApplySet, PART_OF};
use super::item::{Item, Verdict};
use super::rules::dependence::PendingChanges;
use super::rules::{guard, manager};
use super::{READS_AT_ONCE, Rollout, each};
use crate::cluster::{ApiError, Collection, Lookup, ResourceType};
use crate::manifest::identity::Id;
use crate::manifest::order::Prerequisite;
use crate::manifest::{Object, hashed};
use crate::report::Action;
use crate::request::State;

impl Rollout<'_> {
    /// Every object that carries the set's label.
    async fn labelled(&self, set: &ApplySet) -> Result<Vec<Item>> {
        let extent = set.found.clone().unwrap_or_default();
        let find = async |group_kind: &String| {
            let (kind, group) = group_kind.split_once('.').unwrap_or((group_kind, ""));
            match self.cluster.lookup_in_group(group, kind).await? {
                Lookup::Found(resource) => Ok(Some(resource)),
                // Its objects went with its CRD.
                Lookup::Unknown => Ok(None),
                Lookup::Unavailable(error) => {
                    Err(ApiError { message: format!("the API of {group_kind} is unavailable"), ..error })
                }
            }
        };
        let resources = futures::future::try_join_all(extent.kinds.iter().map(find)).await?;
        let namespaces: Vec<&str> =
            [set.namespace()].into_iter().chain(extent.namespaces.iter().map(String::as_str)).collect();
        let places = resources.iter().flatten().flat_map(|resource| {
            namespaces
                .iter()
                .take(if resource.is_namespaced { usize::MAX } else { 1 })
                .map(move |namespace| (resource, *namespace))
        });
        let selector = format!("{PART_OF}={}", set.id);
        let filter = [("labelSelector", selector.as_str())];
        let lists = stream::iter(places).map(async |(resource, namespace)| {
            let objects = self.cluster.list(Collection { resource, namespace }, &filter).await?;
            Ok::<_, ApiError>(
                objects
                    .into_iter()
                    .map(|object| Item::found(self.received(object), resource.clone()))
                    .collect::<Vec<_>>(),
            )
        });
        Ok(lists.buffered(READS_AT_ONCE).try_concat().await?)
    }

    /// The members that no document names any more, in the order of deletion. A guard that objects is an error.
    pub(super) async fn leavers(
        &self,
        set: &ApplySet,
        items: &[Item],
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Item>> {
        let named: HashSet<_> = items.iter().map(|item| &item.outcome.id).collect();
        // Two API groups can serve one object, as with Events, or with Roles on OpenShift.
        let read = items.iter().filter_map(|item| item.live()).map(|live| &live.object);
        let written = items.iter().filter_map(|item| item.written.as_ref());
        let mut seen_uids: HashSet<String> = read.chain(written).map(|object| object.uid().into()).collect();
        let our_manager = manager::name(self.request, None);
        let mut leavers = self.labelled(set).await.context("the members of the set cannot be listed")?;
        leavers.retain(|item| {
            let Some(live) =
                item.live().filter(|live| !named.contains(&item.outcome.id) && !live.object.is_terminating())
            else {
                return false;
            };
            if !live.object.uid().is_empty() && !seen_uids.insert(live.object.uid().into()) {
                return false;
            }
            match guard::claim_on(&live.object, &live.managers(), &our_manager) {
                guard::Claim::OursAlone => return true,
                guard::Claim::NotOurs => {}
                guard::Claim::Shared(owner) => warnings.push(format!(
                    "{} has left the set, but is not pruned: {owner} owns it too.",
                    item.outcome.id
                )),
            }
            false
        });
        leavers.sort_by_key(|item| guard::deletion_rank(&item.outcome.id));

        let allowed = &self.options.allow_delete;
        let is_removal = self.options.state == State::Absent;
        if items.is_empty()
            && !leavers.is_empty()
            && !is_removal
            && !allowed.iter().any(|entry| entry == "empty")
        {
            bail!(
                "The task has no documents, so prune would delete all {} resources of the set. \
                 Add 'empty' to allow_delete if that is meant.",
                leavers.len()
            );
        }
        let objection =
            |item: &Item| Some((item.outcome.id.to_string(), guard::forbidden_kind(item.object(), allowed)?));
        let (ids, kinds): (Vec<_>, BTreeSet<_>) = leavers.iter().filter_map(objection).unzip();
        if !ids.is_empty() {
            let (ids, kinds) = (ids.join(", "), Vec::from_iter(kinds).join(", "));
            bail!(
                "Pruning would delete {ids}, which may lose data. Add {kinds} to allow_delete if that is meant."
            );
        }
        let mut needed: HashSet<Prerequisite> =
            items.iter().flat_map(|item| Prerequisite::needed_by(item.object())).collect();
        needed.insert(Prerequisite::Namespace(set.namespace().into()));
        let is_needed = |item: &&Item| {
            !is_removal
                && Prerequisite::provided_by(item.object()).is_some_and(|provided| needed.contains(&provided))
        };
        if let Some(item) = leavers.iter().find(is_needed) {
            bail!(
                "Pruning {} would delete resources that are still in the set. Put it back into the templates.",
                item.outcome.id
            );
        }
        Ok(leavers)
    }

    /// For `preflight`: dry-runs the deletions. They come after all `pending` changes.
    pub(super) async fn try_pruning(
        &self,
        items: &[Item],
        leavers: &mut [Item],
        pending: &PendingChanges,
    ) -> Result<()> {
        let in_use = self.referenced_config(items, leavers).await?;
        let doomed = leavers.iter_mut().filter(|item| !in_use.contains(&item.outcome.id));
        each(doomed, READS_AT_ONCE, async |item| {
            self.dry_run_deletion(item).await;
            if matches!(&item.verdict, Verdict::Refused(error) if pending.may_explain(item.object(), error)) {
                item.verdict = Verdict::Open;
            }
        })
        .await;
        Ok(())
    }

    pub(super) async fn prune(
        &self,
        set: &mut ApplySet,
        items: &[Item],
        leavers: &mut Vec<Item>,
    ) -> Result<()> {
        // The rollout may have taken long, and someone may have taken a leaver over meanwhile.
        if !leavers.is_empty() && !self.check_mode {
            let still = self.leavers(set, items, &mut Vec::new()).await?;
            let still: HashSet<&str> = still.iter().map(|item| item.object().uid()).collect();
            leavers.retain(|item| still.contains(item.object().uid()));
        }
        let in_use = self.referenced_config(items, leavers).await?;
        let kept: Vec<Item> = leavers.extract_if(.., |item| in_use.contains(&item.outcome.id)).collect();
        if self.check_mode && !self.options.preflight {
            each(leavers.iter_mut(), READS_AT_ONCE, async |item| self.dry_run_deletion(item).await).await;
        }
        for phase in leavers
            .chunk_by_mut(|a, b| guard::deletion_rank(&a.outcome.id) == guard::deletion_rank(&b.outcome.id))
        {
            each(phase, self.options.concurrency, async |item| self.remove(item, Action::Pruned).await).await;
        }
        self.wait_at_the_end(leavers).await;
        if self.has_failed.get() {
            return Ok(());
        }
        set.record(self, set.extent_of(items.iter().chain(&kept))).await
    }

    /// Each old version of hashed config that a ReplicaSet or Pod still refers to.
    async fn referenced_config(&self, items: &[Item], leavers: &[Item]) -> Result<HashSet<Id>> {
        // The version from before `append_hash` was turned on has the plain name.
        let plain: HashSet<_> = items.iter().filter_map(|item| hashed::plain_id(item.object())).collect();
        let is_old_version =
            |item: &&Item| hashed::plain_id(item.object()).is_some() || plain.contains(&item.outcome.id);
        let old: HashSet<&Id> = leavers.iter().filter(is_old_version).map(|item| &item.outcome.id).collect();
        let mut in_use = HashSet::new();
        for namespace in BTreeSet::from_iter(old.iter().map(|id| id.namespace.as_str())) {
            for resource in [
                ResourceType::known("apps/v1", "ReplicaSet", "replicasets", true),
                ResourceType::known("v1", "Pod", "pods", true),
            ] {
                let users = self.cluster.list(Collection { resource: &resource, namespace }, &[]).await;
                let users = users.context("whether old hashed config is still in use cannot be checked")?;
                in_use.extend(users.into_iter().flat_map(hashed::references).filter(|id| old.contains(id)));
            }
        }
        Ok(in_use)
    }
}
