//! What the result of every module has.

use base::masking::Secrets;
use serde::Serialize;

use super::message::sentence;
use crate::engine::failure::Failure;

/// `Output` holds the keys that are the module's own.
#[derive(Default, Serialize)]
pub struct ModuleResult<Output> {
    pub changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub msg: Option<String>,
    #[serde(flatten)]
    pub refusal: Option<Refusal>,
    pub warnings: Vec<String>,
    #[serde(flatten)]
    pub output: Output,
}

impl<Output: Default> ModuleResult<Output> {
    pub fn failure(failure: &Failure, secrets: &Secrets) -> Self {
        let msg = Some(sentence(&secrets.scrub(&failure.message)));
        Self { failed: true, msg, refusal: Refusal::of(failure), ..Self::default() }
    }
}

/// The server's first refusal.
#[derive(Serialize)]
pub struct Refusal {
    pub status: u16,
    pub reason: String,
}

impl Refusal {
    pub fn of(failure: &Failure) -> Option<Self> {
        Some(Self { status: failure.http_status()?, reason: failure.reason().into() })
    }
}
