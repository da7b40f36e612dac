//! The error of a failed request, and the code that turns the API server's message into a readable one.

use std::sync::LazyLock;

use kube::core::Status;
use regex::Regex;

/// What is known about a write that failed. The variants are ordered from the most certain to the least.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum WriteState {
    NotStored,
    /// The request is over, but its answer was lost. Reading the object shows whether the write was stored.
    AnswerLost,
    /// The server may still be working on the write.
    InFlight,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ErrorKind {
    /// A `Status` from the API server itself. `resource` is the plural name of the resource that the error is about,
    /// which may differ from the one in the request.
    Status {
        code: u16,
        reason: String,
        resource: String,
    },
    /// An answer that is not valid for the Kubernetes API, such as a proxy's error page, with its HTTP status if known.
    BadGateway(Option<u16>),
    Timeout,
    Unreachable,
    ConnectionLost,
    /// The answer exceeds our size limit.
    TooLarge,
    /// The credentials could not be renewed.
    Unauthorized,
    /// The request could not be formed.
    BadRequest,
}

/// The server's complaint about one field.
#[derive(Clone, Debug)]
pub struct FieldCause {
    pub field: String,
    pub complaint: String,
    is_unknown_field: bool,
}

impl FieldCause {
    fn new(field: &str, complaint: impl Into<String>) -> Self {
        Self { field: field.into(), complaint: complaint.into(), is_unknown_field: false }
    }

    fn unknown_field(field: &str) -> Self {
        Self {
            is_unknown_field: true,
            ..Self::new(
                field,
                "unknown field; check its spelling and indentation, or set validate: {fail_on_error: false}",
            )
        }
    }
}

fn advice_on_ownership(status: &Status) -> &'static str {
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    if causes.any(|cause| cause.reason == "FieldManagerConflict") {
        ". Another field manager owns that. Set server_side_apply.force_conflicts to take it, or use the rule leave"
    } else {
        ""
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub kind: ErrorKind,
    /// The message may quote Secret values, so it must be masked before it is shown.
    pub message: String,
    pub causes: Vec<FieldCause>,
    pub write: WriteState,
}

impl ApiError {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), causes: Vec::new(), write: WriteState::NotStored }
    }

    pub(crate) fn malformed(cause: impl std::fmt::Display) -> Self {
        Self::new(ErrorKind::BadRequest, format!("the request cannot be formed: {cause}"))
    }

    /// Builds the error for an answer that has no `Status` body.
    pub fn from_code(code: u16, message: &str) -> Self {
        Self::from_status(code, &Status::failure(message, ""))
    }

    pub fn from_status(code: u16, status: &Status) -> Self {
        let message = &status.message;
        let mut causes = schema_causes(message);
        if causes.is_empty() && matches!(code, 409 | 422 | 429) {
            let listed = status.details.iter().flat_map(|details| &details.causes);
            for cause in listed.filter(|cause| !cause.message.is_empty()) {
                causes.push(FieldCause::new(cause.field.trim_start_matches('.'), shortened(&cause.message)));
            }
        }
        let spell = |FieldCause { field, complaint, .. }: &FieldCause| match field.as_str() {
            "" | "<nil>" => complaint.clone(),
            _ => format!("{field}: {complaint}"),
        };
        let message = if causes.is_empty() {
            shortened(message)
        } else {
            causes.iter().map(spell).collect::<Vec<_>>().join("; ") + advice_on_ownership(status)
        };
        let reason = match status.reason.as_str() {
            // The server reports a field that breaks the schema as a 500 without a reason.
            "" if code == 500 && !causes.is_empty() => "Invalid",
            "" => http::StatusCode::from_u16(code)
                .ok()
                .and_then(|code| code.canonical_reason())
                .unwrap_or_default(),
            reason => reason,
        };
        let reason = reason.replace(' ', "");
        let resource = status.details.as_ref().map(|details| details.kind.clone()).unwrap_or_default();
        Self { causes, ..Self::new(ErrorKind::Status { code, reason, resource }, message) }
    }

    /// The HTTP status, if there was an answer.
    pub fn code(&self) -> Option<u16> {
        match self.kind {
            ErrorKind::Status { code, .. } => Some(code),
            ErrorKind::BadGateway(code) => code,
            _ => None,
        }
    }

    /// The reason in the form that a module's result reports, such as `NotFound` or `Timeout`.
    pub fn reason(&self) -> &str {
        match &self.kind {
            ErrorKind::Status { reason, .. } => reason,
            ErrorKind::BadGateway(_) => "BadGateway",
            ErrorKind::Timeout => "Timeout",
            ErrorKind::Unreachable => "Unreachable",
            ErrorKind::ConnectionLost => "ConnectionLost",
            ErrorKind::TooLarge => "ResponseTooLarge",
            ErrorKind::Unauthorized => "Unauthorized",
            ErrorKind::BadRequest => "BadRequest",
        }
    }

    /// Whether the request has not got as far as Kubernetes' own checks, or the credentials are refused.
    pub fn is_about_the_connection(&self) -> bool {
        use ErrorKind::*;
        self.is(401)
            || matches!(self.kind, BadGateway(_) | Timeout | Unreachable | ConnectionLost | Unauthorized)
    }

    pub fn is(&self, code: u16) -> bool {
        self.code() == Some(code)
    }

    /// Whether the API server, and not something in front of it, gives this reason.
    pub fn has_reason(&self, wanted: &str) -> bool {
        matches!(&self.kind, ErrorKind::Status { reason, .. } if reason == wanted)
    }

    pub fn is_about(&self, plural: &str) -> bool {
        matches!(&self.kind, ErrorKind::Status { resource, .. } if resource == plural)
    }

    pub fn is_not_found(&self) -> bool {
        self.is(404) && self.has_reason("NotFound")
    }

    /// Whether the request is malformed, according to our own check or to the server.
    pub fn is_bad_request(&self) -> bool {
        self.is(400) || self.kind == ErrorKind::BadRequest
    }

    pub fn may_be_stored(&self) -> bool {
        self.write > WriteState::NotStored
    }

    /// The fields that the server complained about.
    pub fn fields(&self) -> Vec<&str> {
        self.causes.iter().map(|cause| cause.field.as_str()).collect()
    }

    /// Whether the user lacks the RBAC permission for `verb`, as opposed to an admission rule denying the request.
    pub fn lacks_right(&self, verb: &str) -> bool {
        self.is(403) && self.message.contains(&format!("cannot {verb} resource"))
    }

    /// Whether the API server was unreachable, overloaded or too slow, and so neither accepted nor refused the request.
    pub fn is_outage(&self) -> bool {
        match self.kind {
            ErrorKind::Status { code, .. } => matches!(code, 429 | 503 | 504),
            ErrorKind::TooLarge | ErrorKind::Unauthorized | ErrorKind::BadRequest => false,
            _ => true,
        }
    }

    /// Whether the server has only just started. For a moment it refuses requests that need data it has not loaded yet.
    pub fn is_from_starting_server(&self) -> bool {
        self.is(500) && self.message.contains("failed to allocate a serviceIP")
            || self.is(403) && self.message.contains("not yet ready to handle request")
    }

    pub fn lacks_namespace(&self) -> bool {
        self.is_not_found() && self.is_about("namespaces")
    }

    /// Whether the request might have succeeded with a different schema or different served versions of its kind.
    pub fn breaks_schema(&self) -> bool {
        !self.may_be_stored() && (!self.causes.is_empty() && !self.is(409) || self.is(422) || self.is(404))
    }

    pub fn unknown_fields(&self) -> impl Iterator<Item = &str> {
        self.causes.iter().filter(|cause| cause.is_unknown_field).map(|cause| cause.field.as_str())
    }

    pub fn has_unknown_field(&self) -> bool {
        self.unknown_fields().next().is_some()
    }
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        match error {
            kube::core::request::Error::Validation(problem) => Self::malformed(problem),
            other => Self::malformed(other),
        }
    }
}

const MUST_BE_STRING: &str = "must be a string; put the value in quotes";

static WRONG_TYPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"cannot unmarshal .* into Go struct field \w*\.(?<field>\S+) of type (?<type>\S+)$")
        .expect("a valid pattern")
});

/// Parses the field errors that the server gives only as message text: those from server-side apply and from decoding.
fn schema_causes(message: &str) -> Vec<FieldCause> {
    if let Some((_, list)) = message.rsplit_once("strict decoding error: ") {
        let fields = list.split("unknown field \"").skip(1).filter_map(|rest| rest.split_once('"'));
        return fields.map(|(field, _)| FieldCause::unknown_field(field)).collect();
    }
    // The server does not say which field of a patch it means.
    if message.contains("cannot convert ") && message.ends_with(" to string")
        || message.ends_with("unrecognized type: string")
    {
        return vec![FieldCause::new("", format!("a value that is a number or boolean {MUST_BE_STRING}"))];
    }
    if let Some(found) = WRONG_TYPE.captures(message) {
        let complaint = if &found["type"] == "string" { MUST_BE_STRING } else { "has the wrong type" };
        return vec![FieldCause::new(&found["field"], complaint)];
    }
    let Some((_, list)) = message
        .split_once("failed to create typed patch object")
        .and_then(|(_, rest)| rest.split_once("): "))
    else {
        return Vec::new();
    };
    let cause = |line: &str| {
        let (field, complaint) = line.trim().strip_prefix('.')?.split_once(": ")?;
        let complaint = match (complaint.split_once(", got "), complaint) {
            (_, "field not declared in schema") => return Some(FieldCause::unknown_field(field)),
            (Some(("expected string", _)), _) => MUST_BE_STRING.into(),
            // The part after "got" is a Go dump of the value, so leave it out.
            (Some((expected, _)), _) => format!("has the wrong type: {expected}"),
            _ if complaint.starts_with("duplicate entries") => {
                format!("{complaint}. Remove the repeated entry")
            }
            _ => complaint.into(),
        };
        Some(FieldCause::new(field, complaint))
    };
    list.lines().filter_map(cause).collect()
}

/// Shortens a message from the server: removes the dump of a whole structure after "Invalid value:", or keeps only the
/// first line of any other message.
fn shortened(message: &str) -> String {
    static DUMP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s)Invalid value: (?:"?(?:\{|\[|map\[)|[\w.*\[\] ]+[{(]).*[}\])]"?: "#)
            .expect("a valid pattern")
    });
    if !message.contains("Invalid value: ") {
        return message.lines().next().unwrap_or_default().to_owned();
    }
    DUMP.replace(message, "").replace('\n', " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dumps_are_dropped_and_short_values_stay() {
        assert_eq!(
            shortened(r#"Invalid value: {"matchLabels":{"a":"b"}}: field is immutable"#),
            "field is immutable"
        );
        assert_eq!(
            shortened(r#"Invalid value: v1.LabelSelector{A:map[string]string{"a":"b"}}: field is immutable"#),
            "field is immutable"
        );
        assert_eq!(shortened("Invalid value: -1: must be positive"), "Invalid value: -1: must be positive");
    }

    #[test]
    fn apply_errors_name_their_fields() {
        let message = "failed to create typed patch object (n/a; /v1, Kind=Secret): errors:\n  .spce: field not declared \
            in schema\n  .stringData.pin: expected string, got &value.valueUnstructured{Value:1234}";
        let error = ApiError::from_code(500, message);
        assert_eq!(error.fields(), ["spce", "stringData.pin"]);
        assert!(error.has_unknown_field() && !error.message.contains("1234"));
    }
}
