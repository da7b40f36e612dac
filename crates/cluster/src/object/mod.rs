//! What we know about Kubernetes objects: identity, field ownership, equality, references, readiness, and the labels
//! and annotations of other tools. This module is pure: it does no I/O and does not use the client.

pub mod compare;
pub mod conventions;
pub mod identity;
pub mod input;
pub mod kinds;
mod live;
pub mod ownership;
mod prerequisite;
pub mod readiness;
pub mod selector;

pub use identity::Id;
pub use live::Live;
pub use prerequisite::Prerequisite;
use serde_json::Value;

/// Read access to the fields that every Kubernetes object has. A missing field reads as empty.
pub trait Object {
    fn text(&self, pointer: &str) -> &str;
    fn items(&self, pointer: &str) -> &[Value];
    fn label(&self, key: &str) -> Option<&str>;
    fn annotation(&self, key: &str) -> Option<&str>;
    fn is_terminating(&self) -> bool;

    fn kind(&self) -> &str {
        self.text("/kind")
    }
    fn api_version(&self) -> &str {
        self.text("/apiVersion")
    }
    fn group(&self) -> &str {
        identity::group_of(self.api_version())
    }
    fn name(&self) -> &str {
        self.text("/metadata/name")
    }
    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }
    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }
    fn resource_version(&self) -> &str {
        self.text("/metadata/resourceVersion")
    }
    fn is(&self, group: &str, kind: &str) -> bool {
        self.kind() == kind && self.group() == group
    }
    fn is_crd(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }
}

/// Follows a JSON pointer without escapes. Unlike `Value::pointer`, it does not allocate.
fn follow<'a>(value: &'a Value, pointer: &str) -> &'a Value {
    // Splitting on the char '/' rather than an array would set up a `memchr` search for each of these short keys.
    pointer.split(['/']).skip(1).fold(value, member)
}

/// The same as `value[key]`, but faster: most mappings are so small that comparing their keys beats hashing.
fn member<'a>(value: &'a Value, key: &str) -> &'a Value {
    const SMALL: usize = 16;
    match value.as_object() {
        Some(map) if map.len() <= SMALL => {
            map.iter().find(|(name, _)| *name == key).map_or(&Value::Null, |(_, found)| found)
        }
        _ => &value[key],
    }
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        follow(self, pointer).as_str().unwrap_or_default()
    }
    fn items(&self, pointer: &str) -> &[Value] {
        follow(self, pointer).as_array().map_or(&[], Vec::as_slice)
    }
    fn label(&self, key: &str) -> Option<&str> {
        member(follow(self, "/metadata/labels"), key).as_str()
    }
    fn annotation(&self, key: &str) -> Option<&str> {
        member(follow(self, "/metadata/annotations"), key).as_str()
    }
    fn is_terminating(&self) -> bool {
        !follow(self, "/metadata/deletionTimestamp").is_null()
    }
}

/// Sets the value at a path of keys. Anything along the path that is not a mapping is replaced by one.
pub fn set(object: &mut Value, path: &[&str], value: impl Into<Value>) {
    let mut place = object;
    for key in path {
        if !place.is_object() {
            *place = Value::Object(Default::default());
        }
        place = &mut place[*key];
    }
    *place = value.into();
}

/// Removes and returns `key` of the mapping at a JSON pointer.
pub fn remove(object: &mut Value, pointer: &str, key: &str) -> Option<Value> {
    object.pointer_mut(pointer)?.as_object_mut()?.shift_remove(key)
}

/// Calls `visit` on every string below `value`.
pub fn each_text(value: &mut Value, visit: &mut dyn FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(item, visit)),
        Value::Object(map) => map.values_mut().for_each(|child| each_text(child, visit)),
        _ => {}
    }
}
