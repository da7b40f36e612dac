//! Reads the live state: by list where that saves round trips, otherwise one object at a time.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::item::{Item, Presence, Verdict};
use super::{READS_AT_ONCE, Rollout, each};
use crate::cluster::{ApiError, Collection};
use crate::manifest::{self, Object};

/// Fewer objects of one kind and namespace than this are fetched singly.
const WORTH_A_LIST: usize = 8;

/// An object in the cluster.
pub struct Live {
    /// Without `managedFields`.
    pub object: Rc<Value>,
    /// Kept as text: parsed, it is several times the size of the object.
    managed_fields: String,
}

impl Live {
    pub fn new(mut object: Value) -> Self {
        let managed_fields =
            manifest::remove(&mut object, "/metadata", "managedFields").unwrap_or_default().to_string();
        Self { object: Rc::new(object), managed_fields }
    }

    /// The entries of `managedFields`.
    pub fn managers(&self) -> Vec<Value> {
        match manifest::from_json(self.managed_fields.as_bytes()) {
            Ok(Value::Array(entries)) => entries,
            _ => Vec::new(),
        }
    }
}

impl Rollout<'_> {
    /// Every object from the server passes through here, so that its Secret values are known before any message.
    pub(super) fn received(&self, object: Value) -> Live {
        let live = Live::new(object);
        self.reporter.secrets.learn(&live.object);
        live
    }

    pub(super) async fn fetch(
        &self,
        collection: Collection<'_>,
        name: &str,
    ) -> Result<Option<Live>, ApiError> {
        Ok(self.cluster.get(collection, name).await?.map(|reply| self.received(reply.body)))
    }

    /// After a write whose answer was lost: the object or its absence, if the server answers soon.
    pub(super) async fn look_again(&self, collection: Collection<'_>, name: &str) -> Option<Option<Live>> {
        let patience = self.cluster.timeout.min(Duration::from_secs(5));
        tokio::time::timeout(patience, self.fetch(collection, name)).await.ok()?.ok()
    }

    pub(super) async fn read(&self, items: Vec<&mut Item>) {
        let mut groups: HashMap<_, Vec<&mut Item>> = HashMap::new();
        for item in items {
            if !item.is_settled()
                && !item.name().is_empty()
                && item.resource.as_ref().is_some_and(|resource| resource.is_readable)
            {
                let key = [item.object().api_version(), item.object().kind(), item.object().namespace()]
                    .map(str::to_owned);
                groups.entry(key).or_default().push(item);
            }
        }
        let singles = RefCell::new(Vec::new());
        // A page in the making is large, so only a few are read at once.
        each(groups.into_values(), 4, async |group| {
            let rest = if group.len() < WORTH_A_LIST { group } else { self.read_by_list(group).await };
            singles.borrow_mut().extend(rest);
        })
        .await;
        each(singles.into_inner(), READS_AT_ONCE, async |item| self.read_one(item).await).await;
    }

    /// Lists a bounded number of objects, however many strangers there are. Returns the items still unread.
    async fn read_by_list<'i>(&self, group: Vec<&'i mut Item>) -> Vec<&'i mut Item> {
        let Some((Some(resource), namespace)) =
            group.first().map(|item| (item.resource.clone(), item.object().namespace().to_owned()))
        else {
            return group;
        };
        let mut budget = 2 * group.len() + 20;
        let mut unread: HashMap<String, &mut Item> =
            group.into_iter().map(|item| (item.name().to_owned(), item)).collect();
        let mut from = String::new();
        while budget > 0 && !unread.is_empty() {
            let collection = Collection { resource: &resource, namespace: &namespace };
            // Whatever goes wrong here, single reads will get past it or report it.
            let Ok(page) = self.cluster.page(collection, &[], budget.min(250), &from).await else { break };
            budget = budget.saturating_sub(page.items.len().max(1));
            for object in page.items {
                if let Some(item) = unread.remove(object.name()) {
                    item.outcome.warn(page.warnings.iter().cloned());
                    (item.presence, item.read_at) =
                        (Presence::Present(Rc::new(self.received(object))), Instant::now());
                }
            }
            if page.next.is_empty() {
                unread
                    .drain()
                    .for_each(|(_, item)| (item.presence, item.read_at) = (Presence::Absent, Instant::now()));
            }
            from = page.next;
        }
        unread.into_values().collect()
    }

    pub(super) async fn read_one(&self, item: &mut Item) {
        if self.must_stop() {
            return;
        }
        let read = async { self.cluster.get(item.collection()?, item.name()).await }.await;
        item.read_at = Instant::now();
        item.presence = match read {
            Ok(None) => Presence::Absent,
            Ok(Some(reply)) => {
                item.outcome.warn(reply.warnings);
                Presence::Present(Rc::new(self.received(reply.body)))
            }
            Err(error) if error.is(403) => Presence::Hidden(error),
            Err(error) => {
                item.verdict = Verdict::Settled;
                return self.fail(&mut item.outcome, "could not be read", error);
            }
        };
    }
}
