//! Finds defaults that the server has derived from other fields, and that a change of those fields makes wrong.
//!
//! The server fills in only what is missing, so such a value stays until somebody removes it.

use serde_json::{Value, json};

use crate::object::Object;
use crate::object::kinds::pods;
use crate::object::ownership::fields::{self, Path};
use crate::object::ownership::managers::ManagerEntry;

/// A field whose default depends on other fields of the mapping that it is in.
struct Derived {
    path: Path,
    /// The default, given that mapping. Null if there is none.
    default: fn(&Value) -> Value,
    /// The key in that mapping that must change for the field to be renewed. Otherwise an old mistake would restart Pods
    /// in a run that has nothing else to do.
    only_with: Option<&'static str>,
}

fn policy_types(spec: &Value) -> Value {
    if spec.items("/egress").is_empty() { json!(["Ingress"]) } else { json!(["Ingress", "Egress"]) }
}

fn pull_policy(image: &str) -> Value {
    let (name, has_digest) = image.split_once('@').map_or((image, false), |(name, _)| (name, true));
    let tag = name.rsplit('/').next().and_then(|last| last.split_once(':')).map(|(_, tag)| tag);
    let is_latest = tag.map_or(!has_digest, |tag| tag == "latest");
    if is_latest { "Always" } else { "IfNotPresent" }.into()
}

/// `rollingUpdate` has no default under `OnDelete`. Under the other type, what it has is right.
fn rolling_update(strategy: &Value) -> Value {
    if strategy["type"] == "OnDelete" { Value::Null } else { strategy["rollingUpdate"].clone() }
}

fn all_in(live: &Value) -> Vec<Derived> {
    let at = |keys: &[&str], default| Derived { path: fields::path(keys), default, only_with: None };
    let mut all = match (live.group(), live.kind()) {
        ("networking.k8s.io", "NetworkPolicy") => vec![at(&["spec", "policyTypes"], policy_types)],
        ("", "ReplicationController") => {
            vec![at(&["spec", "selector"], |spec| spec["template"]["metadata"]["labels"].clone())]
        }
        ("apps", "DaemonSet" | "StatefulSet") => {
            vec![Derived {
                only_with: Some("type"),
                ..at(&["spec", "updateStrategy", "rollingUpdate"], rolling_update)
            }]
        }
        // Their Pod specs cannot change.
        ("", "Pod") | ("batch", "Job") => return Vec::new(),
        _ => Vec::new(),
    };
    let Some((keys, spec)) = pods::spec_of(live) else { return all };
    all.push(at(&[keys, &["serviceAccountName"]].concat(), |spec| spec["serviceAccount"].clone()));
    all.push(at(&[keys, &["serviceAccount"]].concat(), |spec| spec["serviceAccountName"].clone()));
    let in_item = |list: &str, item: &Value, below: &[&str]| {
        let name = vec![format!("k:{}", json!({"name": item["name"]}))];
        [fields::path(keys), fields::path(&[list]), name, fields::path(below)].concat()
    };
    for list in ["containers", "initContainers"] {
        all.extend(spec.items(&format!("/{list}")).iter().map(|container| Derived {
            path: in_item(list, container, &["imagePullPolicy"]),
            default: |container| pull_policy(container.text("/image")),
            only_with: Some("image"),
        }));
    }
    all.extend(spec.items("/volumes").iter().map(|volume| Derived {
        path: in_item("volumes", volume, &["image", "pullPolicy"]),
        default: |image| pull_policy(image.text("/reference")),
        only_with: Some("reference"),
    }));
    all
}

/// Whether the kind has such defaults at all.
pub fn may_be_in(live: &Value) -> bool {
    live.is("networking.k8s.io", "NetworkPolicy") || pods::spec_of(live).is_some()
}

/// The fields that must be removed, so that the server derives them again. `after` is what writing `manifest` would make
/// of `live`.
pub fn stale(manifest: &Value, live: &Value, after: &Value, managers: &[ManagerEntry]) -> Vec<Path> {
    let is_stale = |Derived { path, default, only_with }: &Derived| {
        let parent = &path[..path.len() - 1];
        let (was, will_be) = (fields::value_at(live, parent)?, fields::value_at(after, parent)?);
        let value = fields::value_at(after, path).filter(|value| **value != default(will_be))?;
        // Whoever creates or updates an object without an apply owns its defaults too, and has not chosen them.
        let has_chosen = |entry: &ManagerEntry| {
            entry.fields().iter().any(|owned| owned.starts_with(path))
                && (entry.is_apply() || *value != default(was))
        };
        let is_due = only_with.is_none_or(|key| was[key] != will_be[key]);
        Some(is_due && fields::value_at(manifest, path).is_none() && !managers.iter().any(has_chosen))
    };
    all_in(live).into_iter().filter(|field| is_stale(field) == Some(true)).map(|field| field.path).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_image_is_always_pulled() {
        for (image, policy) in [
            ("nginx", "Always"),
            ("host:5000/nginx", "Always"),
            ("nginx:latest@sha256:1", "Always"),
            ("host:5000/nginx:1", "IfNotPresent"),
            ("nginx@sha256:1", "IfNotPresent"),
        ] {
            assert_eq!(pull_policy(image), policy, "{image}");
        }
    }
}
