//! Decides a step whose dry run the server has refused.

use std::rc::Rc;

use cluster::Verb;
use cluster::object::Live;
use cluster::object::compare::{admitted, content};
use cluster::object::ownership::managers;
use serde_json::Value;

use super::{immutable, recreate, repeated_keys, runs, verdict};
use crate::engine::failure::{Code, Failure};
use crate::engine::plan::dry_run::DryRunner;
use crate::engine::plan::{Change, Observed, Step, TaskScope, Write};

pub async fn refused(
    scope: TaskScope<'_>,
    dry_runner: &DryRunner<'_>,
    step: &mut Step,
    write: Write,
    failure: Failure,
) -> Change {
    let Some(refusal) = failure.api.as_deref() else { return Change::Refused(failure) };
    match step.observed.clone() {
        Observed::Hidden(_) if refusal.is(409) && step.target.rules.is_create_only() => Change::Unchanged,
        Observed::Hidden(forbidden) if refusal.is(409) => Change::Refused(forbidden.into()),
        Observed::Hidden(forbidden) if refusal.lacks_right("create") => {
            let message = format!("{refusal}. Whether it exists is not known: {forbidden}");
            Change::Refused(Failure::explaining(refusal.clone(), Code::Api, message))
        }
        _ if step.declaration.is_only_marks => Change::Refused(failure),
        // We sent the spec that the live object already has, so the refused change must come from a mutating webhook.
        Observed::Present(live)
            if runs::has_same_spec(&step.target, &live.object)
                && immutable::is_sole_complaint(refusal)
                && content::is_within(&write.body["metadata"], &live.object["metadata"]) =>
        {
            Change::Unchanged
        }
        // A user who may create but not patch can still find out that the object already matches the manifest.
        Observed::Present(live) if refusal.lacks_right("patch") => {
            let fresh = dry_runner.as_if_new(&step.target, &write).await;
            let is_same = fresh.is_some_and(|fresh| is_as_created(&write, &fresh, &live));
            if is_same { Change::Unchanged } else { Change::Refused(failure) }
        }
        Observed::Present(live) if refusal.is(422) => {
            match decide_as_admitted(scope, dry_runner, step, &write, &live).await {
                Some(change) => change,
                None if immutable::is_sole_complaint(refusal) => {
                    let owned = managers::applied_by(&live.managers(), &write.manager);
                    let fields = immutable::fields(refusal, &write.body, &live.object, &owned);
                    let immutable = Failure {
                        fields,
                        ..Failure::explaining(refusal.clone(), Code::Immutable, String::new())
                    };
                    recreate::decide_recreate(scope, dry_runner, step, write, &live, immutable)
                        .await
                        .unwrap_or_else(Change::Refused)
                }
                None => Change::Refused(failure),
            }
        }
        _ => Change::Refused(failure),
    }
}

/// Dry-runs the write again, keeping the changes that admission made when the object was created. Returns `None` if
/// those changes are not the problem.
pub async fn decide_as_admitted(
    scope: TaskScope<'_>,
    dry_runner: &DryRunner<'_>,
    step: &mut Step,
    write: &Write,
    live: &Live,
) -> Option<Change> {
    let fresh = dry_runner.as_if_new(&step.target, write).await?;
    let mut body = Value::clone(&write.body);
    admitted::accept(&mut body, &fresh.object, &live.object);
    let owned = managers::owned_by(&fresh.managers(), &write.manager);
    admitted::accept_whole_lists(&mut body, &owned, &fresh.object, &live.object);
    if body == *write.body {
        // A replace would also remove the fields that admission added.
        let is_same = write.verb == Verb::Replace && content::is_same(&fresh.object, &live.object, &body);
        return is_same.then_some(Change::Unchanged);
    }
    let mut tolerant = Write { body: Rc::new(body), pre_apply_patch: None, ..write.clone() };
    if write.verb == Verb::JsonPatch {
        tolerant = repeated_keys::in_place_of_apply(tolerant, live, live);
    }
    let change = match dry_runner.dry_run_over(&step.target, &tolerant, Some(live)).await {
        Ok(stored) => verdict::accepted(scope.options, step, tolerant, stored),
        // A webhook that also acts on updates may change its own work once more.
        Err(_) if is_as_created(write, &fresh, live) => Change::Unchanged,
        Err(_) => return None,
    };
    step.declaration.reasons.push("what admission changed when it was created stays".into());
    Some(change)
}

fn is_as_created(write: &Write, fresh: &Live, live: &Live) -> bool {
    let mut fields = managers::owned_by(&fresh.managers(), &write.manager);
    fields.extend(managers::owned_by(&live.managers(), &write.manager));
    content::agree_on(&fields, &fresh.object, &live.object)
}
