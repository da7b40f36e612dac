//! Orders documents. They keep the order they were written in, except that a dependency moves ahead of what needs it.

use std::collections::HashMap;
use std::hash::Hash;

use cluster::object::kinds::references;
use cluster::object::{Id, Object, Prerequisite};
use serde_json::Value;

use super::Document;

/// Moves each Namespace or CRD ahead of the first document that needs it.
pub fn in_working_order(items: Vec<Document>) -> Vec<Document> {
    hoisted(items, Prerequisite::provided_by, |object| Prerequisite::needed_by(object).into())
}

/// Moves ConfigMaps and Secrets ahead of the workloads that read them, so that restarted Pods find the new config.
pub fn with_config_first(items: Vec<Document>) -> Vec<Document> {
    hoisted(items, |object| Some(Id::of(object)), references::read_by_pods)
}

/// Moves a ServiceAccount ahead of its token Secrets. Kubernetes deletes a token whose account does not exist.
pub fn with_accounts_first(items: Vec<Document>) -> Vec<Document> {
    let place = |object: &Value, name: &str| (object.namespace().to_owned(), name.to_owned());
    let account = |object: &Value| object.is("", "ServiceAccount").then(|| place(object, object.name()));
    let needed = |object: &Value| {
        let name =
            object.annotation("kubernetes.io/service-account.name").filter(|_| object.is("", "Secret"));
        Vec::from_iter(name.map(|name| place(object, name)))
    };
    hoisted(items, account, needed)
}

fn hoisted<Need: Hash + Eq>(
    items: Vec<Document>,
    provides: impl Fn(&Value) -> Option<Need>,
    needs: impl Fn(&Value) -> Vec<Need>,
) -> Vec<Document> {
    let providers: HashMap<Need, usize> =
        items.iter().enumerate().filter_map(|(index, item)| Some((provides(&item.object)?, index))).collect();
    let mut waiting: Vec<Option<Document>> = items.into_iter().map(Some).collect();
    let mut ordered = Vec::with_capacity(waiting.len());
    for index in 0..waiting.len() {
        let Some(item) = waiting[index].take() else { continue };
        for need in needs(&item.object) {
            ordered.extend(providers.get(&need).and_then(|&provider| waiting[provider].take()));
        }
        ordered.push(item);
    }
    ordered
}

#[cfg(test)]
mod tests {
    use cluster::object::Object;
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_is_needed_moves() {
        let named = |kind, name| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
        let values = vec![
            named("ConfigMap", "first"),
            json!({"apiVersion": "x.io/v1", "kind": "W", "metadata": {"name": "w", "namespace": "used"}}),
            named("Namespace", "unused"),
            json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
                   "metadata": {"name": "crd"}, "spec": {"group": "x.io", "names": {"kind": "W"}}}),
            named("Namespace", "used"),
        ];
        let ordered = in_working_order(crate::engine::manifest::documents(values, "f", None).unwrap());
        let names: Vec<_> = ordered.iter().map(|document| document.object.name()).collect();
        assert_eq!(names, ["first", "used", "crd", "w", "unused"]);
    }
}
