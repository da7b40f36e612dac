//! Documents go in the order written, but a Namespace or CRD moves ahead of the first one that needs it.

use std::collections::HashMap;

use serde_json::Value;

use super::{Document, Object};

/// What one document offers to others.
#[derive(PartialEq, Eq, Hash)]
pub enum Prerequisite {
    Namespace(String),
    Kind { group: String, kind: String },
}

impl Prerequisite {
    pub fn provided_by(object: &Value) -> Option<Self> {
        if object.is("", "Namespace") {
            Some(Self::Namespace(object.name().into()))
        } else if object.is_crd() {
            Some(Self::Kind {
                group: object.text("/spec/group").into(),
                kind: object.text("/spec/names/kind").into(),
            })
        } else {
            None
        }
    }

    pub fn needed_by(object: &Value) -> [Self; 2] {
        [
            Self::Namespace(object.namespace().into()),
            Self::Kind { group: object.group().into(), kind: object.kind().into() },
        ]
    }
}

pub fn in_working_order<T: AsRef<Document>>(items: Vec<T>) -> Vec<T> {
    let providers: HashMap<Prerequisite, usize> = (items.iter().enumerate())
        .filter_map(|(index, item)| Some((Prerequisite::provided_by(&item.as_ref().object)?, index)))
        .collect();
    let mut waiting: Vec<Option<T>> = items.into_iter().map(Some).collect();
    let mut ordered = Vec::with_capacity(waiting.len());
    for index in 0..waiting.len() {
        let Some(item) = waiting[index].take() else { continue };
        for need in Prerequisite::needed_by(&item.as_ref().object) {
            ordered.extend(providers.get(&need).and_then(|&provider| waiting[provider].take()));
        }
        ordered.push(item);
    }
    ordered
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_is_needed_moves() {
        let named = |kind, name| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
        let values = vec![
            named("ConfigMap", "first"),
            json!({"apiVersion": "x.io/v1", "kind": "W", "metadata": {"name": "w", "namespace": "used"}}),
            named("Namespace", "unused"),
            json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
                   "metadata": {"name": "crd"}, "spec": {"group": "x.io", "names": {"kind": "W"}}}),
            named("Namespace", "used"),
        ];
        let ordered = in_working_order(crate::manifest::documents(values, "f", None).unwrap());
        let names: Vec<_> = ordered.iter().map(|document| document.object.name()).collect();
        assert_eq!(names, ["first", "used", "crd", "w", "unused"]);
    }
}
