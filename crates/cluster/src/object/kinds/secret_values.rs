//! Finds the values of Secrets in objects and patches, so that they are masked from then on.

use std::collections::BTreeSet;

use base::masking::Secrets;
use base::suggest::nearest;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{generated, pods, secret};
use crate::object::Object;

const FIELDS: [&str; 7] = ["data", "stringData", "binaryData", "type", "immutable", "metadata", "spec"];

/// Registers the values of `object` for masking if it is a Secret, and those of any Secret inside it.
pub fn learn(secrets: &Secrets, object: &Value) {
    for value in generated::keys(object).iter().filter_map(|key| generated::stored(object, key)) {
        secrets.learn_encoded(value);
    }
    if secret::is_or_holds(object) {
        secret::each(&mut object.clone(), &mut |secret| {
            for (key, values) in secret.iter().filter(|(key, _)| !secret::is_public(key)) {
                secrets.learn_value(values);
                // A key that is not valid may be a part of a value that had no quotes.
                let keys = values.as_object().into_iter().flat_map(|map| map.keys());
                let is_valid =
                    |key: &str| key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
                keys.filter(|key| !is_valid(key)).for_each(|key| secrets.learn_value(&key.as_str().into()));
                // An unknown key that is not a typo may be a line of a value that lost its indentation.
                if !FIELDS.contains(&key.trim_start_matches("metadata.")) && nearest(key, FIELDS).is_none() {
                    secrets.learn_value(&key.as_str().into());
                }
            }
        });
    }
}

/// Registers the values of the Secrets among a task's objects, to be masked in the others too.
///
/// A Secret often has a user's or a host's name beside its password. A value that is in the name, namespace or image of
/// one of the objects is printed anyway, and is left out.
pub fn learn_for_other_objects<'o>(secrets: &Secrets, objects: impl Iterator<Item = &'o Value> + Clone) {
    let mut values = BTreeSet::new();
    for object in objects.clone().filter(|object| secret::is_secret(object)) {
        let texts =
            |field| object[field].as_object().into_iter().flatten().filter_map(|(_, value)| value.as_str());
        let decoded = |text| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok();
        values.extend(texts("stringData").map(str::to_owned).chain(texts("data").filter_map(decoded)));
    }
    if values.is_empty() || objects.clone().all(secret::is_secret) {
        return;
    }
    let mut public = BTreeSet::new();
    for object in objects {
        let containers = pods::spec_of(object).map_or(&[][..], |(_, spec)| spec.items("/containers"));
        let images = containers.iter().map(|container| container.text("/image"));
        for text in [object.name(), object.namespace()].into_iter().chain(images) {
            public.extend(text.split(['/', ':', '-', '.']).chain([text]));
        }
    }
    values
        .iter()
        .filter(|value| !public.contains(value.as_str()))
        .for_each(|value| secrets.learn_for_objects(value));
}

/// Like [`learn`], but for a patch, which may target a Secret without naming its kind.
pub fn learn_patch(secrets: &Secrets, patch: &Value) {
    learn(secrets, patch);
    if patch["kind"].is_null() {
        ["data", "stringData"].iter().for_each(|field| secrets.learn_value(&patch[field]));
    }
    let steps = patch.as_array().map_or(std::slice::from_ref(patch), Vec::as_slice).iter();
    let is_about_data =
        |step: &&Value| ["/data", "/stringData"].iter().any(|top| step.text("/path").starts_with(top));
    steps.filter(is_about_data).for_each(|step| secrets.learn_value(&step["value"]));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn messages_lose_values_in_every_form() {
        let secrets = Secrets::new(false);
        learn(
            &secrets,
            &json!({"kind": "Secret", "data": {"a": "aHVudGVyMg=="}, "stringData": {"b": "sword\"fish", "c": 42}}),
        );
        let scrubbed = secrets.scrub(r#"xhunter2 aHVudGVyMg== "sword\"fish" c3dvcmQiZmlzaA== 42 422"#);
        assert_eq!(scrubbed, r#"x*** *** "***" *** *** 422"#);
    }
}
