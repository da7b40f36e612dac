//! The `rollback` option: reads the journal backwards, and undoes our own writes and nothing else.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::Instant;

use base::backoff::Backoff;
use cluster::ApiError;
use cluster::object::kinds::{generated, project, references};
use cluster::object::ownership::fields::{self, Path};
use cluster::object::ownership::{managers, undo};
use cluster::object::{Id, Live, Object, Prerequisite};
use serde_json::Value;

use super::backups::Backups;
use super::recorder::{EntryHandle, Recorder};
use super::sender::{ATTEMPTS, Sender};
use super::set_parent::SetParent;
use super::turn::SCHEMA_LAG;
use super::waits::subject;
use super::{Effect, JournalEntry, endpoints, recreate};
use crate::engine::failure::{Code, Failure};
use crate::engine::manifest::Part;
use crate::engine::plan::field_manager::manager;
use crate::engine::plan::removal::deletion_checks::{DeletionPolicy, Objection, Reason};
use crate::engine::plan::removal::{contents, deletion_checks};
use crate::engine::plan::update::runs;
use crate::engine::plan::{Change, Step, Target};
use crate::engine::wait::Waiter;

/// After this many resources in a row that got no answer, the rest are not tried.
const OUTAGES_IN_A_ROW: usize = 2;

/// The objects that are needed by resources which could not be rolled back. The rollback does not delete them.
#[derive(Default)]
struct Needs {
    config: HashSet<Id>,
    prerequisites: HashSet<Prerequisite>,
}

impl Needs {
    fn add(&mut self, object: &Value) {
        self.prerequisites.extend(Prerequisite::needed_by(object));
        self.config.extend(references::of(object));
    }

    fn cover(&self, object: &Value) -> bool {
        self.config.contains(&Id::of(object))
            || Prerequisite::provided_by(object)
                .is_some_and(|provided| self.prerequisites.contains(&provided))
    }
}

fn left_because(why: impl ToString) -> Failure {
    Failure::new(Code::DeletionRefused, why.to_string())
}

/// Whether a rolled-back StatefulSet may be stuck. One that updates its Pods in order keeps waiting for its unready
/// Pod, even after its template has changed back.
fn may_keep_a_broken_pod(entry: &JournalEntry) -> bool {
    let (Some(before), Effect::Updated(after) | Effect::Recreated(after)) =
        (entry.step.live(), &entry.effect)
    else {
        return false;
    };
    after.object.is("apps", "StatefulSet")
        && entry.ready == Some(false)
        && after.object["spec"]["podManagementPolicy"] != "Parallel"
        && before.object["spec"]["template"] != after.object["spec"]["template"]
}

fn note_outcome(entry: EntryHandle<'_>, undone: Result<(), Failure>) {
    match &undone {
        Ok(()) => entry.recorder.observer.rolled_back(&entry.step().target.id),
        Err(why) => entry.warn([format!("it was not rolled back: {why}")]),
    }
    entry.report(|entry| entry.rolled_back = Some(undone.is_ok()));
}

/// The field manager of the step's apply. It is empty if the step writes in another way.
fn applier(step: &Step) -> &str {
    let write = match &step.change {
        Change::Update(write) | Change::Adopt(write) => write,
        Change::Recreate(recreate) => &recreate.write,
        _ => return "",
    };
    if write.verb.is_apply() { &write.manager } else { "" }
}

/// The manager under which to write back fields that were all `ours`. The next apply inherits that one's fields, so it
/// must not get any that we had taken from others.
fn interim_manager(ours: &str, before: &Live, after: &Live) -> Option<String> {
    let theirs = managers::fields_of(
        before.managers().iter().filter(|entry| entry.name() != ours && !entry.is_system()),
    );
    let is_restored =
        |path: &Path| fields::value_at(&before.object, path) != fields::value_at(&after.object, path);
    manager::while_rolling_back(ours).filter(|_| !fields::leaves(&theirs).any(is_restored))
}

pub struct Rollback<'a> {
    pub sender: &'a Sender<'a>,
    pub waiter: &'a Waiter<'a>,
    pub deletion: &'a DeletionPolicy,
    pub parent: Option<&'a SetParent<'a>>,
    pub backups: &'a Backups<'a>,
}

impl Rollback<'_> {
    pub async fn run(&self, recorder: &Recorder<'_>) {
        let mut needs = Needs::default();
        let mut outages = 0;
        let mut after_their_crds = Vec::new();
        // The Namespace of `create_namespace` is never deleted.
        for entry in recorder
            .resources(|step| step.target.part != Part::Namespace)
            .into_iter()
            .rev()
            .filter(|entry| entry.get().has_changed())
        {
            let target = entry.step().target.clone();
            let is_new = matches!(entry.get().effect, Effect::Created(_));
            let undone = if outages == OUTAGES_IN_A_ROW {
                Err(left_because("the API server does not answer"))
            } else if is_new && needs.cover(&target.object) {
                Err(left_because("an object that was not rolled back needs it"))
            } else {
                let undone = self.undo(entry).await;
                let is_outage = undone.as_ref().is_err_and(|failure| failure.is_api(ApiError::is_outage));
                outages = if is_outage { outages + 1 } else { 0 };
                undone
            };
            let is_stuck = may_keep_a_broken_pod(&entry.get());
            if undone.is_err() || is_stuck {
                needs.add(&target.object);
            }
            if undone.is_ok() && is_stuck {
                entry.warn([
                    "Kubernetes does not replace an unready Pod of the failed rollout. Delete that Pod"
                        .into(),
                ]);
            }
            match undone {
                // The new schema may refuse the old object, so try again once the CRD has been rolled back.
                Err(failure) if target.has_own_crd && failure.is_api(ApiError::breaks_schema) => {
                    after_their_crds.push(entry)
                }
                undone => note_outcome(entry, undone),
            }
        }
        for entry in after_their_crds {
            note_outcome(entry, self.undo_under_old_schema(entry).await);
        }
    }

    /// Undoes a step, retrying on schema errors. The server takes a moment to use a CRD that has changed back.
    async fn undo_under_old_schema(&self, entry: EntryHandle<'_>) -> Result<(), Failure> {
        let mut backoff = Backoff::within(SCHEMA_LAG);
        loop {
            match self.undo(entry).await {
                Err(failure) if failure.is_api(ApiError::breaks_schema) && backoff.pause().await => {}
                undone => return undone,
            }
        }
    }

    async fn undo(&self, entry: EntryHandle<'_>) -> Result<(), Failure> {
        let (step, effect) = (entry.step(), entry.get().effect.clone());
        if project::is_request(&step.target.object) {
            return Err(left_because("a request cannot be taken back. Delete its Project"));
        }
        if !step.target.collection()?.resource.is_readable {
            return Ok(());
        }
        if entry.get().is_unconfirmed {
            return Err(left_because("its state is not known"));
        }
        let before = match &effect {
            Effect::Created(created) if !generated::keys(&created.object).is_empty() => {
                return Err(left_because("its generated values may be in use already"));
            }
            Effect::Created(_)
                if step.target.rules.run.is_some()
                    && !entry.get().latest.as_deref().is_some_and(runs::has_failed) =>
            {
                return Err(left_because("deleting it would cut its run short, or make it run again"));
            }
            Effect::Updated(after) | Effect::Recreated(after) => {
                step.live().map(|before| generated::surviving(before, &after.object))
            }
            _ => None,
        };
        entry.about_to_write();
        let undone = match (effect, &before) {
            (Effect::Created(created), _) => {
                self.take_back(&step.target, &created, Reason::Rollback { created: &created }).await
            }
            (Effect::Updated(after), Some(before)) => self.restore(entry, &step.target, before, &after).await,
            (Effect::Recreated(new), Some(old)) if recreate::can_come_back(&old.object) => {
                self.swap_back(entry, &step, old, &new).await
            }
            (Effect::Recreated(_) | Effect::Lost, _) => Err(left_because("the old object was deleted")),
            (Effect::PutBack | Effect::None | Effect::Unchanged, _) => Ok(()),
            _ => Err(left_because("its earlier state is not known")),
        };
        entry.update(|entry| entry.is_unconfirmed = false);
        undone
    }

    /// Deletes an object that we created, unless somebody else has changed it or put objects into it.
    async fn take_back(
        &self,
        target: &Target,
        created: &Rc<Live>,
        reason: Reason<'_>,
    ) -> Result<(), Failure> {
        let (collection, name) = (target.collection()?, &target.id.name);
        let (mut now, mut retries) = (created.clone(), 1..ATTEMPTS);
        loop {
            let permit =
                deletion_checks::permit(&now, reason, self.deletion).map_err(
                    |objection| match objection {
                        Objection::Guarded(kind) => {
                            left_because(format!("add {kind} to allow_delete to permit that"))
                        }
                        other => left_because(other),
                    },
                )?;
            let record = self.parent.map(|parent| parent.plan.set.parent_id());
            let is_somebodys = |inside: &Live| {
                deletion_checks::is_somebodys(inside) && Some(Id::of(&inside.object)) != record
            };
            if let Some(id) = contents::find_inside(self.sender.cluster(), &now.object, is_somebodys).await? {
                return Err(left_because(Objection::Holds(id)));
            }
            match self.sender.delete(collection, name, &permit).await {
                Err(error) if error.is(409) && retries.next().is_some() => {}
                deleted => return Ok(deleted.map(drop)?),
            }
            match self.sender.cluster().fetch(collection, name).await? {
                Some(changed) if !changed.object.is_terminating() => now = changed,
                _ => return Ok(()),
            }
        }
    }

    async fn swap_back(
        &self,
        entry: EntryHandle<'_>,
        step: &Step,
        old: &Live,
        new: &Rc<Live>,
    ) -> Result<(), Failure> {
        let (target, endpoints) = (&step.target, endpoints::endpoints_of(self.sender, step).await?);
        if let Change::Recreate(recreate) = &step.change
            && let Some(place) = &recreate.backup
        {
            // The old object now has the values that were generated for the new one.
            let saved = Rc::new(Live::with_managers(Value::clone(&old.object), &old.managers()));
            self.backups.save(entry, place, saved, endpoints.as_ref().and_then(Step::live).cloned()).await?;
        }
        self.take_back(target, new, Reason::UndoRecreate { created: new }).await?;
        let put_back = async {
            self.waiter.until_gone(subject(target)?, new.object.uid(), Instant::now()).await?;
            self.backups.put_back(self.sender, entry, old, applier(step)).await
        };
        put_back.await.map_err(|failure| {
            failure.during("it is missing now, since the old one could not be put back")
        })?;
        endpoints::restore_endpoints(self.sender, entry, endpoints).await
    }

    /// Reverses only what our write changed, so that what others have changed since stays.
    async fn restore(
        &self,
        entry: EntryHandle<'_>,
        target: &Target,
        before: &Live,
        after: &Live,
    ) -> Result<(), Failure> {
        let now = match self.sender.cluster().fetch(target.collection()?, &target.id.name).await? {
            None => return Err(left_because("somebody has deleted it in the meantime")),
            Some(now) if now.object.uid() != after.object.uid() => {
                return Err(left_because(Objection::Replaced));
            }
            Some(now) => now,
        };
        let mut last = undo::undo(before, after, &now);
        let interim = interim_manager(applier(&entry.step()), before, after);
        let writer = interim.unwrap_or_else(|| target.manager.clone());
        let reverse = |now: &Live| {
            last = undo::undo(before, after, now);
            Live::with_managers(Value::clone(&last.live.object), &now.managers())
        };
        let restored = self.sender.edit(target, &writer, now, reverse).await?;
        self.sender.assign_fields(target, restored, &last.live).await?;
        entry.warn(
            last.editors
                .iter()
                .map(|editor| format!("what the field manager '{editor}' changed in the meantime stays")),
        );
        match last.overtaken.as_slice() {
            [] => Ok(()),
            fields => Err(left_because(format!(
                "somebody has changed {} in the meantime. The rest was restored",
                fields.join(", ")
            ))),
        }
    }
}
