//! With `prune`, the documents of one call are the whole set. These refusals stop a call that is evidently only a part.

use super::apply_set::ApplySet;
use super::revision::Provenance;
use crate::engine::failure::{Code, Failure};
use crate::engine::history::Origin;
use crate::engine::history::content::members_digest;
use crate::engine::plan::{Goal, Options, Plan, SetPlan, Step};
use crate::engine::state::State;

/// Another host or loop item of this task that has named the same set in the same cluster.
pub struct Peer {
    pub origin: Origin,
    /// It declares the same objects.
    pub agrees: bool,
    /// It came before this call.
    pub is_earlier: bool,
}

const ONE_EACH: &str = "Give each its own apply_set, or give one task the list of all templates";

pub fn check(plan: &Plan, options: &Options, provenance: &Provenance, peers: &[Peer]) -> Result<(), Failure> {
    let Some(set) = plan.set.as_ref().filter(|_| options.prune && options.state == State::Present) else {
        return Ok(());
    };
    let refusal = shared_by_an_earlier_release(set)
        .or_else(|| shared_by_passes(plan, set, provenance, peers))
        .or_else(|| used_by_another_task(plan, set, options, provenance, peers));
    refusal.map_or(Ok(()), |message| {
        Err(Failure::new(Code::DeletionRefused, format!("Nothing was written: {message}")))
    })
}

/// Whether the outcome depends on the host of the latest revision, which may be about to start. If it agrees, it lifts a
/// refusal. If it does not, it keeps this call from pruning its objects.
pub fn needs_word_of_last_host(
    plan: &Plan,
    options: &Options,
    provenance: &Provenance,
    peers: &[Peer],
) -> bool {
    let Some((set, caller)) = plan.set.as_ref().zip(provenance.caller.as_ref()) else { return false };
    let Some(latest) = set.found.history.latest() else { return false };
    let is_another_host = latest.author.host.as_ref().is_some_and(|host| *host != caller.host);
    let has_spoken = peers.iter().any(|peer| peer.origin.digest == latest.origin.digest);
    let is_refused = || used_by_another_task(plan, set, options, provenance, peers).is_some();
    is_another_host && !has_spoken && (leaving(plan).any(Step::prunes) || is_refused())
}

fn leaving(plan: &Plan) -> impl Iterator<Item = &Step> {
    plan.steps.iter().filter(|step| step.target.goal == Goal::Pruned && step.target.joins_set())
}

fn shared_by_an_earlier_release(SetPlan { set, found, .. }: &SetPlan) -> Option<String> {
    let name = set.given_name();
    (!found.differing_passes.is_empty()).then(|| {
        format!(
            "hosts or loop items with different objects have shared the set '{name}', and would now prune each other's. \
             Split it in two steps, which delete nothing. 1. Give each host or item an apply_set of its own, and run \
             the playbook. 2. Run this task once: {{state: absent, apply_set: {name}, namespace: {}, \
             rules: [{{target: {{kind: '.*'}}, keep: true}}]}}",
            set.namespace
        )
    })
}

fn shared_by_passes(plan: &Plan, set: &SetPlan, provenance: &Provenance, peers: &[Peer]) -> Option<String> {
    let (caller, name) = (provenance.caller.as_ref()?, set.set.given_name());
    let prunes = leaving(plan).any(Step::prunes);
    // The first pass decides. One that would prune also heeds those that have come after it.
    let first = peers.first().filter(|peer| peer.is_earlier && !peer.agrees);
    let rival = first.or(peers.iter().find(|peer| prunes && !peer.agrees)).map(|peer| &peer.origin);
    // Passes on remote hosts may start at the same moment, and then learn of each other only from the parent.
    let history = &set.found.history;
    let is_overtaken = history.last_call.as_ref().is_some_and(|call| {
        let members = || members_digest(plan.documents.iter().map(|document| &document.object));
        call.task == caller.task && call.pass != caller.pass && call.members != members()
    });
    match rival.or(history.latest().filter(|_| is_overtaken).map(|latest| &latest.origin)) {
        Some(Origin { text, .. }) => Some(format!(
            "another host or loop item ({text}) declares other objects for the set '{name}' in this cluster, so they \
             would prune each other's. {ONE_EACH}"
        )),
        None => (prunes && caller.repeats_set).then(|| {
            format!("the loop repeats the set '{name}', so this item would prune what a later one may declare. {ONE_EACH}")
        }),
    }
}

fn used_by_another_task(
    plan: &Plan,
    SetPlan { set, found, .. }: &SetPlan,
    options: &Options,
    provenance: &Provenance,
    peers: &[Peer],
) -> Option<String> {
    let latest =
        found.history.latest().filter(|_| !options.is_going_back && !options.deletion.allows_empty())?;
    let is_latests = |origin: &Origin| origin.digest == latest.origin.digest;
    let has_same_origin =
        is_latests(&provenance.origin) || peers.iter().any(|peer| peer.agrees && is_latests(&peer.origin));
    let count = leaving(plan).count();
    (!has_same_origin && count > 0 && !keeps_a_member(plan, set)).then(|| {
        format!(
            "the task keeps none of the {count} members of the set '{}'. Its revision {} came from {}, and this call \
             comes from {}. If these are two applications, give each its own apply_set. To replace all members, add \
             'empty' to allow_delete",
            set.given_name(),
            latest.number,
            latest.origin.text,
            provenance.origin.text
        )
    })
}

fn keeps_a_member(plan: &Plan, set: &ApplySet) -> bool {
    let declared =
        plan.steps.iter().filter(|step| step.target.goal == Goal::Present && step.target.joins_set());
    declared.filter_map(Step::live).any(|live| set.label_on(&live.object).is_some())
}
