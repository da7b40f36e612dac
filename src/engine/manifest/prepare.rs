//! The last steps before documents are applied or written to a file.

use anyhow::Result;

use super::{Document, checks, hashed, order, rules};

/// The options that affect [`prepare`].
pub struct Preparation<'a> {
    pub rules: &'a [rules::RuleEntry],
    pub will_be_written: bool,
    pub append_hash: bool,
    pub restart_on_config: bool,
    /// The namespace for documents that do not name one.
    pub default_namespace: &'a str,
}

/// Drops duplicates, reads the rules, hashes names if asked to, and moves dependencies ahead of what needs them.
pub fn prepare(
    documents: Vec<Document>,
    how: Preparation,
    warnings: &mut Vec<String>,
) -> Result<Vec<Document>> {
    if how.will_be_written {
        documents.iter().try_for_each(checks::has_its_data)?;
    }
    // This must come before hashing, which would hide that a name is used twice.
    let mut documents = checks::deduplicate(documents, warnings)?;
    rules::resolve(&mut documents, how.rules, how.default_namespace, warnings)?;
    if how.append_hash {
        hashed::append_hashes(&mut documents, how.default_namespace);
    }
    if how.restart_on_config {
        documents = order::with_config_first(documents);
    }
    Ok(order::in_working_order(order::with_accounts_first(documents)))
}
