//! Loads the files of a directory.

use std::io::Read;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use jinja::Settings;
use regex::bytes::Regex;

use super::files::FoundFile;
use super::{Loader, kustomize};

const DEEPEST: usize = 32;

impl Loader<'_> {
    /// Loads a directory and its subdirectories. Templates are rendered only if `settings` is given, which is the case
    /// only for the option `template`.
    pub(super) fn directory(
        &mut self,
        directory: &FoundFile,
        settings: Option<&Settings>,
        depth: usize,
    ) -> Result<()> {
        if kustomize::is_kustomization(&directory.path) {
            return self.kustomize(directory, settings);
        }
        if depth > DEEPEST {
            bail!("{}: directories nest too deeply. Does a link lead back up?", directory.label);
        }
        let listing =
            std::fs::read_dir(&directory.path).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
        let listing = listing.with_context(|| format!("{} cannot be read", directory.label))?;
        let mut names: Vec<String> =
            listing.iter().map(|entry| entry.file_name().to_string_lossy().into()).collect();
        names.sort();
        for name in names.iter().filter(|name| !name.starts_with('.')) {
            let entry = directory.child(name);
            // An unreadable entry is an error. It may hold manifests, and skipping it would prune their objects.
            let metadata = entry.path.metadata().with_context(|| match entry.path.read_link() {
                Ok(target) => format!(
                    "{} is a link to {}, which cannot be read. Repair or remove the link",
                    entry.label,
                    target.display()
                ),
                Err(_) => format!("{} cannot be read", entry.label),
            })?;
            match name.rsplit_once('.').map(|(_, extension)| extension.to_lowercase()).as_deref() {
                _ if metadata.is_dir() => self.directory(&entry, settings, depth + 1)?,
                Some("yaml" | "yml" | "json") => self.file(&entry, None)?,
                _ if name.starts_with('_') => {}
                Some("j2") if settings.is_some() => self.file(&entry, settings)?,
                Some("j2") => self.pass_over(entry, "only 'template' renders"),
                // Documentation may quote a manifest.
                Some("md" | "rst" | "adoc") => {}
                _ if name.to_lowercase().contains(".jinja")
                    || metadata.is_file() && holds_manifest(&entry) =>
                {
                    self.pass_over(entry, "its name does not end in .yaml, .yml, .json or .j2")
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn pass_over(&mut self, entry: FoundFile, why: &str) {
        self.loaded.warnings.push(format!("{} is skipped: {why}.", entry.label));
        self.loaded.unread.push(entry.label);
    }
}

/// Whether a file is named like `app.yaml.bak`, or has the key `apiVersion` at the top level of its first part.
fn holds_manifest(entry: &FoundFile) -> bool {
    const START: u64 = 64 * 1024;
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)^(?:\u{feff}|- )?apiVersion:|^[{ ]*"apiVersion" *:"#).expect("a valid pattern")
    });
    let mut start = Vec::new();
    let read = std::fs::File::open(&entry.path).and_then(|file| file.take(START).read_to_end(&mut start));
    let is_named_like_one = [".yaml", ".yml"].iter().any(|part| entry.file_name().contains(part));
    read.is_ok() && KEY.is_match(&start) || is_named_like_one
}
