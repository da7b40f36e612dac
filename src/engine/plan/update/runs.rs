//! The rule `run`: when a Job runs again, and what a set remembers of one that its TTL has removed.

use std::collections::BTreeMap;
use std::fmt;

use cluster::object::conventions::labels::SPEC_DIGEST;
use cluster::object::ownership::fields;
use cluster::object::ownership::walk::Place;
use cluster::object::{Id, Object};
use cluster::{Cluster, Selectors};
use k8s_openapi::api::core::v1::Event;
use serde_json::Value;

use super::recreate;
use crate::engine::failure::Failure;
use crate::engine::manifest::rules::{Rules, Run};
use crate::engine::plan::dry_run::DryRunner;
use crate::engine::plan::{Change, Observed, Step, Target, TaskScope};

/// The reasons of the Events with which the Job controller reports that a Job has failed.
const FAILURE_EVENTS: [&str; 5] = [
    "BackoffLimitExceeded",
    "DeadlineExceeded",
    "PodFailurePolicy",
    "FailedIndexes",
    "MaxFailedIndexesExceeded",
];

/// The last run of each Job, by `NAMESPACE/NAME`. Failed runs are left out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Runs(pub BTreeMap<String, LastRun>);

#[derive(Clone, Debug, PartialEq)]
pub struct LastRun {
    digest: String,
    /// The Job's uid, if we did not see it finish.
    unfinished: Option<String>,
}

impl Runs {
    /// Parses a comma-separated list of `KEY=DIGEST` or `KEY=DIGEST/UID`.
    pub fn parse(text: &str) -> Self {
        let entry = |entry: &str| {
            let (key, run) = entry.split_once('=')?;
            let (digest, uid) =
                run.split_once('/').map_or((run, None), |(digest, uid)| (digest, Some(uid.into())));
            Some((key.to_owned(), LastRun { digest: digest.into(), unfinished: uid }))
        };
        Self(text.split(',').filter_map(entry).collect())
    }

    pub fn key(job: &Id) -> String {
        format!("{}/{}", job.namespace, job.name)
    }
}

impl fmt::Display for Runs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |(key, run): (&String, &LastRun)| match &run.unfinished {
            Some(uid) => format!("{key}={}/{uid}", run.digest),
            None => format!("{key}={}", run.digest),
        };
        f.write_str(&self.0.iter().map(spell).collect::<Vec<_>>().join(","))
    }
}

impl LastRun {
    /// Returns `None` for a Job that has failed, or that has no spec digest.
    pub fn of(job: &Value) -> Option<Self> {
        let unfinished = (!has_succeeded(job)).then(|| job.uid().to_owned());
        Some(Self { digest: job.annotation(SPEC_DIGEST).filter(|_| !has_failed(job))?.into(), unfinished })
    }
}

/// Returns a digest of the Job's spec. Fields under the rule `leave` are excluded, since changes to them are not
/// applied.
pub fn digest(job: &Value, rules: &Rules) -> String {
    let mut rest = job.clone();
    for pattern in rules.left_fields(job) {
        pattern.find(Place::top(job, &[])).iter().rev().for_each(|path| fields::remove_at(&mut rest, path));
    }
    let mut spec = rest["spec"].clone();
    spec.sort_all_objects();
    hex::encode(&openssl::sha::sha256(spec.to_string().as_bytes())[..12])
}

fn has_condition(job: &Value, types: [&str; 2]) -> bool {
    let holds = |condition: &Value| condition["status"] == "True" && types.contains(&condition.text("/type"));
    job.items("/status/conditions").iter().any(holds)
}

fn has_succeeded(job: &Value) -> bool {
    has_condition(job, ["Complete", "SuccessCriteriaMet"])
}

pub fn has_failed(job: &Value) -> bool {
    has_condition(job, ["Failed", "FailureTarget"])
}

/// Whether the Job has a running Pod. A Pod that cannot even start does not count, so it does not delay the Job's
/// replacement.
pub fn is_at_work(job: &Value) -> bool {
    let count = |key: &str| job["status"][key].as_u64();
    count("ready").or(count("active")).is_some_and(|pods| pods > 0) && !has_succeeded(job) && !has_failed(job)
}

pub fn has_same_spec(target: &Target, job: &Value) -> bool {
    job.annotation(SPEC_DIGEST).is_some_and(|digest| target.object.annotation(SPEC_DIGEST) == Some(digest))
}

/// Returns the reason why the Job must run again, if there is one. A Job that was created without the rule has no
/// digest, so only the server can tell whether its spec has changed.
pub fn why_again(target: &Target, job: &Value) -> Option<&'static str> {
    match target.rules.run? {
        Run::Always => Some("it runs on every run of the task (run: always)"),
        _ if job.annotation(SPEC_DIGEST).is_some() && !has_same_spec(target, job) => {
            Some("it runs again, as its spec has changed (run: on_change)")
        }
        _ if has_failed(job) => Some("it runs again, as its last run has failed (run: on_change)"),
        Run::OnChange => None,
    }
}

/// Decides a Job that has the rule `run`. Returns `None` if the Job is written like any other resource.
pub async fn decide_run(scope: TaskScope<'_>, dry_runner: &DryRunner<'_>, step: &mut Step) -> Option<Change> {
    let target = step.target.clone();
    let run = target.rules.run?;
    let has_ttl = !target.object["spec"]["ttlSecondsAfterFinished"].is_null();
    if run == Run::OnChange && has_ttl && scope.set.is_none() {
        step.warnings
            .push("it will run again once its TTL has removed it. Set apply_set to prevent that".into());
    }
    match step.observed.clone() {
        Observed::Present(live) => match why_again(&target, &live.object) {
            None if live.object.is_terminating()
                && has_succeeded(&live.object)
                && has_same_spec(&target, &live.object) =>
            {
                step.observe(None);
                Some(has_run(step, LastRun::of(&live.object)?))
            }
            Some(why) if !live.object.is_terminating() => {
                step.declaration.reasons.push(why.into());
                Some(
                    recreate::decide_rerun(scope, dry_runner, step, &live)
                        .await
                        .unwrap_or_else(Change::Refused),
                )
            }
            _ => None,
        },
        Observed::Absent if run == Run::OnChange => {
            decide_by_record(dry_runner.cluster, scope, step, has_ttl).await
        }
        _ => None,
    }
}

async fn decide_by_record(
    cluster: &Cluster<'_>,
    scope: TaskScope<'_>,
    step: &mut Step,
    has_ttl: bool,
) -> Option<Change> {
    let id = &step.target.id;
    let last = scope.set?.found.runs.0.get(&Runs::key(id))?;
    if step.target.object.annotation(SPEC_DIGEST) != Some(&last.digest) {
        return None;
    }
    let Some(uid) = &last.unfinished else { return Some(has_run(step, last.clone())) };
    let about_it = format!("involvedObject.uid={uid}");
    let events: Vec<Event> = match cluster.list_of(&id.namespace, Selectors::fields(&about_it)).await {
        Ok(events) => events,
        Err(error) if error.is(403) => Vec::new(),
        Err(error) => {
            return Some(Change::Refused(
                Failure::from(error).during("how its last run ended cannot be read"),
            ));
        }
    };
    let tell_of = |reasons: &[&str]| {
        events.iter().any(|event| reasons.contains(&event.reason.as_deref().unwrap_or_default()))
    };
    if tell_of(&["Completed"]) {
        return Some(has_run(step, LastRun { unfinished: None, ..last.clone() }));
    }
    // If the Job has no TTL, somebody must have deleted it, so it counts as failed.
    if tell_of(&FAILURE_EVENTS) || !has_ttl {
        step.declaration
            .reasons
            .push("it runs again, as its last run did not succeed (run: on_change)".into());
        return None;
    }
    step.warnings.push(
            "it is not run again, though it was gone before its end was seen. Wait for it, so that a failure is known".into(),
        );
    Some(Change::Unchanged)
}

fn has_run(step: &mut Step, run: LastRun) -> Change {
    step.ended_run = Some(run);
    step.declaration.reasons.push("it is gone, but has succeeded with this spec (run: on_change)".into());
    Change::Unchanged
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::plan::Goal;
    use crate::testing::{step, yaml};

    fn job(digest: &str, condition: &str) -> String {
        let status = format!("{{conditions: [{{type: {condition}, status: 'True'}}]}}");
        format!("{{metadata: {{uid: u, annotations: {{{SPEC_DIGEST}: {digest}}}}}, status: {status}}}")
    }

    #[test]
    fn a_job_runs_again_for_a_change_or_a_failure() {
        for (run, digest, condition, expected) in [
            (Some(Run::OnChange), "d", "Complete", ""),
            (Some(Run::OnChange), "d", "Running", ""),
            (Some(Run::OnChange), "null", "Complete", ""),
            (Some(Run::OnChange), "old", "Complete", "spec has changed"),
            (Some(Run::OnChange), "d", "FailureTarget", "has failed"),
            (Some(Run::Always), "d", "Complete", "every run"),
            (None, "old", "Failed", ""),
        ] {
            let mut target = Target::clone(&step(&job("d", "None"), Goal::Present).target);
            target.rules.run = run;
            let why = why_again(&target, &yaml(&job(digest, condition))).unwrap_or_default();
            assert!(
                why.contains(expected) && why.is_empty() == expected.is_empty(),
                "{digest} {condition}: {why}"
            );
        }
    }

    #[test]
    fn the_record_keeps_its_spelling() {
        let run = |(key, condition): (&str, &str)| {
            Some((key.to_owned(), LastRun::of(&yaml(&job("d", condition)))?))
        };
        let runs = Runs(
            [("n/a", "Complete"), ("n/b", "Running"), ("n/c", "Failed")]
                .into_iter()
                .filter_map(run)
                .collect(),
        );
        assert_eq!(runs.to_string(), "n/a=d,n/b=d/u");
        assert_eq!(Runs::parse("n/a=d,n/b=d/u"), runs);
    }
}
