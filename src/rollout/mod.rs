//! Brings the cluster in line with the documents: resolve, read, plan, write, wait, then prune or roll back.
//!
//! Nothing is written before every document is understood and every guard has passed. The decisions that need
//! no cluster are in `rules`.

mod apply_set;
mod delete;
mod diagnose;
mod follow;
mod item;
mod live;
mod plan;
mod prune;
mod recreate;
mod resolve;
mod rollback;
mod rules;
mod send;
mod status_habit;
mod takeover;
mod wait;
mod write;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use anyhow::Result;
use futures::{StreamExt, stream};

use crate::cluster::{ApiError, Cluster};
use crate::manifest::selector::Selector;
use crate::manifest::{Document, Object};
use crate::report::{Action, Conclusion, Outcome, Reporter};
use crate::request::{Options, Request, State};
use apply_set::ApplySet;
use item::Item;

/// Reads and dry runs in flight at once.
const READS_AT_ONCE: usize = 16;

struct Rollout<'a> {
    cluster: Cluster<'a>,
    request: &'a Request,
    options: &'a Options,
    reporter: &'a Reporter<'a>,
    selector: Selector,
    check_mode: bool,
    has_failed: Cell<bool>,
    /// Whether a resource's content has changed in this task.
    has_changed: Cell<bool>,
    /// Set once a dry run has got no answer, so that each of the others does not wait out its own timeout.
    outage: RefCell<Option<ApiError>>,
    /// By the name of the CRD.
    status_habits: RefCell<HashMap<String, status_habit::StatusHabit>>,
}

/// Failures of single resources are in the conclusion's outcomes. The error is for all others.
pub async fn run(
    request: &Request,
    documents: Vec<Document>,
    reporter: &Reporter<'_>,
    conclusion: &mut Conclusion,
) -> Result<()> {
    let options = &request.options;
    if documents.is_empty() && options.apply_set.is_none() {
        return Ok(());
    }
    conclusion.deletes_selection = options.state == State::Absent
        && !options.label_selectors.is_empty()
        && !options.delete_all
        && matches!(documents.as_slice(), [only] if only.object.name().is_empty());
    let rollout = Rollout {
        cluster: Cluster::new(request, &reporter.secrets).await?,
        request,
        options,
        reporter,
        selector: Selector::parse(&options.label_selectors)?,
        check_mode: request.circumstances.check_mode,
        has_failed: Cell::default(),
        has_changed: Cell::default(),
        outage: RefCell::default(),
        status_habits: RefCell::default(),
    };
    conclusion.warnings.extend_from_slice(rollout.cluster.warnings());
    let (mut items, mut leavers) = (Vec::new(), Vec::new());
    let ended = rollout.carry_out(documents, &mut items, &mut leavers, conclusion).await;
    for (index, item) in items.into_iter().chain(leavers).enumerate() {
        if !item.is_announced {
            reporter.announce(index, &item.outcome);
        }
        conclusion.outcomes.push(item.outcome);
    }
    // What the server said may quote anything that it was sent.
    ended.map_err(|error| match error.downcast_ref::<ApiError>() {
        Some(refusal) => {
            conclusion.refusal = Some(refusal.clone());
            anyhow::anyhow!(reporter.secrets.scrub(&format!("{error:#}")))
        }
        None => error,
    })
}

impl Rollout<'_> {
    /// `leavers` receives the members that leave the ApplySet.
    async fn carry_out(
        &self,
        documents: Vec<Document>,
        items: &mut Vec<Item>,
        leavers: &mut Vec<Item>,
        conclusion: &mut Conclusion,
    ) -> Result<()> {
        self.resolve(documents, items, &mut conclusion.warnings).await?;
        if self.must_stop() {
            return Ok(());
        }
        let mut set = ApplySet::load(self, items).await?;
        self.read(items.iter_mut().collect()).await;
        if set.is_some() {
            apply_set::note_adoptions(items);
        }
        if let Some(set) = &set
            && (self.options.prune || self.options.state == State::Absent)
            && !self.must_stop()
        {
            *leavers = self.leavers(set, items, &mut conclusion.warnings).await?;
        }
        for (index, item) in items.iter_mut().chain(leavers.iter_mut()).enumerate() {
            item.index = index;
            self.reporter.record(index, &item.outcome);
        }
        let ended = match self.options.state {
            _ if self.must_stop() => Ok(()),
            State::Absent => self.remove_all(items, leavers, set.as_mut()).await,
            _ => self.bring_about(items, leavers, set.as_mut()).await,
        };
        conclusion.changed = set.is_some_and(|set| set.was_written);
        ended
    }

    async fn bring_about(
        &self,
        items: &mut [Item],
        leavers: &mut Vec<Item>,
        mut set: Option<&mut ApplySet>,
    ) -> Result<()> {
        let pending = self.plan(items).await;
        if self.options.preflight {
            self.try_pruning(items, leavers, &pending).await?;
            if self.report_refusals(items) | self.report_refusals(leavers) {
                return Ok(());
            }
        }
        let written = self.write_all(items, set.as_deref_mut()).await;
        if written.is_err() || self.has_failed.get() {
            if self.options.rollback && !self.check_mode {
                self.roll_back(items, set).await;
            }
            return written;
        }
        match set {
            Some(set) if self.options.prune => self.prune(set, items, leavers).await,
            _ => Ok(()),
        }
    }

    fn must_stop(&self) -> bool {
        self.has_failed.get() && !self.options.continue_on_error
    }

    fn fail(&self, outcome: &mut Outcome, step: &'static str, error: ApiError) {
        self.has_failed.set(true);
        outcome.fail(step, error);
    }

    fn announce(&self, item: &mut Item) {
        item.is_announced = true;
        self.reporter.announce(item.index, &item.outcome);
    }

    /// Says that a write is about to be sent, so that the result is true even if this process dies.
    /// Where nobody listens any more, saying so ends the process.
    fn about_to_write(&self, item: &Item) {
        self.reporter
            .record(item.index, &Outcome { action: Action::Unknown, changed: true, ..item.outcome.clone() });
    }
}

/// Does `work` on each item in order, with up to `limit` in progress.
async fn each<T>(items: impl IntoIterator<Item = T>, limit: usize, work: impl AsyncFn(T)) {
    stream::iter(items).for_each_concurrent(limit, |item| work(item)).await;
}
