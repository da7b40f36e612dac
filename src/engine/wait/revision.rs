//! Finds the Pods of a workload's newest revision. Problems of older Pods are never reported.

use cluster::object;
use cluster::object::{Object, readiness};
use serde_json::Value;

fn is_owned_by(object: &Value, owner: &Value) -> bool {
    object.items("/metadata/ownerReferences").iter().any(|reference| reference["uid"] == owner.uid())
}

/// Finds the Deployment's newest ReplicaSet by comparing Pod templates, as the Deployment controller does. The revision
/// number is not used, because it lags behind under the `Recreate` strategy.
pub fn new_replica_set<'r>(deployment: &Value, replica_sets: &'r [Value]) -> Option<&'r Value> {
    let template_of = |workload: &Value| {
        let mut template = workload["spec"]["template"].clone();
        object::remove(&mut template, "/metadata/labels", "pod-template-hash");
        template
    };
    let wanted = template_of(deployment);
    replica_sets.iter().find(|set| is_owned_by(set, deployment) && template_of(set) == wanted)
}

/// Picks the Pods of the newest revision. `owner` is their direct owner, which for a Deployment is its new ReplicaSet.
pub fn new_pods<'p>(owner: &Value, pods: &'p [Value]) -> Vec<&'p Value> {
    let is_new = |pod: &Value| match owner.kind() {
        "StatefulSet" => {
            readiness::unsettled(owner).is_none()
                && pod.label("controller-revision-hash") == owner["status"]["updateRevision"].as_str()
        }
        "DaemonSet" => {
            pod.label("pod-template-generation")
                == owner.annotation("deprecated.daemonset.template.generation")
        }
        _ => true,
    };
    pods.iter().filter(|pod| is_owned_by(pod, owner) && !pod.is_terminating() && is_new(pod)).collect()
}

/// Advice for a StatefulSet whose rollout cannot begin because an old Pod is not ready:
/// https://github.com/kubernetes/kubernetes/issues/67250
pub fn advice(workload: &Value) -> Option<&'static str> {
    let count = |field: &str| workload["status"][field].as_i64().unwrap_or(0);
    let is_blocked = workload.is("apps", "StatefulSet")
        && workload["spec"]["podManagementPolicy"] != "Parallel"
        && count("updatedReplicas") == 0
        && count("readyReplicas") < count("replicas");
    is_blocked
        .then_some(". A StatefulSet does not replace an unready Pod of an earlier revision: delete that Pod")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn old_pods_and_strangers_are_left_out() {
        let pod = |name, owner, rest| {
            yaml(&format!("{{metadata: {{name: {name}, ownerReferences: [{{uid: {owner}}}], {rest}}}}}"))
        };
        let pods = [
            pod("old", "u", "labels: {controller-revision-hash: r1, pod-template-generation: '1'}"),
            pod("new", "u", "labels: {controller-revision-hash: r2, pod-template-generation: '2'}"),
            pod("going", "u", "labels: {controller-revision-hash: r2}, deletionTimestamp: now"),
            pod("stranger", "other", "labels: {controller-revision-hash: r2}"),
        ];
        let metadata =
            "metadata: {uid: u, generation: 2, annotations: {deprecated.daemonset.template.generation: '2'}}";
        for (kind, status, expected) in [
            ("StatefulSet", "{observedGeneration: 2, updateRevision: r2}", "new"),
            ("StatefulSet", "{observedGeneration: 1, updateRevision: r1}", ""),
            ("DaemonSet", "{}", "new"),
            ("ReplicaSet", "{}", "old new"),
        ] {
            let owner = yaml(&format!("{{apiVersion: apps/v1, kind: {kind}, {metadata}, status: {status}}}"));
            assert_eq!(
                Vec::from_iter(new_pods(&owner, &pods).iter().map(|pod| pod.name())).join(" "),
                expected,
                "{kind}"
            );
        }
    }

    #[test]
    fn the_new_replica_set_has_the_deployments_template() {
        let set = |name: &str| {
            yaml(&format!(
                "{{metadata: {{name: {name}, ownerReferences: [{{uid: u}}]}},
                  spec: {{template: {{metadata: {{labels: {{pod-template-hash: h}}}}, spec: {name}}}}}}}"
            ))
        };
        let deployment = yaml("{metadata: {uid: u}, spec: {template: {metadata: {labels: {}}, spec: new}}}");
        assert_eq!(new_replica_set(&deployment, &[set("old"), set("new")]), Some(&set("new")));
        assert_eq!(new_replica_set(&deployment, &[set("old")]), None);
    }
}
