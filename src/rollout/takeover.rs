//! Edits `managedFields`, so that what leaves a template can leave the cluster. No content changes here.

use std::rc::Rc;

use serde_json::{Value, json};

use super::Rollout;
use super::item::Item;
use super::live::Live;
use super::rules::displaced::{self, Displaced};
use super::rules::ownership;
use super::send::Written;
use crate::cluster::{ApiError, Write};
use crate::manifest::Object;
use crate::manifest::normalize::LAST_APPLIED;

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
            let version = live.object.resource_version();
            operations.push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version}));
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
        if !self.takes_over() {
            return Ok(applied);
        }
        let before = item.live().map(|before| before.managers()).unwrap_or_default();
        let after = applied.managers();
        let former = ownership::former_names(&before, &after, &item.manager);
        if !ownership::is_shared(&applied.object, &after, &item.manager, &former) {
            return Ok(applied);
        }
        // A manager that updates also owns the defaults that the server filled in. Only the server knows which.
        let defaults = match self.replace(item, item.object(), true).await {
            Ok(replaced) => Some(replaced.live),
            Err(_) => self.as_if_new(item).await,
        };
        self.edit_metadata(item, applied, |live| {
            let defaults = defaults.as_ref().map(|defaults| &*defaults.object);
            let released =
                ownership::release(&live.object, live.managers(), &item.manager, &former, defaults);
            let mut operations = vec![set_managers(released)];
            if live.object.annotation(LAST_APPLIED).is_some() {
                let path = format!("/metadata/annotations/{}", LAST_APPLIED.replace('/', "~1"));
                operations.push(json!({"op": "remove", "path": path}));
            }
            operations
        })
        .await
    }

    /// Applies a manifest that fields of others are in the way of. Once those are ours, the apply removes them in
    /// the same write. Nothing if there are none, or they are not ours to take.
    pub(super) async fn displace(
        &self,
        item: &Item,
        live: &Rc<Live>,
        dry_run: bool,
    ) -> Option<Result<Written, ApiError>> {
        let Displaced { paths, patch } = displaced::find(item.object(), &live.object);
        let owners = ownership::others_within(&live.managers(), &item.manager, &paths);
        if paths.is_empty() || !owners.is_empty() && self.apply() != (Write::Apply { force: true }) {
            return None;
        }
        let claim = |live: &Live| {
            vec![set_managers(ownership::claim(
                live.managers(),
                &item.manager,
                item.object().api_version(),
                &paths,
            ))]
        };
        let displace = async {
            let mut written = self.write(item, Write::StrategicPatch, &patch, true).await?;
            if !dry_run {
                self.edit_metadata(item, live.clone(), claim).await?;
                written = self.write(item, self.apply(), item.object(), false).await?;
            }
            let removal = |(path, owner)| {
                format!(
                    "removed {path} of the field manager '{owner}', which ruled out what the template says"
                )
            };
            written.warnings.extend(owners.into_iter().map(removal));
            Ok(written)
        };
        Some(displace.await)
    }
}

/// The server ignores an empty list, and takes one empty entry to mean "none".
pub fn set_managers(entries: Vec<Value>) -> Value {
    let entries = if entries.is_empty() { vec![json!({})] } else { entries };
    json!({"op": "add", "path": "/metadata/managedFields", "value": entries})
}
