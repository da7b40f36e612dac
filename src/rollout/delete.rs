//! `state: absent`, and the deletion of one resource.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};

use super::apply_set::{ApplySet, PART_OF};
use super::item::{Item, Presence, Verdict};
use super::live::Live;
use super::{READS_AT_ONCE, Rollout, each};
use crate::cluster::{ApiError, Fate};
use crate::manifest::order::Prerequisite;
use crate::manifest::{self, Object};
use crate::report::Action;
use crate::request::WaitAt;

/// Spares what another set has taken over, and the Namespace or CRD that it would go with.
fn spare_what_has_moved(set: &ApplySet, items: &mut [Item], leavers: &mut [Item]) {
    let has_moved =
        |item: &Item| item.live().and_then(|live| live.object.label(PART_OF)).is_some_and(|id| id != set.id);
    let moved = items.iter().filter(|item| has_moved(item));
    let needed: HashSet<Prerequisite> =
        moved.flat_map(|item| Prerequisite::needed_by(item.object())).collect();
    for item in items.iter_mut().chain(leavers) {
        let what = match Prerequisite::provided_by(item.object()) {
            _ if has_moved(item) => "it",
            Some(provided) if needed.contains(&provided) => "what it holds",
            _ => continue,
        };
        item.outcome.warn([format!("it is not deleted, since another set has taken {what} over")]);
        item.verdict = Verdict::Settled;
    }
}

impl Rollout<'_> {
    pub(super) async fn remove_all(
        &self,
        items: &mut [Item],
        leavers: &mut [Item],
        set: Option<&mut ApplySet>,
    ) -> Result<()> {
        for item in items.iter_mut().filter(|_| !self.options.label_selectors.is_empty()) {
            match &item.presence {
                Presence::Present(live) if !self.selector.matches(&live.object) => {}
                Presence::Hidden(error) => self.fail(&mut item.outcome, "could not be read", error.clone()),
                _ => continue,
            }
            item.verdict = Verdict::Settled;
        }
        if let Some(set) = &set {
            spare_what_has_moved(set, items, leavers);
        }
        if self.check_mode || self.options.preflight {
            each(items.iter_mut().chain(leavers.iter_mut()), READS_AT_ONCE, async |item| {
                self.dry_run_deletion(item).await
            })
            .await;
            if self.options.preflight && (self.report_refusals(items) | self.report_refusals(leavers)) {
                return Ok(());
            }
        }
        // The set's parent may go with its Namespace, so members that only it knows of go first.
        let (last, first): (Vec<_>, Vec<_>) = leavers.iter_mut().partition(|item| item.is_prerequisite());
        each(first, self.options.concurrency, async |item| self.remove(item, Action::Pruned).await).await;
        let (containers, contents): (Vec<_>, Vec<_>) =
            items.iter_mut().partition(|item| self.options.concurrency > 1 && item.is_prerequisite());
        for (phase, action) in
            [(contents, Action::Deleted), (containers, Action::Deleted), (last, Action::Pruned)]
        {
            each(phase, self.options.concurrency, async |item| self.remove(item, action).await).await;
        }
        self.wait_at_the_end(items).await;
        self.wait_at_the_end(leavers).await;
        match set {
            Some(set) if !self.has_failed.get() => set.delete(self).await,
            _ => Ok(()),
        }
    }

    /// Only the very object that was judged is pruned, not one that has taken its name since.
    fn deletion_options(&self, item: &Item) -> Value {
        let mut options = self.options.delete_options.clone().unwrap_or_else(|| json!({}));
        if let Some(live) =
            item.live().filter(|_| item.outcome.source.is_none() && options["preconditions"].is_null())
        {
            manifest::set(&mut options, &["preconditions", "uid"], live.object.uid());
        }
        options
    }

    pub(super) async fn dry_run_deletion(&self, item: &mut Item) {
        if item.is_settled() || matches!(item.presence, Presence::Absent) {
            return;
        }
        let tried = async {
            self.cluster.delete(item.collection()?, item.name(), self.deletion_options(item), true).await
        }
        .await;
        match tried {
            Err(error) if error.is_not_found() => item.presence = Presence::Absent,
            Err(error) => item.verdict = Verdict::Refused(error),
            Ok(_) => {}
        }
    }

    /// Returns the server's answer, or nothing if the object was gone already.
    pub(super) async fn delete_object(&self, item: &Item, options: Value) -> Result<Option<Value>, ApiError> {
        let target = item.written.as_ref().or(item.live().map(|live| &live.object));
        let is_the_same = |now: &Live| target.is_some_and(|target| target.uid() == now.object.uid());
        self.about_to_write(item);
        match self.cluster.delete(item.collection()?, item.name(), options, false).await {
            Ok(reply) => Ok(Some(reply.body)),
            // An earlier try, whose answer was lost, did it.
            Err(error) if error.is_not_found() => Ok((error.fate > Fate::NotDone).then(|| json!({}))),
            Err(error) if error.fate > Fate::NotDone => {
                match self.look_again(item.collection()?, item.name()).await {
                    Some(now) if now.as_ref().is_none_or(|now| now.object.is_terminating()) => {
                        Ok(Some(json!({})))
                    }
                    Some(Some(now)) if error.fate == Fate::Unheard && is_the_same(&now) => {
                        Err(ApiError { fate: Fate::NotDone, ..error })
                    }
                    _ => Err(error),
                }
            }
            Err(error) => Err(error),
        }
    }

    pub(super) async fn remove(&self, item: &mut Item, action: Action) {
        if self.must_stop() {
            return;
        }
        if !item.is_settled() {
            item.outcome.method = Some("delete");
            item.outcome.validated = self.check_mode.then_some(true);
            item.outcome.before = item.live().map(|live| live.object.clone());
            let options = self.deletion_options(item);
            let is_on_its_way = item.live().is_some_and(|live| live.object.is_terminating())
                && options["gracePeriodSeconds"].is_null();
            let receipt = match (&item.presence, &item.verdict) {
                (Presence::Absent, _) => Ok(None),
                _ if is_on_its_way => {
                    item.outcome.warn(
                        (!self.options.wait)
                            .then(|| "it is being deleted already, and is not gone yet".to_owned()),
                    );
                    Ok(None)
                }
                (_, Verdict::Refused(error)) if self.check_mode => Err(error.clone()),
                _ if self.check_mode => Ok(Some(json!({}))),
                _ => self.delete_object(item, options).await,
            };
            match receipt {
                Ok(None) => item.outcome.settle(Action::Unchanged),
                Ok(Some(receipt)) => {
                    item.outcome.receipt = Some(Rc::clone(&self.received(receipt).object));
                    item.outcome.settle(action);
                }
                Err(error) => self.fail_write(item, error),
            }
        }
        self.announce(item);
        if self.options.wait && self.options.wait_at == WaitAt::Each && !self.check_mode {
            self.wait_for(item, Instant::now()).await;
        }
    }
}
