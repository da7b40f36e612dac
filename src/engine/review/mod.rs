//! One plan for a whole playbook: what each call adds to it, and how an approved one holds a call back.
//!
//! A module states each change as an [`Intent`]. A plan holds only their digests, so it can cover secret values.

mod digests;
pub mod notes;
pub mod plan_file;
mod reviewer;

use std::collections::BTreeSet;
use std::path::PathBuf;

use cluster::object::Id;
pub use reviewer::Reviewer;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::frontend::Application;

/// What a task may do to a cluster.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Reach {
    #[default]
    ChangesNothing,
    Predictable,
    /// It may change something, and check mode cannot say what.
    Unpredictable,
}

/// How a call takes part in a review. The plugin gives the first fields, and [`notes::load`] fills in the others.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Review {
    /// The folder on the controller that all tasks of this run share.
    pub ledger: Option<PathBuf>,
    /// The variable `K8S_TEMPLATE_APPROVED_PLAN`.
    pub approved_plan: Option<PathBuf>,
    pub task: String,
    pub task_id: String,
    pub host: String,
    pub no_log: bool,
    pub application: Option<Application>,

    pub reach: Reach,
    /// The callback `plan` is gathering this call's changes.
    pub is_recorded: bool,
    /// Each of these must have the digest of every change.
    pub approvals: Vec<BTreeSet<String>>,
    /// The call is a dry run whose changes later calls must know of.
    pub is_noted: bool,
    /// The objects that earlier calls of this dry run would have changed by now, each with its cluster.
    pub touched: BTreeSet<(String, String)>,
    /// The ids of those that earlier applications of the role would have changed.
    pub touched_by_role: BTreeSet<String>,
}

impl Review {
    /// Whether anybody asks for the call's intents.
    pub fn is_on(&self) -> bool {
        self.is_noted || !self.approvals.is_empty()
    }

    /// Whether an earlier call would have changed this object by now. Without a `cluster`, any cluster counts.
    pub fn follows(&self, id: &Id, cluster: Option<&str>) -> bool {
        let is_touched = |id: String| {
            let mut alike =
                self.touched.range((id.clone(), String::new())..).take_while(|(touched, _)| *touched == id);
            alike.any(|(_, there)| cluster.is_none_or(|cluster| cluster == there))
        };
        let comes_with_namespace = matches!(
            (&*id.kind, &*id.name),
            ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt")
        );
        is_touched(id.to_string())
            || comes_with_namespace && is_touched(format!("Namespace/{}", id.namespace))
    }
}

/// The sorts of change, in the order in which a plan lists them. Those that destroy come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sort {
    Delete,
    Recreate,
    Evict,
    Create,
    Change,
    Release,
    Hook,
}

impl Sort {
    pub fn destroys(self) -> bool {
        self < Self::Create
    }

    pub fn verb(self) -> &'static str {
        match self {
            Self::Delete => "delete",
            Self::Recreate => "recreate",
            Self::Evict => "evict",
            Self::Create => "create",
            Self::Change => "change",
            Self::Release => "release",
            Self::Hook => "run",
        }
    }
}

/// What a task is about to do to one object. It holds secret values, so it cannot be serialized.
pub struct Intent {
    pub id: Id,
    pub sort: Sort,
    /// All that is written, and all that is lost by that. `None` if the object needs no change as it is now.
    pub change: Option<Value>,
    /// What the task declares, whatever it finds. Check mode does not see what earlier tasks do to the object, so after
    /// one of them a plan holds the first of these in place of `change`. Any of them approves the change.
    pub declarations: Vec<Value>,
    pub is_secret: bool,
    /// What a reviewer should know at first sight, such as that Pods restart.
    pub remarks: Vec<String>,
    /// It is a change that loses data, such as a field of a CRD.
    pub is_lossy: bool,
}

impl Intent {
    pub fn new(id: Id, sort: Sort, change: Option<Value>, declaration: Value) -> Self {
        let declarations = vec![declaration];
        Self { id, sort, change, declarations, is_secret: false, remarks: Vec::new(), is_lossy: false }
    }

    /// What stands for it in a plan. `None` if there is nothing to approve.
    fn form(&self, follows: bool) -> Option<&Value> {
        self.declarations.first().filter(|_| follows).or(self.change.as_ref())
    }
}
