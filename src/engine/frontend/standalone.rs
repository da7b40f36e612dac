//! The frontend for running without Ansible. Paths are used as they are, and all variables are given up front.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::{Result, bail};
use cluster::batch::RemoteReads;
use cluster::object::{self, Object};
use jinja::{GivenVariables, Templar};
use regex::Regex;
use serde_json::{Map, Value};

use super::{Frontend, Placement};

#[derive(Default)]
pub struct Standalone(Arc<GivenVariables>);

impl Standalone {
    pub fn new(variables: Map<String, Value>) -> Self {
        Self(Arc::new(GivenVariables::new(variables)))
    }
}

/// Whether a whole value is one plain variable in braces, as it is after a forgotten or misspelt `-e`.
fn has_placeholder(document: &mut Value) -> bool {
    static PLACEHOLDER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\{\{ \w+ (\|[^{}]*)?\}\}$").expect("a valid pattern"));
    let mut is_found = false;
    object::each_text(document, &mut |text| is_found |= PLACEHOLDER.is_match(text));
    is_found
}

impl Frontend for Standalone {
    fn find(&self, _folder: &str, path: &str) -> Result<PathBuf> {
        if path == "-" {
            return Ok(base::text::STANDARD_INPUT.into());
        }
        let full = std::path::absolute(path)?;
        if full.try_exists().is_ok_and(|exists| !exists) {
            bail!("Could not find '{path}'. Looked for {}", full.display());
        }
        Ok(full)
    }

    fn decrypt(&self, _path: &Path) -> Result<Vec<u8>> {
        bail!("a Vault file needs Ansible, on the control node")
    }

    fn vaulted_values(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn masked_texts(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// People give plain manifests to a command line. Those may have braces of their own, as in a shell script or a
    /// Grafana dashboard. So such a file is rendered only if it uses a given variable, seems to lack one, or is not YAML
    /// as it stands.
    fn is_template(&self, label: &str, text: &str) -> bool {
        let name = label.to_lowercase();
        let may_be_plain = name == "-" || [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end));
        if !may_be_plain || self.0.are_used_in(text) {
            return true;
        }
        let has_variables = self.0.variable_names().is_ok_and(|names| !names.is_empty());
        let lacks_a_variable = |document: &mut Value| {
            (has_variables || document.kind() == "Secret") && has_placeholder(document)
        };
        base::yaml::read(text).map_or(true, |mut read| read.documents.iter_mut().any(lacks_a_variable))
    }

    fn send(&self, reads: &RemoteReads) -> Result<String> {
        Ok(reads.run().unwrap_or_default())
    }

    fn placement(&self) -> Result<Placement> {
        Ok(Placement::default())
    }

    fn templar(self: Arc<Self>) -> Arc<dyn Templar> {
        self.0.clone()
    }
}
