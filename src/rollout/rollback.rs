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
use super::{Rollout, recreate};
use crate::cluster::{ApiError, Write};
use crate::manifest::{Object, hashed};
use crate::report::Action;

impl Rollout<'_> {
    pub(super) async fn roll_back(&self, items: &mut [Item], set: Option<&mut ApplySet>) {
        // Kind, namespace and name of the config that resources which keep their new form refer to.
        let mut still_needed = HashSet::new();
        for item in items.iter_mut().rev().filter(|item| item.outcome.changed) {
            let namespace = item.object().namespace().to_owned();
            let undone = if item.was_created
                && still_needed.contains(&[item.object().kind(), &namespace, item.name()].map(str::to_owned))
            {
                Err("a resource that was not rolled back refers to it".into())
            } else {
                self.undo(item).await
            };
            if undone.is_err() {
                hashed::each_reference(&mut item.document.object, &mut |kind, name| {
                    still_needed.insert([kind, &namespace, name].map(str::to_owned));
                });
            }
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
        // While any member may be left, the parent must keep its record. If this fails, it merely records too much.
        if let Some(set) = set.filter(|_| items.iter().all(|item| item.outcome.rolled_back != Some(false))) {
            let _ = set.restore(self).await;
        }
    }

    async fn undo(&self, item: &Item) -> Result<(), String> {
        let is_stored = item.collection().is_ok_and(|collection| collection.resource.is_readable);
        let undone = match (item.live().filter(|_| !item.was_created), &item.written) {
            _ if !is_stored => Ok(()),
            (Some(before), Some(after)) if before.object.uid() == after.uid() => {
                self.restore(item, before, after).await
            }
            (Some(before), Some(after)) if recreate::can_come_back(&before.object) => {
                self.clear_away(item, after).and_then(|()| self.put_back(item, before)).await
            }
            (Some(_), _) if item.outcome.action != Action::Unknown => {
                return Err("the old object was deleted".into());
            }
            (None, Some(after)) if item.was_created => {
                if let Some(kind) = guard::forbidden_kind(after, &self.options.allow_delete) {
                    return Err(format!("add {kind} to allow_delete to permit that"));
                }
                self.delete_object(item, json!({"preconditions": {"uid": after.uid()}})).await.map(drop)
            }
            _ => return Err("its state is not known".into()),
        };
        undone.map_err(|error| error.message)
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
