//! Retries requests that the server refuses for a temporary reason, within a time limit.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use base::backoff::Backoff;
use cluster::ApiError;
use cluster::object::Id;
use tokio::time::Instant;

use crate::engine::failure::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Obstacle {
    Webhook,
    /// Another request is updating the ResourceQuota, or its controller has not calculated the usage yet:
    /// https://github.com/kubernetes/kubernetes/issues/67761
    Quota,
    /// The Namespace or CRD is being deleted, and may be about to be created again.
    Terminating,
}

pub fn is_webhook_down(error: &ApiError) -> bool {
    error.is(500) && error.message.contains("failed calling webhook")
}

fn obstacle(error: &ApiError) -> Option<Obstacle> {
    let says = |words| error.message.contains(words);
    match error.code() {
        _ if error.may_be_stored() => None,
        _ if is_webhook_down(error) => Some(Obstacle::Webhook),
        Some(409) if says("on resourcequotas") => Some(Obstacle::Quota),
        Some(403) if says("status unknown for quota") => Some(Obstacle::Quota),
        Some(403 | 405) if says("because it is being terminated") || says("definition is terminating") => {
            Some(Obstacle::Terminating)
        }
        _ => None,
    }
}

/// Retries requests that meet a temporary obstacle. All steps share one deadline for each kind of obstacle, so that
/// their waits do not add up.
pub struct TransientRetry<'a> {
    request_timeout: Duration,
    wait_timeout: Duration,
    /// The callback that reports a wait. It is called once for each obstacle.
    progress: &'a dyn Fn(&Id, &str),
    deadlines: RefCell<HashMap<Obstacle, Instant>>,
}

impl<'a> TransientRetry<'a> {
    pub fn new(request_timeout: Duration, wait_timeout: Duration, progress: &'a dyn Fn(&Id, &str)) -> Self {
        Self { request_timeout, wait_timeout, progress, deadlines: RefCell::default() }
    }

    /// Sends a request about the object `id` until it succeeds, fails for another reason, or runs out of time.
    pub async fn run<T>(
        &self,
        id: &Id,
        mut send: impl AsyncFnMut() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut backoffs: HashMap<Obstacle, Backoff> = HashMap::new();
        loop {
            let failure = match send().await {
                Ok(answer) => {
                    // A request that was held up has succeeded, so the next obstacle gets a new deadline.
                    if !backoffs.is_empty() {
                        self.deadlines.borrow_mut().clear();
                    }
                    return Ok(answer);
                }
                Err(failure) => failure,
            };
            let Some(obstacle) = failure.api.as_deref().and_then(obstacle) else { return Err(failure) };
            let deadline = self.deadline(obstacle, id);
            let backoff = backoffs.entry(obstacle).or_insert_with(|| Backoff::until(deadline));
            backoff.set_deadline(deadline);
            if !backoff.pause().await {
                return Err(failure);
            }
        }
    }

    /// Returns the deadline for an obstacle. The first request that meets the obstacle sets it.
    fn deadline(&self, obstacle: Obstacle, id: &Id) -> Instant {
        let (time, what) = match obstacle {
            Obstacle::Webhook => (self.request_timeout, "for a webhook that does not answer yet"),
            Obstacle::Quota => (self.request_timeout, "for a quota that is being counted"),
            Obstacle::Terminating => (self.wait_timeout, "for its Namespace or CRD, which is being deleted"),
        };
        *self.deadlines.borrow_mut().entry(obstacle).or_insert_with(|| {
            (self.progress)(id, what);
            Instant::now() + time
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::refusal;

    #[test]
    fn only_what_passes_by_itself_is_outlasted() {
        for (code, message, expected) in [
            (500, r#"failed calling webhook "w" no endpoints available"#, Some(Obstacle::Webhook)),
            (400, r#"admission webhook "w" denied the request"#, None),
            (409, r#"Operation cannot be fulfilled on resourcequotas "q""#, Some(Obstacle::Quota)),
            (403, "status unknown for quota q", Some(Obstacle::Quota)),
            (403, "exceeded quota q", None),
            (409, "the object has been modified", None),
            (
                403,
                "unable to create new content in namespace n because it is being terminated",
                Some(Obstacle::Terminating),
            ),
        ] {
            assert_eq!(obstacle(&refusal(code, "", message)), expected, "{message}");
        }
    }
}
