//! Decides whether a write changes its object: locally where that can be proven, and otherwise from its dry run.

use cluster::object::Live;
use cluster::object::compare::{content, patched, unchanged};
use cluster::object::conventions::labels;
use cluster::object::kinds::project;
use cluster::object::ownership::managers::ManagerEntry;
use cluster::object::ownership::takeover::Takeover;
use cluster::object::ownership::{managers, takeover};
use cluster::{Stored, Verb};
use serde_json::Value;

use super::first_write::must_go_first;
use super::repeated_keys;
use crate::engine::plan::set::membership;
use crate::engine::plan::{Change, DryRuns, Observed, Options, Prediction, Skip, Step, Write};
use crate::engine::state::State;

/// Decides the change without a dry run. Returns `None` if only the server can tell.
pub fn without_dry_run(
    options: &Options,
    step: &mut Step,
    write: &Write,
    dry_runs: DryRuns,
) -> Option<Change> {
    let only_patches = options.state == State::Patched;
    Some(match &step.observed {
        Observed::Absent if only_patches => {
            step.warnings.push("it does not exist, and state: patched does not create it".into());
            Change::Skip(Skip::NotApplicable)
        }
        Observed::Present(live) if only_patches && !options.selects(&live.object) => {
            Change::Skip(Skip::FilteredOut)
        }
        Observed::Hidden(forbidden) if only_patches => Change::Refused(forbidden.clone().into()),
        Observed::Present(live) if must_go_first(options, step, live) => Change::Deferred,
        _ if step.declaration.is_only_marks && write.body["metadata"]["annotations"].is_null() => {
            Change::Unchanged
        }
        Observed::Absent | Observed::Hidden(_) if dry_runs != DryRuns::All => Change::Create(write.clone()),
        Observed::Present(live) if is_provably_unchanged(options, write, live) => Change::Unchanged,
        Observed::Present(_) if dry_runs == DryRuns::None => Change::Update(write.clone()),
        _ => return None,
    })
}

fn is_provably_unchanged(options: &Options, write: &Write, live: &Live) -> bool {
    match write.verb {
        _ if write.pre_apply_patch.is_some() => false,
        Verb::Apply { .. } => {
            let managers = live.managers();
            unchanged::is_proven(&write.body, &live.object, &managers, &write.manager)
                && !is_takeover_due(options, write, &live.object, &managers)
        }
        Verb::StrategicPatch => {
            write.patch.is_none() && patched::changes_nothing(&write.body, &live.object, true)
        }
        Verb::MergePatch => patched::changes_nothing(&write.body, &live.object, false),
        _ => false,
    }
}

fn is_takeover_due(options: &Options, write: &Write, object: &Value, managers: &[ManagerEntry]) -> bool {
    options.writing.takes_over_fields
        && Takeover::new(&write.manager, &write.sibling_managers).is_due(object, managers)
        && !membership::is_fragment(object, managers, &write.manager)
}

/// Decides the change from the result of a successful dry run.
pub fn accepted(options: &Options, step: &mut Step, write: Write, stored: Stored) -> Change {
    let Stored { live: after, is_new, mut warnings } = stored;
    let Some(before) = step.live().cloned().filter(|_| !is_new) else {
        let is_guess = project::is_request(&write.body);
        step.prediction = Prediction { object: Some(after.object.clone()), warnings, is_guess };
        return Change::Create(write);
    };
    let is_plain_apply = write.verb.is_apply() && write.pre_apply_patch.is_none();
    if content::is_same(&before.object, &after.object, &write.body) {
        step.warnings.extend(warnings);
        let (old, new) = (before.managers(), after.managers());
        let owns_the_same =
            managers::applied_by(&old, &write.manager) == managers::applied_by(&new, &write.manager);
        let is_in_order = match write.verb {
            Verb::JsonPatch => !repeated_keys::reassigns_fields(&write),
            _ => !is_plain_apply || owns_the_same && !is_takeover_due(options, &write, &before.object, &old),
        };
        let has_our_notes = labels::notes(&before.object) == labels::notes(&after.object);
        let needs_no_write = is_in_order && has_our_notes && write.pre_apply_patch.is_none();
        return if needs_no_write { Change::Unchanged } else { Change::Adopt(write) };
    }
    if is_plain_apply {
        warnings.extend(takeover::taken_back(&before, &after, &write.manager, "would take"));
    }
    for (path, owner) in write.pre_apply_patch.iter().flat_map(|pre_apply_patch| {
        takeover::others_within(&before.managers(), &write.manager, &pre_apply_patch.removes)
    }) {
        let removed = if options.check_mode { "would remove" } else { "removed" };
        step.warnings.push(format!(
            "{removed} {path} of the field manager '{owner}', which ruled out what the template says"
        ));
    }
    step.prediction = Prediction { object: Some(after.object.clone()), warnings, is_guess: false };
    Change::Update(write)
}
