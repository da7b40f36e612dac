//! The role `manifests` applies all of its applications, and only then prunes them. Each stage is a call of its own.
//!
//! The second call renders the templates again, and they may then give something else. So it writes no document, and
//! prunes only what the first call has found.

use cluster::object::Object;

use super::{Change, Goal, Options, Plan, Skip, Step};
use crate::engine::frontend::RoleStage;
use crate::engine::state::State;

/// Whether the call leaves pruning to a later one.
pub fn defers_pruning(options: &Options) -> bool {
    options.state != State::Absent
        && options.application.as_ref().is_some_and(|call| call.stage == RoleStage::Apply)
}

/// Whether the call is that later one.
pub fn only_prunes(options: &Options) -> bool {
    options.state != State::Absent
        && options.application.as_ref().is_some_and(|call| call.stage == RoleStage::Prune)
}

/// Takes the pruning out of a plan that has been decided.
pub fn defer_pruning(plan: &mut Plan) {
    // Old config may be out of use once the task's changes are made.
    let may_free_config = plan.steps.iter().any(|step| step.target.goal == Goal::Present && step.writes());
    for step in
        plan.steps.iter_mut().filter(|step| step.target.goal == Goal::Pruned && step.target.joins_set())
    {
        match step.change {
            Change::Delete(_) | Change::LeaveSet(_) | Change::Refused(_) => {}
            Change::Skip(Skip::InUse) if may_free_config => {}
            _ => continue,
        }
        step.change = Change::Skip(Skip::UntilPruneStage);
    }
}

/// Takes all else out of a plan that is still to be decided.
pub fn keep_only_pruning(steps: &mut [Step], options: &Options) {
    let Some(call) = &options.application else { return };
    let is_due =
        |step: &Step| step.target.goal == Goal::Pruned && call.leaving.contains(step.target.object.uid());
    for step in steps.iter_mut().filter(|step| !is_due(step)) {
        step.change = Change::Skip(Skip::NotInThisStage);
    }
}

/// The uids of the existing objects that the plan declares, and of the members that it prunes now or later.
pub fn declared_and_leaving(plan: &Plan) -> [Vec<String>; 2] {
    let uids = |is_wanted: fn(&Step) -> bool| {
        let live = plan.steps.iter().filter(|step| is_wanted(step)).filter_map(Step::live);
        live.map(|live| live.object.uid().to_owned()).collect()
    };
    [uids(|step| step.target.goal == Goal::Present), uids(Step::prunes)]
}
