//! A failed request, and the server's complaint put into a sentence.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::manifest::Object;

/// What became of a write that did not succeed.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Fate {
    NotDone,
    /// The exchange is over, but its answer was lost. Reading the object settles it.
    Unheard,
    /// The server may be working on it still.
    InFlight,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, if there was an answer.
    pub code: Option<u16>,
    pub reason: String,
    /// May quote Secret values, until it has passed through `report`.
    pub message: String,
    /// Each field that was complained of, with the complaint.
    pub causes: Vec<(String, String)>,
    pub fate: Fate,
}

impl ApiError {
    pub fn local(reason: &str, message: impl Into<String>) -> Self {
        Self {
            code: None,
            reason: reason.into(),
            message: message.into(),
            causes: Vec::new(),
            fate: Fate::NotDone,
        }
    }

    pub fn from_status(code: u16, status: &Value) -> Self {
        let message = status.text("/message");
        let mut causes = schema_causes(message);
        if causes.is_empty() && matches!(code, 409 | 422) {
            let listed =
                status.items("/details/causes").iter().filter(|cause| !cause.text("/message").is_empty());
            causes = listed
                .map(|cause| {
                    (cause.text("/field").trim_start_matches('.').into(), shortened(cause.text("/message")))
                })
                .collect();
        }
        let spell = |(field, complaint): &(String, String)| match field.as_str() {
            "" | "<nil>" => complaint.clone(),
            _ => format!("{field}: {complaint}"),
        };
        let message = if causes.is_empty() {
            shortened(message)
        } else {
            causes.iter().map(spell).collect::<Vec<_>>().join("; ")
        };
        let reason = match status.text("/reason") {
            // The server calls a field that breaks the schema its own internal error.
            "" if code == 500 && !causes.is_empty() => "Invalid",
            "" => http::StatusCode::from_u16(code)
                .ok()
                .and_then(|code| code.canonical_reason())
                .unwrap_or_default(),
            reason => reason,
        };
        Self { code: Some(code), reason: reason.replace(' ', ""), message, causes, fate: Fate::NotDone }
    }

    pub fn is(&self, code: u16) -> bool {
        self.code == Some(code)
    }

    /// Whether the API server, and not something in front of it, says that there is no such thing.
    pub fn is_not_found(&self) -> bool {
        self.is(404) && self.reason == "NotFound"
    }

    /// Whether the user lacks a right, as opposed to an admission rule saying no.
    pub fn lacks_right(&self, verb: &str) -> bool {
        self.is(403) && self.message.contains(&format!("cannot {verb} resource"))
    }

    /// Whether the request never got the API server's judgement.
    pub fn is_outage(&self) -> bool {
        matches!(self.reason.as_str(), "Timeout" | "Unreachable" | "ConnectionLost" | "BadGateway")
            || self.is(429)
            || self.is(503)
    }

    /// For a moment after its start, the server refuses what it has not read in yet.
    pub fn is_from_starting_server(&self) -> bool {
        self.is(500) && self.message.contains("failed to allocate a serviceIP")
            || self.is(403) && self.message.contains("not yet ready to handle request")
    }

    pub fn lacks_namespace(&self) -> bool {
        self.is_not_found() && self.message.starts_with("namespaces \"")
    }

    /// Whether another schema or set of versions might have led to another answer.
    pub fn breaks_schema(&self) -> bool {
        self.fate == Fate::NotDone
            && (!self.causes.is_empty() && !self.is(409) || self.is(422) || self.is(404))
    }

    pub fn has_unknown_field(&self) -> bool {
        self.causes.iter().any(|(_, complaint)| complaint == UNKNOWN_FIELD)
    }
}

const UNKNOWN_FIELD: &str = "unknown field; check its spelling and indentation";
const MUST_BE_STRING: &str = "must be a string; put the value in quotes";

static WRONG_TYPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"cannot unmarshal .* into Go struct field \w*\.(?<field>\S+) of type (?<type>\S+)$")
        .expect("a valid pattern")
});

/// Complaints that the server gives only as prose: those of server-side apply and of decoding.
fn schema_causes(message: &str) -> Vec<(String, String)> {
    if let Some((_, list)) = message.rsplit_once("strict decoding error: ") {
        let fields = list.split("unknown field \"").skip(1).filter_map(|rest| rest.split_once('"'));
        return fields.map(|(field, _)| (field.into(), UNKNOWN_FIELD.into())).collect();
    }
    // The server does not say which field of a patch it means.
    if message.contains("cannot convert ") && message.ends_with(" to string") {
        return vec![(String::new(), format!("a value that is a number or boolean {MUST_BE_STRING}"))];
    }
    if let Some(found) = WRONG_TYPE.captures(message) {
        let complaint = if &found["type"] == "string" { MUST_BE_STRING } else { "has the wrong type" };
        return vec![(found["field"].into(), complaint.into())];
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
            (_, "field not declared in schema") => UNKNOWN_FIELD.into(),
            (Some(("expected string", _)), _) => MUST_BE_STRING.into(),
            // What it got is a Go dump of the value.
            (Some((expected, _)), _) => format!("has the wrong type: {expected}"),
            _ if complaint.starts_with("duplicate entries") => {
                format!("{complaint}. Remove the repeated entry, or set apply: false to patch instead")
            }
            _ => complaint.into(),
        };
        Some((field.to_owned(), complaint))
    };
    list.lines().filter_map(cause).collect()
}

/// Drops a dump of a whole structure from a complaint.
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
    use serde_json::json;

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
        let error = ApiError::from_status(500, &json!({"message": message}));
        assert_eq!(
            error.causes.iter().map(|(field, _)| field.as_str()).collect::<Vec<_>>(),
            ["spce", "stringData.pin"]
        );
        assert!(error.has_unknown_field() && !error.message.contains("1234"));
    }
}
