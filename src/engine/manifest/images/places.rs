//! Finds the fields of an object that hold images.

use std::fmt;

use cluster::object::kinds::pods::CONTAINER_LISTS;
use cluster::object::{Object, identity};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::reference::Reference;
use super::split::Split;
use super::text::{Hint, each_image_in, is_image};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ImageScope {
    /// The containers and image volumes of Pod specs, also inside custom resources.
    Pods,
    All,
}

/// The path to a value in an object. It is turned into a string only when a message needs it.
#[derive(Clone, Copy)]
pub enum Path<'a> {
    Top(&'a str),
    Field(&'a Path<'a>, &'a str),
    Item(&'a Path<'a>, usize),
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Top(key) => f.write_str(key),
            Self::Field(owner, key) => write!(f, "{owner}.{key}"),
            Self::Item(list, index) => write!(f, "{list}[{index}]"),
        }
    }
}

/// A callback that gets the path of an image in the object, and may change the image.
pub type Visit<'a> = &'a mut dyn FnMut(Path, &mut String);

pub fn each_image(object: &mut Value, scope: ImageScope, visit: Visit) {
    // A CRD's schema and a Secret's data describe no Pod.
    if object.is_crd() || object.kind() == "Secret" {
        return;
    }
    let is_custom = !identity::is_built_in(object.group());
    let mut walk = Walk { scope, reads_any_field: scope == ImageScope::All && is_custom, visit };
    for (key, value) in object.as_object_mut().into_iter().flatten() {
        if key != "metadata" && key != "status" {
            walk.value(value, key, Path::Top(key));
        }
    }
}

struct Walk<'a> {
    scope: ImageScope,
    reads_any_field: bool,
    visit: Visit<'a>,
}

impl Walk<'_> {
    /// `key` is the name of the field, or of the list that the value is in.
    fn value(&mut self, value: &mut Value, key: &str, path: Path) {
        let is_command_line = || key == "command" || key.to_lowercase().ends_with("args");
        match value {
            Value::Array(items) if self.scope == ImageScope::All && is_command_line() => {
                self.arguments(items, path)
            }
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.value(item, key, Path::Item(&path, index));
                }
            }
            Value::Object(fields) => self.mapping(fields, key, path),
            Value::String(text) if self.reads_any_field => {
                if is_image(text, if key == "image" { Hint::Certain } else { Hint::of(key) }) {
                    (self.visit)(path, text);
                } else if text.contains(':') {
                    each_image_in(text, Hint::None, &mut |image| (self.visit)(path, image));
                }
            }
            _ => {}
        }
    }

    fn mapping(&mut self, fields: &mut Map<String, Value>, key: &str, path: Path) {
        let is_in_list = matches!(path, Path::Item(..));
        let mut done = Vec::new();
        if is_in_list && CONTAINER_LISTS.contains(&key) && fields.get("image").is_some_and(Value::is_string) {
            self.whole(fields.get_mut("image"), Path::Field(&path, "image"));
            done.push("image");
        } else if is_in_list && key == "volumes" && fields.contains_key("image") {
            let reference = fields.get_mut("image").and_then(|image| image.get_mut("reference"));
            self.whole(reference, Path::Field(&Path::Field(&path, "image"), "reference"));
            done.push("image");
        } else if self.scope == ImageScope::All && key.to_lowercase().contains("env") && is_in_list {
            let hint = Hint::of(fields.get("name").and_then(Value::as_str).unwrap_or_default());
            self.words(fields.get_mut("value"), hint, Path::Field(&path, "value"));
            done.extend(
                ["name", "value"].into_iter().filter(|key| fields.get(*key).is_some_and(Value::is_string)),
            );
        } else if self.reads_any_field
            && let Some(split) = Split::find(key, fields)
        {
            let mut image = split.read(fields).to_string();
            (self.visit)(Path::Field(&path, split.name), &mut image);
            split.write(fields, Reference::parse(&image));
            done.extend(split.keys());
        }
        for (child, value) in fields.iter_mut().filter(|(child, _)| !done.contains(&child.as_str())) {
            // In `images: {web: a/b}`, the key that suggests an image is `images`, not `web`.
            let name = if key == "images" && !is_in_list && value.is_string() { key } else { child };
            self.value(value, name, Path::Field(&path, child));
        }
    }

    fn arguments(&mut self, items: &mut [Value], path: Path) {
        let mut hint = Hint::None;
        for (index, item) in items.iter_mut().enumerate() {
            let path = Path::Item(&path, index);
            self.words(Some(item), hint, path);
            if !item.is_string() {
                self.value(item, "", path);
            }
            let flag = item.as_str().filter(|text| text.starts_with('-') && !text.contains('='));
            hint = flag.map_or(Hint::None, Hint::of);
        }
    }

    fn whole(&mut self, value: Option<&mut Value>, path: Path) {
        match value {
            // Istio's injector replaces this placeholder only if it is spelt exactly so.
            Some(Value::String(image)) if image == "auto" => {}
            // Skip wildcard patterns. A policy may have them in a structure that looks like a Pod spec.
            Some(Value::String(image))
                if !image.trim().is_empty() && !image.contains(['*', '!', '?', '|']) =>
            {
                (self.visit)(path, image)
            }
            _ => {}
        }
    }

    fn words(&mut self, value: Option<&mut Value>, hint: Hint, path: Path) {
        if let Some(Value::String(text)) = value {
            each_image_in(text, hint, &mut |image| (self.visit)(path, image));
        }
    }
}
