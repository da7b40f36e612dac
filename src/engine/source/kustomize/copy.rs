//! Copies a kustomization. The copy mirrors absolute paths and symlinks, so that kustomize sees the same tree.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use base::shutdown::Scratch;

/// The location of an absolute path in the copy, relative to the copy's root.
pub fn inside(path: &Path) -> PathBuf {
    path.components().skip(1).collect()
}

/// Copies the `mentioned` files into `scratch`. The files in `replaced` get the given content instead of their own.
pub fn make(
    scratch: &Scratch,
    mentioned: &BTreeSet<PathBuf>,
    replaced: &BTreeMap<PathBuf, Vec<u8>>,
) -> io::Result<()> {
    for path in mentioned {
        let real = copy_links(scratch, path)?;
        // Skip a file that cannot be read. If kustomize needs it, kustomize reports it as missing.
        if real.is_file()
            && let Ok(content) = std::fs::read(&real)
        {
            scratch.write(&inside(&real), &content)?;
        }
    }
    for (path, content) in replaced {
        scratch.write(&inside(&copy_links(scratch, path)?), content)?;
    }
    Ok(())
}

/// Recreates each symlink along `path` in the copy, pointing at the copy of its target. Returns `path`
/// with all symlinks resolved.
fn copy_links(scratch: &Scratch, path: &Path) -> io::Result<PathBuf> {
    let mut real = PathBuf::new();
    for component in path.components() {
        real.push(component);
        if real.is_symlink() {
            let target = real.canonicalize()?;
            scratch.link(&inside(&real), &inside(&target))?;
            real = target;
        }
    }
    Ok(real)
}
