//! Why a resource, or the whole task, failed.

use cluster::ApiError;

/// What kind of failure it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Code {
    /// A request failed, and its error says it all.
    Api,
    /// The documents and options do not make sense together.
    Invalid,
    UnknownKind,
    /// An aggregated API does not answer.
    ServiceUnavailable,
    /// Only a new object could have these values.
    Immutable,
    /// The gate for deletions said no.
    DeletionRefused,
    /// The server says that the user lacks a right, before any request has needed it.
    Forbidden,
    /// It is not what `approve` stands for.
    NotApproved,
    /// A CRD was accepted, but its kind is not served.
    NotServed,
    Timeout,
    /// The object says itself that it has failed.
    Failed,
    /// The object vanished.
    NotFound,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub code: Code,
    /// May quote Secret values, until it has passed through `report`.
    pub message: String,
    pub fields: Vec<String>,
    /// The request behind it, if there was one.
    pub api: Option<Box<ApiError>>,
}

impl Failure {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), fields: Vec::new(), api: None }
    }

    /// A request's error, in words of ours.
    pub fn explaining(error: ApiError, code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), ..error.into() }
    }

    /// Puts what was being done before the message.
    pub fn during(self, what: &str) -> Self {
        Self { message: format!("{what}: {}", self.message), ..self }
    }

    pub fn http_status(&self) -> Option<u16> {
        self.api.as_ref()?.code()
    }

    pub fn is_api(&self, is_so: impl Fn(&ApiError) -> bool) -> bool {
        self.api.as_deref().is_some_and(is_so)
    }

    /// The value of `reason` in a result. Playbooks test for these words, so they must not change.
    pub fn reason(&self) -> &str {
        match (self.code, &self.api) {
            (Code::ServiceUnavailable, _) => "ServiceUnavailable",
            (_, Some(error)) => error.reason(),
            (Code::Api, None) => "Api",
            (Code::Invalid, None) => "Invalid",
            (Code::UnknownKind, None) => "UnknownKind",
            (Code::Immutable, None) => "Immutable",
            (Code::DeletionRefused, None) => "DeletionRefused",
            (Code::Forbidden, None) => "Forbidden",
            (Code::NotApproved, None) => "NotApproved",
            (Code::NotServed, None) => "NotServed",
            (Code::Timeout, None) => "Timeout",
            (Code::Failed, None) => "Failed",
            (Code::NotFound, None) => "NotFound",
        }
    }
}

/// Errors without a type of their own are about the task's input.
impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::new(Code::Invalid, format!("{error:#}"))
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        let mut fields: Vec<String> =
            error.fields().into_iter().filter(|field| !field.is_empty()).map(str::to_owned).collect();
        fields.dedup();
        Self { code: Code::Api, message: error.message.clone(), fields, api: Some(Box::new(error)) }
    }
}

/// What was being done with a resource when it failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Resolving,
    Reading,
    Preflight,
    Writing,
    WaitingUntilReady,
    WaitingUntilGone,
    WaitingUntilServed,
}
