//! The fake's objects, and its answers to requests about them.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use http::{Request, header};
use serde_json::{Value, json};

use super::ownership;
use crate::discovery::api_path;
use crate::object::identity::group_of;
use crate::object::{Object, selector};
use crate::{ResourceType, object};

/// The API version, kind and plural of each kind that the fake serves. Only Namespace is cluster-scoped.
const KINDS: [[&str; 3]; 10] = [
    ["v1", "Namespace", "namespaces"],
    ["v1", "ConfigMap", "configmaps"],
    ["v1", "Secret", "secrets"],
    ["v1", "Service", "services"],
    ["v1", "ServiceAccount", "serviceaccounts"],
    ["v1", "PersistentVolumeClaim", "persistentvolumeclaims"],
    ["v1", "Pod", "pods"],
    ["apps/v1", "ReplicaSet", "replicasets"],
    ["apps/v1", "Deployment", "deployments"],
    ["batch/v1", "Job", "jobs"],
];

/// An HTTP status and a body.
type Answer = (u16, Value);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    kind: String,
    namespace: String,
    name: String,
}

#[derive(Default)]
pub struct Store {
    objects: BTreeMap<Key, Value>,
    writes: u64,
}

pub fn refusal(code: u16, reason: &str, message: &str) -> Answer {
    (code, json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message}))
}

fn not_found(resource: &ResourceType) -> Answer {
    let (code, mut status) = refusal(404, "NotFound", "not found");
    status["details"] = json!({"kind": resource.plural});
    (code, status)
}

fn invalid(field: &str, complaint: &str) -> Answer {
    let (code, mut status) = refusal(422, "Invalid", complaint);
    status["details"] = json!({"causes": [{"field": field, "message": complaint}]});
    (code, status)
}

fn served() -> impl Iterator<Item = ResourceType> {
    KINDS
        .iter()
        .map(|[version, kind, plural]| ResourceType::known(version, kind, plural, *kind != "Namespace"))
}

fn discovery(path: &str) -> Option<Value> {
    if path == "/apis" {
        let group = |version| json!({"name": group_of(version), "versions": [{"groupVersion": version}]});
        return Some(json!({"kind": "APIGroupList", "groups": [group("apps/v1"), group("batch/v1")]}));
    }
    let describe = |it: ResourceType| json!({"name": it.plural, "kind": it.kind, "namespaced": it.is_namespaced, "verbs": ["get"]});
    let resources: Vec<Value> =
        served().filter(|it| api_path(&it.api_version) == path).map(describe).collect();
    (!resources.is_empty()).then(|| json!({"kind": "APIResourceList", "resources": resources}))
}

/// Parses a request path. The key's name is empty for a collection, and its namespace is empty if the path has none.
fn route(path: &str) -> Option<(ResourceType, Key)> {
    served().find_map(|resource| {
        let rest: Vec<&str> =
            path.strip_prefix(&api_path(&resource.api_version))?.split('/').skip(1).collect();
        let (namespace, plural, name) = match rest[..] {
            ["namespaces", namespace, plural, name] => (namespace, plural, name),
            ["namespaces", namespace, plural] => (namespace, plural, ""),
            [plural, name] => ("", plural, name),
            [plural] => ("", plural, ""),
            _ => return None,
        };
        let key = Key { kind: resource.kind.clone(), namespace: namespace.into(), name: name.into() };
        (plural == resource.plural).then_some((resource, key))
    })
}

/// Whether the `uid` or `resourceVersion` in `conditions` is not that of the object.
fn is_conflict(conditions: &Value, object: &Value) -> bool {
    let differs = |key: &&str| conditions[key].is_string() && conditions[key] != object["metadata"][key];
    ["uid", "resourceVersion"].iter().any(differs)
}

impl Store {
    pub fn all<'s>(&'s self, kind: &'s str) -> impl Iterator<Item = &'s Value> {
        self.objects.values().filter(move |object| object.kind() == kind)
    }

    pub fn edit(&mut self, manager: &str, fields: Value) {
        let key = Key {
            kind: fields.kind().into(),
            namespace: fields.namespace().into(),
            name: fields.name().into(),
        };
        let old = self.objects.get(&key).cloned().unwrap_or_default();
        let mut new = old.clone();
        json_patch::merge(&mut new, &fields);
        let new = self.stamped(&old, ownership::update(&old, new, manager));
        self.objects.insert(key, new);
    }

    pub fn remove(&mut self, kind: &str, name: &str) {
        self.objects.retain(|key, _| key.kind != kind || key.name != name);
    }

    pub fn serve(&mut self, request: &Request<Bytes>) -> Answer {
        if let Some(document) = discovery(request.uri().path()) {
            return (200, document);
        }
        let Some((resource, mut key)) = route(request.uri().path()) else {
            return refusal(404, "NotFound", "the server could not find the requested resource");
        };
        let query = request.uri().query().unwrap_or_default();
        let query: HashMap<String, String> =
            url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
        let content_type = request.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let manager = query.get("fieldManager").map_or("", String::as_str);
        let is_dry_run = query.contains_key("dryRun");
        if request.method() == "POST" {
            key.name = match body.name() {
                "" => format!("{}{}", body.text("/metadata/generateName"), self.writes),
                name => name.into(),
            };
        }
        let old = self.objects.get(&key).cloned().unwrap_or_default();
        let new = match (request.method().as_str(), content_type.unwrap_or_default()) {
            _ if query.contains_key("watch") => {
                return refusal(405, "MethodNotAllowed", "the fake has no watches");
            }
            ("GET", _) if key.name.is_empty() => return self.list(&key, &query),
            ("POST", _) if !old.is_null() => return refusal(409, "AlreadyExists", "it already exists"),
            ("POST", _) => ownership::update(&old, body, manager),
            ("PATCH", "application/apply-patch+yaml") => ownership::apply(&old, &body, manager),
            _ if old.is_null() => return not_found(&resource),
            ("GET", _) => return (200, old),
            ("DELETE", _) => return self.delete(&key, &body, is_dry_run),
            ("PUT", _) => ownership::update(&old, body, manager),
            (_, "application/json-patch+json") => {
                let mut new = old.clone();
                let patch: json_patch::Patch = serde_json::from_value(body).unwrap_or_default();
                if json_patch::patch(&mut new, &patch).is_err() {
                    return invalid("", "the patch does not fit");
                }
                ownership::update(&old, new, manager)
            }
            _ => {
                let mut new = old.clone();
                json_patch::merge(&mut new, &body);
                ownership::update(&old, new, manager)
            }
        };
        self.write(key, &old, new, is_dry_run)
    }

    /// Returns one page of a list. The continue token is the name of the page's last object.
    fn list(&self, collection: &Key, query: &HashMap<String, String>) -> Answer {
        let labels =
            selector::parse(&Vec::from_iter(query.get("labelSelector").cloned())).unwrap_or_default();
        let limit = query.get("limit").and_then(|limit| limit.parse().ok()).unwrap_or(usize::MAX);
        let after = query.get("continue").map_or("", String::as_str);
        let mut matching = self.all(&collection.kind).filter(|object| {
            ["", object.namespace()].contains(&collection.namespace.as_str())
                && object.name() > after
                && selector::matches(&labels, object)
        });
        let items: Vec<&Value> = matching.by_ref().take(limit).collect();
        let token = matching.next().and(items.last()).map(|last| last.name());
        (200, json!({"metadata": {"continue": token}, "items": items}))
    }

    fn write(&mut self, key: Key, old: &Value, mut new: Value, is_dry_run: bool) -> Answer {
        let lacks_its_object = old.is_null() && !new.uid().is_empty();
        if lacks_its_object || !old.is_null() && is_conflict(&new["metadata"], old) {
            return refusal(409, "Conflict", "the object has been modified");
        }
        if key.name.contains(char::is_uppercase) {
            return invalid("metadata.name", "must be a lowercase RFC 1123 subdomain");
        }
        if old["immutable"] == true && old["data"] != new["data"] {
            return invalid("data", "Forbidden: field is immutable when `immutable` is set");
        }
        object::set(&mut new, &["metadata", "name"], key.name.as_str());
        let code = if old.is_null() { 201 } else { 200 };
        if is_dry_run || new == *old {
            return (code, new);
        }
        let new = self.stamped(old, new);
        self.objects.insert(key, new.clone());
        (code, new)
    }

    fn stamped(&mut self, old: &Value, mut new: Value) -> Value {
        self.writes += 1;
        // Versions start at 2, because a create-only apply relies on no object having version 1 (`NO_VERSION`).
        let version = (self.writes + 1).to_string();
        let uid = if old.is_null() { format!("uid-{version}") } else { old.uid().to_owned() };
        object::set(&mut new, &["metadata", "uid"], uid);
        object::set(&mut new, &["metadata", "resourceVersion"], version);
        new
    }

    fn delete(&mut self, key: &Key, options: &Value, is_dry_run: bool) -> Answer {
        if self.objects.get(key).is_some_and(|object| is_conflict(&options["preconditions"], object)) {
            return refusal(409, "Conflict", "the precondition has failed");
        }
        if !is_dry_run {
            self.objects.remove(key);
        }
        (200, json!({"kind": "Status", "status": "Success"}))
    }
}
