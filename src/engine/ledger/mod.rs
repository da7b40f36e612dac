//! Lets the calls of one playbook run tell each other what they have declared, through files on the controller.
//!
//! Hosts run in separate processes, so a file is the only thing that they share. It holds one JSON line for
//! each call, with no secret value, and goes with Ansible's temporary folder.

pub mod cluster_id;
pub mod crds;
pub mod fields;
pub mod sets;

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cluster::object::Id;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::digest::digest;
use super::plan::{Options, resolve};

/// The entries about one subject.
#[derive(Clone, Serialize, Deserialize)]
pub struct Page(PathBuf);

impl Page {
    pub fn new(ledger: &Path, subject: &str) -> Self {
        Self(ledger.join(digest(subject)))
    }

    /// Adds an entry, and returns the lines that were there before.
    fn append(&self, entry: &impl Serialize) -> Result<String> {
        let line = format!("{}\n", serde_json::to_string(entry)?);
        let append = || {
            self.0.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            let mut file = File::options().read(true).append(true).create(true).open(&self.0)?;
            file.lock()?;
            let mut earlier = String::new();
            file.read_to_string(&mut earlier)?;
            file.write_all(line.as_bytes()).map(|()| earlier)
        };
        append().with_context(|| format!("{} cannot be written", self.0.display()))
    }

    /// Returns nothing where the page does not exist, as on a remote host.
    fn read(&self) -> String {
        std::fs::read_to_string(&self.0).unwrap_or_default()
    }
}

/// A line that another process is still writing is left out.
fn entries<T: DeserializeOwned>(lines: &str) -> Vec<T> {
    lines.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// An object's id, as far as the controller can tell without asking the cluster.
fn id_of(object: &Value, options: &Options) -> Id {
    let mut id = Id::of(object);
    if id.namespace.is_empty() && !resolve::looks_cluster_scoped(object) {
        id.namespace = options.namespace.clone().unwrap_or_default();
    }
    id
}
