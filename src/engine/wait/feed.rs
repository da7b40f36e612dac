//! Watches that many waits share.
//!
//! The first object of a kind gets a watch of its own. Further objects share one watch for their namespace, and objects
//! in many namespaces share one for the whole cluster. There is no background task: whichever wait is idle reads the
//! stream on behalf of all.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use cluster::object::{Id, Object};
use cluster::{Cluster, ObjectEvent, ResourceType, Watch};
use tokio::sync::{Mutex, Notify};

use super::Subject;

/// With objects in more namespaces than this, a kind is watched across the cluster.
const MOST_NAMESPACES: usize = 4;
/// A watch can go silent without ending, so it is renewed this often.
const LIFETIME: Duration = Duration::from_secs(60);

/// A namespace and a name.
type Key = (String, String);

fn key(id: &Id) -> Key {
    (id.namespace.clone(), id.name.clone())
}

#[derive(Default)]
pub struct Feeds {
    /// The feeds of each kind, keyed by API version and kind.
    kinds: RefCell<HashMap<(String, String), Kind>>,
}

#[derive(Default)]
struct Kind {
    /// For each namespace, the names that have been waited for.
    followed: HashMap<String, HashSet<String>>,
    /// The feeds by their scope. An empty namespace or name in the key means all of them.
    feeds: HashMap<Key, Rc<Feed>>,
}

#[derive(Default)]
pub struct Feed {
    scope: Key,
    stream: Mutex<Option<Watch>>,
    opened_at: Cell<Option<Instant>>,
    is_forbidden: Cell<bool>,
    /// The latest event for each object that is waited for. It stays here until the wait takes it.
    inboxes: RefCell<HashMap<Key, Option<ObjectEvent>>>,
    news: Notify,
}

impl Feeds {
    /// Subscribes to the widest feed that is worthwhile and permitted. `None` if the user may not watch the object.
    pub fn subscribe(&self, Subject { id, collection, .. }: Subject) -> Option<Rc<Feed>> {
        let mut kinds = self.kinds.borrow_mut();
        let kind = kinds.entry((collection.resource.api_version.clone(), id.kind.clone())).or_default();
        let names = kind.followed.entry(id.namespace.clone()).or_default();
        names.insert(id.name.clone());
        let namespace = (names.len() > 1).then(|| (id.namespace.clone(), String::new()));
        let cluster = (kind.followed.len() > MOST_NAMESPACES).then(Key::default);
        let mut feeds = [cluster, namespace, Some(key(id))].into_iter().flatten().map(|scope| {
            kind.feeds
                .entry(scope.clone())
                .or_insert_with(|| Rc::new(Feed { scope, ..Feed::default() }))
                .clone()
        });
        let feed = feeds.find(|feed| !feed.is_forbidden.get())?;
        feed.inboxes.borrow_mut().entry(key(id)).or_default();
        Some(feed)
    }

    /// Ends a subscription. A watch on just this object is closed, because later waits cannot use it.
    pub fn unsubscribe(&self, feed: &Feed, id: &Id) {
        feed.inboxes.borrow_mut().remove(&key(id));
        if feed.scope == key(id)
            && let Ok(mut stream) = feed.stream.try_lock()
        {
            (*stream, _) = (None, feed.opened_at.take());
        }
    }
}

impl Feed {
    pub fn is_forbidden(&self) -> bool {
        self.is_forbidden.get()
    }

    /// Opens the watch if necessary, and returns when it was opened, or `None` if it cannot be. The watch does not
    /// cover earlier changes, so the caller must read the object for those.
    pub async fn open(&self, cluster: &Cluster<'_>, resource: &ResourceType) -> Option<Instant> {
        if self.opened_at.get().is_none() {
            let mut stream = self.stream.lock().await;
            if self.opened_at.get().is_none() && !self.is_forbidden() {
                let (everywhere, (namespace, name)) = (resource.across_namespaces(), &self.scope);
                let collection = if namespace.is_empty() { &everywhere } else { resource }.within(namespace);
                let opened = if name.is_empty() {
                    cluster.watch_all(collection).await
                } else {
                    cluster.watch(collection, name).await
                };
                self.is_forbidden.set(opened.as_ref().is_err_and(|error| error.is(403) || error.is(405)));
                *stream = opened.ok();
                self.opened_at.set(stream.is_some().then(Instant::now));
            }
        }
        self.opened_at.get()
    }

    /// Waits for the object's next event. Returns `None` once the watch that was opened at `since` has ended.
    pub async fn next(&self, id: &Id, since: Instant) -> Option<ObjectEvent> {
        let (key, is_open) = (key(id), || self.opened_at.get() == Some(since));
        loop {
            let news = self.news.notified();
            let change = self.inboxes.borrow_mut().get_mut(&key).and_then(Option::take);
            if change.is_some() || !is_open() {
                return change;
            }
            tokio::select! {
                // Check for news first: the wait that last held the stream may have left an event in our inbox.
                biased;
                () = news => {}
                mut stream = self.stream.lock() => self.read(&mut stream, since).await,
            }
        }
    }

    async fn read(&self, stream: &mut Option<Watch>, since: Instant) {
        let next = async { stream.as_mut()?.next().await };
        match tokio::time::timeout_at((since + LIFETIME).into(), next).await.ok().flatten() {
            Some(change) => {
                let (ObjectEvent::Updated(object) | ObjectEvent::Deleted(object)) = &change;
                let key = (object.namespace().to_owned(), object.name().to_owned());
                let mut inboxes = self.inboxes.borrow_mut();
                let Some(inbox) = inboxes.get_mut(&key) else { return };
                *inbox = Some(change);
            }
            None => (*stream, _) = (None, self.opened_at.take()),
        }
        self.news.notify_waiters();
    }
}
