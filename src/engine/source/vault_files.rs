//! Finds the Vault files that a lookup may have read before the task began: in its options, or for an earlier fact.
//!
//! Ansible keeps no trace of that, so we decrypt the files that the playbook's lookups can name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use base::{text, yaml};
use cluster::object::kinds::secret;
use regex::Regex;
use serde::Deserialize;

use crate::engine::chart::values::secret_texts;
use crate::engine::frontend::Frontend;

const DEEPEST: usize = 8;

#[derive(Default, Deserialize)]
pub struct LookupHints {
    /// The expressions with a lookup that reads files, from all that Ansible has loaded.
    pub expressions: Vec<String>,
    /// The values of the variables that they name, and the current loop item.
    pub values: Vec<String>,
    pub search_path: Vec<PathBuf>,
}

/// Returns the values to mask.
pub fn read_by_lookups(hints: &LookupHints, frontend: &dyn Frontend) -> Vec<String> {
    let (named, beside) = candidates(hints);
    let mut values = Vec::new();
    for path in named.union(&beside) {
        // A file that cannot be decrypted has not reached the task either.
        let Ok(plain) = frontend.decrypt(path) else { continue };
        let plain = String::from_utf8_lossy(&plain);
        let documents = yaml::read(&plain).map(|stream| stream.documents).unwrap_or_default();
        if !plain.contains("apiVersion") {
            values.extend(documents.iter().filter(|document| document.is_object()).flat_map(secret_texts));
            values.push(plain.into_owned());
        } else if named.contains(path) {
            // Most of a manifest is not secret, and its Secrets are masked anyway.
            values.extend(documents.iter().flat_map(secret::settings_in));
            values.extend(documents.iter().flat_map(|document| secret_texts(&document["users"])));
        }
    }
    values
}

/// The Vault files that a hint names, and those in a folder that one names or that lookups search.
fn candidates(hints: &LookupHints) -> (BTreeSet<PathBuf>, BTreeSet<PathBuf>) {
    let (mut named, mut beside) = (BTreeSet::new(), BTreeSet::new());
    if hints.expressions.is_empty() {
        return (named, beside);
    }
    let literal = Regex::new(r#"'([^'\n]+)'|"([^"\n]+)""#).expect("a valid pattern");
    let literals = hints.expressions.iter().flat_map(|expression| literal.find_iter(expression));
    let literals = literals.map(|quoted| quoted.as_str().trim_matches(['\'', '"']));
    let words: BTreeSet<&str> = literals.chain(hints.values.iter().map(String::as_str)).collect();
    for base in &hints.search_path {
        collect(&base.join("files"), 0, &mut beside);
        for word in words.iter().filter(|word| word.contains(char::is_alphanumeric)) {
            // In `playbook_dir ~ '/secrets/' ~ name`, the word starts with a slash and is relative all the same.
            let relative = word.trim_start_matches('/');
            let places = ["files", "templates", "vars", ""].map(|folder| base.join(folder).join(relative));
            for path in places.into_iter().chain([base.join(word)]) {
                if path.is_file() {
                    collect(&path, 0, &mut named);
                } else if word.contains('/') && !hints.search_path.iter().any(|base| base.starts_with(&path))
                {
                    // In `'secrets/db-' ~ stage`, only the folder exists.
                    let folder = if path.is_dir() { Some(&*path) } else { path.parent() };
                    folder.into_iter().for_each(|folder| collect(folder, DEEPEST, &mut beside));
                }
            }
        }
    }
    (named, beside)
}

/// Adds the Vault files at or below `path`. At the depth `DEEPEST`, a folder's own files are the last.
fn collect(path: &Path, depth: usize, found: &mut BTreeSet<PathBuf>) {
    if path.is_file() {
        found.extend(text::is_vault_file(path).then(|| path.canonicalize().ok()).flatten());
    } else if depth <= DEEPEST {
        for entry in path.read_dir().into_iter().flatten().flatten() {
            collect(&entry.path(), depth + 1, found);
        }
    }
}
