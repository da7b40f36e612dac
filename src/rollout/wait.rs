//! Waits until a resource is ready or gone.

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use serde_json::Value;

use super::Rollout;
use super::follow::Seen;
use super::item::{Item, Presence};
use super::resolve::CRD_TIMEOUT;
use super::rules::readiness::{self, Readiness};
use super::status_habit::StatusHabit;
use crate::cluster::ApiError;
use crate::manifest::{Object, identity};
use crate::request::WaitAt;

const WAITS_AT_ONCE: usize = 64;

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
        let is_readable = item.collection()?.resource.is_readable;
        let Some(written) = item.outcome.after.clone().filter(|_| is_readable) else { return Ok(()) };
        let condition = self.options.wait_condition.as_ref().filter(|condition| condition.r#type.is_some());
        let (mut seen, deadline) = (Some(written.clone()), self.deadline(start));
        let mut needs_status = false;
        if !identity::is_built_in(written.group()) && readiness::has_no_status(&written) {
            match self.status_habit(item.collection()?.resource).await {
                StatusHabit::Never => {
                    item.outcome.ready = Some(true);
                    return Ok(());
                }
                _ if condition.is_some() || !item.collection()?.resource.has_status => {}
                StatusHabit::Always => needs_status = true,
                StatusHabit::Unknown if self.shows_status_soon(item, &mut seen, deadline).await? => {}
                StatusHabit::Unknown | StatusHabit::Silent => {
                    let warning = "it shows no status, so whether it is ready is not known";
                    item.outcome.warn(item.outcome.changed.then(|| warning.to_owned()));
                    return Ok(());
                }
            }
        }
        let verdict = |object: &Value| {
            let verdict = match condition {
                Some(condition) => readiness::by_condition(object, condition),
                None if needs_status && readiness::has_no_status(object) => {
                    Readiness::Pending("no status yet".into())
                }
                None => readiness::of(object),
            };
            match verdict {
                Readiness::Failed(why)
                    if self.has_changed.get() && readiness::is_old_failure(&written, object) =>
                {
                    Readiness::Pending(format!("no progress since it failed earlier: {why}"))
                }
                verdict => verdict,
            }
        };
        if verdict(&written) != Readiness::Ready && self.waits_for_consumer(&written).await {
            return Ok(());
        }

        let last_words = Cell::new(String::new());
        let is_over = |seen: &Seen| {
            let Some(Readiness::Pending(progress)) = seen.as_deref().map(verdict) else { return true };
            if last_words.replace(progress.clone()) != progress {
                self.reporter.line("waiting", &item.outcome.id, &progress);
            }
            false
        };
        self.follow(item, &mut seen, deadline, is_over).await?;

        let Some(last) = seen else {
            if self.has_completed(&written).await {
                item.outcome.ready = Some(true);
                return Ok(());
            }
            let advice = if written["spec"]["ttlSecondsAfterFinished"].is_null() {
                ""
            } else {
                ". Raise ttlSecondsAfterFinished"
            };
            return Err(ApiError::local(
                "NotFound",
                format!("it was deleted before its result could be seen{advice}"),
            ));
        };
        let verdict = verdict(&last);
        item.outcome.ready = Some(verdict == Readiness::Ready);
        item.outcome.after = Some(last.clone());
        let mut error = match verdict {
            Readiness::Ready => return Ok(()),
            Readiness::Pending(progress) => self.timed_out(&progress),
            Readiness::Failed(why) => ApiError::local("Failed", why),
        };
        for cause in self.diagnose(&last).await {
            error.message = format!("{}. {cause}", error.message.trim_end_matches('.'));
        }
        Err(error)
    }
}
