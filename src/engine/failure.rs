//! Why a resource, or the whole task, failed.

use cluster::ApiError;

/// What kind of failure it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Code {
    /// An API request failed, and its error needs no further explanation.
    Api,
    /// The documents and options do not make sense together.
    Invalid,
    UnknownKind,
    /// An aggregated API does not answer.
    ServiceUnavailable,
    /// An immutable field would change, so the object would have to be recreated.
    Immutable,
    /// The deletion checks refused to delete the object.
    DeletionRefused,
    /// The preflight found that the user lacks a permission, before any request needed it.
    Forbidden,
    /// The plan is not the one that the option `approve` names.
    NotApproved,
    /// A CRD was accepted, but its kind is not served.
    NotServed,
    /// Another run has the lock of the set.
    Locked,
    /// Another run has changed the release of a chart since this one read it.
    Overtaken,
    Timeout,
    /// The object's own status shows that it has failed.
    Failed,
    /// The object vanished.
    NotFound,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub code: Code,
    /// The message may quote Secret values until `report` has masked it.
    pub message: String,
    pub fields: Vec<String>,
    /// The error of the API request that failed, if there was one.
    pub api: Option<Box<ApiError>>,
}

impl Failure {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), fields: Vec::new(), api: None }
    }

    /// A failure that keeps the request's error, but has our own code and message.
    pub fn explaining(error: ApiError, code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), ..error.into() }
    }

    /// Prefixes the message with what was being done.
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
            (Code::Locked | Code::Overtaken, None) => "Locked",
            (Code::Timeout, None) => "Timeout",
            (Code::Failed, None) => "Failed",
            (Code::NotFound, None) => "NotFound",
        }
    }
}

/// An untyped error is treated as a problem with the task's input.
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
