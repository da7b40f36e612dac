//! Takes in what a Pod sends. It is stored in numbered drafts, and reaches its place only once all of it has arrived.
//!
//! The container chooses the names in an archive, so none of them is trusted.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail};
use base::shutdown::Scratch;
use tar::{Archive, EntryType};

use super::checksum::{self, BUFFER_BYTES, Summing};

#[derive(Clone)]
enum Arrival {
    Folder,
    Link(PathBuf),
    File { draft: usize, size: u64, checksum: String, permissions: u32 },
}

pub struct Incoming {
    /// The file or folder that the names start from.
    root: PathBuf,
    /// `None` in check mode, where nothing is stored.
    drafts: Option<Scratch>,
    draft_count: usize,
    arrivals: BTreeMap<PathBuf, Arrival>,
    pub warnings: Vec<String>,
}

impl Incoming {
    pub fn new(root: &Path, stores: bool) -> Result<Self> {
        let root = root.canonicalize().or_else(|_| std::path::absolute(root))?;
        // The drafts must be on the same file system as their places.
        let folder = root.ancestors().find(|above| above.is_dir()).context("it has no folder")?;
        let drafts = stores.then(|| Scratch::new_in(folder)).transpose();
        let drafts = drafts
            .map_err(|error| anyhow::anyhow!("{} cannot be written: {}", folder.display(), error.kind()))?;
        Ok(Self { root, drafts, draft_count: 0, arrivals: BTreeMap::new(), warnings: Vec::new() })
    }

    fn draft_path(&self, number: usize) -> Option<PathBuf> {
        self.drafts.as_ref().map(|drafts| drafts.path().join(number.to_string()))
    }

    /// Opens the next draft. [`Self::close`] must follow before another is opened.
    pub fn open(&mut self) -> io::Result<Summing<Box<dyn Write>>> {
        self.draft_count += 1;
        Summing::new(match self.draft_path(self.draft_count) {
            Some(path) => Box::new(File::create(path)?) as Box<dyn Write>,
            None => Box::new(io::sink()),
        })
    }

    /// Notes that the open draft is the file `name`, and returns its checksum. The empty name is the root itself.
    pub fn close(
        &mut self,
        mut draft: Summing<Box<dyn Write>>,
        name: PathBuf,
        permissions: u32,
    ) -> io::Result<String> {
        let checksum = draft.checksum()?;
        let file = Arrival::File {
            draft: self.draft_count,
            size: draft.size,
            checksum: checksum.clone(),
            permissions,
        };
        self.arrivals.insert(name, file);
        Ok(checksum)
    }

    pub fn unpack(&mut self, stream: impl Read) -> Result<()> {
        let mut archive = Archive::new(BufReader::with_capacity(BUFFER_BYTES, stream));
        for entry in archive.entries()? {
            let mut entry = entry?;
            let (name, permissions) = (inside(&entry.path()?)?, entry.header().mode()?);
            let target = entry.link_name()?.unwrap_or_default().into_owned();
            match entry.header().entry_type() {
                EntryType::Directory => drop(self.arrivals.insert(name, Arrival::Folder)),
                _ if name.as_os_str().is_empty() => bail!("the archive is not that of a folder"),
                EntryType::Regular => {
                    let mut draft = self.open()?;
                    if io::copy(&mut BufReader::with_capacity(BUFFER_BYTES, &mut entry), &mut draft)?
                        != entry.size()
                    {
                        bail!("the archive ends in the middle of {name:?}");
                    }
                    self.close(draft, name, permissions)?;
                }
                EntryType::Link => self.add_twin(name, &inside(&target)?)?,
                EntryType::Symlink if stays_inside(&name, &target) => {
                    drop(self.arrivals.insert(name, Arrival::Link(target)))
                }
                EntryType::Symlink => self
                    .warnings
                    .push(format!("The link {name:?} is skipped, since it leads out of the folder.")),
                _ => self
                    .warnings
                    .push(format!("{name:?} is skipped, since it is neither a file, a folder nor a link.")),
            }
        }
        // An archive ends in two empty blocks, and the entries end after the first of them.
        if io::copy(&mut archive.into_inner(), &mut io::sink())? < 512 {
            bail!("the archive ends early");
        }
        Ok(())
    }

    /// A hard link becomes a file of its own.
    fn add_twin(&mut self, name: PathBuf, original: &Path) -> Result<()> {
        let Some(Arrival::File { draft, size, checksum, permissions }) = self.arrivals.get(original).cloned()
        else {
            self.warnings.push(format!("The hard link {name:?} is skipped, since it leads to no file."));
            return Ok(());
        };
        self.draft_count += 1;
        if let Some((from, to)) = self.draft_path(draft).zip(self.draft_path(self.draft_count)) {
            fs::copy(from, to)?;
        }
        self.arrivals.insert(name, Arrival::File { draft: self.draft_count, size, checksum, permissions });
        Ok(())
    }

    fn place(&self, name: &Path) -> PathBuf {
        self.root.iter().chain(name).collect()
    }

    /// Drops what is in its place already. It fails if something cannot be put there. Returns whether anything is left.
    pub fn compare(&mut self) -> Result<bool> {
        let mut same = Vec::new();
        for (name, arrival) in &self.arrivals {
            for above in name.ancestors().skip(1) {
                let is_in_the_way = !matches!(self.arrivals.get(above), None | Some(Arrival::Folder))
                    || fs::symlink_metadata(self.place(above)).is_ok_and(|metadata| !metadata.is_dir());
                if is_in_the_way {
                    bail!(
                        "{} is a link or a file, and nothing is written through it",
                        self.place(above).display()
                    );
                }
            }
            let place = self.place(name);
            let Ok(metadata) = fs::symlink_metadata(&place) else { continue };
            let is_same = match arrival {
                _ if metadata.is_dir() != matches!(arrival, Arrival::Folder) => {
                    bail!("{} is a folder on one side, and not on the other", place.display())
                }
                _ if !(metadata.is_file() || metadata.is_dir() || metadata.is_symlink()) => {
                    bail!("{} is a device, a pipe or a socket, and is not replaced", place.display())
                }
                Arrival::Folder => true,
                Arrival::Link(target) => fs::read_link(&place).is_ok_and(|old| old == *target),
                Arrival::File { size, checksum, .. } => {
                    metadata.is_file() && metadata.len() == *size && checksum::of_file(&place)? == *checksum
                }
            };
            same.extend(is_same.then(|| name.clone()));
        }
        same.iter().for_each(|name| drop(self.arrivals.remove(name)));
        Ok(!self.arrivals.is_empty())
    }

    /// Moves everything into its place. A file that is replaced keeps its permissions and, where possible, its owner.
    pub fn commit(&self) -> Result<()> {
        let Some(drafts) = &self.drafts else { return Ok(()) };
        for (name, arrival) in &self.arrivals {
            let place = self.place(name);
            let put = || match arrival {
                Arrival::Folder => fs::create_dir_all(&place),
                Arrival::Link(target) => {
                    let draft = drafts.path().join("link");
                    std::os::unix::fs::symlink(target, &draft).and_then(|()| fs::rename(draft, &place))
                }
                Arrival::File { draft, permissions, .. } => {
                    let draft = drafts.path().join(draft.to_string());
                    let old = fs::symlink_metadata(&place).ok().filter(fs::Metadata::is_file);
                    if let Some(old) = &old {
                        let _ = std::os::unix::fs::chown(&draft, Some(old.uid()), Some(old.gid()));
                    }
                    // The draft was created under the umask, which says who may read a new file.
                    let allowed = fs::metadata(&draft)?.mode() & 0o644;
                    let mode = old.map_or(permissions & (allowed | allowed >> 2 & 0o111) | 0o600, |old| {
                        old.mode() & 0o777
                    });
                    fs::set_permissions(&draft, Permissions::from_mode(mode))
                        .and_then(|()| fs::rename(draft, &place))
                }
            };
            let made = place.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| put());
            made.with_context(|| format!("{} cannot be written", place.display()))?;
        }
        Ok(())
    }
}

/// Refuses a name that is absolute, or that has `..` in it.
fn inside(name: &Path) -> Result<PathBuf> {
    let parts = name.components().filter(|part| *part != Component::CurDir);
    if !parts.clone().all(|part| matches!(part, Component::Normal(_))) {
        bail!("the archive has the name {name:?}, which leads out of local_path");
    }
    Ok(parts.collect())
}

/// A `..` may only come first, since after the name of another link it could lead anywhere.
fn stays_inside(link: &Path, target: &Path) -> bool {
    let parts = Vec::from_iter(target.components().filter(|part| *part != Component::CurDir));
    let ups = parts.iter().take_while(|part| **part == Component::ParentDir).count();
    ups < link.components().count() && parts[ups..].iter().all(|part| matches!(part, Component::Normal(_)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each entry is `NAME`, or `NAME>TARGET` for a link. The names are written as they are, without a check.
    fn archive(entries: &str) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for entry in entries.split(' ') {
            let (mut header, (name, target)) =
                (tar::Header::new_old(), entry.split_once('>').unwrap_or((entry, "")));
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
            header.set_entry_type(if target.is_empty() { EntryType::Regular } else { EntryType::Symlink });
            let content = if target.is_empty() { &b"new"[..] } else { b"" };
            header.set_size(content.len() as u64);
            header.set_mode(0o4755);
            header.set_cksum();
            builder.append(&header, content).unwrap();
        }
        builder.into_inner().unwrap()
    }

    fn take_in(root: &Path, archive: &[u8]) -> Result<Vec<String>> {
        let mut incoming = Incoming::new(root, true)?;
        incoming.unpack(archive)?;
        incoming.compare()?;
        incoming.commit().map(|()| incoming.warnings)
    }

    #[test]
    fn nothing_is_written_outside_or_through_a_link() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("root");
        fs::create_dir(&root).unwrap();
        std::os::unix::fs::symlink("..", root.join("planted")).unwrap();
        for entries in
            ["good ../evil", "good /evil", "good a/../../evil", "good planted/evil", "good here>. here/evil"]
        {
            assert!(take_in(&root, &archive(entries)).is_err(), "{entries}");
            assert_eq!((folder.path().read_dir().unwrap().count(), root.read_dir().unwrap().count()), (1, 1));
        }
        assert_eq!(
            take_in(&root, &archive("a/file a/in>../a/file up>.. root>/ here>. far>here/..")).unwrap().len(),
            3
        );
        assert_eq!(fs::metadata(root.join("a/in")).unwrap().mode() & 0o7722, 0o700);
        std::os::unix::net::UnixListener::bind(root.join("socket")).unwrap();
        assert!(take_in(&root, &archive("socket")).is_err());
    }

    #[test]
    fn an_archive_that_is_cut_anywhere_replaces_nothing() {
        let (folder, whole) = (tempfile::tempdir().unwrap(), archive("a b"));
        fs::write(folder.path().join("a"), "old").unwrap();
        for length in (0..whole.len()).step_by(128) {
            assert!(take_in(folder.path(), &whole[..length]).is_err(), "{length}");
        }
        assert_eq!(fs::read_to_string(folder.path().join("a")).unwrap(), "old");
    }
}
