//! Answers of the API server by path, and the changes that make them show the cluster as a chart must see it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use cluster::batch::PathAnswer;
use cluster::object::compare::content;
use cluster::object::conventions::helm;
use cluster::object::input::normalize;
use cluster::object::{self, Object};
use cluster::{api_path, keep_versions};
use serde_json::{Value, json};

use crate::engine::digest::digest;
use crate::engine::storage;

#[derive(Clone, Default)]
pub struct Answers {
    pub by_path: BTreeMap<String, PathAnswer>,
    /// The namespace of the release, and so of objects that name none.
    pub namespace: String,
}

/// Whether the path is that of the server's version, or of a document of discovery.
pub fn is_discovery(path: &str) -> bool {
    path.split('/').count() <= if path.starts_with("/apis") { 4 } else { 3 }
}

impl Answers {
    fn resource(&self, api_version: &str, kind: &str) -> Option<&Value> {
        let resources = self.by_path.get(&api_path(api_version))?.body.items("/resources");
        resources.iter().find(|resource| resource.kind() == kind && !resource.text("/name").contains('/'))
    }

    /// The path of the collection that an object is in. `None` if its kind is not served.
    pub fn collection_of(&self, object: &Value) -> Option<String> {
        let resource = self.resource(object.api_version(), object.kind())?;
        let mut path = api_path(object.api_version());
        if resource["namespaced"] == true {
            let given = Some(object.namespace()).filter(|given| !given.is_empty());
            path += &format!("/namespaces/{}", given.unwrap_or(&self.namespace));
        }
        Some(format!("{path}/{}", resource.text("/name")))
    }

    pub fn path_of(&self, object: &Value) -> Option<String> {
        let name = Some(object.name())
            .filter(|name| !name.is_empty() && !name.contains(['/', '?', '#', ' ', '%']))?;
        Some(format!("{}/{name}", self.collection_of(object)?))
    }

    /// The live form of an object, if it has been read and exists.
    pub fn live(&self, object: &Value) -> Option<&Value> {
        self.by_path
            .get(&self.path_of(object)?)
            .filter(|answer| answer.code == 200)
            .map(|answer| &answer.body)
    }

    /// Whether an aggregated API does not answer, so that the cluster shows fewer APIs than it has.
    pub fn is_degraded(&self) -> bool {
        self.by_path.iter().any(|(path, answer)| is_discovery(path) && answer.code >= 500)
    }

    /// Adds the kinds that a CRD defines.
    pub fn add_kinds_of(&mut self, crd: &Value) {
        for version in crd.items("/spec/versions").iter().filter(|version| version["served"] != false) {
            let api_version = format!("{}/{}", crd.text("/spec/group"), version.text("/name"));
            let (kind, plural) = (crd.text("/spec/names/kind"), crd.text("/spec/names/plural"));
            self.add_kind(&api_version, kind, plural, crd["spec"]["scope"] != "Cluster");
        }
    }

    pub fn add_kind(&mut self, api_version: &str, kind: &str, plural: &str, is_namespaced: bool) {
        if self.resource(api_version, kind).is_some() {
            return;
        }
        let path = api_path(api_version);
        let mut resources =
            self.by_path.get(&path).map(|known| known.body.items("/resources").to_vec()).unwrap_or_default();
        let is_new_version = resources.is_empty();
        resources.push(
            json!({"name": plural, "kind": kind, "namespaced": is_namespaced, "verbs": ["get", "list"]}),
        );
        let list = json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version, "resources": resources});
        self.by_path.insert(path, PathAnswer::found(list));
        if is_new_version {
            self.announce(api_version);
        }
    }

    fn announce(&mut self, api_version: &str) {
        let Some(((name, version), all)) = api_version.split_once('/').zip(self.by_path.get_mut("/apis"))
        else {
            return;
        };
        let version = json!({"groupVersion": api_version, "version": version});
        let mut groups = all.body.items("/groups").to_vec();
        match groups
            .iter_mut()
            .find(|group| group["name"] == name)
            .and_then(|group| group["versions"].as_array_mut())
        {
            Some(versions) => versions.push(version),
            None => groups.push(json!({"name": name, "versions": [version], "preferredVersion": version})),
        }
        object::set(&mut all.body, &["groups"], groups);
    }

    /// Shows an object that does not exist as if it did, by its name and in its list, as far as those have been read.
    pub fn add_if_missing(&mut self, object: &Value) {
        let Some((collection, path)) = self.collection_of(object).zip(self.path_of(object)) else { return };
        let stored = || {
            let mut stored = object.clone();
            normalize::fold_string_data(&mut stored);
            stored
        };
        if let Some(answer) = self.by_path.get_mut(&path).filter(|answer| answer.code == 404) {
            *answer = PathAnswer::found(stored());
        }
        let list =
            self.by_path.get_mut(&collection).and_then(|answer| answer.body.get_mut("items")?.as_array_mut());
        if let Some(items) = list.filter(|items| !items.iter().any(|item| item.name() == object.name())) {
            items.push(stored());
        }
    }

    /// Shows the cluster as it was before a release with these objects was installed.
    pub fn hide_release(&mut self, release: &str, objects: &[&Value]) {
        let paths: HashSet<String> = objects.iter().filter_map(|object| self.path_of(object)).collect();
        let namespace = self.namespace.clone();
        for (path, answer) in &mut self.by_path {
            let is_own = |item: &Value| {
                helm::release_of(item) == Some((&namespace, release))
                    || paths.contains(&format!("{path}/{}", item.name()))
                    || is_storage(item)
            };
            if let Some(Value::Array(items)) = answer.body.get_mut("items") {
                items.retain(|item| !is_own(item));
            }
        }
        self.by_path
            .extend(paths.into_iter().map(|path| (path, PathAnswer::refused(404, "NotFound", "not found"))));
        objects.iter().for_each(|object| self.hide_kinds_of(object));
    }

    /// Removes the kinds that a CRD or an APIService adds.
    fn hide_kinds_of(&mut self, object: &Value) {
        let is_service = object.is("apiregistration.k8s.io", "APIService");
        if !object.is_crd() && !is_service {
            return;
        }
        let versions = object.items("/spec/versions").iter().map(|version| version.text("/name"));
        for version in versions.chain(is_service.then(|| object.text("/spec/version"))) {
            let api_version = format!("{}/{version}", object.text("/spec/group"));
            let Some(answer) = self.by_path.get_mut(&api_path(&api_version)) else { continue };
            let mut resources = answer.body.items("/resources").to_vec();
            let plural = object.text("/spec/names/plural");
            resources
                .retain(|resource| !is_service && resource.text("/name").split('/').next() != Some(plural));
            if !resources.is_empty() {
                answer.body["resources"] = resources.into();
                continue;
            }
            self.by_path.insert(api_path(&api_version), PathAnswer::refused(404, "NotFound", "not found"));
            self.by_path
                .get_mut("/apis")
                .into_iter()
                .for_each(|all| keep_versions(&mut all.body, |other| other != api_version));
        }
    }

    /// A digest of the server's version and kinds.
    pub fn capabilities(&self) -> String {
        let mut known = BTreeSet::new();
        for (path, answer) in self.by_path.iter().filter(|(path, _)| is_discovery(path)) {
            let whole = answer
                .body
                .items("/resources")
                .iter()
                .filter(|resource| !resource.text("/name").contains('/'));
            known.extend(whole.map(|resource| format!("{path}/{}", resource.kind())));
            known.extend(answer.body["gitVersion"].as_str().map(str::to_owned));
        }
        digest(&format!("{known:?}"))
    }

    /// A digest of the answer for a path, without what changes at every write.
    pub fn digest_of(&self, path: &str) -> String {
        let Some(answer) = self.by_path.get(path).filter(|answer| answer.code == 200) else {
            return String::new();
        };
        let objects =
            answer.body["items"].as_array().map_or(std::slice::from_ref(&answer.body), Vec::as_slice);
        let mut bare: Value = objects.iter().map(|object| content::bare(object, true)).collect();
        bare.sort_all_objects();
        digest(&bare.to_string())
    }
}

/// Whether a Secret or ConfigMap is a record of Helm or of ours, which changes with every deploy.
fn is_storage(item: &Value) -> bool {
    item.label("owner") == Some("helm")
        || item.label(storage::LABEL).is_some()
        || item.label("applyset.kubernetes.io/id").is_some()
}
