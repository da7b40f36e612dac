//! Takes the resources one by one: write, wait, and say what happened.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::apply_set::ApplySet;
use super::item::{Item, Verdict};
use super::rules::{content, ownership};
use super::send::Written;
use super::{READS_AT_ONCE, Rollout, each};
use crate::cluster::{ApiError, Fate};
use crate::manifest::Object;
use crate::report::Action;
use crate::request::{Method, WaitAt};

/// A verdict on an object that was read longer ago than this, as after a wait, is made anew.
const FRESH_FOR: Duration = Duration::from_secs(5);
/// How long the server may go on validating by the old schema of a CRD that was just changed.
const SCHEMA_LAG: Duration = Duration::from_secs(2);

impl Rollout<'_> {
    pub(super) async fn write_all(&self, items: &mut [Item], set: Option<&mut ApplySet>) -> Result<()> {
        let mut waiting: Vec<&mut Item> = items.iter_mut().collect();
        if let Some(set) = set {
            // The parent is written before any member, but it needs its own Namespace.
            let home = waiting
                .iter()
                .position(|item| item.object().is("", "Namespace") && item.name() == set.namespace());
            if let Some(position) = home.filter(|&position| waiting[position].live().is_none()) {
                self.take_turn(waiting.remove(position)).await;
            }
            if !self.must_stop() {
                set.widen(self).await?;
            }
        }
        if self.options.concurrency > 1 {
            let (first, rest): (Vec<_>, Vec<_>) =
                waiting.into_iter().partition(|item| item.is_prerequisite());
            for phase in [first, rest] {
                each(phase, self.options.concurrency, async |item| self.take_turn(item).await).await;
            }
        } else {
            while !waiting.is_empty() {
                let mut batch: Vec<&mut Item> = waiting.drain(..waiting.len().min(250)).collect();
                for turn in 0..batch.len() {
                    if self.is_stale(batch[turn]) {
                        self.refresh(
                            batch[turn..]
                                .iter_mut()
                                .map(|item| &mut **item)
                                .filter(|item| self.is_stale(item))
                                .collect(),
                        )
                        .await;
                    }
                    self.take_turn(batch[turn]).await;
                }
            }
        }
        self.wait_at_the_end(items).await;
        Ok(())
    }

    fn is_stale(&self, item: &Item) -> bool {
        !self.check_mode
            && !self.must_stop()
            && !item.is_settled()
            && item.live().is_some()
            && item.read_at.elapsed() > FRESH_FOR
    }

    async fn refresh(&self, mut items: Vec<&mut Item>) {
        self.read(items.iter_mut().map(|item| &mut **item).collect()).await;
        each(items, READS_AT_ONCE, async |item| {
            self.assess(item).await;
            item.read_at = Instant::now();
        })
        .await;
    }

    async fn take_turn(&self, item: &mut Item) {
        if self.must_stop() {
            return;
        }
        if self.is_stale(item) {
            self.refresh(vec![item]).await;
        }
        if item.resource.is_none() && !item.is_settled() && !self.check_mode {
            match self.await_kind(item).await {
                Ok(()) => self.refresh(vec![item]).await,
                Err(error) => self.fail(&mut item.outcome, "failed", error),
            }
        }
        if !item.is_settled() && item.outcome.failure.is_none() && !self.must_stop() {
            self.bring_up_to_date(item).await;
        }
        self.announce(item);
        if self.check_mode || item.outcome.failure.is_some() || item.outcome.after.is_none() {
            return;
        }
        if self.options.wait && self.options.wait_at == WaitAt::Each {
            self.wait_for(item, Instant::now()).await;
        } else if item.object().is_crd() && item.outcome.changed {
            self.wait_until_served(item).await;
        }
    }

    async fn bring_up_to_date(&self, item: &mut Item) {
        let before = item.live().cloned();
        item.outcome.before = before.as_ref().map(|live| live.object.clone());
        item.outcome.method = Some(match self.request.method {
            Method::Apply if !item.name().is_empty() => "apply",
            _ if before.is_none() => "create",
            Method::Replace => "replace",
            _ => "update",
        });
        if before.as_ref().is_some_and(|live| live.object.is_terminating()) {
            item.outcome.warn(["it is being deleted, and will be gone once its finalizers are done".into()]);
        }
        let verdict = std::mem::replace(&mut item.verdict, Verdict::Open);
        let is_adoption = matches!(verdict, Verdict::Adopt);
        if self.check_mode {
            item.outcome.validated.get_or_insert(!matches!(verdict, Verdict::Open));
        }
        let written = match verdict {
            Verdict::Unchanged | Verdict::Adopt if self.check_mode || !is_adoption => {
                item.outcome.after = item.outcome.before.clone();
                return item.outcome.settle(Action::Unchanged);
            }
            Verdict::Changes(Some(predicted)) if self.check_mode => Ok(predicted),
            Verdict::Refused(error)
                if self.check_mode
                    || item.live().is_none() && self.options.state == crate::request::State::Patched =>
            {
                Err(error)
            }
            _ if self.check_mode => return guess(item),
            _ => self.write_for_real(item).await,
        };
        match written {
            Ok(written) => self.record(item, written, is_adoption).await,
            Err(error) => self.fail_write(item, error),
        }
    }

    async fn write_for_real(&self, item: &mut Item) -> Result<Written, ApiError> {
        self.about_to_write(item);
        outlasting_old_schema(item.has_own_crd, async || self.converge(item, false).await).await
    }

    pub(super) fn fail_write(&self, item: &mut Item, error: ApiError) {
        match (error.fate, error.code) {
            (Fate::NotDone, Some(_)) => self.fail(&mut item.outcome, "was refused", error),
            (Fate::NotDone, None) => self.fail(&mut item.outcome, "failed", error),
            _ => {
                self.fail(&mut item.outcome, "may or may not have been written", error);
                item.outcome.settle(Action::Unknown);
            }
        }
    }

    async fn record(&self, item: &mut Item, written: Written, is_adoption: bool) {
        let Written { mut live, mut action, was_applied, warnings } = written;
        item.outcome.warn(warnings);
        if let Some(before) = item.live().cloned().filter(|_| action == Action::Configured) {
            if is_adoption || content::is_same(&before.object, &live.object, item.object()) {
                action = Action::Unchanged;
            } else if was_applied {
                item.outcome.warn(ownership::taken_back(
                    (&before.object, &before.managers()),
                    (&live.object, &live.managers()),
                    &item.manager,
                ));
            }
        }
        if was_applied && action != Action::Created && !self.check_mode {
            match self.take_over(item, live.clone()).await {
                Ok(taken) => live = taken,
                Err(error) => {
                    let problem = "it still shares fields with an earlier manager, so removed ones may stay";
                    item.outcome.warn([format!("{problem}: {error}")]);
                }
            }
        }
        if action == Action::Created {
            (item.outcome.before, item.was_created) = (None, true);
        }
        if item.name().is_empty() && !self.check_mode && !live.object.name().is_empty() {
            crate::manifest::set(&mut item.document.object, &["metadata", "name"], live.object.name());
            item.reidentify();
        }
        item.written = Some(live.object.clone());
        item.outcome.after = Some(live.object.clone());
        item.outcome.settle(action);
        self.has_changed.set(self.has_changed.get() || item.outcome.changed);
    }
}

/// Repeats a write that the schema refuses, for as long as the server may not have taken in a changed CRD.
pub async fn outlasting_old_schema<T>(
    has_own_crd: bool,
    mut write: impl AsyncFnMut() -> Result<T, ApiError>,
) -> Result<T, ApiError> {
    let start = Instant::now();
    loop {
        match write().await {
            Err(error) if has_own_crd && error.breaks_schema() && start.elapsed() < SCHEMA_LAG => {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            written => return written,
        }
    }
}

/// What check mode predicts where the server cannot judge yet.
fn guess(item: &mut Item) {
    let mut after = item.outcome.before.as_deref().cloned().unwrap_or_default();
    content::merge(&mut after, item.object());
    item.outcome.after = Some(Rc::new(after));
    item.outcome.settle(if item.live().is_some() { Action::Configured } else { Action::Created });
}
