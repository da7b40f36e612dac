//! Sends one resource, or its dry run, by the task's method.

use std::borrow::Cow;
use std::rc::Rc;

use serde_json::Value;

use super::Rollout;
use super::item::{Item, Presence};
use super::live::Live;
use super::rules::{content, immutable, ownership, unchanged};
use crate::cluster::{ApiError, Fate, Reply, Write, WriteOptions};
use crate::manifest::{self, Object, identity, normalize};
use crate::report::Action;
use crate::request::{MergeType, Method};

pub struct Written {
    pub live: Rc<Live>,
    /// `Created`, `Replaced` or `Configured`. The last says only that the object existed.
    pub action: Action,
    pub was_applied: bool,
    pub warnings: Vec<String>,
}

impl Rollout<'_> {
    /// Like [`Self::send`], with the remedies for refusals that are no fault of the manifest.
    pub(super) async fn converge(&self, item: &mut Item, dry_run: bool) -> Result<Written, ApiError> {
        let mut refusal = loop {
            let refusal = match self.send(item, dry_run).await {
                Ok(written) => return Ok(written),
                Err(error) if error.fate > Fate::NotDone => match self.learn_fate(item, error).await {
                    Err(error) if error.fate == Fate::NotDone => error,
                    learnt => return learnt,
                },
                Err(error) => error,
            };
            // Someone, perhaps another fork, has created it since we looked.
            if refusal.reason == "AlreadyExists"
                && matches!(item.presence, Presence::Absent)
                && let Ok(Some(live)) = self.fetch(item.collection()?, item.name()).await
            {
                item.outcome.before = Some(live.object.clone());
                item.presence = Presence::Present(Rc::new(live));
                continue;
            }
            let fields: Vec<&str> = refusal.causes.iter().map(|(field, _)| field.as_str()).collect();
            if self.request.method == Method::Patch
                && item.live().is_some()
                && fields.contains(&"spec.strategy.rollingUpdate")
                && item.object().is("apps", "Deployment")
                && item.object().pointer("/spec/strategy/rollingUpdate").is_none()
            {
                // The server filled it in, and refuses it beside `type: Recreate`.
                manifest::set(&mut item.document.object, &["spec", "strategy", "rollingUpdate"], Value::Null);
                continue;
            }
            let may_be_nulls = refusal.is(422) && self.request.method == Method::Apply;
            if !may_be_nulls || !normalize::drop_nulls_at(&mut item.document.object, "", &fields) {
                break refusal;
            }
        };
        let Some(live) = item.live().cloned() else { return Err(refusal) };
        if self.request.method == Method::Apply
            && refusal.is(422)
            && identity::is_built_in(item.object().group())
            && let Some(displaced) = self.displace(item, &live, dry_run).await
        {
            match displaced {
                Ok(written) => return Ok(written),
                Err(error) => refusal = error,
            }
        }
        if refusal.lacks_right("patch") {
            return self.confirm_without_patching(item, &live).await.ok_or(refusal);
        }
        if immutable::is_sole_complaint(&refusal) {
            return self.recreate(item, &live, refusal, dry_run).await;
        }
        Err(refusal)
    }

    pub(super) async fn request(
        &self,
        item: &Item,
        how: Write,
        body: &Value,
        dry_run: bool,
    ) -> Result<Reply, ApiError> {
        let validation = match &self.options.validate {
            Some(validate) if !validate.strict => "Ignore",
            Some(validate) if validate.fail_on_error == Some(false) => "Warn",
            _ => "Strict",
        };
        let name = if how == Write::Create { body.name() } else { item.name() };
        self.cluster
            .write(
                item.collection()?,
                name,
                how,
                body,
                WriteOptions { manager: &item.manager, dry_run, validation },
            )
            .await
    }

    pub(super) async fn write(
        &self,
        item: &Item,
        how: Write,
        body: &Value,
        dry_run: bool,
    ) -> Result<Written, ApiError> {
        let reply = self.request(item, how, body, dry_run).await?;
        let is_new =
            reply.code == 201 || how == Write::Create || reply.follows_lost_answer && item.live().is_none();
        Ok(Written {
            live: Rc::new(self.received(reply.body)),
            action: if is_new { Action::Created } else { Action::Configured },
            was_applied: matches!(how, Write::Apply { .. }),
            warnings: reply.warnings,
        })
    }

    pub(super) fn apply(&self) -> Write {
        Write::Apply {
            force: self.options.server_side_apply.as_ref().is_none_or(|settings| settings.force_conflicts),
        }
    }

    pub(super) async fn send(&self, item: &Item, dry_run: bool) -> Result<Written, ApiError> {
        let is_addressable = !item.name().is_empty() && item.collection()?.resource.is_readable;
        let applied = match (&item.presence, self.request.method) {
            // Without seeing the object, only a creation has a result that we can vouch for.
            (Presence::Hidden(forbidden), _) => {
                return self.create(item, dry_run).await.map_err(|error| match error.code {
                    Some(409) => ApiError { fate: error.fate, ..forbidden.clone() },
                    _ if error.lacks_right("create") => ApiError {
                        message: format!("{error}. Whether it exists is not known: {forbidden}"),
                        ..error
                    },
                    _ => error,
                });
            }
            (_, Method::Apply) if is_addressable => {
                self.write(item, self.apply(), item.object(), dry_run).await
            }
            (Presence::Absent, _) => return self.create(item, dry_run).await,
            (_, Method::Replace) => return self.replace(item, item.object(), dry_run).await,
            _ => return self.patch(item, item.object(), dry_run).await,
        };
        // Server-side apply refuses unknown fields whatever it is told.
        let is_lenient = self
            .options
            .validate
            .as_ref()
            .is_some_and(|validate| !validate.strict || validate.fail_on_error == Some(false));
        match (applied, item.live()) {
            (Err(error), None) if error.lacks_right("patch") || is_lenient && error.has_unknown_field() => {
                self.create(item, dry_run).await
            }
            (Err(error), Some(_)) if is_lenient && error.has_unknown_field() => {
                self.patch(item, item.object(), dry_run).await
            }
            (applied, _) => applied,
        }
    }

    pub(super) async fn create(&self, item: &Item, dry_run: bool) -> Result<Written, ApiError> {
        let mut body = item.object().clone();
        manifest::remove(&mut body, "/metadata", "resourceVersion");
        self.write(item, Write::Create, &body, dry_run).await
    }

    pub(super) async fn replace(
        &self,
        item: &Item,
        object: &Value,
        dry_run: bool,
    ) -> Result<Written, ApiError> {
        let mut body = Cow::Borrowed(object);
        let mut version = item.live().map(|live| live.object.resource_version().to_owned());
        // Custom resources cannot be replaced without a version, so follow it while it moves.
        for _ in 0..5 {
            let Some(current) = version.filter(|_| object.resource_version().is_empty()) else { break };
            manifest::set(body.to_mut(), &["metadata", "resourceVersion"], current);
            match self.write(item, Write::Replace, &body, dry_run).await {
                Err(error) if error.is(409) => {}
                written => return written,
            }
            version = self
                .fetch(item.collection()?, item.name())
                .await?
                .map(|live| live.object.resource_version().to_owned());
        }
        self.write(item, Write::Replace, &body, dry_run).await
    }

    async fn patch(&self, item: &Item, body: &Value, dry_run: bool) -> Result<Written, ApiError> {
        let chosen = self.options.merge_type.as_deref().filter(|types| !types.is_empty());
        let mut first_refusal: Option<ApiError> = None;
        for merge_type in chosen.unwrap_or(&[MergeType::StrategicMerge, MergeType::Merge]) {
            let how = if *merge_type == MergeType::Merge { Write::MergePatch } else { Write::StrategicPatch };
            match self.write(item, how, body, dry_run).await {
                Err(error)
                    if error.fate == Fate::NotDone && matches!(error.code, Some(400 | 415 | 422 | 500)) =>
                {
                    first_refusal = first_refusal.filter(|first| !first.is(415)).or(Some(error));
                }
                written => return written,
            }
        }
        Err(first_refusal.unwrap_or_else(|| ApiError::local("BadRequest", "merge_type is empty")))
    }

    /// After a write whose answer was lost, looks whether it happened.
    async fn learn_fate(&self, item: &Item, error: ApiError) -> Result<Written, ApiError> {
        let Some(now) = self.look_again(item.collection()?, item.name()).await else { return Err(error) };
        let is_untouched = match (item.live(), &now) {
            (Some(before), Some(now)) => content::is_same(&before.object, &now.object, item.object()),
            (before, now) => before.is_none() && now.is_none(),
        };
        match now {
            _ if is_untouched && error.fate == Fate::Unheard => {
                Err(ApiError { fate: Fate::NotDone, ..error })
            }
            Some(now) if !is_untouched => {
                let managers = now.managers();
                let was_applied = unchanged::is_proven(item.object(), &now.object, &managers, &item.manager);
                let was_created =
                    item.live().is_none() && managers.iter().any(|entry| entry["manager"] == *item.manager);
                let action = if item.live().is_none() { Action::Created } else { Action::Configured };
                (was_applied || was_created)
                    .then(|| Written { live: Rc::new(now), action, was_applied, warnings: Vec::new() })
                    .ok_or(error)
            }
            _ => Err(error),
        }
    }

    /// A user who may only create can still learn that the object is as the manifest would create it.
    async fn confirm_without_patching(&self, item: &Item, live: &Rc<Live>) -> Option<Written> {
        let fresh = self.as_if_new(item).await?;
        let mut fields = ownership::owned_by(&fresh.managers(), &item.manager);
        fields.extend(ownership::owned_by(&live.managers(), &item.manager));
        let is_same = content::agree_on(&fields, &fresh.object, &live.object);
        is_same.then(|| Written {
            live: live.clone(),
            action: Action::Configured,
            was_applied: false,
            warnings: Vec::new(),
        })
    }

    /// The object with the server's defaults, from a dry run that creates it under another name.
    pub(super) async fn as_if_new(&self, item: &Item) -> Option<Rc<Live>> {
        let mut body = item.object().clone();
        let stem: String = item.name().chars().take(40).collect();
        let stand_in = format!("{}-dry-run", stem.trim_end_matches(['-', '.']));
        manifest::set(&mut body, &["metadata", "name"], stand_in.as_str());
        manifest::remove(&mut body, "/metadata", "resourceVersion");
        let live = self.write(item, Write::Create, &body, true).await.ok()?.live;
        // The server copies a Job's name into its labels.
        let text = live
            .object
            .to_string()
            .replace(&Value::from(stand_in).to_string(), &Value::from(item.name()).to_string());
        let mut object = manifest::from_json(text.as_bytes()).ok()?;
        manifest::set(&mut object, &["metadata", "managedFields"], live.managers());
        Some(Rc::new(Live::new(object)))
    }
}
