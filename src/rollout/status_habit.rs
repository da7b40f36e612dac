//! Whether a custom resource without a status is going to get one.
//!
//! It looks ready, but its controller may simply not have seen it yet.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::Rollout;
use super::follow::Seen;
use super::item::Item;
use super::rules::readiness::has_no_status;
use crate::cluster::{ApiError, Collection, ResourceType};
use crate::manifest::Object;

const GRACE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub enum StatusHabit {
    /// Its CRD declares conditions or `observedGeneration`.
    Always,
    /// Its CRD has no room for a status.
    Never,
    Unknown,
    /// Another object of the kind has shown none in time, so no more time is spent.
    Silent,
}

fn crd_name(resource: &ResourceType) -> String {
    format!("{}.{}", resource.plural, resource.group())
}

fn habit_in(crd: &Value, resource: &ResourceType) -> StatusHabit {
    let is_in_use = |version: &&Value| resource.api_version.rsplit('/').next() == version["name"].as_str();
    let Some(version) = crd.items("/spec/versions").iter().find(is_in_use) else {
        return StatusHabit::Unknown;
    };
    let schema = &version["schema"]["openAPIV3Schema"];
    let status = &schema["properties"]["status"];
    if ["conditions", "observedGeneration"].iter().any(|field| status["properties"][field].is_object()) {
        StatusHabit::Always
    } else if status.is_null() && schema["x-kubernetes-preserve-unknown-fields"] != true {
        StatusHabit::Never
    } else {
        StatusHabit::Unknown
    }
}

impl Rollout<'_> {
    pub(super) async fn status_habit(&self, resource: &ResourceType) -> StatusHabit {
        let name = crd_name(resource);
        if let Some(habit) = self.status_habits.borrow().get(&name) {
            return *habit;
        }
        let crds = ResourceType::known(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "customresourcedefinitions",
            false,
        );
        let crd = self.cluster.get(Collection { resource: &crds, namespace: "" }, &name).await.ok().flatten();
        let habit = crd.map_or(StatusHabit::Unknown, |crd| habit_in(&crd.body, resource));
        *self.status_habits.borrow_mut().entry(name).or_insert(habit)
    }

    /// Gives an object that was just written a moment to show a status.
    pub(super) async fn shows_status_soon(
        &self,
        item: &Item,
        seen: &mut Seen,
        deadline: Instant,
    ) -> Result<bool, ApiError> {
        let is_over = |seen: &Seen| !seen.as_deref().is_some_and(has_no_status);
        if item.outcome.changed {
            self.reporter.line("waiting", &item.outcome.id, "no status yet");
            self.follow(item, seen, deadline.min(Instant::now() + GRACE), is_over).await?;
            if !is_over(seen) {
                self.status_habits
                    .borrow_mut()
                    .insert(crd_name(item.collection()?.resource), StatusHabit::Silent);
            }
        }
        Ok(is_over(seen))
    }
}
