//! The `recreate` option: deletes and creates a resource whose immutable field changed.

use std::rc::Rc;
use std::time::Instant;

use serde_json::json;

use super::Rollout;
use super::item::{Item, Presence};
use super::live::Live;
use super::rules::{content, guard};
use super::send::Written;
use crate::cluster::ApiError;
use crate::manifest::{Object, identity};
use crate::report::Action;
use crate::request::State;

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
        let remedy = if !self.options.recreate || self.options.state == State::Patched {
            Some("Set recreate: true to delete and create it".to_owned())
        } else {
            (is_guarded && !guard::is_named(id, &self.options.allow_delete)).then(|| {
                format!("Recreating it may lose data: add {} to allow_delete to permit that", id.kind)
            })
        };
        if let Some(remedy) = remedy {
            let fields = self.immutable_fields(item, live, &refusal);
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
        // Its Pods and volumes stay for the new StatefulSet to adopt.
        let policy = if live.object.is("apps", "StatefulSet") { "Orphan" } else { "Background" };
        let options = json!({"propagationPolicy": policy, "preconditions": {"uid": live.object.uid()}});
        if dry_run {
            self.cluster.delete(item.collection()?, item.name(), options, true).await?;
            let mut predicted = (*self
                .as_if_new(item)
                .await
                .map_or_else(|| live.object.clone(), |fresh| fresh.object.clone()))
            .clone();
            content::merge(&mut predicted, item.object());
            return Ok(Written {
                live: Rc::new(Live::new(predicted)),
                action: Action::Replaced,
                was_applied: false,
                warnings: Vec::new(),
            });
        }
        self.delete_object(item, options).await?;
        item.outcome.changed = true;
        let after_deletion = |error: ApiError| ApiError {
            message: format!("it was deleted, but could not be created again: {}", error.message),
            ..error
        };
        self.until_gone(item, live.object.uid(), Instant::now()).await.map_err(after_deletion)?;
        item.presence = Presence::Absent;
        let created = self.send(item, false).await;
        item.presence = Presence::Present(live.clone());
        Ok(Written { action: Action::Replaced, was_applied: false, ..created.map_err(after_deletion)? })
    }

    /// For some kinds the server blames `spec` as a whole.
    fn immutable_fields(&self, item: &Item, live: &Live, refusal: &ApiError) -> Vec<String> {
        const MUTABLE: [&str; 8] = [
            "replicas",
            "ordinals",
            "template",
            "updateStrategy",
            "revisionHistoryLimit",
            "persistentVolumeClaimRetentionPolicy",
            "minReadySeconds",
            "activeDeadlineSeconds",
        ];
        let mut fields = Vec::new();
        for (field, _) in &refusal.causes {
            let declared =
                item.object()["spec"].as_object().into_iter().flatten().filter(|_| field == "spec");
            let differing = declared.filter(|(key, value)| {
                !MUTABLE.contains(&key.as_str()) && !content::is_within(value, &live.object["spec"][key])
            });
            let differing: Vec<String> = differing.map(|(key, _)| format!("spec.{key}")).collect();
            fields.extend(if differing.is_empty() { vec![field.clone()] } else { differing });
        }
        fields.dedup();
        fields
    }
}

/// A Service's own address and ports are taken until it is deleted.
fn holds_what_is_allocated(live: &Live, error: &ApiError) -> bool {
    let spec = &live.object["spec"];
    let ports = spec.items("/ports").iter().map(|port| port["nodePort"].to_string());
    let held: Vec<String> = ports.chain(spec.items("/clusterIPs").iter().map(ToString::to_string)).collect();
    let is_own = |complaint: &str| {
        complaint.contains("already allocated")
            && held.iter().any(|value| complaint.contains(value.trim_matches('"')))
    };
    !error.causes.is_empty() && error.causes.iter().all(|(_, complaint)| is_own(complaint))
}
