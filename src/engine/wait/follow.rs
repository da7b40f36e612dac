//! Follows one object: by watch where the user may, otherwise by polling.

use std::rc::Rc;
use std::time::{Duration, Instant};

use cluster::object::Object;
use cluster::{ApiError, ObjectEvent};
use serde_json::Value;
use tokio::time::{sleep_until, timeout, timeout_at};

use super::feed::Feed;
use super::{Subject, Waiter};

/// Even while it is watched, an object is read this often, in case the watch has gone silent.
pub const REREAD_AFTER: Duration = Duration::from_secs(15);
pub const SHORTEST_PAUSE: Duration = Duration::from_millis(200);

/// The last state seen of an object, or `None` if it is gone.
pub type Seen = Option<Rc<Value>>;

pub struct Follower<'a> {
    waiter: &'a Waiter<'a>,
    pub subject: Subject<'a>,
    feed: Option<Rc<Feed>>,
    read_at: Option<Instant>,
    pub seen: Seen,
}

impl<'a> Follower<'a> {
    pub fn new(waiter: &'a Waiter<'a>, subject: Subject<'a>, seen: Seen) -> Self {
        Self { waiter, subject, feed: None, read_at: None, seen }
    }

    /// Follows the object until `is_over` is true or the time `until` is reached. If the `deadline` is reached, the
    /// object is read one last time.
    pub async fn advance(
        &mut self,
        until: Instant,
        deadline: Instant,
        is_over: &dyn Fn(&Seen) -> bool,
    ) -> Result<(), ApiError> {
        let until = until.min(deadline);
        while !is_over(&self.seen) {
            if Instant::now() >= until {
                return if until == deadline { self.read(None, is_over).await } else { Ok(()) };
            }
            // The watch opens before the read, so that no change falls between them.
            let watch = self.watch(deadline).await;
            let is_polling = self.feed.is_none();
            let interval =
                if is_polling { Duration::from_secs(self.waiter.options.wait_sleep) } else { REREAD_AFTER };
            let is_covered =
                |read_at: &Instant| is_polling || watch.as_ref().is_some_and(|(_, since)| since <= read_at);
            let Some(next_read) = self
                .read_at
                .filter(is_covered)
                .map(|read_at| read_at + interval.max(SHORTEST_PAUSE))
                .filter(|due| *due > Instant::now())
            else {
                match self.read(watch.as_ref(), is_over).await {
                    Err(error) if matches!(error.code(), Some(400..=428)) => return Err(error),
                    Ok(()) if is_polling || watch.is_some() || is_over(&self.seen) => {}
                    _ => pause(until).await,
                }
                continue;
            };
            let wake = until.min(next_read).into();
            let Some((feed, since)) = watch else {
                sleep_until(wake).await;
                continue;
            };
            match timeout_at(wake, feed.next(self.subject.id, since)).await {
                Ok(Some(change)) => self.take(change, is_over),
                Ok(None) => pause(until).await,
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// Opens the object's feed. Returns it with the time when it was opened, or `None` if it cannot be opened.
    async fn watch(&mut self, deadline: Instant) -> Option<(Rc<Feed>, Instant)> {
        loop {
            if self.feed.as_ref().is_none_or(|feed| feed.is_forbidden()) {
                self.feed = self.waiter.feeds.subscribe(self.subject);
            }
            let feed = self.feed.clone()?;
            let patience = deadline.min(Instant::now() + REREAD_AFTER).into();
            let since =
                timeout_at(patience, feed.open(self.waiter.cluster, self.subject.collection.resource))
                    .await
                    .ok()
                    .flatten();
            if !feed.is_forbidden() {
                return Some((feed, since?));
            }
        }
    }

    async fn read(
        &mut self,
        watch: Option<&(Rc<Feed>, Instant)>,
        is_over: &dyn Fn(&Seen) -> bool,
    ) -> Result<(), ApiError> {
        let (Subject { id, collection, .. }, start) = (self.subject, Instant::now());
        let live = {
            let _slot = self.waiter.reads.acquire().await;
            self.waiter.cluster.fetch(collection, &id.name).await?
        };
        if !live.as_ref().is_some_and(|live| self.is_outdated(&live.object)) {
            self.seen = live.map(|live| live.object.clone());
        }
        self.read_at = Some(start);
        // If the object is gone, the watch may still deliver its last state.
        while let Some((feed, since)) = watch.filter(|_| self.seen.is_none())
            && let Ok(Some(change)) = timeout(Duration::from_millis(20), feed.next(id, *since)).await
        {
            if let ObjectEvent::Deleted(_) = change {
                self.take(change, is_over);
            }
        }
        Ok(())
    }

    /// Whether `object` is older than the state already seen. A shared watch or a proxy's cache may lag behind.
    fn is_outdated(&self, object: &Value) -> bool {
        let version = |object: &Value| object.resource_version().parse::<u64>().ok();
        self.seen.as_deref().and_then(version).zip(version(object)).is_some_and(|(known, told)| told < known)
    }

    fn take(&mut self, change: ObjectEvent, is_over: &dyn Fn(&Seen) -> bool) {
        let (ObjectEvent::Updated(object) | ObjectEvent::Deleted(object)) = &change;
        if self.is_outdated(object) {
            return;
        }
        let received = |object| Some(self.waiter.cluster.received(object).object.clone());
        self.seen = match change {
            ObjectEvent::Updated(object) => received(object),
            // Keep a deleted object's last state if it ends the wait, as that of a finished Job does.
            ObjectEvent::Deleted(object) => Some(received(object)).filter(is_over).flatten(),
        };
    }
}

impl Drop for Follower<'_> {
    fn drop(&mut self) {
        self.feed.iter().for_each(|feed| self.waiter.feeds.unsubscribe(feed, self.subject.id));
    }
}

async fn pause(until: Instant) {
    sleep_until(until.min(Instant::now() + SHORTEST_PAUSE).into()).await;
}
