//! Plans a task, checks its approval, and then predicts the plan or executes it.

use std::time::Duration;

use cluster::{Cluster, Writer};

use super::Arguments;
use crate::engine::execute::Observer;
use crate::engine::failure::{Code, Failure};
use crate::engine::frontend::Placement;
use crate::engine::manifest::Document;
use crate::engine::manifest::release::Release;
use crate::engine::plan::TransientRetry;
use crate::engine::report::{Conclusion, Reporter};
use crate::engine::{execute, plan};
use crate::modules::Invocation;

pub struct Deployment<'a> {
    planning: plan::Options,
    execution: execute::Options,
    /// The digest of the plan that was approved.
    approve: Option<&'a str>,
    reporter: &'a Reporter<'a>,
}

impl<'a> Deployment<'a> {
    pub fn new(
        arguments: &'a Arguments,
        placement: &Placement,
        invocation: &Invocation,
        reporter: &'a Reporter<'a>,
    ) -> Self {
        Self {
            planning: arguments.for_planning(placement, invocation),
            execution: arguments.for_execution(),
            approve: arguments.approve.as_deref(),
            reporter,
        }
    }

    /// Plans the task and executes the plan. In check mode there is no `writer`, and the conclusion is a prediction.
    pub async fn run(
        &self,
        cluster: &Cluster<'_>,
        writer: Option<&Writer<'_>>,
        documents: Vec<Document>,
        release: Option<Release>,
        conclusion: &mut Conclusion,
    ) {
        let progress = |id: &_, detail: &str| self.reporter.waiting(id, detail, &[]);
        let wait_timeout = Duration::from_secs(self.execution.waiting.wait_timeout);
        let retry = TransientRetry::new(cluster.timeout(), wait_timeout, &progress);
        let (mut plan, replanner) = plan::plan(cluster, &self.planning, &retry, documents, release).await;
        conclusion.warnings.append(&mut plan.warnings);
        conclusion.deletes_selection = plan.deletes_selection;

        let intent = (!plan.is_stopped).then(|| self.reporter.intent(&plan));
        let has_changes = intent.as_ref().is_some_and(|intent| !intent.is_empty());
        let digest = async || {
            // A run with nothing to do spends no request on the cluster's identity.
            let identity = if has_changes { cluster.identity().await } else { cluster.server() };
            intent.as_ref().map(|intent| intent.digest(&identity))
        };
        if writer.is_none() || self.approve.is_some() {
            conclusion.digest = digest().await;
        }
        if let (Some(approved), Some(today)) = (self.approve, &conclusion.digest)
            && has_changes
            && approved.trim() != today
        {
            let message = format!(
                "Nothing was written: today's plan is {today}, and '{approved}' was approved. Review the diff, and approve anew."
            );
            return conclusion.refuse(plan, &self.planning, Failure::new(Code::NotApproved, message));
        }
        let Some(writer) = writer else { return conclusion.predict(plan, &self.planning) };

        let known = conclusion.digest.take();
        let digest = async { if known.is_some() { known } else { digest().await } };
        let execution = execute::run(plan, &replanner, writer, &retry, &self.execution, self.reporter);
        let (journal, digest) = tokio::join!(execution, digest);
        conclusion.read(journal, self.planning.writing.method);
        conclusion.digest = digest;
    }
}
