//! Replaces a file so that nobody ever sees half of it.

use std::fs;
use std::fs::{File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result};

use crate::shutdown::Scratch;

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
