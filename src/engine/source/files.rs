//! Finds and reads files through the frontend, which provides the search path and decrypts Vault files.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use base::environment::Environment;
use base::text;

use crate::engine::frontend::Frontend;

/// A file or directory, with the label that messages use for it.
#[derive(Clone)]
pub struct FoundFile {
    pub label: String,
    pub path: PathBuf,
}

impl FoundFile {
    pub fn file_name(&self) -> &str {
        self.path.file_name().and_then(|name| name.to_str()).unwrap_or(&self.label)
    }

    pub fn child(&self, name: &str) -> Self {
        Self { label: format!("{}/{name}", self.label.trim_end_matches('/')), path: self.path.join(name) }
    }
}

pub struct Files<'a> {
    pub frontend: &'a dyn Frontend,
    pub environment: &'a Environment,
}

impl Files<'_> {
    pub fn find(&self, folder: &str, path: &str) -> Result<FoundFile> {
        let expanded = self.environment.path(path);
        let found = self.frontend.find(folder, &expanded.to_string_lossy());
        if text::is_content(path) && !found.as_ref().is_ok_and(|found| found.exists()) {
            bail!("A path is needed, but what was given looks like a file's content, so it is not shown.");
        }
        Ok(FoundFile { label: path.to_owned(), path: found? })
    }

    /// Searches both `templates` and `files`. A name that ends in `.j2` is looked for in `templates` first.
    pub(super) fn find_file_or_template(&self, path: &str) -> Result<FoundFile> {
        let [first, second] =
            if path.ends_with(".j2") { ["templates", "files"] } else { ["files", "templates"] };
        self.find(first, path).or_else(|error| self.find(second, path).map_err(|_| error))
    }

    pub(super) fn bytes(&self, entry: &FoundFile) -> Result<Vec<u8>> {
        let bytes =
            text::read_file(&entry.path).with_context(|| format!("{} cannot be read", entry.label))?;
        if !text::is_vault(&bytes) {
            return Ok(bytes);
        }
        self.frontend.decrypt(&entry.path).with_context(|| entry.label.clone())
    }
}
