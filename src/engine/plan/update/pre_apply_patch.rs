//! Builds the patch that is sent before a server-side apply, where the apply alone would fail or store the wrong thing.

use cluster::object::input::normalize;
use cluster::object::kinds::repeated;
use cluster::object::ownership::fields::Path;
use cluster::object::ownership::managers::ManagerEntry;
use cluster::object::ownership::walk::Place;
use cluster::object::ownership::{displaced, fields, managers, simulate, takeover};
use cluster::object::{Live, Object, identity};
use cluster::{ApiError, Verb};
use serde_json::Value;

use crate::engine::plan::Write;

/// A patch that prepares an object for an apply. Both forms are JSON patches that are valid only for the observed
/// `resourceVersion`.
#[derive(Clone, PartialEq)]
pub struct PreApplyPatch {
    /// The patch that is sent before the apply.
    pub patch: Value,
    /// A patch with the combined effect of `patch` and the apply, since one dry run cannot build on another.
    pub dry_run_patch: Value,
    /// The fields of other managers that are removed, because they are incompatible with the manifest.
    pub removes: Vec<Path>,
    /// The field managers as `patch` leaves them.
    pub managers: Vec<ManagerEntry>,
}

impl PreApplyPatch {
    /// Builds a patch that changes only `managedFields`.
    fn reassigning(write: &Write, live: &Live, managers: &[ManagerEntry], removes: Vec<Path>) -> Self {
        let applied =
            simulate::apply(&write.body, &repeated::without_repeats(&live.object), managers, &write.manager);
        let [patch, dry_run_patch] = [Value::clone(&live.object), applied]
            .map(|object| live.patch_to(&Live::with_managers(object, managers)));
        Self { patch, dry_run_patch, removes, managers: managers.to_vec() }
    }
}

/// Returns a patch if the write empties a mapping or list. An apply would turn it into null when it loses its last
/// entry, so the patch makes the change instead: https://github.com/kubernetes/kubernetes/issues/135841
pub fn for_emptied(write: &Write, live: &Live) -> Option<PreApplyPatch> {
    let is_built_in = identity::is_built_in(live.object.group());
    let is_emptied = |place: &Place| {
        fields::value_at(&live.object, &place.path)
            .is_some_and(|old| !old.is_null() && !normalize::is_empty(old))
    };
    let null_differs = |key: &str, value: &Value| {
        let is_same_as_null = is_built_in && (value.is_array() || key == "resources");
        normalize::is_empty(value) && !is_same_as_null && !(is_built_in && normalize::is_plain_map(key))
            || !is_built_in && holds_only_empty_lists(value)
    };
    if !Place::top(&write.body, &[]).search(&null_differs).iter().any(is_emptied) {
        return None;
    }
    let managers = live.managers();
    let applied = simulate::apply(&write.body, &live.object, &managers, &write.manager);
    let abandoned = simulate::abandoned(&write.body, &managers, &write.manager);
    let loses_our_entries = |place: &Place| {
        place.path[0] != "f:metadata"
            && abandoned.iter().any(|path| path.starts_with(&place.path))
            && is_emptied(place)
    };
    let theirs = managers::fields_of(managers.iter().filter(|entry| entry.name() != write.manager));
    let is_overwritten = |path| fields::value_at(&applied, path) != fields::value_at(&live.object, path);
    // Without `force`, leave it to the apply to report a conflict with another manager.
    let may_patch = write.verb == (Verb::Apply { force: true })
        || !fields::leaves(&theirs).any(|path: &Path| is_overwritten(path));
    if !may_patch || !Place::top(&write.body, &managers).search(&null_differs).iter().any(loses_our_entries) {
        return None;
    }
    let patch = live.patch_to(&Live::with_managers(applied, &managers));
    Some(PreApplyPatch { dry_run_patch: patch.clone(), patch, removes: Vec::new(), managers })
}

/// Whether a mapping holds nothing but empty lists. No manager owns an empty list with merge keys, so an apply treats
/// such a mapping as empty.
fn holds_only_empty_lists(value: &Value) -> bool {
    let is_hollow =
        |child: &Value| child.as_array().is_some_and(Vec::is_empty) || holds_only_empty_lists(child);
    value.as_object().is_some_and(|map| !map.is_empty() && map.values().all(is_hollow))
}

/// Returns the API version that the server says it cannot convert a custom resource to.
pub fn dropped_version(refusal: &ApiError) -> Option<&str> {
    let (_, rest) = refusal.message.split_once("request to convert CR to an invalid group/version: ")?;
    rest.split([' ', ',', ')']).next()
}

/// Returns a patch that moves `managedFields` entries from the `dropped` API versions to the object's current one. No
/// apply succeeds while an entry names a version that the CRD has dropped:
/// https://github.com/kubernetes/kubernetes/issues/111937
pub fn for_dropped_versions(write: &Write, live: &Live, dropped: &[String]) -> PreApplyPatch {
    let mut moved = Vec::new();
    for mut entry in live.managers() {
        if entry.api_version.as_ref().is_some_and(|version| dropped.contains(version)) {
            entry.api_version = Some(live.object.api_version().into());
        }
        managers::add(&mut moved, entry);
    }
    for_new_owners(write, live, &moved)
}

/// Returns a patch that replaces the object's `managedFields` with `managers`.
pub fn for_new_owners(write: &Write, live: &Live, managers: &[ManagerEntry]) -> PreApplyPatch {
    let mut pre_apply_patch = PreApplyPatch::reassigning(write, live, managers, Vec::new());
    if for_emptied(write, &Live::with_managers(Value::clone(&live.object), managers)).is_some() {
        pre_apply_patch.patch = pre_apply_patch.dry_run_patch.clone();
    }
    pre_apply_patch
}

/// Returns a patch that makes us the owner of the fields that caused the refusal, so that the apply removes them.
/// Returns `None` if there are no such fields, or if they may not be taken.
pub fn for_obstacles(write: &Write, refusal: &ApiError, live: &Live) -> Option<PreApplyPatch> {
    let earlier = write.pre_apply_patch.as_ref();
    if !refusal.is(422) || earlier.is_some_and(|earlier| !earlier.removes.is_empty()) {
        return None;
    }
    let managers = earlier.map_or_else(|| live.managers(), |earlier| earlier.managers.clone());
    let mut paths = leftovers(write, refusal, &managers);
    if identity::is_built_in(write.body.group()) {
        paths.extend(displaced::find(&write.body, &live.object));
    }
    let may_take = write.verb == (Verb::Apply { force: true })
        || takeover::others_within(&managers, &write.manager, &paths).is_empty();
    if !may_take || paths.is_empty() {
        return None;
    }
    let claimed =
        takeover::claim(&Live::with_managers(Value::clone(&live.object), &managers), &write.manager, &paths)
            .managers();
    Some(PreApplyPatch::reassigning(write, live, &claimed, paths))
}

/// Returns the sections that were mostly ours and have left the manifest, but in which other managers still own fields.
/// The server refuses the incomplete section that would remain: https://github.com/kubernetes/kubernetes/issues/108081
fn leftovers(write: &Write, refusal: &ApiError, managers: &[ManagerEntry]) -> Vec<Path> {
    let abandoned = simulate::abandoned(&write.body, managers, &write.manager);
    let section_of = |path: &Path| {
        let depth = (1..path.len()).find(|depth| fields::value_at(&write.body, &path[..*depth]).is_none())?;
        Some(path[..depth].to_vec())
    };
    let mut sections: Vec<Path> = abandoned.iter().filter_map(section_of).collect();
    sections.dedup();
    let ours = managers::applied_by(managers, &write.manager);
    let theirs = managers::fields_of(managers.iter().filter(|entry| !entry.is_apply_of(&write.manager)));
    sections.retain(|section| {
        let is_inside = |path: &&Path| path.starts_with(section) && !fields::is_item_key(path);
        let rest = fields::leaves(&theirs).filter(is_inside).filter(|path| !ours.contains(*path)).count();
        (1..=abandoned.iter().filter(is_inside).count()).contains(&rest)
            && refusal.fields().iter().any(|field| lies_in(field, section))
    });
    sections
}

/// Whether a field that an error names is inside `section`. Errors identify list items by index and `managedFields` by
/// merge key, so only the field names are compared.
fn lies_in(field: &str, section: &Path) -> bool {
    let mut keys = field.split('.').map(|part| part.split('[').next().unwrap_or(part));
    section.iter().filter_map(|step| step.strip_prefix("f:")).all(|key| keys.next() == Some(key))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{live, refusal, yaml};

    fn applying(spec: &str, force: bool) -> Write {
        Write {
            verb: Verb::Apply { force },
            body: yaml(&format!("{{apiVersion: example.com/v1, spec: {spec}}}")).into(),
            manager: "us".into(),
            sibling_managers: Vec::new(),
            pre_apply_patch: None,
            patch: None,
            needs_same_version: false,
        }
    }

    fn stored(spec: &str, managers: &[&str]) -> Live {
        live(&format!("{{apiVersion: example.com/v1, metadata: {{}}, spec: {spec}}}"), managers)
    }

    #[test]
    fn a_patch_goes_first_only_where_we_empty_something() {
        for (spec, managers, force, expected) in [
            ("{m: {}}", vec!["us Apply spec.m.a"], false, true),
            ("{m: {a: 2}}", vec!["us Apply spec.m.a"], true, false),
            ("{m: {}}", vec!["us Apply spec.m", "them Update spec.m.a"], true, false),
            ("{m: {}, b: 2}", vec!["us Apply spec.m.a", "them Update spec.b"], true, true),
            ("{m: {}, b: 2}", vec!["us Apply spec.m.a", "them Update spec.b"], false, false),
        ] {
            let found = for_emptied(&applying(spec, force), &stored("{m: {a: 1}, b: 1}", &managers));
            assert_eq!(found.is_some(), expected, "{spec} {managers:?} {force}");
        }
    }

    #[test]
    fn leftovers_go_only_from_a_section_that_was_ours_and_is_refused() {
        let mostly_ours = ["us Apply spec.m.a spec.m.b", "them Update spec.m.c"];
        for (managers, field, force, expected) in [
            (mostly_ours, "spec.m.a", true, true),
            (mostly_ours, "spec.other", true, false),
            (mostly_ours, "spec.m.a", false, false),
            (["us Apply spec.m.a", "them Update spec.m.b spec.m.c"], "spec.m.a", true, false),
        ] {
            let refusal = refusal(422, "Invalid", &format!("{field}: Required value"));
            let found = for_obstacles(
                &applying("{}", force),
                &refusal,
                &stored("{m: {a: 1, b: 1, c: 1}}", &managers),
            );
            assert_eq!(found.is_some(), expected, "{managers:?} {field} {force}");
        }
    }
}
