//! Applies the option `patches` to the loaded documents, by running kustomize.

use std::path::Path;

use anyhow::{Context, Result, bail};
use base::shutdown::Scratch;
use base::yaml;
use base::yaml::Dialect;
use cluster::object;
use cluster::object::kinds::secret_values;
use cluster::object::{Id, Object};
use jinja::Settings;
use serde_json::{Value, json};

use super::{Loader, Patch};
use crate::engine::manifest;
use crate::engine::manifest::checks;

/// Temporary top-level keys that survive the run of kustomize. They record a document's position and which patches
/// matched it. Annotations would not work for this, because a patch can replace all of them.
const POSITION: &str = "k8sTemplatePosition";
const MET_BY: &str = "k8sTemplateMetBy";
/// kustomize drops a document with this annotation.
const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";

/// Builds a patch with the same target as `patch` that only adds a `MET_BY` key. It is needed because kustomize does
/// not report a target that matches nothing. It is a JSON patch only if `patch` is one, because a JSON patch converts
/// every number in its target to a float and back.
fn marker(index: usize, patch: &Value) -> Value {
    let key = format!("{MET_BY}{index}");
    let mark = if content(patch).first().is_some_and(Value::is_array) {
        json!([{"op": "add", "path": format!("/{key}"), "value": true}])
    } else {
        json!({"apiVersion": "v1", "kind": "Any", "metadata": {"name": "any"}, key: true})
    };
    json!({"patch": mark.to_string(), "target": patch["target"]})
}

fn content(patch: &Value) -> Vec<Value> {
    yaml::read(patch.text("/patch")).map(|stream| stream.documents).unwrap_or_default()
}

/// Restores the annotations that the run of kustomize loses: `LOCAL_CONFIG`, and nulls, which become strings.
fn restore_annotations(original: &Value, patched: &mut Value) {
    for (key, value) in original["metadata"]["annotations"].as_object().into_iter().flatten() {
        if key == LOCAL_CONFIG || value.is_null() && patched.annotation(key) == Some("null") {
            object::set(patched, &["metadata", "annotations", key], value.clone());
        }
    }
}

impl Loader<'_> {
    /// Unless `must_match` is set, a patch may be about a document that is not among the loaded ones.
    pub(super) fn patch(&mut self, must_match: bool) -> Result<()> {
        let options = self.options;
        if options.patches.is_empty() || !must_match && self.loaded.documents.is_empty() {
            return Ok(());
        }
        let mut patches =
            options.patches.iter().map(|patch| self.patch_entry(patch)).collect::<Result<Vec<_>>>()?;
        // kustomize refuses a patch that names its own object if that is missing.
        patches.retain(|patch| must_match || patch.get("target").is_some());
        let documents =
            checks::deduplicate(std::mem::take(&mut self.loaded.documents), &mut self.loaded.warnings)?;
        let mut resources = String::new();
        for (position, document) in documents.iter().enumerate() {
            secret_values::learn(self.secrets, &document.object);
            let mut object = document.object.clone();
            // kustomize refuses a document without a name.
            if object.name().is_empty() {
                object::set(&mut object, &["metadata", "name"], format!("{POSITION}{position}"));
            }
            object::set(&mut object, &[POSITION], position);
            object::remove(&mut object, "/metadata/annotations", LOCAL_CONFIG);
            resources += &format!("---\n{}", yaml::write(&object));
        }

        let targets =
            || patches.iter().enumerate().filter_map(|(index, patch)| Some((index, patch.get("target")?)));
        let marked = patches.iter().enumerate().flat_map(|(index, patch)| {
            patch.get("target").map(|_| marker(index, patch)).into_iter().chain([patch.clone()])
        });
        let mut patched = self.apply_patches(&resources, marked.collect())?;
        for (index, target) in targets() {
            let key = format!("{MET_BY}{index}");
            let is_met = |objects: &mut [Value]| {
                objects.iter_mut().filter_map(|object| object::remove(object, "", &key)).count() > 0
            };
            // The key is also missing if a patch deleted the target. So build again with only the earlier patches.
            let up_to_here =
                patches[..index].iter().cloned().chain([marker(index, &patches[index])]).collect();
            if !is_met(&mut patched)
                && must_match
                && !is_met(&mut self.apply_patches(&resources, up_to_here)?)
            {
                bail!("patches: entry {} matches no document. Its target is {target}.", index + 1);
            }
        }

        let mut results: Vec<Option<Value>> = vec![None; documents.len()];
        for mut object in patched {
            let position = object::remove(&mut object, "", POSITION).and_then(|position| position.as_u64());
            let by_id = || documents.iter().position(|d| Id::of(&d.object) == Id::of(&object));
            let slot = position
                .map(|position| position as usize)
                .or_else(by_id)
                .and_then(|index| results.get_mut(index));
            if object.name().starts_with(POSITION) {
                object::remove(&mut object, "/metadata", "name");
            }
            *slot.context(
                "patches: a patch replaces a whole document with another. Edit the source instead.",
            )? = Some(object);
        }
        for (mut document, object) in documents.into_iter().zip(results) {
            let Some(mut object) = object else { continue };
            restore_annotations(&document.object, &mut object);
            document
                .source
                .position
                .iter_mut()
                .for_each(|position| position.is_patched = object != document.object);
            self.loaded.documents.push(manifest::Document { object, ..document });
        }
        self.loaded.documents.iter().try_for_each(checks::identity)
    }

    /// Returns the option `patches` with each `path` replaced by the file's text, since the files are
    /// on the controller.
    pub fn inline_patches(&mut self) -> Result<Vec<Patch>> {
        let mut patches = self.options.patches.clone();
        for patch in &mut patches {
            if patch.patch.is_some() == patch.path.is_some() {
                bail!("patches: each entry needs either 'patch' or 'path'.");
            }
            let Some(path) = patch.path.take() else { continue };
            let settings = path.ends_with(".j2").then(Settings::default);
            let entry = self.files().find_file_or_template(&path)?;
            patch.patch = Some(self.text(&entry, settings.as_ref(), Some(Dialect::Manifest))?.into());
        }
        Ok(patches)
    }

    fn patch_entry(&mut self, patch: &Patch) -> Result<Value> {
        let mut text = match patch.patch.as_ref().unwrap_or(&Value::Null) {
            Value::String(text) => text.clone(),
            data => yaml::write(data),
        };
        let written = self.parse(&text, "patches")?;
        written.iter().for_each(|document| secret_values::learn_patch(self.secrets, document));
        let mut kept = written.clone();
        kept.iter_mut().for_each(manifest::omit::drop_omitted);
        if kept != written {
            text = kept.iter().map(yaml::write).collect::<Vec<_>>().join("---\n");
        }
        let mut entry = json!({"patch": text, "target": patch.target, "options": patch.options});
        entry.as_object_mut().into_iter().for_each(|entry| entry.retain(|_, value| !value.is_null()));
        Ok(entry)
    }

    fn apply_patches(&mut self, resources: &str, patches: Vec<Value>) -> Result<Vec<Value>> {
        let scratch = Scratch::temporary()?;
        let kustomization = yaml::write(&json!({"resources": ["resources.yaml"], "patches": patches}));
        scratch.write(Path::new("patches/resources.yaml"), resources.as_bytes())?;
        scratch.write(Path::new("patches/kustomization.yaml"), kustomization.as_bytes())?;
        Ok(yaml::read(&self.build(&scratch, &scratch.path().join("patches")).context("patches")?)?.documents)
    }
}
