//! One of several runs of a task: for an item of a loop, in a looped include, or on one of several hosts.
//! plugins/plugin_utils/templating/passes.py works it out.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Where a task stands in its play. That decides the names of its field managers.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Placement {
    pub role: Option<String>,
    /// The role `manifests` has chosen the name of the task's set.
    pub is_set_named_by_role: bool,
    /// `None` if the task runs only once.
    pub pass: Option<Pass>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pass {
    /// A digest of the host and the loop items. A retry has the same one.
    pub id: String,
    /// The host's name, and the texts in the loop items.
    pub values: Vec<String>,
    /// A file on the controller, shared by the passes of this task that may reach the same cluster.
    pub ledger: PathBuf,
    /// Set where other passes may use the same ApplySet.
    pub set: Option<SetPass>,
}

/// Hosts and items are digests.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SetPass {
    pub host: String,
    pub item: String,
    /// All hosts of the play, whatever `--limit` says.
    pub hosts: Vec<String>,
    /// This host's items that use the set, where they can be foreseen.
    pub items: Option<Vec<String>>,
}
