//! Edits `managedFields`, so that what leaves a template can leave the cluster. No content changes here.

use std::rc::Rc;

use serde_json::{Value, json};

use super::Rollout;
use super::item::Item;
use super::live::Live;
use super::rules::ownership;
use super::send::Written;
use crate::cluster::{ApiError, Write};
use crate::manifest::normalize::LAST_APPLIED;
use crate::manifest::{self, Object};

impl Rollout<'_> {
    /// A user who names the field manager gets plain server-side apply.
    pub(super) fn takes_over(&self) -> bool {
        self.options.server_side_apply.as_ref().is_none_or(|settings| settings.field_manager.is_none())
    }

    /// Sends the JSON patch that `edit` makes for the object, again with a fresh read while others write to it.
    pub(super) async fn edit_metadata(
        &self,
        item: &Item,
        mut live: Rc<Live>,
        edit: impl Fn(&Live) -> Vec<Value>,
    ) -> Result<Rc<Live>, ApiError> {
        let mut retries = 0..8;
        loop {
            let mut operations = edit(&live);
            operations.push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": live.object.resource_version()}));
            match self.write(item, Write::JsonPatch, &operations.into(), false).await {
                Err(error) if error.is(409) && retries.next().is_some() => {
                    live = Rc::new(self.fetch(item.collection()?, item.name()).await?.ok_or(error)?);
                }
                written => return written.map(|written| written.live),
            }
        }
    }

    /// After an apply, makes the declared fields ours alone.
    pub(super) async fn take_over(&self, item: &Item, applied: Rc<Live>) -> Result<Rc<Live>, ApiError> {
        let is_first = item
            .live()
            .is_some_and(|before| ownership::applied_by(&before.managers(), &item.manager).is_empty());
        if !self.takes_over()
            || !ownership::is_shared(&applied.object, &applied.managers(), &item.manager, is_first)
        {
            return Ok(applied);
        }
        // A manager that updates also owns the defaults that the server filled in. Only the server knows which.
        let defaults = match self.replace(item, item.object(), true).await {
            Ok(replaced) => Some(replaced.live),
            Err(_) => self.as_if_new(item).await,
        };
        self.edit_metadata(item, applied, |live| {
            let defaults = defaults.as_ref().map(|defaults| &*defaults.object);
            let mut operations = vec![set_managers(ownership::release(&live.object, live.managers(), &item.manager, is_first, defaults))];
            if live.object.annotation(LAST_APPLIED).is_some() {
                operations.push(json!({"op": "remove", "path": format!("/metadata/annotations/{}", LAST_APPLIED.replace('/', "~1"))}));
            }
            operations
        })
        .await
    }

    /// The server filled in `rollingUpdate`, so nobody's apply can remove it, and other strategies forbid it.
    /// Once it is ours, the apply removes it in the same write that changes the strategy.
    pub(super) async fn switch_strategy(
        &self,
        item: &Item,
        live: &Rc<Live>,
        strategy: &str,
        dry_run: bool,
    ) -> Result<Written, ApiError> {
        let mut patch = item.object().clone();
        manifest::set(&mut patch, &["spec", strategy, "rollingUpdate"], Value::Null);
        let predicted = self.write(item, Write::StrategicPatch, &patch, true).await?;
        if dry_run {
            return Ok(predicted);
        }
        let path = ["f:spec".to_owned(), format!("f:{strategy}"), "f:rollingUpdate".to_owned()];
        let claim = |live: &Live| {
            vec![set_managers(ownership::claim(
                live.managers(),
                &item.manager,
                item.object().api_version(),
                &path,
            ))]
        };
        self.edit_metadata(item, live.clone(), claim).await?;
        self.write(item, self.apply(), item.object(), false).await
    }
}

/// The server ignores an empty list, and takes one empty entry to mean "none".
pub fn set_managers(entries: Vec<Value>) -> Value {
    json!({"op": "add", "path": "/metadata/managedFields", "value": if entries.is_empty() { vec![json!({})] } else { entries }})
}
