//! The task's options that execution needs. A field without a comment is the module's option of that name.

use serde::{Deserialize, Serialize};

use crate::engine::plan::WriteOptions;
use crate::engine::plan::removal::deletion_checks::DeletionPolicy;
use crate::engine::wait;

pub struct Options {
    /// The task has `state: absent`.
    pub is_removal: bool,
    /// The documents come from a stored revision.
    pub is_going_back: bool,
    pub prune: bool,
    pub rollback: bool,
    pub continue_on_error: bool,
    pub history_limit: usize,
    pub concurrency: usize,
    pub kind_timeout: u64,
    pub wait_at: WaitAt,
    pub waiting: wait::Options,
    pub writing: WriteOptions,
    pub deletion: DeletionPolicy,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitAt {
    Each,
    End,
}
