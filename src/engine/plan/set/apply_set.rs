//! A Kubernetes ApplySet. Each member has a label, and a parent Secret lists the kinds and namespaces of the members.
//!
//! Clusters store these labels and annotations, so their names and formats must never change.

use std::collections::BTreeSet;
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use cluster::object::{Id, Object};
use cluster::{Collection, ResourceType, Verb, object};
use serde_json::{Value, json};

use crate::engine::digest::digest;
use crate::engine::failure::{Code, Failure};
use crate::engine::history::{self, History};
use crate::engine::plan::update::runs::Runs;
use crate::engine::plan::{Change, Goal, Skip, Step, Write};
use crate::engine::storage::{Place, Purpose};

pub const PART_OF: &str = "applyset.kubernetes.io/part-of";
/// The prefix of the second label, which ends in the set's id. A member gets it if its `part-of` names another set.
pub const ALSO_PART_OF: &str = "k8s-template/";
pub const ID: &str = "applyset.kubernetes.io/id";
const TOOLING: &str = "applyset.kubernetes.io/tooling";
const KINDS: &str = "applyset.kubernetes.io/contains-group-kinds";
const NAMESPACES: &str = "applyset.kubernetes.io/additional-namespaces";
const SHARED_KINDS: &str = "k8s-template/shared-group-kinds";
const PASSES: &str = "k8s-template/passes";
const REVISION: &str = "k8s-template/revision";
const LOCK: &str = "k8s-template/lock";
/// The key in the parent's `data`.
const HISTORY: &str = "history";
pub const MANAGER: &str = "k8s_template-applyset";
const OTHER_NAME_PREFIX: &str = "k8s-template.set.";
/// A longer name would leave no room for what the names of the set's other Secrets add to it.
const LONGEST_IN_A_NAME: usize = 200;
const RUNS: &str = "k8s-template/runs";
const TOOL: &str = "k8s_template/";

#[derive(Clone)]
pub struct ApplySet {
    pub id: String,
    pub name: String,
    pub namespace: String,
    secrets: Rc<ResourceType>,
}

/// The kinds and namespaces in which the set may have members.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Extent {
    /// The kinds, each written as `Kind.group`.
    pub kinds: BTreeSet<String>,
    /// The kinds that have members with the second label (see `ALSO_PART_OF`).
    pub shared_kinds: BTreeSet<String>,
    /// The namespaces other than the parent's own.
    pub namespaces: BTreeSet<String>,
}

/// The state that is stored in the annotations of the ApplySet parent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ParentState {
    pub extent: Extent,
    /// Version 0.2.0 noted the members of each host and loop item. That is kept where they differ.
    pub differing_passes: String,
    pub runs: Runs,
    pub history: History,
    /// The highest number that a revision has had. It outlasts a damaged history.
    pub last_number: u64,
    pub is_history_damaged: bool,
    /// The text of the lock, while a run holds it.
    pub lock: Option<String>,
}

impl ApplySet {
    pub fn new(name: &str, namespace: &str) -> Result<Self, Failure> {
        let is_label = |part: &str| !part.is_empty() && !part.starts_with('-') && !part.ends_with('-');
        if name.len() > 253
            || !name.split('.').all(is_label)
            || !name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.'))
        {
            let message = format!(
                "apply_set '{name}' names a Secret, so it may hold only lower-case letters, digits, '-' and '.'."
            );
            return Err(Failure::new(Code::Invalid, message));
        }
        let hash = openssl::sha::sha256(format!("{name}.{namespace}.Secret.").as_bytes());
        Ok(Self {
            id: format!("applyset-{}-v1", BASE64_URL_SAFE_NO_PAD.encode(hash)),
            name: name.into(),
            namespace: namespace.into(),
            secrets: Rc::new(ResourceType::known("v1", "Secret", "secrets", true)),
        })
    }

    /// The name that the parent takes if another Secret already has the set's name.
    pub fn other_name(&self) -> String {
        format!("{OTHER_NAME_PREFIX}{}", self.name)
    }

    /// The name by which users know the set.
    pub fn given_name(&self) -> &str {
        self.name.strip_prefix(OTHER_NAME_PREFIX).unwrap_or(&self.name)
    }

    /// The Secrets that the set's revisions may use, in order.
    pub fn places_for_revisions(&self) -> impl Iterator<Item = Place> {
        let key = if self.name.len() > LONGEST_IN_A_NAME { digest(&self.name) } else { self.name.clone() };
        (1..).map(move |number| Place::new(Purpose::Revision, &self.namespace, &key, number))
    }

    pub fn second_label(&self) -> String {
        format!("{ALSO_PART_OF}{}", self.id)
    }

    pub fn collection(&self) -> Collection<'_> {
        self.secrets.within(&self.namespace)
    }

    pub fn parent_id(&self) -> Id {
        Id {
            group: String::new(),
            kind: "Secret".into(),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
        }
    }

    /// Makes the failure for a request about the parent. `verb` completes "cannot be", such as "read" or "written".
    pub fn failure(&self, verb: &str, cause: impl Into<Failure>) -> Failure {
        cause.into().during(&format!("{}, the record of the set, cannot be {verb}", self.parent_id()))
    }

    pub fn is_parent(&self, secret: &Value) -> bool {
        secret.label(ID) == Some(&self.id)
            && secret.annotation(TOOLING).is_some_and(|tool| tool.starts_with(TOOL))
    }

    pub fn read(&self, parent: &Value) -> Result<ParentState, Failure> {
        if !self.is_parent(parent) {
            let tool =
                parent.annotation(TOOLING).map(|tool| format!(" ({tool} manages it)")).unwrap_or_default();
            let message = format!(
                "{} exists and is not the record of a set of k8s_template{tool}. Choose another apply_set.",
                self.parent_id()
            );
            return Err(Failure::new(Code::Invalid, message));
        }
        let text = |key| parent.annotation(key).unwrap_or_default();
        let list = |key| text(key).split(',').filter(|entry| !entry.is_empty()).map(str::to_owned).collect();
        let extent =
            Extent { kinds: list(KINDS), shared_kinds: list(SHARED_KINDS), namespaces: list(NAMESPACES) };
        let history = self.read_history(parent)?;
        let latest = history.as_ref().and_then(History::latest).map_or(0, |revision| revision.number);
        let last_number = text(REVISION).parse::<u32>().map_or(0, u64::from).max(latest);
        Ok(ParentState {
            extent,
            // Passes with the same members formed one group.
            differing_passes: if text(PASSES).contains(';') { text(PASSES).into() } else { String::new() },
            runs: Runs::parse(text(RUNS)),
            is_history_damaged: history.is_none() && (last_number > 0 || !parent["data"][HISTORY].is_null()),
            history: history.unwrap_or_default(),
            last_number,
            lock: parent.annotation(LOCK).map(str::to_owned),
        })
    }

    /// `None` if it is missing or damaged.
    fn read_history(&self, parent: &Value) -> Result<Option<History>, Failure> {
        let bytes =
            BASE64_STANDARD.decode(parent["data"][HISTORY].as_str().unwrap_or_default()).unwrap_or_default();
        let stored: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        if stored["format"].as_u64().is_some_and(|format| format > history::FORMAT) {
            let id = self.parent_id();
            let message =
                format!("{id} was written by a later version of k8s_template. Upgrade the collection.");
            return Err(Failure::new(Code::Invalid, message));
        }
        let history: Option<History> = serde_json::from_value(stored).ok();
        let is_plausible = |history: &History| {
            history.revisions.iter().all(|revision| u32::try_from(revision.number).is_ok())
        };
        Ok(history.filter(is_plausible))
    }

    /// Returns the apply that stores this state in the parent.
    pub fn write(&self, state: &ParentState) -> Write {
        let ParentState { extent, differing_passes, runs, history, last_number, lock, .. } = state;
        let list = |entries: &BTreeSet<String>| Vec::from_iter(entries.iter().map(String::as_str)).join(",");
        let mut parent = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {
            "name": self.name,
            "namespace": self.namespace,
            "labels": {ID: self.id},
            "annotations": {
                TOOLING: format!("{TOOL}v{}", env!("CARGO_PKG_VERSION")),
                KINDS: list(&extent.kinds),
                NAMESPACES: list(&extent.namespaces),
            },
        }});
        for (key, text) in [
            (SHARED_KINDS, list(&extent.shared_kinds)),
            (PASSES, differing_passes.clone()),
            (REVISION, if *last_number == 0 { String::new() } else { last_number.to_string() }),
            (LOCK, lock.clone().unwrap_or_default()),
            (RUNS, runs.to_string()),
        ] {
            if !text.is_empty() {
                object::set(&mut parent, &["metadata", "annotations", key], text);
            }
        }
        if *history != History::default() {
            let mut stored = json!(history);
            object::set(&mut stored, &["format"], history::FORMAT);
            object::set(&mut parent, &["data", HISTORY], BASE64_STANDARD.encode(stored.to_string()));
        }
        Write {
            verb: Verb::Apply { force: true },
            body: Rc::new(parent),
            manager: MANAGER.into(),
            sibling_managers: Vec::new(),
            pre_apply_patch: None,
            patch: None,
            needs_same_version: true,
        }
    }

    /// Returns the kinds and namespaces of these steps' objects.
    pub fn extent_of<'s>(&self, steps: impl IntoIterator<Item = &'s Step>) -> Extent {
        let mut extent = Extent::default();
        for step in steps {
            let id = &step.target.id;
            extent.kinds.insert(id.group_kind());
            if step.live().is_some_and(|live| self.needs_second_label(&live.object)) {
                extent.shared_kinds.insert(id.group_kind());
            }
            if !id.namespace.is_empty() && id.namespace != self.namespace {
                extent.namespaces.insert(id.namespace.clone());
            }
        }
        extent
    }

    /// Returns the key of the label that marks the object as a member of this set, if it has one.
    pub fn label_on(&self, object: &Value) -> Option<String> {
        let second = Some(self.second_label()).filter(|key| object.label(key).is_some());
        second.or_else(|| (object.label(PART_OF) == Some(&self.id)).then(|| PART_OF.to_owned()))
    }

    /// Whether the set must use its second label on this object. `part-of` can name only one set, and we never take it
    /// from another.
    pub fn needs_second_label(&self, object: &Value) -> bool {
        object.label(&self.second_label()).is_some() || object.label(PART_OF).is_some_and(|id| id != self.id)
    }
}

impl Extent {
    fn combined(
        &self,
        other: &Self,
        combine: fn(&BTreeSet<String>, &BTreeSet<String>) -> BTreeSet<String>,
    ) -> Self {
        Self {
            kinds: combine(&self.kinds, &other.kinds),
            shared_kinds: combine(&self.shared_kinds, &other.shared_kinds),
            namespaces: combine(&self.namespaces, &other.namespaces),
        }
    }

    pub fn with(&self, other: &Self) -> Self {
        self.combined(other, |ours, theirs| ours | theirs)
    }

    pub fn without(&self, other: &Self) -> Self {
        self.combined(other, |ours, theirs| ours - theirs)
    }
}

/// Whether a step's object is a member once the step has gone as planned.
pub fn stays_a_member(step: &Step) -> bool {
    match (&step.change, step.target.goal) {
        _ if !step.target.joins_set() => false,
        (_, Goal::Present) | (Change::Refused(_) | Change::Failed(..), _) => true,
        (Change::Skip(skip), _) => {
            matches!(skip, Skip::InUse | Skip::Postponed | Skip::UntilPruneStage | Skip::NotInThisStage)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_is_kubectls() {
        let set = ApplySet::new("my-set", "test").unwrap();
        assert_eq!(set.id, "applyset-0eFHV8ySqp7XoShsGvyWFQD3s96yqwHmzc4e0HR1dsY-v1");
    }

    #[test]
    fn a_record_reads_back_and_only_under_its_own_set() {
        let [set, other] = ["a", "b"].map(|name| ApplySet::new(name, "test").unwrap());
        let list = |text: &str| text.split(' ').map(str::to_owned).collect();
        let extent =
            Extent { kinds: list("Pod Job.batch"), shared_kinds: list("Pod"), namespaces: list("x y") };
        let mut record = ParentState {
            extent,
            differing_passes: "h/i,h/j=m,n;g/i=".into(),
            runs: Runs::parse("n/job=d"),
            last_number: 7,
            lock: Some("{}".into()),
            ..ParentState::default()
        };
        let revision = history::Revision { number: 7, ..Default::default() };
        record.history.begin(revision, 10, 2, set.places_for_revisions());
        let parent = set.write(&record).body;
        assert_eq!(set.read(&parent).unwrap(), record);
        assert_eq!(other.read(&parent).unwrap_err().code, Code::Invalid);
    }
}
