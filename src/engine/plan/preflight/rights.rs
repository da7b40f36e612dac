//! Checks the RBAC rights for the writes and deletions that no dry run has tried.

use cluster::Cluster;
use cluster::object::{Id, Object, Prerequisite};

use crate::engine::failure::{Code, Failure};
use crate::engine::plan::order::pending::PendingChanges;
use crate::engine::plan::{Change, Plan, READS_AT_ONCE, Step, each};
use crate::engine::release::Course;

fn untried_verbs(step: &Step) -> Vec<&'static str> {
    let hook = step.target.rules.hook.as_ref();
    let mut verbs = match step.change {
        Change::Deferred if step.live().is_some_and(|live| !live.object.is_terminating()) => vec!["patch"],
        Change::Deferred => vec!["create", "patch"],
        Change::LeaveSet(_) => vec!["patch"],
        _ => Vec::new(),
    };
    verbs.extend(hook.filter(|hook| hook.goes_after_success).map(|_| "delete"));
    verbs
}

pub(super) async fn check_rights(
    cluster: &Cluster<'_>,
    plan: &mut Plan,
    pending: &PendingChanges,
) -> Result<(), Failure> {
    let objects = plan.steps.iter().map(|step| &step.target.object).filter(|object| object.is_crd());
    let crds: Vec<_> = objects.cloned().collect();
    let plural_of = |step: &Step| {
        let defines_it = |crd: &&_| {
            Prerequisite::provided_by(crd).is_some_and(|kind| kind.is_needed_by(&step.target.object))
        };
        let defined = crds
            .iter()
            .map(|crd| &**crd)
            .find(defines_it)
            .map(|crd| crd.text("/spec/names/plural").to_owned());
        step.target.resource.as_ref().map(|resource| resource.plural.clone()).or(defined)
    };
    each(plan.steps.iter_mut(), READS_AT_ONCE, async |step| {
        if let Some(plural) = plural_of(step).filter(|_| !pending.may_grant_rights_to_anyone())
            && let Err(failure) = require(cluster, &untried_verbs(step), &plural, &step.target.id).await
        {
            step.change = Change::Refused(failure);
        }
    })
    .await;
    let Some(release) = plan.release.as_ref().map(|plan| &plan.release).filter(|release| release.changes())
    else {
        return Ok(());
    };
    let Some(head) = release.record.as_ref().map(|record| &record.head) else { return Ok(()) };
    let (resource, namespace) = (head.resource(), release.namespace.clone());
    let record =
        Id { group: String::new(), kind: resource.kind.clone(), namespace, name: head.name(&release.name) };
    let verbs = if release.course == Course::Remove { ["patch", "delete"] } else { ["create", "patch"] };
    require(cluster, &verbs, &resource.plural, &record)
        .await
        .map_err(|failure| failure.during(&format!("{record}, the record of the release")))
}

async fn require(cluster: &Cluster<'_>, verbs: &[&str], plural: &str, id: &Id) -> Result<(), Failure> {
    for verb in verbs {
        if cluster.denies(verb, &id.group, plural, &id.namespace, &id.name).await {
            return Err(Failure::new(
                Code::Forbidden,
                format!("forbidden: the user cannot {verb} resource \"{plural}\""),
            ));
        }
    }
    Ok(())
}
