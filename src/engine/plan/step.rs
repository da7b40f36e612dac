//! The types of a [`Plan`]: plain values that say what will happen to each resource, and why.

use std::collections::HashSet;
use std::rc::Rc;

use cluster::object::conventions::helm::Event;
use cluster::object::ownership::drift::Drift;
use cluster::object::{Id, Live, Object};
use cluster::{ApiError, Collection, ResourceType, Validation, Verb, WriteRequest};
use serde_json::Value;
use tokio::time::Instant;

use super::approval::Approved;
use super::helm::owed_hooks::HookStage;
use super::removal::deletion_checks::{Objection, Permit};
use super::set::apply_set::{ApplySet, ParentState};
use super::update::backup::Backup;
use super::update::pre_apply_patch::PreApplyPatch;
use super::update::runs::LastRun;
use crate::engine::failure::{Code, Failure, Stage};
use crate::engine::manifest::rules::Rules;
use crate::engine::manifest::{Document, Part, Sharing, Source};
use crate::engine::release::Release;
use crate::engine::storage::Place;

#[derive(Default)]
pub struct Plan {
    /// The steps for the documents, in the order of execution, followed by those for members that leave the set.
    pub steps: Vec<Step>,
    pub set: Option<SetPlan>,
    /// With a set, the documents that a revision would hold.
    pub documents: Vec<Document>,
    pub release: Option<ReleasePlan>,
    pub owed_hooks: Option<OwedHooks>,
    pub warnings: Vec<String>,
    /// A failure that belongs to no single step.
    pub failure: Option<Failure>,
    /// Planning failed in a way that forbids any write.
    pub is_stopped: bool,
    /// The task deletes all objects of one kind that match its label selectors.
    pub deletes_selection: bool,
}

#[derive(Clone)]
pub struct SetPlan {
    pub set: ApplySet,
    /// The ApplySet parent as it was when the task began. `None` if there was none.
    pub parent: Option<Rc<Live>>,
    pub found: ParentState,
    pub will_change: bool,
    /// The set's usual field manager.
    pub manager: String,
    /// The task's hooks. They never count as members of the set, even if they carry its label.
    pub hooks: HashSet<Id>,
}

/// What becomes of the records of a chart's release.
#[derive(Clone)]
pub struct ReleasePlan {
    pub release: Rc<Release>,
    /// Whether the chart has hooks due before its objects, and after them.
    pub owes_pre_hooks: bool,
    pub owes_post_hooks: bool,
    /// The identities of the objects that have left the chart, and that the task does not prune.
    pub leftovers: Vec<Value>,
}

/// For hooks that are not a chart's: where to note that post hooks are due, until they have run.
#[derive(Clone)]
pub struct OwedHooks {
    pub place: Place,
    /// Whether an earlier run has left such a note.
    pub is_noted: bool,
    /// What to note once the pre hooks have succeeded. `None` if no post hook is due.
    pub stage: Option<HookStage>,
}

/// A resource that the task is about.
#[derive(Clone)]
pub struct Target {
    pub id: Id,
    pub goal: Goal,
    /// The object as its document declares it or, if no document names it, as it was found in the cluster.
    pub object: Rc<Value>,
    pub source: Option<Source>,
    pub part: Part,
    /// The event at which this hook runs. `None` if the target is not a hook.
    pub event: Option<Event>,
    /// The API resource of its kind. `None` while the cluster does not serve the kind.
    pub resource: Option<Rc<ResourceType>>,
    /// A CRD of this task defines its kind.
    pub has_own_crd: bool,
    /// The field manager of its template or set, before passes and other sets are considered.
    pub manager: String,
    /// The field manager that it would have if the task had no set.
    pub manager_without_set: String,
    pub sharing: Sharing,
    /// The revision that it comes from holds only its identity.
    pub is_withheld: bool,
    /// What an earlier run saved of the object before it began to recreate it.
    pub backup: Option<Rc<Backup>>,
    pub rules: Rules,
    /// The ConfigMaps and Secrets of this task whose changes restart its Pods.
    pub configs: Vec<Id>,
    /// The previous version of a new ConfigMap or Secret with a hashed name. It is looked up only if a diff is needed.
    pub predecessor: Option<Rc<Value>>,
    /// The keys of a Secret that its document gives no value.
    pub valueless_keys: Vec<String>,
    /// See [`Document`] for these two.
    pub random_fields: Vec<String>,
    pub kept_fields: Vec<String>,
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
    /// The successful last run of a Job that no longer exists.
    pub ended_run: Option<LastRun>,
    /// It is a custom resource with a finalizer, and must be gone before the task deletes workloads or rights.
    pub must_be_gone_first: bool,
    /// The phase of execution. All steps of a lower phase run first.
    pub phase: u8,
    /// The indexes of the steps that must be done before this one.
    pub follows: Vec<usize>,
}

/// The object that we ask the server for: the document, adapted to its rules and to what controllers have changed in
/// the live object.
#[derive(Clone)]
pub struct Declaration {
    pub object: Rc<Value>,
    /// It holds only our own annotations, because `create_only` forbids any other write to the object.
    pub is_only_marks: bool,
    /// It depends on live values, so the write must be conditional on the observed `resourceVersion`.
    pub needs_same_version: bool,
    /// The digest of each of the target's `configs` when this was declared. `None` where it was not known.
    pub configs: Vec<Option<String>>,
    /// The field managers whose fields become ours.
    pub inherited: Vec<String>,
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
            inherited: Vec::new(),
            reasons: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub fn edit(&mut self) -> &mut Value {
        Rc::make_mut(&mut self.object)
    }
}

/// The expected result of a step.
#[derive(Clone, Default)]
pub struct Prediction {
    pub object: Option<Rc<Value>>,
    /// The warnings that the real write is expected to give.
    pub warnings: Vec<String>,
    /// No dry run could confirm the prediction.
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
    /// The content is already right, and the write changes only who owns the fields, or our own annotations.
    Adopt(Write),
    Recreate(Box<Recreate>),
    Delete(Permit),
    /// The object leaves the set but stays in the cluster. The value is the object as it will be afterwards.
    LeaveSet(Rc<Live>),
    /// The step will fail when it is executed, unless something changes before then.
    Refused(Failure),
    /// The step has already failed during planning.
    Failed(Stage, Failure),
}

#[derive(Clone, PartialEq)]
pub enum Skip {
    /// Its document does not match `label_selectors`.
    FilteredOut,
    /// The task does not apply to the object. A warning says why, unless that follows from the options.
    NotApplicable,
    NotOurs(Objection),
    /// The step is left to a later run, and a member stays in its set until then. A warning says why.
    Postponed,
    /// It is an old version of a hashed ConfigMap or Secret that a workload still refers to.
    InUse,
    /// The role `manifests` prunes this member once all of its applications are applied.
    UntilPruneStage,
    /// That stage has come, and the step is none of its work.
    NotInThisStage,
}

/// One request that brings an object in line with its document.
#[derive(Clone, PartialEq)]
pub struct Write {
    pub verb: Verb,
    pub body: Rc<Value>,
    pub manager: String,
    /// The field managers of other sets, passes and templates, whose fields are never taken over.
    pub sibling_managers: Vec<String>,
    /// A patch to send first, if the apply alone would fail or store the wrong thing.
    pub pre_apply_patch: Option<PreApplyPatch>,
    /// Whether the write must be conditional on the observed `resourceVersion`.
    pub needs_same_version: bool,
    /// The patch to send in place of `body`, where the server cannot merge that. It has its own preconditions.
    pub patch: Option<Rc<Value>>,
}

#[derive(Clone)]
pub struct Recreate {
    pub permit: Permit,
    pub write: Write,
    /// The new object, including the fields that others had added to the old one, with their field managers. `None` if
    /// there is nothing to preserve.
    pub preserved: Option<Rc<Live>>,
    /// Where the old object is saved first, if it has something that no document could bring back.
    pub backup: Option<Place>,
}

impl Plan {
    /// Whether carrying it out would write anything but the set's history.
    pub fn writes(&self) -> bool {
        self.steps.iter().any(|step| step.writes() || step.target.backup.is_some())
            || self.set.as_ref().is_some_and(|set| set.will_change)
            || self.release.as_ref().is_some_and(|plan| plan.release.changes())
            || self.owed_hooks.is_some()
    }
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

    /// Whether a refusal to delete it lets the other deletions go ahead.
    pub fn is_deleted_apart(&self, failure: &Failure) -> bool {
        match self.goal {
            Goal::Present => false,
            Goal::Absent => failure.code == Code::DeletionRefused,
            Goal::Pruned => !failure.is_api(ApiError::is_outage),
        }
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
            must_be_gone_first: false,
            phase: crate::engine::plan::order::DECLARED,
            follows: Vec::new(),
        }
    }

    /// Makes a step for an object that was found in the cluster, and that no document names.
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
            sharing: Sharing::default(),
            is_withheld: false,
            backup: None,
            rules: Rules::default(),
            configs: Vec::new(),
            predecessor: None,
            valueless_keys: Vec::new(),
            random_fields: Vec::new(),
            kept_fields: Vec::new(),
            warnings: Vec::new(),
        });
        step.observe(Some(live));
        step
    }

    /// Returns a copy of the step that is undecided again.
    pub fn reopened(&self) -> Self {
        Self {
            declaration: Declaration::of(&self.target.object),
            change: Change::Deferred,
            warnings: Vec::new(),
            prediction: Prediction::default(),
            ..self.clone()
        }
    }

    /// Stores the result of a read. If the `resourceVersion` is unchanged, the earlier read is kept: once this task has
    /// changed a CRD, the server leaves out the fields that only the old schema had, and a rollback needs those.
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

    /// A refused document counts, since it is tried again at its turn.
    pub fn writes(&self) -> bool {
        match self.change {
            Change::Unchanged | Change::Skip(_) | Change::Failed(..) => false,
            Change::Refused(_) => self.target.goal == Goal::Present,
            _ => true,
        }
    }

    /// Whether it takes a member out of its set, now or in the last stage of the role.
    pub fn prunes(&self) -> bool {
        self.target.goal == Goal::Pruned
            && (self.writes() || matches!(self.change, Change::Skip(Skip::UntilPruneStage)))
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
        let (verb, body) = (self.verb, self.patch.as_deref().unwrap_or(&self.body));
        WriteRequest { collection, name: self.body.name(), verb, body, manager: &self.manager, validation }
    }

    /// Returns the write as a create request, which must not have a `resourceVersion`.
    pub fn as_creation(&self) -> Self {
        let mut body = self.body.clone();
        if !body.resource_version().is_empty() {
            cluster::object::remove(Rc::make_mut(&mut body), "/metadata", "resourceVersion");
        }
        Self { verb: Verb::Create, body, pre_apply_patch: None, patch: None, ..self.clone() }
    }

    /// Sets the field `key` of `metadata`, unless the document already sets it or `value` is empty.
    pub fn with_metadata(mut self, key: &str, value: &str) -> Self {
        if self.body["metadata"][key].is_null() && !value.is_empty() {
            cluster::object::set(Rc::make_mut(&mut self.body), &["metadata", key], value);
        }
        self
    }
}
