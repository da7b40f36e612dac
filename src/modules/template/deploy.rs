//! Plans a task, waits for its set's lock, checks its approval, and then predicts the plan or executes it.

use std::time::Duration;

use cluster::object::Object;
use cluster::{Cluster, Writer};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Arguments;
use crate::engine::execute::{Effect, Journal, JournalEntry, Observer, Queue, Turn};
use crate::engine::failure::{Code, Failure};
use crate::engine::ledger::sets::Registration;
use crate::engine::manifest::Document;
use crate::engine::plan::set::revision::{Need, Provenance, RevisionPlan};
use crate::engine::plan::set::{one_declaration, revision};
use crate::engine::plan::{Goal, Plan, TransientRetry, role_stages};
use crate::engine::release::{Head, Release};
use crate::engine::report::{Conclusion, Reporter};
use crate::engine::review::{Intent, Reviewer};
use crate::engine::{execute, plan};
use crate::modules::Context;

const HOSTS_START_WITHIN: Duration = Duration::from_secs(5);
const LOOK_FOR_HOSTS_EVERY: Duration = Duration::from_millis(50);

pub struct Deployment<'a> {
    planning: plan::Options,
    execution: execute::Options,
    /// The digest of the plan that was approved.
    approve: Option<&'a str>,
    lock_timeout: Duration,
    provenance: Provenance,
    registration: Option<Registration>,
    /// The option `patches`, which is among a chart's inputs.
    patches: Value,
    context: &'a Context<'a>,
    reporter: &'a Reporter<'a>,
}

impl<'a> Deployment<'a> {
    pub fn new(
        arguments: &'a Arguments,
        planning: plan::Options,
        provenance: Provenance,
        registration: Option<Registration>,
        context: &'a Context<'a>,
        reporter: &'a Reporter<'a>,
    ) -> Self {
        Self {
            planning,
            execution: arguments.for_execution(&context.task.invocation),
            approve: arguments.approve.as_deref(),
            lock_timeout: Duration::from_secs(arguments.lock_timeout),
            provenance,
            registration,
            patches: json!(arguments.source.patches),
            context,
            reporter,
        }
    }

    /// Plans the task and executes the plan. In check mode there is no `writer`, and the conclusion is a prediction.
    pub async fn run(
        &self,
        cluster: &Cluster<'_>,
        writer: Option<&Writer<'_>>,
        mut documents: Vec<Document>,
        release: Option<Release>,
        conclusion: &mut Conclusion,
    ) {
        let progress = |id: &_, detail: &str| self.reporter.waiting(id, detail, &[]);
        let wait_timeout = Duration::from_secs(self.execution.waiting.wait_timeout);
        let retry = TransientRetry::new(cluster.timeout(), wait_timeout, &progress);
        let mut queue = Queue::new(self.lock_timeout, self.reporter);
        // The set's Namespace may have been created by an attempt that another run then overtook.
        let mut done = Vec::new();
        loop {
            // Only a task with a set is ever planned again.
            let these = if self.planning.apply_set.is_some() {
                documents.clone()
            } else {
                std::mem::take(&mut documents)
            };
            let (mut plan, replanner) =
                plan::plan(cluster, &self.planning, &retry, these, release.clone()).await;
            self.reporter.learn_live_secrets(&plan);
            self.wait_for_last_host(&plan).await;
            let mut revision = self.plan_revision(&plan).unwrap_or_else(|failure| stop(&mut plan, failure));
            if let (Some(set), Some(planned), Some(_)) = (&plan.set, &mut revision, writer) {
                let turn = match queue.wait(cluster, set, planned.need).await {
                    Ok(Turn::Now) if planned.need == Need::Writes => {
                        check_release(cluster, release.as_ref()).await.map(|()| Turn::Now)
                    }
                    turn => turn,
                };
                match turn {
                    Ok(Turn::Now) => {}
                    Ok(Turn::AfterPlanningAgain) => continue,
                    Ok(Turn::WithoutLock) => planned.need = Need::Nothing,
                    Err(failure) => revision = stop(&mut plan, failure),
                }
            }
            let warnings = std::mem::take(&mut plan.warnings);
            conclusion.deletes_selection = plan.deletes_selection;

            conclusion.prunes_later = self.note_for_role(&plan);

            let intents = (!plan.is_stopped).then(|| self.intents(&plan));
            let digest = async || {
                Reviewer::digest_of_task(
                    &self.context.task.invocation.review,
                    cluster,
                    intents.as_deref()?,
                    self.approve,
                )
                .await
            };
            let known = if writer.is_none() || self.planning.is_approved { digest().await } else { None };
            let refusal = match &intents {
                Some(intents) => self.refusal(cluster, intents, known.as_ref()).await,
                None => None,
            };
            let known = known.map(|(digest, _)| digest);
            let Some(writer) = writer.filter(|_| refusal.is_none()) else {
                conclusion.warnings.extend(warnings);
                conclusion.digest = known;
                return self.predict(plan, revision, refusal, conclusion);
            };

            let set = plan.set.clone();
            let digest =
                async { if known.is_some() { known } else { digest().await.map(|(digest, _)| digest) } };
            let execution = execute::run(
                plan,
                revision.as_ref(),
                &replanner,
                writer,
                &retry,
                &self.execution,
                self.reporter,
            );
            let (mut journal, digest) = tokio::join!(execution, digest);
            if let Some(set) = set.filter(|_| journal.has_lost_race) {
                done.extend(journal.entries.extract_if(.., |entry| entry.has_changed()));
                let Err(failure) = queue.note_lost_race(&set).await else { continue };
                journal.failure = Some(failure);
            }
            conclusion.warnings.extend(warnings);
            conclusion.digest = digest;
            self.note_written(&journal);
            return conclusion.read(with_earlier(journal, done), self.planning.writing.method);
        }
    }

    /// Ansible starts the hosts of a task in no fixed order, and that order should not decide about a refusal.
    async fn wait_for_last_host(&self, plan: &Plan) {
        let Some(registration) = &self.registration else { return };
        let deadline = Instant::now() + HOSTS_START_WITHIN;
        while Instant::now() < deadline
            && one_declaration::needs_word_of_last_host(
                plan,
                &self.planning,
                &self.provenance,
                &registration.peers(),
            )
        {
            tokio::time::sleep(LOOK_FOR_HOSTS_EVERY).await;
        }
    }

    /// `None` without a set, or if nothing will be written anyway.
    fn plan_revision(&self, plan: &Plan) -> Result<Option<RevisionPlan>, Failure> {
        let Some(set) = plan.set.as_ref().filter(|_| !plan.is_stopped) else { return Ok(None) };
        let peers = self.registration.as_ref().map(Registration::peers).unwrap_or_default();
        one_declaration::check(plan, &self.planning, &self.provenance, &peers)?;
        revision::decide(plan, set, &self.planning, &self.provenance).map(Some)
    }

    /// Notes what the role's later calls need to know. Returns whether the call leaves something to be pruned.
    fn note_for_role(&self, plan: &Plan) -> bool {
        if self.planning.application.is_none() {
            return false;
        }
        let mut note = self.context.reviewer.note.borrow_mut();
        [note.declared, note.leaving] = role_stages::declared_and_leaving(plan);
        role_stages::defers_pruning(&self.planning) && !note.leaving.is_empty()
    }

    /// What the call has created is its application's too.
    fn note_written(&self, journal: &Journal) {
        let declared = journal.entries.iter().filter(|entry| entry.step.target.goal == Goal::Present);
        let written = declared.filter(|entry| self.planning.application.is_some() && entry.has_changed());
        let uids = written.filter_map(|entry| Some(entry.latest.as_ref()?.uid().to_owned()));
        self.context.reviewer.note.borrow_mut().declared.extend(uids);
    }

    fn intents(&self, plan: &Plan) -> Vec<Intent> {
        let mut intents = self.reporter.intents(plan, &self.planning, &self.patches);
        intents.iter_mut().for_each(|intent| intent.is_secret |= self.context.task.invocation.review.no_log);
        intents
    }

    /// `today` is the task's digest, and whether the option `approve` admits it.
    async fn refusal(
        &self,
        cluster: &Cluster<'_>,
        intents: &[Intent],
        today: Option<&(String, bool)>,
    ) -> Option<Failure> {
        if let Some(approved) = self.approve.filter(|_| !today.is_some_and(|(_, is_approved)| *is_approved)) {
            let today = today.map_or("unknown", |(digest, _)| digest);
            let message = format!(
                "Nothing was written, since the plan now has the digest {today}, and '{approved}' was approved. Review the \
                 diff, and approve the new digest."
            );
            return Some(Failure::new(Code::NotApproved, message));
        }
        self.context.review(cluster, intents).await.err()
    }

    fn predict(
        &self,
        plan: Plan,
        revision: Option<RevisionPlan>,
        refusal: Option<Failure>,
        conclusion: &mut Conclusion,
    ) {
        match refusal {
            Some(failure) => conclusion.refuse(plan, &self.planning, failure),
            None => {
                conclusion.revision = revision.and_then(|revision| revision.number);
                conclusion.predict(plan, &self.planning);
            }
        }
    }
}

/// A chart was rendered before its run had the lock, so another run may have moved its release on since.
async fn check_release(cluster: &Cluster<'_>, release: Option<&Release>) -> Result<(), Failure> {
    let Some(release) = release else { return Ok(()) };
    let latest = release.heads.last().cloned().unwrap_or_default();
    let next = Head { version: release.next_version(), resource_version: String::new(), ..latest.clone() };
    let is_as_read = async |head: &Head| {
        let now = cluster.get(head.resource().within(&release.namespace), &head.name(&release.name)).await?;
        Ok::<_, Failure>(
            now.as_ref().map_or("", |reply| reply.body.resource_version()) == head.resource_version,
        )
    };
    match tokio::try_join!(is_as_read(&latest), is_as_read(&next))? {
        (true, true) => Ok(()),
        _ => Err(execute::overtaken(release)),
    }
}

/// Forbids any write. It returns what a stopped plan has for a revision.
fn stop(plan: &mut Plan, failure: Failure) -> Option<RevisionPlan> {
    (plan.is_stopped, plan.failure) = (true, Some(failure));
    None
}

/// Adds what earlier attempts have changed, which the last one found as it should be.
fn with_earlier(mut journal: Journal, done: Vec<JournalEntry>) -> Journal {
    for earlier in done {
        let is_about_it = |entry: &&mut JournalEntry| entry.step.target.id == earlier.step.target.id;
        match journal.entries.iter_mut().find(is_about_it) {
            Some(entry)
                if matches!(entry.effect, Effect::None | Effect::Unchanged) && entry.failure.is_none() =>
            {
                *entry = earlier
            }
            Some(_) => {}
            None => journal.entries.insert(0, earlier),
        }
    }
    journal
}
