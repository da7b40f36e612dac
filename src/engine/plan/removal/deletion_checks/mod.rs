//! The checks that every deletion must pass. Only this module creates a [`Permit`], and nothing is deleted without one.
//!
//! 1. We delete only what we created, or what a template declared whole.
//! 2. We do not delete what another set still declares, or what is annotated to be kept.
//! 3. We do not delete if the input was read incompletely: the task fails before any write.
//! 4. We undo only our own writes.

#[cfg(test)]
mod tests;

use std::fmt;

use cluster::object::compare::content;
use cluster::object::conventions::helm::Hook;
use cluster::object::conventions::{helm, labels};
use cluster::object::identity::is_built_in;
use cluster::object::ownership::fields::Path;
use cluster::object::ownership::managers::{ManagerEntry, PREFIX, is_content};
use cluster::object::ownership::{fields, managers, undo};
use cluster::object::{Id, Live, Object};
use cluster::{DeleteOptions, Preconditions};
use serde_json::Value;

use crate::engine::manifest::rules;
use crate::engine::plan::field_manager::manager;
use crate::engine::plan::set::apply_set::{ApplySet, PART_OF};
use crate::engine::plan::set::membership::{ADDED_TO, ADOPTED_FROM, HELM_RELEASE};
use crate::engine::plan::set::{apply_set, membership};
use crate::engine::release::Release;
use crate::engine::storage::{self, Place};

/// The options of a task that say what it may delete, and how.
#[derive(Clone, Default)]
pub struct DeletionPolicy {
    pub allow_delete: Vec<String>,
    pub delete_options: Option<DeleteOptions>,
    /// The option `rules`. Only the rule `keep` matters here.
    pub rules: Vec<rules::RuleEntry>,
}

impl DeletionPolicy {
    /// Whether `prune` may take all members of the set.
    pub fn allows_empty(&self) -> bool {
        self.allow_delete.iter().any(|entry| entry == "empty")
    }
}

#[derive(Clone, Copy)]
pub enum Reason<'a> {
    /// The object has left the set or, if `declared` is given, the whole set is being removed.
    LeavesSet { set: &'a ApplySet, parent: Option<&'a Live>, manager: &'a str, declared: Option<&'a Value> },
    /// An immutable field has changed.
    Recreate { declared: &'a Value, manager: &'a str, set: Option<&'a ApplySet> },
    /// This task created the object and then failed. `created` is the object as it was created.
    Rollback { created: &'a Live },
    /// This task recreated the object as `created`, and a rollback is about to put the old one back.
    UndoRecreate { created: &'a Live },
    /// The object has left its chart, or the release is being removed. It is no member of the task's set.
    LeavesChart { release: &'a Release, manager: &'a str, declared: &'a Value },
    /// The task names the object, and removes an application of the role without a set.
    Named { declared: &'a Value },
    /// The object is a hook. Its delete policy asks for the deletion, or it has to run again.
    Hook { set: Option<&'a ApplySet> },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Objection {
    /// The object does not have the set's label, or somebody else copied the label onto it.
    NotAMember,
    /// The object has the name of one of the chart's objects, but this release did not create it.
    NotOfRelease,
    /// The object has the name of a hook, but was not created as one.
    NotAHook,
    /// The object must be kept. The value names the annotation or rule that says so.
    Keep(&'static str),
    OtherSet,
    /// Another application of the role `manifests` declares it.
    Moves,
    /// The object has an owner reference, or belongs to another deployment tool. The value names that owner.
    Owner(String),
    /// Another field manager applies it too.
    Applier(String),
    AddedTo,
    /// The object also holds content that is not ours. The value is the field manager of that content.
    NotWhole(String),
    /// Deleting the object may lose data. The value is the kind that `allow_delete` would have to name.
    Guarded(String),
    ChangedBy(String),
    /// Somebody has deleted it and made another of that name.
    Replaced,
    /// The object is a Namespace or CRD, and deleting it would also delete the object with this id.
    Holds(Id),
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotAMember => write!(f, "it is not a member of the set"),
            Self::NotOfRelease => write!(f, "this release has not made it"),
            Self::NotAHook => write!(f, "it was not made as a hook"),
            Self::Keep(key) => write!(f, "{key} says to keep it"),
            Self::OtherSet => write!(f, "another set declares it too"),
            Self::Moves => write!(f, "another application declares it now"),
            Self::Owner(owner) => write!(f, "{owner} owns it too"),
            Self::Applier(manager) => write!(f, "the field manager '{manager}' owns it too"),
            Self::AddedTo => write!(f, "it was there before, and the template only added to it"),
            Self::NotWhole(manager) => {
                write!(f, "it was there before, and holds content of the field manager '{manager}'")
            }
            Self::Guarded(kind) => write!(f, "that may lose data. Add {kind} to allow_delete if it is meant"),
            Self::ChangedBy(manager) => {
                write!(f, "the field manager '{manager}' has changed it in the meantime")
            }
            Self::Replaced => write!(f, "somebody has replaced it in the meantime"),
            Self::Holds(id) => write!(f, "{id} would go with it"),
        }
    }
}

/// Permission to delete one object, with the options for the request. Only the deletion checks can create it.
#[derive(Clone)]
pub struct Permit(DeleteOptions);

impl Permit {
    /// Permits a deletion under `state: absent` without a set. The user has named the object, and there is no other
    /// evidence to check. If the object was `found` by its labels, it must still have the same uid.
    pub fn by_name(policy: &DeletionPolicy, found: Option<&Live>) -> Self {
        let mut options = policy.delete_options.clone().unwrap_or_default();
        if let Some(found) = found {
            options
                .preconditions
                .get_or_insert(Preconditions { resource_version: None, ..same_version(found) });
        }
        Self(options)
    }

    /// Permits deleting exactly this version of an ApplySet parent or a release record that is no longer needed.
    pub fn for_record(record: &Live) -> Self {
        Self(DeleteOptions::default()).only_for(record)
    }

    /// For a Secret of our own storage. Only those have a [`Place`].
    pub fn for_storage(_place: &Place) -> Self {
        Self(DeleteOptions::default())
    }

    /// Adds the precondition that the object still has the uid and `resourceVersion` of `live`.
    pub fn only_for(mut self, live: &Live) -> Self {
        self.0.preconditions = Some(same_version(live));
        self
    }

    pub fn options(&self) -> &DeleteOptions {
        &self.0
    }

    pub fn may_be_for(&self, live: &Live) -> bool {
        self.0
            .preconditions
            .as_ref()
            .and_then(|given| given.uid.as_ref())
            .is_none_or(|uid| uid == live.object.uid())
    }

    /// Drops the precondition on `resourceVersion`. A dry run, for example, tests rights and admission, and should not
    /// fail because the object has changed in the meantime.
    pub fn without_version(&self) -> Self {
        let mut options = self.0.clone();
        options.preconditions.iter_mut().for_each(|preconditions| preconditions.resource_version = None);
        Self(options)
    }
}

fn same_version(live: &Live) -> Preconditions {
    let known = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    Preconditions { uid: known(live.object.uid()), resource_version: known(live.object.resource_version()) }
}

/// Runs the deletion checks that apply to `reason`. The permit is valid only for this exact version of the object.
pub fn permit(live: &Live, reason: Reason, policy: &DeletionPolicy) -> Result<Permit, Objection> {
    let object = &*live.object;
    let mut how = DeleteOptions::default();
    match reason {
        Reason::LeavesSet { set, parent, manager, declared } => {
            Evidence::new(live, manager, declared).allows_pruning(set, parent)?;
            check_guard(object, false, policy)?;
            how = policy.delete_options.clone().unwrap_or_default();
        }
        Reason::Recreate { declared, manager, set } => {
            Evidence::new(live, manager, Some(declared)).allows_recreating(set)?;
            check_guard(object, true, policy)?;
        }
        Reason::Rollback { created } => {
            check_untouched(created, live)?;
            check_guard(object, false, policy)?;
        }
        Reason::UndoRecreate { created } => check_untouched(created, live)?,
        Reason::LeavesChart { release, manager, declared } => {
            Evidence::new(live, manager, Some(declared)).allows_uninstalling(release)?;
            check_guard(object, false, policy)?;
            how = policy.delete_options.clone().unwrap_or_default();
        }
        Reason::Named { declared } => {
            object_to(labels::keep(object).or(labels::keep(declared)).map(Objection::Keep))?;
            check_guard(object, false, policy)?;
            how = policy.delete_options.clone().unwrap_or_default();
        }
        Reason::Hook { set } => check_hook(live, set, policy)?,
    }
    if rules::keeps(&policy.rules, object) {
        return Err(Objection::Keep("the option rules"));
    }
    // Orphan the Pods and volumes, so that the new StatefulSet adopts them.
    if matches!(reason, Reason::Recreate { .. } | Reason::UndoRecreate { .. })
        && object.is("apps", "StatefulSet")
    {
        how.propagation_policy = Some("Orphan".into());
    }
    let (ours, given) = (same_version(live), how.preconditions.unwrap_or_default());
    how.preconditions = Some(Preconditions {
        uid: given.uid.or(ours.uid),
        resource_version: given.resource_version.or(ours.resource_version),
    });
    Ok(Permit(how))
}

/// Whether deleting an object of this kind can destroy data.
pub fn is_guarded(id: &Id) -> bool {
    matches!(
        id.group_kind().as_str(),
        "Namespace"
            | "Project.project.openshift.io"
            | "PersistentVolume"
            | "PersistentVolumeClaim"
            | "CustomResourceDefinition.apiextensions.k8s.io"
    )
}

/// Refuses a deletion that may lose data, unless `allow_delete` names the kind. For a recreate, that includes custom
/// resources. It then excludes a StatefulSet's claims, which a recreate leaves in place.
fn check_guard(object: &Value, is_recreate: bool, policy: &DeletionPolicy) -> Result<(), Objection> {
    let mut id = Id::of(object);
    let takes_claims = object["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
        && !object.items("/spec/volumeClaimTemplates").is_empty();
    if takes_claims && !is_recreate {
        (id.group, id.kind) = (String::new(), "PersistentVolumeClaim".into());
    }
    let names_it =
        |entry: &String| entry.eq_ignore_ascii_case(&id.kind) || entry.eq_ignore_ascii_case(&id.group_kind());
    let needs_leave = is_guarded(&id) || is_recreate && !is_built_in(&id.group);
    if needs_leave && !policy.allow_delete.iter().any(names_it) {
        Err(Objection::Guarded(id.kind))
    } else {
        Ok(())
    }
}

fn check_hook(live: &Live, set: Option<&ApplySet>, policy: &DeletionPolicy) -> Result<(), Objection> {
    let object = &*live.object;
    object_to(Hook::of(object).is_none().then_some(Objection::NotAHook))?;
    // Ignore `helm.sh/resource-policy` on a hook such as a Job. Helm replaces it regardless, and it could never run
    // again otherwise.
    let counts = |key: &&str| *key != helm::RESOURCE_POLICY || !helm::runs_to_an_end(object);
    object_to(labels::keep(object).filter(counts).map(Objection::Keep))?;
    object_to(object.is_crd().then_some(Objection::Keep("Helm's rule for CRDs")))?;
    object_to(membership::of_other_sets(set, object).first().map(|_| Objection::OtherSet))?;
    check_guard(object, false, policy)
}

fn check_untouched(created: &Live, now: &Live) -> Result<(), Objection> {
    if created.object.uid() != now.object.uid() {
        return Err(Objection::Replaced);
    }
    object_to(labels::keep(&now.object).map(Objection::Keep))?;
    let gains = undo::gains(&created.managers(), &now.managers(), &created.object, &now.object);
    let is_edit = |entry: &&ManagerEntry| {
        // Controllers add annotations and finalizers to the objects that they manage. That does not count as an edit.
        let is_bookkeeping = |path: &Path| {
            path.len() < 3 && !is_content(path)
                || path.starts_with(&fields::path(&["metadata", "finalizers"]))
                || path.starts_with(&fields::path(&["metadata", "annotations"])) && !entry.is_predecessor()
        };
        !entry.is_system() && !entry.fields().iter().all(is_bookkeeping)
    };
    object_to(gains.iter().find(is_edit).map(|entry| Objection::ChangedBy(entry.name().into())))
}

fn object_to(objection: Option<Objection>) -> Result<(), Objection> {
    objection.map_or(Ok(()), Err)
}

/// Whether this object forbids a task with `set` to delete the Namespace that contains it, or the CRD that defines its
/// kind.
pub fn is_protected(object: &Value, set: Option<&ApplySet>) -> bool {
    let is_other_parent = object.label(apply_set::ID).is_some_and(|id| set.is_none_or(|set| id != set.id));
    is_other_parent || labels::keep(object).is_some() || !membership::of_other_sets(set, object).is_empty()
}

/// Whether somebody created this object on purpose, as opposed to a controller. A rollback does not delete a Namespace
/// or CRD that holds such an object.
pub fn is_somebodys(live: &Live) -> bool {
    let (object, managers) = (&live.object, live.managers());
    let is_automatic = !object.items("/metadata/ownerReferences").is_empty()
        || object.label(storage::LABEL).is_some()
        || object.is("", "ServiceAccount") && object.name() == "default"
        || !managers.is_empty() && managers.iter().all(ManagerEntry::is_system);
    !is_automatic
}

/// The evidence of who an object belongs to, with its field managers split into ours and the others.
pub struct Evidence<'a> {
    live: &'a Live,
    manager: &'a str,
    declared: Option<&'a Value>,
    pub ours: Vec<ManagerEntry>,
    pub others: Vec<ManagerEntry>,
}

impl<'a> Evidence<'a> {
    pub fn new(live: &'a Live, manager: &'a str, declared: Option<&'a Value>) -> Self {
        let (ours, others) =
            live.managers().into_iter().partition(|entry| manager::belongs_to(entry.name(), manager));
        Self { live, manager, declared, ours, others }
    }

    fn we_own(&self, keys: &[&str]) -> bool {
        self.ours.iter().any(|entry| entry.owns(keys))
    }

    fn allows_pruning(&self, set: &ApplySet, parent: Option<&Live>) -> Result<(), Objection> {
        let object = &*self.live.object;
        let is_member = membership::is_member(set, self.live, &self.ours, self.manager);
        if !is_member && self.declared.is_none() {
            return Err(Objection::NotAMember);
        }
        // Version 0.1.0 did not annotate the adoption of an object without content. But the ApplySet parent is written
        // before any member, so an object that is older than the parent existed before it joined the set.
        let made_at = |object: &Value| object.text("/metadata/creationTimestamp").to_owned();
        let is_older = object.label(PART_OF) == Some(&set.id)
            && !(object.is("", "Namespace") && object.name() == set.namespace)
            && parent.is_some_and(|parent| made_at(object) < made_at(&parent.object));
        let has_origin = object.annotation(ADOPTED_FROM).is_some();
        let is_added_to = match self.declared.filter(|_| !is_member) {
            Some(declared) => !membership::overlaps(declared, object, self.ours.iter().chain(&self.others)),
            None if has_origin => object.annotation(ADDED_TO).is_some(),
            None => is_older && !managers::fields_of(&self.ours).iter().any(is_content),
        };
        object_to(is_added_to.then_some(Objection::AddedTo))?;
        self.check_marks(Some(set))?;
        object_to(self.owner().map(Objection::Owner))?;
        object_to(self.applier(is_member).map(|entry| Objection::Applier(entry.name().into())))?;
        let is_inherited = object.annotation(ADOPTED_FROM) == Some(HELM_RELEASE);
        let was_there_before = (has_origin || is_older) && !is_inherited || !is_member;
        object_to(self.other_content(|_| true).filter(|_| was_there_before).map(Objection::NotWhole))
    }

    fn allows_uninstalling(&self, release: &Release) -> Result<(), Objection> {
        let is_ours = match helm::release_of(&self.live.object) {
            Some(_) => release.has_marked(&self.live.object),
            // Version 0.2.0 wrote no marks. An object that has nothing but a name has no field manager either.
            None => {
                !self.ours.is_empty()
                    || release.has_old_state && self.others.iter().all(ManagerEntry::is_system)
            }
        };
        object_to((!is_ours).then_some(Objection::NotOfRelease))?;
        self.check_marks(None)?;
        object_to(self.owner().map(Objection::Owner))?;
        object_to(self.applier(true).map(|entry| Objection::Applier(entry.name().into())))
    }

    /// A recreate preserves the fields that others have added, so it is enough that the object is not somebody else's.
    fn allows_recreating(&self, set: Option<&ApplySet>) -> Result<(), Objection> {
        let object = &*self.live.object;
        object_to(object.annotation(ADDED_TO).map(|_| Objection::AddedTo))?;
        self.check_marks(set)?;
        object_to(self.owner().filter(|owner| owner != labels::KUBECTL_APPLY).map(Objection::Owner))?;
        let strangers = self.other_content(|entry| !entry.is_predecessor());
        let we_own_content = managers::fields_of(&self.ours).iter().any(is_content);
        object_to(strangers.filter(|_| !we_own_content).map(Objection::NotWhole))
    }

    fn check_marks(&self, set: Option<&ApplySet>) -> Result<(), Objection> {
        let object = &*self.live.object;
        object_to(labels::keep(object).or(self.declared.and_then(labels::keep)).map(Objection::Keep))?;
        object_to(membership::of_other_sets(set, object).first().map(|_| Objection::OtherSet))
    }

    fn owner(&self) -> Option<String> {
        let object = &*self.live.object;
        let is_ours = |path: &[&str]| {
            self.we_own(path)
                || self
                    .declared
                    .is_some_and(|declared| fields::value_at(declared, &fields::path(path)).is_some())
        };
        let reference = object
            .items("/metadata/ownerReferences")
            .first()
            .filter(|_| !is_ours(&["metadata", "ownerReferences"]));
        let tool =
            || labels::other_tool(object, |place, key| is_ours(&["metadata", place, key])).map(str::to_owned);
        reference.map(|owner| format!("{} {}", owner.kind(), owner.text("/name"))).or_else(tool)
    }

    /// Returns another field manager that declares the object with server-side apply. A manager that only updates does
    /// not count: it is a controller or a person working on our object.
    ///
    /// If the object never joined the set, our own other managers do not count either. They stand for the same
    /// template, applied without `apply_set`.
    fn applier(&self, is_member: bool) -> Option<&ManagerEntry> {
        let declares_it = |entry: &&ManagerEntry| match entry.name().starts_with(PREFIX) {
            true => is_member,
            // Somebody has run Helm 4 on the release. `owner` has seen to a release that is not ours.
            false if entry.name() == "helm" => false,
            false => entry.fields().iter().any(is_content),
        };
        self.others.iter().filter(|entry| entry.is_apply() && !entry.is_system()).find(declares_it)
    }

    /// Returns the name of a field manager that owns content which we neither own nor declare. Only managers for which
    /// `counts` is true are considered.
    pub fn other_content(&self, counts: impl Fn(&ManagerEntry) -> bool) -> Option<String> {
        let (object, ours) = (&*self.live.object, managers::fields_of(&self.ours));
        let unowned = managers::unowned_data(object, &[&self.ours[..], &self.others].concat());
        let nobody = managers::entry("unknown", "Update", object.api_version(), &unowned);
        let is_theirs_alone = |path: &&Path| {
            !ours.contains(*path)
                && self.declared.is_none_or(|declared| fields::value_at(declared, path).is_none())
        };
        let has_own_content =
            |entry: &&ManagerEntry| content::chosen(object, &entry.fields()).iter().any(is_theirs_alone);
        let mut candidates =
            self.others.iter().chain([&nobody]).filter(|entry| !entry.is_system() && counts(entry));
        candidates.find(has_own_content).map(|entry| entry.name().to_owned())
    }
}
