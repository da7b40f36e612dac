//! The option `drift`: notes what people have added to an object, and has the write remove it if asked to.

use cluster::Verb;
use cluster::object::ownership::drift;
use cluster::object::ownership::walk::Place;
use cluster::object::{Live, Object};
use serde_json::Value;

use super::{pre_apply_patch, repeated_keys};
use crate::engine::plan::set::membership::ADDED_TO;
use crate::engine::plan::{Method, OnDrift, Options, Step, Write};
use crate::engine::state::State;

/// Notes the drift in `step`. It uses only the object that was already read, so it costs no request. Returns whether it
/// has changed `write` to remove the drift.
pub fn heed_drift(options: &Options, step: &mut Step, write: &mut Write, may_remove: bool) -> bool {
    step.drift.clear();
    let target = step.target.clone();
    // Only a whole manifest can have drift. A patch does not claim to describe all of its object.
    let is_declared_whole = options.writing.method == Method::Apply
        && options.state == State::Present
        && !target.rules.is_create_only()
        && target.event.is_none();
    let Some(live) = step.live().filter(|live| live.may_have_manager(drift::BY_HAND)).cloned() else {
        return false;
    };
    if options.drift == OnDrift::Ignore || !is_declared_whole {
        return false;
    }
    let managers = live.managers();
    let patterns = target.rules.left_fields(&live.object);
    let left: Vec<_> =
        patterns.iter().flat_map(|pattern| pattern.find(Place::top(&live.object, &managers))).collect();
    step.drift = drift::find(&live.object, &managers, &target.object, &left);
    if step.drift.is_empty() {
        return false;
    }
    let is_anothers = write.body.annotation(ADDED_TO).is_some()
        || drift::is_anothers_object(&live.object, &managers, &write.manager);
    let (removes, fate) = match options.drift {
        OnDrift::Remove if is_anothers => (false, "It stays, since the task only adds to this object"),
        OnDrift::Remove if !may_remove => (false, "It stays, since the server refuses its removal"),
        OnDrift::Remove => (true, ""),
        _ => (false, "Put it into the template, or set drift to remove or ignore"),
    };
    for drift in &step.drift {
        let what = format!("{} was added by hand ({})", drift.fields.join(", "), drift.manager);
        match removes {
            true => step.declaration.reasons.push(format!("{what}, and goes (drift: remove)")),
            false => step.declaration.warnings.push(format!("drift: {what}. {fate}")),
        }
    }
    if removes {
        let managers = write.pre_apply_patch.as_ref().map_or(&managers, |earlier| &earlier.managers);
        let claimed = drift::claimed(&live.object, managers, &step.drift, &write.manager);
        if write.verb == Verb::JsonPatch {
            let owners = Live::with_managers(Value::clone(&live.object), &claimed);
            *write = repeated_keys::in_place_of_apply(write.clone(), &live, &owners);
        } else {
            write.pre_apply_patch = Some(pre_apply_patch::for_new_owners(write, &live, &claimed));
        }
    }
    removes
}
