//! Writes objects with a list in which a key is repeated, such as one `env` name twice.
//!
//! Server-side apply refuses such a list, and a strategic patch merges its items into each other:
//! https://github.com/kubernetes/kubernetes/issues/113482 and https://github.com/kubernetes/kubernetes/issues/96714.
//! So we merge it ourselves, and send the result for exactly the version that we have read.

use std::rc::Rc;

use cluster::object::compare::{content, derived};
use cluster::object::kinds::repeated::{self, KeyedList};
use cluster::object::ownership::fields::{self, Fields, Path};
use cluster::object::ownership::managers::{self, ManagerEntry};
use cluster::object::ownership::{displaced, simulate};
use cluster::object::{Live, Object};
use cluster::{Verb, object};
use serde_json::{Value, json};

use super::first_write::Owners;
use crate::engine::plan::Write;

/// Turns an apply into a JSON patch with the same effect. `owners` is the live object with the field managers that the
/// apply would meet.
pub fn in_place_of_apply(write: Write, live: &Live, owners: &Live) -> Write {
    let managers = handed_over(&write, owners);
    let (manifest, current) =
        (repeated::without_repeats(&write.body), repeated::without_repeats(&live.object));
    let as_applied = as_one_apply(&managers, &write.manager, live.object.api_version());
    let mut after = simulate::apply(&manifest, &current, &as_applied, &write.manager);
    displaced::find(&manifest, &after).iter().for_each(|path| fields::remove_at(&mut after, path));
    for list in repeated::lists_in(&write.body) {
        if list.repeats_in(&write.body) || list.repeats_in(&live.object) {
            let declared = list.items(&write.body);
            let is_undeclared =
                |item: &&Value| !declared.iter().any(|own| list.identity(own) == list.identity(item));
            let items =
                declared.iter().chain(list.items(&after).iter().filter(is_undeclared)).cloned().collect();
            fields::set_at(&mut after, &list.path, items);
        }
    }
    for path in derived::stale(&write.body, &live.object, &after, &managers) {
        fields::remove_at(&mut after, &path);
    }
    let patch = Some(Rc::new(live.patch_to(&Live::with_managers(after, &managers))));
    Write { verb: Verb::JsonPatch, patch, pre_apply_patch: None, ..write }
}

/// Whether a write from [`in_place_of_apply`] changes who owns which field.
pub fn reassigns_fields(write: &Write) -> bool {
    write.patch.iter().flat_map(|patch| patch.items("")).any(|step| step["path"] == "/metadata/managedFields")
}

/// The fields that the manifest declares with the value that they have already, and that are not ours yet. An apply
/// would make them ours, but a patch gets only what it changes.
fn already_as_declared(write: &Write, owners: &Live) -> Fields {
    let all = owners.managers();
    let (known, ours) = (managers::fields_of(&all), managers::owned_by(&all, &write.manager));
    let parents: Fields =
        known.iter().flat_map(|path| (1..path.len()).map(|depth| path[..depth].to_vec())).collect();
    let mut found = Fields::new();
    for parent in parents.iter().filter(|parent| **parent != fields::path(&["metadata"])) {
        let declared = fields::value_at(&write.body, parent).and_then(Value::as_object);
        for (key, value) in declared.into_iter().flatten() {
            let path = [parent.clone(), fields::path(&[key])].concat();
            let is_same = fields::value_at(&owners.object, &path) == Some(value);
            if is_same && !value.is_object() && !parents.contains(&path) && !ours.contains(&path) {
                found.insert(path);
            }
        }
    }
    found
}

/// The managers once the fields that the manifest declares are ours, and no longer those of the tools that wrote it
/// before us.
fn handed_over(write: &Write, owners: &Live) -> Vec<ManagerEntry> {
    let is_declared = |path: &Path| fields::value_at(&write.body, path).is_some();
    let (mut after, mut taken) = (Vec::new(), already_as_declared(write, owners));
    for entry in owners.managers() {
        let is_other =
            entry.name() != write.manager && !write.sibling_managers.iter().any(|name| name == entry.name());
        if is_other && entry.is_predecessor() && !entry.is_system() && !entry.is_apply() {
            taken.extend(entry.fields().into_iter().filter(is_declared));
            after.extend(managers::narrowed(entry, |path| !is_declared(path)));
        } else {
            after.push(entry);
        }
    }
    if !taken.is_empty() {
        managers::add(
            &mut after,
            managers::entry(&write.manager, "Apply", owners.object.api_version(), &taken),
        );
    }
    after
}

/// Prepares the first apply after the repeats have left a manifest, so that it removes what our patches have written.
pub fn reclaim(write: &Write, owners: &mut Owners<'_>) {
    let (object, managers) = (&owners.live().object, owners.live().managers());
    let is_our_patch =
        |entry: &ManagerEntry| entry.name() == write.manager && !entry.is_apply() && entry.owns(&["spec"]);
    if managers.iter().any(is_our_patch) {
        let managers = as_one_apply(&managers, &write.manager, object.api_version());
        owners.change(Live::with_managers(Value::clone(object), &managers));
    }
}

/// The managers with all fields of `manager` in one apply. The server records a creation or a patch as an update.
fn as_one_apply(all: &[ManagerEntry], manager: &str, api_version: &str) -> Vec<ManagerEntry> {
    let (ours, mut others): (Vec<_>, Vec<_>) =
        all.iter().cloned().partition(|entry| entry.name() == manager && entry.subresource().is_empty());
    // An operator's proxy adds the owner under our name. The count of a workload stays when it leaves a template.
    let staying = [fields::path(&["metadata", "ownerReferences"]), fields::path(&["spec", "replicas"])];
    let stays = |path: &Path| staying.iter().any(|start| path.starts_with(start));
    let mut fields = Fields::new();
    for entry in ours {
        fields.extend(entry.fields().into_iter().filter(|path| entry.is_apply() || !stays(path)));
        others.extend(
            Some(entry).filter(|entry| !entry.is_apply()).and_then(|entry| managers::narrowed(entry, stays)),
        );
    }
    others.extend((!fields.is_empty()).then(|| managers::entry(manager, "Apply", api_version, &fields)));
    others
}

/// Makes a strategic patch replace each list whose items the server would mix up, with the list as it should be.
pub fn with_whole_lists(write: Write, live: &Live) -> Write {
    let is_mixed_up = |list: &KeyedList| {
        let (declared, current) = (list.items(&write.body), list.items(&live.object));
        !current.is_empty() && !has_directive(declared) && is_ambiguous(list, declared, current)
    };
    let lists: Vec<KeyedList> = repeated::lists_in(&write.body).into_iter().filter(is_mixed_up).collect();
    if lists.is_empty() {
        return write;
    }
    let mut patch = Value::clone(&write.body);
    let mut changed = Vec::new();
    for list in lists {
        let current = list.items(&live.object);
        let items = merged(&list, list.items(&write.body), current);
        if content::is_within(&items.clone().into(), &current.into()) {
            fields::remove_at(&mut patch, &list.path);
        } else {
            changed.push((list, items));
        }
    }
    // This comes second, since nothing may be left out of containers that replace the live ones.
    for (list, items) in changed {
        // The server even regroups a list that it replaces, which would change what `$(NAME)` means in a variable. It
        // leaves the lists inside of that one alone.
        let (path, mut items) = match list.path.iter().rposition(|step| step.starts_with("k:")) {
            Some(depth) => {
                (&list.path[..depth], merged_containers(&list.path[..depth], &write.body, &live.object))
            }
            None => (&list.path[..], items),
        };
        items.push(json!({"$patch": "replace"}));
        fields::set_at(&mut patch, path, items.into());
    }
    if patch.resource_version().is_empty() {
        object::set(&mut patch, &["metadata", "resourceVersion"], live.object.resource_version());
    }
    Write { patch: Some(Rc::new(patch)), ..write }
}

fn has_directive(items: &[Value]) -> bool {
    items.iter().any(|item| item.get("$patch").is_some())
}

/// The containers at `path` as a strategic patch should leave them.
fn merged_containers(path: &[String], patch: &Value, live: &Value) -> Vec<Value> {
    let [declared, current] =
        [patch, live].map(|side| fields::value_at(side, path).map_or(&[][..], |list| list.items("")));
    let mut containers = current.to_vec();
    for new in declared {
        let Some(container) = containers.iter_mut().find(|old| old["name"] == new["name"]) else {
            containers.push(new.clone());
            continue;
        };
        let old = container.clone();
        json_patch::merge(container, new);
        let keys = [
            ("env", "name"),
            ("ports", "containerPort"),
            ("volumeMounts", "mountPath"),
            ("volumeDevices", "devicePath"),
        ];
        for (key, merge_key) in keys.into_iter().filter(|(key, _)| new[key].is_array()) {
            let list = KeyedList { path: fields::path(&[key]), merge_key };
            container[key] = merged(&list, list.items(new), list.items(&old)).into();
        }
    }
    containers
}

fn is_ambiguous(list: &KeyedList, declared: &[Value], current: &[Value]) -> bool {
    declared.iter().any(|item| {
        let namesakes = |items: &'_ [Value]| {
            items.iter().filter(|other| other[list.merge_key] == item[list.merge_key]).count()
        };
        let is_another_port = |old: &Value| {
            old[list.merge_key] == item[list.merge_key]
                && list.identity(old) != list.identity(item)
                && !has_same_name(old, item)
        };
        namesakes(declared) > 1
            || namesakes(current) > 1
            || item.get("protocol").is_some() && current.iter().any(is_another_port)
    })
}

/// Whether a port has kept its name and changed its number or protocol.
fn is_same_port(old: &Value, new: &Value) -> bool {
    old.get("protocol").is_some() && new["name"].is_string() && old["name"] == new["name"]
}

fn has_same_name(old: &Value, new: &Value) -> bool {
    new.get("name").is_none_or(|name| old["name"] == *name)
}

/// The declared items, each over the live item that it stands for, and then the live items that the patch does not name.
fn merged(list: &KeyedList, declared: &[Value], current: &[Value]) -> Vec<Value> {
    let mut items = Vec::new();
    for item in declared {
        let mut twins = current.iter().filter(|old| list.identity(old) == list.identity(item));
        let is_repeated =
            declared.iter().filter(|other| list.identity(other) == list.identity(item)).count() > 1;
        // A variable is replaced whole, since its `value` and `valueFrom` rule each other out.
        let twin = twins.next_back().filter(|_| !is_repeated && list.merge_key != "name");
        let mut merged = twin.cloned().unwrap_or_default();
        json_patch::merge(&mut merged, item);
        items.push(merged);
    }
    let is_named = |old: &Value| {
        declared.iter().any(|item| list.identity(old) == list.identity(item) || is_same_port(old, item))
    };
    let rest = current.iter().filter(|old| !is_named(old)).cloned();
    // What stays keeps its place before or after the declared items.
    let before = current.iter().take_while(|old| !is_named(old)).count();
    rest.clone().take(before).chain(items).chain(rest.skip(before)).collect()
}
