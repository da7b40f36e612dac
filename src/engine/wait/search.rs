//! Finds objects by name or by selectors, and waits until there are any.

use std::time::{Duration, Instant};

use cluster::{ApiError, Cluster, Collection, Selectors, Watch};
use serde_json::Value;
use tokio::time::{sleep_until, timeout_at};

use super::Waiter;
use super::follow::{REREAD_AFTER, SHORTEST_PAUSE};

pub struct Search<'a> {
    pub collection: Collection<'a>,
    /// The name to look for. If it is set, the selectors are ignored.
    pub name: Option<&'a str>,
    pub selectors: Selectors<'a>,
}

impl Search<'_> {
    /// Searches once, and returns the objects as the server sent them.
    pub async fn once(&self, cluster: &Cluster<'_>) -> Result<Vec<Value>, ApiError> {
        match self.name {
            Some(name) => {
                Ok(Vec::from_iter(cluster.get(self.collection, name).await?.map(|reply| reply.body)))
            }
            None => match cluster.list(self.collection, self.selectors).await {
                Err(error) if error.is_not_found() => Ok(Vec::new()),
                listed => listed,
            },
        }
    }

    async fn watch(&self, cluster: &Cluster<'_>) -> Result<Watch, ApiError> {
        match self.name {
            Some(name) => cluster.watch(self.collection, name).await,
            None => cluster.watch_with(self.collection, self.selectors).await,
        }
    }
}

impl Waiter<'_> {
    /// Repeats the search until it finds something. Returns an empty list if the `deadline` comes first. A watch event
    /// only triggers another search, and its content is not used.
    pub async fn until_found(&self, search: &Search<'_>, deadline: Instant) -> Result<Vec<Value>, ApiError> {
        let mut watch: Option<Watch> = None;
        let mut may_watch = true;
        loop {
            let found = match search.once(self.cluster).await {
                Err(error) if error.is_outage() && Instant::now() < deadline => Vec::new(),
                found => found?,
            };
            if !found.is_empty() || Instant::now() >= deadline {
                return Ok(found);
            }
            let after = |pause: Duration| deadline.min(Instant::now() + pause).into();
            let earliest = after(SHORTEST_PAUSE);
            match &mut watch {
                Some(open) => match timeout_at(after(REREAD_AFTER), open.next()).await {
                    Ok(Some(_)) => {}
                    _ => watch = None,
                },
                None if may_watch => {
                    let opened = timeout_at(after(REREAD_AFTER), search.watch(self.cluster)).await;
                    may_watch = !matches!(&opened, Ok(Err(error)) if error.is(403) || error.is(405));
                    watch = opened.ok().and_then(Result::ok);
                }
                None => sleep_until(after(Duration::from_secs(self.options.wait_sleep))).await,
            }
            sleep_until(earliest).await;
        }
    }
}
