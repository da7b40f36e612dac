//! Finds the earlier documents that a resource depends on. With `concurrency`, it waits only for those.

use std::collections::HashMap;

use cluster::object::kinds::{pods, references};
use cluster::object::{Id, Object};
use serde_json::Value;

const RBAC: &str = "rbac.authorization.k8s.io";

/// Something that one object offers, and that another may need.
#[derive(PartialEq, Eq, Hash)]
enum Offer {
    Object(Id),
    /// An RBAC binding for this ServiceAccount.
    Rights(Id),
    /// Pods with a certain label. The fields are the namespace, the label's key and its value.
    Pods(String, String, Value),
    /// A LimitRange or ResourceQuota in this namespace.
    Limits(String),
}

fn id(group: &str, kind: &str, namespace: &str, name: &str) -> Id {
    Id { group: group.into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
}

fn pod_labels(object: &Value) -> &Value {
    if object.is("", "Pod") {
        &object["metadata"]["labels"]
    } else {
        &object["spec"]["template"]["metadata"]["labels"]
    }
}

fn labels(namespace: &str, labels: &Value) -> Vec<Offer> {
    let pairs = labels.as_object().into_iter().flatten();
    pairs.map(|(key, value)| Offer::Pods(namespace.into(), key.clone(), value.clone())).collect()
}

fn offers(object: &Value) -> Vec<Offer> {
    let namespace = object.namespace();
    let mut offers = labels(namespace, pod_labels(object));
    offers.push(Offer::Object(Id::of(object)));
    for account in object.items("/subjects").iter().filter(|subject| subject.kind() == "ServiceAccount") {
        let home = account["namespace"].as_str().unwrap_or(namespace);
        offers.push(Offer::Rights(id("", "ServiceAccount", home, account.text("/name"))));
    }
    if object.is("", "LimitRange") || object.is("", "ResourceQuota") {
        offers.push(Offer::Limits(namespace.into()));
    }
    offers
}

fn needs(object: &Value) -> Vec<Offer> {
    let namespace = object.namespace();
    let mut needs: Vec<Offer> = references::of(object).into_iter().map(Offer::Object).collect();
    let mut need =
        |group, kind, namespace, name: &str| needs.push(Offer::Object(id(group, kind, namespace, name)));
    let role = &object["roleRef"];
    need(RBAC, role.kind(), if role.kind() == "Role" { namespace } else { "" }, role.text("/name"));
    need("storage.k8s.io", "StorageClass", "", object.text("/spec/storageClassName"));
    need(
        "",
        "ServiceAccount",
        namespace,
        object.annotation("kubernetes.io/service-account.name").unwrap_or_default(),
    );
    pods::each_pod_spec(&mut object.clone(), &mut |spec| {
        let account =
            id("", "ServiceAccount", namespace, spec["serviceAccountName"].as_str().unwrap_or("default"));
        needs.extend([
            Offer::Object(account.clone()),
            Offer::Rights(account),
            Offer::Limits(namespace.into()),
        ]);
        needs.push(Offer::Object(id(
            "scheduling.k8s.io",
            "PriorityClass",
            "",
            spec.text("/priorityClassName"),
        )));
        let claims =
            spec.items("/volumes").iter().map(|volume| volume.text("/persistentVolumeClaim/claimName"));
        needs.extend(claims.map(|claim| Offer::Object(id("", "PersistentVolumeClaim", namespace, claim))));
    });
    if object.is("", "Service") {
        needs.extend(labels(namespace, &object["spec"]["selector"]).into_iter().take(1));
    }
    needs
}

/// For each object, the indexes of the earlier ones that it needs.
pub fn of(objects: &[&Value]) -> Vec<Vec<usize>> {
    let mut providers: HashMap<Offer, Vec<usize>> = HashMap::new();
    let mut all = Vec::new();
    for (index, object) in objects.iter().enumerate() {
        let is_selected = |earlier: &usize| {
            cluster::object::compare::content::is_within(
                &object["spec"]["selector"],
                pod_labels(objects[*earlier]),
            )
        };
        let mut found = Vec::new();
        for need in needs(object) {
            let offered = providers.get(&need).into_iter().flatten().copied();
            found.extend(offered.filter(|earlier| !matches!(need, Offer::Pods(..)) || is_selected(earlier)));
        }
        found.sort_unstable();
        found.dedup();
        all.push(found);
        offers(object).into_iter().for_each(|offer| providers.entry(offer).or_default().push(index));
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn a_resource_follows_only_the_earlier_ones_that_it_needs() {
        let workload = |app: &str, spec: &str| {
            format!(
                "spec: {{template: {{metadata: {{labels: {{tier: web, app: {app}}}}}, spec: {{containers: [], {spec}}}}}}}"
            )
        };
        let table = [
            ("v1 ConfigMap config", String::new(), vec![]),
            ("v1 ServiceAccount runner", String::new(), vec![]),
            ("rbac.authorization.k8s.io/v1 Role reader", String::new(), vec![]),
            (
                "rbac.authorization.k8s.io/v1 RoleBinding b",
                "roleRef: {kind: Role, name: reader}, subjects: [{kind: ServiceAccount, name: runner}]"
                    .into(),
                vec![2],
            ),
            (
                "apps/v1 Deployment a",
                workload("a", "serviceAccountName: runner, volumes: [{configMap: {name: config}}]"),
                vec![0, 1, 3],
            ),
            ("apps/v1 Deployment b", workload("b", "volumes: [{configMap: {name: later}}]"), vec![]),
            ("v1 Service a", "spec: {selector: {tier: web, app: a}}".into(), vec![4]),
            ("v1 Service all", "spec: {selector: {tier: web}}".into(), vec![4, 5]),
            ("v1 Service none", String::new(), vec![]),
            ("v1 ConfigMap later", String::new(), vec![]),
        ];
        let objects = table.iter().map(|(head, rest, _)| {
            let [version, kind, name] = head.split(' ').collect::<Vec<_>>()[..] else { unreachable!() };
            yaml(&format!(
                "{{apiVersion: {version}, kind: {kind}, metadata: {{name: {name}, namespace: shop}}, {rest}}}"
            ))
        });
        let objects: Vec<Value> = objects.collect();
        assert_eq!(of(&Vec::from_iter(&objects)), table.map(|(.., expected)| expected));
    }
}
