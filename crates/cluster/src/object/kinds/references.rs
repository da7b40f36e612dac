//! Finds the places where an object refers to a ConfigMap or Secret by name.

use serde_json::{Value, json};

use super::pods;
use crate::object::{Id, Object, identity};

/// Where a Pod spec names a ConfigMap or Secret.
const IN_POD_SPEC: [(&str, &str); 13] = [
    ("ConfigMap", "volumes.configMap.name"),
    ("ConfigMap", "volumes.projected.sources.configMap.name"),
    ("Secret", "volumes.secret.secretName"),
    ("Secret", "volumes.projected.sources.secret.name"),
    ("Secret", "volumes.csi.nodePublishSecretRef.name"),
    ("Secret", "volumes.azureFile.secretName"),
    ("Secret", "volumes.cephfs.secretRef.name"),
    ("Secret", "volumes.cinder.secretRef.name"),
    ("Secret", "volumes.flexVolume.secretRef.name"),
    ("Secret", "volumes.iscsi.secretRef.name"),
    ("Secret", "volumes.rbd.secretRef.name"),
    ("Secret", "volumes.storageos.secretRef.name"),
    ("Secret", "imagePullSecrets.name"),
];
const IN_CONTAINER: [(&str, &str); 4] = [
    ("ConfigMap", "env.valueFrom.configMapKeyRef.name"),
    ("ConfigMap", "envFrom.configMapRef.name"),
    ("Secret", "env.valueFrom.secretKeyRef.name"),
    ("Secret", "envFrom.secretRef.name"),
];
/// References outside of Pod specs: the kind that refers, the kind that it refers to, and the path of the name.
const ELSEWHERE: [(&str, &str, &str); 8] = [
    ("Ingress", "Secret", "spec.tls.secretName"),
    ("ServiceAccount", "Secret", "imagePullSecrets.name"),
    ("ServiceAccount", "Secret", "secrets.name"),
    ("PersistentVolume", "Secret", "spec.azureFile.secretName"),
    ("StorageClass", "Secret", "parameters.secretName"),
    ("StorageClass", "Secret", "parameters.adminSecretName"),
    ("StorageClass", "Secret", "parameters.userSecretName"),
    ("StorageClass", "Secret", "parameters.secretRef"),
];
const INGRESS_ANNOTATIONS: [(&str, &str); 4] = [
    ("ConfigMap", "nginx.ingress.kubernetes.io/fastcgi-params-configmap"),
    ("Secret", "ingress.kubernetes.io/auth-secret"),
    ("Secret", "nginx.ingress.kubernetes.io/auth-secret"),
    ("Secret", "nginx.ingress.kubernetes.io/auth-tls-secret"),
];

/// Calls `visit` with the kind and name of every ConfigMap and Secret that `object` refers to. A name may come as
/// `namespace/name`.
pub fn each(object: &mut Value, visit: &mut dyn FnMut(&str, &mut String)) {
    pods::each_pod_spec(object, &mut |spec| {
        for (kind, path) in IN_POD_SPEC {
            pods::each_string(spec, path, &mut |name| visit(kind, name));
        }
        for list in pods::CONTAINER_LISTS {
            for (kind, path) in IN_CONTAINER {
                pods::each_string(spec, &format!("{list}.{path}"), &mut |name| visit(kind, name));
            }
        }
    });
    let own_kind = object.kind().to_owned();
    for (_, kind, path) in ELSEWHERE.iter().filter(|(referrer, ..)| *referrer == own_kind) {
        pods::each_string(object, path, &mut |name| visit(kind, name));
    }
    match own_kind.as_str() {
        "Ingress" => {
            for (kind, key) in INGRESS_ANNOTATIONS {
                let annotation = object.pointer_mut("/metadata/annotations").and_then(|all| all.get_mut(key));
                if let Some(Value::String(name)) = annotation {
                    visit(kind, name);
                }
            }
        }
        "PersistentVolume" => each_in_csi_volume(object, visit),
        "Role" | "ClusterRole" => {
            for rule in object.get_mut("rules").and_then(Value::as_array_mut).into_iter().flatten() {
                each_in_rule(rule, visit);
            }
        }
        _ => {}
    }
}

/// The ConfigMaps and Secrets that `object` refers to.
pub fn of(object: &Value) -> Vec<Id> {
    let (namespace, mut found) = (object.namespace().to_owned(), Vec::new());
    each(&mut object.clone(), &mut |kind, name| {
        let (namespace, name) = name.split_once('/').unwrap_or((&namespace, name));
        found.push(Id {
            group: String::new(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
        });
    });
    found
}

/// The ConfigMaps and Secrets that the Pods of a long-running workload mount or take variables from. It is empty for a
/// Job, a CronJob or a bare ReplicaSet, because a new Pod template does not restart their Pods.
pub fn read_by_pods(workload: &Value) -> Vec<Id> {
    let template = &workload["spec"]["template"];
    let rolls = match identity::is_built_in(workload.group()) {
        true => matches!(workload.kind(), "Deployment" | "StatefulSet" | "DaemonSet"),
        false => template["metadata"].is_object(),
    };
    if !rolls {
        return Vec::new();
    }
    let mut pod = json!({"metadata": {"namespace": workload.namespace()}, "spec": template["spec"]});
    crate::object::remove(&mut pod, "/spec", "imagePullSecrets");
    of(&pod)
}

fn each_in_csi_volume(volume: &mut Value, visit: &mut dyn FnMut(&str, &mut String)) {
    let fields = volume.pointer_mut("/spec/csi").and_then(Value::as_object_mut).into_iter().flatten();
    for (_, reference) in
        fields.filter(|(key, value)| key.ends_with("SecretRef") && value["name"].is_string())
    {
        let mut qualified = format!("{}/{}", reference.text("/namespace"), reference.text("/name"));
        visit("Secret", &mut qualified);
        reference["name"] = qualified.rsplit('/').next().into();
    }
}

/// Visits the `resourceNames` of an RBAC rule. If the rule covers several resources, a name may also mean an object of
/// another kind, so the old name is kept beside the one that `visit` gives.
fn each_in_rule(rule: &mut Value, visit: &mut dyn FnMut(&str, &mut String)) {
    let resources = rule.items("/resources").to_vec();
    let Some(Value::Array(names)) = rule.get_mut("resourceNames") else { return };
    let written = names.clone();
    for (plural, kind) in [("configmaps", "ConfigMap"), ("secrets", "Secret")] {
        if !resources.iter().any(|resource| resource == plural || resource == "*") {
            continue;
        }
        let mut visited = Value::from(written.clone());
        pods::each_string(&mut visited, "", &mut |name| visit(kind, name));
        if resources == [plural] {
            names.clear();
        }
        let new: Vec<Value> =
            visited.items("").iter().filter(|name| !names.contains(name)).cloned().collect();
        names.extend(new);
    }
}
