//! Appends content hashes to the names of ConfigMaps and Secrets, and updates the references to those names.
//!
//! Hashed names from earlier versions still exist in clusters, so the way the hash is computed must never change.

use std::collections::HashMap;
use std::sync::LazyLock;

use base::json;
use cluster::object::conventions::helm::Hook;
use cluster::object::input::normalize;
use cluster::object::kinds::references;
use cluster::object::kinds::suspects::{self, Suspects};
use cluster::object::{Id, Object, set};
use regex::Regex;
use serde_json::{Map, Value};

use super::{Document, Part};

const SUFFIX_LENGTH: usize = 10;

fn is_hashable(object: &Value) -> bool {
    object.is("", "ConfigMap") || object.is("", "Secret")
}

/// The id without the hash, if this looks like a ConfigMap or Secret that `append_hash` named.
pub fn plain_id(object: &Value) -> Option<Id> {
    let (name, suffix) = object.name().rsplit_once('-')?;
    let is_hash = suffix.len() == SUFFIX_LENGTH && suffix.chars().all(|c| "gh2k456789mbcdtf".contains(c));
    (is_hashable(object) && is_hash).then(|| Id { name: name.into(), ..Id::of(object) })
}

/// Computes the hash as kubernetes.core does. Its hash ignores `binaryData`, which `with_binary_data` adds.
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
    let ascii = json::escape(&Value::Object(content).to_string(), |c| c > '~');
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

/// Renames the ConfigMaps and Secrets, and rewrites references to them from the same namespace.
///
/// A field that only seems to be such a reference, as in a custom resource, cannot be rewritten. What it names is
/// declared under its plain name too.
pub fn append_hashes(documents: &mut Vec<Document>, default_namespace: &str) {
    let namespace_of = |object: &Value| match object.namespace() {
        "" => default_namespace.to_owned(),
        written => written.to_owned(),
    };
    // Maps a kind and an old name to the new name in each namespace.
    let mut renamed: HashMap<(String, String), HashMap<String, String>> = HashMap::new();
    let is_hashed = |document: &&mut Document| {
        // Renaming a Secret would lose the values that we or a chart generated for it. A hook is not renamed because it
        // may not be written at all.
        let is_charts_secret = document.part != Part::Own && document.object.kind() == "Secret";
        is_hashable(&document.object)
            && document.rules.generate.is_none()
            && !is_charts_secret
            && Hook::of(&document.object).is_none()
    };
    let mut plain_versions = Vec::new();
    for (index, document) in documents.iter_mut().enumerate().filter(|(_, document)| is_hashed(document)) {
        plain_versions.push((index, document.clone()));
        let object = &mut document.object;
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
    let mut suspected = Vec::new();
    for Document { object, .. } in documents.iter_mut().filter(|document| !document.object.is_crd()) {
        let own_namespace = namespace_of(object);
        let is_cluster_scoped = matches!(object.kind(), "ClusterRole" | "StorageClass" | "PersistentVolume");
        references::each(object, &mut |kind, reference| {
            let (namespace, name) = reference.split_once('/').unwrap_or((&own_namespace, reference));
            let Some(by_namespace) = renamed.get(&(kind.into(), name.into())) else { return };
            let only = by_namespace.values().next().filter(|_| is_cluster_scoped && by_namespace.len() == 1);
            if let Some(hashed) = only.or(by_namespace.get(namespace)) {
                let start = reference.len() - name.len();
                reference.replace_range(start.., hashed);
            }
        });
        if !renamed.is_empty() {
            suspected.extend(suspects::in_object(object, &own_namespace));
        }
    }
    let suspected = Suspects::from_iter(suspected);
    for (index, mut plain) in plain_versions.into_iter().rev() {
        if suspected.name(&Id { namespace: namespace_of(&plain.object), ..Id::of(&plain.object) }) {
            // The version with the plain name changes in place.
            cluster::object::remove(&mut plain.object, "", "immutable");
            documents.insert(index + 1, plain);
        }
    }
}

/// Masks the hash in every hashed name. It is made from the content without a key, so it could confirm a guess at that.
pub fn mask_hashes(text: &mut String) {
    static HASH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)-[24-9bcdfghkmt]{10}\b").expect("a valid pattern"));
    *text = HASH.replace_all(text, "-HASH").into_owned();
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_version_with_the_plain_name_can_change() {
        let config =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}, "immutable": true});
        let user = json!({"apiVersion": "a.test/v1", "kind": "Route", "metadata": {"name": "r"}, "spec": {"config": "web"}});
        let all = hashed(vec![config, user]);
        assert_eq!(
            (all[0]["immutable"].as_bool(), all[1].name(), all[1].get("immutable")),
            (Some(true), "web", None)
        );
    }

    fn hashed(values: Vec<Value>) -> Vec<Value> {
        let mut documents = crate::engine::manifest::documents(values, "f", None).unwrap();
        append_hashes(&mut documents, "here");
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
    fn what_a_custom_resource_names_is_declared_under_its_plain_name_too() {
        for (spec, keeps_plain_name) in [
            (json!({"secretRef": {"name": "app"}}), true),
            (json!({"tls": [{"existingSecret": "app"}]}), true),
            (json!({"from": {"kind": "Secret", "name": "app"}}), true),
            (json!({"secretRef": {"name": "other", "key": "app"}}), false),
            (json!({"configMapRef": {"name": "app"}}), false),
            (json!({"containers": [{"envFrom": [{"secretRef": {"name": "app"}}]}]}), false),
        ] {
            let user = json!({"apiVersion": "x.io/v1", "kind": "Widget", "spec": spec});
            let values = vec![config("Secret", "data", json!({})), user];
            let mut documents = crate::engine::manifest::documents(values, "f", None).unwrap();
            append_hashes(&mut documents, "here");
            assert_eq!(documents[1].object.name() == "app", keeps_plain_name, "{spec}");
        }
    }

    #[test]
    fn a_csi_volume_follows_the_secret_of_the_namespace_that_it_names() {
        let csi = json!({"nodeStageSecretRef": {"name": "app", "namespace": "here"}});
        let found = hashed(vec![
            config("Secret", "data", json!({})),
            config("PersistentVolume", "spec", json!({"csi": csi})),
        ]);
        assert_eq!(found[1]["spec"]["csi"]["nodeStageSecretRef"]["name"], found[0].name());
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
