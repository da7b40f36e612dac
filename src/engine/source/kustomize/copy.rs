//! A copy of a kustomization that mirrors absolute paths and links, so that kustomize sees the same tree.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use base::shutdown::Scratch;

/// Where an absolute path lies in the copy.
pub fn inside(path: &Path) -> PathBuf {
    path.components().skip(1).collect()
}

/// `replaced` holds the content of the files that are not copied as they are.
pub fn make(
    scratch: &Scratch,
    mentioned: &BTreeSet<PathBuf>,
    replaced: &BTreeMap<PathBuf, Vec<u8>>,
) -> io::Result<()> {
    for path in mentioned {
        let real = copy_links(scratch, path)?;
        // What cannot be read is left for kustomize to miss, if it needs it at all.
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

/// Makes each link on the way to `path` lead to its target's place in the copy. Returns the path without links.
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
