//! Waits until a resource is ready or gone, by watch where the user may, otherwise by polling.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use serde_json::Value;

use super::Rollout;
use super::item::{Item, Presence};
use super::resolve::CRD_TIMEOUT;
use super::rules::readiness::{self, Readiness};
use crate::cluster::{ApiError, Change, Collection, ResourceType};
use crate::manifest::{Object, identity};
use crate::request::WaitAt;

/// A watch can go silent without ending, so it is renewed this often.
const WATCH_FOR: Duration = Duration::from_secs(15);
/// How long a new custom resource gets to show a status, where its CRD promises no conditions.
const FIRST_STATUS: Duration = Duration::from_secs(5);
const WAITS_AT_ONCE: usize = 64;

/// What following an object has seen last: the object, or nothing if it is gone.
type Seen = Option<Rc<Value>>;

impl Rollout<'_> {
    pub(super) async fn wait_at_the_end(&self, items: &mut [Item]) {
        if !self.options.wait || self.options.wait_at != WaitAt::End || self.check_mode || self.must_stop() {
            return;
        }
        let start = Instant::now();
        let mut waits =
            stream::iter(items).map(|item| self.wait_for(item, start)).buffer_unordered(WAITS_AT_ONCE);
        while waits.next().await.is_some() && !self.must_stop() {}
    }

    /// `wait_timeout` counts from `start`.
    pub(super) async fn wait_for(&self, item: &mut Item, start: Instant) {
        if item.outcome.failure.is_some() || item.is_settled() {
            return;
        }
        let (step, waited) = match (&item.presence, item.outcome.method) {
            (Presence::Absent, Some("delete")) | (_, None) => return,
            (_, Some("delete")) => {
                let uid = item.live().map(|live| live.object.uid().to_owned()).unwrap_or_default();
                ("is not gone", self.until_gone(item, &uid, start).await)
            }
            _ => ("did not become ready", self.until_ready(item, start).await),
        };
        item.outcome.waited_seconds = Some(start.elapsed().as_secs());
        self.conclude_wait(item, step, waited);
    }

    fn conclude_wait(&self, item: &mut Item, step: &'static str, waited: Result<(), ApiError>) {
        match waited {
            Ok(()) => self.reporter.record(item.index, &item.outcome),
            Err(error) => {
                self.fail(&mut item.outcome, step, error);
                self.announce(item);
            }
        }
    }

    /// Even without `wait`: a task that installs a CRD leaves its kind usable.
    pub(super) async fn wait_until_served(&self, item: &mut Item) {
        let verdict = |seen: &Seen| seen.as_deref().map(readiness::of);
        let mut seen = item.outcome.after.clone();
        let followed = self
            .follow(item, &mut seen, Instant::now() + CRD_TIMEOUT, |seen| {
                !matches!(verdict(seen), Some(Readiness::Pending(_)))
            })
            .await;
        let waited = match (followed, verdict(&seen)) {
            (Ok(()), Some(Readiness::Pending(why) | Readiness::Failed(why))) => {
                Err(ApiError::local("NotServed", why))
            }
            // Without the right to read it, the documents that need its kind still wait for that.
            (Err(error), _) if !error.is(403) => Err(error),
            _ => Ok(()),
        };
        self.conclude_wait(item, "is not served", waited);
    }

    fn deadline(&self, start: Instant) -> Instant {
        start + Duration::from_secs(self.options.wait_timeout)
    }

    fn timed_out(&self, why: &str) -> ApiError {
        ApiError::local("Timeout", format!("timed out after {} s: {why}", self.options.wait_timeout))
    }

    pub(super) async fn until_gone(&self, item: &Item, uid: &str, start: Instant) -> Result<(), ApiError> {
        let is_gone = |seen: &Seen| seen.as_ref().is_none_or(|object| !uid.is_empty() && object.uid() != uid);
        let mut seen = self.fetch(item.collection()?, item.name()).await?.map(|live| live.object);
        if let Some(object) = seen.as_ref().filter(|_| !is_gone(&seen)) {
            self.reporter.line("waiting", &item.outcome.id, &readiness::what_holds(object));
        }
        self.follow(item, &mut seen, self.deadline(start), is_gone).await?;
        seen.as_ref()
            .filter(|_| !is_gone(&seen))
            .map_or(Ok(()), |object| Err(self.timed_out(&readiness::what_holds(object))))
    }

    async fn until_ready(&self, item: &mut Item, start: Instant) -> Result<(), ApiError> {
        let Some(written) =
            item.outcome.after.clone().filter(|_| item.collection().is_ok_and(|c| c.resource.is_readable))
        else {
            return Ok(());
        };
        let condition = self.options.wait_condition.as_ref().filter(|condition| condition.r#type.is_some());
        let judge = |object: &Value| {
            condition
                .map_or_else(|| readiness::of(object), |condition| readiness::by_condition(object, condition))
        };
        let is_custom = !identity::is_built_in(written.group());
        // A custom resource without a status looks ready, though its controller may not have seen it yet.
        let deadline = self.deadline(start);
        let mut expects_status = is_custom && item.collection()?.resource.has_status && condition.is_none();
        let mut must_get_status = false;
        if is_custom && readiness::has_no_status(&written) {
            let promise = self.status_in_schema(item.collection()?.resource).await;
            must_get_status = promise == Some(true);
            if !item.collection()?.resource.has_status && promise == Some(false) {
                item.outcome.ready = Some(true);
                return Ok(());
            }
            expects_status &= must_get_status || item.outcome.changed;
        }
        let verdict = |object: &Value| match judge(object) {
            Readiness::Ready if expects_status && readiness::has_no_status(object) => {
                Readiness::Pending("no status yet".into())
            }
            verdict => verdict,
        };
        if verdict(&written) != Readiness::Ready && self.waits_for_consumer(&written).await {
            return Ok(());
        }

        let (mut seen, last_words) = (Some(written.clone()), Cell::new(String::new()));
        let is_over = |seen: &Seen| match seen.as_deref().map(verdict) {
            Some(Readiness::Pending(progress)) => {
                if last_words.replace(progress.clone()) != progress {
                    self.reporter.line("waiting", &item.outcome.id, &progress);
                }
                false
            }
            _ => true,
        };
        if expects_status && !must_get_status && readiness::has_no_status(&written) {
            let has_status = |seen: &Seen| {
                is_over(seen) || seen.as_deref().is_some_and(|object| !readiness::has_no_status(object))
            };
            self.follow(item, &mut seen, deadline.min(Instant::now() + FIRST_STATUS), has_status).await?;
            if seen.as_deref().is_some_and(readiness::has_no_status) {
                item.outcome.warn(["it shows no status, so whether it is ready is not known".into()]);
                return Ok(());
            }
        }
        self.follow(item, &mut seen, deadline, is_over).await?;

        let Some(last) = seen else {
            if written["spec"]["ttlSecondsAfterFinished"].is_null() {
                item.outcome.ready = Some(false);
                return Err(ApiError::local("NotFound", "it was deleted during the wait"));
            }
            return Err(ApiError::local(
                "NotFound",
                "it was removed before its result could be seen. Raise ttlSecondsAfterFinished",
            ));
        };
        let verdict = verdict(&last);
        item.outcome.ready = Some(verdict == Readiness::Ready);
        item.outcome.after = Some(last.clone());
        let error = match verdict {
            Readiness::Ready => return Ok(()),
            Readiness::Pending(progress) => self.timed_out(&progress),
            Readiness::Failed(why) => ApiError::local("Failed", why),
        };
        let causes = self.diagnose(&last).await;
        Err(ApiError {
            message: [error.message.trim_end_matches('.').to_owned()]
                .into_iter()
                .chain(causes)
                .collect::<Vec<_>>()
                .join(". "),
            ..error
        })
    }

    /// Whether the kind's CRD declares conditions (true) or no status at all (false), if that can be told.
    async fn status_in_schema(&self, resource: &ResourceType) -> Option<bool> {
        let crds = ResourceType::known(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "customresourcedefinitions",
            false,
        );
        let name = format!("{}.{}", resource.plural, resource.group());
        let crd = self.cluster.get(Collection { resource: &crds, namespace: "" }, &name).await.ok()??.body;
        let version = crd
            .items("/spec/versions")
            .iter()
            .find(|version| resource.api_version.ends_with(&format!("/{}", version.text("/name"))))?;
        let schema = &version["schema"]["openAPIV3Schema"];
        let status = &schema["properties"]["status"];
        if ["conditions", "observedGeneration"].iter().any(|field| status["properties"][field].is_object()) {
            return Some(true);
        }
        let may_hold_anything =
            schema["x-kubernetes-preserve-unknown-fields"] == true && self.options.wait_condition.is_some();
        (status.is_null() && !may_hold_anything).then_some(false)
    }

    /// Follows an object from `seen` until `is_over` or the deadline, leaving its last state in `seen`.
    async fn follow(
        &self,
        item: &Item,
        seen: &mut Seen,
        deadline: Instant,
        is_over: impl Fn(&Seen) -> bool,
    ) -> Result<(), ApiError> {
        let collection = item.collection()?;
        let mut may_watch = true;
        while !is_over(seen) {
            let is_last_look = Instant::now() >= deadline;
            let until = deadline.min(Instant::now() + WATCH_FOR).into();
            // The watch opens before the read, so that no deletion falls between them.
            let mut watch = None;
            if may_watch
                && !is_last_look
                && let Ok(opened) =
                    tokio::time::timeout_at(until, self.cluster.watch(collection, item.name())).await
            {
                may_watch = !opened.as_ref().is_err_and(|error| error.is(403) || error.is(405));
                watch = opened.ok();
            }
            match self.fetch(collection, item.name()).await {
                Ok(Some(live)) => *seen = Some(live.object),
                // The watch may still hold the last state of what is gone: a finished Job, say.
                Ok(None) => {
                    let last = async {
                        loop {
                            if let Change::Deleted(object) = watch.as_mut()?.next().await? {
                                break Some(Rc::new(object));
                            }
                        }
                    };
                    let last = tokio::time::timeout(Duration::from_millis(20), last).await.ok().flatten();
                    *seen = Some(last).filter(&is_over).flatten();
                }
                Err(error) if is_last_look || matches!(error.code, Some(400..=428)) => return Err(error),
                Err(_) => {}
            }
            if is_last_look {
                break;
            }
            let follow_watch = async {
                while !is_over(seen) {
                    *seen = match watch.as_mut()?.next().await? {
                        Change::Updated(object) => Some(self.received(object).object),
                        Change::Deleted(object) => {
                            Some(Some(self.received(object).object)).filter(&is_over).flatten()
                        }
                    };
                }
                Some(())
            };
            if tokio::time::timeout_at(until, follow_watch).await == Ok(None) {
                let pause = if may_watch {
                    Duration::from_millis(200)
                } else {
                    Duration::from_secs(self.options.wait_sleep).max(Duration::from_millis(200))
                };
                tokio::time::sleep_until(deadline.min(Instant::now() + pause).into()).await;
            }
        }
        Ok(())
    }
}
