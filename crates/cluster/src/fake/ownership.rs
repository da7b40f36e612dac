//! The fake's `managedFields`. Each key of a mapping has its own owners, and every list is owned whole.

use serde_json::{Value, json};

use crate::object;
use crate::object::ownership::fields::{Fields, Path};
use crate::object::ownership::managers::ManagerEntry;
use crate::object::ownership::{fields, managers, simulate};
use crate::object::{Live, Object};

/// The metadata fields that no manager owns: the object's identity and the server's bookkeeping.
const UNOWNED: [&str; 8] = [
    "name",
    "namespace",
    "generateName",
    "uid",
    "resourceVersion",
    "creationTimestamp",
    "managedFields",
    "generation",
];

fn fields_in(object: &Value) -> Fields {
    fn walk(value: &Value, path: Path, found: &mut Fields) {
        let Some(map) = value.as_object() else {
            found.insert(path);
            return;
        };
        for (key, child) in map {
            let is_owned = match path.as_slice() {
                [] => key != "apiVersion" && key != "kind",
                [top] if top == "f:metadata" => !UNOWNED.contains(&key.as_str()),
                _ => true,
            };
            if is_owned {
                walk(child, [path.clone(), vec![format!("f:{key}")]].concat(), found);
            }
        }
    }
    let mut found = Fields::new();
    walk(object, Path::new(), &mut found);
    found
}

/// Removes from each manager the fields that have been changed or removed.
fn keeping_the_unchanged(managers: Vec<ManagerEntry>, old: &Value, new: &Value) -> Vec<ManagerEntry> {
    let stays =
        |path: &Path| fields::value_at(new, path).is_some_and(|now| Some(now) == fields::value_at(old, path));
    managers.into_iter().filter_map(|entry| managers::narrowed(entry, stays)).collect()
}

fn with_managers(mut object: Value, managers: Vec<ManagerEntry>) -> Value {
    object::set(&mut object, &["metadata", "managedFields"], json!(managers));
    object
}

/// A forced server-side apply. `old` is null for a creation.
pub fn apply(old: &Value, manifest: &Value, manager: &str) -> Value {
    let old = Live::new(old.clone());
    let new = simulate::apply(manifest, &old.object, &old.managers(), manager);
    let mut others = old.managers();
    others.retain(|entry| !entry.is_apply_of(manager));
    let mut all = keeping_the_unchanged(others, &old.object, &new);
    all.push(managers::entry(manager, "Apply", manifest.api_version(), &fields_in(manifest)));
    with_managers(new, all)
}

/// Any write other than an apply. `manager` becomes the owner of the fields that it changed.
pub fn update(old: &Value, new: Value, manager: &str) -> Value {
    let (old, new) = (Live::new(old.clone()), Live::new(new));
    let given = if new.managers().is_empty() { old.managers() } else { new.managers() };
    let mut all = keeping_the_unchanged(given, &old.object, &new.object);
    let mut changed = fields_in(&new.object);
    changed.retain(|path| fields::value_at(&old.object, path) != fields::value_at(&new.object, path));
    if !changed.is_empty() {
        managers::add(&mut all, managers::entry(manager, "Update", new.object.api_version(), &changed));
    }
    with_managers(Value::clone(&new.object), all)
}
