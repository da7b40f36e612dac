//! Finds the objects that must exist before a Pod can start.

use cluster::object::kinds::pods::CONTAINER_LISTS;
use cluster::object::{Id, Object};
use serde_json::Value;

#[derive(Debug, PartialEq)]
pub struct Need {
    pub id: Id,
    keys: Vec<String>,
}

/// Returns the objects and keys that the Pod refers to, except for references that are `optional`.
pub fn of(pod: &Value) -> Vec<Need> {
    let mut needs: Vec<Need> = Vec::new();
    let mut add = |kind: &str, reference: &Value, name_key: &str| {
        let Some(name) = reference[name_key].as_str().filter(|_| reference["optional"] != true) else {
            return;
        };
        let id = Id {
            group: String::new(),
            kind: kind.into(),
            namespace: pod.namespace().into(),
            name: name.into(),
        };
        let keys =
            reference.items("/items").iter().chain([reference]).filter_map(|item| item["key"].as_str());
        let position = needs.iter().position(|need| need.id == id).unwrap_or_else(|| {
            needs.push(Need { id, keys: Vec::new() });
            needs.len() - 1
        });
        needs[position].keys.extend(keys.map(str::to_owned));
    };
    let spec = &pod["spec"];
    // Every namespace gets the ServiceAccount `default` and the ConfigMap `kube-root-ca.crt`, so those are skipped.
    if spec["serviceAccountName"] != "default" {
        add("ServiceAccount", spec, "serviceAccountName");
    }
    spec.items("/imagePullSecrets").iter().for_each(|reference| add("Secret", reference, "name"));
    for volume in spec.items("/volumes") {
        add("PersistentVolumeClaim", &volume["persistentVolumeClaim"], "claimName");
        add("Secret", &volume["secret"], "secretName");
        for source in volume.items("/projected/sources").iter().chain([volume]) {
            if source["configMap"]["name"] != "kube-root-ca.crt" {
                add("ConfigMap", &source["configMap"], "name");
            }
            add("Secret", &source["secret"], "name");
        }
    }
    for container in CONTAINER_LISTS.iter().flat_map(|list| spec[list].items("")) {
        for source in container.items("/envFrom") {
            add("ConfigMap", &source["configMapRef"], "name");
            add("Secret", &source["secretRef"], "name");
        }
        for variable in container.items("/env") {
            add("ConfigMap", &variable["valueFrom"]["configMapKeyRef"], "name");
            add("Secret", &variable["valueFrom"]["secretKeyRef"], "name");
        }
    }
    needs
}

impl Need {
    /// Returns a warning if the object or one of its keys is missing. That is not a failure, because an operator may be
    /// about to create it.
    pub fn unmet(&self, object: Option<&Value>) -> Option<String> {
        let Some(object) = object else {
            return Some(format!(
                "its Pods need {}, which is neither in the task nor in the cluster",
                self.id
            ));
        };
        let is_missing =
            |key: &&String| object["data"][*key].is_null() && object["binaryData"][*key].is_null();
        let missing =
            indexmap::IndexSet::<&str>::from_iter(self.keys.iter().filter(is_missing).map(String::as_str));
        let missing = Vec::from_iter(missing).join("', '");
        (!missing.is_empty())
            .then(|| format!("its Pods need the key '{missing}', which {} does not have", self.id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn each_reference_counts_once_unless_it_is_optional() {
        let needs = of(&yaml(
            "{metadata: {namespace: n}, spec: {serviceAccountName: a, \
              volumes: [{persistentVolumeClaim: {claimName: b}}, {secret: {secretName: c, items: [{key: x}]}}, \
                {projected: {sources: [{configMap: {name: d}}, {secret: {name: e, optional: true}}]}}], \
              initContainers: [{envFrom: [{secretRef: {name: c}}], env: [{valueFrom: {secretKeyRef: {name: c, key: z}}}]}]}}",
        ));
        assert_eq!(Vec::from_iter(needs.iter().map(|need| &*need.id.name)), ["a", "b", "c", "d"]);
        assert!(needs[2].unmet(Some(&yaml("{data: {x: ''}}"))).unwrap().contains("the key 'z'"));
        assert!(needs[3].unmet(Some(&yaml("{}"))).is_none() && needs[3].unmet(None).is_some());
    }
}
