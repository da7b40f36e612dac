//! The task's options that planning needs. A field without a comment is the module's option of that name.

use base::masking::Secrets;
use cluster::Validation;
use cluster::object::{Live, Object, selector};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::field_manager::manager::Naming;
use super::removal::deletion_checks::DeletionPolicy;
use crate::engine::frontend::{Application, Pass};
use crate::engine::manifest::rules;
use crate::engine::state::State;

pub struct Options {
    pub state: State,
    pub namespace: Option<String>,
    pub label_selectors: Vec<String>,
    pub delete_all: bool,
    /// The task has no manifest, and selects its objects with options such as `kind` and `name`.
    pub is_kind_only: bool,
    /// The task names its objects in its options, and has no files.
    pub names_its_objects: bool,
    /// A document of another namespace than `namespace` is refused.
    pub is_namespace_enforced: bool,
    /// The files that look like manifests or templates, and were not read.
    pub unread: Vec<String>,
    /// The values from the Vault, whatever `show_secrets` says.
    pub vaulted: Secrets,
    pub append_hash: bool,
    pub restart_on_config: bool,
    pub rules: Vec<rules::RuleEntry>,
    pub kind_timeout: u64,
    pub create_namespace: bool,
    pub apply_set: Option<String>,
    /// The documents come from a stored revision.
    pub is_going_back: bool,
    /// It is set if the task is an application of the role `manifests`.
    pub application: Option<Application>,
    /// In check mode: the CRDs that earlier tasks would have created, for kinds that this task uses.
    pub earlier_crds: Vec<Value>,
    /// Earlier tasks of a plan would have changed objects by now, which this one may then have to change too.
    pub follows_other_tasks: bool,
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
    /// The task has an approval, by the option `approve` or by a plan.
    pub is_approved: bool,
    pub check_mode: bool,
    pub diff: bool,
    /// The current pass, if the task runs in a loop or on several hosts. `None` if it runs only once.
    pub pass: Option<Pass>,
    pub naming: Naming,
    pub writing: WriteOptions,
    pub deletion: DeletionPolicy,
}

impl Options {
    /// Whether another application of the role declares this object.
    pub fn is_claimed(&self, live: &Live) -> bool {
        self.application.as_ref().is_some_and(|call| call.claimed.contains(live.object.uid()))
    }

    /// Whether an object has the labels that `label_selectors` ask for.
    pub fn selects(&self, object: &Value) -> bool {
        selector::parse(&self.label_selectors).is_ok_and(|selector| selector::matches(&selector, object))
    }
}

/// How objects are written.
#[derive(Clone)]
pub struct WriteOptions {
    pub method: Method,
    pub merge_type: Vec<MergeType>,
    pub validation: Validation,
    pub force_conflicts: bool,
    /// Whether earlier field managers lose their share of the fields that we declare. This is off if the user names the
    /// field manager, who then gets a plain server-side apply.
    pub takes_over_fields: bool,
    /// Whether every update is conditional on the observed `resourceVersion`, as `rollback` and `approve` require.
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
