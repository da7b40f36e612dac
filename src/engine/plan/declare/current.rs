//! The view of the live object that the rules of `declare` work with.

use std::cell::OnceCell;

use cluster::object::Live;
use cluster::object::compare::content;
use cluster::object::ownership::fields;
use cluster::object::ownership::fields::Path;
use cluster::object::ownership::leave::{Leaver, Writing};
use cluster::object::ownership::managers::ManagerEntry;
use serde_json::Value;

use crate::engine::plan::Declaration;
use crate::engine::plan::field_manager::manager;

pub struct Current<'a> {
    pub object: &'a Value,
    pub writing: Writing,
    live: &'a Live,
    /// Returns the base name of our field manager, given the object's `managedFields`.
    family: &'a dyn Fn(&[ManagerEntry]) -> String,
    /// The `managedFields`, parsed on first use. Most objects never need them here, and parsing them is the most
    /// expensive part of a rerun.
    managers: OnceCell<Vec<ManagerEntry>>,
}

impl<'a> Current<'a> {
    pub fn new(live: &'a Live, writing: Writing, family: &'a dyn Fn(&[ManagerEntry]) -> String) -> Self {
        Self { object: &live.object, writing, live, family, managers: OnceCell::new() }
    }

    pub fn managers(&self) -> &[ManagerEntry] {
        self.managers.get_or_init(|| self.live.managers())
    }

    /// Whether the write would remove the field at `path` if the manifest lacked it.
    pub fn would_remove(&self, path: &Path) -> bool {
        match self.writing {
            Writing::Apply => self.owners().is_ours(path),
            Writing::Patch => false,
            Writing::Replace => true,
        }
    }

    pub fn owners(&self) -> Leaver<'_> {
        let family = (self.family)(self.managers());
        let is_ours = |entry: &&ManagerEntry| entry.is_apply() && manager::belongs_to(entry.name(), &family);
        let (ours, others) = self.managers().iter().partition(is_ours);
        Leaver { live: self.object, writing: self.writing, ours, others }
    }
}

impl Declaration {
    /// Makes the write leave a field as it is in the live object. Adds `why` to the reasons if that overrules the
    /// document.
    pub(super) fn leave(&mut self, current: &Current, path: &Path, why: &str) {
        let before = fields::value_at(&self.object, path).cloned();
        self.leave_silently(current, path);
        let is_overruled = match (before, fields::value_at(current.object, path)) {
            (Some(declared), Some(live)) => !content::is_within(&declared, live),
            (before, _) => before.is_some() != fields::value_at(&self.object, path).is_some(),
        };
        let reason = format!("{} stays as it is: {why}", fields::spell(path));
        if is_overruled && !self.reasons.contains(&reason) {
            self.reasons.push(reason);
        }
    }

    pub(super) fn leave_silently(&mut self, current: &Current, path: &Path) {
        self.needs_same_version |= current.owners().leave(self.edit(), path);
    }
}
