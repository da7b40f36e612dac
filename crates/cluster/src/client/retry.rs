//! Sends one request, and repeats it where that is safe, within `request_timeout`.

use std::cell::Cell;
use std::time::Duration;

use base::backoff::Backoff;
use bytes::Bytes;
use http::{HeaderValue, Request, Response, header};
use kube::client::Body;
use tokio::time::{Instant, sleep, timeout_at};

use super::attempt;
use super::attempt::{AttemptError, Reply};
use super::error::{ApiError, WriteState};
use super::session::{Session, Sessions};
use crate::transport;

/// How long we retry a server that has never answered. It is short, so that a wrong address fails quickly.
const FIRST_CONTACT: Duration = Duration::from_secs(1);

/// When a request may be repeated.
#[derive(Clone, Copy, PartialEq)]
pub enum Retry {
    /// A read or a dry run, which has no effect.
    Freely,
    /// A write that has the same effect however often it is sent.
    Idempotent,
    /// A write that must not happen twice.
    OnlyIfNotDone,
    /// A write whose caller decides about every retry, such as an eviction, for which 429 is a useful answer.
    Never,
    /// A read for which 503 is a useful answer, such as the discovery of an aggregated API. A 503 without `Retry-After`
    /// is retried only briefly.
    Briefly,
}

impl Retry {
    fn is_write(self) -> bool {
        matches!(self, Self::Idempotent | Self::OnlyIfNotDone | Self::Never)
    }
}

pub struct RetryingClient<'a> {
    pub sessions: Sessions<'a>,
    has_answered: Cell<bool>,
}

impl<'a> RetryingClient<'a> {
    pub fn new(sessions: Sessions<'a>) -> Self {
        Self { sessions, has_answered: Cell::new(false) }
    }

    pub fn server(&self) -> String {
        transport::printable(&self.sessions.login.settings.server)
    }

    /// Sends the request, and retries it as `retry` allows. On failure, the error's `write` covers all attempts: it
    /// says whether any of them may have been stored.
    pub async fn call(&self, request: Request<Vec<u8>>, retry: Retry) -> Result<Reply, ApiError> {
        let mut write = WriteState::NotStored;
        let result = self.repeat(&self.with_headers(request), retry, &mut write).await;
        result.map_err(|error| ApiError { write, ..error })
    }

    /// Makes a single attempt, for a response that is read as a stream.
    pub async fn stream(&self, request: Request<Vec<u8>>) -> Result<Response<Body>, ApiError> {
        let session = self.sessions.unexpired().await?;
        let response = self.send(&session, request.map(Bytes::from)).await.map_err(|failed| failed.error)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let refusal = attempt::read(&self.server(), response).await.err();
        Err(refusal.map_or_else(|| ApiError::from_code(status.as_u16(), ""), |failed| failed.error))
    }

    pub fn has_answered(&self) -> bool {
        self.has_answered.get()
    }

    fn with_headers(&self, mut request: Request<Vec<u8>>) -> Request<Bytes> {
        let headers = request.headers_mut();
        headers.entry(header::ACCEPT).or_insert(HeaderValue::from_static("application/json"));
        if self.sessions.login.settings.wants_compression {
            headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        request.map(Bytes::from)
    }

    async fn repeat(
        &self,
        request: &Request<Bytes>,
        retry: Retry,
        write: &mut WriteState,
    ) -> Result<Reply, ApiError> {
        let timeout = self.sessions.login.timeout;
        let start = Instant::now();
        let deadline = start + timeout;
        let mut backoff = Backoff::until(deadline);
        let mut may_renew = self.sessions.can_renew();
        // A read's first attempt gets a third of the time, so that a stalled one can be retried. A write gets all of
        // the time at once, because webhooks can be slow.
        let mut attempt_time = if retry.is_write() { timeout } else { timeout / 3 };
        loop {
            let session = self.sessions.unexpired().await?;
            let attempt_end = deadline.min(Instant::now() + attempt_time);
            let failed = match timeout_at(attempt_end, self.attempt(&session, request)).await {
                Ok(Ok(reply)) => return Ok(reply),
                Ok(Err(failed)) => failed,
                Err(_) => {
                    attempt_time = timeout;
                    AttemptError::timed_out(&self.server(), timeout)
                }
            };
            if retry.is_write() && failed.error.write > *write {
                *write = failed.error.write;
            }
            if failed.error.is(401) && may_renew {
                may_renew = false;
                self.sessions.renew(&session).await?;
                continue;
            }
            let may_repeat = match retry {
                Retry::Never => false,
                Retry::OnlyIfNotDone => *write == WriteState::NotStored,
                _ => true,
            };
            let give_up_at = if self.gives_up_soon(&failed, retry) {
                deadline.min(start + FIRST_CONTACT)
            } else {
                deadline
            };
            let pause = backoff.next_pause().max(failed.retry_after.unwrap_or_default());
            if !failed.is_transient || !may_repeat || Instant::now() + pause >= give_up_at {
                return Err(failed.error);
            }
            sleep(pause).await;
        }
    }

    fn gives_up_soon(&self, failed: &AttemptError, retry: Retry) -> bool {
        let may_be_wrong_address = !self.has_answered.get() && failed.error.write != WriteState::InFlight;
        may_be_wrong_address
            || retry == Retry::Briefly && failed.error.is(503) && failed.retry_after.is_none()
    }

    async fn attempt(&self, session: &Session, request: &Request<Bytes>) -> Result<Reply, AttemptError> {
        let response = self.send(session, request.clone()).await?;
        attempt::read(&self.server(), response).await
    }

    async fn send(&self, session: &Session, request: Request<Bytes>) -> Result<Response<Body>, AttemptError> {
        let response = session.client.send(request.map(Body::from)).await?;
        self.has_answered.set(true);
        Ok(response)
    }
}
