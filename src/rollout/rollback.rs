//! The `rollback` option: undoes this task's writes, last first.

use std::collections::HashSet;
use std::rc::Rc;

use futures::TryFutureExt;
use serde_json::{Value, json};

use super::apply_set::ApplySet;
use super::item::Item;
use super::live::Live;
use super::rules::{content, guard};
use super::takeover::set_managers;
use super::write::outlasting_old_schema;
use super::{Rollout, recreate};
use crate::cluster::{ApiError, Write};
use crate::manifest::identity::Id;
use crate::manifest::order::Prerequisite;
use crate::manifest::{Object, hashed};
use crate::report::Action;

/// After this many resources in a row that got no answer, the rest are not tried.
const OUTAGES_IN_A_ROW: usize = 2;

/// What resources that keep their new form rely on.
#[derive(Default)]
struct Needs {
    config: HashSet<Id>,
    prerequisites: HashSet<Prerequisite>,
}

impl Needs {
    fn add(&mut self, object: &Value) {
        self.prerequisites.extend(Prerequisite::needed_by(object));
        self.config.extend(hashed::references(object.clone()));
    }

    fn cover(&self, object: &Value) -> bool {
        self.config.contains(&Id::of(object))
            || Prerequisite::provided_by(object)
                .is_some_and(|provided| self.prerequisites.contains(&provided))
    }
}

fn left_because(why: impl Into<String>) -> ApiError {
    ApiError::local("NotRolledBack", why)
}

/// A StatefulSet that updates in order waits for its unready Pod, even after its template has changed back.
fn may_keep_a_broken_pod(item: &Item) -> bool {
    item.object().is("apps", "StatefulSet")
        && item.outcome.ready == Some(false)
        && item.object()["spec"]["podManagementPolicy"] != "Parallel"
        && (item.live().zip(item.written.as_ref()))
            .is_some_and(|(before, after)| before.object["spec"]["template"] != after["spec"]["template"])
}

impl Rollout<'_> {
    pub(super) async fn roll_back(&self, items: &mut [Item], set: Option<&mut ApplySet>) {
        let (mut needs, mut outages, mut after_their_crds) = (Needs::default(), 0, Vec::new());
        for item in items.iter_mut().rev().filter(|item| item.outcome.changed) {
            let undone = if outages == OUTAGES_IN_A_ROW {
                Err(left_because("the API server does not answer"))
            } else if item.was_created && needs.cover(item.object()) {
                Err(left_because("a resource that was not rolled back needs it"))
            } else {
                let undone = self.undo(item).await;
                outages = if undone.as_ref().is_err_and(ApiError::is_outage) { outages + 1 } else { 0 };
                undone
            };
            let is_stuck = may_keep_a_broken_pod(item);
            if undone.is_err() || is_stuck {
                needs.add(item.object());
            }
            if undone.is_ok() && is_stuck {
                let warning =
                    "Kubernetes does not replace an unready Pod of the failed release. Delete that Pod";
                item.outcome.warn([warning.into()]);
            }
            match undone {
                // The new schema may refuse the old form.
                Err(error) if item.has_own_crd && error.breaks_schema() => after_their_crds.push(item),
                undone => self.note_rollback(item, undone),
            }
        }
        for item in after_their_crds {
            let undone = outlasting_old_schema(true, async || self.undo(item).await).await;
            self.note_rollback(item, undone);
        }
        // While any member may be left, the parent must keep its record. If this fails, it merely records too much.
        if let Some(set) = set.filter(|_| items.iter().all(|item| item.outcome.rolled_back != Some(false))) {
            let _ = set.restore(self).await;
        }
    }

    fn note_rollback(&self, item: &mut Item, undone: Result<(), ApiError>) {
        item.outcome.rolled_back = Some(undone.is_ok());
        match undone {
            Ok(()) => {
                self.reporter.line(Action::RolledBack.name(), &item.outcome.id, "");
                // The resource that failed stays the one to look for.
                if item.outcome.failure.is_none() {
                    item.outcome.settle(Action::RolledBack);
                }
            }
            Err(why) => item.outcome.warn([format!("it was not rolled back: {why}")]),
        }
        self.reporter.record(item.index, &item.outcome);
    }

    async fn undo(&self, item: &Item) -> Result<(), ApiError> {
        let is_stored = item.collection().is_ok_and(|collection| collection.resource.is_readable);
        match (item.live().filter(|_| !item.was_created), &item.written) {
            _ if !is_stored => Ok(()),
            (Some(before), Some(after)) if before.object.uid() == after.uid() => {
                self.restore(item, before, after).await
            }
            (Some(before), Some(after)) if recreate::can_come_back(&before.object) => {
                self.clear_away(item, after).and_then(|()| self.put_back(item, before)).await
            }
            (Some(_), _) if item.outcome.action != Action::Unknown => {
                Err(left_because("the old object was deleted"))
            }
            (None, Some(after)) if item.was_created => {
                if let Some(kind) = guard::forbidden_kind(after, &self.options.allow_delete) {
                    return Err(left_because(format!("add {kind} to allow_delete to permit that")));
                }
                self.delete_object(item, json!({"preconditions": {"uid": after.uid()}})).await.map(drop)
            }
            _ => Err(left_because("its state is not known")),
        }
    }

    /// Reverses only what our write changed, so that what others have changed since stays.
    async fn restore(&self, item: &Item, before: &Live, after: &Value) -> Result<(), ApiError> {
        self.about_to_write(item);
        let restored = self
            .write(item, Write::MergePatch, &content::patch_between(after, &before.object), false)
            .await?;
        self.restore_managers(item, restored.live, before).await
    }

    /// Gives the fields back to those who owned them `before`.
    pub(super) async fn restore_managers(
        &self,
        item: &Item,
        live: Rc<Live>,
        before: &Live,
    ) -> Result<(), ApiError> {
        let is_status = |entry: &Value| entry["subresource"] == "status";
        let managers = |now: &Live| {
            let earlier = before.managers().into_iter().filter(|entry| !is_status(entry));
            vec![set_managers(earlier.chain(now.managers().into_iter().filter(is_status)).collect())]
        };
        self.edit_metadata(item, live, managers).await.map(drop)
    }
}
