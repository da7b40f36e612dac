//! Sends one request, retrying what is safe to retry, within `request_timeout`.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, Response, header};
use hyper::body::Incoming;
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};
use url::Url;

use super::credentials::{self, Earlier};
use super::discovery::Catalog;
use super::error::{ApiError, ErrorKind, WriteState};
use super::memory::{Knowledge, Memento, Memory, Slot};
use super::settings::Settings;
use super::{Connection, operator};
use crate::environment::Environment;
use crate::net::{self, Tls};
use crate::object::{Live, Object};
use crate::secrets::Secrets;

/// How long a server that has never answered gets, so that a wrong address fails soon.
const FIRST_CONTACT: Duration = Duration::from_secs(1);

const MOST_REDIRECTS: usize = 10;

/// Reads, watches and dry-runs. Writing takes the [`super::Writer`] that it came from.
pub struct Cluster<'a> {
    settings: Settings,
    secrets: &'a Secrets,
    pub timeout: Duration,
    session: RefCell<Rc<Session>>,
    /// Held while credentials are renewed, so that one refusal runs the plugin once.
    renewal: tokio::sync::Mutex<()>,
    has_answered: Cell<bool>,
    pub(super) catalog: Catalog,
    slot: Option<Slot>,
    /// Inside an operator: the uid of the custom resource that is to own what we create.
    pub(super) owner: Option<String>,
    /// A read has been answered by a proxy's cache.
    pub(super) is_behind_a_cache: Cell<bool>,
}

/// What it takes to reach a cluster.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub connection: &'a Connection,
    pub environment: &'a Environment,
    pub timeout: Duration,
    pub memory: Option<&'a Memory>,
}

/// Connections and the credentials that they were made with.
struct Session {
    client: net::Client,
    authorization: Option<HeaderValue>,
    issued: Option<Value>,
    /// Only if it was still to come. A clock that is off must not run the plugin for every request.
    expiry: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Retry {
    /// A read or a dry run: it has no effect.
    Freely,
    /// A write that does the same however often it is sent.
    Idempotent,
    /// A write that must not happen twice.
    OnlyIfNotDone,
    /// Briefly, where an error is itself the answer.
    Briefly,
}

pub struct Call {
    pub method: Method,
    /// With the query.
    pub path: String,
    pub accept: &'static str,
    pub content_type: &'static str,
    pub body: Bytes,
    pub retry: Retry,
}

impl Call {
    pub fn get(path: String) -> Self {
        Self {
            method: Method::GET,
            path,
            accept: "application/json",
            content_type: "application/json",
            body: Bytes::new(),
            retry: Retry::Freely,
        }
    }
}

pub struct Reply {
    pub code: u16,
    pub body: Value,
    pub warnings: Vec<String>,
    pub is_cached: bool,
}

/// One failed try.
struct Setback {
    error: ApiError,
    is_transient: bool,
    retry_after: Option<Duration>,
}

impl Session {
    async fn open(
        settings: &Settings,
        secrets: &Secrets,
        timeout: Duration,
        earlier: Earlier<'_>,
    ) -> anyhow::Result<Rc<Self>> {
        let credentials = credentials::obtain(settings, secrets, timeout, earlier).await?;
        let tls = Tls { identity: credentials.identity, ..settings.tls.clone() };
        Ok(Rc::new(Self {
            client: net::Client::new(&tls, settings.proxy.clone())?,
            authorization: credentials.authorization,
            expiry: credentials
                .issued
                .as_ref()
                .and_then(credentials::expiry)
                .filter(|expiry| *expiry > Timestamp::now()),
            issued: credentials.issued,
        }))
    }
}

impl<'a> Cluster<'a> {
    /// Gathers settings and credentials. Nothing is sent yet.
    pub async fn connect(access: Access<'_>, secrets: &'a Secrets) -> anyhow::Result<Self> {
        let Access { connection, environment, timeout, memory } = access;
        let settings = Settings::new(connection, environment, secrets)?;
        let slot = memory.map(|memory| memory.slot(&settings.identity()));
        let known = slot.as_ref().map(|slot| slot.known.clone()).unwrap_or_default();
        let earlier = known.issued.as_ref().map_or(Earlier::None, Earlier::Issued);
        Ok(Self {
            session: RefCell::new(Session::open(&settings, secrets, timeout, earlier).await?),
            catalog: Catalog::remembering(known.kinds),
            owner: settings.selection.user.username.as_deref().and_then(operator::owner_in),
            renewal: Default::default(),
            has_answered: Cell::new(false),
            is_behind_a_cache: Cell::new(false),
            settings,
            secrets,
            timeout,
            slot,
        })
    }

    /// What this process has learnt that the next one can use.
    pub fn memento(&self) -> Option<Memento> {
        let knowledge =
            Knowledge { kinds: self.catalog.to_remember(), issued: self.session.borrow().issued.clone() };
        self.slot.as_ref()?.seal(&knowledge)
    }

    /// Every object from the server passes through here, so that its Secret values are known before any message.
    pub fn received(&self, object: Value) -> Rc<Live> {
        let live = Live::new(object);
        self.secrets.learn(&live.object);
        Rc::new(live)
    }

    /// For values that we have made up ourselves.
    pub fn learn_secrets(&self, object: &Value) {
        self.secrets.learn(object);
    }

    pub fn default_namespace(&self) -> &str {
        self.settings.selection.namespace.as_deref().filter(|name| !name.is_empty()).unwrap_or("default")
    }

    pub fn warnings(&self) -> &[String] {
        &self.settings.selection.warnings
    }

    pub fn server(&self) -> String {
        net::printable(&self.settings.server)
    }

    pub(super) async fn call(&self, call: &Call) -> Result<Reply, ApiError> {
        let start = Instant::now();
        let deadline = start + self.timeout;
        let (mut write, mut pause, mut may_renew) = (WriteState::NotStored, Duration::from_millis(50), true);
        // A stalled read is tried again with more patience. A write gets all the time, as webhooks can be slow.
        let mut patience = if matches!(call.retry, Retry::Freely | Retry::Briefly) {
            self.timeout / 3
        } else {
            self.timeout
        };
        loop {
            let session = self.current_session().await.map_err(|error| ApiError { write, ..error })?;
            let setback = match timeout_at(
                deadline.min(Instant::now() + patience),
                self.try_once(&session, call),
            )
            .await
            {
                Ok(Ok(reply)) => return Ok(reply),
                Ok(Err(setback)) => setback,
                Err(_) => {
                    patience = self.timeout;
                    let message = format!(
                        "{} did not answer within request_timeout ({} s)",
                        self.server(),
                        self.timeout.as_secs()
                    );
                    let error = ApiError {
                        write: WriteState::InFlight,
                        ..ApiError::new(ErrorKind::Timeout, message)
                    };
                    Setback { error, is_transient: true, retry_after: None }
                }
            };
            let Setback { error, is_transient, retry_after } = setback;
            if matches!(call.retry, Retry::Idempotent | Retry::OnlyIfNotDone) && error.write > write {
                write = error.write;
            }
            if error.is(401) && credentials::can_refresh(&self.settings) && std::mem::take(&mut may_renew) {
                self.renew(&session).await.map_err(|error| ApiError { write, ..error })?;
                continue;
            }
            let is_brief = !self.has_answered.get() && error.write != WriteState::InFlight
                || call.retry == Retry::Briefly && error.is(503) && retry_after.is_none();
            let give_up_at = if is_brief { deadline.min(start + FIRST_CONTACT) } else { deadline };
            let wait = retry_after.unwrap_or(pause).max(pause);
            let may_repeat = call.retry != Retry::OnlyIfNotDone || write == WriteState::NotStored;
            if !is_transient || !may_repeat || Instant::now() + wait >= give_up_at {
                return Err(ApiError { write, ..error });
            }
            sleep(wait).await;
            pause = (pause * 2).min(Duration::from_secs(1));
        }
    }

    async fn current_session(&self) -> Result<Rc<Session>, ApiError> {
        let session = self.session.borrow().clone();
        if session.expiry.is_some_and(|expiry| expiry <= Timestamp::now()) {
            self.renew(&session).await?;
        }
        Ok(self.session.borrow().clone())
    }

    async fn renew(&self, refused: &Rc<Session>) -> Result<(), ApiError> {
        let _one_at_a_time = self.renewal.lock().await;
        if Rc::ptr_eq(refused, &self.session.borrow()) {
            let earlier = Earlier::Spent(refused.issued.as_ref());
            let renewed = Session::open(&self.settings, self.secrets, self.timeout, earlier).await;
            *self.session.borrow_mut() =
                renewed.map_err(|error| ApiError::new(ErrorKind::Unauthorized, format!("{error:#}")))?;
        }
        Ok(())
    }

    /// One try, for a response that is read as a stream.
    pub(super) async fn open(&self, call: &Call) -> Result<Response<Incoming>, ApiError> {
        let session = self.current_session().await?;
        let response = self.send(&session, call).await.map_err(|setback| setback.error)?;
        if !response.status().is_success() {
            return Err(ApiError::from_code(response.status().as_u16(), ""));
        }
        Ok(response)
    }

    /// Follows redirects, but never to another origin, which would get the credentials.
    async fn send(&self, session: &Session, call: &Call) -> Result<Response<Incoming>, Setback> {
        let mut url = format!("{}{}", self.server(), call.path);
        for _ in 0..MOST_REDIRECTS {
            let response = self.send_to(&url, session, call).await?;
            let code = response.status().as_u16();
            let keeps_method =
                matches!(code, 307 | 308) || matches!(code, 301..=303) && call.method == Method::GET;
            let location = response.headers().get(header::LOCATION).filter(|_| keeps_method);
            let Some(next) =
                location.and_then(|location| Url::parse(&url).ok()?.join(location.to_str().ok()?).ok())
            else {
                return Ok(response);
            };
            if next.origin() != self.settings.server.origin() {
                let origin = next.origin().ascii_serialization();
                return Err(self.misled(code, &format!("to {origin}, which is not sent the credentials. If that is the API server, connect to it")));
            }
            url = next.into();
        }
        Err(self.misled(307, "again and again"))
    }

    fn misled(&self, code: u16, how: &str) -> Setback {
        let error =
            ApiError::new(ErrorKind::BadGateway(Some(code)), format!("{} redirects {how}", self.server()));
        Setback { error, is_transient: false, retry_after: None }
    }

    async fn send_to(
        &self,
        url: &str,
        session: &Session,
        call: &Call,
    ) -> Result<Response<Incoming>, Setback> {
        let mut request = http::Request::builder().method(&call.method).uri(url);
        request.headers_mut().into_iter().for_each(|headers| headers.extend(self.settings.headers.clone()));
        request = request.header(header::ACCEPT, call.accept).header(header::CONTENT_TYPE, call.content_type);
        if self.settings.wants_compression && !call.path.contains("watch=true") {
            request = request.header(header::ACCEPT_ENCODING, "gzip");
        }
        if let Some(authorization) = &session.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let request = request.body(call.body.clone().into()).map_err(|error| Setback {
            error: ApiError::new(ErrorKind::BadRequest, format!("the request cannot be formed: {error}")),
            is_transient: false,
            retry_after: None,
        })?;
        let response =
            session.client.send(request).await.map_err(|error| self.broken(&error, !error.is_connect()))?;
        self.has_answered.set(true);
        Ok(response)
    }

    fn broken(&self, error: &(dyn std::error::Error + 'static), was_sent: bool) -> Setback {
        let (server, cause) = (self.server(), net::root_cause(error));
        let is_transient = !cause.contains("certificate");
        let error = match was_sent {
            true => ApiError {
                write: WriteState::AnswerLost,
                ..ApiError::new(
                    ErrorKind::ConnectionLost,
                    format!("the connection to {server} broke: {cause}"),
                )
            },
            false => ApiError::new(ErrorKind::Unreachable, format!("cannot connect to {server}: {cause}")),
        };
        Setback { error, is_transient, retry_after: None }
    }

    async fn try_once(&self, session: &Session, call: &Call) -> Result<Reply, Setback> {
        let response = self.send(session, call).await?;
        let (status, headers) = (response.status(), response.headers());
        let code = status.as_u16();
        let warnings = headers.get_all(header::WARNING).iter().filter_map(warning_text).collect();
        let retry_after =
            headers.get(header::RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse::<u32>().ok());
        let is_cached = headers.get("x-cache").is_some_and(|value| value == "HIT");
        self.is_behind_a_cache.set(self.is_behind_a_cache.get() || is_cached);
        let bytes = net::body(response).await.map_err(|error| self.broken(&*error, true))?;
        let body = crate::json::parse(&bytes).ok().filter(Value::is_object);
        let mut error = match body {
            Some(body) if status.is_success() => {
                return Ok(Reply { code, body, warnings, is_cached });
            }
            Some(body) if body.kind() == "Status" => ApiError::from_status(code, &body),
            _ if bytes.starts_with(b"404 page not found") => {
                ApiError::from_code(404, "the API is not served")
            }
            // The API server's own answer when it sheds load is plain text.
            _ if code == 429 => {
                let message = format!(
                    "{} is throttling requests (429 Too Many Requests). Try later, or raise request_timeout",
                    self.server()
                );
                ApiError::from_code(code, &message)
            }
            // Its text is left out: an error page may echo the request.
            _ => {
                let message = format!(
                    "{} answered {status} with something other than Kubernetes' JSON. \
                     Is a proxy or load balancer in the way?",
                    self.server()
                );
                let write = if code >= 500 || code == 408 || status.is_success() {
                    WriteState::AnswerLost
                } else {
                    WriteState::NotStored
                };
                ApiError { write, ..ApiError::new(ErrorKind::BadGateway(Some(code)), message) }
            }
        };
        // It is not about an object, so its whole kind is gone.
        if error.is_not_found() && error.is_about("") {
            self.catalog.distrust_memory();
        }
        if code == 401 {
            error.message = format!("{} refused the credentials (401 Unauthorized)", self.server());
        }
        let is_own_fault = code == 500 && !error.message.contains("webhook");
        let is_storage = ["etcdserver:", "rpc error:"].iter().any(|words| error.message.contains(words));
        // Any other 500 is the answer to a bad field or from a webhook, and would come again.
        if code == 504 || is_own_fault && (is_storage || error.has_reason("ServerTimeout")) {
            error.write = WriteState::InFlight;
        }
        let is_transient = matches!(code, 429 | 502 | 503)
            || error.is_from_starting_server()
            || error.write > WriteState::NotStored && !status.is_success();
        // Something in front of the API server may say this after the write went through.
        if error.write == WriteState::NotStored
            && (code == 503 || is_own_fault && error.has_reason("InternalError"))
        {
            error.write = WriteState::AnswerLost;
        }
        Err(Setback {
            error,
            is_transient,
            retry_after: retry_after.map(|seconds| Duration::from_secs(seconds.into())),
        })
    }
}

/// The text of `299 - "text"`.
fn warning_text(header: &HeaderValue) -> Option<String> {
    let header = String::from_utf8_lossy(header.as_bytes());
    let quoted = header.strip_prefix("299 ")?.split_once('"')?.1.strip_suffix('"')?;
    Some(quoted.replace("\\\"", "\"").replace("\\\\", "\\"))
}
