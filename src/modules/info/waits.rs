//! The wait of `k8s_info`: first until some object matches, and then for each match in turn.

use std::rc::Rc;
use std::time::{Duration, Instant};

use cluster::ResourceType;
use cluster::object::{Id, Object};
use serde_json::Value;

use super::query::{Findings, Reading};
use crate::engine::failure::{Code, Failure};
use crate::engine::manifest::rules::Rules;
use crate::engine::wait;
use crate::engine::wait::{Search, Subject, WaitContext, Waiter};

/// A match is read again if it was found longer ago than this, for example before the wait for another match.
const FRESH_FOR: Duration = Duration::from_millis(500);
/// The kinds whose readiness kubernetes.core checks with `wait` alone. Any other kind only has to exist.
const KINDS_WITH_A_RULE: [&str; 5] = ["Deployment", "DaemonSet", "StatefulSet", "Pod", "ClusterOperator"];

fn needs_readiness(waiting: &wait::Options, kind: &str) -> bool {
    KINDS_WITH_A_RULE.contains(&kind) || waiting.condition().is_some() || waiting.has_expression()
}

impl Reading<'_> {
    pub(super) async fn wait(
        &self,
        search: &Search<'_>,
        resource: &ResourceType,
        findings: &mut Findings,
    ) -> Result<(), Failure> {
        let waiting = &self.query.waiting;
        let progress = |id: &_, detail: &str, causes: &_| self.context.progress().waiting(id, detail, causes);
        let waiter = Waiter::new(self.cluster, waiting, &progress);
        let deadline = Instant::now() + Duration::from_secs(waiting.wait_timeout);
        let mut found = waiter.until_found(search, deadline).await?;
        if found.is_empty() {
            let problem = format!("no {} matched within {} s", resource.kind, waiting.wait_timeout);
            return self.find_nothing(Failure::new(Code::Timeout, problem));
        }
        if !needs_readiness(waiting, &resource.kind) {
            findings.objects = found;
            return Ok(());
        }
        loop {
            self.wait_for_each(&waiter, resource, found, findings).await?;
            if !findings.objects.is_empty() {
                return Ok(());
            }
            // Every match was deleted during the wait. Search again, since a replacement may appear.
            if Instant::now() >= deadline {
                return Err(Failure::new(
                    Code::NotFound,
                    format!("each {} that matched was deleted", resource.kind),
                ));
            }
            tokio::time::sleep(FRESH_FOR).await;
            found = waiter.until_found(search, deadline).await?;
        }
    }

    /// Waits for each match in turn. An object that is deleted in the meantime is left out of the findings.
    async fn wait_for_each(
        &self,
        waiter: &Waiter<'_>,
        resource: &ResourceType,
        found: Vec<Value>,
        findings: &mut Findings,
    ) -> Result<(), Failure> {
        let found_at = Instant::now();
        for mut object in found {
            if found_at.elapsed() > FRESH_FOR {
                let Some(now) = self.cluster.get(resource.within(object.namespace()), object.name()).await?
                else {
                    continue;
                };
                object = now.body;
            }
            self.wait_for(waiter, resource, object, findings).await?;
        }
        Ok(())
    }

    async fn wait_for(
        &self,
        waiter: &Waiter<'_>,
        resource: &ResourceType,
        found: Value,
        findings: &mut Findings,
    ) -> Result<(), Failure> {
        let id = Id::of(&found);
        let subject =
            Subject { id: &id, collection: resource.within(&id.namespace), rules: &Rules::default() };
        let wait_context = WaitContext {
            start: Instant::now(),
            is_changed: false,
            is_anything_changed: false,
            // An earlier task may have fixed the cause of a failure that the object still shows.
            may_be_repaired: true,
            only_accompanies: false,
            is_held_back: false,
        };
        let first = self.cluster.received(found.clone()).object.clone();
        let (waited, ended) = waiter.until_ready(subject, first, wait_context).await;
        if ended.as_ref().is_err_and(|failure| failure.code == Code::NotFound) {
            return Ok(());
        }
        findings.objects.push(match waited.latest {
            Some(latest) if latest.resource_version() != found.resource_version() => {
                self.whole(subject, latest).await
            }
            _ => found,
        });
        findings.causes = waited.causes;
        waited.warnings.iter().for_each(|warning| self.context.warn(format!("{id}: {warning}")));
        ended.map_err(|failure| failure.during(&format!("{id} did not become ready")))
    }

    /// Reads the object again to get its `managedFields`, which a wait drops. If the object has changed since, returns
    /// `judged` without them, because the result must be the version that the wait judged.
    async fn whole(&self, subject: Subject<'_>, judged: Rc<Value>) -> Value {
        let now = self
            .cluster
            .get(subject.collection, &subject.id.name)
            .await
            .ok()
            .flatten()
            .map(|reply| reply.body);
        now.filter(|now| now.resource_version() == judged.resource_version())
            .unwrap_or_else(|| Rc::unwrap_or_clone(judged))
    }
}
