//! Makes Helm's fields ours, after `chart.take_over` or after somebody has run `helm` on a release of ours.

use std::collections::HashSet;
use std::rc::Rc;

use cluster::object;
use cluster::object::conventions::helm;
use cluster::object::input::normalize;
use cluster::object::ownership::fields::{Fields, Path};
use cluster::object::ownership::managers::{ManagerEntry, PREFIX};
use cluster::object::ownership::{fields, managers};
use cluster::object::{Live, Object};
use serde_json::Value;

use crate::engine::manifest::Part;
use crate::engine::plan::set::membership::{ADDED_TO, ADOPTED_FROM, HELM_RELEASE};
use crate::engine::plan::{Step, TaskScope, Write};

/// A program that embeds Helm, such as Flux, has a field manager of its own name. So has another release of ours.
fn is_helms(entry: &ManagerEntry, live: &Live, write: &Write) -> bool {
    let is_our_release = helm::release_of(&live.object) == helm::release_of(&write.body);
    let is_ours = entry.name() == write.manager || is_our_release && entry.name().starts_with(PREFIX);
    !is_ours && (entry.name() == "helm" || helm::has_release_mark(|keys| entry.owns(keys)))
}

/// Returns the object's `managedFields` as they will be after the takeover.
///
/// Only the fields that Helm's `manifests` declare pass to us, so the apply removes them if its body lacks them. Helm 3
/// also owns the server's defaults, and removing one of those could restart Pods. They stay, with no owner.
fn managers_after_takeover(
    live: &Live,
    manifests: &[Value],
    declared: &Value,
    write: &Write,
) -> Vec<ManagerEntry> {
    let all = live.managers();
    let names: HashSet<&str> =
        all.iter().filter(|entry| is_helms(entry, live, write)).map(ManagerEntry::name).collect();
    let is_of_helm = |entry: &ManagerEntry| names.contains(entry.name()) && entry.subresource().is_empty();
    let (helms, mut managers_after_takeover): (Vec<ManagerEntry>, Vec<ManagerEntry>) =
        all.iter().cloned().partition(is_of_helm);

    let has = |object: &Value, path: &Path| fields::value_at(object, path).is_some();
    let marks: Fields =
        helm::MARKS.iter().map(|[place, key]| fields::path(&["metadata", place, key])).collect();
    // A field that was left out of the write for a rule or an autoscaler must keep its value.
    let is_left = |path: &Path| {
        !has(&write.body, path) && (has(declared, path) || *path == fields::path(&["spec", "replicas"]))
    };
    let mut fields = managers::fields_of(&helms);
    fields.extend(managers::unowned_data(&live.object, &all));
    fields.retain(|path| {
        marks.contains(path) || manifests.iter().any(|manifest| has(manifest, path)) && !is_left(path)
    });
    if !fields.is_empty() {
        managers::add(
            &mut managers_after_takeover,
            managers::entry(&write.manager, "Apply", live.object.api_version(), &fields),
        );
    }
    managers_after_takeover
}

/// Returns the field managers with which the apply removes what only Helm's manifests had. `None` if Helm has not
/// written the object.
pub fn taking_over(
    scope: TaskScope<'_>,
    step: &Step,
    live: &Live,
    write: &mut Write,
) -> Option<Vec<ManagerEntry>> {
    let release =
        scope.release.filter(|_| step.target.part == Part::Chart && step.target.rules.hook.is_none())?;
    helm::release_of(&live.object)?;
    live.managers().iter().find(|entry| is_helms(entry, live, write))?;
    if write.body.annotation(ADOPTED_FROM).is_some() {
        let body = Rc::make_mut(&mut write.body);
        object::set(body, &["metadata", "annotations", ADOPTED_FROM], HELM_RELEASE);
        object::remove(body, "/metadata/annotations", ADDED_TO);
    }
    let mut manifests: Vec<Value> = release.earlier_manifests(&step.target.id).into_iter().cloned().collect();
    manifests.iter_mut().for_each(normalize::fold_string_data);
    manifests.iter_mut().for_each(normalize::declare_account_alias);
    manifests.push(Value::clone(&write.body));
    Some(managers_after_takeover(live, &manifests, &step.target.object, write))
}

#[cfg(test)]
mod tests {
    use cluster::Verb;

    use super::*;
    use crate::testing::{live, spelt, yaml};

    #[test]
    fn what_helm_declared_passes_to_us_and_defaults_to_nobody() {
        let live = live(
            "{apiVersion: apps/v1, kind: Deployment}",
            &[
                "flux Update spec.kept spec.dropped spec.left spec.default spec.replicas \
                 metadata.annotations:meta.helm.sh/release-name",
                "person Update spec.theirs",
            ],
        );
        let write = Write {
            verb: Verb::Apply { force: true },
            body: yaml("{spec: {kept: 1}}").into(),
            manager: "us".into(),
            sibling_managers: Vec::new(),
            pre_apply_patch: None,
            patch: None,
            needs_same_version: false,
        };
        let manifest = yaml("{spec: {kept: 1, dropped: 1, left: 1, replicas: 3, theirs: 1}}");
        let managers =
            spelt(&managers_after_takeover(&live, &[manifest], &yaml("{spec: {kept: 1, left: 2}}"), &write));
        let [theirs, ours] = &managers[..] else { panic!("{managers:?}") };
        assert_eq!(theirs, "person spec.theirs");
        assert!(
            ours.starts_with("us metadata.annotations") && ours.ends_with(" spec.dropped spec.kept"),
            "{ours}"
        );
    }
}
