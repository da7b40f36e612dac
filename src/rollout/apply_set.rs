//! Records a task's resources as a Kubernetes ApplySet: a label on each member, and a Secret as their parent.
//!
//! The parent lists every kind and namespace where a member may be. It is widened before any member is written
//! and narrowed only after pruning, so a run that is killed leaks nothing.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::Rollout;
use super::item::Item;
use super::rules::guard;
use crate::cluster::{ApiError, Collection, Fate, ResourceType, Write, WriteOptions};
use crate::manifest::{self, Object};

pub const PART_OF: &str = "applyset.kubernetes.io/part-of";
/// On a member that existed before it joined: the field manager that it belonged to.
pub const ADOPTED_FROM: &str = "k8s-template/adopted-from";
const ID: &str = "applyset.kubernetes.io/id";
const TOOLING: &str = "applyset.kubernetes.io/tooling";
const KINDS: &str = "applyset.kubernetes.io/contains-group-kinds";
const NAMESPACES: &str = "applyset.kubernetes.io/additional-namespaces";
const TOOL: &str = "k8s_template/";

/// Where members may be.
#[derive(Clone, Default, PartialEq)]
pub struct Extent {
    /// As `Kind.group`.
    pub kinds: BTreeSet<String>,
    /// Besides the parent's own.
    pub namespaces: BTreeSet<String>,
}

pub struct ApplySet {
    pub id: String,
    name: String,
    namespace: String,
    secrets: ResourceType,
    /// What the parent said when the task began, if there was one.
    pub found: Option<Extent>,
    recorded: Option<Extent>,
    wanted: Extent,
    pub was_written: bool,
}

fn id(name: &str, namespace: &str) -> String {
    let digest = openssl::sha::sha256(format!("{name}.{namespace}.Secret.").as_bytes());
    format!("applyset-{}-v1", BASE64_URL_SAFE_NO_PAD.encode(digest))
}

/// A document may be a mere fragment of an object that exists, so prune must know whose that was.
pub fn note_adoptions(items: &mut [Item]) {
    for item in items {
        let Some(live) = item.live().cloned() else { continue };
        let earlier = live.object.annotation(ADOPTED_FROM).map(str::to_owned);
        let owner = earlier.or_else(|| {
            let managers = if live.object.label(PART_OF).is_none() { live.managers() } else { Vec::new() };
            guard::main_updater(&managers).map(str::to_owned)
        });
        if let Some(owner) = owner {
            manifest::set(&mut item.document.object, &["metadata", "annotations", ADOPTED_FROM], owner);
        }
    }
}

impl ApplySet {
    /// Reads the parent, and labels the items as members.
    pub async fn load(rollout: &Rollout<'_>, items: &mut [Item]) -> Result<Option<Self>> {
        let (Some(name), Some(namespace)) =
            (rollout.options.apply_set.clone(), rollout.options.namespace.clone())
        else {
            return Ok(None);
        };
        let is_label = |part: &str| !part.is_empty() && !part.starts_with('-') && !part.ends_with('-');
        if name.len() > 253
            || !name.split('.').all(is_label)
            || !name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.'))
        {
            bail!(
                "apply_set '{name}' names a Secret, so it may hold only lower-case letters, digits, '-' and '.'."
            );
        }
        let secrets = ResourceType::known("v1", "Secret", "secrets", true);
        let mut set = Self {
            id: id(&name, &namespace),
            name,
            namespace,
            secrets,
            found: None,
            recorded: None,
            wanted: Extent::default(),
            was_written: false,
        };
        for item in items.iter_mut() {
            if item.object().is("", "Secret")
                && item.name() == set.name
                && item.object().namespace() == set.namespace
            {
                bail!(
                    "{} ({}) has the name under which the set is recorded. Choose another apply_set.",
                    item.outcome.id,
                    item.document.source
                );
            }
            manifest::set(&mut item.document.object, &["metadata", "labels", PART_OF], set.id.as_str());
        }
        set.wanted = set.extent_of(items.iter());
        let parent = rollout.fetch(set.collection(), &set.name).await.with_context(|| set.cannot("read"))?;
        set.found = parent.map(|parent| set.read(&parent.object)).transpose()?;
        set.recorded = set.found.clone();
        Ok(Some(set))
    }

    fn read(&self, parent: &Value) -> Result<Extent> {
        if parent.label(ID) != Some(&self.id)
            || !parent.annotation(TOOLING).is_some_and(|tool| tool.starts_with(TOOL))
        {
            let tool =
                parent.annotation(TOOLING).map(|tool| format!(" ({tool} manages it)")).unwrap_or_default();
            bail!(
                "Secret/{}/{} exists and is not the record of one of our sets{tool}. Choose another apply_set.",
                self.namespace,
                self.name
            );
        }
        let list = |key| {
            parent
                .annotation(key)
                .unwrap_or_default()
                .split(',')
                .filter(|entry| !entry.is_empty())
                .map(str::to_owned)
                .collect()
        };
        Ok(Extent { kinds: list(KINDS), namespaces: list(NAMESPACES) })
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    fn collection(&self) -> Collection<'_> {
        Collection { resource: &self.secrets, namespace: &self.namespace }
    }

    fn cannot(&self, verb: &str) -> String {
        format!("Secret/{}/{}, the record of the set, cannot be {verb}", self.namespace, self.name)
    }

    pub fn extent_of<'i>(&self, members: impl Iterator<Item = &'i Item> + Clone) -> Extent {
        let ids = members.map(|member| &member.outcome.id);
        let namespaces = ids
            .clone()
            .map(|id| id.namespace.clone())
            .filter(|namespace| !namespace.is_empty() && *namespace != self.namespace);
        Extent { namespaces: namespaces.collect(), kinds: ids.map(|id| id.group_kind()).collect() }
    }

    pub async fn widen(&mut self, rollout: &Rollout<'_>) -> Result<()> {
        let mut extent = self.found.clone().unwrap_or_default();
        extent.kinds.extend(self.wanted.kinds.iter().cloned());
        extent.namespaces.extend(self.wanted.namespaces.iter().cloned());
        self.record(rollout, extent).await
    }

    pub async fn record(&mut self, rollout: &Rollout<'_>, extent: Extent) -> Result<()> {
        if self.recorded.as_ref().unwrap_or(&Extent::default()) == &extent {
            return Ok(());
        }
        let list = |entries: &BTreeSet<String>| Vec::from_iter(entries.iter().map(String::as_str)).join(",");
        let parent = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {
            "name": self.name,
            "namespace": self.namespace,
            "labels": {ID: self.id},
            "annotations": {
                TOOLING: format!("{TOOL}v{}", env!("CARGO_PKG_VERSION")),
                KINDS: list(&extent.kinds),
                NAMESPACES: list(&extent.namespaces),
            },
        }});
        let options = WriteOptions {
            manager: "k8s_template-applyset",
            dry_run: rollout.check_mode,
            validation: "Strict",
        };
        match rollout
            .cluster
            .write(self.collection(), &self.name, Write::Apply { force: true }, &parent, options)
            .await
        {
            // Check mode has not made its Namespace.
            Err(error) if rollout.check_mode && error.is_not_found() => {}
            Err(error) => {
                self.was_written |= self.may_have_changed(rollout, &error).await;
                return Err(error).with_context(|| self.cannot("written"));
            }
            Ok(_) => {}
        }
        (self.recorded, self.was_written) = (Some(extent), true);
        Ok(())
    }

    /// After a write to the parent that failed.
    async fn may_have_changed(&self, rollout: &Rollout<'_>, error: &ApiError) -> bool {
        match error.fate {
            Fate::NotDone => false,
            Fate::InFlight => true,
            Fate::Unheard => rollout.look_again(self.collection(), &self.name).await.is_none_or(|parent| {
                parent.and_then(|parent| self.read(&parent.object).ok()) != self.recorded
            }),
        }
    }

    /// Puts the parent back as it was found.
    pub async fn restore(&mut self, rollout: &Rollout<'_>) -> Result<()> {
        match self.found.clone() {
            Some(extent) => self.record(rollout, extent).await,
            None => self.delete(rollout).await,
        }
    }

    pub async fn delete(&mut self, rollout: &Rollout<'_>) -> Result<()> {
        if self.recorded.is_some() {
            match rollout.cluster.delete(self.collection(), &self.name, json!({}), rollout.check_mode).await {
                Err(error) if !error.is_not_found() => {
                    self.was_written |= self.may_have_changed(rollout, &error).await;
                    return Err(error).with_context(|| self.cannot("deleted"));
                }
                _ => (self.recorded, self.was_written) = (None, true),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_id_is_kubectls() {
        assert_eq!(super::id("my-set", "test"), "applyset-0eFHV8ySqp7XoShsGvyWFQD3s96yqwHmzc4e0HR1dsY-v1");
    }
}
