//! Refusals that pass by themselves, and how long they are given to.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::cluster::ApiError;
use crate::failure::Failure;
use crate::request::Options;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Obstacle {
    Webhook,
    /// Others are using the quota at this moment, or its controller has not counted yet:
    /// https://github.com/kubernetes/kubernetes/issues/67761
    Quota,
    /// The Namespace or CRD is on its way out, and may be about to come back.
    Terminating,
}

fn obstacle(error: &ApiError) -> Option<Obstacle> {
    let says = |words| error.message.contains(words);
    match error.code() {
        _ if error.may_be_stored() => None,
        Some(500) if says("failed calling webhook") => Some(Obstacle::Webhook),
        Some(409) if says("on resourcequotas") => Some(Obstacle::Quota),
        Some(403) if says("status unknown for quota") => Some(Obstacle::Quota),
        Some(403 | 405) if says("because it is being terminated") || says("definition is terminating") => {
            Some(Obstacle::Terminating)
        }
        _ => None,
    }
}

/// Since when each obstacle has been in the way. One bound holds for all steps, so that they do not each wait it out.
#[derive(Default)]
pub struct Patience(RefCell<HashMap<Obstacle, Instant>>);

impl Patience {
    /// Pauses and returns true, if the request is worth sending again. `tell` gets one line for each obstacle.
    pub async fn outlasts(&self, failure: &Failure, options: &Options, tell: &dyn Fn(&str)) -> bool {
        let Some(obstacle) = failure.api.as_deref().and_then(obstacle) else { return false };
        let (bound, what) = match obstacle {
            Obstacle::Webhook => {
                (options.connection.request_timeout, "for a webhook that does not answer yet")
            }
            Obstacle::Quota => (options.connection.request_timeout, "for a quota that is being counted"),
            Obstacle::Terminating => {
                (options.waiting.wait_timeout, "for its Namespace or CRD, which is being deleted")
            }
        };
        let (now, bound) = (Instant::now(), Duration::from_secs(bound));
        let known = self.0.borrow().get(&obstacle).copied();
        let first = *self.0.borrow_mut().entry(obstacle).or_insert(now);
        if now - first >= bound {
            return false;
        }
        if known.is_none() {
            tell(what);
        }
        tokio::time::sleep(((now - first) / 4).clamp(Duration::from_millis(100), Duration::from_secs(2)))
            .await;
        true
    }

    /// A request that was held up has got through, so the next obstacle gets its own time.
    pub fn renew(&self) {
        self.0.borrow_mut().clear();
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
