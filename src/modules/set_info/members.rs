//! A set's members: those that its latest revision declares, and those that carry its label.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use cluster::object::readiness::{self, Readiness};
use cluster::object::{Id, Live, Object};
use cluster::{ApiError, Cluster, Lookup};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use crate::engine::failure::Failure;
use crate::engine::history::content::Content;
use crate::engine::manifest::Part;
use crate::engine::plan::SetPlan;
use crate::engine::plan::field_manager::manager::Naming;
use crate::engine::plan::set::apply_set::{ApplySet, ParentState};
use crate::engine::plan::set::members;
use crate::engine::storage::ReadError;
use crate::modules::Context;

const READS_AT_ONCE: usize = 16;

/// `exists` and `ready` are `None` for an object that the user may not read.
#[derive(Serialize)]
pub struct Member {
    id: String,
    exists: Option<bool>,
    ready: Option<bool>,
}

impl Member {
    fn new(id: &Id, live: Option<&Live>) -> Self {
        let is_ready = |live: &Live| {
            !live.object.is_terminating()
                && matches!(readiness::of(&live.object), Readiness::Ready | Readiness::Assumed)
        };
        Self { id: id.to_string(), exists: Some(live.is_some()), ready: Some(live.is_some_and(is_ready)) }
    }
}

pub async fn find(
    cluster: &Cluster<'_>,
    context: &Context<'_>,
    set: &ApplySet,
    state: &ParentState,
) -> Result<Vec<Member>, Failure> {
    let (declared, labelled) =
        tokio::try_join!(declared(cluster, context, state), labelled(cluster, context, set, state))?;
    let named: HashSet<&Id> = declared.iter().collect();
    let others = labelled.iter().filter(|(id, _)| !named.contains(id));
    let mut others: Vec<Member> = others.map(|(id, live)| Member::new(id, Some(live))).collect();
    others.sort_by(|a, b| a.id.cmp(&b.id));

    let look = async |id: &Id| match labelled.get(id) {
        Some(live) => Ok(Member::new(id, Some(live))),
        None => match read(cluster, id).await {
            Ok(live) => Ok(Member::new(id, live.as_deref())),
            Err(error) if error.is(403) => Ok(Member { id: id.to_string(), exists: None, ready: None }),
            Err(error) => Err(Failure::from(error).during(&format!("{id} cannot be read"))),
        },
    };
    let mut all: Vec<Member> =
        stream::iter(&declared).map(look).buffered(READS_AT_ONCE).try_collect().await?;
    all.extend(others);
    Ok(all)
}

async fn declared(
    cluster: &Cluster<'_>,
    context: &Context<'_>,
    state: &ParentState,
) -> Result<Vec<Id>, Failure> {
    let Some(latest) = state.history.latest() else { return Ok(Vec::new()) };
    let unreadable = format!("Revision {} cannot be read", latest.number);
    match Content::read(cluster, latest).await {
        Ok(content) => {
            let documents = content.documents.into_iter().map(|document| document.restored());
            let members = documents
                .filter(|document| document.part != Part::ChartCrds && !document.object.name().is_empty());
            Ok(members.map(|document| Id::of(&document.object)).collect())
        }
        Err(ReadError::Api(error)) if !error.is(403) => Err(Failure::from(error).during(&unreadable)),
        Err(problem) => {
            context.warn(format!("{unreadable}, so members that are missing are not shown: {problem}."));
            Ok(Vec::new())
        }
    }
}

async fn labelled(
    cluster: &Cluster<'_>,
    context: &Context<'_>,
    set: &ApplySet,
    state: &ParentState,
) -> Result<HashMap<Id, Rc<Live>>, Failure> {
    let manager = Naming { apply_set: Some(set.given_name().into()), ..Naming::default() }.manager(None);
    let plan = SetPlan {
        set: set.clone(),
        parent: None,
        found: ParentState::default(),
        will_change: false,
        manager,
        hooks: HashSet::new(),
    };
    match members::find(cluster, &plan, &state.extent).await {
        Ok(steps) => {
            Ok(steps.iter().filter_map(|step| Some((step.target.id.clone(), step.live()?.clone()))).collect())
        }
        Err(failure) if failure.http_status() == Some(403) => {
            context.warn(format!("Only the members of the latest revision are shown: {failure}"));
            Ok(HashMap::new())
        }
        Err(failure) => Err(failure.during("The members of the set cannot be listed")),
    }
}

async fn read(cluster: &Cluster<'_>, id: &Id) -> Result<Option<Rc<Live>>, ApiError> {
    match cluster.lookup_in_group(&id.group, &id.kind).await? {
        Lookup::Found(resource) => cluster.fetch(resource.within(&id.namespace), &id.name).await,
        Lookup::Unknown => Ok(None),
        Lookup::Unavailable(error) => Err(error),
    }
}
