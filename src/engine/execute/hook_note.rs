//! For hooks that are not a chart's: notes that post hooks are due, until they have run.

use std::cell::Cell;
use std::slice;

use super::recorder::Recorder;
use super::store::Store;
use crate::engine::failure::Failure;
use crate::engine::plan::OwedHooks;
use crate::engine::storage;

pub struct HookNote<'a> {
    plan: OwedHooks,
    store: &'a Store<'a>,
    recorder: &'a Recorder<'a>,
    is_noted: Cell<bool>,
}

impl<'a> HookNote<'a> {
    pub fn new(plan: OwedHooks, store: &'a Store<'a>, recorder: &'a Recorder<'a>) -> Self {
        Self { is_noted: Cell::new(plan.is_noted), plan, store, recorder }
    }

    /// Call it when the pre hooks have succeeded.
    pub async fn write(&self) -> Result<(), Failure> {
        let (Some(stage), place) = (self.plan.stage, &self.plan.place) else { return Ok(()) };
        match self.store.put(slice::from_ref(place), &storage::pack(&stage)?).await {
            Ok(()) => self.is_noted.set(true),
            // Hooks need no right to Secrets, and the task may not have created its Namespace yet.
            Err(failure) if matches!(failure.http_status(), Some(403 | 404)) => self.recorder.warn(format!(
                "If this run is cut short, the next will not know that its post hooks are due: {failure}"
            )),
            Err(failure) => return Err(failure.during(&format!("{place} cannot be written"))),
        }
        Ok(())
    }

    /// Call it when the post hooks have succeeded.
    pub async fn wipe(&self) -> Result<(), Failure> {
        if self.is_noted.replace(false) {
            self.store.wipe(slice::from_ref(&self.plan.place)).await
        } else {
            Ok(())
        }
    }

    /// Call it when a rollback has undone everything.
    pub async fn restore(&self) -> Result<(), Failure> {
        if self.plan.is_noted { Ok(()) } else { self.wipe().await }
    }
}
