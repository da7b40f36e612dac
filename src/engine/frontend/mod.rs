//! What a task needs from whoever runs it: Ansible, or the command line.

mod pass;
mod standalone;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use cluster::batch::RemoteReads;
use jinja::Templar;
pub use pass::{Pass, Placement, SetPass};
use serde::{Deserialize, Serialize};
pub use standalone::Standalone;

pub trait Frontend: Send + Sync {
    /// The full path of a file or directory, searched as Ansible searches `folder`.
    fn find(&self, folder: &str, path: &str) -> Result<PathBuf>;
    /// The content of a Vault file.
    fn decrypt(&self, path: &Path) -> Result<Vec<u8>>;
    /// The values from the Vault that the task may have used so far.
    fn vaulted_values(&self) -> Result<Vec<String>>;
    /// Has the task's host make some reads, and returns their encrypted answers.
    fn send(&self, reads: &RemoteReads) -> Result<String>;
    fn placement(&self) -> Result<Placement>;
    fn templar(self: Arc<Self>) -> Arc<dyn Templar>;
}

/// Where a module's `run` step takes place.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExecutionTarget {
    ThisProcess,
    /// This machine, under `become`.
    AnotherUser,
    AnotherMachine,
}
