//! What became of one resource. It holds unmasked objects, and cannot be serialized: only `Reporter` shows it.

use std::rc::Rc;

use serde_json::Value;

use crate::cluster::ApiError;
use crate::manifest::identity::Id;
use crate::manifest::{Object, Source};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Created,
    Configured,
    Unchanged,
    Replaced,
    Deleted,
    Pruned,
    Failed,
    Skipped,
    RolledBack,
    /// The write was sent, and its fate could not be learnt.
    Unknown,
}

impl Action {
    pub const ALL: [Self; 10] = [
        Self::Created,
        Self::Configured,
        Self::Unchanged,
        Self::Replaced,
        Self::Deleted,
        Self::Pruned,
        Self::Failed,
        Self::Skipped,
        Self::RolledBack,
        Self::Unknown,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Configured => "configured",
            Self::Unchanged => "unchanged",
            Self::Replaced => "replaced",
            Self::Deleted => "deleted",
            Self::Pruned => "pruned",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::RolledBack => "rolled_back",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Clone)]
pub struct Outcome {
    pub id: Id,
    pub api_version: String,
    pub source: Option<Source>,
    pub action: Action,
    pub changed: bool,
    /// The step that went wrong, such as "was refused", and why.
    pub failure: Option<(&'static str, ApiError)>,
    pub ready: Option<bool>,
    pub validated: Option<bool>,
    pub rolled_back: Option<bool>,
    pub warnings: Vec<String>,
    /// By `label_selectors`.
    pub is_filtered_out: bool,
    /// As kubernetes.core names it.
    pub method: Option<&'static str>,
    pub waited_seconds: Option<u64>,
    pub before: Option<Rc<Value>>,
    pub after: Option<Rc<Value>>,
    /// The server's answer to a deletion.
    pub receipt: Option<Rc<Value>>,
}

impl Outcome {
    /// Every resource starts out as skipped.
    pub fn new(object: &Value, source: Option<Source>) -> Self {
        Self {
            id: Id::of(object),
            api_version: object.api_version().to_owned(),
            source,
            action: Action::Skipped,
            changed: false,
            failure: None,
            ready: None,
            validated: None,
            rolled_back: None,
            warnings: Vec::new(),
            is_filtered_out: false,
            method: None,
            waited_seconds: None,
            before: None,
            after: None,
            receipt: None,
        }
    }

    pub fn settle(&mut self, action: Action) {
        self.action = action;
        self.changed |= !matches!(action, Action::Unchanged | Action::Skipped | Action::Failed);
    }

    pub fn fail(&mut self, step: &'static str, error: ApiError) {
        self.action = Action::Failed;
        self.failure = Some((step, error));
    }

    pub fn warn(&mut self, warnings: impl IntoIterator<Item = String>) {
        for warning in warnings {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }
}
