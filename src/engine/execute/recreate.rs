//! Deletes and creates a resource whose immutable field changed, and puts the old one back if that fails.

use std::rc::Rc;
use std::time::Instant;

use cluster::ApiError;
use cluster::object::ownership::managers;
use cluster::object::ownership::managers::RELEASED;
use cluster::object::{Id, Live, Object, identity};
use serde_json::Value;

use super::changes::Changes;
use super::recorder::EntryHandle;
use super::sender::{Sender, conditional, is_conflict};
use super::waits::subject;
use super::{Effect, endpoints};
use crate::engine::failure::Failure;
use crate::engine::manifest::rules::Run;
use crate::engine::plan::field_manager::inherited;
use crate::engine::plan::removal::deletion_checks;
use crate::engine::plan::update::backup::Backup;
use crate::engine::plan::update::preserve_on_recreate;
use crate::engine::plan::{Change, DryRuns, Method, Observed, Recreate, Step, Target, Write};

/// Whether a deleted object can safely be created again as it was. A Job or Pod would run again, and a custom resource
/// or a kind that holds data could come back without that data.
pub fn can_come_back(object: &Value) -> bool {
    identity::is_built_in(object.group())
        && !deletion_checks::is_guarded(&Id::of(object))
        && !matches!(object.kind(), "Job" | "Pod")
}

pub async fn recreate(
    changes: &Changes<'_>,
    entry: EntryHandle<'_>,
    recreate: &Recreate,
) -> Result<(), Failure> {
    let Changes { sender, waiter, backups, .. } = *changes;
    let step = &*entry.step();
    let (target, Some(old)) = (&*step.target, step.live()) else { return Ok(()) };
    let endpoints = endpoints::endpoints_of(sender, step).await?;
    if let Some(place) = &recreate.backup {
        backups.save(entry, place, old.clone(), endpoints.as_ref().and_then(Step::live).cloned()).await?;
    }
    entry.about_to_write();
    let was_there = sender.delete(target.collection()?, &target.id.name, &recreate.permit).await?.is_some();
    entry.settle(Effect::Lost, None);
    if let Err(failure) = waiter.until_gone(subject(target)?, old.object.uid(), Instant::now()).await {
        return Err(failure.during(
            "it is being deleted, and the new one has not been created. Run the task again once it is gone",
        ));
    }
    entry.about_to_write();
    let failure = match create_successor(sender, entry, &recreate.write, recreate.preserved.as_deref()).await
    {
        Ok(new) => {
            entry.settle(Effect::Recreated(new.clone()), Some(&new));
            return endpoints::restore_endpoints(sender, entry, endpoints).await;
        }
        Err(failure) => failure,
    };
    if failure.is_api(is_conflict) {
        return concede(sender, entry, step, was_there, failure).await;
    }
    // The create can fail although its dry run passed, for example if a cluster IP is taken.
    let what_is_left = if failure.is_api(ApiError::may_be_stored) {
        "it was deleted, and whether the new one was created is not known".to_owned()
    } else if !can_come_back(&old.object) {
        "it was deleted and is missing now, since the new one could not be created".to_owned()
    } else if let Err(refusal) = backups.put_back(sender, entry, old, &recreate.write.manager).await {
        format!(
            "it was deleted and is missing now. The old one could not be put back ({refusal}), and the new one could not be created"
        )
    } else {
        entry.settle(Effect::PutBack, Some(old));
        endpoints::restore_endpoints(sender, entry, endpoints)
            .await
            .unwrap_or_else(|failure| entry.warn([failure.message]));
        "it was deleted, but the new one could not be created, so the old one was created again".to_owned()
    };
    Err(failure.during(&what_is_left))
}

/// Creates an object that an earlier run has deleted, with what that run saved of it.
pub async fn finish(
    changes: &Changes<'_>,
    entry: EntryHandle<'_>,
    write: &Write,
    backup: &Backup,
) -> Result<(), Failure> {
    let step = entry.step();
    let old = inherited::handed_over(&backup.object, &step.declaration.inherited, &write.manager);
    let starts_afresh = changes.options.method == Method::Replace;
    let preserved = preserve_on_recreate::over(&old, &write.body, &write.manager).filter(|_| !starts_afresh);
    entry.about_to_write();
    let new =
        create_successor(changes.sender, entry, write, preserved.as_ref()).await.map_err(|failure| {
            match backup.places.first().filter(|_| preserved.is_some() && failure.http_status() == Some(422))
            {
                Some(place) => failure.during(&format!("with the fields that were saved in {place}")),
                None => failure,
            }
        })?;
    entry.settle(Effect::Created(new.clone()), Some(&new));
    Ok(())
}

/// Handles the case that somebody else, such as a second run of this task, created the new object first. That counts as
/// success if the object matches the document.
async fn concede(
    sender: &Sender<'_>,
    entry: EntryHandle<'_>,
    step: &Step,
    has_deleted: bool,
    failure: Failure,
) -> Result<(), Failure> {
    let mut once = step.clone();
    Rc::make_mut(&mut once.target).rules.run = step.target.rules.run.and(Some(Run::OnChange));
    let revised = sender.replanner.revise(&[Rc::new(once)], DryRuns::Updates).await;
    let is_as_declared = |step: &&Step| matches!(step.change, Change::Unchanged | Change::Adopt(_));
    let Some(theirs) = revised.iter().find(is_as_declared).and_then(Step::live) else {
        return Err(failure.during("it was deleted, and somebody else has created another in its place"));
    };
    entry.settle(
        if has_deleted { Effect::Recreated(theirs.clone()) } else { Effect::Unchanged },
        Some(theirs),
    );
    Ok(())
}

async fn create_successor(
    sender: &Sender<'_>,
    entry: EntryHandle<'_>,
    write: &Write,
    preserved: Option<&Live>,
) -> Result<Rc<Live>, Failure> {
    let step = &*entry.step();
    let absent = Step { observed: Observed::Absent, ..step.clone() };
    let Some(preserved) = preserved else {
        let stored = sender.send(&absent, write, &conditional(write, None)).await?;
        entry.warn(stored.warnings);
        return Ok(stored.live);
    };
    // Create it under another field manager. If the task dies here, our next apply must not take the preserved fields
    // for ours and remove them.
    let whole =
        Write { body: preserved.object.clone(), manager: RELEASED.into(), ..write.clone() }.as_creation();
    let stored = sender.send(&absent, &whole, &whole).await?;
    entry.warn(stored.warnings);
    match share_out(sender, &step.target, write, stored.live.clone(), preserved).await {
        // Return the content that we wrote, so that a rollback can tell what others have added since.
        Ok(shared) => Ok(Rc::new(Live::with_managers(Value::clone(&stored.live.object), &shared.managers()))),
        Err(failure) => {
            entry.warn([format!("its fields belong to the field manager '{RELEASED}' for now: {failure}")]);
            Ok(stored.live)
        }
    }
}

/// Gives the preserved fields of a new object back to their field managers, and the other fields to ours.
async fn share_out(
    sender: &Sender<'_>,
    target: &Target,
    write: &Write,
    mut live: Rc<Live>,
    preserved: &Live,
) -> Result<Rc<Live>, Failure> {
    let mut owners = preserved.managers();
    let theirs = managers::fields_of(&owners);
    if write.verb.is_apply() {
        live = sender.writer.write(write.request(target.collection()?, sender.validation)).await?.live;
    }
    for mut entry in live.managers() {
        if entry.name() != RELEASED {
            managers::add(&mut owners, entry);
        } else if !write.verb.is_apply() {
            entry.manager = Some(write.manager.clone());
            managers::narrowed(entry, |path| !theirs.contains(path))
                .into_iter()
                .for_each(|ours| managers::add(&mut owners, ours));
        }
    }
    sender.assign_fields(target, live, &Live::with_managers(Value::Null, &owners)).await
}
