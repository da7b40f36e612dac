//! The option `chart.take_over`: Helm's fields become ours, and what is left of its release is deleted.

use std::collections::HashSet;
use std::rc::Rc;

use cluster::object::conventions::helm;
use cluster::object::input::normalize;
use cluster::object::ownership::fields::{Fields, Path};
use cluster::object::ownership::managers::ManagerEntry;
use cluster::object::ownership::{fields, managers};
use cluster::object::{Id, Live, Object};
use cluster::{Cluster, Lookup, ResourceType, object};
use serde_json::Value;

use crate::engine::failure::Failure;
use crate::engine::manifest::Part;
use crate::engine::manifest::release::Release;
use crate::engine::plan::set::membership::{ADDED_TO, ADOPTED_FROM, HELM_RELEASE};
use crate::engine::plan::{Goal, Plan, Step, TaskScope, Write};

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
    // A program that embeds Helm, such as Flux, uses its own name as the field manager.
    let is_helm =
        |entry: &&ManagerEntry| entry.name() == "helm" || helm::has_release_mark(|keys| entry.owns(keys));
    let names: HashSet<&str> =
        all.iter().filter(is_helm).map(ManagerEntry::name).filter(|name| *name != write.manager).collect();
    let is_helms = |entry: &ManagerEntry| names.contains(entry.name()) && entry.subresource().is_empty();
    let (helms, mut managers_after_takeover): (Vec<ManagerEntry>, Vec<ManagerEntry>) =
        all.iter().cloned().partition(is_helms);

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

/// Returns the field managers with which the apply removes what only Helm's manifests had.
pub fn taking_over(
    scope: TaskScope<'_>,
    step: &Step,
    live: &Live,
    release: &Release,
    write: &mut Write,
) -> Vec<ManagerEntry> {
    if scope.set.is_some() && step.target.joins_set() {
        let body = Rc::make_mut(&mut write.body);
        object::set(body, &["metadata", "annotations", ADOPTED_FROM], HELM_RELEASE);
        object::remove(body, "/metadata/annotations", ADDED_TO);
    }
    let mut manifests: Vec<Value> = release.helm_manifests(&step.target.id).into_iter().cloned().collect();
    manifests.iter_mut().for_each(normalize::fold_string_data);
    manifests.iter_mut().for_each(normalize::declare_account_alias);
    manifests.push(Value::clone(&write.body));
    managers_after_takeover(live, &manifests, &step.target.object, write)
}

/// Adds the steps that end Helm's release. They delete the objects that are no longer in the chart, and then Helm's
/// release records.
pub async fn end_helm_release(
    cluster: &Cluster<'_>,
    scope: TaskScope<'_>,
    hooks: &HashSet<Id>,
    plan: &mut Plan,
) -> Result<(), Failure> {
    let Some((release, helm)) = scope.release.and_then(|release| Some((release, release.helm.as_ref()?)))
    else {
        return Ok(());
    };
    let mut known: HashSet<Id> = plan.steps.iter().map(|step| step.target.id.clone()).collect();
    known.extend(hooks.iter().cloned());
    let found = |live, resource, goal, part| {
        let mut step = Step::found(live, resource, goal, scope.options.naming.manager(None));
        step.edit_target().part = part;
        step
    };
    for manifest in &helm.objects {
        let Some((live, resource)) = find_leftover(cluster, manifest, release, &mut known).await? else {
            continue;
        };
        if scope.options.prune {
            plan.steps.push(found(live, resource, Goal::Pruned, Part::Leftover));
        } else {
            plan.warnings.push(format!(
                    "{} was in Helm's release and is not in the chart. Without prune it stays, and is yours to delete.",
                    Id::of(&live.object)
                ));
        }
    }
    for record in &helm.records {
        let resource =
            ResourceType::known("v1", record.kind(), &format!("{}s", record.kind().to_lowercase()), true);
        plan.steps.push(found(
            Rc::new(Live::new(record.clone())),
            resource.into(),
            Goal::Absent,
            Part::HelmRecord,
        ));
    }
    Ok(())
}

async fn find_leftover(
    cluster: &Cluster<'_>,
    manifest: &Value,
    release: &Release,
    known: &mut HashSet<Id>,
) -> Result<Option<(Rc<Live>, Rc<ResourceType>)>, Failure> {
    let mut id = Id::of(manifest);
    let Lookup::Found(resource) = cluster.lookup_in_group(&id.group, &id.kind).await? else {
        return Ok(None);
    };
    if !resource.is_namespaced {
        id.namespace.clear();
    } else if id.namespace.is_empty() {
        id.namespace.clone_from(&release.namespace);
    }
    if !known.insert(id.clone()) {
        return Ok(None);
    }
    let live = cluster.fetch(resource.within(&id.namespace), &id.name).await?;
    Ok(live.filter(|live| release.has_marked(&live.object)).map(|live| (live, resource)))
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
