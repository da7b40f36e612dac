//! Decides the change for each resource that is to be present.

pub mod backup;
pub mod drift;
pub mod fallback;
pub mod first_write;
pub mod immutable;
pub mod pre_apply_patch;
pub mod preserve_on_recreate;
pub mod recreate;
pub mod refusal;
mod repeated_keys;
pub mod runs;
mod stale_defaults;
pub mod verdict;

use std::ops::Range;
use std::rc::Rc;

use cluster::object::compare::content;
use cluster::object::input::misplaced_keys;
use cluster::object::kinds::project;
use cluster::object::{Live, Object};
use cluster::{ApiError, Cluster, Lookup, ResourceType, Stored, Validation, Verb};
use first_write::first_write;
use serde_json::Value;

use super::declare::Declarer;
use super::dry_run::DryRunner;
use super::helm::hooks;
use super::{
    Change, DryRuns, Goal, Method, Observed, Options, READS_AT_ONCE, Step, TaskScope, TransientRetry, Write,
    each, observe,
};
use crate::engine::failure::{Code, Failure};

/// How often an object is read again because someone wrote between our read and our dry run.
pub const REREADS: usize = 3;

pub struct Updates<'a> {
    pub cluster: &'a Cluster<'a>,
    pub scope: TaskScope<'a>,
    pub declarer: Declarer<'a>,
    pub dry_runner: DryRunner<'a>,
    pub retry: &'a TransientRetry<'a>,
}

/// The retries that are left while one step is being decided.
struct Attempts {
    rereads: Range<usize>,
    may_remove_drift: bool,
}

impl Updates<'_> {
    /// Decides every open step whose object is to be present.
    pub async fn decide_all(&self, steps: Vec<&mut Step>, dry_runs: DryRuns) {
        let open = steps.into_iter().filter(|step| step.is_open() && step.target.goal == Goal::Present);
        // Workloads that restart for a ConfigMap or Secret are decided last, since they need its digest.
        let (first, last): (Vec<_>, Vec<_>) = open.partition(|step| step.target.configs.is_empty());
        for steps in [first, last] {
            each(steps, READS_AT_ONCE, async |step| {
                self.decide(step, dry_runs).await;
                self.declarer.configs.note(step);
            })
            .await;
        }
    }

    async fn decide(&self, step: &mut Step, dry_runs: DryRuns) {
        if step.target.resource.is_none() {
            return self.read_through_served_version(step).await;
        }
        if self.is_granted_request(&step.target.object).await {
            step.change = Change::Unchanged;
            return;
        }
        let mut attempts = Attempts { rereads: 0..REREADS, may_remove_drift: true };
        step.change = loop {
            if let Some(change) = self.try_to_decide(step, dry_runs, &mut attempts).await {
                break change;
            }
        };
        if step.live().is_some_and(|live| live.object.is_terminating()) && !step.is_open() {
            step.warnings.push("it is being deleted, and will be gone once its finalizers are done".into());
        }
    }

    /// Makes one attempt to decide the step. Returns `None` if it should be called again, such as after a new read.
    async fn try_to_decide(
        &self,
        step: &mut Step,
        dry_runs: DryRuns,
        attempts: &mut Attempts,
    ) -> Option<Change> {
        let (scope, dry_runner) = (self.scope, &self.dry_runner);
        step.declaration = match self.declarer.declare(step).await {
            Ok(declaration) => declaration,
            Err(failure) => {
                return Some(Change::Refused(failure.during("its autoscaler cannot be looked up")));
            }
        };
        let by_rule = match step.target.rules.hook {
            Some(_) => hooks::decide_hook(scope, dry_runner, step).await,
            None => runs::decide_run(scope, dry_runner, step).await,
        };
        if let Some(change) = by_rule {
            let is_being_replaced = matches!(&change, Change::Refused(failure) if matches!(failure.http_status(), Some(404 | 409)));
            return if is_being_replaced && self.read_again(step, attempts).await {
                None
            } else {
                Some(change)
            };
        }

        let mut write = first_write(scope, step);
        if let Some(live) =
            step.live().cloned().filter(|live| would_stay_headless(&write, live, scope.options))
        {
            let immutable =
                Failure { fields: vec!["spec.clusterIP".into()], ..Failure::new(Code::Immutable, "") };
            let recreated = recreate::decide_recreate(scope, dry_runner, step, write, &live, immutable).await;
            return Some(recreated.unwrap_or_else(Change::Refused));
        }
        let removes_drift = drift::heed_drift(scope.options, step, &mut write, attempts.may_remove_drift);
        if let Some(change) = verdict::without_dry_run(scope.options, step, &write, dry_runs) {
            return Some(change);
        }
        // A real write retries transient refusals itself. A dry run needs to do so only for a prediction or a
        // preflight.
        let mut unknown_fields = Vec::new();
        let mut dry_run =
            async || dry_runner.dry_run_with_fallbacks(step, &mut write, &mut unknown_fields).await;
        let tried = match dry_runs {
            DryRuns::All => self.retry.run(&step.target.id, dry_run).await,
            _ => dry_run().await,
        };
        if is_overtaken(step, &write, &tried) && self.read_again(step, attempts).await {
            return None;
        }
        // Removing drift must never cause a recreate or a failure, so try again without removing it.
        if removes_drift && tried.as_ref().is_err_and(|failure| failure.http_status() == Some(422)) {
            attempts.may_remove_drift = false;
            return None;
        }
        if scope.options.writing.validation == Validation::Warn {
            step.warnings.extend(unknown_fields.iter().map(|field| format!("unknown field \"{field}\"")));
        }
        let still_there = misplaced_keys::find(&write.body);
        let dropped = misplaced_keys::find(&step.declaration.object)
            .into_iter()
            .filter(|misplaced| !still_there.contains(misplaced));
        step.warnings.extend(dropped.map(misplaced_keys::warning));
        Some(match tried {
            Ok(stored) => match self.spare_admitted_pod(step, &write, &stored).await {
                Some(change) => change,
                None => verdict::accepted(scope.options, step, write, stored),
            },
            Err(failure) => refusal::refused(scope, dry_runner, step, write, failure).await,
        })
    }

    async fn read_again(&self, step: &mut Step, attempts: &mut Attempts) -> bool {
        attempts.rereads.next().is_some() && observe::read_one(self.cluster, step).await.is_ok()
    }

    /// Whether the object is an OpenShift ProjectRequest whose Project exists. The request itself is never stored.
    async fn is_granted_request(&self, object: &Value) -> bool {
        project::is_request(object) && {
            let projects = ResourceType::known(object.api_version(), "Project", "projects", false);
            matches!(self.cluster.fetch(projects.within(""), object.name()).await, Ok(Some(_)))
        }
    }

    /// Keeps the changes that admission made to a Pod. A Pod's image is mutable, so the server would accept a write
    /// that undoes a webhook's choice of image.
    async fn spare_admitted_pod(&self, step: &mut Step, write: &Write, stored: &Stored) -> Option<Change> {
        let is_changed_pod =
            |live: &Rc<Live>| live.object.is("", "Pod") && live.object["spec"] != stored.live.object["spec"];
        let live = step.live().cloned().filter(is_changed_pod)?;
        refusal::decide_as_admitted(self.scope, &self.dry_runner, step, write, &live).await
    }

    /// Reads the object through an API version that is already served, to learn whether it exists. The version that the
    /// task is about to add cannot be read yet.
    async fn read_through_served_version(&self, step: &mut Step) {
        let id = step.target.id.clone();
        if let Ok(Lookup::Found(resource)) = self.cluster.lookup_in_group(&id.group, &id.kind).await
            && let Ok(live) = self.cluster.fetch(resource.within(&id.namespace), &id.name).await
        {
            step.observe(live);
        }
    }
}

/// Whether someone has written between our read and our dry run, so that the difference may be theirs.
fn is_overtaken(step: &Step, write: &Write, tried: &Result<Stored, Failure>) -> bool {
    match (&step.observed, tried) {
        (Observed::Absent, Ok(stored)) => !stored.is_new,
        (Observed::Absent, Err(failure)) => failure.is_api(|error| error.has_reason("AlreadyExists")),
        (Observed::Present(before), Ok(Stored { live: after, .. })) => {
            before.object.resource_version() != after.object.resource_version()
                && !content::is_same(&before.object, &after.object, &write.body)
        }
        (Observed::Present(_), Err(failure)) => {
            let names_a_version =
                write.verb == Verb::Replace || write.pre_apply_patch.is_some() || write.patch.is_some();
            failure.is_api(|error: &ApiError| error.is_not_found() || error.is(409) && names_a_version)
        }
        (Observed::Hidden(_), _) => false,
    }
}

/// Whether a headless Service is meant to get an address. The server would accept the write and keep `None`.
fn would_stay_headless(write: &Write, live: &Live, options: &Options) -> bool {
    let is_headless = live.object.is("", "Service") && live.object["spec"]["clusterIP"] == "None";
    if !is_headless || live.object.is_terminating() || write.body["spec"]["type"] == "ExternalName" {
        return false;
    }
    match write.body["spec"]["clusterIP"].as_str() {
        Some(address) => address.is_empty(),
        None if options.writing.method == Method::Apply && write.verb.is_apply() => {
            let owners = live.managers().into_iter().filter(|entry| entry.owns(&["spec", "clusterIP"]));
            owners.map(|entry| entry.name() == write.manager).reduce(|a, b| a && b) == Some(true)
        }
        None => false,
    }
}
