//! Reads the live state: by list where that saves round trips, otherwise one object at a time.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use super::{Change, Observed, Planner, READS_AT_ONCE, Step, each};
use crate::cluster::Selectors;
use crate::failure::{Failure, Stage};
use crate::object::Object;

/// Fewer objects of one kind and namespace than this are fetched singly.
const WORTH_A_LIST: usize = 8;
/// A page in the making is large, so only a few are read at once.
const LISTS_AT_ONCE: usize = 4;

impl Planner<'_> {
    pub(super) async fn observe(&self, steps: Vec<&mut Step>) {
        let mut groups: HashMap<_, Vec<&mut Step>> = HashMap::new();
        for step in steps.into_iter().filter(|step| step.is_open() && step.target.is_addressable()) {
            let object = &step.target.object;
            let key = [object.api_version(), object.kind(), object.namespace()].map(str::to_owned);
            groups.entry(key).or_default().push(step);
        }
        let singles = RefCell::new(Vec::new());
        each(groups.into_values(), LISTS_AT_ONCE, async |group| {
            let rest = if group.len() < WORTH_A_LIST { group } else { self.read_by_list(group).await };
            singles.borrow_mut().extend(rest);
        })
        .await;
        // After one failure the task is over, and the others need not wait out the same outage.
        let is_over = Cell::new(false);
        each(singles.into_inner(), READS_AT_ONCE, async |step| {
            if !is_over.get()
                && let Err(failure) = self.read_one(step).await
            {
                step.change = Change::Failed(Stage::Reading, failure);
                is_over.set(!self.options.continue_on_error);
            }
        })
        .await;
    }

    /// Lists a bounded number of objects, however many strangers there are. Returns the steps still unread.
    async fn read_by_list<'s>(&self, group: Vec<&'s mut Step>) -> Vec<&'s mut Step> {
        let Some(first) = group.first().map(|step| step.target.clone()) else { return group };
        let Ok(collection) = first.collection() else { return group };
        let mut budget = 2 * group.len() + 20;
        let mut unread: HashMap<String, &mut Step> =
            group.into_iter().map(|step| (step.target.id.name.clone(), step)).collect();
        let mut from = String::new();
        while budget > 0 && !unread.is_empty() {
            // Whatever goes wrong here, single reads will get past it or report it.
            let page = self.cluster.page(collection, Selectors::NONE, budget.min(250), &from).await;
            let Some(page) = page.ok().filter(|page| !page.is_cached) else { break };
            budget = budget.saturating_sub(page.items.len().max(1));
            for object in page.items {
                if let Some(step) = unread.remove(object.name()) {
                    step.warnings.extend_from_slice(&page.warnings);
                    step.observe(Some(self.cluster.received(object)));
                }
            }
            if page.next.is_empty() {
                unread.drain().for_each(|(_, step)| step.observe(None));
            }
            from = page.next;
        }
        unread.into_values().collect()
    }

    pub(super) async fn read_one(&self, step: &mut Step) -> Result<(), Failure> {
        let target = step.target.clone();
        match self.cluster.get(target.collection()?, &target.id.name).await {
            Ok(None) => step.observe(None),
            Ok(Some(reply)) => {
                step.warnings.extend(reply.warnings);
                step.observe(Some(self.cluster.received(reply.body)));
            }
            Err(error) if error.is(403) => step.observed = Observed::Hidden(error),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}
