//! Replaces a file so that nobody ever sees half of it.

use std::fs;
use std::fs::{File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result};

use crate::shutdown::Scratch;

/// Writes a file atomically. If `path` is a symbolic link, its target is replaced. The file keeps its owner and group
/// if this user is allowed to set them.
pub fn replace(path: &Path, text: &str, mode: u32) -> Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().context("it has no folder")?;
    // The temporary file has no `.yaml` or `.json` extension, because k3s applies every manifest that appears in its
    // manifests folder.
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
