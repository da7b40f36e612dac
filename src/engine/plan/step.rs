//! The Plan: plain values that say what is to become of each resource, and why.

use std::collections::HashSet;
use std::rc::Rc;

use cluster::object::conventions::helm::Event;
use cluster::object::ownership::drift::Drift;
use cluster::object::{Id, Live, Object};
use cluster::{ApiError, Collection, ResourceType, Validation, Verb, WriteRequest};
use serde_json::Value;
use tokio::time::Instant;

use super::approval::Approved;
use super::removal::deletion_checks::{Objection, Permit};
use super::set::apply_set::{ApplySet, ParentState};
use super::update::pre_apply_patch::PreApplyPatch;
use super::update::runs::LastRun;
use crate::engine::failure::{Code, Failure, Stage};
use crate::engine::frontend::SetPass;
use crate::engine::manifest::release::Release;
use crate::engine::manifest::rules::Rules;
use crate::engine::manifest::{Part, Source, release};

#[derive(Default)]
pub struct Plan {
    /// The documents in their order of work, then the members that leave the set.
    pub steps: Vec<Step>,
    pub set: Option<SetPlan>,
    pub release: Option<ReleasePlan>,
    pub warnings: Vec<String>,
    /// A failure that belongs to no single step.
    pub failure: Option<Failure>,
    /// Planning has failed in a way that forbids any write.
    pub is_stopped: bool,
    /// The task deletes whatever has a kind and labels.
    pub deletes_selection: bool,
}

#[derive(Clone)]
pub struct SetPlan {
    pub set: ApplySet,
    /// The parent when the task began, if there was one.
    pub parent: Option<Rc<Live>>,
    pub found: ParentState,
    pub will_change: bool,
    /// The set's usual field manager.
    pub manager: String,
    /// This pass of the task, if other passes may use the set too.
    pub pass: Option<SetPass>,
    /// The task's hooks, which are no members of its set whatever label they have.
    pub hooks: HashSet<Id>,
}

/// The stages that our record of a chart's release goes through. Nothing stands for no record.
#[derive(Clone)]
pub struct ReleasePlan {
    pub release: Rc<Release>,
    /// Once the pre hooks have succeeded.
    pub under_way: Option<release::ReleaseStage>,
    /// Once the post hooks have.
    pub at_last: Option<release::ReleaseStage>,
}

/// A resource that the task is about.
#[derive(Clone)]
pub struct Target {
    pub id: Id,
    pub goal: Goal,
    /// As it is declared or, if no document names it, as it was found.
    pub object: Rc<Value>,
    pub source: Option<Source>,
    pub part: Part,
    /// For a hook, the moment at which it runs.
    pub event: Option<Event>,
    /// Nothing while the cluster does not serve the kind.
    pub resource: Option<Rc<ResourceType>>,
    /// A CRD of this task defines its kind.
    pub has_own_crd: bool,
    /// The field manager of its template or set, before passes and other sets are considered.
    pub manager: String,
    /// The same, if the task had no set.
    pub manager_without_set: String,
    /// Another pass of this task declares other fields of it.
    pub is_contested: bool,
    pub rules: Rules,
    /// The ConfigMaps and Secrets of this task for whose changes its Pods restart.
    pub configs: Vec<Id>,
    /// For new config with a hashed name: the version that it follows, if a diff is wanted.
    pub predecessor: Option<Rc<Value>>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Present,
    Absent,
    /// It is a member of the set that no document names any more.
    Pruned,
}

#[derive(Clone)]
pub enum Observed {
    Absent,
    Present(Rc<Live>),
    /// The user may not read it, and can at most create it.
    Hidden(ApiError),
}

#[derive(Clone)]
pub struct Step {
    pub target: Rc<Target>,
    pub observed: Observed,
    pub observed_at: Instant,
    pub declaration: Declaration,
    pub change: Change,
    pub warnings: Vec<String>,
    pub prediction: Prediction,
    pub drift: Vec<Drift>,
    pub approved: Option<Approved>,
    /// For a Job that is gone, the run with which it is known to have succeeded.
    pub ended_run: Option<LastRun>,
    /// Every step of a lower phase goes first.
    pub phase: u8,
    /// So do these steps, by their index.
    pub follows: Vec<usize>,
}

/// What is asked of the server: the document, adapted to the rules and to what controllers have made of the object.
#[derive(Clone)]
pub struct Declaration {
    pub object: Rc<Value>,
    /// It holds only our marks, for an object that is otherwise not to be written.
    pub is_only_marks: bool,
    /// It rests on live values, which may change at any moment.
    pub needs_same_version: bool,
    /// The digests of the target's `configs` that went into it, where they were known.
    pub configs: Vec<Option<String>>,
    /// Why the resource is not simply written as its document says.
    pub reasons: Vec<String>,
    pub warnings: Vec<String>,
}

impl Declaration {
    pub fn of(object: &Rc<Value>) -> Self {
        Self {
            object: object.clone(),
            is_only_marks: false,
            needs_same_version: false,
            configs: Vec::new(),
            reasons: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub fn edit(&mut self) -> &mut Value {
        Rc::make_mut(&mut self.object)
    }
}

/// What the step is expected to lead to.
#[derive(Clone, Default)]
pub struct Prediction {
    pub object: Option<Rc<Value>>,
    /// What the write itself would be warned of.
    pub warnings: Vec<String>,
    /// The server could not confirm it.
    pub is_guess: bool,
}

#[derive(Clone)]
pub enum Change {
    /// It cannot be decided before earlier steps are done.
    Deferred,
    Unchanged,
    Skip(Skip),
    Create(Write),
    Update(Write),
    /// The content is right, but the ownership of fields is not.
    Adopt(Write),
    Recreate(Recreate),
    Delete(Permit),
    /// It leaves the set and stays in the cluster, as this object.
    LeaveSet(Rc<Live>),
    /// It will fail at its turn, unless something changes until then.
    Refused(Failure),
    /// It has failed already.
    Failed(Stage, Failure),
}

#[derive(Clone, PartialEq)]
pub enum Skip {
    /// Its document does not match `label_selectors`.
    FilteredOut,
    /// A warning says why, unless the options do.
    NotApplicable,
    NotOurs(Objection),
    /// A member that stays in the set for now. A warning says why.
    Postponed,
    /// Old config that a workload still refers to.
    InUse,
    /// Another pass of the task declares it.
    Claimed,
}

/// One request that brings an object in line with its document.
#[derive(Clone, PartialEq)]
pub struct Write {
    pub verb: Verb,
    pub body: Rc<Value>,
    pub manager: String,
    /// The managers of other sets and passes, whose fields are never taken over.
    pub sibling_managers: Vec<String>,
    /// What must be done first, where an apply alone would fail or store the wrong thing.
    pub pre_apply_patch: Option<PreApplyPatch>,
    /// The decision holds only for the version that was observed.
    pub needs_same_version: bool,
}

#[derive(Clone)]
pub struct Recreate {
    pub permit: Permit,
    pub write: Write,
    /// The new object with what others had added to the old one, and their managers.
    pub preserved: Option<Rc<Live>>,
}

impl Target {
    pub fn collection(&self) -> Result<Collection<'_>, Failure> {
        let resource =
            self.resource.as_deref().ok_or_else(|| Failure::new(Code::NotFound, "its kind is not served"))?;
        Ok(resource.within(&self.id.namespace))
    }

    /// Whether it belongs to the task's set, if there is one.
    pub fn joins_set(&self) -> bool {
        matches!(self.part, Part::Own | Part::Chart) && self.rules.hook.is_none()
    }

    /// Whether it can be read by its name.
    pub fn is_addressable(&self) -> bool {
        !self.id.name.is_empty() && self.resource.as_ref().is_some_and(|resource| resource.is_readable)
    }
}

impl Step {
    pub fn new(target: Target) -> Self {
        Self {
            declaration: Declaration::of(&target.object),
            target: Rc::new(target),
            observed: Observed::Absent,
            observed_at: Instant::now(),
            change: Change::Deferred,
            warnings: Vec::new(),
            prediction: Prediction::default(),
            drift: Vec::new(),
            approved: None,
            ended_run: None,
            phase: crate::engine::plan::order::DECLARED,
            follows: Vec::new(),
        }
    }

    /// For an object that was found in the cluster, and that no document names.
    pub fn found(live: Rc<Live>, resource: Rc<ResourceType>, goal: Goal, manager: String) -> Self {
        let mut step = Self::new(Target {
            id: Id::of(&live.object),
            goal,
            object: live.object.clone(),
            source: None,
            part: Part::Own,
            event: None,
            resource: Some(resource),
            has_own_crd: false,
            manager,
            manager_without_set: String::new(),
            is_contested: false,
            rules: Rules::default(),
            configs: Vec::new(),
            predecessor: None,
            warnings: Vec::new(),
        });
        step.observe(Some(live));
        step
    }

    /// The same step with its decision taken back.
    pub fn reopened(&self) -> Self {
        Self {
            declaration: Declaration::of(&self.target.object),
            change: Change::Deferred,
            warnings: Vec::new(),
            prediction: Prediction::default(),
            ..self.clone()
        }
    }

    /// Of one version the first reading counts: once this task has changed a CRD, the server leaves out the fields
    /// that only the old schema had, and a rollback needs those.
    pub fn observe(&mut self, live: Option<Rc<Live>>) {
        let is_known = |known: &&Rc<Live>, live: &Live| {
            !live.object.resource_version().is_empty()
                && known.object.resource_version() == live.object.resource_version()
        };
        let live =
            live.map(|live| self.live().filter(|known| is_known(known, &live)).cloned().unwrap_or(live));
        (self.observed, self.observed_at) =
            (live.map_or(Observed::Absent, Observed::Present), Instant::now());
    }

    pub fn live(&self) -> Option<&Rc<Live>> {
        if let Observed::Present(live) = &self.observed { Some(live) } else { None }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.change, Change::Deferred)
    }

    pub fn edit_target(&mut self) -> &mut Target {
        Rc::make_mut(&mut self.target)
    }

    pub fn skip(&mut self, skip: Skip, warning: impl Into<String>) {
        self.change = Change::Skip(skip);
        self.warnings.push(warning.into());
    }
}

impl Write {
    pub fn request<'a>(&'a self, collection: Collection<'a>, validation: Validation) -> WriteRequest<'a> {
        let (verb, body) = (self.verb, &*self.body);
        WriteRequest { collection, name: body.name(), verb, body, manager: &self.manager, validation }
    }

    /// The same body as a creation, which takes no version.
    pub fn as_creation(&self) -> Self {
        let mut body = self.body.clone();
        if !body.resource_version().is_empty() {
            cluster::object::remove(Rc::make_mut(&mut body), "/metadata", "resourceVersion");
        }
        Self { verb: Verb::Create, body, pre_apply_patch: None, ..self.clone() }
    }

    /// With one more field of metadata, unless the document sets that itself.
    pub fn with_metadata(mut self, key: &str, value: &str) -> Self {
        if self.body["metadata"][key].is_null() && !value.is_empty() {
            cluster::object::set(Rc::make_mut(&mut self.body), &["metadata", key], value);
        }
        self
    }
}
