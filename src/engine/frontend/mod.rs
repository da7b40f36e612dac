//! What a task needs from whoever runs it: Ansible, or the command line.

mod application;
mod pass;
mod standalone;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
pub use application::{Application, RoleStage};
use cluster::batch::RemoteReads;
use jinja::Templar;
pub use pass::{Caller, Pass, Placement};
use serde::{Deserialize, Serialize};
pub use standalone::Standalone;

pub trait Frontend: Send + Sync {
    /// Returns the full path of a file or directory, searching as Ansible does in `folder`, such as `templates`.
    fn find(&self, folder: &str, path: &str) -> Result<PathBuf>;
    /// Returns the decrypted content of an Ansible Vault file.
    fn decrypt(&self, path: &Path) -> Result<Vec<u8>>;
    /// The values from the Vault that the task may have used so far.
    fn vaulted_values(&self) -> Result<Vec<String>>;
    /// The texts with a mask in them, from the results of earlier tasks that this one can see.
    fn masked_texts(&self) -> Result<Vec<String>>;
    /// Whether a file that the option `template` names is to be rendered.
    fn is_template(&self, label: &str, text: &str) -> bool;
    /// Runs reads of the cluster on the task's host, and returns their encrypted responses.
    fn send(&self, reads: &RemoteReads) -> Result<String>;
    fn placement(&self) -> Result<Placement>;
    fn templar(self: Arc<Self>) -> Arc<dyn Templar>;
}

/// Where a module's `run` step takes place.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExecutionTarget {
    ThisProcess,
    /// Another user on the controller, under `become`.
    AnotherUser,
    AnotherMachine,
}
