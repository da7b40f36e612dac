//! What planning needs to know of a task. A field without a comment is the module's option of that name.

use cluster::Validation;
use serde::{Deserialize, Serialize};

use super::field_manager::manager::Naming;
use super::removal::deletion_checks::DeletionPolicy;
use crate::engine::frontend::Pass;
use crate::engine::manifest::rules;
use crate::engine::state::State;

pub struct Options {
    pub state: State,
    pub namespace: Option<String>,
    pub label_selectors: Vec<String>,
    pub delete_all: bool,
    /// The task has no manifest, and names its objects with `kind` and its like.
    pub is_kind_only: bool,
    pub append_hash: bool,
    pub restart_on_config: bool,
    pub rules: Vec<rules::RuleEntry>,
    pub kind_timeout: u64,
    pub apply_set: Option<String>,
    /// The role `manifests` has chosen the set's name, so a clash over it is not the user's to solve.
    pub is_set_named_by_role: bool,
    pub prune: bool,
    /// The option `chart.take_over`.
    pub take_over: bool,
    pub recreate: bool,
    pub drift: OnDrift,
    pub preflight: bool,
    pub continue_on_error: bool,
    pub wait: bool,
    /// The option `concurrency` is above 1.
    pub is_concurrent: bool,
    /// The option `approve` is set.
    pub is_approved: bool,
    pub check_mode: bool,
    pub diff: bool,
    /// `None` if the task runs only once.
    pub pass: Option<Pass>,
    pub naming: Naming,
    pub writing: WriteOptions,
    pub deletion: DeletionPolicy,
}

/// How objects are written.
#[derive(Clone)]
pub struct WriteOptions {
    pub method: Method,
    pub merge_type: Vec<MergeType>,
    pub validation: Validation,
    pub force_conflicts: bool,
    /// Earlier managers lose the fields that we declare. A user who names the field manager gets a plain apply.
    pub takes_over_fields: bool,
    /// Every update holds only for the version that was observed, as a rollback or an approval requires.
    pub needs_same_version: bool,
}

/// How an object that exists is brought up to date.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Apply,
    Patch,
    Replace,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MergeType {
    Merge,
    StrategicMerge,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnDrift {
    Report,
    Remove,
    Ignore,
}
