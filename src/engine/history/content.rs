//! The content of a revision: all that it takes to apply it again, with no template or variable.

use std::collections::BTreeSet;

use base::masking::Secrets;
use cluster::Cluster;
use cluster::object::kinds::secret;
use cluster::object::{Id, Object};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Revision;
use crate::engine::manifest::rules::Rules;
use crate::engine::manifest::{Document, Part, Source};
use crate::engine::release::{self, RecordReference};
use crate::engine::storage::{self, ReadError};

// It has no `Debug`, since it holds Secrets.
#[derive(Serialize, Deserialize)]
pub struct Content {
    pub number: u64,
    /// The options of the module that say how the documents are written.
    pub options: Value,
    pub documents: Vec<StoredDocument>,
    /// The texts in the documents that came from the Vault.
    pub masks: BTreeSet<String>,
}

/// A document with its final name and namespace, and with its rules.
#[derive(Serialize, Deserialize)]
pub struct StoredDocument {
    pub object: Value,
    file: String,
    document: usize,
    rules: Rules,
    /// `object` has only its identity, because the Helm record has the rest.
    is_of_chart: bool,
    /// `object` has only its identity, because it holds a Secret that is not in the set's namespace.
    is_withheld: bool,
}

/// Whether the readers of Secrets in `namespace` must not be given this object.
pub fn must_withhold(object: &Value, namespace: &str) -> bool {
    object.namespace() != namespace && secret::is_or_holds(object)
}

/// A digest of which objects these are, in any order.
pub fn members_digest<'o>(objects: impl Iterator<Item = &'o Value>) -> String {
    let ids: BTreeSet<String> = objects.map(|object| Id::of(object).to_string()).collect();
    hex::encode(&openssl::sha::sha256(json!(ids).to_string().as_bytes())[..16])
}

impl StoredDocument {
    fn new(document: &Document, namespace: &str) -> Self {
        let Document { object, source, part, rules, is_withheld, .. } = document;
        let is_of_chart = *part == Part::Chart;
        let is_withheld = !is_of_chart && (*is_withheld || must_withhold(object, namespace));
        Self {
            object: if is_withheld || is_of_chart { release::identity_of(object) } else { object.clone() },
            file: source.file.clone(),
            document: source.document,
            rules: rules.clone(),
            is_of_chart,
            is_withheld,
        }
    }

    /// A document of a chart still lacks its content.
    pub fn restored(self) -> Document {
        Document {
            part: if self.is_of_chart { Part::Chart } else { Part::Own },
            rules: self.rules,
            is_withheld: self.is_withheld,
            ..Document::new(self.object, Source { file: self.file, document: self.document, position: None })
        }
    }
}

impl Content {
    /// `namespace` is the set's. Of the values in `vaulted`, only those that the stored documents hold are kept.
    pub fn new(documents: &[Document], namespace: &str, options: Value, vaulted: &Secrets) -> Self {
        let stored: Vec<_> =
            documents.iter().map(|document| StoredDocument::new(document, namespace)).collect();
        let mut masks = BTreeSet::new();
        if vaulted.has_vaulted() {
            let held = documents.iter().zip(&stored).filter(|(_, stored)| !stored.is_withheld);
            held.for_each(|(document, _)| find_masks(&document.object, vaulted, &mut masks));
        }
        Self { number: 0, options, documents: stored, masks }
    }

    /// It leaves out where the documents came from, which differs between machines.
    pub fn digest(&self, release: Option<&RecordReference>) -> String {
        let mut hasher = openssl::sha::Sha256::new();
        let documents = self.documents.iter().map(|document| json!([document.object, document.rules]));
        for mut value in documents.chain([self.options.clone()]).chain(release.map(|release| json!(release)))
        {
            value.sort_all_objects();
            hasher.update(value.to_string().as_bytes());
        }
        hex::encode(&hasher.finish()[..16])
    }

    pub async fn read(cluster: &Cluster<'_>, revision: &Revision) -> Result<Self, ReadError> {
        let content: Self = storage::read(cluster, &revision.parts).await?;
        // A run that ended before it had stored its documents has left those of a dropped revision.
        if content.number == revision.number { Ok(content) } else { Err(ReadError::Damaged) }
    }
}

fn find_masks(value: &Value, vaulted: &Secrets, masks: &mut BTreeSet<String>) {
    let mut search = |text: &str| masks.extend(vaulted.vaulted_in(text).into_iter().map(str::to_owned));
    match value {
        Value::String(text) => search(text),
        Value::Number(number) => search(&number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| find_masks(item, vaulted, masks)),
        Value::Object(map) => {
            map.keys().for_each(|key| search(key));
            map.values().for_each(|child| find_masks(child, vaulted, masks));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::manifest;
    use crate::testing::yaml;

    #[test]
    fn it_holds_no_value_that_the_sets_namespace_does_not_hold() {
        let objects = [
            "{kind: Secret, metadata: {name: own, namespace: shop}, stringData: {p: own-value}}",
            "{kind: Secret, metadata: {name: far, namespace: other, annotations: {a: far-value}}, stringData: {p: far-value}}",
            "{kind: Work, metadata: {name: holder}, spec: [{kind: Secret, data: {p: far-value}}]}",
            "{kind: ConfigMap, metadata: {name: config, namespace: other}, data: {url: 'u:p%40ssword@db'}}",
        ];
        let documents = manifest::documents(objects.map(yaml).into(), "f", None).unwrap();
        let vaulted = Secrets::new(false);
        ["far-value", "p@ssword", "unused-value"].into_iter().for_each(|value| vaulted.learn_vaulted(value));
        let content = Content::new(&documents, "shop", Value::Null, &vaulted);
        let text = json!(content).to_string();
        assert!(
            text.contains("own-value") && !text.contains("far-value") && !text.contains("unused"),
            "{text}"
        );
        assert_eq!(Vec::from_iter(content.masks), ["p%40ssword"]);
    }
}
