//! A pass is one of several runs of a task: for an item of a loop, in a looped include, or on one of several hosts.
//! plugins/plugin_utils/templating/passes.py computes these values.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The role and the pass in which a task runs. They decide the names of its field managers.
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
    /// The host's name, and the strings in the loop items.
    pub values: Vec<String>,
    /// A file on the controller, shared by the passes of this task that may reach the same cluster.
    pub ledger: PathBuf,
    /// This is `Some` if other passes may use the same ApplySet.
    pub set: Option<SetPass>,
}

/// Identifies a pass among those that share an ApplySet. Hosts and loop items are given as digests.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SetPass {
    pub host: String,
    pub item: String,
    /// All hosts of the play, whatever `--limit` says.
    pub hosts: Vec<String>,
    /// This host's loop items that use the set. `None` if they cannot be known in advance.
    pub items: Option<Vec<String>>,
}
