//! The `recreate` option: deletes and creates a resource whose immutable field changed.

use std::rc::Rc;
use std::time::Instant;

use futures::TryFutureExt;
use serde_json::{Value, json};

use super::Rollout;
use super::item::{Item, Presence};
use super::live::Live;
use super::rules::{content, dependence, guard, immutable, ownership};
use super::send::Written;
use crate::cluster::{ApiError, Write};
use crate::manifest::{Object, identity, normalize};
use crate::report::Action;
use crate::request::State;

fn deletion_options(object: &Value) -> Value {
    // Its Pods and volumes stay for the new StatefulSet to adopt.
    let policy = if object.is("apps", "StatefulSet") { "Orphan" } else { "Background" };
    json!({"propagationPolicy": policy, "preconditions": {"uid": object.uid()}})
}

/// A Job or Pod would run again, and what is guarded would come back without its data.
pub fn can_come_back(object: &Value) -> bool {
    identity::is_built_in(object.group())
        && !guard::is_guarded(&identity::Id::of(object))
        && !matches!(object.kind(), "Job" | "Pod")
}

impl Rollout<'_> {
    pub(super) async fn recreate(
        &self,
        item: &mut Item,
        live: &Rc<Live>,
        refusal: ApiError,
        dry_run: bool,
    ) -> Result<Written, ApiError> {
        let id = &item.outcome.id;
        let is_guarded = guard::is_guarded(id) || !identity::is_built_in(&id.group);
        let remedy = if is_guarded && !guard::is_named(id, &self.options.allow_delete) {
            Some(format!(
                "Recreating it may lose data, so that takes recreate: true, and {} in allow_delete",
                id.kind
            ))
        } else if !self.options.recreate || self.options.state == State::Patched {
            Some("Set recreate: true to delete and create it".to_owned())
        } else {
            None
        };
        if let Some(remedy) = remedy {
            let owned = ownership::applied_by(&live.managers(), &item.manager);
            let fields = immutable::fields(&refusal, item.object(), &live.object, &owned);
            let causes = fields.iter().map(|field| (field.clone(), "immutable".to_owned())).collect();
            return Err(ApiError {
                message: format!("{}: the field is immutable. {remedy}", fields.join(", ")),
                causes,
                ..refusal
            });
        }

        // Validation and admission come before the check for the name, so "already exists" means yes.
        match self.create(item, true).await {
            Err(error) if error.reason != "AlreadyExists" && !holds_what_is_allocated(live, &error) => {
                return Err(error);
            }
            _ => {}
        }
        let old_labels = &live.object["spec"]["template"]["metadata"]["labels"];
        if live.object.is("apps", "StatefulSet")
            && !content::is_within(&item.object()["spec"]["selector"]["matchLabels"], old_labels)
        {
            let warning = "its new selector does not match its old Pods. Delete those, to free their names";
            item.outcome.warn([warning.into()]);
        }
        if dry_run {
            self.cluster
                .delete(item.collection()?, item.name(), deletion_options(&live.object), true)
                .await?;
            let mut predicted = Value::clone(&self.as_if_new(item).await.as_ref().unwrap_or(live).object);
            content::merge(&mut predicted, item.object());
            let live = Rc::new(Live::new(predicted));
            return Ok(Written { live, action: Action::Replaced, was_applied: false, warnings: Vec::new() });
        }
        self.delete_object(item, deletion_options(&live.object)).await?;
        item.outcome.changed = true;
        item.presence = Presence::Absent;
        let created = self
            .until_gone(item, live.object.uid(), Instant::now())
            .and_then(|()| self.send(item, false))
            .await;
        item.presence = Presence::Present(live.clone());
        let error = match created {
            Ok(created) => return Ok(Written { action: Action::Replaced, was_applied: false, ..created }),
            Err(error) => error,
        };
        // A dry run does not see everything, such as an address that is taken.
        let is_back =
            error.code.is_some() && can_come_back(&live.object) && self.put_back(item, live).await.is_ok();
        let so = if is_back { ", so the old one was created again" } else { "" };
        Err(ApiError {
            message: format!("it was deleted, but the new one could not be created{so}: {}", error.message),
            ..error
        })
    }

    /// Deletes an object that is to be replaced, and waits until its name is free.
    pub(super) async fn clear_away(&self, item: &Item, object: &Value) -> Result<(), ApiError> {
        self.delete_object(item, deletion_options(object)).await?;
        self.until_gone(item, object.uid(), Instant::now()).await
    }

    /// Creates an object again as it was before we deleted it.
    pub(super) async fn put_back(&self, item: &Item, before: &Live) -> Result<(), ApiError> {
        let mut object = Value::clone(&before.object);
        normalize::drop_bookkeeping(&mut object);
        let created = self.write(item, Write::Create, &object, false).await?;
        self.restore_managers(item, created.live, before).await
    }
}

/// A Service's own address and ports are taken until it is deleted.
fn holds_what_is_allocated(live: &Live, error: &ApiError) -> bool {
    !error.causes.is_empty()
        && error.causes.iter().all(|(_, complaint)| dependence::is_held_by(&live.object, complaint))
}
