//! The checks that `preflight` adds to the dry runs: whether Pods will start, and whether the user has the RBAC rights.

mod needs;
mod rights;
mod selectors;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use cluster::object::{Id, Object, identity};
use cluster::{ApiError, Cluster, ResourceType, Validation, Verb, WriteRequest, object};
use needs::Need;
use serde_json::{Value, json};

use super::order::pending::PendingChanges;
use super::{Change, Goal, Plan, READS_AT_ONCE, Step, each};
use crate::engine::failure::{Code, Failure};

/// Returns the JSON pointer to the Pod template of a built-in workload.
fn template_path(object: &Value) -> Option<&'static str> {
    match object.kind() {
        _ if !identity::is_built_in(object.group()) => None,
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "ReplicationController" | "Job" => {
            Some("/spec/template")
        }
        "CronJob" => Some("/spec/jobTemplate/spec/template"),
        "Pod" => Some(""),
        _ => None,
    }
}

/// Returns the object as it will be after the task. `None` if it will not exist.
fn outcome(step: &Step) -> Option<Rc<Value>> {
    match (&step.change, step.live()) {
        (Change::Delete(_), _) => None,
        (_, live) if step.target.goal != Goal::Present => live.map(|live| live.object.clone()),
        (Change::Unchanged | Change::Adopt(_) | Change::Skip(_), live) => {
            live.map(|live| live.object.clone())
        }
        _ => Some(step.prediction.object.clone().unwrap_or_else(|| step.target.object.clone())),
    }
}

/// Builds a Pod as the workload's controller would create it.
fn pod_of(workload: &Value) -> Option<Value> {
    let template = workload.pointer(template_path(workload)?)?;
    let (labels, annotations) = (&template["metadata"]["labels"], &template["metadata"]["annotations"]);
    let metadata = json!({"generateName": "preflight-", "namespace": workload.namespace(), "labels": labels, "annotations": annotations});
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]});
    let claims = workload.items("/spec/volumeClaimTemplates");
    let mut volumes = pod.items("/spec/volumes").to_vec();
    volumes.retain(|volume| !claims.iter().any(|claim| volume["name"] == claim.name()));
    volumes.extend(claims.iter().map(
        |claim| json!({"name": claim.name(), "ephemeral": {"volumeClaimTemplate": {"spec": claim["spec"]}}}),
    ));
    object::set(&mut pod, &["spec", "volumes"], volumes);
    Some(pod)
}

/// Whether the step causes new Pods: it creates or recreates the workload, changes its template, or scales it up.
fn starts_pods(step: &Step, workload: &Value) -> bool {
    let Some(path) = template_path(workload).filter(|path| !path.is_empty()) else { return false };
    let is_as_before = step.live().is_some_and(|live| {
        let [old, new] = [&*live.object, workload]
            .map(|object| (object.pointer(path), object["spec"]["replicas"].as_u64()));
        old.0 == new.0 && old.1 >= new.1
    });
    let writes =
        matches!(step.change, Change::Create(_) | Change::Update(_) | Change::Deferred) && !is_as_before;
    (writes || matches!(step.change, Change::Recreate(_))) && workload["spec"]["replicas"] != 0
}

/// Whether the refusal of a test Pod is sure to hit the real Pods too. Other refusals may not apply to the workload's
/// controller, or may end once the old Pods are gone.
fn is_decisive(error: &ApiError) -> bool {
    let words = ["violates PodSecurity", "usage per", "limit to request ratio", "must specify"];
    error.is(422) && !error.causes.is_empty()
        || error.is(403) && words.iter().any(|words| error.message.contains(words))
}

pub async fn preflight(cluster: &Cluster<'_>, plan: &mut Plan) -> Result<(), Failure> {
    let outcomes: Vec<Option<Rc<Value>>> = plan.steps.iter().map(outcome).collect();
    let pods: Vec<Option<Value>> = (plan.steps.iter().zip(&outcomes))
        .map(|(step, outcome)| pod_of(outcome.as_ref().filter(|_| step.target.goal == Goal::Present)?))
        .collect();
    let of_task =
        plan.steps.iter().map(|step| step.target.id.clone()).zip(outcomes.iter().cloned()).collect();
    let known = look_up(cluster, pods.iter().flatten().flat_map(needs::of), of_task).await;
    let pending = PendingChanges::all_of(&plan.steps);
    let workloads: Vec<(Id, &Value)> = plan
        .steps
        .iter()
        .zip(&pods)
        .filter_map(|(step, pod)| Some((step.target.id.clone(), pod.as_ref()?)))
        .collect();

    each(
        plan.steps.iter_mut().zip(outcomes.iter().zip(&pods)),
        READS_AT_ONCE,
        async |(step, (outcome, pod))| {
            let Some(outcome) = outcome.as_deref().filter(|_| step.target.goal == Goal::Present) else {
                return;
            };
            let mut warnings = Vec::from_iter(selectors::near_miss(outcome, &workloads));
            if let Some(pod) = pod {
                warnings.extend(
                    needs::of(pod).iter().filter_map(|need| need.unmet(known.get(&need.id)?.as_deref())),
                );
                if starts_pods(step, outcome) {
                    warnings.extend(try_pod(cluster, step, pod.clone(), &pending).await);
                }
            }
            step.edit_target().warnings.extend(warnings);
        },
    )
    .await;
    rights::check_rights(cluster, plan, &pending).await
}

/// Fetches the needed objects that are not in `known`, and adds them to it. A missing object is added as `None`, and
/// one that cannot be read is left out.
async fn look_up(
    cluster: &Cluster<'_>,
    needs: impl Iterator<Item = Need>,
    known: HashMap<Id, Option<Rc<Value>>>,
) -> HashMap<Id, Option<Rc<Value>>> {
    let ids: HashSet<Id> = needs.map(|need| need.id).filter(|id| !known.contains_key(id)).collect();
    let known = RefCell::new(known);
    each(ids, READS_AT_ONCE, async |id| {
        let resource = ResourceType::known("v1", &id.kind, &format!("{}s", id.kind.to_lowercase()), true);
        if let Ok(live) = cluster.fetch(resource.within(&id.namespace), &id.name).await {
            known.borrow_mut().insert(id, live.map(|live| live.object.clone()));
        }
    })
    .await;
    known.into_inner()
}

/// Dry-runs the creation of one of the workload's Pods. If that fails, it refuses the step or returns a warning.
async fn try_pod(
    cluster: &Cluster<'_>,
    step: &mut Step,
    mut pod: Value,
    pending: &PendingChanges,
) -> Option<String> {
    let pods = ResourceType::known("v1", "Pod", "pods", true);
    let (target, validation) = (step.target.clone(), Validation::Ignore);
    let mut error = loop {
        let (collection, manager) = (pods.within(&target.id.namespace), &target.manager);
        let request =
            WriteRequest { collection, name: "", verb: Verb::Create, body: &pod, manager, validation };
        let error = cluster.dry_run(request).await.err()?;
        // Admission stops at a ServiceAccount or PriorityClass that does not exist yet. Try again without it, to see
        // whether anything else is wrong.
        let named = [("service account", "serviceAccountName"), ("PriorityClass", "priorityClassName")];
        let missing = named.into_iter().find(|(words, _)| error.is(403) && error.message.contains(words));
        if missing.and_then(|(_, key)| object::remove(&mut pod, "/spec", key)).is_none() {
            break error;
        }
        object::remove(&mut pod, "/spec", "serviceAccount");
    };
    if error.lacks_right("create") {
        return Some(
            "whether its Pods would be admitted is not known, for want of the right to create Pods".into(),
        );
    }
    if error.lacks_namespace() || pending.may_explain(&pod, &error) {
        return None;
    }
    if let Some((_, complaint)) = error.message.split_once("is forbidden: ") {
        error.message = complaint.to_owned();
    }
    let message = format!("its Pods would be refused: {error}");
    if !is_decisive(&error) {
        return Some(message.replacen("would", "may", 1));
    }
    let home = template_path(&target.object)?.trim_start_matches('/').replace('/', ".");
    let mut failure = Failure::explaining(error, Code::Api, message);
    failure.fields = failure.fields.iter().map(|field| format!("{home}.{field}")).collect();
    step.change = Change::Refused(failure);
    None
}
