//! Decides which live objects a chart may write and delete: as under Helm, only those of its own release.

use std::collections::HashSet;

use cluster::object::conventions::{helm, labels};
use cluster::object::ownership::fields;
use cluster::object::ownership::managers::{ManagerEntry, PREFIX};
use cluster::object::ownership::walk::Place;
use cluster::object::{Id, Live, Object};
use serde_json::json;

use crate::engine::failure::{Code, Failure, Stage};
use crate::engine::manifest::Part;
use crate::engine::manifest::rules::Rules;
use crate::engine::plan::field_manager::manager;
use crate::engine::plan::removal::deletion_checks::Reason;
use crate::engine::plan::removal::{delete_unless_refused, deletion_checks};
use crate::engine::plan::set::membership;
use crate::engine::plan::{Change, Goal, Skip, Step, Target, TaskScope};
use crate::engine::release::{self, Release};

/// Fails each step of the chart whose object is not the release's to write. `hooks` are the ids of the chart's hooks.
pub fn refuse_what_others_hold(scope: TaskScope<'_>, hooks: &HashSet<Id>, steps: &mut [Step]) {
    let Some(release) = scope.release else { return };
    let is_concerned = |step: &&mut Step| {
        step.is_open() && step.target.part == Part::Chart && step.target.goal == Goal::Present
    };
    for step in steps.iter_mut().filter(is_concerned) {
        let Some(live) = step.live().filter(|live| !live.object.is_terminating()) else { continue };
        let is_own_hook = hooks.contains(&step.target.id) && live.object.annotation(helm::HOOK).is_some();
        let holder = other_holder(scope, release, &step.target, live).filter(|_| !is_own_hook);
        let problem = match &holder {
            _ if has_records_elsewhere(release, live) => Some(format!(
                "helm has installed it for a release '{}' that has no records in {}. If they are in another namespace, \
                 as with Flux, copy them here and set chart.take_over. If they are lost, remove the annotation \
                 meta.helm.sh/release-name and set chart.take_over",
                release.name, release.namespace
            )),
            Some(holder) if !scope.options.take_over => Some(format!(
                "it exists, and belongs to {holder}. Give the chart's object another name, or set chart.take_over to take this one"
            )),
            _ if release.is_taken_over || holder.is_some() => changed_random_values(&step.target, live),
            _ => None,
        };
        if let Some(problem) = problem {
            step.change = Change::Failed(Stage::Resolving, Failure::new(Code::Invalid, problem));
        }
    }
}

/// Skips each missing object that only an install makes, such as a Job that has seeded a database and expired.
pub fn skip_bygone(scope: TaskScope<'_>, steps: &mut [Step]) {
    let Some(release) = scope.release else { return };
    for step in steps
        .iter_mut()
        .filter(|step| step.is_open() && step.target.part == Part::Chart && step.live().is_none())
    {
        if release.bygone.iter().any(|object| release::is_about(object, &release.namespace, &step.target.id))
        {
            step.declaration.reasons.push("an upgrade would not make it again".into());
            step.change = Change::Skip(Skip::NotApplicable);
        }
    }
}

/// Says whose object it is. `None` if it is the release's own.
fn other_holder(scope: TaskScope<'_>, release: &Release, target: &Target, live: &Live) -> Option<String> {
    match helm::release_of(&live.object) {
        _ if release.has_marked(&live.object) => return None,
        Some((namespace, name)) => return Some(format!("the release '{name}' in {namespace}")),
        None => {}
    }
    let managers = live.managers();
    let has_our_manager =
        managers.iter().any(|entry| manager::belongs_to(entry.name(), &target.manager_without_set));
    if has_our_manager || is_member(scope, target, live) {
        return None;
    }
    // Version 0.2.0 wrote no marks, but named its field manager after the release.
    if let Some(other) =
        managers.iter().find_map(|entry| entry.name().strip_prefix(PREFIX)?.strip_prefix("charts/"))
    {
        return Some(format!("the release {other}"));
    }
    let mut people = managers.iter().filter(|entry| !entry.is_system()).map(ManagerEntry::name);
    let has_lost_its_marks = release.has_deployed(&target.id);
    let is_from_0_2 = release.has_old_state
        && people.clone().next().is_none_or(|_| people.clone().any(|name| name.starts_with(PREFIX)));
    if has_lost_its_marks || is_from_0_2 {
        return None;
    }
    Some(people.next().map_or("no release".into(), |name| format!("the field manager '{name}'")))
}

fn is_member(scope: TaskScope<'_>, target: &Target, live: &Live) -> bool {
    scope.apply_set().is_some_and(|set| {
        let managers = live.managers();
        membership::is_member(set, live, &managers, &scope.family_of_managers(target, Some(live), &managers))
    })
}

/// Whether a program that embeds Helm still runs this release. An uninstall leaves only what is marked to be kept.
fn has_records_elsewhere(release: &Release, live: &Live) -> bool {
    let is_helm = |entry: &ManagerEntry| {
        entry.name().contains("helm")
            && !entry.name().starts_with(PREFIX)
            && helm::has_release_mark(|keys| entry.owns(keys))
    };
    release.heads.is_empty()
        && !release.has_old_state
        && release.has_marked(&live.object)
        && labels::keep(&live.object).is_none()
        && live.managers().iter().any(is_helm)
}

fn changed_random_values(target: &Target, live: &Live) -> Option<String> {
    let changes = |field: &&String| {
        let patterns = Rules::leaving(std::slice::from_ref(*field)).left_fields(&target.object);
        let mut paths = patterns.iter().flat_map(|pattern| pattern.find(Place::top(&target.object, &[])));
        paths.any(|path| {
            fields::value_at(&live.object, &path)
                .is_some_and(|old| Some(old) != fields::value_at(&target.object, &path))
        })
    };
    let changed: Vec<&str> = target.random_fields.iter().filter(changes).map(String::as_str).collect();
    (!changed.is_empty()).then(|| {
        format!(
            "taking it over would change the random value of {}. Take the release over with the chart version and values \
             that it has, and upgrade afterwards. Or give the chart that value",
            changed.join(", ")
        )
    })
}

/// Decides the removal of a chart's object. Returns `None` if the usual rules for a removal apply.
pub fn leave_chart(scope: TaskScope<'_>, step: &mut Step, live: &Live) -> Option<Change> {
    let (target, release) = (step.target.clone(), scope.release?);
    match target.part {
        Part::Own | Part::Namespace => return None,
        Part::ChartCrds => {
            step.declaration.reasons.push("what is in a chart's crds/ is never deleted".into());
            return Some(Change::Skip(Skip::NotApplicable));
        }
        Part::Chart | Part::Leftover if is_member(scope, &target, live) => return None,
        Part::Chart | Part::Leftover => {}
    }
    let mut marks = json!({});
    helm::mark(&mut marks, &release.namespace, &release.name);
    let declared = if target.part == Part::Chart { &*target.object } else { &marks };
    let reason = Reason::LeavesChart { release, manager: &target.manager, declared };
    Some(delete_unless_refused(step, deletion_checks::permit(live, reason, &scope.options.deletion)))
}
