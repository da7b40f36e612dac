//! What the calls of one playbook run leave in its ledger for a review, and what a later call reads of that.
//!
//! A call may run on another machine, so it hands its entries to the plugin, which writes them.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::plan_file::{self, PlannedChange};
use super::{Reach, Review};
use crate::engine::digest::digest;
use crate::engine::frontend::{Application, RoleStage};

/// The page with a [`Call`] for each call. The callback `plan` creates it, and so asks for it.
pub const DRAFT: &str = "plan";
/// The page with a [`Note`] for each call of a dry run that makes or verifies a plan.
pub const NOTES: &str = "plan-notes";

/// What one call adds to the plan. All of its text is masked.
#[derive(Default, Serialize, Deserialize)]
pub struct Call {
    pub task: String,
    pub host: String,
    pub cluster: String,
    pub server: String,
    pub is_unpredictable: bool,
    /// The task has `no_log`.
    pub is_hidden: bool,
    pub failure: Option<String>,
    pub changes: Vec<PlannedChange>,
    pub diffs: Vec<(String, String)>,
    pub warnings: Vec<String>,
}

/// What later calls need to know of a call.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Note {
    pub task_id: String,
    pub host: String,
    /// The position, stage and `is_rehearsal` of a call of the role.
    pub role_call: Option<(i64, RoleStage, bool)>,
    /// The id and the cluster of each object that it changes.
    pub touched: Vec<(String, String)>,
    pub digests: Vec<String>,
    /// The uids of the existing objects that it declares.
    pub declared: Vec<String>,
    /// The uids of the members that it prunes, or leaves to be pruned.
    pub leaving: Vec<String>,
}

/// The page with a [`Note`] for each call of one use of the role.
pub fn page_of(application: &Application) -> String {
    format!("role-{}", digest(&application.run))
}

/// A line that another host is still writing is left out.
fn read(ledger: &Path, page: &str) -> Vec<Note> {
    let lines = std::fs::read_to_string(ledger.join(page)).unwrap_or_default();
    lines.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// All calls of a run that has ended.
pub fn read_draft(ledger: &Path) -> Result<Vec<Call>> {
    let lines =
        std::fs::read_to_string(ledger.join(DRAFT)).context("the draft of the plan cannot be read")?;
    lines
        .lines()
        .map(|line| serde_json::from_str(line).ok().context("the draft of the plan is damaged"))
        .collect()
}

/// Completes a call's `review` on the controller, from the approved plan and from the notes of earlier calls.
pub fn load(review: &mut Review, reach: Reach, is_check_mode: bool) -> Result<()> {
    review.reach = reach;
    let is_looking = review.application.as_ref().is_some_and(|call| call.stage == RoleStage::Look);
    let Some(ledger) = review.ledger.clone().filter(|_| reach != Reach::ChangesNothing && !is_looking) else {
        return Ok(());
    };
    review.is_recorded = (is_check_mode || reach == Reach::Unpredictable) && ledger.join(DRAFT).exists();
    if let Some(path) = &review.approved_plan {
        review.approvals.push(plan_file::read(path)?);
    }
    if is_check_mode && (review.is_recorded || review.approved_plan.is_some()) {
        // The hosts of one task often declare the same objects, and run in no fixed order.
        let is_earlier = |note: &Note| note.task_id != review.task_id || note.host == review.host;
        let touched = read(&ledger, NOTES).into_iter().filter(is_earlier).flat_map(|note| note.touched);
        (review.touched, review.is_noted) = (touched.collect(), true);
    }
    let needs_notes =
        |call: &&Application| is_check_mode || call.is_approved || call.stage == RoleStage::Prune;
    if let Some(page) = review.application.as_ref().filter(needs_notes).map(page_of) {
        heed_role(review, &read(&ledger, &page), is_check_mode);
    }
    Ok(())
}

fn heed_role(review: &mut Review, notes: &[Note], is_check_mode: bool) {
    let Some(call) = &mut review.application else { return };
    let those = |is_wanted: &dyn Fn(i64, RoleStage, bool) -> bool| {
        Vec::from_iter(
            notes
                .iter()
                .filter(|note| note.role_call.is_some_and(|(at, stage, dry)| is_wanted(at, stage, dry))),
        )
    };
    let leaving_in = |wanted: RoleStage, is_rehearsal: bool| -> BTreeSet<String> {
        let own =
            those(&|position, stage, dry| (position, stage, dry) == (call.position, wanted, is_rehearsal));
        own.into_iter().flat_map(|note| note.leaving.clone()).collect()
    };
    let (mut leaving, rehearsals) =
        (leaving_in(RoleStage::Apply, call.is_rehearsal), those(&|_, _, dry| dry));
    if is_check_mode {
        let touched = those(&|_, _, dry| dry == call.is_rehearsal).into_iter().flat_map(|note| &note.touched);
        review.touched_by_role = touched.clone().map(|(id, _)| id.clone()).collect();
        review.touched.extend(touched.cloned());
        review.is_noted = true;
    } else if call.is_approved {
        review.approvals.push(rehearsals.into_iter().flat_map(|note| note.digests.clone()).collect());
        // What has become due for pruning since the rehearsal is left to the next run.
        leaving = &leaving & &leaving_in(RoleStage::Prune, true);
    }
    let others = those(&|position, _, dry| position != call.position && dry == call.is_rehearsal);
    call.claimed = others.into_iter().flat_map(|note| note.declared.clone()).collect();
    call.leaving = leaving;
}
