//! The files that may hold tasks or lookups.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use base::text;

/// Folders of installed third-party code. They are skipped, because the user does not maintain them.
const INSTALLED: [&str; 3] = ["ansible_collections", "node_modules", "site-packages"];

pub struct File {
    pub path: PathBuf,
    /// Whether the file is treated as text with Jinja in it, which need not be YAML.
    pub is_template: bool,
}

#[derive(Default)]
pub struct Found {
    pub files: Vec<File>,
    /// The paths that were skipped, each with the reason.
    pub passed_over: Vec<(PathBuf, String)>,
    pub has_own_k8s_module: bool,
    seen: HashSet<PathBuf>,
    roots: Vec<PathBuf>,
}

pub fn below(paths: &[PathBuf]) -> Result<Found> {
    let resolve =
        |path: &PathBuf| path.canonicalize().with_context(|| format!("{} cannot be read", path.display()));
    let mut found = Found { roots: paths.iter().map(resolve).collect::<Result<_>>()?, ..Found::default() };
    for path in paths {
        found.visit(path, true);
    }
    Ok(found)
}

impl Found {
    fn visit(&mut self, path: &Path, is_given: bool) {
        if let Err(error) = self.try_to_visit(path, is_given) {
            self.passed_over.push((path.to_owned(), format!("{error:#}")));
        }
    }

    fn try_to_visit(&mut self, path: &Path, is_given: bool) -> Result<()> {
        let real = path.canonicalize()?;
        let Some(root) = self.roots.iter().find(|root| real.starts_with(root)) else {
            bail!("it is a link that leads out of the given paths");
        };
        let above = real.strip_prefix(root.parent().unwrap_or(root))?.parent().unwrap_or(Path::new(""));
        let lies_in = |folder: &str| above.iter().any(|part| part == folder);
        // A role may itself be called `files` or `templates`, so the innermost of these folder names decides.
        let place = above.iter().rfind(|part| {
            ["templates", "files", "tasks", "handlers", "meta"].iter().any(|known| part == known)
        });
        let is_content = place.is_some_and(|place| place == "templates" || place == "files");
        let is_variables = lies_in("group_vars") || lies_in("host_vars");
        if !self.seen.insert(real.clone()) {
            return Ok(());
        }
        if real.is_dir() {
            let mut names = Vec::from_iter(std::fs::read_dir(path)?.flatten().map(|entry| entry.file_name()));
            names.retain(|name| {
                !name.as_encoded_bytes().starts_with(b".") && !INSTALLED.iter().any(|other| name == *other)
            });
            names.sort();
            names.iter().for_each(|name| self.visit(&path.join(name), false));
            return Ok(());
        }
        self.has_own_k8s_module |= real.ends_with("library/k8s.py");
        let is_template = match real.extension().and_then(|extension| extension.to_str()) {
            _ if !real.is_file() => return Ok(()),
            Some("j2" | "jinja" | "jinja2") => true,
            Some("yml" | "yaml") => is_content,
            _ if place.is_some_and(|place| place == "templates") => true,
            None if is_variables => false,
            _ if is_given => false,
            _ => return Ok(()),
        };
        self.files.push(File { path: path.to_owned(), is_template });
        Ok(())
    }
}

/// Reads a file without any normalization, so that it can be written back byte for byte.
pub fn read(path: &Path) -> Result<String> {
    let bytes = text::read_file(path)?;
    if text::is_vault(&bytes) {
        bail!("it is a Vault file");
    }
    String::from_utf8(bytes).ok().context("it is not UTF-8, which Ansible needs too")
}
