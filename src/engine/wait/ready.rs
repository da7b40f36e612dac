//! Waits for one object to become ready, and inspects it from time to time to find out why it is not.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use cluster::object::readiness::Readiness;
use cluster::object::{Object, identity, readiness};
use jiff::Timestamp;
use serde_json::Value;

use super::causes::{Cause, History};
use super::criteria::Criteria;
use super::first_status::StatusSupport;
use super::follow::{Follower, Seen};
use super::inspect::Inspection;
use super::problems::Class;
use super::{FIRST_LOOK, Subject, Waiter, min_ready, problems, revision};
use crate::engine::failure::{Code, Failure};

/// What a wait needs to know of its task.
#[derive(Clone, Copy)]
pub struct WaitContext {
    /// The time from which `wait_timeout` counts.
    pub start: Instant,
    pub is_changed: bool,
    /// Whether the task has changed any object. If so, problems from before the task began may no longer apply.
    pub is_anything_changed: bool,
    /// Whether a failure that the object shows at the start of the wait may have just been fixed.
    pub may_be_repaired: bool,
    /// Whether the object only accompanies a workload in the same task, as a Service does.
    pub only_accompanies: bool,
    /// Whether the document itself pauses or suspends the object, so that it is not meant to make progress.
    pub is_held_back: bool,
}

#[derive(Default)]
pub struct Waited {
    pub ready: Option<bool>,
    /// Whether readiness is only assumed, because nothing in the object confirms it.
    pub is_assumed: bool,
    pub latest: Seen,
    pub causes: Vec<Cause>,
    pub warnings: Vec<String>,
}

struct Wait<'a> {
    waiter: &'a Waiter<'a>,
    subject: Subject<'a>,
    wait_context: WaitContext,
    criteria: Criteria<'a>,
    written: Rc<Value>,
    history: History,
    /// The causes that have been printed, with their logs.
    told: HashMap<(Class, Option<String>, String), Option<String>>,
    last_line: String,
    unseen: BTreeSet<&'static str>,
}

impl Waiter<'_> {
    pub async fn until_ready(
        &self,
        subject: Subject<'_>,
        written: Rc<Value>,
        wait_context: WaitContext,
    ) -> (Waited, Result<(), Failure>) {
        let mut waited = Waited { latest: Some(written.clone()), ..Waited::default() };
        if !subject.collection.resource.is_readable {
            return (waited, Ok(()));
        }
        let mut wait = Wait {
            waiter: self,
            subject,
            wait_context,
            criteria: Criteria::new(self.options, subject.rules, wait_context.only_accompanies),
            written,
            history: History::new(wait_context.is_anything_changed.then_some(self.began)),
            told: HashMap::new(),
            last_line: String::new(),
            unseen: BTreeSet::new(),
        };
        self.active.set(self.active.get() + 1);
        let ended = wait.run(&mut waited).await;
        self.active.set(self.active.get() - 1);
        (waited, ended)
    }
}

impl Wait<'_> {
    async fn run(&mut self, waited: &mut Waited) -> Result<(), Failure> {
        let (waiter, deadline) = (self.waiter, self.waiter.deadline(self.subject, self.wait_context.start));
        let mut follower = Follower::new(waiter, self.subject, Some(self.written.clone()));
        if self.wait_context.is_held_back && self.criteria.is_the_kinds_own() {
            return Ok(());
        }
        let first = self.judge(&self.written);
        if first == Readiness::Assumed
            && self.may_get_a_status()
            && !self.await_status(&mut follower, waited).await?
        {
            return Ok(());
        }
        let is_by_its_own_rule =
            matches!(first, Readiness::Pending(_)) && first == readiness::of(&self.written);
        if is_by_its_own_rule && waiter.waits_for_consumer(&self.written).await {
            return Ok(());
        }
        let mut next_look = Instant::now() + FIRST_LOOK;
        loop {
            let is_over = |seen: &Seen| {
                !matches!(seen.as_deref().map(|object| self.judge(object)), Some(Readiness::Pending(_)))
            };
            follower.advance(next_look, deadline, &is_over).await?;
            let Some(object) = follower.seen.clone() else { return self.vanished(waited).await };
            let verdict = self.judge(&object);
            if verdict == Readiness::Ready && !self.stays_ready(&mut follower, &object, deadline).await? {
                continue;
            }
            (waited.latest, waited.is_assumed) = (Some(object.clone()), verdict == Readiness::Assumed);
            let failure = match verdict {
                Readiness::Ready | Readiness::Assumed => {
                    waited.ready = Some(true);
                    return Ok(());
                }
                Readiness::Failed(why) => Failure::new(Code::Failed, why),
                Readiness::Pending(progress) if next_look >= deadline => {
                    waiter.timed_out(self.subject, &progress)
                }
                Readiness::Pending(progress) if self.look(&object, &progress).await => {
                    let seconds = self.wait_context.start.elapsed().as_secs();
                    Failure::new(Code::Failed, format!("it is stuck after {seconds} s: {progress}"))
                }
                Readiness::Pending(_) => {
                    // The longer a wait has lasted, the less often the object is inspected.
                    next_look = Instant::now()
                        + (self.wait_context.start.elapsed() / 10).clamp(FIRST_LOOK, 5 * FIRST_LOOK);
                    continue;
                }
            };
            (waited.ready, waited.causes) = (Some(false), self.last_look(&object).await);
            let advice = revision::advice(&object).filter(|_| waited.causes.is_empty()).unwrap_or_default();
            return Err(Failure {
                message: format!("{}{advice}{}", failure.message, self.what_is_unseen()),
                ..failure
            });
        }
    }

    fn judge(&self, object: &Value) -> Readiness {
        match self.criteria.judge(object) {
            Readiness::Failed(why)
                if self.wait_context.may_be_repaired
                    && readiness::is_old_failure(&self.written, object)
                    && readiness::of(object) == Readiness::Failed(why.clone()) =>
            {
                Readiness::Pending(format!("no progress since it failed earlier: {why}"))
            }
            verdict => verdict,
        }
    }

    async fn stays_ready(
        &self,
        follower: &mut Follower<'_>,
        object: &Value,
        deadline: Instant,
    ) -> Result<bool, Failure> {
        if !self.criteria.is_the_kinds_own() || !min_ready::may_be_needed(object) {
            return Ok(true);
        }
        // On a rerun, most workloads are ready from the start. They share a Pod list, to avoid a request for each.
        let was_ready = self.judge(&self.written) == Readiness::Ready;
        let fresh_since = Instant::now() - if was_ready { 2 * FIRST_LOOK } else { Duration::ZERO };
        let pods = Inspection::new(self.waiter, object, fresh_since).pods(object, was_ready).await;
        let until = Instant::now() + min_ready::of(&pods, Timestamp::now());
        let has_relapsed =
            |seen: &Seen| seen.as_deref().is_none_or(|object| self.judge(object) != Readiness::Ready);
        follower.advance(until, deadline, &has_relapsed).await?;
        Ok(!has_relapsed(&follower.seen))
    }

    fn may_get_a_status(&self) -> bool {
        let object = &self.written;
        self.criteria.is_the_kinds_own()
            && !identity::is_built_in(object.group())
            && readiness::has_no_status(object)
    }

    /// Waits for the object's first status. Returns whether there is one to evaluate.
    async fn await_status(
        &mut self,
        follower: &mut Follower<'_>,
        waited: &mut Waited,
    ) -> Result<bool, Failure> {
        let (waiter, deadline) = (self.waiter, self.waiter.deadline(self.subject, self.wait_context.start));
        let support = waiter.status_support(self.subject).await;
        // If the task did not change the object, the time since its creation counts towards the grace period.
        let made = problems::time_at(&self.written, "/metadata/creationTimestamp")
            .filter(|_| !self.wait_context.is_changed);
        let age = made
            .and_then(|made| Timestamp::now().duration_since(made).try_into().ok())
            .unwrap_or(Duration::ZERO);
        let patience = match support {
            StatusSupport::Unknown if !self.wait_context.is_changed => Some(Duration::ZERO),
            _ => support.grace().map(|grace| grace.saturating_sub(age)),
        };
        let until = patience.map_or(deadline, |patience| Instant::now() + patience);
        let has_status = |seen: &Seen| !seen.as_deref().is_some_and(readiness::has_no_status);
        waiter.follow_and_tell(follower, until, deadline, has_status, |_| "no status yet".into()).await?;
        if has_status(&follower.seen) {
            return Ok(true);
        }
        if until >= deadline && matches!(support, StatusSupport::Declared | StatusSupport::Proven) {
            waited.ready = Some(false);
            return Err(waiter.timed_out(self.subject, "no status yet"));
        }
        waited.is_assumed = true;
        if support == StatusSupport::None {
            waited.ready = Some(true);
        } else if self.wait_context.is_changed {
            waiter.note_silence(self.subject).await;
            waited.warnings.push("it shows no status, so its readiness is only assumed".into());
        }
        Ok(false)
    }

    async fn vanished(&self, waited: &mut Waited) -> Result<(), Failure> {
        if self.criteria.is_the_kinds_own() && self.waiter.has_completed(&self.written).await {
            waited.ready = Some(true);
            return Ok(());
        }
        let has_ttl = !self.written["spec"]["ttlSecondsAfterFinished"].is_null();
        let advice = if has_ttl { ". Raise ttlSecondsAfterFinished" } else { "" };
        Err(Failure::new(Code::NotFound, format!("it was deleted before its result could be seen{advice}")))
    }

    async fn causes(&mut self, inspection: &mut Inspection<'_>, object: &Value) -> Vec<Cause> {
        let problems = inspection
            .problems(object, self.wait_context.is_anything_changed.then_some(self.waiter.began))
            .await;
        self.history.note(problems, self.wait_context.start.elapsed())
    }

    /// Inspects the object and prints any new progress and causes. Returns whether `fail_fast` ends the wait.
    async fn look(&mut self, object: &Value, progress: &str) -> bool {
        let mut inspection = Inspection::new(self.waiter, object, Instant::now() - FIRST_LOOK / 2);
        let (causes, now) = (self.causes(&mut inspection, object).await, self.wait_context.start.elapsed());
        let pods_end = object["spec"]["template"]["spec"]["restartPolicy"] == "Never";
        let tries_at_once = pods_end.then(|| object["spec"]["parallelism"].as_i64().unwrap_or(1));
        if self.waiter.options.fail_fast
            && causes.iter().any(|cause| self.history.is_stuck(cause, tries_at_once, now))
        {
            return true;
        }
        let mut news = Vec::new();
        for mut cause in causes {
            if self.history.is_worth_telling(&cause, now) && !self.told.contains_key(&cause.problem.key()) {
                inspection.complete(&mut cause).await;
                self.told.insert(cause.problem.key(), cause.log.clone());
                news.push(cause);
            }
        }
        self.unseen.extend(inspection.unseen);
        let line = format!("{progress}{}", self.what_is_unseen());
        if line != self.last_line || !news.is_empty() {
            (self.waiter.progress)(self.subject.id, &line, &news);
            self.last_line = line;
        }
        false
    }

    async fn last_look(&mut self, object: &Value) -> Vec<Cause> {
        let mut inspection = Inspection::new(self.waiter, object, Instant::now());
        let mut causes = self.causes(&mut inspection, object).await;
        for cause in &mut causes {
            inspection.complete(cause).await;
            let earlier = self.told.get(&cause.problem.key());
            cause.is_told = earlier.is_some_and(|earlier| earlier.is_some() || cause.log.is_none());
            cause.log = cause.log.take().or(earlier.cloned().flatten());
        }
        self.unseen.extend(inspection.unseen);
        causes
    }

    fn what_is_unseen(&self) -> String {
        let unseen = Vec::from_iter(self.unseen.iter().copied()).join(", ");
        if unseen.is_empty() { unseen } else { format!(". Could not see {unseen}") }
    }
}
