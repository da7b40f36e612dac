//! Waits while another run has the lock of the task's set. It only reads.

use std::time::Duration;

use base::backoff::Backoff;
use cluster::Cluster;
use tokio::time::{Instant, sleep};

use super::Observer;
use super::sender::ATTEMPTS;
use crate::engine::failure::{Code, Failure};
use crate::engine::history::lock::{EXPIRY, Lock};
use crate::engine::plan::SetPlan;
use crate::engine::plan::set::revision::Need;

const PAUSE_AFTER_MANY_RACES: Duration = Duration::from_secs(1);

#[derive(PartialEq)]
pub enum Turn {
    /// The lock is free or has expired, and the plan was made since.
    Now,
    /// The other run is over, and may have changed anything.
    AfterPlanningAgain,
    /// There is nothing to write but the history, and the run that has the lock will see to that.
    WithoutLock,
}

pub struct Queue<'a> {
    observer: &'a dyn Observer,
    timeout: Duration,
    /// It is set by the first wait.
    deadline: Option<Instant>,
    /// The text of a lock that has been seen to expire.
    expired: Option<String>,
    announced_holder: Option<String>,
    lost_races: usize,
}

impl<'a> Queue<'a> {
    pub fn new(timeout: Duration, observer: &'a dyn Observer) -> Self {
        Self { observer, timeout, deadline: None, expired: None, announced_holder: None, lost_races: 0 }
    }

    pub async fn wait(&mut self, cluster: &Cluster<'_>, plan: &SetPlan, need: Need) -> Result<Turn, Failure> {
        let held = plan.found.lock.clone().filter(|text| Some(text) != self.expired.as_ref());
        let Some(mut text) = held.filter(|_| need != Need::Nothing) else { return Ok(Turn::Now) };
        let (set, deadline) = (&plan.set, self.deadline());
        let (mut unchanged_since, mut backoff) = (Instant::now(), Backoff::until(deadline));
        let mut is_alive = false;
        loop {
            let lock = Lock::parse(&text);
            if is_alive && need == Need::Bookkeeping && !lock.may_roll_back {
                return Ok(Turn::WithoutLock);
            }
            // Giving up on a lock that may be dead would keep a task with a short timeout out for ever.
            if is_alive && Instant::now() >= deadline {
                let (name, holder, seconds) = (set.given_name(), lock.describe(), self.timeout.as_secs());
                let message = format!(
                    "Nothing was written: the set '{name}' is still locked after lock_timeout ({seconds} s), by {holder}"
                );
                return Err(Failure::new(Code::Locked, message));
            }
            if self.announced_holder.replace(lock.holder.clone()).as_ref() != Some(&lock.holder) {
                self.observer.waiting(
                    &set.parent_id(),
                    &format!("for the set's lock, held by {}", lock.describe()),
                    &[],
                );
            }
            sleep(backoff.next_pause()).await;

            let asked = Instant::now();
            let parent = cluster
                .fetch(set.collection(), &set.name)
                .await
                .map_err(|error| set.failure("read", error))?;
            match parent.map(|parent| set.read(&parent.object)).transpose()?.and_then(|state| state.lock) {
                None => return Ok(Turn::AfterPlanningAgain),
                Some(now) if now != text => (text, unchanged_since, is_alive) = (now, Instant::now(), true),
                Some(_) if asked >= unchanged_since + EXPIRY => {
                    self.expired = Some(text);
                    return Ok(Turn::AfterPlanningAgain);
                }
                Some(_) => {}
            }
        }
    }

    /// Notes that the parent was written between our plan and our attempt at the lock. That must not go on for ever.
    pub async fn note_lost_race(&mut self, plan: &SetPlan) -> Result<(), Failure> {
        self.lost_races += 1;
        if self.lost_races > ATTEMPTS && Instant::now() >= self.deadline() {
            let name = plan.set.given_name();
            let message = format!(
                "Nothing was written: others kept taking the lock of the set '{name}' until lock_timeout"
            );
            return Err(Failure::new(Code::Locked, message));
        }
        if self.lost_races > ATTEMPTS {
            sleep(PAUSE_AFTER_MANY_RACES).await;
        }
        Ok(())
    }

    fn deadline(&mut self) -> Instant {
        *self.deadline.get_or_insert_with(|| Instant::now() + self.timeout)
    }
}
