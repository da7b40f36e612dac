//! Decides when each step is waited for, and notes the outcome of the wait in the journal.

use std::rc::Rc;
use std::time::{Duration, Instant};

use base::backoff::Backoff;
use cluster::object::{Object, readiness};
use cluster::{Cluster, Lookup, ResourceType};
use futures::{StreamExt, stream};

use super::recorder::{EntryHandle, Recorder};
use super::{Effect, Observer, Options, WaitAt};
use crate::engine::failure::{Failure, Stage};
use crate::engine::manifest::Part;
use crate::engine::plan::{Goal, Step, Target, resolve};
use crate::engine::wait::{CRD_TIMEOUT, Subject, WaitContext, Waiter};

pub fn subject(target: &Target) -> Result<Subject<'_>, Failure> {
    Ok(Subject { id: &target.id, collection: target.collection()?, rules: &target.rules })
}

pub struct Waits<'a> {
    pub waiter: &'a Waiter<'a>,
    options: &'a Options,
    /// A workload or custom resource is among the documents.
    has_main_kind: bool,
}

impl<'a> Waits<'a> {
    pub fn new(waiter: &'a Waiter<'a>, options: &'a Options, recorder: &Recorder<'_>) -> Self {
        let is_main =
            |step: &Step| step.target.goal == Goal::Present && readiness::is_main_kind(&step.target.object);
        Self { waiter, options, has_main_kind: !recorder.resources(is_main).is_empty() }
    }

    pub fn is_wanted(&self, step: &Step) -> bool {
        step.target.rules.wait.unwrap_or(self.options.waiting.is_on())
    }

    /// Returns when the step is waited for. `None` if it is not waited for.
    fn moment(&self, step: &Step) -> Option<WaitAt> {
        let Target { rules, part, .. } = &*step.target;
        // A hook, or a Job with the rules `run` and `wait`, blocks the steps after it, as a migration must.
        let is_a_gate = rules.run.is_some() && rules.wait == Some(true) || rules.hook.is_some();
        (self.is_wanted(step) && !step.must_be_gone_first).then_some(match part {
            _ if is_a_gate => WaitAt::Each,
            // Helm's order is by kind, so one of its objects may need a later one to become ready.
            Part::Chart => WaitAt::End,
            _ => self.options.wait_at,
        })
    }

    pub async fn after_turn(&self, entry: EntryHandle<'_>) {
        if self.moment(&entry.step()) == Some(WaitAt::Each) {
            return self.wait_unless_stopped(entry, Instant::now()).await;
        }
        // Wait for a changed CRD even without `wait`, so that its kind is usable when the task ends.
        let target = entry.step().target.clone();
        let written = entry.get().latest.clone();
        let is_new_crd = target.object.is_crd() && target.goal == Goal::Present && entry.get().has_changed();
        if let Some(written) = written.filter(|_| is_new_crd && entry.get().failure.is_none()) {
            let served = async { self.waiter.until_served(subject(&target)?, written).await }.await;
            conclude(entry, Stage::WaitingUntilServed, served);
        }
    }

    pub async fn at_the_end(&self, entries: &[EntryHandle<'_>]) {
        let start = Instant::now();
        stream::iter(entries.iter().filter(|entry| self.moment(&entry.step()) == Some(WaitAt::End)))
            .for_each_concurrent(None, |&entry| self.wait_unless_stopped(entry, start))
            .await;
    }

    /// Waits until the custom resources with finalizers are gone, whatever `wait` says. If one stays, the task stops,
    /// since its controller may be among the objects that are deleted next.
    pub async fn until_finalized(&self, entries: &[EntryHandle<'_>]) {
        let (start, first) = (Instant::now(), entries.iter().filter(|entry| entry.step().must_be_gone_first));
        stream::iter(first.clone())
            .for_each_concurrent(None, |&entry| self.wait_unless_stopped(entry, start))
            .await;
        for entry in first.filter(|entry| entry.get().failure.is_some()) {
            entry.warn(["the task's workloads and rights stay, as its finalizer may need them. If no controller will \
                ever remove that finalizer, remove it yourself"
                .to_owned()]);
            entry.recorder.stop();
        }
    }

    /// Waits for the step, but gives up once the task is stopped, since the outcome no longer matters then.
    async fn wait_unless_stopped(&self, entry: EntryHandle<'_>, start: Instant) {
        tokio::select! {
            biased;
            () = entry.recorder.stopped() => {}
            () = self.wait_for(entry, start) => {}
        }
    }

    /// Waits until the step's object is ready or gone. `wait_timeout` counts from `start`.
    async fn wait_for(&self, entry: EntryHandle<'_>, start: Instant) {
        let step = entry.step();
        let Ok(subject) = subject(&step.target) else { return };
        let (effect, latest) = {
            let entry = entry.get();
            (entry.failure.is_none().then(|| entry.effect.clone()), entry.latest.clone())
        };
        let (stage, waited) = match (effect, step.target.goal, latest) {
            (None | Some(Effect::None | Effect::LeftSet), ..) => return,
            (_, Goal::Present, Some(written)) => {
                let wait_context = WaitContext {
                    start,
                    is_changed: entry.get().has_changed(),
                    is_anything_changed: entry.recorder.has_changed_anything(),
                    may_be_repaired: entry.recorder.has_changed_anything(),
                    only_accompanies: self.has_main_kind && !readiness::is_main_kind(&written),
                    is_held_back: readiness::is_held_back(&step.target.object)
                        && readiness::is_held_back(&written),
                };
                let (waited, ended) = self.waiter.until_ready(subject, written, wait_context).await;
                entry.update(|entry| {
                    (entry.ready, entry.is_readiness_assumed) = (waited.ready, waited.is_assumed);
                    (entry.latest, entry.causes) = (waited.latest, waited.causes);
                    entry.warnings.extend(waited.warnings);
                });
                (Stage::WaitingUntilReady, ended)
            }
            (Some(Effect::Unchanged), ..) if step.live().is_none() => return,
            _ => {
                let uid = step.live().map(|live| live.object.uid()).unwrap_or_default();
                (Stage::WaitingUntilGone, self.waiter.until_gone(subject, uid, start).await)
            }
        };
        entry.update(|entry| entry.waited_seconds = Some(start.elapsed().as_secs()));
        conclude(entry, stage, waited);
    }
}

fn conclude(entry: EntryHandle<'_>, stage: Stage, waited: Result<(), Failure>) {
    match waited {
        Ok(()) => entry.report(|_| {}),
        Err(failure) => {
            entry.fail(stage, failure);
            entry.finish();
        }
    }
}

/// Waits, at a step's turn, until the cluster serves its kind.
pub async fn await_kind(
    cluster: &Cluster<'_>,
    target: &Target,
    kind_timeout: u64,
    observer: &dyn Observer,
) -> Result<Rc<ResourceType>, Failure> {
    let for_own_crd = if target.has_own_crd { CRD_TIMEOUT } else { Duration::ZERO };
    let timeout = Duration::from_secs(kind_timeout).max(for_own_crd);
    let api_version = target.object.api_version();
    let mut backoff = Backoff::within(timeout);
    let mut is_announced = target.has_own_crd;
    loop {
        match cluster.lookup(api_version, &target.id.kind).await? {
            Lookup::Found(resource) => return Ok(resource),
            Lookup::Unavailable(error) if backoff.is_over() => {
                return Err(resolve::unavailable(api_version, error));
            }
            Lookup::Unknown if backoff.is_over() => {
                let remedy = format!("It did not come within kind_timeout ({} s).", timeout.as_secs());
                return Err(resolve::unknown_kind(cluster, &target.object, &remedy).await);
            }
            _ => {}
        }
        if !is_announced {
            is_announced = true;
            observer.waiting(&target.id, "for its kind", &[]);
        }
        backoff.pause().await;
        cluster.forget(api_version);
    }
}
