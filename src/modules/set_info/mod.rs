//! The module `apply_set_info`: which sets there are, and their history. A listing reads only their parents.

mod members;
mod strays;

use cluster::object::{Live, Object};
use cluster::{Cluster, Selectors};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use members::Member;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Context, Module, Prepared};
use crate::engine::failure::Failure;
use crate::engine::frontend::ExecutionTarget;
use crate::engine::history::lock::EXPIRY;
use crate::engine::history::{Revision, Status};
use crate::engine::plan::set::apply_set::{self, ApplySet};
use crate::engine::plan::set::parent;
use crate::engine::release::ChartIdentity;
use crate::engine::report::ModuleResult;
use crate::engine::storage::SECRETS;

const SETS_AT_ONCE: usize = 8;

pub struct SetInfoModule;

#[derive(Serialize, Deserialize)]
pub struct Query {
    pub name: Option<String>,
    pub namespace: Option<String>,
}

/// plugins/modules/apply_set_info.py documents it.
#[derive(Default, Serialize)]
pub struct Output {
    /// It is left out after a failure, so that a playbook does not take that for absence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sets: Option<Vec<SetInfo>>,
}

#[derive(Serialize)]
pub struct SetInfo {
    #[serde(flatten)]
    pub latest: RevisionInfo,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<Vec<RevisionInfo>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    members: Option<Vec<Member>>,
}

/// For a set that has no revision yet, all but its name and namespace is `None`.
#[derive(Default, Serialize)]
pub struct RevisionInfo {
    pub name: String,
    pub namespace: String,
    pub revision: Option<u64>,
    pub status: Option<Status>,
    pub time: Option<String>,
    pub user: Option<String>,
    pub host: Option<String>,
    pub commit: Option<String>,
    pub note: Option<String>,
    pub chart: Option<ChartIdentity>,
}

impl Module for SetInfoModule {
    const NAME: &'static str = "apply_set_info";
    const DOCUMENTATION: &'static str = include_str!("../../../plugins/modules/apply_set_info.py");
    const MAY_CHANGE: bool = false;

    type Arguments = Query;
    type Job = Query;
    type Output = Output;

    fn prepare(query: Query, _: ExecutionTarget, _: &mut Context) -> Result<Prepared<Self>, Failure> {
        Ok(Prepared::Job(query))
    }

    fn run(query: Query, context: &Context) -> Result<ModuleResult<Output>, Failure> {
        let sets = context.with_cluster(async |cluster, _| {
            if let Some(call) = &context.task.invocation.review.application {
                return strays::warn(cluster, context, call).await.map(|()| Vec::new());
            }
            let parents = stream::iter(find_parents(cluster, &query).await?);
            let described =
                parents.map(|(set, parent)| describe(cluster, context, set, parent, query.name.is_some()));
            described.buffered(SETS_AT_ONCE).try_collect().await
        })?;
        Ok(ModuleResult { output: Output { sets: Some(sets) }, ..ModuleResult::default() })
    }
}

/// Sorted by namespace and name.
async fn find_parents(cluster: &Cluster<'_>, query: &Query) -> Result<Vec<(ApplySet, Value)>, Failure> {
    if let (Some(name), Some(namespace)) = (&query.name, &query.namespace) {
        return Ok(Vec::from_iter(parent::find(cluster, name, namespace).await?));
    }
    let everywhere = SECRETS.across_namespaces();
    let collection =
        query.namespace.as_deref().map_or(everywhere.within(""), |namespace| SECRETS.within(namespace));
    let listed = cluster.list(collection, Selectors::labels(apply_set::ID)).await.map_err(|error| {
        let hint = if query.namespace.is_none() { " in all namespaces" } else { "" };
        Failure::from(error).during(&format!("The sets{hint} cannot be listed"))
    })?;
    let is_wanted = |set: &ApplySet| query.name.as_ref().is_none_or(|name| name == set.given_name());
    let of_ours = |secret: Value| {
        let set = ApplySet::new(secret.name(), secret.namespace()).ok()?;
        (set.is_parent(&secret) && is_wanted(&set)).then_some((set, secret))
    };
    let mut parents: Vec<_> = listed.into_iter().filter_map(of_ours).collect();
    parents.sort_by_cached_key(|(set, _)| (set.namespace.clone(), set.given_name().to_owned()));
    Ok(parents)
}

async fn describe(
    cluster: &Cluster<'_>,
    context: &Context<'_>,
    set: ApplySet,
    parent: Value,
    is_in_detail: bool,
) -> Result<SetInfo, Failure> {
    let mut state = set.read(&parent).unwrap_or_else(|failure| {
        context.warn(failure.message);
        Default::default()
    });
    let mut is_lock_alive = false;
    if state.lock.is_some() {
        // Only the answer about a single object comes with the server's time.
        let reply =
            cluster.get(set.collection(), &set.name).await.map_err(|error| set.failure("read", error))?;
        if let Some(reply) = reply {
            state = set.read(&reply.body)?;
            is_lock_alive =
                was_renewed_lately(Live::new(reply.body), reply.date.unwrap_or_else(Timestamp::now));
        }
    }
    if state.is_history_damaged {
        context.warn(format!("The history in {} is damaged. The next run begins it again.", set.parent_id()));
    }

    let blank = || RevisionInfo {
        name: set.given_name().into(),
        namespace: set.namespace.clone(),
        ..RevisionInfo::default()
    };
    let info = |revision: &Revision| {
        let author = revision.author.clone();
        RevisionInfo {
            revision: Some(revision.number),
            status: Some(state.history.status_of(revision, is_lock_alive)),
            time: Some(author.time),
            user: author.user,
            host: author.host,
            commit: author.commit,
            note: author.note,
            chart: revision.chart.clone(),
            ..blank()
        }
    };
    let mut described =
        SetInfo { latest: state.history.latest().map_or_else(blank, info), history: None, members: None };
    if is_in_detail {
        described.history = Some(state.history.revisions.iter().rev().map(info).collect());
        described.members = Some(members::find(cluster, context, &set, &state).await?);
    }
    Ok(described)
}

/// Both times are the API server's own, so the clocks of the run and of the reader do not count.
fn was_renewed_lately(parent: Live, now: Timestamp) -> bool {
    let ours = parent.managers().into_iter().find(|entry| entry.name() == apply_set::MANAGER);
    let renewed = ours.and_then(|entry| entry.time?.parse::<Timestamp>().ok());
    renewed.is_none_or(|renewed| now.duration_since(renewed).as_secs_f64() <= EXPIRY.as_secs_f64())
}
