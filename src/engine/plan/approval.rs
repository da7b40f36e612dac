//! Enforces the option `approve`: a step that is planned again must not do more than the approved plan showed.

use std::rc::Rc;

use cluster::object::compare::{content, delta};
use cluster::object::ownership::fields;
use cluster::object::{Live, Object};
use serde_json::Value;

use super::removal::deletion_checks;
use super::{Change, Goal, Skip, Step};
use crate::engine::failure::{Code, Failure};

/// A step as it stood in the approved plan.
#[derive(Clone)]
pub struct Approved {
    /// The object as the approved plan saw it. `None` if it was absent or being deleted.
    live: Option<Rc<Live>>,
    deletes: bool,
}

pub fn note(step: &mut Step) {
    let live = step.live().filter(|live| !live.object.is_terminating()).cloned();
    let deletes = matches!(step.change, Change::Delete(_) | Change::Recreate(_));
    step.approved = Some(Approved { live, deletes });
}

/// Refuses the step if it goes beyond what was approved. Pruning that was not approved is postponed instead.
pub fn hold(step: &mut Step) {
    // Approving a hook approves running it, whatever object an earlier run has left behind.
    let Some(approved) = step.approved.as_ref().filter(|_| step.target.event.is_none()) else { return };
    if matches!(step.change, Change::Delete(_)) && !approved.deletes && step.target.goal == Goal::Pruned {
        return step
            .skip(Skip::Postponed, "it is not pruned yet, since the approved plan does not show that");
    }
    if let Some(what) = excess(step, approved) {
        let message = format!("{what} since the plan was approved, so it is not written. Review a new plan");
        step.change = Change::Refused(Failure::new(Code::NotApproved, message));
    }
}

fn excess(step: &Step, approved: &Approved) -> Option<String> {
    let substance = |live: &Rc<Live>| delta::substance(&live.object, &live.managers());
    match (&step.change, &approved.live, step.live()) {
        (Change::Create(_), Some(_), _) if !approved.deletes => Some("somebody has deleted it".into()),
        (Change::Delete(_) | Change::Recreate(_), then, now) => {
            let is_as_shown = approved.deletes && then.as_ref().map(substance) == now.map(substance);
            (!is_as_shown).then(|| "it has changed".into())
        }
        (Change::Update(_), None, Some(now)) if deletion_checks::is_somebodys(now) => {
            Some("somebody has created it".into())
        }
        (Change::Update(_), then, Some(now)) => {
            let then = then.as_ref().map_or(&Value::Null, |live| &live.object);
            let [before, after] =
                [&now.object, step.prediction.object.as_ref()?].map(|form| content::bare(form, false));
            let mut overwritten = delta::changed_paths(&before, &after);
            overwritten.retain(|path| fields::value_at(then, path) != fields::value_at(&now.object, path));
            let names: Vec<String> = overwritten.iter().map(|path| fields::spell(path)).collect();
            (!names.is_empty()).then(|| format!("somebody has changed {}", names.join(", ")))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use cluster::Verb;

    use super::*;
    use crate::engine::plan::Write;
    use crate::testing::{live, step, yaml};

    #[test]
    fn only_a_change_that_the_write_would_undo_is_refused() {
        for (now, is_refused) in [
            ("{data: {a: old, b: old}}", false),
            ("{data: {a: old, b: theirs}, metadata: {annotations: {x: y}}, status: {z: 1}}", false),
            ("{data: {a: theirs, b: old}}", true),
            ("{data: {b: old}}", true),
        ] {
            let mut step = step("{data: {a: old, b: old}}", Goal::Present);
            note(&mut step);
            step.observe(Some(live(now, &[]).into()));
            let mut after = yaml(now);
            after["data"]["a"] = "new".into();
            let (verb, body, (manager, sibling_managers, pre_apply_patch, needs_same_version)) =
                (Verb::Create, after.into(), Default::default());
            let write = Write {
                verb,
                body,
                manager,
                sibling_managers,
                pre_apply_patch,
                needs_same_version,
                patch: None,
            };
            (step.prediction.object, step.change) = (Some(write.body.clone()), Change::Update(write));
            hold(&mut step);
            assert_eq!(matches!(step.change, Change::Refused(_)), is_refused, "{now}");
        }
    }
}
