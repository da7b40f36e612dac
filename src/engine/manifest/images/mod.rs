//! Container images: overrides, registry mirrors, and the registries that are allowed.

mod places;
mod reference;
mod split;
#[cfg(test)]
mod tests;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use cluster::object::{Id, Object};
pub use places::ImageScope;
use places::each_image;
use reference::{Override, Reference, is_under, mirrored};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Document;

/// The task's options that concern container images.
#[derive(Clone, Serialize, Deserialize)]
pub struct Policy {
    pub images: Vec<Override>,
    #[serde(deserialize_with = "mirrors")]
    pub registry_mirrors: BTreeMap<String, String>,
    pub image_scope: ImageScope,
    pub allowed_registries: Option<Vec<String>>,
}

/// A function that says whether the task uses a document, rather than skipping it.
pub type Counts<'a> = &'a dyn Fn(&Value) -> bool;

fn is_prefix(text: &str) -> bool {
    !text.is_empty() && !text.contains("://") && !text.contains(['*', ' ', '@'])
}

fn mirrors<'de, D: serde::Deserializer<'de>>(option: D) -> Result<BTreeMap<String, String>, D::Error> {
    let is_sound = |(from, to): (&String, &String)| (from == "*" || is_prefix(from)) && is_prefix(to);
    match BTreeMap::deserialize(option) {
        Ok(mirrors) if mirrors.iter().all(is_sound) => Ok(mirrors),
        _ => Err(serde::de::Error::custom(
            "The option 'registry_mirrors' must map a registry or prefix, or '*', to another, as in \
             {gcr.io: registry.example/gcr}. Neither takes https:// or a pattern.",
        )),
    }
}

impl Policy {
    pub fn check_options(&self) -> Result<()> {
        if !self.allowed_registries.iter().flatten().all(|prefix| is_prefix(prefix)) {
            bail!(
                "The option 'allowed_registries' must list registries or prefixes, as in [registry.example/team]. \
                 None takes https:// or a pattern."
            );
        }
        Ok(())
    }

    /// Applies the overrides, then the mirrors, and returns every image that the documents then use.
    pub fn rewrite(
        &self,
        documents: &mut [Document],
        counts: Counts,
        warnings: &mut Vec<String>,
    ) -> BTreeSet<String> {
        let mut images = BTreeSet::new();
        let mut used = vec![false; self.images.len()];
        for document in documents {
            let counts = counts(&document.object);
            each_image(&mut document.object, self.image_scope, &mut |_, image| {
                let mut reference = Reference::parse(image);
                for (change, used) in self.images.iter().zip(&mut used) {
                    if reference.matches(&change.name) {
                        reference.apply(change);
                        *used |= counts;
                    }
                }
                if let Some(name) = mirrored(&reference.name, &self.registry_mirrors) {
                    reference.name = name;
                }
                *image = reference.to_string();
                images.extend(counts.then(|| image.clone()));
            });
        }
        for (change, _) in self.images.iter().zip(used).filter(|(_, used)| !used) {
            warnings.push(format!("images: '{}' matches no container image.", change.name));
        }
        images
    }

    /// Fails if any image is outside `allowed_registries`. The error lists all such images.
    pub fn check(
        &self,
        documents: &mut [Document],
        counts: Counts,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let Some(allowed) = &self.allowed_registries else { return Ok(()) };
        let mut offenders = Vec::new();
        for document in documents.iter_mut().filter(|document| counts(&document.object)) {
            let id = Id::of(&document.object);
            each_image(&mut document.object, ImageScope::All, &mut |path, image| {
                if !is_under(image, allowed) {
                    offenders.push(format!("{id}, {path}: {image}"));
                }
            });
            warnings.extend(suspects_in_config(&document.object, allowed));
        }
        if offenders.is_empty() {
            return Ok(());
        }
        let cure = match self.image_scope {
            ImageScope::Pods => "registry_mirrors, and set image_scope: all to reach beyond containers",
            ImageScope::All => "registry_mirrors, images or patches",
        };
        bail!(
            "Nothing was written, as these images are under none of allowed_registries:\n  {}\nMove them with {cure}.",
            offenders.join("\n  ")
        )
    }
}

/// Returns warnings for images in a ConfigMap that are outside `allowed`. Only the program that reads the ConfigMap
/// knows what its text means, so these images are neither rewritten nor refused.
fn suspects_in_config(object: &Value, allowed: &[String]) -> Vec<String> {
    let mut warnings = Vec::new();
    let data = object["data"].as_object().filter(|_| object.is("", "ConfigMap"));
    for (key, value) in data.into_iter().flatten() {
        let mut suspects = BTreeSet::new();
        let mut content = value.as_str().unwrap_or_default().to_owned();
        text::each_image_in(&mut content, text::Hint::None, &mut |image| {
            suspects.extend((!is_under(image, allowed)).then(|| image.clone()));
        });
        if !suspects.is_empty() {
            warnings.push(format!(
                "{}, data.{key} mentions {}, outside of allowed_registries. If it is pulled, change it with patches.",
                Id::of(object),
                Vec::from_iter(suspects).join(", ")
            ));
        }
    }
    warnings
}
