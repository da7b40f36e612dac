//! The outcome of one attempt at a request: a reply, or an error that says whether a retry may help.

use std::time::Duration;

use http::{HeaderValue, Response, StatusCode, header};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use kube::client::Body;
use kube::core::Status;
use serde::Deserialize;
use serde_json::Value;

use super::error::{ApiError, ErrorKind, WriteState};
use crate::object::Object;
use crate::transport;
use crate::transport::{BodyError, SendError};

/// A successful answer of the API server.
pub struct Reply {
    pub code: u16,
    pub body: Value,
    pub warnings: Vec<String>,
    /// Whether an operator's proxy answered from its cache.
    pub is_cached: bool,
    /// The time by the server's clock.
    pub date: Option<Timestamp>,
}

#[derive(Debug, thiserror::Error)]
#[error("{error}")]
pub struct AttemptError {
    pub error: ApiError,
    /// Whether another attempt may succeed.
    pub is_transient: bool,
    pub retry_after: Option<Duration>,
}

impl AttemptError {
    pub fn permanent(error: ApiError) -> Self {
        Self { error, is_transient: false, retry_after: None }
    }

    pub fn no_response(server: &str, cause: &SendError) -> Self {
        let error = if cause.may_have_arrived {
            let message = format!("the connection to {server} broke: {cause}");
            ApiError { write: WriteState::AnswerLost, ..ApiError::new(ErrorKind::ConnectionLost, message) }
        } else {
            ApiError::new(ErrorKind::Unreachable, format!("cannot connect to {server}: {cause}"))
        };
        Self { error, is_transient: !cause.is_about_certificate(), retry_after: None }
    }

    pub fn timed_out(server: &str, timeout: Duration) -> Self {
        let message = format!("{server} did not answer within request_timeout ({} s)", timeout.as_secs());
        let error = ApiError { write: WriteState::InFlight, ..ApiError::new(ErrorKind::Timeout, message) };
        Self { error, is_transient: true, retry_after: None }
    }

    pub fn unreadable(server: &str, cause: BodyError) -> Self {
        match cause {
            BodyError::Broken(cause) => {
                Self::no_response(server, &SendError { may_have_arrived: true, cause })
            }
            BodyError::TooLarge => Self::permanent(ApiError {
                write: WriteState::AnswerLost,
                ..ApiError::new(ErrorKind::TooLarge, format!("{server} has answered, but {cause}"))
            }),
        }
    }
}

impl From<kube::Error> for AttemptError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Service(error) => match error.downcast::<Self>() {
                Ok(ours) => *ours,
                Err(other) => Self::permanent(ApiError::new(ErrorKind::ConnectionLost, other.to_string())),
            },
            // kube wraps a non-JSON error page in a `Status` whose reason is a sentence. We leave the page's text out,
            // because it may echo the request.
            kube::Error::Api(status) if status.reason.contains(' ') => Self::permanent(ApiError::new(
                ErrorKind::BadGateway(Some(status.code)),
                format!("the answer was {}, with something other than Kubernetes' JSON", status.code),
            )),
            kube::Error::Api(status) => Self::permanent(ApiError::from_status(status.code, &status)),
            kube::Error::BuildRequest(error) => Self::permanent(error.into()),
            other => Self::permanent(ApiError::new(ErrorKind::BadGateway(None), other.to_string())),
        }
    }
}

/// Reads a whole response.
pub async fn read(server: &str, response: Response<Body>) -> Result<Reply, AttemptError> {
    let status = response.status();
    let headers = response.headers();
    let warnings = headers.get_all(header::WARNING).iter().filter_map(warning_text).collect();
    let retry_after = headers.get(header::RETRY_AFTER).and_then(seconds);
    let is_cached = headers.get("x-cache").is_some_and(|value| value == "HIT");
    let date = headers.get(header::DATE).and_then(|value| DateTimeParser::new().parse_timestamp(value).ok());
    let bytes =
        transport::read_body(response).await.map_err(|cause| AttemptError::unreadable(server, cause))?;
    match base::json::parse(&bytes).ok().filter(Value::is_object) {
        Some(body) if status.is_success() => {
            Ok(Reply { code: status.as_u16(), body, warnings, is_cached, date })
        }
        body => {
            let error = refusal(server, status, body, &bytes);
            Err(AttemptError { retry_after, ..classified(error, status) })
        }
    }
}

fn refusal(server: &str, status: StatusCode, json: Option<Value>, bytes: &[u8]) -> ApiError {
    let code = status.as_u16();
    let own = json.filter(|body| body.kind() == "Status").and_then(|body| Status::deserialize(body).ok());
    let mut error = match own {
        Some(own) => ApiError::from_status(code, &own),
        None if bytes.starts_with(b"404 page not found") => ApiError::from_code(404, "the API is not served"),
        // When the API server sheds load, it answers in plain text.
        None if code == 429 => {
            let advice = "Try later, or raise request_timeout";
            ApiError::from_code(
                code,
                &format!("{server} is throttling requests (429 Too Many Requests). {advice}"),
            )
        }
        // The text is left out, because an error page may echo the request.
        None => {
            let message = format!(
                "{server} answered {status} with something other than Kubernetes' JSON. \
                 Is a proxy or load balancer in the way?"
            );
            let may_be_stored = code >= 500 || code == 408 || status.is_success();
            let write = if may_be_stored { WriteState::AnswerLost } else { WriteState::NotStored };
            ApiError { write, ..ApiError::new(ErrorKind::BadGateway(Some(code)), message) }
        }
    };
    if code == 401 {
        error.message = format!("{server} refused the credentials (401 Unauthorized)");
    }
    error
}

/// Decides whether an error is transient, and whether a write may have been stored in spite of it.
fn classified(mut error: ApiError, status: StatusCode) -> AttemptError {
    let code = status.as_u16();
    let is_servers_fault = code == 500 && !error.message.contains("webhook");
    let is_from_etcd = ["etcdserver:", "rpc error:"].iter().any(|words| error.message.contains(words));
    // After a timeout or an etcd error, the write may still complete. Any other 500 is caused by a bad field or a
    // webhook, and a retry would get it again.
    if code == 504 || is_servers_fault && (is_from_etcd || error.has_reason("ServerTimeout")) {
        error.write = WriteState::InFlight;
    }
    let is_transient = matches!(code, 429 | 502 | 503)
        || error.is_from_starting_server()
        || error.may_be_stored() && !status.is_success();
    // A proxy in front of the API server may give these answers after the write has been stored.
    if !error.may_be_stored() && (code == 503 || is_servers_fault && error.has_reason("InternalError")) {
        error.write = WriteState::AnswerLost;
    }
    AttemptError { error, is_transient, retry_after: None }
}

fn seconds(header: &HeaderValue) -> Option<Duration> {
    let seconds: u32 = header.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds.into()))
}

/// Extracts the text from a `Warning` header, which has the form `299 - "text"`.
fn warning_text(header: &HeaderValue) -> Option<String> {
    let header = String::from_utf8_lossy(header.as_bytes());
    let quoted = header.strip_prefix("299 ")?.split_once('"')?.1.strip_suffix('"')?;
    Some(quoted.replace("\\\"", "\"").replace("\\\\", "\\"))
}
