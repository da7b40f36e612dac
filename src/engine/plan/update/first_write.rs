//! Builds the first request to try for bringing an object in line with its document, before any fallback.

use std::rc::Rc;

use cluster::Verb;
use cluster::object::kinds::{project, repeated};
use cluster::object::ownership::managers::{ManagerEntry, PREFIX};
use cluster::object::ownership::{fields, managers};
use cluster::object::{Live, Object};
use serde_json::Value;

use super::{fallback, pre_apply_patch, repeated_keys, stale_defaults};
use crate::engine::manifest::Contest;
use crate::engine::plan::field_manager::{inherited, manager, passes};
use crate::engine::plan::helm::helm_takeover;
use crate::engine::plan::set::membership;
use crate::engine::plan::{Declaration, Goal, Method, Observed, Options, Step, Target, TaskScope, Write};
use crate::engine::state::State;

pub fn first_write(scope: TaskScope<'_>, step: &Step) -> Write {
    let Target { manager_without_set, sharing, .. } = &*step.target;
    let Declaration { object, is_only_marks, needs_same_version, .. } = &step.declaration;
    let live = step.live().map(|live| &**live);
    let set = scope.apply_set().filter(|_| step.target.joins_set());
    let pass = scope.options.pass.as_ref();
    // Only sets and passes need `managedFields` here, and parsing them is the most expensive part of a rerun.
    let has_company = set.is_some() || pass.is_some() || sharing.contest != Contest::None;
    let others =
        live.filter(|live| has_company || live.may_have_manager("#")).map(Live::managers).unwrap_or_default();
    let family = scope.family_of_managers(&step.target, live, &others);
    let body = match set.filter(|_| !is_only_marks) {
        Some(set) => Rc::new(membership::enlist(set, object, live, &others, &family)),
        None => object.clone(),
    };
    let manager = match scope.options.writing.method {
        Method::Apply => passes::manager(&family, pass, &body, sharing, &others),
        _ => family.clone(),
    };
    // A set does not assume that another template's manager is its own under an old name. If that guess were wrong,
    // pruning would delete the other template's object.
    let is_other_template = |name: &str| {
        set.is_some() && name.starts_with(PREFIX) && !manager::belongs_to(name, manager_without_set)
    };
    let is_sibling = |entry: &&ManagerEntry| {
        entry.name() != manager
            && (has_company || manager != family)
            && (manager::belongs_to(entry.name(), &family)
                || membership::is_of_a_set(entry)
                || is_other_template(entry.name()))
    };
    let is_joining =
        set.zip(live).is_some_and(|(set, live)| !membership::is_member(set, live, &others, &family));
    let write = Write {
        verb: Verb::Apply { force: scope.options.writing.force_conflicts },
        sibling_managers: others.iter().filter(is_sibling).map(|entry| entry.name().to_owned()).collect(),
        body,
        manager,
        pre_apply_patch: None,
        patch: None,
        needs_same_version: scope.options.writing.needs_same_version || is_joining || *needs_same_version,
    };
    match (&step.observed, scope.options.writing.method) {
        _ if *is_only_marks => Write { verb: Verb::MergePatch, ..write },
        (Observed::Present(live), Method::Apply) => apply_over(scope, step, live, write),
        (Observed::Absent, Method::Apply)
            if step.target.is_addressable()
                && !project::is_project(object)
                && !repeated::has_repeats(object) =>
        {
            write
        }
        // If the object cannot be read, a create is the only request whose result we can be sure of.
        (Observed::Absent | Observed::Hidden(_), _) => write.as_creation(),
        (_, Method::Replace) => Write { verb: Verb::Replace, needs_same_version: true, ..write },
        (Observed::Present(live), Method::Patch) => patch_over(scope.options, live, write),
    }
}

/// The live object with the field managers that an apply should meet.
pub struct Owners<'a> {
    found: &'a Live,
    changed: Option<Live>,
}

impl Owners<'_> {
    pub fn live(&self) -> &Live {
        self.changed.as_ref().unwrap_or(self.found)
    }

    pub fn change(&mut self, live: Live) {
        self.changed = Some(live);
    }
}

fn apply_over(scope: TaskScope<'_>, step: &Step, live: &Live, mut write: Write) -> Write {
    let mut owners = Owners { found: live, changed: None };
    if !step.declaration.inherited.is_empty() {
        owners.change(inherited::handed_over(live, &step.declaration.inherited, &write.manager));
    }
    if let Some(managers) = helm_takeover::taking_over(scope, step, owners.live(), &mut write)
        && managers != owners.live().managers()
    {
        owners.change(Live::with_managers(Value::clone(&live.object), &managers));
    }
    // Such a patch overwrites the values of others, as only a forced apply may.
    if repeated::has_repeats(&write.body) && scope.options.writing.force_conflicts {
        return repeated_keys::in_place_of_apply(write, live, owners.live());
    }
    if repeated::has_repeats(&live.object) {
        repeated_keys::reclaim(&write, &mut owners);
    }
    stale_defaults::claim(&write, &mut owners);
    let pre_apply_patch = match owners.changed {
        Some(changed) => Some(pre_apply_patch::for_new_owners(&write, live, &changed.managers())),
        None => pre_apply_patch::for_emptied(&write, live),
    };
    Write { pre_apply_patch, ..write }
}

fn patch_over(options: &Options, live: &Live, write: Write) -> Write {
    let mut write = Write { verb: fallback::first_patch_type(&options.writing), ..write };
    if options.state != State::Patched {
        write = stale_defaults::unset(write, live);
    }
    if write.verb == Verb::StrategicPatch { repeated_keys::with_whole_lists(write, live) } else { write }
}

/// Whether the object is being deleted, and must be gone before it is written. An earlier write would be lost with the
/// object. The exception is a write that may remove a finalizer, and so let the deletion finish.
pub fn must_go_first(options: &Options, step: &Step, live: &Live) -> bool {
    if !live.object.is_terminating() || step.target.goal != Goal::Present || options.state == State::Patched {
        return false;
    }
    if step.target.rules.is_create_only() {
        return true;
    }
    let declared = step.target.object.pointer("/metadata/finalizers");
    let is_ours = |entry: &&ManagerEntry| manager::belongs_to(entry.name(), &step.target.manager);
    let drops_a_finalizer = match options.writing.method {
        Method::Apply => managers::fields_of(live.managers().iter().filter(is_ours)).iter().any(|path| {
            path.starts_with(&fields::path(&["metadata", "finalizers"]))
                && fields::value_at(&step.target.object, path).is_none()
        }),
        Method::Patch => declared.is_some(),
        Method::Replace => true,
    };
    !drops_a_finalizer
}
