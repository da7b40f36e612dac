//! Takes a set's lock and keeps it, and holds the run back whenever the lock may have passed to another.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use cluster::WriteState;
use serde_json::json;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};

use super::sender::is_conflict;
use super::set_parent::SetParent;
use crate::engine::failure::{Code, Failure};
use crate::engine::history::lock::{Lock, RENEWAL, VALIDITY};
use crate::engine::plan::is_webhook_down;
use crate::engine::plan::set::apply_set::ParentState;

/// After a renewal that stalls for this long, there is still time for another before the lock expires.
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(7);

/// The monotonic clock stands still while a machine sleeps, so the wall clock is asked too.
#[derive(Clone, Copy)]
struct Moment(Instant, SystemTime);

impl Moment {
    fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

pub struct LockKeeper<'a> {
    parent: &'a SetParent<'a>,
    /// How long the lock may be in doubt before the run gives up.
    patience: Duration,
    /// When the last renewal that succeeded was sent.
    renewed: Cell<Moment>,
    /// The run may delete the parent's Namespace, and the lock with it.
    may_vanish: Cell<bool>,
}

impl<'a> LockKeeper<'a> {
    pub fn new(parent: &'a SetParent<'a>, patience: Duration) -> Self {
        Self { parent, patience, renewed: Cell::new(Moment::now()), may_vanish: Cell::new(false) }
    }

    /// Writes `state` with the lock. Returns `false` if somebody has written the parent since the plan read it.
    pub async fn take(&self, state: ParentState, lock: &Lock) -> Result<bool, Failure> {
        let parent = self.parent;
        self.renewed.set(Moment::now());
        let has_expired_lock = state.lock.is_some();
        let state = ParentState { lock: Some(json!(lock).to_string()), ..state };
        let written = match has_expired_lock {
            // A webhook that is in our way may also be why the holder has not renewed it.
            true => parent.write(&state, parent.live().as_deref()).await,
            false => parent.write_patiently(&state).await,
        };
        if let Err(failure) = written {
            let is_in_doubt = failure.is_api(|error| is_conflict(error) || error.may_be_stored());
            let is_seen = is_in_doubt && parent.reread().await.is_ok();
            if !is_seen || parent.state()?.lock != state.lock {
                return match failure.is_api(is_conflict) {
                    true => Ok(false),
                    false => Err(parent.plan.set.failure("written", settled(failure, is_seen))),
                };
            }
        }
        parent.holder.replace(Some(lock.holder.clone()));
        Ok(true)
    }

    pub fn allow_vanishing(&self) {
        self.may_vanish.set(true);
    }

    /// Does `work`, but only while the lock is certainly ours, or has not been taken. If it is lost, `work` is dropped.
    pub async fn guard<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let (mut work, mut keeping) = (pin!(work), pin!(self.keep()));
        poll_fn(|context| match keeping.as_mut().poll(context) {
            Poll::Ready(failure) => Poll::Ready(Err(failure)),
            Poll::Pending if self.is_in_doubt() => Poll::Pending,
            Poll::Pending => work.as_mut().poll(context),
        })
        .await
    }

    fn is_in_doubt(&self) -> bool {
        self.parent.is_locked_by_us() && self.renewed.get().elapsed() > VALIDITY
    }

    /// Ends only when the lock is lost.
    async fn keep(&self) -> Failure {
        let mut ticks = interval_at(Instant::now() + RENEWAL, RENEWAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            if !self.parent.is_locked_by_us() {
                continue;
            }
            let sent = Moment::now();
            let no_answer = |_| Err(Failure::new(Code::Timeout, "the API server does not answer"));
            match timeout(RENEWAL_TIMEOUT, self.renew()).await.unwrap_or_else(no_answer) {
                Ok(()) => self.renewed.set(sent),
                Err(failure) if failure.code == Code::Locked => return failure,
                Err(failure) if self.renewed.get().0.elapsed() > VALIDITY + self.patience => {
                    return self.parent.lock_lost(&format!("it cannot be renewed: {failure}"));
                }
                Err(_) => {}
            }
        }
    }

    async fn renew(&self) -> Result<(), Failure> {
        let parent = self.parent;
        loop {
            if self.has_vanished() {
                return Ok(());
            }
            let mut state = parent.state_under_our_lock()?;
            let mut lock = Lock::parse(state.lock.as_deref().unwrap_or_default());
            lock.renewals += 1;
            state.lock = Some(json!(lock).to_string());
            let Err(failure) = parent.write(&state, parent.live().as_deref()).await else { return Ok(()) };
            parent.reread().await?;
            if self.has_vanished() || failure.is_api(is_conflict) {
                continue;
            }
            parent.state_under_our_lock()?;
            // The task may be installing that very webhook. Nobody else can write the parent meanwhile.
            return if failure.is_api(is_webhook_down) { Ok(()) } else { Err(failure) };
        }
    }

    fn has_vanished(&self) -> bool {
        self.may_vanish.get() && self.parent.live().is_none()
    }
}

/// A write whose answer was lost was not stored, if the parent has been seen without it since.
fn settled(mut failure: Failure, is_seen: bool) -> Failure {
    if let Some(error) = failure.api.as_mut().filter(|error| is_seen && error.write == WriteState::AnswerLost)
    {
        error.write = WriteState::NotStored;
    }
    failure
}
