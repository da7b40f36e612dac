//! Finds the autoscaler of a workload: among the task's documents, or else in the cluster. Lists are cached.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use cluster::object::identity::{group_of, is_built_in};
use cluster::object::ownership::managers::ManagerEntry;
use cluster::object::{Id, Live, Object};
use cluster::{ApiError, Cluster, ResourceType, Selectors};
use serde_json::Value;
use tokio::sync::Mutex;

use super::replicas::Autoscaler;
use crate::engine::plan::{Change, Goal, Step};

/// The API version, kind and plural of each kind of autoscaler. KEDA scales through a HorizontalPodAutoscaler, except
/// while it is paused.
const KINDS: [[&str; 3]; 2] = [
    ["autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"],
    ["keda.sh/v1alpha1", "ScaledObject", "scaledobjects"],
];
/// Once this many namespaces have been listed one by one, a single list of the whole cluster is cheaper.
const LISTED_SINGLY: usize = 2;

/// The autoscalers that a list returned. `None` if the user may not list them.
type Listed = Option<Rc<Vec<Value>>>;

#[derive(Default)]
pub struct Autoscalers {
    declared: Vec<Rc<Value>>,
    /// The autoscalers that the task writes or prunes. Their live objects are ignored.
    superseded: HashSet<Id>,
    /// The cached lists for each of `KINDS`, by namespace. The empty key stands for all namespaces.
    listed: [Mutex<HashMap<String, Listed>>; 2],
}

impl Autoscalers {
    pub fn among(steps: &[Step]) -> Self {
        let mut found = Self::default();
        let is_autoscaler = |step: &&Step| {
            KINDS.iter().any(|[api_version, kind, _]| step.target.object.is(group_of(api_version), kind))
        };
        for step in steps.iter().filter(is_autoscaler) {
            match (step.target.goal, &step.change) {
                (Goal::Present, Change::Deferred)
                    if step.target.object["spec"]["scaleTargetRef"].is_object() =>
                {
                    found.declared.push(step.target.object.clone())
                }
                (Goal::Pruned, Change::Delete(_)) => {}
                _ => continue,
            }
            found.superseded.insert(step.target.id.clone());
        }
        found
    }

    fn is_superseded(&self, autoscaler: &Value) -> bool {
        let owners = autoscaler.items("/metadata/ownerReferences").iter().map(|owner| Id {
            group: owner.group().into(),
            kind: owner.kind().into(),
            namespace: autoscaler.namespace().into(),
            name: owner.text("/name").into(),
        });
        owners.chain([Id::of(autoscaler)]).any(|id| self.superseded.contains(&id))
    }
}

fn scaling(autoscaler: &Value, workload: &Id) -> Option<Autoscaler> {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    let is_same_group =
        target.group() == workload.group || is_built_in(target.group()) && is_built_in(&workload.group);
    let is_its_target = target["name"] == workload.name.as_str()
        && autoscaler.namespace() == workload.namespace
        && target["kind"].as_str().unwrap_or("Deployment") == workload.kind
        && is_same_group;
    let mut makers = autoscaler.items("/metadata/ownerReferences").iter().chain([autoscaler]);
    is_its_target.then(|| Autoscaler {
        name: Id::of(autoscaler).to_string(),
        scales_to_zero: makers.any(|maker| maker.kind() == "ScaledObject")
            || autoscaler["spec"]["minReplicas"] == 0,
    })
}

/// Infers an autoscaler from `managedFields`, for a user who may not list autoscalers. The evidence is that its
/// controller has written to the `scale` subresource.
fn by_evidence(kind: &str, managers: &[ManagerEntry]) -> Option<Autoscaler> {
    let is_keda = kind == "ScaledObject";
    let is_its_controller = |entry: &&ManagerEntry| match is_keda {
        true => entry.name().starts_with("keda"),
        false => matches!(entry.name(), "kube-controller-manager" | "k3s"),
    };
    let entry = managers.iter().filter(|entry| entry.subresource() == "scale").find(is_its_controller)?;
    Some(Autoscaler { name: format!("an autoscaler ({})", entry.name()), scales_to_zero: is_keda })
}

impl Autoscalers {
    pub async fn find(
        &self,
        cluster: &Cluster<'_>,
        id: &Id,
        live: &Live,
    ) -> Result<Option<Autoscaler>, ApiError> {
        if let Some(declared) = self.declared.iter().find_map(|autoscaler| scaling(autoscaler, id)) {
            return Ok(Some(declared));
        }
        for ([api_version, kind, plural], listed) in KINDS.iter().zip(&self.listed) {
            let resource = ResourceType::known(api_version, kind, plural, true);
            let found = match list_once(cluster, &resource, &id.namespace, &mut *listed.lock().await).await? {
                None => by_evidence(kind, &live.managers()),
                Some(all) => all.iter().find_map(|one| scaling(one, id).filter(|_| !self.is_superseded(one))),
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }
}

async fn list_once(
    cluster: &Cluster<'_>,
    resource: &ResourceType,
    namespace: &str,
    listed: &mut HashMap<String, Listed>,
) -> Result<Listed, ApiError> {
    let list = async |resource: &ResourceType| match cluster
        .list_if_allowed(resource.within(namespace), Selectors::NONE)
        .await
    {
        Ok(items) => Ok(Some(Rc::new(items))),
        Err(error) if error.is(404) => Ok(Some(Rc::default())),
        Err(error) if error.is(403) => Ok(None),
        Err(error) => Err(error),
    };
    if let Some(known) = listed.get(namespace) {
        return Ok(known.clone());
    }
    if listed.len() == LISTED_SINGLY {
        listed.insert(String::new(), list(&resource.across_namespaces()).await?);
    }
    if let Some(Some(all)) = listed.get("") {
        return Ok(Some(all.clone()));
    }
    let found = list(resource).await?;
    listed.insert(namespace.into(), found.clone());
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn an_autoscaler_is_a_workloads_by_namespace_group_kind_and_name() {
        let workload =
            Id::of(&yaml("{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: a}}"));
        for (kind, metadata, target, expected) in [
            ("HPA", "namespace: a", "apiVersion: apps/v1, kind: Deployment, name: web", Some(false)),
            ("HPA", "namespace: a", "kind: Deployment, name: web", Some(false)),
            ("ScaledObject", "namespace: a", "name: web", Some(true)),
            (
                "HPA",
                "namespace: a, ownerReferences: [{kind: ScaledObject}]",
                "kind: Deployment, name: web",
                Some(true),
            ),
            ("HPA", "namespace: b", "kind: Deployment, name: web", None),
            ("HPA", "namespace: a", "kind: StatefulSet, name: web", None),
            ("HPA", "namespace: a", "apiVersion: example.com/v1, kind: Deployment, name: web", None),
            ("HPA", "namespace: a", "kind: Deployment, name: other", None),
        ] {
            let autoscaler = yaml(&format!(
                "{{kind: {kind}, metadata: {{{metadata}}}, spec: {{scaleTargetRef: {{{target}}}}}}}"
            ));
            assert_eq!(
                scaling(&autoscaler, &workload).map(|found| found.scales_to_zero),
                expected,
                "{metadata} {target}"
            );
        }
    }
}
