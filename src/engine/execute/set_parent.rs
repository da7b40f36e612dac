//! Reads and writes the ApplySet parent. Every write is conditional on the `resourceVersion` that was read.

use std::cell::RefCell;
use std::rc::Rc;

use cluster::Validation;
use cluster::object::Live;
use tokio::sync::Mutex;

use super::sender::{ATTEMPTS, Sender, conditional, is_conflict};
use crate::engine::failure::{Code, Failure};
use crate::engine::history::lock::Lock;
use crate::engine::plan::SetPlan;
use crate::engine::plan::removal::deletion_checks::Permit;
use crate::engine::plan::set::apply_set::ParentState;

pub struct SetParent<'a> {
    pub plan: &'a SetPlan,
    sender: &'a Sender<'a>,
    /// The parent as it was last seen.
    live: RefCell<Option<Rc<Live>>>,
    /// The `holder` of our lock, while we have one.
    pub holder: RefCell<Option<String>>,
    /// It makes concurrent steps change the parent one at a time.
    changing: Mutex<()>,
}

impl<'a> SetParent<'a> {
    pub fn new(plan: &'a SetPlan, sender: &'a Sender<'a>) -> Self {
        let live = RefCell::new(plan.parent.clone());
        Self { plan, sender, live, holder: RefCell::default(), changing: Mutex::new(()) }
    }

    /// Forgets the parent that was read. Call it when the parent's Namespace has been created anew.
    pub fn forget(&self) {
        self.live.take();
    }

    pub fn live(&self) -> Option<Rc<Live>> {
        self.live.borrow().clone()
    }

    pub fn is_locked_by_us(&self) -> bool {
        self.holder.borrow().is_some()
    }

    /// What the parent said when it was last seen.
    pub fn state(&self) -> Result<ParentState, Failure> {
        self.live().map_or_else(|| Ok(ParentState::default()), |parent| self.plan.set.read(&parent.object))
    }

    /// The same, but it fails if we have taken the lock and the parent no longer shows that.
    pub fn state_under_our_lock(&self) -> Result<ParentState, Failure> {
        let state = self.state()?;
        let lock = state.lock.as_deref().map(Lock::parse);
        let Some(holder) = self.holder.borrow().clone() else { return Ok(state) };
        let how = match lock {
            Some(lock) if lock.holder == holder => return Ok(state),
            Some(lock) => format!("{} has taken it", lock.describe()),
            None => "somebody has taken or removed it".to_owned(),
        };
        Err(self.lock_lost(&how))
    }

    pub fn lock_lost(&self, how: &str) -> Failure {
        let name = self.plan.set.given_name();
        let message =
            format!("This run has lost the lock of the set '{name}', and has stopped writing: {how}");
        Failure::new(Code::Locked, message)
    }

    pub async fn reread(&self) -> Result<(), Failure> {
        let set = &self.plan.set;
        let parent = self.sender.cluster().fetch(set.collection(), &set.name).await;
        self.live.replace(parent.map_err(|error| set.failure("read", error))?);
        Ok(())
    }

    /// Applies `change` to the parent's state, and tries again after a conflict. A run without the lock leaves the
    /// parent alone while another run has it.
    pub async fn change(&self, change: impl Fn(&mut ParentState)) -> Result<(), Failure> {
        let _one_at_a_time = self.changing.lock().await;
        let mut retries = 0..ATTEMPTS;
        loop {
            let old = self.state_under_our_lock()?;
            let mut new = old.clone();
            change(&mut new);
            if new == old || !self.is_locked_by_us() && (old.lock.is_some() || self.live().is_none()) {
                return Ok(());
            }
            let Err(failure) = self.write_patiently(&new).await else { return Ok(()) };
            if !failure.is_api(|error| is_conflict(error) || error.may_be_stored())
                || retries.next().is_none()
            {
                return Err(self.plan.set.failure("written", failure));
            }
            self.reread().await?;
            // An earlier attempt at this request may have been stored, and may have released the lock.
            if self.state()? == new {
                return Ok(());
            }
            if !failure.is_api(is_conflict) {
                return Err(self.plan.set.failure("written", failure));
            }
        }
    }

    /// Like [`Self::write`], but it waits for a webhook or a quota that is in the way for a moment.
    pub async fn write_patiently(&self, state: &ParentState) -> Result<(), Failure> {
        let (id, base) = (self.plan.set.parent_id(), self.live());
        self.sender.retry.run(&id, async || self.write(state, base.as_deref()).await).await
    }

    /// Writes over the version `base`.
    pub async fn write(&self, state: &ParentState, base: Option<&Live>) -> Result<(), Failure> {
        let set = &self.plan.set;
        let write = conditional(&set.write(state), base);
        let stored = self.sender.writer.write(write.request(set.collection(), Validation::Strict)).await?;
        self.live.replace(Some(stored.live));
        Ok(())
    }

    pub async fn delete(&self) -> Result<(), Failure> {
        let (set, mut retries) = (&self.plan.set, 0..ATTEMPTS);
        while let Some(parent) = self.live() {
            self.state_under_our_lock()?;
            match self.sender.delete(set.collection(), &set.name, &Permit::for_record(&parent)).await {
                Ok(_) => self.forget(),
                Err(error) if error.is(409) && retries.next().is_some() => self.reread().await?,
                Err(error) => return Err(set.failure("deleted", error)),
            }
        }
        Ok(())
    }
}
