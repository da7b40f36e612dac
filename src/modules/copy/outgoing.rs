//! The local files that go to a Pod, and their tar archive.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tar::{Builder, EntryType, Header};

use super::checksum::{self, BUFFER_BYTES, Summing};

#[derive(Clone)]
pub struct Item {
    /// The path below the folder in the container. A folder comes before what it holds.
    pub name: String,
    pub content: Content,
    pub permissions: u32,
    pub owner: (u64, u64),
}

#[derive(Clone)]
pub enum Content {
    Folder,
    Link(PathBuf),
    File { path: PathBuf, size: u64 },
    Text(String),
}

impl Item {
    /// `None` for anything but a file.
    pub fn size(&self) -> Option<u64> {
        match &self.content {
            Content::File { size, .. } => Some(*size),
            Content::Text(text) => Some(text.len() as u64),
            Content::Folder | Content::Link(_) => None,
        }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.content, Content::Folder)
    }

    pub fn checksum(&self) -> Result<String> {
        Ok(checksum::of(self.open()?)?)
    }

    fn open(&self) -> Result<Box<dyn Read + '_>> {
        Ok(match &self.content {
            Content::File { path, size } => {
                let file = File::open(path).with_context(|| format!("{} cannot be read", path.display()))?;
                Box::new(BufReader::with_capacity(BUFFER_BYTES, file.take(*size)))
            }
            Content::Text(text) => Box::new(text.as_bytes()),
            Content::Folder | Content::Link(_) => Box::new(io::empty()),
        })
    }
}

/// Lists `path` under the name `name`, with all below it. Only `path` itself is followed if it is a link. With an empty
/// name, a folder is left out, and only what it holds is listed.
pub fn list(path: &Path, name: &str) -> Result<Vec<Item>> {
    let real = path.canonicalize().with_context(|| format!("{} cannot be read", path.display()))?;
    let (mut items, mut waiting) = (Vec::new(), vec![(real, name.to_owned())]);
    while let Some((path, name)) = waiting.pop() {
        let unreadable = || format!("{} cannot be read", path.display());
        let metadata = fs::symlink_metadata(&path).with_context(unreadable)?;
        let content = if metadata.is_dir() {
            for child in fs::read_dir(&path).with_context(unreadable)? {
                let child = child?;
                let Ok(own) = child.file_name().into_string() else {
                    bail!("the name of {} is not UTF-8", child.path().display());
                };
                waiting.push((child.path(), if name.is_empty() { own } else { format!("{name}/{own}") }));
            }
            Content::Folder
        } else if metadata.is_symlink() {
            Content::Link(fs::read_link(&path)?)
        } else if metadata.is_file() {
            Content::File { path, size: metadata.len() }
        } else {
            bail!("{} is neither a file, a folder nor a link", path.display());
        };
        let owner = (metadata.uid().into(), metadata.gid().into());
        items.extend((!name.is_empty()).then(|| Item {
            name,
            content,
            permissions: metadata.mode() & 0o7777,
            owner,
        }));
    }
    Ok(items)
}

/// Writes the archive. Returns the checksum of each file in it.
pub fn pack(items: &[Item], output: impl Write) -> Result<Vec<String>> {
    let (mut archive, mut checksums) =
        (Builder::new(BufWriter::with_capacity(BUFFER_BYTES, output)), Vec::new());
    for item in items {
        let mut header = Header::new_gnu();
        header.set_mode(item.permissions);
        header.set_uid(item.owner.0);
        header.set_gid(item.owner.1);
        header.set_size(item.size().unwrap_or_default());
        if let Content::Link(target) = &item.content {
            header.set_entry_type(EntryType::Symlink);
            archive.append_link(&mut header, &item.name, target)?;
            continue;
        }
        header.set_entry_type(if item.is_folder() { EntryType::Directory } else { EntryType::Regular });
        let mut content = Summing::new(item.open()?)?;
        archive.append_data(&mut header, &item.name, &mut content)?;
        match item.size() {
            Some(size) if size != content.size => bail!("{} has shrunk while it was read", item.name),
            Some(_) => checksums.push(content.checksum()?),
            None => {}
        }
    }
    archive.into_inner()?.flush()?;
    Ok(checksums)
}
