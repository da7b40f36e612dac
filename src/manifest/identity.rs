//! What makes a resource the same resource.

use std::collections::HashMap;
use std::fmt;

use anyhow::{Result, bail};
use serde_json::Value;

use super::{Document, Object};

/// `Kind.group/namespace/name`. Version, position and content are no part of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Id {
    pub group: String,
    pub kind: String,
    /// Empty for a cluster-scoped resource.
    pub namespace: String,
    /// Empty where the server will choose it.
    pub name: String,
}

impl Id {
    pub fn of(object: &Value) -> Self {
        let [group, kind, namespace, name] =
            [object.group(), object.kind(), object.namespace(), object.name()].map(str::to_owned);
        Self { group, kind, namespace, name }
    }

    /// `Deployment.apps`, or `Service` for a core kind.
    pub fn group_kind(&self) -> String {
        if self.group.is_empty() { self.kind.clone() } else { format!("{}.{}", self.kind, self.group) }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.group_kind())?;
        [&self.namespace, &self.name]
            .iter()
            .filter(|part| !part.is_empty())
            .try_for_each(|part| write!(f, "/{part}"))
    }
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Whether Kubernetes itself serves this group. Add-ons use `k8s.io` too, so the suffix does not tell.
pub fn is_built_in(group: &str) -> bool {
    const GROUPS: &str = "admissionregistration apiextensions apiregistration authentication authorization \
        certificates coordination discovery events flowcontrol.apiserver internal.apiserver networking node \
        rbac.authorization resource scheduling storage storagemigration";
    !group.contains('.')
        || group.strip_suffix(".k8s.io").is_some_and(|stem| GROUPS.split(' ').any(|g| g == stem))
}

/// Refuses a document whose identifying fields are missing or could not be part of a URL.
pub fn check(document: &Document) -> Result<()> {
    let Document { object, source, .. } = document;
    if !matches!(object["metadata"], Value::Null | Value::Object(_)) {
        bail!("{source}: metadata must be a mapping.");
    }
    for field in ["apiVersion", "kind", "metadata.name", "metadata.generateName", "metadata.namespace"] {
        match field.split('.').fold(object, |value, key| &value[key]) {
            Value::Null => {}
            Value::String(text) => {
                let slashes = usize::from(field == "apiVersion");
                let is_dots = text.split('/').any(|part| part == "." || part == "..");
                if is_dots || text.matches('/').count() > slashes || text.contains(char::is_control) {
                    bail!(
                        "{source}: {field} is not valid. It may not be '.' or '..', or hold '/' or a line break."
                    );
                }
            }
            _ => bail!("{source}: {field} must be a string. Put it in quotes."),
        }
    }
    if object.kind().is_empty() {
        bail!("{source} has no kind. Add one, or remove a stray '---' that splits a document in two.");
    }
    Ok(())
}

/// Drops each item that repeats an earlier one exactly, with a warning. Any other repeated id is an error.
pub fn deduplicate<T: AsRef<Document>>(items: Vec<T>, warnings: &mut Vec<String>) -> Result<Vec<T>> {
    let mut positions: HashMap<Id, usize> = HashMap::new();
    let mut kept: Vec<T> = Vec::with_capacity(items.len());
    for item in items {
        let document = item.as_ref();
        let id = Id::of(&document.object);
        match positions.get(&id).map(|&position| kept[position].as_ref()) {
            Some(first) if !id.name.is_empty() => {
                let twice = format!("{id} is defined twice: in {} and in {}", first.source, document.source);
                if first.object != document.object {
                    bail!("{twice}. Remove or rename one.");
                }
                warnings.push(format!("{twice}. They are equal, so the second is left out."));
            }
            _ => {
                positions.insert(id, kept.len());
                kept.push(item);
            }
        }
    }
    Ok(kept)
}

impl AsRef<Document> for Document {
    fn as_ref(&self) -> &Document {
        self
    }
}
