//! The options of `k8s_template`, and the subset of them that each stage of the engine gets.
//!
//! Their meaning and defaults are declared in plugins/modules/k8s_template.py.

use anyhow::{Context, Result};
use base::masking::Secrets;
use cluster::{DeleteOptions, Validation};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::engine::execute::WaitAt;
use crate::engine::frontend::Placement;
use crate::engine::manifest::{images, rules};
use crate::engine::plan::field_manager::manager::Naming;
use crate::engine::plan::removal::deletion_checks::DeletionPolicy;
use crate::engine::plan::{MergeType, Method, OnDrift, WriteOptions};
use crate::engine::state::State;
use crate::engine::{execute, plan, report, source, wait};
use crate::modules::Invocation;

// This type does not derive `Debug`, since definitions and variables can hold passwords.
#[derive(Clone, Serialize, Deserialize)]
pub struct Arguments {
    #[serde(flatten)]
    pub source: source::Options,
    /// Variables for the templates. The frontend merges them over the task's own variables.
    pub template_vars: Option<Value>,
    pub namespace: Option<String>,
    pub state: State,
    pub dest: Option<String>,
    pub mode: Option<Value>,
    pub hidden_fields: Vec<String>,
    #[serde(flatten)]
    pub images: images::Policy,
    pub append_hash: bool,
    pub rules: Vec<rules::RuleEntry>,
    pub restart_on_config: bool,
    pub label_selectors: Vec<String>,
    pub apply: Option<bool>,
    pub server_side_apply: Option<ServerSideApply>,
    pub merge_type: Option<Vec<MergeType>>,
    pub force: bool,
    pub validate: Option<Validate>,
    pub preflight: bool,
    pub approve: Option<String>,
    pub drift: OnDrift,
    pub continue_on_error: bool,
    pub rollback: bool,
    pub recreate: bool,
    pub field_scope: Option<String>,
    pub apply_set: Option<String>,
    pub prune: bool,
    pub revision: Option<String>,
    pub note: Option<String>,
    pub history_limit: usize,
    pub lock_timeout: u64,
    pub create_namespace: bool,
    /// For `k8s-template revert` without `--prune`: prune if the revision was applied with `prune`.
    #[serde(skip)]
    pub prunes_as_revision_did: bool,
    /// For `--namespace` on the command line, which refuses documents of another namespace.
    #[serde(skip)]
    pub is_namespace_enforced: bool,
    pub allow_delete: Vec<String>,
    pub delete_all: bool,
    pub delete_options: Option<DeleteOptions>,
    #[serde(flatten)]
    pub waiting: wait::Options,
    pub wait_at: WaitAt,
    pub kind_timeout: u64,
    pub concurrency: usize,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServerSideApply {
    pub field_manager: Option<String>,
    pub force_conflicts: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Validate {
    pub fail_on_error: Option<bool>,
    pub strict: bool,
    pub version: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub crds: Vec<String>,
}

impl Arguments {
    pub fn for_planning(&self, placement: &Placement, invocation: &Invocation) -> plan::Options {
        let source::Options { template, src, resource_definition, chart, .. } = &self.source;
        plan::Options {
            state: self.state,
            namespace: self.namespace.clone(),
            label_selectors: self.label_selectors.clone(),
            delete_all: self.delete_all,
            is_kind_only: template.is_none() && src.is_none() && resource_definition.is_none(),
            names_its_objects: self.names_its_objects(),
            is_namespace_enforced: self.is_namespace_enforced,
            unread: Vec::new(),
            vaulted: Secrets::new(false),
            append_hash: self.append_hash,
            restart_on_config: self.restart_on_config,
            rules: self.rules.clone(),
            kind_timeout: self.kind_timeout,
            create_namespace: self.create_namespace,
            apply_set: self.apply_set.clone(),
            is_going_back: self.revision.is_some(),
            application: invocation.review.application.clone(),
            earlier_crds: Vec::new(),
            follows_other_tasks: !invocation.review.touched.is_empty(),
            prune: self.prune,
            take_over: chart.as_ref().is_some_and(|chart| chart.take_over),
            recreate: self.recreate,
            drift: self.drift,
            preflight: self.preflight,
            continue_on_error: self.continue_on_error,
            wait: self.waiting.is_on(),
            is_concurrent: self.concurrency > 1,
            is_approved: self.is_approved(invocation),
            check_mode: invocation.check_mode,
            diff: invocation.diff || invocation.review.is_recorded,
            pass: placement.pass.clone(),
            naming: Naming {
                chosen: self.field_manager().cloned(),
                apply_set: self.apply_set.clone(),
                field_scope: self.field_scope.clone(),
                role: placement.role.clone(),
            },
            writing: self.for_writing(invocation),
            deletion: self.for_deleting(),
        }
    }

    pub fn for_execution(&self, invocation: &Invocation) -> execute::Options {
        execute::Options {
            is_removal: self.state == State::Absent,
            is_going_back: self.revision.is_some(),
            prune: self.prune,
            rollback: self.rollback,
            continue_on_error: self.continue_on_error,
            history_limit: self.history_limit,
            concurrency: self.concurrency,
            kind_timeout: self.kind_timeout,
            wait_at: self.wait_at,
            waiting: self.waiting.clone(),
            writing: self.for_writing(invocation),
            deletion: self.for_deleting(),
        }
    }

    pub fn for_reporting(&self, invocation: &Invocation) -> report::Options {
        report::Options {
            hidden_fields: self.hidden_fields.clone(),
            check_mode: invocation.check_mode,
            diff: invocation.diff,
            is_verbose: invocation.is_verbose,
            method: self.method(),
        }
    }

    /// Returns the permissions for `dest`. As everywhere in Ansible, a string is octal and a number is taken as it is.
    pub fn file_mode(&self) -> Result<u32> {
        let mode = match &self.mode {
            None => Some(0o600),
            Some(Value::String(text)) => u32::from_str_radix(text.trim_start_matches("0o"), 8).ok(),
            Some(other) => other.as_u64().and_then(|mode| mode.try_into().ok()),
        };
        mode.filter(|mode| *mode <= 0o777)
            .context("The option 'mode' must be octal and in quotes, such as '0644'.")
    }

    /// Whether the task has no files, but options such as `kind` and `name`, or an inline definition.
    pub fn names_its_objects(&self) -> bool {
        let source::Options { template, src, chart, resource_definition, kind, name, .. } = &self.source;
        let has_files = template.is_some() || src.is_some() || chart.is_some();
        name.is_some() || !has_files && (resource_definition.is_some() || kind.is_some())
    }

    fn is_approved(&self, invocation: &Invocation) -> bool {
        self.approve.is_some() || !invocation.review.approvals.is_empty()
    }

    fn for_writing(&self, invocation: &Invocation) -> WriteOptions {
        WriteOptions {
            method: self.method(),
            merge_type: self.merge_type.clone().unwrap_or_default(),
            validation: match &self.validate {
                Some(validate) if !validate.strict => Validation::Ignore,
                Some(validate) if validate.fail_on_error == Some(false) => Validation::Warn,
                _ => Validation::Strict,
            },
            force_conflicts: self.server_side_apply.as_ref().is_none_or(|settings| settings.force_conflicts),
            takes_over_fields: self.field_manager().is_none(),
            needs_same_version: self.rollback || self.is_approved(invocation),
        }
    }

    fn for_deleting(&self) -> DeletionPolicy {
        DeletionPolicy {
            allow_delete: self.allow_delete.clone(),
            delete_options: self.delete_options.clone(),
            rules: self.rules.clone(),
        }
    }

    fn field_manager(&self) -> Option<&String> {
        self.server_side_apply.as_ref()?.field_manager.as_ref()
    }

    pub fn method(&self) -> Method {
        let source::Options { template, src, chart, .. } = &self.source;
        let is_whole_manifest = template.is_some() || src.is_some() || chart.is_some();
        let asks_for_patch = self.merge_type.is_some() || self.state == State::Patched;
        match self.apply {
            Some(true) => Method::Apply,
            _ if self.force => Method::Replace,
            None if is_whole_manifest && !asks_for_patch => Method::Apply,
            _ => Method::Patch,
        }
    }
}
