//! The `dest` option: the documents as one YAML file.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::manifest::{self, yaml};
use crate::shutdown::Scratch;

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
        replace(path, &text, mode)?;
    }
    // What is not a Kubernetes object cannot be masked, so the diff leaves it out.
    let old = yaml::read(&String::from_utf8_lossy(&old)).map(|stream| stream.documents).unwrap_or_default();
    let old =
        manifest::documents(old, "", None).unwrap_or_default().into_iter().map(|document| document.object);
    Ok((!is_current, old.filter(|object| object["kind"].is_string()).collect()))
}

/// Writes a file atomically, through a link if it is one, keeping its owner where that is allowed.
pub fn replace(path: &Path, text: &str, mode: u32) -> Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().context("it has no folder")?;
    // The draft has no manifest's extension, since k3s applies whatever appears in its folder.
    let scratch =
        Scratch::new_in(folder).map_err(|error| anyhow::anyhow!("{}: {}", folder.display(), error.kind()))?;
    let draft = scratch.write(Path::new("draft"), text.as_bytes())?;
    File::open(&draft)?.sync_all()?;
    if let Ok(old) = fs::metadata(&path) {
        let _ = std::os::unix::fs::chown(&draft, Some(old.uid()), Some(old.gid()));
    }
    fs::set_permissions(&draft, Permissions::from_mode(mode))?;
    Ok(fs::rename(draft, path)?)
}
