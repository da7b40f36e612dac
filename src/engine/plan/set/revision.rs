//! Decides whether a run needs its set's lock, and whether it stores a revision.

use std::collections::BTreeSet;

use base::masking::Secrets;
use serde_json::Value;

use crate::engine::digest::digest;
use crate::engine::failure::Failure;
use crate::engine::frontend::Caller;
use crate::engine::history::content::{self, Content};
use crate::engine::history::{Author, Call, Origin, Restores, Revision, Status};
use crate::engine::manifest::{Document, Part};
use crate::engine::plan::{Options, Plan, SetPlan, Step, role_stages};
use crate::engine::release::{ChartIdentity, RecordReference};
use crate::engine::state::State;
use crate::engine::storage;

/// Where a run's documents come from, and what else its revision records.
pub struct Provenance {
    pub caller: Option<Caller>,
    pub origin: Origin,
    pub commit: Option<String>,
    pub note: Option<String>,
    pub chart: Option<ChartIdentity>,
    pub release: Option<RecordReference>,
    pub restores: Option<Restores>,
    /// The options of the module that going back must use again.
    pub options: Value,
    /// The values from the Vault, whatever `show_secrets` says.
    pub vaulted: Secrets,
    pub history_limit: usize,
}

/// Why a run needs the lock.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Nothing,
    /// Only to bring the history up to date: the set has no revision yet, or its last run did not succeed.
    Bookkeeping,
    Writes,
}

pub struct RevisionPlan {
    pub need: Need,
    /// The revision that the set is at after the run.
    pub number: Option<u64>,
    /// The one that it is at if the run goes without the lock.
    pub number_without_lock: Option<u64>,
    /// A new revision, or the latest one once more if it has never succeeded.
    pub stored: Option<(Revision, Vec<storage::Part>)>,
    pub call: Option<Call>,
    pub host: Option<String>,
    pub history_limit: usize,
}

/// The files, host and loop item of a call.
pub fn origin_of(documents: &[Document], caller: Option<&Caller>) -> Origin {
    let folder = caller.map(|caller| format!("{}/", caller.playbook_dir.display())).unwrap_or_default();
    let file_of = |document: &Document| match (&document.file_name, caller) {
        (Some(release), _) if document.part != Part::Own => release.clone(),
        (None, Some(caller)) => format!("a definition in {}", caller.task_file),
        _ => document.source.file.strip_prefix(&folder).unwrap_or(&document.source.file).to_owned(),
    };
    let files: BTreeSet<String> = documents.iter().map(file_of).collect();
    let (host, item) = caller.map_or(("", ""), |caller| (&caller.host, &caller.item));
    let mut text = files.first().map_or("no file", String::as_str).to_owned();
    if files.len() > 1 {
        text += &format!(" and {} more", files.len() - 1);
    }
    if !host.is_empty() {
        text += &format!(" for the host {host}");
    }
    if !item.is_empty() {
        text += &format!(" and the loop item with the digest {item}");
    }
    Origin { digest: digest(&format!("{files:?} {host} {item}")), text }
}

pub fn decide(
    plan: &Plan,
    set: &SetPlan,
    options: &Options,
    provenance: &Provenance,
) -> Result<RevisionPlan, Failure> {
    let members = content::members_digest(plan.documents.iter().map(|document| &document.object));
    let (history, caller) = (&set.found.history, provenance.caller.as_ref());
    let latest = history.latest().map(|latest| latest.number).filter(|_| options.state != State::Absent);
    let mut decided = RevisionPlan {
        need: need(plan, set, options, provenance, &members),
        number: latest,
        number_without_lock: latest,
        stored: None,
        call: caller.map(|caller| Call {
            task: caller.task.clone(),
            pass: caller.pass.clone(),
            members: members.clone(),
        }),
        host: caller.map(|caller| caller.host.clone()),
        history_limit: match provenance.restores {
            // Going back is often done without the task's own options, and must not shorten the history.
            Some(_) => provenance.history_limit.max(history.revisions.len()),
            None => provenance.history_limit,
        },
    };
    if decided.need == Need::Nothing || options.state == State::Absent || role_stages::only_prunes(options) {
        return Ok(decided);
    }

    let mut content =
        Content::new(&plan.documents, &set.set.namespace, provenance.options.clone(), &provenance.vaulted);
    let digest = content.digest(provenance.release.as_ref());
    let alike = history.revisions.iter().rfind(|revision| revision.digest == digest);
    decided.number_without_lock = alike.map(|revision| revision.number).or(latest);
    let same = history
        .latest()
        .filter(|latest| latest.digest == digest && is_still_current(latest, plan, set, provenance))
        .filter(|latest| has_same_role_scope(latest, options));
    if same.is_some_and(|latest| latest.has_succeeded) {
        return Ok(decided);
    }
    content.number = same.map_or(set.found.last_number + 1, |latest| latest.number);
    let note = provenance.note.clone().or_else(|| same?.author.note.clone());
    let revision = Revision {
        number: content.number,
        author: Author {
            host: decided.host.clone(),
            commit: provenance.commit.clone(),
            note,
            ..Author::default()
        },
        chart: provenance.chart.clone(),
        release: provenance.release.clone(),
        origin: provenance.origin.clone(),
        digest,
        members,
        restores: provenance.restores,
        role_scope: match &options.application {
            Some(call) => Some(call.scope.clone()),
            None => history
                .latest()
                .filter(|_| options.is_going_back)
                .and_then(|latest| latest.role_scope.clone()),
        },
        has_masks: !content.masks.is_empty(),
        ..Revision::default()
    };
    decided.number = Some(content.number);
    decided.stored = Some((revision, storage::pack(&content)?));
    Ok(decided)
}

fn need(plan: &Plan, set: &SetPlan, options: &Options, provenance: &Provenance, members: &str) -> Need {
    let latest = set.found.history.latest();
    let declares_anew = latest.is_some_and(|latest| {
        options.prune && latest.members != members
            || latest.release != provenance.release && provenance.release.is_some()
            || !is_what_it_restores(latest, provenance)
    });
    match options.state {
        State::Absent if set.parent.is_none() => Need::Nothing,
        State::Absent => Need::Writes,
        _ if role_stages::only_prunes(options) && !plan.writes() => Need::Nothing,
        _ if plan.writes() || declares_anew => Need::Writes,
        _ if set.parent.is_none() => Need::Nothing,
        _ if latest.is_some_and(|latest| !has_same_role_scope(latest, options)) => Need::Bookkeeping,
        _ if set.found.lock.is_none() && latest.is_some_and(|latest| latest.status == Status::Deployed) => {
            Need::Nothing
        }
        _ => Need::Bookkeeping,
    }
}

fn has_same_role_scope(latest: &Revision, options: &Options) -> bool {
    options.application.as_ref().is_none_or(|call| latest.role_scope.as_ref() == Some(&call.scope))
}

/// Whether the run either does not go back, or goes back to where the set is already.
fn is_what_it_restores(latest: &Revision, provenance: &Provenance) -> bool {
    let restored = latest.restores.map(|restores| restores.number);
    provenance.restores.is_none_or(|wanted| wanted.number == latest.number || Some(wanted.number) == restored)
}

/// Whether the latest revision also stands for what its digest does not cover.
fn is_still_current(latest: &Revision, plan: &Plan, set: &SetPlan, provenance: &Provenance) -> bool {
    let changes_what_is_withheld =
        |step: &Step| step.writes() && content::must_withhold(&step.target.object, &set.set.namespace);
    is_what_it_restores(latest, provenance)
        && latest.chart == provenance.chart
        && !(latest.has_succeeded && plan.steps.iter().any(changes_what_is_withheld))
}
