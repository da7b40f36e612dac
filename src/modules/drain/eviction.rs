//! Removes one Pod from its node, and waits until it is gone.

use std::time::{Duration, Instant};

use cluster::object::{Id, Object};
use cluster::{ApiError, Cluster, Preconditions, ResourceType, Writer};
use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::DeleteOptions;
use crate::engine::failure::Failure;
use crate::engine::manifest::rules::Rules;
use crate::engine::report::{Action, Progress, Topic};
use crate::engine::wait::{Subject, Waiter};

pub struct Evictor<'a> {
    pub cluster: &'a Cluster<'a>,
    pub writer: Option<&'a Writer<'a>>,
    pub options: &'a DeleteOptions,
    pub waiter: Waiter<'a>,
    pub progress: Progress<'a>,
    pub start: Instant,
    pub requests: Semaphore,
}

impl Evictor<'_> {
    /// Returns whether this task has removed the Pod, and whether all went well.
    pub async fn remove(&self, pod: &Value) -> (bool, Result<(), Failure>) {
        let (id, pods) = (Id::of(pod), ResourceType::of::<Pod>());
        let is_removed = match self.ask_until_allowed(pod, &id).await {
            Ok(is_removed) => is_removed,
            Err(error) => {
                return (false, Err(Failure::from(error).during(&format!("{id} cannot be evicted"))));
            }
        };
        if is_removed {
            self.progress.line(Topic::Action(Action::Deleted), &id, "", "");
        }
        if self.options.wait_timeout.is_none() || self.writer.is_none() {
            return (is_removed, Ok(()));
        }
        let subject = Subject { id: &id, collection: pods.within(&id.namespace), rules: &Rules::default() };
        let gone = self.waiter.until_gone(subject, pod.uid(), self.start).await;
        (is_removed, gone.map_err(|failure| failure.during(&format!("{id} is not gone"))))
    }

    async fn ask_until_allowed(&self, pod: &Value, id: &Id) -> Result<bool, ApiError> {
        let (deadline, mut told) = (self.start + self.options.patience(), String::new());
        while !pod.is_terminating() {
            let error = match self.ask(pod).await {
                Ok(()) => return Ok(true),
                // It is gone, or another Pod has its name.
                Err(error) if error.is_not_found() || error.is(409) && error.message.contains("UID") => break,
                Err(error) => error,
            };
            let left = deadline.saturating_duration_since(Instant::now());
            if !(error.is_outage() || error.is(409)) || left.is_zero() {
                return Err(error);
            }
            if error.message != told {
                self.progress.waiting(id, &error.message, &[]);
                told = error.message;
            }
            // A dry run cannot make room in a budget, as the real drain may.
            if self.writer.is_none() {
                return Ok(true);
            }
            tokio::time::sleep(left.min(Duration::from_secs(self.options.wait_sleep.max(1)))).await;
        }
        Ok(false)
    }

    async fn ask(&self, pod: &Value) -> Result<(), ApiError> {
        let _turn = self.requests.acquire().await;
        let options = cluster::DeleteOptions {
            // To the server, 0 means to forget the Pod while it still runs. To kubernetes.core, it means "not set".
            grace_period_seconds: self.options.terminate_grace_period.filter(|seconds| *seconds > 0),
            preconditions: Some(Preconditions { uid: Some(pod.uid().into()), resource_version: None }),
            ..Default::default()
        };
        let (namespace, name, pods) = (pod.namespace(), pod.name(), ResourceType::of::<Pod>());
        match (self.writer, self.options.disable_eviction) {
            (Some(writer), false) => writer.evict(namespace, name, &options).await,
            (Some(writer), true) => writer.delete(pods.within(namespace), name, &options).await.map(drop),
            (None, false) => self.cluster.dry_run_evict(namespace, name, &options).await,
            (None, true) => self.cluster.dry_run_delete(pods.within(namespace), name, &options).await,
        }
    }
}
