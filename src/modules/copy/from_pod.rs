//! Copies from a Pod: a file with `cat`, and a folder with `tar`.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, anyhow};

use super::incoming::Incoming;
use super::pod::{Pod, Stat};
use super::{Arguments, checksum, folder_and_name};
use crate::engine::failure::Failure;

/// Returns what has arrived, or `None` if a file needs no copy. With `stores` unset, only checksums are kept.
pub async fn fetch(
    pod: &Pod<'_>,
    arguments: &Arguments,
    local: &Path,
    stores: bool,
) -> Result<Option<Incoming>, Failure> {
    let remote = arguments.remote();
    let stat = pod.stat_target(&remote).await?;
    let stat = stat.with_context(|| {
        format!("{} does not exist in the container, or may not be read", arguments.remote_path)
    })?;
    let (_, name) = folder_and_name(&remote);
    let is_only_contents = remote.ends_with('/') || matches!(&*name, "." | "..");
    let is_into_folder = local.is_dir() || arguments.is_only_contents && !stat.is_folder();
    let place = if is_into_folder && !is_only_contents { local.join(name) } else { local.to_owned() };
    if stat.is_folder() {
        return fetch_folder(pod, &remote, Incoming::new(&place, stores)?).await.map(Some);
    }
    if !stat.is_file() {
        return Err(anyhow!("{} is neither a file nor a folder", arguments.remote_path).into());
    }
    let paths = [remote.clone()];
    if place.metadata().is_ok_and(|old| old.is_file() && old.len() == stat.size) {
        let old = checksum::of_file(&place).with_context(|| format!("{} cannot be read", place.display()))?;
        if pod.checksums(&paths).await? == [old] {
            return Ok(None);
        }
    }
    fetch_file(pod, &remote, stat, Incoming::new(&place, stores)?).await.map(Some)
}

async fn fetch_file(
    pod: &Pod<'_>,
    remote: &str,
    stat: Stat,
    mut incoming: Incoming,
) -> Result<Incoming, Failure> {
    let (mut draft, command, paths) =
        (incoming.open().map_err(anyhow::Error::from)?, ["cat", remote], [remote.to_owned()]);
    let ((), expected) = tokio::try_join!(pod.read(&command, &mut draft), pod.checksums(&paths))?;
    let size = draft.size;
    if [incoming.close(draft, PathBuf::new(), stat.permissions()).map_err(anyhow::Error::from)?]
        == expected[..]
    {
        return Ok(incoming);
    }
    // A log may grow at any time. Its copy is good if it has all that was there at the start.
    let has_grown =
        pod.stat_target(remote).await?.is_some_and(|now| now.size > stat.size && now.size >= size);
    if !has_grown || size < stat.size {
        return Err(anyhow!("what has arrived is not what the container has, so nothing was replaced").into());
    }
    incoming.warnings.push(format!("{remote} grew during the copy, so only its length could be verified."));
    Ok(incoming)
}

async fn fetch_folder(pod: &Pod<'_>, remote: &str, mut incoming: Incoming) -> Result<Incoming, Failure> {
    let (reader, mut pipe) = io::pipe().map_err(anyhow::Error::from)?;
    let unpacker = std::thread::spawn(move || incoming.unpack(reader).map(|()| incoming));
    let sent = pod.read(&["tar", "-cf", "-", "-C", remote, "."], &mut pipe).await;
    drop(pipe);
    let unpacked = unpacker.join().unwrap_or_else(|_| Err(anyhow!("the archive cannot be read")));
    match sent {
        // GNU's tar gives this exit code, and a whole archive, if a file such as a log has changed while it was read.
        Err(failure)
            if failure.message.starts_with("tar in the container ended with exit code 1:")
                && failure.message.contains("changed as we read it") =>
        {
            let mut incoming = unpacked?;
            incoming
                .warnings
                .push(format!("Files in {remote} changed during the copy, so they may not fit together."));
            Ok(incoming)
        }
        // The pipe breaks if the archive is refused, and then the unpacker knows why.
        Err(failure) if unpacked.is_ok() || !failure.message.contains("Broken pipe") => Err(failure),
        _ => Ok(unpacked?),
    }
}
