//! The `rollback` option: undoes this task's writes, last first.

use serde_json::{Value, json};

use super::Rollout;
use super::apply_set::ApplySet;
use super::item::Item;
use super::live::Live;
use super::rules::{content, guard};
use super::takeover::set_managers;
use crate::cluster::Write;
use crate::manifest::Object;
use crate::report::Action;

impl Rollout<'_> {
    pub(super) async fn roll_back(&self, items: &mut [Item], set: Option<&mut ApplySet>) {
        for item in items.iter_mut().rev().filter(|item| item.outcome.changed) {
            let undone = self.undo(item).await;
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
        let id = &item.outcome.id;
        let Some(after) = &item.written else { return Err("its state is not known".into()) };
        match (item.live().filter(|_| item.outcome.before.is_some()), item.collection()) {
            (_, Ok(collection)) if !collection.resource.is_readable => Ok(()),
            (Some(before), _) if before.object.uid() != after.uid() => {
                Err("it was recreated, and the old object is gone".into())
            }
            (Some(before), _) => self.restore(item, before, after).await.map_err(|error| error.message),
            (None, _) if !item.was_created => Err("its earlier state is not known".into()),
            (None, _) if guard::forbids(id, &self.options.allow_delete) => {
                Err(format!("add {} to allow_delete to permit that", id.kind))
            }
            (None, _) => self
                .delete_object(item, json!({"preconditions": {"uid": after.uid()}}))
                .await
                .map(drop)
                .map_err(|error| error.message),
        }
    }

    /// Reverses only what our write changed, so that what others have changed since stays.
    async fn restore(
        &self,
        item: &Item,
        before: &Live,
        after: &Value,
    ) -> Result<(), crate::cluster::ApiError> {
        self.about_to_write(item);
        let restored = self
            .write(item, Write::MergePatch, &content::patch_between(after, &before.object), false)
            .await?;
        let is_status = |entry: &Value| entry["subresource"] == "status";
        let managers = |now: &Live| {
            let earlier = before.managers().into_iter().filter(|entry| !is_status(entry));
            vec![set_managers(earlier.chain(now.managers().into_iter().filter(is_status)).collect())]
        };
        self.edit_metadata(item, restored.live, managers).await.map(drop)
    }
}
