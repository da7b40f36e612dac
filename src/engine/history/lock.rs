//! A set's lock, which is an annotation on its parent.
//!
//! The holder keeps changing it. Whoever has watched it stay the same for [`EXPIRY`] may take it, and a holder that
//! has not renewed it within [`VALIDITY`] sends nothing until it has. Each measures only durations, on its own clock.

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub const RENEWAL: Duration = Duration::from_secs(3);
pub const VALIDITY: Duration = Duration::from_secs(10);
/// The margin over [`VALIDITY`] is for the holder's last request to arrive.
pub const EXPIRY: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lock {
    /// Random text that identifies the run.
    pub holder: String,
    pub renewals: u64,
    pub since: String,
    pub user: Option<String>,
    pub host: Option<String>,
    /// The run has the option `rollback`, so what it has written may not last.
    pub may_roll_back: bool,
}

impl Lock {
    /// A damaged annotation is a lock that nobody renews.
    pub fn parse(text: &str) -> Self {
        serde_json::from_str(text).unwrap_or_default()
    }

    /// Names the run for a message.
    pub fn describe(&self) -> String {
        let mut text = format!("the run of {}", self.user.as_deref().unwrap_or("an unknown user"));
        if let Some(host) = &self.host {
            text += &format!(" for the host {host}");
        }
        if !self.since.is_empty() {
            text += &format!(" that began at {}", self.since);
        }
        text.replace(char::is_control, " ")
    }
}
