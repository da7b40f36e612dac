//! An object as the cluster holds it.

use std::rc::Rc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::ownership::managers::ManagerEntry;
use super::{Object, remove, set};

#[derive(Debug)]
pub struct Live {
    /// The object without its `managedFields`.
    pub object: Rc<Value>,
    /// The `managedFields` as JSON text. Parsed, they would take several times as much memory as the object.
    managed_fields: String,
}

impl Live {
    pub fn new(mut object: Value) -> Self {
        let managed_fields =
            remove(&mut object, "/metadata", "managedFields").unwrap_or_default().to_string();
        Self { object: Rc::new(object), managed_fields }
    }

    pub fn with_managers(object: Value, managers: &[ManagerEntry]) -> Self {
        Self { object: Rc::new(object), managed_fields: json!(managers).to_string() }
    }

    /// Whether a manager's name may contain this text. It is much cheaper than [`Self::managers`]. It can give a false
    /// positive, but never a false negative.
    pub fn may_have_manager(&self, part_of_name: &str) -> bool {
        self.managed_fields.contains(part_of_name)
    }

    pub fn managers(&self) -> Vec<ManagerEntry> {
        let mut parser = serde_json::Deserializer::from_str(&self.managed_fields);
        // The nesting depth was already checked against our own limit when the response was parsed.
        parser.disable_recursion_limit();
        Vec::deserialize(&mut parser).unwrap_or_default()
    }

    /// Builds the JSON patch that turns this object into `wanted`. The patch carries this `resourceVersion`, so the
    /// server answers with a conflict if the object has changed.
    pub fn patch_to(&self, wanted: &Self) -> Value {
        let mut target = Value::clone(&wanted.object);
        set(&mut target, &["metadata", "resourceVersion"], self.object.resource_version());
        let mut operations = json!(json_patch::diff(&self.object, &target)).items("").to_vec();
        let managers = wanted.managers();
        if managers != self.managers() {
            // The server ignores an empty list, and takes one empty entry to mean "none".
            let entries = if managers.is_empty() { json!([{}]) } else { json!(managers) };
            operations.push(json!({"op": "add", "path": "/metadata/managedFields", "value": entries}));
        }
        let version = self.object.resource_version();
        operations.push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version}));
        operations.into()
    }
}
