//! Content hashes in the names of ConfigMaps and Secrets, and the references to those names.
//!
//! Released names live on in clusters: the hash must never change.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::identity::Id;
use super::{Document, Object, normalize, pods, set};

const SUFFIX_LENGTH: usize = 10;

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
/// Referring kind, referred kind, path.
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

fn is_hashable(object: &Value) -> bool {
    object.is("", "ConfigMap") || object.is("", "Secret")
}

/// The id without the hash, if this looks like a ConfigMap or Secret that `append_hash` named.
pub fn plain_id(object: &Value) -> Option<Id> {
    let (name, suffix) = object.name().rsplit_once('-')?;
    let is_hash = suffix.len() == SUFFIX_LENGTH && suffix.chars().all(|c| "gh2k456789mbcdtf".contains(c));
    (is_hashable(object) && is_hash).then(|| Id { name: name.into(), ..Id::of(object) })
}

/// kubernetes.core's hash, which covers `data` but not `binaryData`.
fn suffix(object: &Value, name_key: &str, with_binary_data: bool) -> String {
    let field = |value: Option<&Value>| {
        let mut value = value.cloned().unwrap_or_else(|| "".into());
        value.sort_all_objects();
        value
    };
    let mut content = Map::new();
    content.insert("data".into(), field(object.get("data")));
    content.insert("kind".into(), field(object.get("kind")));
    content.insert(name_key.into(), field(object["metadata"].get(name_key)));
    if object.kind() == "Secret" {
        content.insert("type".into(), field(object.get("type")));
    }
    if with_binary_data && object["binaryData"].as_object().is_some_and(|data| !data.is_empty()) {
        content.insert("binaryData".into(), field(object.get("binaryData")));
    }
    let ascii = super::escape_json(&Value::Object(content).to_string(), |c| c > '~');
    let spell = |digit| match digit {
        '0' => 'g',
        '1' => 'h',
        '3' => 'k',
        'a' => 'm',
        'e' => 't',
        other => other,
    };
    hex::encode(openssl::sha::sha256(ascii.as_bytes())).chars().take(SUFFIX_LENGTH).map(spell).collect()
}

/// Calls `visit` with the kind and name of every ConfigMap and Secret that `object` refers to.
fn each_reference(object: &mut Value, visit: &mut dyn FnMut(&str, &mut String)) {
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
        "Role" | "ClusterRole" => {
            for rule in object.get_mut("rules").and_then(Value::as_array_mut).into_iter().flatten() {
                each_in_rule(rule, visit);
            }
        }
        _ => {}
    }
}

/// The ConfigMaps and Secrets that `object` refers to.
pub fn references(mut object: Value) -> Vec<Id> {
    let (namespace, mut found) = (object.namespace().to_owned(), Vec::new());
    each_reference(&mut object, &mut |kind, name| {
        found.push(Id {
            group: String::new(),
            kind: kind.into(),
            namespace: namespace.clone(),
            name: name.clone(),
        });
    });
    found
}

/// A rule for several resources may mean another kind by the same name, so there the old name stays as well.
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

/// Renames the ConfigMaps and Secrets, and rewrites references to them from the same namespace.
pub fn append_hashes(documents: &mut [&mut Document], default_namespace: &str) {
    let namespace_of = |object: &Value| match object.namespace() {
        "" => default_namespace.to_owned(),
        written => written.to_owned(),
    };
    // From kind and old name to the new name in each namespace.
    let mut renamed: HashMap<(String, String), HashMap<String, String>> = HashMap::new();
    for Document { object, .. } in documents.iter_mut().filter(|document| is_hashable(&document.object)) {
        let name_key = if object.name().is_empty() { "generateName" } else { "name" };
        let Some(plain) = object["metadata"][name_key].as_str().map(str::to_owned) else { continue };
        let mut folded = object.clone();
        normalize::fold_string_data(&mut folded);
        let hashed = format!("{plain}-{}", suffix(&folded, name_key, true));
        if name_key == "name" {
            for old in [format!("{plain}-{}", suffix(object, name_key, false)), plain] {
                let by_namespace = renamed.entry((object.kind().into(), old)).or_default();
                by_namespace.insert(namespace_of(object), hashed.clone());
            }
        }
        set(object, &["metadata", name_key], hashed);
    }
    for Document { object, .. } in documents.iter_mut().filter(|document| !document.object.is_crd()) {
        let own_namespace = namespace_of(object);
        let is_cluster_scoped = matches!(object.kind(), "ClusterRole" | "StorageClass" | "PersistentVolume");
        each_reference(object, &mut |kind, reference| {
            let (namespace, name) = reference.split_once('/').unwrap_or((&own_namespace, reference));
            let Some(by_namespace) = renamed.get(&(kind.into(), name.into())) else { return };
            let only = by_namespace.values().next().filter(|_| is_cluster_scoped && by_namespace.len() == 1);
            if let Some(hashed) = only.or(by_namespace.get(namespace)) {
                let start = reference.len() - name.len();
                reference.replace_range(start.., hashed);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn hashed(values: Vec<Value>) -> Vec<Value> {
        let mut documents = crate::manifest::documents(values, "f", None).unwrap();
        append_hashes(&mut documents.iter_mut().collect::<Vec<_>>(), "here");
        documents.into_iter().map(|document| document.object).collect()
    }

    fn config(kind: &str, key: &str, data: Value) -> Value {
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "app"}, key: data})
    }

    #[test]
    fn names_are_those_of_kubernetes_core() {
        let name = |data| hashed(vec![config("ConfigMap", "data", data)])[0].name().to_owned();
        assert_eq!(name(json!({"b": "2", "a": "1"})), "app-c4m7852f4c");
        assert_eq!(name(json!({"a": "é<😀"})), "app-bd2g779742");
    }

    #[test]
    fn a_rule_for_several_resources_gains_the_name() {
        let rules = [json!(["configmaps"]), json!(["configmaps", "services"]), json!(["services"])]
            .map(|resources| json!({"resources": resources, "resourceNames": ["app"]}));
        let found =
            hashed(vec![config("ConfigMap", "data", json!({})), config("Role", "rules", json!(rules))]);
        let names: Vec<_> =
            found[1].items("/rules").iter().map(|rule| rule["resourceNames"].clone()).collect();
        assert_eq!(names, [json!([found[0].name()]), json!(["app", found[0].name()]), json!(["app"])]);
    }

    #[test]
    fn string_data_counts_as_data_and_references_follow_within_the_namespace() {
        let pod = |namespace| {
            json!({"kind": "Pod", "metadata": {"namespace": namespace}, "spec": {"containers": [{"envFrom": [
                {"secretRef": {"name": "app"}}, {"secretRef": {"name": "app-tfcfgdm7g6"}}, {"configMapRef": {"name": "app"}}
            ]}]}})
        };
        let expected = hashed(vec![config("Secret", "data", json!({"k": "dg=="}))])[0].name().to_owned();
        let found =
            hashed(vec![config("Secret", "stringData", json!({"k": "v"})), pod("here"), pod("elsewhere")]);
        assert_eq!(found[0].name(), expected);
        assert_eq!(
            found[1]["spec"]["containers"][0]["envFrom"],
            json!([{"secretRef": {"name": expected}}, {"secretRef": {"name": expected}}, {"configMapRef": {"name": "app"}}])
        );
        assert_eq!(found[2], pod("elsewhere"));
    }
}
