//! Reads a set: its record, and the objects that carry its label.

use std::collections::{BTreeSet, HashSet};

use futures::{StreamExt, TryStreamExt, future, stream};

use serde_json::Value;

use super::apply_set::{self, ApplySet, Extent, PART_OF, Record};
use super::claims::Claims;
use super::{DryRuns, Goal, Planner, READS_AT_ONCE, SetPlan, Step, manager, membership};
use crate::cluster::Selectors;
use crate::cluster::{ApiError, Lookup, ResourceType, Validation};
use crate::failure::{Code, Failure};
use crate::object::{Id, Object};
use crate::request::{SetPass, State};

/// Up to this many are searched one by one, which spares the server a scan of the whole cluster.
const FEW_NAMESPACES: usize = 3;

impl Planner<'_> {
    /// A chart, or an application of the role, often has a Secret of the set's name. The record then takes another.
    pub(super) async fn read_set(&self, steps: &[Step]) -> Result<Option<SetPlan>, Failure> {
        let Some((name, namespace)) = self.options.apply_set.as_ref().zip(self.options.namespace.as_ref())
        else {
            return Ok(None);
        };
        let plain = self.read_set_named(name, namespace, steps).await;
        let may_rename = self.release.is_some() || self.request.invocation.is_set_named_by_role;
        let is_unsettled = match &plain {
            Ok(plan) => plan.parent.is_none(),
            Err(failure) => failure.code == Code::Invalid,
        };
        let is_removal = self.options.state == State::Absent;
        if !(may_rename || is_removal) || !is_unsettled {
            return plain.map(Some);
        }
        // Its members carry the first name's id, so a record that exists must not be left behind.
        let first = ApplySet::new(name, namespace)?;
        if plain.is_err()
            && self.read_set_named(name, namespace, &[]).await.is_ok_and(|plan| plan.parent.is_some())
        {
            return plain.map(Some);
        }
        let other = self.read_set_named(&first.other_name(), namespace, steps).await;
        if !may_rename {
            // A removal may name a chart's set without the chart.
            return other.ok().filter(|other| other.parent.is_some()).map_or(plain, Ok).map(Some);
        }
        let other = other?;
        Ok(Some(plain.ok().filter(|_| other.parent.is_none()).unwrap_or(other)))
    }

    async fn read_set_named(&self, name: &str, namespace: &str, steps: &[Step]) -> Result<SetPlan, Failure> {
        let set = ApplySet::new(name, namespace)?;
        let parent_id = set.parent_id();
        let namesake = steps.iter().find(|step| step.target.id == parent_id);
        if let Some(source) = namesake.and_then(|step| step.target.source.as_ref()) {
            let message = format!(
                "{parent_id} ({source}) has the name under which the set is recorded. Choose another apply_set."
            );
            return Err(Failure::new(Code::Invalid, message));
        }
        let parent =
            self.cluster.fetch(set.collection(), name).await.map_err(|error| set.failure("read", error))?;
        let found = parent.as_ref().map(|parent| set.read(&parent.object)).transpose()?.unwrap_or_default();
        Ok(SetPlan { set, parent, found, will_change: false })
    }

    /// This pass, if others may use the set too.
    pub fn set_pass(&self) -> Option<&SetPass> {
        self.request.invocation.pass.as_ref()?.set.as_ref().filter(|_| self.options.state != State::Absent)
    }

    /// The claims as they will be when this pass comes to pruning.
    pub(super) fn expected_claims(&self, steps: &[Step]) -> Claims {
        let Some((plan, pass)) = self.set.as_ref().zip(self.set_pass()) else { return Claims::default() };
        let mut claims = plan.found.claims.without_twins(pass);
        claims.add(
            pass,
            steps
                .iter()
                .filter(|step| step.target.goal == Goal::Present && step.target.joins_set())
                .map(|step| &step.target.id),
        );
        claims
    }

    /// Says whether the record will change, and tries that where changes are tried.
    pub(super) async fn plan_record(
        &self,
        steps: &[Step],
        dry_runs: DryRuns,
    ) -> Result<Option<SetPlan>, Failure> {
        let Some(plan @ SetPlan { set, found, parent, .. }) = &self.set else { return Ok(None) };
        let staying = set.extent_of(steps.iter().filter(|step| apply_set::stays_a_member(step)));
        let is_removal = self.options.state == State::Absent;
        let extent = if self.options.prune || is_removal { staying } else { found.extent.with(&staying) };
        let will_change =
            if is_removal { parent.is_some() && extent.kinds.is_empty() } else { extent != found.extent };
        if will_change && dry_runs == DryRuns::All {
            let tried = if is_removal {
                self.cluster.dry_run_delete(set.collection(), &set.name, &Default::default()).await
            } else {
                let write = set.write(&Record { extent, ..found.clone() });
                self.cluster.dry_run(write.request(set.collection(), Validation::Strict)).await.map(drop)
            };
            // Its Namespace may be still to come.
            let is_hopeless = |error: &ApiError| !error.is_not_found();
            if let Some(error) = tried.err().filter(is_hopeless) {
                return Err(set.failure(if is_removal { "deleted" } else { "written" }, error));
            }
        }
        Ok(Some(SetPlan { will_change, ..plan.clone() }))
    }

    /// Every member within `extent` that is not on its way out.
    pub async fn members(&self, set: &ApplySet, extent: &Extent) -> Result<Vec<Step>, Failure> {
        let find = async |group_kind: &String| {
            let (kind, group) = group_kind.split_once('.').unwrap_or((group_kind, ""));
            match self.cluster.lookup_in_group(group, kind).await? {
                Lookup::Found(resource) => Ok(Some((resource, extent.shared_kinds.contains(group_kind)))),
                // Its objects went with its CRD.
                Lookup::Unknown => Ok(None),
                Lookup::Unavailable(error) => Err(Failure::explaining(
                    error,
                    Code::Api,
                    format!("the API of {group_kind} is unavailable"),
                )),
            }
        };
        let resources = future::try_join_all(extent.kinds.iter().map(find)).await?;
        let selectors = [format!("{PART_OF}={}", set.id), set.second_label()];
        let mut searches = Vec::new();
        for (resource, is_shared) in resources.iter().flatten() {
            searches
                .extend(selectors[..1 + usize::from(*is_shared)].iter().map(|selector| (resource, selector)));
        }
        let namespaces: BTreeSet<&str> =
            extent.namespaces.iter().chain([&set.namespace]).map(String::as_str).collect();
        let usual = manager::name(self.request, None);
        let list = stream::iter(searches).map(async |(resource, selector)| {
            let objects = self.list_labelled(resource, &namespaces, selector).await?;
            let members = objects.into_iter().map(|object| self.cluster.received(object)).filter(|live| {
                let managers = live.managers();
                let manager = membership::manager(set, &usual, Some(live), &managers);
                !live.object.is_terminating()
                    && !self.outsiders.contains(&Id::of(&live.object))
                    && membership::is_member(set, live, &managers, &manager)
            });
            Ok::<Vec<Step>, Failure>(
                members
                    .map(|live| Step::found(live, resource.clone(), Goal::Pruned, usual.clone()))
                    .collect(),
            )
        });
        list.buffered(READS_AT_ONCE).try_concat().await
    }

    /// One request for all namespaces where there are several, unless the user may only list them one by one.
    async fn list_labelled(
        &self,
        resource: &ResourceType,
        namespaces: &BTreeSet<&str>,
        selector: &str,
    ) -> Result<Vec<Value>, ApiError> {
        let filter = Selectors::labels(selector);
        if !resource.is_namespaced || namespaces.len() > FEW_NAMESPACES {
            match self.cluster.list(resource.across_namespaces().within(""), filter).await {
                Err(error) if error.is(403) && resource.is_namespaced => {}
                Err(error) => return Err(error),
                Ok(mut all) => {
                    all.retain(|object| !resource.is_namespaced || namespaces.contains(object.namespace()));
                    return Ok(all);
                }
            }
        }
        let lists =
            stream::iter(namespaces).map(|namespace| self.cluster.list(resource.within(namespace), filter));
        lists.buffered(FEW_NAMESPACES).try_concat().await
    }

    /// The members that no document names any more, in the order of deletion.
    pub(super) async fn leaving_members(&self, declared: &[Step]) -> Result<Vec<Step>, Failure> {
        let is_removal = self.options.state == State::Absent;
        let Some(SetPlan { set, found, .. }) = self.set.as_ref().filter(|_| self.options.prune || is_removal)
        else {
            return Ok(Vec::new());
        };
        let members = self.members(set, &found.extent).await;
        let mut leaving =
            members.map_err(|failure| failure.during("the members of the set cannot be listed"))?;
        let named: HashSet<_> = declared.iter().map(|step| &step.target.id).collect();
        // Two API groups can serve one object, as with Events, or with Roles on OpenShift.
        let mut seen: HashSet<String> =
            declared.iter().filter_map(Step::live).map(|live| live.object.uid().into()).collect();
        leaving.retain(|step| {
            let uid = step.target.object.uid();
            !named.contains(&step.target.id) && (uid.is_empty() || seen.insert(uid.into()))
        });
        leaving.sort_by_key(|step| super::order::deletion_rank(&step.target.id));

        let may_be_empty = is_removal || self.options.allow_delete.iter().any(|entry| entry == "empty");
        let is_at_stake = |step: &Step| {
            self.set_pass()
                .is_none_or(|pass| !found.claims.without_twins(pass).is_shared(pass, &step.target.id))
        };
        if declared.is_empty() && leaving.iter().any(is_at_stake) && !may_be_empty {
            let message = format!(
                "The task has no documents, so prune would delete all {} resources of the set. \
                 Add 'empty' to allow_delete if that is meant.",
                leaving.len()
            );
            return Err(Failure::new(Code::DeletionRefused, message));
        }
        Ok(leaving)
    }
}
