//! The cluster as helm sees it: the answers read so far, and the kinds that do not exist yet but are expected.

use std::collections::BTreeMap;

use anyhow::Result;
use cluster::batch::{PathAnswer, Readings};
use cluster::object::Object;
use cluster::object::input::normalize;
use cluster::{api_path, object};
use serde_json::{Value, json};

/// A function that reads the given API paths from the cluster.
pub type Reader<'a> = &'a mut dyn FnMut(Vec<String>) -> Result<Readings>;

pub struct View<'a> {
    reader: Reader<'a>,
    pub namespace: String,
    answers: BTreeMap<String, PathAnswer>,
}

impl<'a> View<'a> {
    /// Reads the discovery paths that helm always requests, and the paths in `more`.
    pub fn open(reader: Reader<'a>, more: &[String]) -> Result<Self> {
        let discovery = ["/version", "/api", "/apis", "/api/v1"].map(str::to_owned);
        let Readings { namespace, answers, .. } = reader([&discovery, more].concat())?;
        Ok(Self { reader, namespace, answers })
    }

    pub fn answers(&self) -> &BTreeMap<String, PathAnswer> {
        &self.answers
    }

    /// Reads the paths for which the API stub answered "not found". Returns whether any of those answers was wrong.
    pub(super) fn read_missed(&mut self, paths: Vec<String>) -> Result<bool> {
        if paths.is_empty() {
            return Ok(false);
        }
        let answers = (self.reader)(paths)?.answers;
        let was_wrong = answers.values().any(|answer| answer.code != 404);
        self.answers.extend(answers);
        Ok(was_wrong)
    }

    /// Adds kinds to the view's discovery data: those that `crds` define, and the `[apiVersion, kind]` pairs in
    /// `kinds`. Returns whether any of them is new.
    pub(super) fn pretend(&mut self, crds: &[Value], kinds: &[[String; 2]]) -> bool {
        let mut is_any_new = false;
        for crd in crds.iter().filter(|crd| crd.is_crd()) {
            for version in crd.items("/spec/versions").iter().filter(|version| version["served"] != false) {
                let api_version = format!("{}/{}", crd.text("/spec/group"), version.text("/name"));
                let (kind, plural) = (crd.text("/spec/names/kind"), crd.text("/spec/names/plural"));
                is_any_new |= self.serve(&api_version, kind, plural, crd["spec"]["scope"] != "Cluster");
            }
        }
        for [api_version, kind] in kinds {
            is_any_new |= self.serve(api_version, kind, &format!("{}s", kind.to_lowercase()), true);
        }
        is_any_new
    }

    fn resource(&self, api_version: &str, kind: &str) -> Option<&Value> {
        let resources = self.answers.get(&api_path(api_version))?.body.items("/resources");
        resources.iter().find(|resource| resource.kind() == kind && !resource.text("/name").contains('/'))
    }

    fn serve(&mut self, api_version: &str, kind: &str, plural: &str, is_namespaced: bool) -> bool {
        if self.resource(api_version, kind).is_some() {
            return false;
        }
        let path = api_path(api_version);
        let mut resources =
            self.answers.get(&path).map(|known| known.body.items("/resources").to_vec()).unwrap_or_default();
        resources.push(
            json!({"name": plural, "kind": kind, "namespaced": is_namespaced, "verbs": ["get", "list"]}),
        );
        let list = json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version, "resources": resources});
        if self.answers.insert(path, PathAnswer::found(list)).is_none() {
            self.announce(api_version);
        }
        true
    }

    fn announce(&mut self, api_version: &str) {
        let Some(((name, version), all)) = api_version.split_once('/').zip(self.answers.get_mut("/apis"))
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

    /// Adds these objects to the view, as if they had been applied.
    pub(super) fn suppose<'o>(&mut self, objects: impl Iterator<Item = &'o Value>) {
        for object in objects {
            let Some(resource) = self.resource(object.api_version(), object.kind()) else { continue };
            let mut path = api_path(object.api_version());
            if resource["namespaced"] == true {
                let given = Some(object.namespace()).filter(|given| !given.is_empty());
                path += &format!("/namespaces/{}", given.unwrap_or(&self.namespace));
            }
            let mut stored = object.clone();
            normalize::fold_string_data(&mut stored);
            self.answers.insert(
                format!("{path}/{}/{}", resource.text("/name"), object.name()),
                PathAnswer::found(stored),
            );
        }
    }
}
