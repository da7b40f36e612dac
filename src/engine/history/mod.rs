//! What a set's parent says about its revisions. Their documents are elsewhere, so a listing reads none of them.
//!
//! The serialized form of these types is stored in clusters: see docs/stored-data.md.

pub mod content;
pub mod lock;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::release::{ChartIdentity, RecordReference};
use super::storage::{Place, Purpose};

pub const FORMAT: u64 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// The oldest comes first.
    pub revisions: Vec<Revision>,
    /// Every Secret that may hold something of this set. Each is listed before it is written.
    pub secrets: BTreeSet<Place>,
    /// The last call from a playbook that took the lock.
    pub last_call: Option<Call>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub number: u64,
    /// How the last run that wrote for this revision has ended.
    pub status: Status,
    /// Whether any such run has succeeded.
    pub has_succeeded: bool,
    #[serde(flatten)]
    pub author: Author,
    pub chart: Option<ChartIdentity>,
    /// The Helm record that holds the objects of its chart.
    pub release: Option<RecordReference>,
    pub origin: Origin,
    /// Of its content.
    pub digest: String,
    /// A digest of the ids of its members.
    pub members: String,
    pub restores: Option<Restores>,
    /// The variable `manifests_scope`, if the role `manifests` has deployed the set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role_scope: Option<String>,
    /// Whether its content has values from the Vault.
    pub has_masks: bool,
    /// The Secrets that hold its content.
    pub parts: Vec<Place>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Running,
    Deployed,
    Failed,
    Interrupted,
    /// It is never stored. See [`History::status_of`].
    Superseded,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Author {
    pub time: String,
    /// As the API server knows them.
    pub user: Option<String>,
    /// The inventory host.
    pub host: Option<String>,
    pub commit: Option<String>,
    pub note: Option<String>,
}

/// The files, host and loop item that a revision came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub digest: String,
    /// For messages.
    pub text: String,
}

/// For a revision that was made by going back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restores {
    pub number: u64,
    /// Whether it was asked for as `previous`.
    pub as_previous: bool,
}

/// One call of a task. All three are digests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// It differs between runs of a playbook.
    pub task: String,
    /// Of the host, the loop item and the use of a role.
    pub pass: String,
    pub members: String,
}

impl History {
    pub fn latest(&self) -> Option<&Revision> {
        self.revisions.last()
    }

    pub fn find(&self, number: u64) -> Option<&Revision> {
        self.revisions.iter().find(|revision| revision.number == number)
    }

    /// The newest successful revision before the latest one.
    ///
    /// If the latest is itself a step back to `previous`, that one is meant again while it has not succeeded, and for
    /// the other hosts of its `task`. They would otherwise return to the very release that is being undone.
    pub fn previous(&self, task: Option<&str>) -> Option<&Revision> {
        let (latest, earlier) = self.revisions.split_last()?;
        let is_same_task = self.last_call.as_ref().is_some_and(|call| Some(call.task.as_str()) == task);
        match latest.restores {
            Some(Restores { number, as_previous: true }) if is_same_task || !latest.has_succeeded => {
                self.find(number).or(Some(latest))
            }
            _ => earlier.iter().rfind(|revision| revision.has_succeeded),
        }
    }

    /// The status that users see. `is_lock_alive` says whether a run is still renewing the set's lock.
    pub fn status_of(&self, revision: &Revision, is_lock_alive: bool) -> Status {
        let is_a_successor = |other: &Revision| other.number > revision.number && other.has_succeeded;
        match revision.status {
            _ if revision.has_succeeded && self.revisions.iter().any(is_a_successor) => Status::Superseded,
            Status::Running if !is_lock_alive => Status::Interrupted,
            status => status,
        }
    }

    /// Notes that a run has begun which stores no revision. It repairs or removes the latest one.
    pub fn resume(&mut self) {
        self.revisions.last_mut().into_iter().for_each(|latest| latest.status = Status::Running);
    }

    /// Adds `revision`, or puts it in place of the one with its number. Its content gets `count` of the `places`.
    ///
    /// The Secrets of revisions that are dropped are used again, so nobody needs the right to delete one.
    pub fn begin(
        &mut self,
        revision: Revision,
        limit: usize,
        count: usize,
        places: impl Iterator<Item = Place>,
    ) {
        self.revisions.retain(|other| other.number != revision.number);
        for other in self.revisions.iter_mut().filter(|other| other.status == Status::Running) {
            other.status = Status::Interrupted;
        }
        self.revisions.push(Revision { status: Status::Running, parts: Vec::new(), ..revision });
        self.trim(limit);
        let parts: Vec<Place> = places.filter(|place| !self.uses(place)).take(count).collect();
        self.secrets.extend(parts.clone());
        self.revisions.last_mut().into_iter().for_each(|latest| latest.parts.clone_from(&parts));
    }

    pub fn end(&mut self, has_succeeded: bool) {
        if let Some(latest) = self.revisions.last_mut() {
            latest.status = if has_succeeded { Status::Deployed } else { Status::Failed };
            latest.has_succeeded |= has_succeeded;
        }
    }

    /// Drops the oldest revisions beyond `limit`. Until the latest has succeeded, the ways back from it stay.
    pub fn trim(&mut self, limit: usize) {
        let Some(latest) = self.latest() else { return };
        let last_success = self.revisions.iter().rfind(|revision| revision.has_succeeded);
        let restored = latest.restores.filter(|_| !latest.has_succeeded).map(|restores| restores.number);
        let needed = [Some(latest.number), last_success.map(|revision| revision.number), restored];
        let mut surplus = 0..self.revisions.len().saturating_sub(limit);
        self.revisions.retain(|revision| needed.contains(&Some(revision.number)) || surplus.next().is_none());
    }

    /// The Secrets of revisions that have been dropped.
    pub fn unused_secrets(&self) -> Vec<Place> {
        let is_unused = |place: &&Place| place.is_for(Purpose::Revision) && !self.uses(place);
        self.secrets.iter().filter(is_unused).cloned().collect()
    }

    fn uses(&self, place: &Place) -> bool {
        self.revisions.iter().any(|revision| revision.parts.contains(place))
    }
}
