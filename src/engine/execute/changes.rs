//! Makes one attempt at the change that a step has decided on, and notes its effect.

use super::backups::Backups;
use super::recorder::EntryHandle;
use super::sender::Sender;
use super::{Effect, delete, recreate, write};
use crate::engine::failure::Failure;
use crate::engine::plan::set::apply_set::ApplySet;
use crate::engine::plan::{Change, Goal, WriteOptions};
use crate::engine::wait::Waiter;

pub struct Changes<'a> {
    pub sender: &'a Sender<'a>,
    pub waiter: &'a Waiter<'a>,
    pub backups: &'a Backups<'a>,
    pub options: &'a WriteOptions,
    pub set: Option<&'a ApplySet>,
}

impl Changes<'_> {
    /// Sends the step's change once. On the last attempt (`is_last`), a write may be sent without its preconditions.
    pub async fn attempt(&self, entry: EntryHandle<'_>, is_last: bool) -> Result<(), Failure> {
        let Self { sender, options, set, .. } = *self;
        let step = &*entry.step();
        match &step.change {
            Change::Unchanged => {
                let shown = step.live().filter(|_| step.target.goal == Goal::Present);
                entry.settle(Effect::Unchanged, shown.map(|live| &**live));
                Ok(())
            }
            Change::Create(planned) if let Some(backup) = &step.target.backup => {
                recreate::finish(self, entry, planned, backup).await
            }
            Change::Create(planned) | Change::Update(planned) | Change::Adopt(planned) => {
                write::write(sender, options, entry, planned, is_last).await
            }
            Change::Recreate(planned) => recreate::recreate(self, entry, planned).await,
            Change::Delete(permit) => delete::delete(sender, entry, permit).await,
            Change::LeaveSet(released) => delete::leave_set(sender, set, entry, released).await,
            Change::Refused(failure) | Change::Failed(_, failure) => Err(failure.clone()),
            Change::Skip(_) | Change::Deferred => Ok(()),
        }
    }
}
