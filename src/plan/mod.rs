//! From documents and what the cluster holds to a [`Plan`].
//!
//! A [`Planner`] reads and dry-runs, and has no handle that can write. The decisions are functions of values, in
//! `carry`, `claims`, `clashes`, `declare`, `gate`, `groundwork`, `hooks`, `immutable`, `inheritance`,
//! `membership`, `order`, `passes`, `pending`, `release` and `remedy`.

pub mod apply_set;
mod approval;
mod autoscalers;
mod carry;
mod chart;
pub mod claims;
mod clashes;
mod declare;
mod dependencies;
mod drift;
pub mod gate;
mod groundwork;
mod healing;
mod hooks;
mod immutable;
mod inheritance;
pub mod manager;
mod members;
pub mod membership;
mod observe;
pub mod order;
pub mod passes;
mod pending;
mod predecessors;
mod preflight;
mod recreate;
mod refusal;
mod release;
mod remedy;
mod removal;
pub mod runs;
mod step;
pub mod targets;
mod update;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use futures::{FutureExt, StreamExt, stream};

pub use step::*;

use crate::cluster::{ApiError, Cluster};
use crate::failure::{Failure, Stage};
use crate::manifest::Document;
use crate::manifest::release::Release;
use crate::object::{Id, Object, content};
use crate::request::{Options, Request};

/// Reads and dry runs in flight at once.
const READS_AT_ONCE: usize = 16;

pub struct Planner<'a> {
    cluster: &'a Cluster<'a>,
    request: &'a Request,
    options: &'a Options,
    progress: &'a dyn Fn(&Id, &str),
    patience: healing::Patience,
    set: Option<SetPlan>,
    release: Option<Rc<Release>>,
    /// The task's hooks, which are no members of its set whatever label they have.
    outsiders: HashSet<Id>,
    autoscalers: autoscalers::Autoscalers,
    /// The digest of each ConfigMap and Secret for which Pods restart, as it was last decided.
    configs: RefCell<HashMap<Id, Option<String>>>,
    ended_runs: RefCell<runs::Runs>,
    /// Set once a dry run has got no answer, so that each of the others does not wait out its own timeout.
    outage: RefCell<Option<ApiError>>,
}

/// Which changes the server is asked about.
#[derive(Clone, Copy, PartialEq)]
pub enum DryRuns {
    None,
    /// Only those to an object that exists, as nothing else tells whether they change it.
    Updates,
    All,
}

impl<'a> Planner<'a> {
    pub fn new(
        cluster: &'a Cluster<'a>,
        request: &'a Request,
        release: Option<Release>,
        progress: &'a dyn Fn(&Id, &str),
    ) -> Self {
        let (patience, set, outsiders, autoscalers, configs, ended_runs, outage) = Default::default();
        Self {
            cluster,
            request,
            options: &request.options,
            progress,
            patience,
            set,
            release: release.map(Rc::new),
            outsiders,
            autoscalers,
            configs,
            ended_runs,
            outage,
        }
    }

    /// Repeats a request for as long as it meets an obstacle that passes by itself.
    pub async fn patiently<T>(
        &self,
        id: &Id,
        mut send: impl AsyncFnMut() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut was_held_up = false;
        loop {
            match send().await {
                Err(failure)
                    if self
                        .patience
                        .outlasts(&failure, self.options, &|what| (self.progress)(id, what))
                        .await =>
                {
                    was_held_up = true
                }
                answer => {
                    if was_held_up && answer.is_ok() {
                        self.patience.renew();
                    }
                    return answer;
                }
            }
        }
    }

    pub async fn plan(&mut self, documents: Vec<Document>) -> Plan {
        let mut plan = Plan { warnings: self.cluster.warnings().to_vec(), ..Plan::default() };
        plan.failure = self.fill(&mut plan, documents).await.err();
        plan.is_stopped = plan.failure.is_some()
            || self.must_stop(&plan.steps)
            || self.options.preflight && has_failed(&plan.steps);
        plan
    }

    async fn fill(&mut self, plan: &mut Plan, documents: Vec<Document>) -> Result<(), Failure> {
        let hooks = self.resolve(plan, documents).await?;
        self.outsiders = hooks.iter().map(|hook| hook.target.id.clone()).collect();
        if self.must_stop(&plan.steps) {
            return Ok(());
        }
        self.set = self.read_set(&plan.steps).await?;
        self.observe(plan.steps.iter_mut().collect()).await;
        self.refuse_what_others_hold(&mut plan.steps);
        if self.must_stop(&plan.steps) {
            return Ok(());
        }
        let leaving = self.leaving_members(&plan.steps).await?;
        plan.steps.extend(leaving);
        self.end_helm_release(plan).await?;

        let is_approved = self.options.approve.is_some();
        let is_thorough = self.request.invocation.check_mode || self.options.preflight || is_approved;
        let dry_runs = if is_thorough { DryRuns::All } else { DryRuns::Updates };
        let claims = self.expected_claims(&plan.steps);
        self.decide_removals(&mut plan.steps, &claims, dry_runs).await?;
        self.autoscalers = autoscalers::Autoscalers::among(&plan.steps);
        self.decide_updates(plan.steps.iter_mut().collect(), dry_runs).await;
        clashes::fail_services(&mut plan.steps);
        self.schedule_hooks(plan, hooks, dry_runs).await;
        pending::excuse(&mut plan.steps, self.request.invocation.check_mode);
        order::arrange(&mut plan.steps, self.options);
        plan.steps.iter_mut().filter(|step| step.is_open()).for_each(|step| self.guess(step));
        if self.options.preflight {
            self.preflight(plan).await?;
            plan.steps.iter_mut().for_each(fail_if_refused);
        }
        if is_approved {
            plan.steps.iter_mut().for_each(approval::note);
        }
        if is_approved || self.request.invocation.diff {
            self.find_predecessors(&mut plan.steps).await;
        }
        plan.set = self.plan_record(&plan.steps, dry_runs).await?;
        Ok(())
    }

    /// Decides steps anew, on what the cluster holds now.
    pub async fn revise(&self, steps: &[Rc<Step>], dry_runs: DryRuns) -> Vec<Step> {
        self.outage.take();
        let mut revised: Vec<Step> = steps.iter().map(|step| step.reopened()).collect();
        self.observe(revised.iter_mut().collect()).await;
        for (step, earlier) in revised.iter_mut().zip(steps) {
            if step.is_open() && step.target.goal != Goal::Present {
                self.revise_removal(step, earlier).await;
            }
        }
        // Only a dry run tells what a write would overwrite.
        let is_too_few = dry_runs == DryRuns::None && self.options.approve.is_some();
        self.decide_updates(
            revised.iter_mut().collect(),
            if is_too_few { DryRuns::Updates } else { dry_runs },
        )
        .await;
        revised.iter_mut().for_each(approval::hold);
        revised
    }

    async fn decide_updates(&self, steps: Vec<&mut Step>, dry_runs: DryRuns) {
        let open = steps.into_iter().filter(|step| step.is_open() && step.target.goal == Goal::Present);
        // A workload that restarts for its config must know what becomes of that.
        let (first, last): (Vec<_>, Vec<_>) = open.partition(|step| step.target.configs.is_empty());
        for steps in [first, last] {
            each(steps, READS_AT_ONCE, async |step| {
                self.decide_update(step, dry_runs).await;
                self.note_config(step);
            })
            .await;
        }
    }

    fn must_stop(&self, steps: &[Step]) -> bool {
        has_failed(steps) && !self.options.continue_on_error
    }

    /// What to expect where the server cannot judge yet.
    fn guess(&self, step: &mut Step) {
        step.prediction.is_guess = true;
        if step.target.goal == Goal::Present {
            let mut object = step
                .live()
                .filter(|live| !live.object.is_terminating())
                .map(|live| serde_json::Value::clone(&live.object))
                .unwrap_or_default();
            content::merge(&mut object, &self.first_write(step).body);
            step.prediction.object = Some(Rc::new(object));
        }
    }
}

fn has_failed(steps: &[Step]) -> bool {
    steps.iter().any(|step| matches!(step.change, Change::Failed(..)))
}

fn fail_if_refused(step: &mut Step) {
    if let Change::Refused(failure) = &step.change {
        step.change = Change::Failed(Stage::Preflight, failure.clone());
    }
}

/// Does `work` on each item in order, with up to `limit` in progress.
async fn each<T>(items: impl IntoIterator<Item = T>, limit: usize, work: impl AsyncFn(T)) {
    stream::iter(items).for_each_concurrent(limit, |item| work(item).boxed_local()).await;
}
