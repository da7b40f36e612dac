//! A chart's Helm release: its records in Helm's own format, and what a task is about to do with it. It does no I/O.
//!
//! docs/stored-data.md describes what is stored. Clusters remember all of it, so it must never change.

mod note;
mod record;
mod records;
mod rendering;

use anyhow::Result;
use cluster::object::conventions::helm::{self, Operation};
use cluster::object::{Id, Object};
pub use note::{Fingerprint, Note, Progress};
pub use record::{Head, Record, Status};
pub use records::{Records, selector};
pub use rendering::{Piece, Rendering, digest, documents, file_name, parse};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::engine::manifest::{Document, Part};

/// Which chart a release or a revision of a set was rendered from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChartIdentity {
    pub name: String,
    pub version: String,
    pub app_version: Option<String>,
}

/// Where a revision of a set finds the objects of its chart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordReference {
    pub release: String,
    pub version: u64,
    /// A digest of the record's objects, since a number is used again after a rollback or an uninstall.
    pub digest: String,
}

/// What a task does with its release.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Course {
    /// The latest record has the task's inputs and has succeeded. Its rendering is applied again, without hooks.
    Rerun,
    /// The latest record has the task's inputs, and its run has failed or was cut short.
    Resume,
    /// The task makes a new record, of an install or an upgrade.
    Deploy,
    /// The release gets its first record. Version 0.2.0 has installed it, and its post hooks may still be due.
    Migrate {
        owes_hooks: bool,
    },
    /// The task makes a new record from an earlier one, and runs no hooks.
    GoBack,
    Remove,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Release {
    pub name: String,
    pub namespace: String,
    pub course: Course,
    /// The records that it had when the task read them, oldest first.
    pub heads: Vec<Head>,
    /// The record that the task continues or is about to write. `None` if there is none to remove.
    pub record: Option<Record>,
    /// Whether a `record` that exists must be written again, although it is not a new revision.
    pub is_record_outdated: bool,
    /// The objects that earlier revisions may have left in the cluster.
    pub earlier_objects: Vec<Value>,
    /// Whether this run makes somebody else's release or objects ours.
    pub is_taken_over: bool,
    /// Whether the Secret exists in which version 0.2.0 kept the state of the release.
    pub has_old_state: bool,
    /// Whether an install that never finished has run its pre-install hooks.
    pub has_run_pre_install: bool,
    /// The kind and name of each hook that such an install has not run as it is now.
    pub changed_hooks: Vec<(String, String)>,
    pub runs_hooks: bool,
    /// The identities of the objects of the last revision that has succeeded. A rerun leaves this empty.
    pub deployed: Vec<Value>,
    /// The identities of the missing objects that a repair does not make again.
    pub bygone: Vec<Value>,
}

/// The Secret in which version 0.2.0 kept the state of a release.
pub fn old_state_name(release: &str) -> String {
    format!("k8s-template.chart.{release}")
}

impl Release {
    pub fn new(name: &str, namespace: &str, course: Course, records: &Records) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            namespace: namespace.into(),
            course,
            heads: records.heads.clone(),
            record: None,
            is_record_outdated: false,
            earlier_objects: records.earlier_objects(course)?,
            is_taken_over: false,
            has_old_state: false,
            has_run_pre_install: !records.is_installed()
                && records.exists()
                && records
                    .current()
                    .filter_map(|record| record.note.as_ref())
                    .any(|note| note.progress > Progress::Begun),
            changed_hooks: Vec::new(),
            runs_hooks: true,
            deployed: if course == Course::Rerun { Vec::new() } else { records.deployed_identities()? },
            bygone: Vec::new(),
        })
    }

    /// The release and its objects and hooks for `state: absent`, from its records alone.
    pub fn for_removal(name: &str, namespace: &str, records: &Records) -> Result<(Self, Vec<Piece>)> {
        let record = records.latest().cloned();
        let is_installed = record.as_ref().is_some_and(|record| record.head.status != Status::Uninstalled);
        let pieces = record.iter().filter(|_| is_installed).map(|record| record.applied().pieces());
        let pieces = pieces.collect::<Result<Vec<_>>>()?.concat();
        let release = Self { record, ..Self::new(name, namespace, Course::Remove, records)? };
        Ok((release, pieces))
    }

    /// The release as it goes back to `record`, which becomes a new revision as under `helm rollback`.
    pub fn going_back(name: &str, namespace: &str, records: &Records, mut record: Record) -> Result<Self> {
        let applied = |record: &Record| record.note.as_ref().map(|note| note.applied.clone());
        let is_there = |latest: &&Record| {
            latest.head.status == Status::Deployed
                && latest.head.is_written_by_us()
                && applied(latest) == applied(&record)
        };
        if let Some(latest) = records.latest().filter(is_there) {
            return Ok(Self {
                record: Some(latest.clone()),
                ..Self::new(name, namespace, Course::Rerun, records)?
            });
        }
        let release = Self::new(name, namespace, Course::GoBack, records)?;
        record.describe(&format!("Rollback to {}", record.head.version));
        record.renumber(release.next_version());
        record.note.iter_mut().for_each(|note| note.is_install = false);
        Ok(Self { record: Some(record), ..release })
    }

    pub fn next_version(&self) -> u64 {
        self.heads.last().map_or(1, |head| head.version + 1)
    }

    /// Whether the task adds a record.
    pub fn is_new(&self) -> bool {
        matches!(self.course, Course::Deploy | Course::Migrate { .. } | Course::GoBack)
    }

    /// Whether the record gets its status from this run.
    pub fn is_under_way(&self) -> bool {
        self.is_new() || self.course == Course::Resume
    }

    /// Whether the task counts as `changed` for the sake of its records alone.
    pub fn changes(&self) -> bool {
        match self.course {
            Course::Rerun => self.is_taken_over,
            Course::Remove => !self.heads.is_empty() || self.has_old_state,
            _ => true,
        }
    }

    pub fn note(&self) -> Option<&Note> {
        self.record.as_ref()?.note.as_ref()
    }

    pub fn operation(&self) -> Operation {
        match self.course {
            Course::Remove => Operation::Delete,
            Course::Rerun => Operation::Upgrade,
            _ if self.note().is_some_and(|note| note.is_install) => Operation::Install,
            _ => Operation::Upgrade,
        }
    }

    /// Puts the chart's objects into the record as they are applied, after patches, mirrors and hashed names. If those have
    /// changed, the stored rendering becomes a new revision.
    pub fn settle(&mut self, documents: &[Document]) -> Result<()> {
        let next_version = self.next_version();
        let Some(record) =
            self.record.as_mut().filter(|_| !matches!(self.course, Course::Remove | Course::GoBack))
        else {
            return Ok(());
        };
        let of_chart = || documents.iter().filter(|document| document.part == Part::Chart);
        let applied = digest(of_chart().map(|document| &document.object));
        let Some(note) = record.note.as_mut().filter(|note| note.applied != applied) else { return Ok(()) };
        let original = note.original.take().unwrap_or_else(|| Rendering::of(&record.body));
        if digest(original.pieces()?.iter().map(|piece| &piece.object)) == applied {
            original.put_into(&mut record.body);
        } else {
            let objects = of_chart().map(|document| (document.source.file.as_str(), &document.object));
            Rendering::from_objects(objects).put_into(&mut record.body);
            note.original = Some(original);
        }
        note.applied = applied;
        if matches!(self.course, Course::Rerun | Course::Resume) {
            note.is_install &= self.course == Course::Resume;
            note.progress = Progress::Begun;
            record.renumber(next_version);
            self.course = Course::Deploy;
        }
        Ok(())
    }

    /// Gives the record the description that Helm would, unless the user has a `note` for it.
    pub fn describe(&mut self, note: Option<&str>) {
        let usual = match self.course {
            Course::Rerun | Course::Remove => return,
            Course::GoBack | Course::Resume => None,
            _ if self.operation() == Operation::Install => Some("Install complete"),
            _ => Some("Upgrade complete"),
        };
        self.record.iter_mut().zip(note.or(usual)).for_each(|(record, text)| record.describe(text));
    }

    pub fn reference(&self) -> Option<RecordReference> {
        let (version, digest) = (self.record.as_ref()?.head.version, self.note()?.applied.clone());
        Some(RecordReference { release: self.name.clone(), version, digest })
    }

    pub fn has_marked(&self, object: &Value) -> bool {
        helm::release_of(object) == Some((&self.namespace, &self.name))
    }

    /// Whether a run that has succeeded has written this object. One that has failed may never have got to it.
    pub fn has_deployed(&self, id: &Id) -> bool {
        self.course == Course::Rerun
            || self.deployed.iter().any(|object| is_about(object, &self.namespace, id))
    }

    pub fn earlier_manifests(&self, id: &Id) -> Vec<&Value> {
        self.earlier_objects.iter().filter(|object| is_about(object, &self.namespace, id)).collect()
    }
}

/// Whether a chart's manifest is that of the object `id`. One without a namespace is in the release's `namespace`.
pub fn is_about(manifest: &Value, namespace: &str, id: &Id) -> bool {
    let namespace = Some(manifest.namespace()).filter(|given| !given.is_empty()).unwrap_or(namespace);
    manifest.name() == id.name
        && manifest.is(&id.group, &id.kind)
        && (id.namespace.is_empty() || id.namespace == namespace)
}

/// An object with nothing but its identity.
pub fn identity_of(object: &Value) -> Value {
    let metadata = json!({"name": object.name(), "namespace": object.namespace()});
    json!({"apiVersion": object.api_version(), "kind": object.kind(), "metadata": metadata})
}
