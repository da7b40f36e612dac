//! The option `dest`, which writes the rendered documents to one YAML file.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, bail};
use base::{atomic_file, yaml};
use serde_json::Value;

use crate::engine::manifest;

pub fn to_yaml(documents: &[Value]) -> String {
    documents.iter().map(|document| format!("---\n{}", yaml::write(document))).collect()
}

/// Brings the file up to date. Returns whether it differed, and the documents that it held.
pub fn update(path: &Path, documents: &[Value], mode: u32, check_mode: bool) -> Result<(bool, Vec<Value>)> {
    let text = to_yaml(documents);
    let (is_current, old) = match fs::metadata(path) {
        Ok(metadata) if !metadata.is_file() => bail!("it is not a regular file"),
        Ok(metadata) => {
            let old = fs::read(path)?;
            (old == text.as_bytes() && metadata.mode() & 0o7777 == mode, old)
        }
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => (false, Vec::new()),
        Err(error) => return Err(error.into()),
    };
    if !is_current && !check_mode {
        atomic_file::replace(path, &text, mode)?;
    }
    // What is not a Kubernetes object cannot be masked, so the diff leaves it out.
    let old = yaml::read(&String::from_utf8_lossy(&old)).map(|stream| stream.documents).unwrap_or_default();
    let old =
        manifest::documents(old, "", None).unwrap_or_default().into_iter().map(|document| document.object);
    Ok((!is_current, old.filter(|object| object["kind"].is_string()).collect()))
}
