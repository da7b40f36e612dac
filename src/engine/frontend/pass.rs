//! A pass is one of several runs of a task: for an item of a loop, in a looped include, or on one of several hosts.
//! plugins/plugin_utils/templating/passes.py computes these values.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The role and the pass in which a task runs. They decide the names of its field managers.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Placement {
    pub role: Option<String>,
    /// `None` if the task runs only once.
    pub pass: Option<Pass>,
    /// This is `None` on the command line.
    pub caller: Option<Caller>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pass {
    /// A digest of the host and the loop items. A retry has the same one.
    pub id: String,
    /// The host's name, and the strings in the loop items.
    pub values: Vec<String>,
}

/// Who calls the module, in which run of which playbook.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Caller {
    /// A digest of the task's place in its play. It differs between runs of the playbook.
    pub task: String,
    /// A digest that tells the calls of that task apart. A retry has the same one.
    pub pass: String,
    pub task_file: String,
    pub playbook_dir: PathBuf,
    /// The inventory host.
    pub host: String,
    /// A digest of the loop items. It is empty outside of loops.
    pub item: String,
    /// A digest of where and with which variables the task's role is used. It is empty outside of roles.
    pub role_use: String,
    /// Where the task runs. It is empty for the controller.
    pub machine: String,
    /// A folder on the controller that all tasks of this run share, and that goes with the run.
    pub ledger: PathBuf,
    /// A later item of the task's own loop names the same set.
    pub repeats_set: bool,
}
