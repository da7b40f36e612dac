//! Summarizes a change to a CRD in a few lines, instead of showing thousands of lines of schema.

use std::collections::BTreeMap;

use cluster::object;
use cluster::object::Object;
use serde_json::Value;

#[derive(Debug, Default, PartialEq)]
pub struct CrdChange {
    pub notes: Vec<String>,
    /// The versions and fields that are removed. Stored objects may lose data as a result.
    pub losses: Vec<String>,
}

fn versions(crd: &Value) -> String {
    let spell = |version: &Value| {
        let remark = if version["storage"] == true {
            " (stored)"
        } else if version["served"] == false {
            " (not served)"
        } else {
            ""
        };
        format!("{}{remark}", version.text("/name"))
    };
    crd.items("/spec/versions").iter().map(spell).collect::<Vec<_>>().join(", ")
}

/// Collects every field of `schema` by its path, each with its own schema minus that of its nested fields.
fn collect(schema: &Value, path: String, fields: &mut BTreeMap<String, Value>) {
    let Some(all) = schema.as_object() else { return };
    let inner = ["properties", "items", "additionalProperties"];
    for (name, child) in schema["properties"].as_object().into_iter().flatten() {
        collect(child, format!("{path}.{name}"), fields);
    }
    collect(&schema["items"], format!("{path}[]"), fields);
    collect(&schema["additionalProperties"], format!("{path}.*"), fields);
    let own = all.iter().filter(|(key, value)| !inner.contains(&key.as_str()) || !value.is_object());
    fields.insert(path, own.map(|(key, value)| (key.clone(), value.clone())).collect());
}

fn compare_schemas(name: &str, old: &Value, new: &Value, change: &mut CrdChange) {
    let [old, new] = [old, new].map(|version| {
        let mut fields = BTreeMap::new();
        collect(&version["schema"]["openAPIV3Schema"], String::new(), &mut fields);
        fields
    });
    let added = new.keys().filter(|path| !old.contains_key(*path)).count();
    let changed =
        new.iter().filter(|(path, schema)| old.get(*path).is_some_and(|before| before != *schema)).count();
    let removed: Vec<&String> = old.keys().filter(|path| !new.contains_key(*path)).collect();
    if added + changed + removed.len() > 0 {
        let count = added + changed + removed.len();
        change.notes.push(format!(
            "schema changes in {name}: {count} ({added} added, {changed} changed, {} removed)",
            removed.len()
        ));
    }
    // The fields inside a removed field are not listed separately.
    let has_parent =
        |path: &&&String| path.rfind(['.', '[']).is_none_or(|end| new.contains_key(&path[..end]));
    let topmost = removed.iter().filter(has_parent);
    change.losses.extend(topmost.map(|path| format!("the field {} of {name}", path.trim_start_matches('.'))));
}

pub fn compare(before: &Value, after: &Value) -> CrdChange {
    let (old, new) = (versions(before), versions(after));
    let mut change = CrdChange::default();
    change.notes.push(if old == new || old.is_empty() {
        format!("versions {new}")
    } else {
        format!("versions {old} -> {new}")
    });
    for version in before.items("/spec/versions") {
        let name = version.text("/name");
        match after.items("/spec/versions").iter().find(|other| other["name"] == name) {
            Some(kept) => {
                let is_withdrawn = kept["served"] == false && version["served"] != false;
                change.losses.extend(is_withdrawn.then(|| format!("the serving of version {name}")));
                compare_schemas(name, version, kept, &mut change);
            }
            None => change.losses.push(format!("the version {name}")),
        }
    }
    change
}

/// Removes the schemas and the last-applied annotation, so that the diff of the rest is short.
pub fn drop_schemas(crd: &mut Value) {
    for version in crd.pointer_mut("/spec/versions").and_then(Value::as_array_mut).into_iter().flatten() {
        object::remove(version, "", "schema");
    }
    object::remove(crd, "/metadata/annotations", object::input::normalize::LAST_APPLIED);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn what_goes_is_named_and_the_rest_is_counted() {
        let crd = |versions: &str, properties: &str| {
            yaml(&format!(
                "{{spec: {{versions: [{versions} {{name: v2, storage: true, schema: {{openAPIV3Schema: {{properties: {properties}}}}}}}]}}}}"
            ))
        };
        let before = crd(
            "{name: v1},",
            "{a: {type: string}, b: {properties: {c: {}}}, l: {items: {properties: {x: {}}}}}",
        );
        let change = compare(&before, &crd("", "{a: {type: integer}, d: {}, l: {items: {}}}"));
        assert_eq!(
            change.notes,
            [
                "versions v1, v2 (stored) -> v2 (stored)",
                "schema changes in v2: 5 (1 added, 1 changed, 3 removed)"
            ]
        );
        assert_eq!(change.losses, ["the version v1", "the field b of v2", "the field l[].x of v2"]);
    }
}
