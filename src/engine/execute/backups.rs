//! Saves an object before it is deleted to be recreated, and drops the backup once the object is safely back.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use cluster::object::Live;

use super::recorder::{EntryHandle, Recorder};
use super::sender::Sender;
use super::store::Store;
use super::{Effect, JournalEntry, endpoints};
use crate::engine::failure::Failure;
use crate::engine::plan::Goal;
use crate::engine::plan::update::backup::{self, Backup, Stored};
use crate::engine::storage::{self, Place};

pub struct Backups<'a> {
    store: &'a Store<'a>,
    /// Those of this run and of earlier ones, by the index of their step.
    held: RefCell<BTreeMap<usize, Rc<Backup>>>,
    /// The steps whose backup is all that still knows who owns which field.
    without_owners: RefCell<BTreeSet<usize>>,
}

impl<'a> Backups<'a> {
    pub fn new(store: &'a Store<'a>, recorder: &Recorder<'_>) -> Self {
        let earlier =
            recorder.all().filter_map(|entry| Some((entry.index, entry.step().target.backup.clone()?)));
        Self { store, held: RefCell::new(earlier.collect()), without_owners: RefCell::default() }
    }

    pub async fn save(
        &self,
        entry: EntryHandle<'_>,
        first: &Place,
        object: Rc<Live>,
        endpoints: Option<Rc<Live>>,
    ) -> Result<(), Failure> {
        let earlier = self.held.borrow().get(&entry.index).cloned();
        // An earlier run may have ended before it had made the Endpoints again.
        let endpoints = endpoints.or_else(|| earlier.as_ref()?.endpoints.clone());
        let parts = storage::pack(&Stored::of(&object, endpoints.as_deref()))?;
        let places = first.series(parts.len().max(earlier.map_or(0, |backup| backup.places.len())));
        self.held
            .borrow_mut()
            .insert(entry.index, Rc::new(Backup { object, endpoints, places: places.clone() }));
        self.store.put(&places, &parts).await.map_err(|failure| backup::cannot_be_stored(first, failure))
    }

    /// Creates the `old` object again, in place of a successor that has failed.
    pub async fn put_back(
        &self,
        sender: &Sender<'_>,
        entry: EntryHandle<'_>,
        old: &Live,
        ours: &str,
    ) -> Result<(), Failure> {
        if !sender.put_back(&entry.step().target, old, ours).await? {
            self.without_owners.borrow_mut().insert(entry.index);
        }
        Ok(())
    }

    /// Whether a backup that is still needed is at this place.
    pub fn holds(&self, place: &Place) -> bool {
        self.held.borrow().values().any(|backup| backup.places.contains(place))
    }

    /// Drops the backups that have served. The others stay for the next run.
    pub async fn drop_finished(&self, sender: &Sender<'_>, recorder: &Recorder<'_>) {
        let held = self.held.borrow().clone();
        for (index, backup) in held {
            let entry = recorder.entry(index);
            if !is_finished(&entry.get()) || self.without_owners.borrow().contains(&index) {
                continue;
            }
            let dropped = async {
                if let Some(saved) =
                    backup.endpoints.clone().filter(|_| entry.step().target.goal == Goal::Present)
                {
                    endpoints::restore_if_missing(sender, entry, saved).await?;
                }
                // The first part goes last, since it leads to the others.
                let (first, rest) = backup.places.split_at(1);
                self.store.wipe(rest).await?;
                self.store.wipe(first).await
            };
            match dropped.await {
                Ok(()) => drop(self.held.borrow_mut().remove(&index)),
                Err(failure) => entry.warn([format!("its backup stays until the next run: {failure}")]),
            }
        }
    }
}

fn is_finished(entry: &JournalEntry) -> bool {
    let may_be_missing = match entry.rolled_back {
        Some(true) => matches!(entry.effect, Effect::Created(_)),
        Some(false) => !matches!(entry.effect, Effect::Created(_) | Effect::Updated(_)),
        None => false,
    };
    !entry.is_unconfirmed && !may_be_missing && !matches!(entry.effect, Effect::None | Effect::Lost)
}
