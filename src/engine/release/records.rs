//! The history of a release.

use anyhow::Result;
use cluster::object::Object;
use cluster::object::input::normalize;
use serde_json::Value;

use super::{Course, Head, Piece, Progress, Record, RecordReference, Status, identity_of};

/// The label selector of a release's records.
pub fn selector(release: &str) -> String {
    format!("owner=helm,name={release}")
}

#[derive(Default)]
pub struct Records {
    /// Those of all records, oldest first.
    pub heads: Vec<Head>,
    /// The records that were read whole, oldest first. Superseded ones may be left out.
    pub whole: Vec<Record>,
}

impl Records {
    /// Takes Secrets and ConfigMaps, each with whether it is a ConfigMap. `listed` may have only their metadata.
    pub fn read<'v>(
        listed: impl Iterator<Item = (&'v Value, bool)>,
        whole: impl Iterator<Item = (&'v Value, bool)>,
    ) -> Result<Self> {
        let whole = whole.map(|(stored, is_config_map)| Record::decode(stored, is_config_map));
        let mut whole = whole.collect::<Result<Vec<_>>>()?;
        whole.sort_by_key(|record| record.head.version);
        // The two lists are not of the same moment. The heads must be those of the records that are used.
        let mut heads: Vec<Head> =
            listed.map(|(stored, is_config_map)| Head::of(stored, is_config_map)).collect();
        heads.retain(|head| !whole.iter().any(|record| record.head.version == head.version));
        heads.extend(whole.iter().map(|record| record.head.clone()));
        heads.sort_by_key(|head| head.version);
        Ok(Self { heads, whole })
    }

    pub fn latest(&self) -> Option<&Record> {
        self.whole.last().filter(|record| Some(&record.head) == self.heads.last())
    }

    pub fn is_ours(&self) -> bool {
        self.heads.iter().any(Head::is_of_our_release)
    }

    /// The record that a revision of a set refers to, if it was read whole.
    pub fn find(&self, reference: &RecordReference) -> Option<&Record> {
        let has_objects =
            |record: &&Record| record.note.as_ref().is_some_and(|note| note.applied == reference.digest);
        self.whole
            .iter()
            .filter(has_objects)
            .min_by_key(|record| record.head.version.abs_diff(reference.version))
    }

    /// The records since the release was last uninstalled.
    fn of_this_life(&self) -> &[Head] {
        let has_ended = |head: &Head| matches!(head.status, Status::Uninstalled | Status::Uninstalling);
        &self.heads[self.heads.iter().rposition(has_ended).map_or(0, |end| end + 1)..]
    }

    pub fn exists(&self) -> bool {
        !self.of_this_life().is_empty()
    }

    /// Whether an install has succeeded, so that the next rendering is an upgrade.
    pub fn is_installed(&self) -> bool {
        self.of_this_life().iter().any(|head| matches!(head.status, Status::Deployed | Status::Superseded))
    }

    /// The records whose objects may be in the cluster: the last deployed one, and all after it.
    pub fn current(&self) -> impl Iterator<Item = &Record> {
        let deployed = self.whole.iter().position(|record| record.head.status == Status::Deployed);
        let since = self.whole[deployed.unwrap_or(0)..].iter();
        since.filter(|record| !matches!(record.head.status, Status::Superseded | Status::Uninstalled))
    }

    pub(super) fn deployed_identities(&self) -> Result<Vec<Value>> {
        let Some(record) = self.current().find(|record| record.head.status == Status::Deployed) else {
            return Ok(Vec::new());
        };
        let leftovers = record.note.iter().flat_map(|note| note.leftovers.clone());
        Ok(record
            .applied()
            .resources()?
            .iter()
            .map(|piece| identity_of(&piece.object))
            .chain(leftovers)
            .collect())
    }

    /// The kind and name of each hook among `pieces` that an unfinished install has not run in this form.
    pub fn hooks_not_run(&self, pieces: &[Piece]) -> Result<Vec<(String, String)>> {
        let has_run =
            |record: &&Record| record.note.as_ref().is_some_and(|note| note.progress > Progress::Begun);
        let earlier = self.current().filter(has_run).map(|record| record.rendered().pieces());
        let earlier = earlier.collect::<Result<Vec<_>>>()?.concat();
        let stored = |piece: &Piece| {
            let mut object = piece.object.clone();
            normalize::fold_string_data(&mut object);
            object
        };
        let run: Vec<Value> = earlier.iter().filter(|piece| piece.is_hook()).map(stored).collect();
        let others = pieces.iter().filter(|piece| piece.is_hook() && !run.contains(&stored(piece)));
        Ok(others.map(|piece| (piece.object.kind().into(), piece.object.name().into())).collect())
    }

    pub(super) fn earlier_objects(&self, course: Course) -> Result<Vec<Value>> {
        let mut objects = Vec::new();
        for record in self.current() {
            objects.extend(record.note.iter().flat_map(|note| note.leftovers.clone()));
            let is_what_we_rerun = course == Course::Rerun
                && record.head.is_written_by_us()
                && Some(&record.head) == self.heads.last();
            if !is_what_we_rerun {
                objects.extend(record.applied().resources()?.into_iter().map(|piece| piece.object));
            }
        }
        Ok(objects)
    }
}
