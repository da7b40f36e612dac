//! The files that may hold tasks or lookups.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use base::text;

/// Folders of installed third-party code. They are skipped, because the user does not maintain them.
const INSTALLED: [&str; 2] = ["node_modules", "site-packages"];
const ROLE_FOLDERS: [&str; 7] = ["templates", "files", "tasks", "handlers", "meta", "defaults", "vars"];

pub struct File {
    pub path: PathBuf,
    pub format: Format,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Yaml,
    /// Text with Jinja in it, which need not be YAML.
    Template,
    /// The Python of a module or plugin.
    Plugin,
    /// An inventory in the INI format, or ansible.cfg.
    Settings,
}

#[derive(Default)]
pub struct Found {
    pub files: Vec<File>,
    /// The paths that were skipped, each with the reason.
    pub passed_over: Vec<(PathBuf, String)>,
    /// The names of the modules in folders called `library`.
    pub own_modules: Vec<String>,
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
        let place = above.iter().rfind(|part| ROLE_FOLDERS.iter().any(|known| part == known));
        let holds_tasks = place.is_some_and(|place| {
            above.ancestors().any(|folder| folder.ends_with(Path::new("tasks").join(place)))
        });
        let is_content = !holds_tasks && place.is_some_and(|place| place == "templates" || place == "files");
        let is_variables = lies_in("group_vars") || lies_in("host_vars");
        // A collection that is being worked on has a galaxy.yml, and one that was installed has not.
        let is_collection = above.parent().is_some_and(|folder| folder.ends_with("ansible_collections"));
        let is_installed = is_collection && (!real.join("galaxy.yml").exists() || is_ours_or_theirs(&real));
        if is_installed && !is_given || !self.seen.insert(real.clone()) {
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
        let stem = real.file_stem().unwrap_or_default().to_string_lossy();
        let holds_plugins = |part: &OsStr| {
            part == "library" || part == "module_utils" || part.to_string_lossy().ends_with("plugins")
        };
        let is_inventory = ["hosts", "inventory"].contains(&&*stem)
            || above.iter().any(|part| part.to_string_lossy().starts_with("inventor"));
        let format = match real.extension().and_then(|extension| extension.to_str()) {
            _ if !real.is_file() => return Ok(()),
            Some("j2" | "jinja" | "jinja2") => Format::Template,
            Some("yml" | "yaml") if !is_content => Format::Yaml,
            Some("yml" | "yaml") => Format::Template,
            _ if place.is_some_and(|place| place == "templates") => Format::Template,
            Some("py") if above.iter().any(holds_plugins) => Format::Plugin,
            None if is_variables => Format::Yaml,
            Some("ini" | "cfg") if !is_content => Format::Settings,
            None if is_inventory && !is_content => Format::Settings,
            _ if is_given => Format::Yaml,
            _ => return Ok(()),
        };
        self.own_modules
            .extend((format == Format::Plugin && above.ends_with("library")).then(|| stem.into_owned()));
        self.files.push(File { path: path.to_owned(), format });
        Ok(())
    }
}

fn is_ours_or_theirs(collection: &Path) -> bool {
    ["k8s_template/core", "kubernetes/core", "community/okd", "operator_sdk/util"]
        .iter()
        .any(|name| collection.ends_with(name))
}

/// The name of the role that a file belongs to, if it does.
pub fn role_of(file: &Path) -> Option<&str> {
    let folder = file.ancestors().find(|above| ROLE_FOLDERS.iter().any(|known| above.ends_with(known)))?;
    folder.parent()?.file_name()?.to_str()
}

/// Reads a file without any normalization, so that it can be written back byte for byte.
pub fn read(path: &Path) -> Result<String> {
    let bytes = text::read_file(path)?;
    if text::is_vault(&bytes) {
        bail!("it is a Vault file");
    }
    String::from_utf8(bytes).ok().context("it is not UTF-8, which Ansible needs too")
}
