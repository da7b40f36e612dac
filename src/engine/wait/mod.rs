//! Watches objects until they are ready or gone, and explains why one is not.

mod causes;
mod criteria;
mod feed;
mod first_status;
mod follow;
mod inspect;
mod min_ready;
mod options;
mod output;
mod problems;
mod ready;
mod revision;
mod search;

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

pub use causes::Cause;
use cluster::object::readiness::Readiness;
use cluster::object::{Id, Object, readiness};
use cluster::{ApiError, Cluster, Collection};
use first_status::StatusSupport;
use follow::{Follower, Seen};
use jiff::Timestamp;
pub use options::Options;
pub use ready::WaitContext;
pub use search::Search;
use serde_json::Value;
use tokio::sync::{Mutex, Semaphore};

use crate::engine::failure::{Code, Failure};
use crate::engine::manifest::rules::Rules;

/// How long the server gets to serve the kind of a CRD that it has accepted.
pub const CRD_TIMEOUT: Duration = Duration::from_secs(60);
/// The time until the first inspection. A wait that ends sooner prints nothing and does not look for causes.
const FIRST_LOOK: Duration = Duration::from_secs(1);
const READS_AT_ONCE: usize = 16;

/// A callback that gets a line of progress about an object, and the causes that have not been printed yet.
pub type ProgressFn<'a> = &'a dyn Fn(&Id, &str, &[Cause]);

pub struct Waiter<'a> {
    cluster: &'a Cluster<'a>,
    options: &'a Options,
    progress: ProgressFn<'a>,
    /// A time just before the task's first write. It is a second early, as the server's timestamps are
    /// in whole seconds.
    began: Timestamp,
    feeds: feed::Feeds,
    lists: inspect::Lists,
    reads: Semaphore,
    /// How many waits for readiness are in progress.
    active: Cell<usize>,
    /// Whether to expect a status for each custom kind, keyed by the name of its CRD.
    status_support: Mutex<HashMap<String, StatusSupport>>,
}

#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub id: &'a Id,
    pub collection: Collection<'a>,
    pub rules: &'a Rules,
}

impl<'a> Waiter<'a> {
    pub fn new(cluster: &'a Cluster<'a>, options: &'a Options, progress: ProgressFn<'a>) -> Self {
        let (feeds, lists, active, status_support) = Default::default();
        let (began, reads) = (Timestamp::now() - Duration::from_secs(1), Semaphore::new(READS_AT_ONCE));
        Self { cluster, options, progress, began, feeds, lists, reads, active, status_support }
    }

    pub async fn until_served(&self, subject: Subject<'_>, crd: Rc<Value>) -> Result<(), Failure> {
        let verdict = |seen: &Seen| seen.as_deref().map(readiness::of);
        let is_over = |seen: &Seen| !matches!(verdict(seen), Some(Readiness::Pending(_)));
        let (mut follower, deadline) =
            (Follower::new(self, subject, Some(crd)), Instant::now() + CRD_TIMEOUT);
        match (follower.advance(deadline, deadline, &is_over).await, verdict(&follower.seen)) {
            (Ok(()), Some(Readiness::Pending(why) | Readiness::Failed(why))) => {
                Err(Failure::new(Code::NotServed, why))
            }
            // It is fine if the user may not read the CRD. The documents that need its kind wait for it anyway.
            (Err(error), _) if !error.is(403) => Err(error.into()),
            _ => Ok(()),
        }
    }

    pub async fn until_gone(&self, subject: Subject<'_>, uid: &str, start: Instant) -> Result<(), Failure> {
        let is_gone = |seen: &Seen| seen.as_ref().is_none_or(|object| !uid.is_empty() && object.uid() != uid);
        let seen =
            self.cluster.fetch(subject.collection, &subject.id.name).await?.map(|live| live.object.clone());
        let (mut follower, deadline) = (Follower::new(self, subject, seen), self.deadline(subject, start));
        self.follow_and_tell(&mut follower, deadline, deadline, is_gone, readiness::what_holds).await?;
        let left = follower.seen.as_ref().filter(|_| !is_gone(&follower.seen));
        left.map_or(Ok(()), |object| Err(self.timed_out(subject, &readiness::what_holds(object))))
    }

    pub async fn while_running(
        &self,
        subject: Subject<'_>,
        job: Rc<Value>,
        is_running: impl Fn(&Value) -> bool,
        start: Instant,
    ) -> Result<(), Failure> {
        let (why, is_over) =
            ("its last run has not ended", |seen: &Seen| !seen.as_deref().is_some_and(&is_running));
        let (mut follower, deadline) =
            (Follower::new(self, subject, Some(job)), self.deadline(subject, start));
        self.follow_and_tell(&mut follower, deadline, deadline, is_over, |_| why.into()).await?;
        if is_over(&follower.seen) { Ok(()) } else { Err(self.timed_out(subject, why)) }
    }

    /// Follows the object, and prints one line of progress if that takes longer than `FIRST_LOOK`.
    async fn follow_and_tell(
        &self,
        follower: &mut Follower<'_>,
        until: Instant,
        deadline: Instant,
        is_over: impl Fn(&Seen) -> bool,
        describe: impl Fn(&Value) -> String,
    ) -> Result<(), ApiError> {
        let moment = Instant::now() + FIRST_LOOK;
        if moment < until.min(deadline) {
            follower.advance(moment, deadline, &is_over).await?;
            if let Some(object) = follower.seen.as_ref().filter(|_| !is_over(&follower.seen)) {
                (self.progress)(follower.subject.id, &describe(object), &[]);
            }
        }
        follower.advance(until, deadline, &is_over).await
    }

    fn timeout(&self, subject: Subject) -> u64 {
        subject.rules.wait_timeout.unwrap_or(self.options.wait_timeout)
    }

    fn deadline(&self, subject: Subject, start: Instant) -> Instant {
        start + Duration::from_secs(self.timeout(subject))
    }

    fn timed_out(&self, subject: Subject, why: &str) -> Failure {
        Failure::new(Code::Timeout, format!("timed out after {} s: {why}", self.timeout(subject)))
    }
}
