//! Namespaces and CRDs: other objects need them to exist, and are deleted together with them.

use serde_json::Value;

use super::Object;
use super::kinds::project;

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Prerequisite {
    Namespace(String),
    Kind { group: String, kind: String },
}

impl Prerequisite {
    pub fn provided_by(object: &Value) -> Option<Self> {
        if object.is("", "Namespace") || project::is_project(object) {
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

    pub fn is_needed_by(&self, object: &Value) -> bool {
        Self::needed_by(object).contains(self)
    }
}
