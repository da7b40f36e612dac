//! Lets the passes of one task tell each other which fields they declare, through a file on the controller.
//!
//! Each line is `OBJECT FIELDS PASS`, and all three are digests. The file is in Ansible's temporary folder, and is
//! deleted with it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Write};

use anyhow::{Context, Result};
use cluster::object::Id;

use super::manager::digest;
use super::passes;
use crate::engine::manifest::Document;
use crate::engine::plan::{Method, Options};
use crate::engine::state::State;

/// Sets `is_contested` on each document whose object another pass has declared with different fields.
pub fn compare_with_other_passes(options: &Options, documents: &mut [Document]) -> Result<()> {
    let applies =
        options.writing.method == Method::Apply && matches!(options.state, State::Present | State::Patched);
    let Some(pass) = options.pass.as_ref().filter(|_| applies) else { return Ok(()) };
    let describe = |document: &Document| {
        let mut id = Id::of(&document.object);
        if id.namespace.is_empty() && !crate::engine::plan::resolve::looks_cluster_scoped(&document.object) {
            id.namespace = options.namespace.clone().unwrap_or_default();
        }
        let manager = options.naming.manager(document.file_name.as_deref());
        // Passes whose host name or loop item appears in field names are already told apart by those values.
        let names = passes::naming_values(&manager, pass, &id, &document.object);
        (
            digest(&format!("{id} {manager} {names:?}")),
            digest(&format!("{:?}", passes::shape(&document.object))),
        )
    };
    let ours: Vec<(String, String)> = documents.iter().map(describe).collect();
    let lines: String =
        ours.iter().map(|(object, fields)| format!("{object} {fields} {}\n", pass.id)).collect();
    let earlier = append(&pass.ledger, &lines)
        .with_context(|| format!("{} cannot be written", pass.ledger.display()))?;

    let mut theirs: HashMap<&str, Vec<&str>> = HashMap::new();
    for line in earlier.lines() {
        if let [object, fields, other] = line.split(' ').collect::<Vec<_>>()[..]
            && other != pass.id
        {
            theirs.entry(object).or_default().push(fields);
        }
    }
    for (document, (object, fields)) in documents.iter_mut().zip(&ours) {
        document.is_contested =
            theirs.get(object.as_str()).is_some_and(|all| all.iter().any(|other| other != fields));
    }
    Ok(())
}

/// Appends `lines` to the file under a lock, and returns what the file held before.
fn append(path: &std::path::Path, lines: &str) -> std::io::Result<String> {
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    file.lock()?;
    let mut earlier = String::new();
    file.read_to_string(&mut earlier)?;
    file.write_all(lines.as_bytes())?;
    Ok(earlier)
}
