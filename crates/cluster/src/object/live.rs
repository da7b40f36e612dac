//! An object as the cluster holds it.

use std::rc::Rc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::ownership::managers::ManagerEntry;
use super::{Object, remove, set};

#[derive(Debug)]
pub struct Live {
    /// Without `managedFields`.
    pub object: Rc<Value>,
    /// Kept as text: parsed, it is several times the size of the object.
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

    /// Much cheaper than [`Self::managers`], and never wrong where it says no.
    pub fn may_have_manager(&self, part_of_name: &str) -> bool {
        self.managed_fields.contains(part_of_name)
    }

    pub fn managers(&self) -> Vec<ManagerEntry> {
        let mut parser = serde_json::Deserializer::from_str(&self.managed_fields);
        // It has passed our own limit on the way in.
        parser.disable_recursion_limit();
        Vec::deserialize(&mut parser).unwrap_or_default()
    }

    /// The JSON patch that turns this very version into `wanted`. Any other version refuses it with a conflict.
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
