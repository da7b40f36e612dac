//! Finds the `kubeconfig` option's files as Ansible finds files.

use anyhow::Result;
use base::text;
use base::text::decode;
use cluster::kubeconfig;
use serde_json::Value;

use super::Files;
use crate::engine::frontend::ExecutionTarget;

impl Files<'_> {
    /// Returns the option with Vault files decrypted and, for a task on this machine, relative paths resolved. Any
    /// other file that it names is left for the task's host to read.
    pub fn kubeconfig(&self, option: &Value, target: ExecutionTarget) -> Result<Value> {
        let parts = kubeconfig::parts(option);
        // Skipping a misspelt file would silently select the cluster of the next file.
        let must_exist = parts.len() > 1 && target == ExecutionTarget::ThisProcess;
        let resolve = |part: Value| {
            // Outside this process, the task may run as another user, for whom `~` and `$VAR` expand differently.
            let path = part
                .as_str()
                .filter(|path| target == ExecutionTarget::ThisProcess || !path.starts_with(['~', '$']));
            let path = path.filter(|path| !kubeconfig::is_content(path));
            let entry = match path.map(|path| self.find("files", path)) {
                Some(Ok(entry)) => entry,
                Some(Err(error)) if must_exist => return Err(error.context("kubeconfig")),
                _ => return Ok(part),
            };
            if text::is_vault_file(&entry.path) {
                return kubeconfig::parse(&decode(self.bytes(&entry)?)?, &entry.path);
            }
            let is_relative = !entry.label.starts_with(['~', '$', '/']);
            Ok(if target != ExecutionTarget::AnotherMachine && is_relative {
                entry.path.to_string_lossy().into()
            } else {
                part
            })
        };
        parts.into_iter().map(resolve).collect()
    }
}
