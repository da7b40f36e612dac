//! `recreate` and `run`: checks, as far as the server allows, that deleting and creating a resource will work.

use std::rc::Rc;

use cluster::object::compare::content;
use cluster::object::{Live, Object};
use cluster::{ApiError, Verb};
use serde_json::Value;

use super::first_write::first_write;
use super::{backup, preserve_on_recreate, runs};
use crate::engine::failure::{Code, Failure};
use crate::engine::plan::declare::{empty_fields, exported};
use crate::engine::plan::dry_run::DryRunner;
use crate::engine::plan::field_manager::inherited;
use crate::engine::plan::order::pending;
use crate::engine::plan::removal::deletion_checks;
use crate::engine::plan::removal::deletion_checks::{Objection, Permit, Reason};
use crate::engine::plan::{Change, Recreate, Step, TaskScope, Write};
use crate::engine::state::State;

/// `immutable` names the fields that only a new object can have.
pub async fn decide_recreate(
    scope: TaskScope<'_>,
    dry_runner: &DryRunner<'_>,
    step: &mut Step,
    write: Write,
    live: &Live,
    immutable: Failure,
) -> Result<Change, Failure> {
    let target = step.target.clone();
    let stuck = |remedy: String| Failure {
        message: format!("{}: the field is immutable. {remedy}", immutable.fields.join(", ")),
        ..immutable.clone()
    };
    let permit = permit_to_recreate(scope, &write, live).map_err(|objection| match objection {
        Objection::Guarded(kind) => stuck(format!(
            "Recreating it may lose data, so that takes recreate: true, and {kind} in allow_delete"
        )),
        other => stuck(format!("It cannot be recreated, since {other}. Delete it yourself if that is meant")),
    })?;
    let why = match target.rules.recreate {
        _ if scope.options.state == State::Patched => None,
        _ if target.rules.run.is_some() && !runs::has_same_spec(&target, &live.object) => {
            Some("run: on_change")
        }
        Some(false) => return Err(stuck("Its rule recreate: false forbids deleting it".into())),
        Some(true) => Some("its rule recreate"),
        None => scope.options.recreate.then_some("recreate"),
    };
    let Some(why) = why else { return Err(stuck("Set recreate: true to delete and create it".into())) };
    step.declaration.reasons.push(format!("it is recreated, since an immutable field has changed ({why})"));
    dry_run_recreate(scope, dry_runner, step, write, live, permit).await
}

pub async fn decide_rerun(
    scope: TaskScope<'_>,
    dry_runner: &DryRunner<'_>,
    step: &mut Step,
    live: &Live,
) -> Result<Change, Failure> {
    let write = first_write(scope, step);
    let permit = permit_to_recreate(scope, &write, live).map_err(|objection| {
        let message = format!("it cannot run again, since {objection}. Delete it yourself if that is meant");
        Failure::new(Code::DeletionRefused, message)
    })?;
    dry_run_recreate(scope, dry_runner, step, write, live, permit).await
}

fn permit_to_recreate(scope: TaskScope<'_>, write: &Write, live: &Live) -> Result<Permit, Objection> {
    let set = scope.apply_set();
    deletion_checks::permit(
        live,
        Reason::Recreate { declared: &write.body, manager: &write.manager, set },
        &scope.options.deletion,
    )
}

pub async fn dry_run_recreate(
    scope: TaskScope<'_>,
    dry_runner: &DryRunner<'_>,
    step: &mut Step,
    mut write: Write,
    live: &Live,
    permit: Permit,
) -> Result<Change, Failure> {
    let target = step.target.clone();
    write.patch = None;
    exported::free_job(&mut write.body);
    empty_fields::reopen(Rc::make_mut(&mut write.body), &target.object);
    let starts_afresh = write.verb == Verb::Replace || target.rules.hook.is_some();
    let preserved =
        preserve_on_recreate::over(&with_true_owners(step, live, &write), &write.body, &write.manager)
            .filter(|_| !starts_afresh);
    let body = preserved.as_ref().map_or(&write.body, |preserved| &preserved.object).clone();
    let whole = Write { body, ..write.clone() }.as_creation();
    // The server runs validation and admission before it checks the name, so "already exists" means that both passed.
    match dry_runner.dry_run(&target, &whole).await {
        Err(failure) if !failure.is_api(|error| is_only_in_its_own_way(error, &live.object)) => {
            return Err(failure);
        }
        _ => {}
    }
    dry_runner
        .cluster
        .dry_run_delete(target.collection()?, &target.id.name, permit.without_version().options())
        .await?;

    let needs_backup = backup::is_needed(&target, live, preserved.is_some());
    let backup = needs_backup.then(|| backup::place_of(dry_runner.cluster, scope, &target));
    if let Some(place) = &backup {
        backup::dry_run(dry_runner.cluster, place).await?;
    }

    let old_labels = &live.object["spec"]["template"]["metadata"]["labels"];
    if live.object.is("apps", "StatefulSet")
        && !content::is_within(&write.body["spec"]["selector"]["matchLabels"], old_labels)
    {
        step.warnings
            .push("its new selector does not match its old Pods. Delete those, to free their names".into());
    }
    let fresh = dry_runner.as_if_new(&target, &whole).await;
    let mut predicted = Value::clone(&fresh.as_ref().unwrap_or(live).object);
    content::merge(&mut predicted, &whole.body);
    step.prediction.object = Some(Rc::new(predicted));
    let write =
        if write.verb.is_apply() { Write { pre_apply_patch: None, ..write } } else { write.as_creation() };
    Ok(Change::Recreate(Box::new(Recreate { permit, write, preserved: preserved.map(Rc::new), backup })))
}

/// The object with the field managers that it would have if no earlier run had been cut short.
fn with_true_owners(step: &Step, live: &Live, write: &Write) -> Live {
    let was_put_back = |saved: &&Rc<Live>| {
        saved.object.uid() != live.object.uid() && content::is_same(&saved.object, &live.object, &write.body)
    };
    let saved = step.target.backup.as_ref().map(|backup| &backup.object).filter(was_put_back);
    inherited::handed_over(saved.map_or(live, |saved| saved), &step.declaration.inherited, &write.manager)
}

/// Whether a create was refused only because the old object still holds its name or, for a Service, its cluster IP and
/// node ports.
fn is_only_in_its_own_way(error: &ApiError, object: &Value) -> bool {
    error.has_reason("AlreadyExists")
        || !error.causes.is_empty()
            && error.causes.iter().all(|cause| pending::is_held_by(object, &cause.complaint))
}
