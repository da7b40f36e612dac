//! Reads the live objects: with a list request where that saves round trips, and otherwise one at a time.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use cluster::object::Object;
use cluster::{Cluster, PAGE_SIZE, Selectors};

use super::{Change, Observed, READS_AT_ONCE, Step, each};
use crate::engine::failure::{Failure, Stage};
use crate::engine::storage;

/// With fewer objects of one kind and namespace than this, they are fetched one at a time.
const WORTH_A_LIST: usize = 8;
/// A page of a list takes much memory while it is read, so only this many lists run at once.
const LISTS_AT_ONCE: usize = 4;

/// Reads the object of each open step. A step whose read fails is marked as failed.
pub(super) async fn read_all(cluster: &Cluster<'_>, steps: Vec<&mut Step>, continue_on_error: bool) {
    let mut groups: HashMap<_, Vec<&mut Step>> = HashMap::new();
    for step in steps.into_iter().filter(|step| step.is_open() && step.target.is_addressable()) {
        let object = &step.target.object;
        let key = [object.api_version(), object.kind(), object.namespace()].map(str::to_owned);
        groups.entry(key).or_default().push(step);
    }
    let singles = RefCell::new(Vec::new());
    each(groups.into_values(), LISTS_AT_ONCE, async |group| {
        let rest = if group.len() < WORTH_A_LIST { group } else { read_by_list(cluster, group).await };
        singles.borrow_mut().extend(rest);
    })
    .await;
    // One failed read ends the task, so skip the remaining reads. Each would wait for the same outage.
    let is_over = Cell::new(false);
    each(singles.into_inner(), READS_AT_ONCE, async |step| {
        if !is_over.get()
            && let Err(failure) = read_one(cluster, step).await
        {
            step.change = Change::Failed(Stage::Reading, failure);
            is_over.set(!continue_on_error);
        }
    })
    .await;
}

/// Reads a group of steps with a list, and returns the steps that must still be read one at a time. The list is cut
/// short if the namespace holds many unrelated objects.
async fn read_by_list<'s>(cluster: &Cluster<'_>, group: Vec<&'s mut Step>) -> Vec<&'s mut Step> {
    let Some(first) = group.first().map(|step| step.target.clone()) else { return group };
    let Ok(collection) = first.collection() else { return group };
    let not_storage = format!("!{}", storage::LABEL);
    // Our revisions are large, and are never among the documents.
    let selectors =
        if first.object.is("", "Secret") { Selectors::labels(&not_storage) } else { Selectors::NONE };
    let mut budget = 2 * group.len() + 20;
    let mut unread: HashMap<String, &mut Step> =
        group.into_iter().map(|step| (step.target.id.name.clone(), step)).collect();
    let mut listed = Vec::new();
    let mut from = String::new();
    while budget > 0 && !unread.is_empty() {
        // Errors are ignored here. The single reads that follow will either succeed or report them.
        let page = cluster.page(collection, selectors, budget.min(PAGE_SIZE), &from).await;
        let Some(page) = page.ok().filter(|page| !page.is_cached) else { break };
        budget = budget.saturating_sub(page.items.len().max(1));
        for object in page.items {
            if let Some(step) = unread.remove(object.name()) {
                step.warnings.extend_from_slice(&page.warnings);
                step.observe(Some(cluster.received(object)));
                listed.push(step);
            }
        }
        if page.next.is_empty() {
            unread.drain().for_each(|(_, step)| step.observe(None));
        }
        from = page.next;
    }
    // After a restart, an operator's proxy watches a kind again only once one of its own objects is read by name.
    let mut singles: Vec<&mut Step> = unread.into_values().collect();
    if cluster.is_inside_operator() {
        let is_operators =
            |step: &&mut Step| step.live().is_some_and(|live| cluster.is_operators(&live.object));
        singles.extend(listed.into_iter().max_by_key(is_operators));
    }
    singles
}

pub(super) async fn read_one(cluster: &Cluster<'_>, step: &mut Step) -> Result<(), Failure> {
    let target = step.target.clone();
    match cluster.get(target.collection()?, &target.id.name).await {
        Ok(None) => step.observe(None),
        Ok(Some(reply)) => {
            step.warnings.extend(reply.warnings);
            step.observe(Some(cluster.received(reply.body)));
        }
        Err(error) if error.is(403) => step.observed = Observed::Hidden(error),
        Err(error) => return Err(error.into()),
    }
    Ok(())
}
