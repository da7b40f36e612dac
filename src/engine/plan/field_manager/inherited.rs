//! The field managers that are known to be ours under another name. Their fields pass to us before the apply, so that
//! those which have left the template go, and so that an interruption leaves nothing shared.

use cluster::object::compare::content;
use cluster::object::ownership::fields::{self, Path};
use cluster::object::ownership::managers::{self, ManagerEntry, PREFIX};
use cluster::object::{Live, Object};
use serde_json::Value;

use super::{manager, passes};
use crate::engine::manifest::Sharing;
use crate::engine::plan::set::membership;
use crate::engine::plan::{Method, Target, TaskScope};

/// The names of the managers whose fields the target's manager inherits.
pub fn find(scope: TaskScope<'_>, target: &Target, live: &Live) -> Vec<String> {
    let writing = &scope.options.writing;
    let may_join =
        scope.set.is_some() && target.joins_set() && live.may_have_manager(&target.manager_without_set);
    if writing.method != Method::Apply
        || !writing.takes_over_fields
        || !(may_join || live.may_have_manager("#"))
    {
        return Vec::new();
    }
    let managers = live.managers();
    let family = scope.family_of_managers(target, Some(live), &managers);
    let is_there = |name: &String| managers.iter().any(|entry| entry.name() == name);
    let is_member = scope.apply_set().is_some_and(|set| membership::is_member(set, live, &managers, &family));
    let before_the_set = (may_join && !is_member).then(|| before_the_set(scope, target, live, &managers));
    manager::while_rolling_back(&family)
        .filter(is_there)
        .into_iter()
        .chain(before_the_set.flatten())
        .collect()
}

/// The manager that the same file had before its task was given a set.
fn before_the_set(
    scope: TaskScope<'_>,
    target: &Target,
    live: &Live,
    managers: &[ManagerEntry],
) -> Option<String> {
    let sharing = Sharing { declarer: target.sharing.without_set.clone()?, ..target.sharing.clone() };
    let pass = scope.options.pass.as_ref();
    let name = passes::manager(&target.manager_without_set, pass, &target.object, &sharing, managers);
    let entry = managers.iter().find(|entry| entry.is_apply_of(&name) && !membership::is_of_a_set(entry))?;
    let is_inline = target.manager_without_set == format!("{PREFIX}inline");
    is_same_template(&target.object, &live.object, entry, is_inline).then_some(name)
}

/// Another file of the same name may have set other keys of the object, and all inline definitions share one manager.
fn is_same_template(declared: &Value, object: &Value, entry: &ManagerEntry, is_inline: bool) -> bool {
    let owned = entry.fields();
    let is_declared = |path: &&Path| fields::value_at(declared, path).is_some();
    if is_inline {
        let (staying, leaving): (Vec<_>, Vec<_>) = fields::leaves(&owned).partition(is_declared);
        return staying.len() >= leaving.len();
    }
    let content = content::chosen(object, &owned);
    content.is_empty() || content.iter().any(is_declared)
}

/// The object as it is once `heir` has inherited the fields of `names`.
pub fn handed_over(live: &Live, names: &[String], heir: &str) -> Live {
    let mut after = Vec::new();
    for entry in live.managers() {
        let is_inherited = names.iter().any(|name| name == entry.name());
        let api_version = entry.api_version.as_deref().unwrap_or(live.object.api_version());
        let entry =
            if is_inherited { managers::entry(heir, "Apply", api_version, &entry.fields()) } else { entry };
        managers::add(&mut after, entry);
    }
    Live::with_managers(Value::clone(&live.object), &after)
}
