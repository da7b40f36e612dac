//! The facts that hold for the whole task, and that are known before any step is decided.

use cluster::object::Live;
use cluster::object::ownership::managers::ManagerEntry;

use super::set::apply_set::ApplySet;
use super::set::membership;
use super::{Options, SetPlan, Target};
use crate::engine::release::Release;

#[derive(Clone, Copy)]
pub struct TaskScope<'a> {
    pub options: &'a Options,
    pub set: Option<&'a SetPlan>,
    /// The Helm release of the task's chart, if it has one.
    pub release: Option<&'a Release>,
}

impl<'a> TaskScope<'a> {
    pub fn apply_set(self) -> Option<&'a ApplySet> {
        self.set.map(|plan| &plan.set)
    }

    /// Returns the base name of our field manager on an object. A pass of the task may add its own suffix to it.
    pub fn family_of_managers(
        self,
        target: &Target,
        live: Option<&Live>,
        managers: &[ManagerEntry],
    ) -> String {
        match self.apply_set() {
            Some(set) => membership::manager(set, &target.manager, live, managers),
            None => target.manager.clone(),
        }
    }
}
