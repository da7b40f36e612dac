//! The option `restart_on_config`. A Pod template is annotated with a digest of each ConfigMap and Secret that it
//! reads, so that a change to one of them rolls the Pods.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use anyhow::Result;
use base::random;
use cluster::object;
use cluster::object::conventions::labels::{CONFIG_DIGEST, CONFIG_SALT};
use cluster::object::kinds::references;
use cluster::object::{Id, Object};
use serde_json::{Value, json};

use crate::engine::plan::{Change, Declaration, Observed, Step, Target};

/// Notes in each workload's target which of the task's ConfigMaps and Secrets it reads, and gives each of those a
/// random salt.
pub fn link(steps: &mut [Step]) -> Result<()> {
    let declared: HashSet<Id> = steps.iter().map(|step| step.target.id.clone()).collect();
    let mut read = HashSet::new();
    for step in steps.iter_mut() {
        let mut configs = references::read_by_pods(&step.target.object);
        configs.retain(|id| declared.contains(id));
        configs.sort_by_key(label);
        configs.dedup();
        read.extend(configs.clone());
        Rc::make_mut(&mut step.target).configs = configs;
    }
    for step in steps.iter_mut().filter(|step| read.contains(&step.target.id)) {
        let object = Rc::make_mut(&mut Rc::make_mut(&mut step.target).object);
        object::set(object, &["metadata", "annotations", CONFIG_SALT], random::text()?);
    }
    Ok(())
}

fn label(config: &Id) -> String {
    format!("{}/{}", config.kind, config.name)
}

/// Returns a digest of the keys that the document declares, with the values that they will have after the step. Keys
/// that others added are left out, so they cause no restart.
fn digest(step: &Step) -> Option<String> {
    let is_written = !matches!(step.change, Change::Skip(_) | Change::Refused(_) | Change::Failed(..));
    if !is_written || matches!(step.observed, Observed::Hidden(_)) {
        return None;
    }
    let (declared, live) = (&step.declaration.object, step.live().map_or(&Value::Null, |live| &live.object));
    let mut content = json!({"salt": declared.annotation(CONFIG_SALT).or(live.annotation(CONFIG_SALT))?});
    for field in ["data", "binaryData"] {
        for key in step.target.object[field].as_object().into_iter().flat_map(|data| data.keys()) {
            content[field][key] = declared[field].get(key).unwrap_or(&live[field][key]).clone();
        }
    }
    content.sort_all_objects();
    Some(hex::encode(&openssl::sha::sha256(content.to_string().as_bytes())[..8]))
}

/// Writes the digests into the Pod template's annotation. Where a digest is not known, the live one is kept.
pub fn stamp(declaration: &mut Declaration, configs: &[Id], live: Option<&Value>) {
    let stored = live.and_then(|live| live["spec"]["template"].annotation(CONFIG_DIGEST)).unwrap_or_default();
    let stored: BTreeMap<&str, &str> = stored.split(',').filter_map(|entry| entry.split_once('=')).collect();
    let mut entries = Vec::new();
    for (config, digest) in configs.iter().map(label).zip(&declaration.configs) {
        let old = stored.get(config.as_str()).copied();
        let Some(new) = digest.as_deref().or(old) else { continue };
        match old {
            Some(old) if old != new => {
                declaration.reasons.push(format!("its Pods restart, as {config} has changed"))
            }
            None if live.is_some() => {
                declaration.reasons.push(format!("its Pods restart once, to follow {config}"))
            }
            _ => {}
        }
        entries.push(format!("{config}={new}"));
    }
    if !entries.is_empty() {
        let place = ["spec", "template", "metadata", "annotations", CONFIG_DIGEST];
        object::set(declaration.edit(), &place, entries.join(","));
    }
}

/// The digest of each ConfigMap and Secret that can restart Pods, from the latest decision on its step.
#[derive(Default)]
pub struct ConfigDigests(RefCell<HashMap<Id, Option<String>>>);

impl ConfigDigests {
    pub fn note(&self, step: &Step) {
        if step.target.object.annotation(CONFIG_SALT).is_some() {
            self.0.borrow_mut().insert(step.target.id.clone(), digest(step));
        }
    }

    /// Drops the digest of a ConfigMap or Secret that could not be written.
    pub fn forget(&self, id: &Id) {
        self.0.borrow_mut().remove(id);
    }

    pub fn read_by(&self, target: &Target) -> Vec<Option<String>> {
        target.configs.iter().map(|id| self.0.borrow().get(id).cloned().flatten()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::plan::Goal;
    use crate::testing::{step, yaml};

    #[test]
    fn the_digest_follows_the_data_and_the_salt_alone() {
        let of = |salt: &str, rest: &str| {
            digest(&step(
                &format!("{{metadata: {{annotations: {{{CONFIG_SALT}: {salt}}}}}, {rest}}}"),
                Goal::Present,
            ))
        };
        assert_eq!(of("s", "data: {a: x, b: z}"), of("s", "data: {b: z, a: x}, immutable: true"));
        assert_ne!(of("s", "data: {a: x}"), of("s", "data: {a: z}"));
        assert_ne!(of("s", "data: {a: x}"), of("t", "data: {a: x}"));
        assert_eq!(of("null", "data: {a: x}"), None);
    }

    #[test]
    fn config_whose_digest_is_not_known_restarts_nothing() {
        let configs =
            ["a", "b"].map(|name| Id::of(&yaml(&format!("{{kind: Secret, metadata: {{name: {name}}}}}"))));
        let workload = |digests: &str| {
            yaml(&format!(
                "{{spec: {{template: {{metadata: {{annotations: {{{CONFIG_DIGEST}: '{digests}'}}}}}}}}}}"
            ))
        };
        let mut declaration = Declaration::of(&json!({}).into());
        declaration.configs = vec![Some("new".into()), None];
        stamp(&mut declaration, &configs, Some(&workload("Secret/a=old,Secret/b=old,Secret/gone=old")));
        assert_eq!(*declaration.object, workload("Secret/a=new,Secret/b=old"));
        assert_eq!(declaration.reasons, ["its Pods restart, as Secret/a has changed"]);
    }
}
