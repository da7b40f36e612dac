//! The keys that the results of all modules have in common.

use base::masking::Secrets;
use serde::Serialize;

use super::message::sentence;
use crate::engine::failure::Failure;

/// The result of a module. `Output` holds the keys that are specific to that module.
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
    pub fn success(changed: bool, output: Output) -> Self {
        Self { changed, output, ..Self::default() }
    }

    pub fn map<Other>(self, convert: impl FnOnce(Output) -> Other) -> ModuleResult<Other> {
        let Self { changed, failed, msg, refusal, warnings, output } = self;
        ModuleResult { changed, failed, msg, refusal, warnings, output: convert(output) }
    }

    pub fn failure(failure: &Failure, secrets: &Secrets) -> Self {
        let msg = Some(sentence(&secrets.scrub(&failure.message)));
        Self { failed: true, msg, refusal: Refusal::of(failure), ..Self::default() }
    }
}

/// The HTTP status and reason of the task's first failure, if that was a refusal by the API server.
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
