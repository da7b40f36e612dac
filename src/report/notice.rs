//! What the reporter sends to a front door.

use serde::Serialize;
use serde_json::Value;

#[derive(Serialize)]
#[serde(tag = "tell", rename_all = "snake_case")]
pub enum Notice {
    /// The entry of `resources` at `index`, as it stands. Should the binary die, these are the result.
    Resource { index: usize, resource: Value },
    /// A line of progress. `topic` is an action, `waiting`, or `diff` for the diff of a failed task.
    Line { topic: &'static str, text: String },
}

/// One entry of the result's `diff`, in the form that Ansible prints.
#[derive(Serialize, serde::Deserialize)]
pub struct Diff {
    pub before_header: String,
    pub after_header: String,
    pub before: String,
    pub after: String,
}

impl Diff {
    pub fn unified(&self) -> String {
        let headers = (format!("before: {}", self.before_header), format!("after: {}", self.after_header));
        similar::TextDiff::from_lines(&self.before, &self.after)
            .unified_diff()
            .header(&headers.0, &headers.1)
            .to_string()
    }
}
