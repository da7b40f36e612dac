//! An image that a custom resource spreads over several fields, such as `repository` and `tag`.

use serde_json::{Map, Value};

use super::reference::{Reference, qualified};
use super::text::{Hint, is_image};

type Fields = Map<String, Value>;

/// The names of the fields that hold each part of the image reference.
pub struct Split {
    prefix: Option<&'static str>,
    pub name: &'static str,
    tag: Option<&'static str>,
    digest: Option<&'static str>,
}

/// Reads a field as a non-empty string. Numbers count too, because YAML parses a tag such as 7 as a number.
fn part(fields: &Fields, key: &str) -> Option<String> {
    match fields.get(key)? {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

impl Split {
    /// Detects an image that is spread over `fields`. `key` is the name of the field that holds this mapping.
    pub fn find(key: &str, fields: &Fields) -> Option<Self> {
        let first = |keys: &[&'static str]| keys.iter().copied().find(|key| part(fields, key).is_some());
        let is_image_block = Hint::of(key) == Hint::Likely;
        let name = first(&["image", "baseImage", "imageRepository", "repository"])
            .or_else(|| first(&["newName"]).filter(|_| is_image_block))
            .or_else(|| first(&["repo", "name"]).filter(|_| is_image_block))?;
        let has_registry = part(fields, name).is_some_and(|name| qualified(&name) == name);
        let prefix = first(&["registry", "hub", "imageRegistry"])
            .or_else(|| {
                first(&["repository"]).filter(|_| name == "image" && first(&["version", "tag"]).is_some())
            })
            .filter(|_| !has_registry);
        // Next to a `repository` outside an image block, `version` is more likely a chart's or a package's version.
        let is_version_a_tag = is_image_block || name != "repository";
        let tag = first(&["tag", "imageTag", "newTag"])
            .or_else(|| first(&["version"]).filter(|_| is_version_a_tag));
        let split = Self { prefix, name, tag, digest: first(&["digest"]) };

        let is_spread = prefix.or(tag).or(split.digest).is_some();
        let is_source_code = ["git", "chart", "helm"].iter().any(|word| key.to_lowercase().contains(word));
        let is_meant = match name {
            "newName" => true,
            "repository" | "repo" => is_image_block || is_spread && !is_source_code,
            _ => is_spread,
        };
        (is_meant && is_image(&split.read(fields).to_string(), Hint::Certain)).then_some(split)
    }

    pub fn keys(&self) -> impl Iterator<Item = &'static str> {
        [self.prefix, Some(self.name), self.tag, self.digest].into_iter().flatten()
    }

    pub fn read(&self, fields: &Fields) -> Reference {
        let part = |key: Option<&str>| part(fields, key?);
        let mut reference = Reference::parse(&part(Some(self.name)).unwrap_or_default());
        if let Some(prefix) = part(self.prefix) {
            reference.name = format!("{}/{}", prefix.trim_end_matches('/'), reference.name);
        }
        // A chart that has no field for the digest accepts it after the tag, as `tag@digest`.
        let pin = part(self.tag).map(|tag| Reference::parse(&format!(":{tag}")));
        let (tag, digest) = pin.map(|pin| (pin.tag, pin.digest)).unwrap_or_default();
        reference.tag = reference.tag.or(tag);
        reference.digest = reference.digest.or(digest).or(part(self.digest));
        reference
    }

    /// Writes `new` back into the fields, and changes only those that must change.
    pub fn write(&self, fields: &mut Fields, new: Reference) {
        let old = self.read(fields);
        let mut named = Reference::parse(&part(fields, self.name).unwrap_or_default());
        if new.name != old.name {
            named.name = self.write_prefix(fields, &new.name, named.name);
        }
        if (&new.tag, &new.digest) != (&old.tag, &old.digest) {
            if named.tag.is_some() || named.digest.is_some() {
                (named.tag, named.digest) = (new.tag, new.digest);
            } else {
                self.write_pin(fields, new.tag.or(old.tag), new.digest);
            }
        }
        fields.insert(self.name.into(), named.to_string().into());
    }

    /// Writes the start of `full_name` to the prefix field, if there is one. Returns the rest, for the name field.
    fn write_prefix(&self, fields: &mut Fields, full_name: &str, old_rest: String) -> String {
        let Some(key) = self.prefix else { return full_name.to_owned() };
        let full_name = qualified(full_name);
        let kept = full_name.strip_suffix(&format!("/{old_rest}")).map(|prefix| (prefix, old_rest.as_str()));
        let (prefix, rest) = kept.or_else(|| full_name.split_once('/')).unwrap_or_default();
        fields.insert(key.into(), prefix.into());
        rest.to_owned()
    }

    fn write_pin(&self, fields: &mut Fields, tag: Option<String>, digest: Option<String>) {
        let mut tag = tag.unwrap_or_else(|| "latest".into());
        match (self.digest.or(fields.contains_key("digest").then_some("digest")), digest) {
            (Some(key), digest) => drop(fields.insert(key.into(), digest.unwrap_or_default().into())),
            (None, Some(digest)) => tag = format!("{tag}@{digest}"),
            (None, None) => {}
        }
        fields.insert(self.tag.unwrap_or("tag").into(), tag.into());
    }
}
