//! Copies to a Pod. What differs is unpacked into a draft folder beside its place, verified there, and then moved.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::Path;

use anyhow::anyhow;
use cluster::Writer;

use super::checksum::Summing;
use super::outgoing::{self, Content, Item};
use super::pod::{self, Pod, Stat};
use super::{Arguments, folder_and_name};
use crate::engine::failure::Failure;

pub struct Upload<'a> {
    pod: &'a Pod<'a>,
    /// The folder in the container that the names of the items start from. It ends in a slash.
    folder: String,
    /// What is missing or differs in the container.
    items: Vec<Item>,
    keeps_owner: bool,
}

impl<'a> Upload<'a> {
    /// Finds out what has to be copied. It only reads.
    pub async fn plan(pod: &'a Pod<'a>, arguments: &Arguments, local: &Path) -> Result<Self, Failure> {
        let remote = arguments.remote();
        let there = pod.stat_target(&remote).await?;
        let is_into_folder = there.is_some_and(Stat::is_folder) || remote.ends_with('/') && !local.is_dir();
        let (mut folder, mut name) = folder_and_name(&remote);
        if is_into_folder {
            folder = format!("{}/", remote.trim_end_matches('/'));
            name = local
                .file_name()
                .filter(|_| !arguments.is_only_contents)
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
        }
        let (mut items, keeps_owner) = match &arguments.content {
            Some(_) if is_into_folder => {
                return Err(anyhow!("remote_path is a folder, but content needs the name of a file").into());
            }
            Some(text) => {
                let (permissions, owner) =
                    there.map_or((0o600, (0, 0)), |stat| (stat.permissions(), stat.owner));
                (
                    vec![Item { name, content: Content::Text(text.clone()), permissions, owner }],
                    there.is_some(),
                )
            }
            None => (outgoing::list(local, &name)?, !arguments.no_preserve),
        };
        let keeps_permissions = arguments.content.is_some() || !arguments.no_preserve;
        items.iter_mut().filter(|_| !keeps_permissions).for_each(|item| item.permissions &= 0o755);
        let mut upload = Self { pod, folder, items, keeps_owner };
        upload.drop_what_is_there(keeps_permissions).await?;
        Ok(upload)
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    fn place(&self, item: &Item) -> String {
        format!("{}{}", self.folder, item.name)
    }

    async fn drop_what_is_there(&mut self, compares_permissions: bool) -> Result<(), Failure> {
        // With the slash, a link to a folder counts as that folder.
        let place = |item: &Item| self.place(item) + if item.is_folder() { "/" } else { "" };
        let stats = self.pod.stat(&Vec::from_iter(self.items.iter().map(place))).await?;
        let (mut same, mut alike) = (HashSet::new(), Vec::new());
        for (item, stat) in self.items.iter().zip(stats).filter_map(|(item, stat)| Some((item, stat?))) {
            match &item.content {
                Content::Folder => drop(same.insert(item.name.clone())),
                _ if stat.is_folder() => {
                    return Err(
                        anyhow!("{} is a folder in the container, but not here", self.place(item)).into()
                    );
                }
                Content::Link(target) if stat.is_link() => {
                    let mut output = Vec::new();
                    self.pod.read(&["readlink", &self.place(item)], &mut output).await?;
                    let is_same = output.strip_suffix(b"\n") == Some(target.as_os_str().as_encoded_bytes());
                    same.extend(is_same.then(|| item.name.clone()));
                }
                _ if compares_permissions && stat.permissions() != item.permissions => {}
                _ => alike.extend((stat.is_file() && item.size() == Some(stat.size)).then_some(item)),
            }
        }
        let checksums =
            self.pod.checksums(&Vec::from_iter(alike.iter().map(|item| self.place(item)))).await?;
        for (item, checksum) in alike.into_iter().zip(checksums) {
            same.extend((item.checksum()? == checksum).then(|| item.name.clone()));
        }
        self.items.retain(|item| !same.contains(&item.name));
        Ok(())
    }

    /// `has_moved` is set once anything may have reached its place.
    pub async fn carry_out(&self, writer: &Writer<'_>, has_moved: &mut bool) -> Result<(), Failure> {
        let drafts = Drafts::new(
            &self.folder,
            &self.items,
            &format!(".k8s-template-{}", &base::random::text()?[..12]),
        );
        let copied = async {
            self.change_each(writer, &["mkdir", "-p", "-m", "700"], &drafts.folders, None).await?;
            let checksums = self.unpack(writer, &drafts.items).await?;
            self.verify(&drafts.items, &checksums).await?;
            *has_moved = true;
            for (destination, paths) in &drafts.moves {
                self.change_each(writer, &["mv", "-f"], paths, Some(destination)).await?;
            }
            Ok(())
        };
        let copied = copied.await;
        copied.and(self.change_each(writer, &["rm", "-rf"], &drafts.folders, None).await)
    }

    async fn change_each(
        &self,
        writer: &Writer<'_>,
        start: &[&str],
        paths: &[String],
        end: Option<&str>,
    ) -> Result<(), Failure> {
        for batch in pod::batches(paths) {
            self.pod.change(writer, &[start, &batch, end.as_slice()].concat(), None).await?;
        }
        Ok(())
    }

    /// Returns the checksum of each file that was sent.
    async fn unpack(&self, writer: &Writer<'_>, items: &[Item]) -> Result<Vec<String>, Failure> {
        let flags = if self.keeps_owner { "-xmpf" } else { "-xmpof" };
        let mut command = vec!["tar", flags, "-", "-C", &self.folder];
        let size;
        if !self.pod.can_close_input() {
            // Kubernetes 1.29 cannot end a command's input, for which tar waits. The script is constant, and gets the
            // path as an argument.
            let mut counter = Summing::new(io::sink()).map_err(anyhow::Error::from)?;
            outgoing::pack(items, &mut counter)?;
            size = counter.size.to_string();
            command.splice(..0, ["sh", "-c", r#"head -c "$0" | "$@""#, &size]);
        }
        let (mut reader, pipe) = io::pipe().map_err(anyhow::Error::from)?;
        let items = items.to_vec();
        let packer = std::thread::spawn(move || outgoing::pack(&items, pipe));
        let unpacked = self.pod.change(writer, &command, Some(&mut reader)).await;
        drop(reader);
        match packer.join().unwrap_or_else(|_| Err(anyhow!("the archive cannot be made"))) {
            // The pipe breaks if tar ends early, and then tar knows why.
            Err(error)
                if error
                    .downcast_ref::<io::Error>()
                    .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
            {
                unpacked.and(Err(error.into()))
            }
            Err(error) => Err(error.into()),
            Ok(checksums) => unpacked.map(|()| checksums),
        }
    }

    async fn verify(&self, items: &[Item], sent: &[String]) -> Result<(), Failure> {
        let (files, others): (Vec<&Item>, Vec<&Item>) = items.iter().partition(|item| item.size().is_some());
        let places = |items: &[&Item]| Vec::from_iter(items.iter().map(|item| self.place(item)));
        if self.pod.checksums(&places(&files)).await? != sent
            || self.pod.stat(&places(&others)).await?.contains(&None)
        {
            return Err(anyhow!("what has arrived is not what was sent, so nothing was replaced").into());
        }
        Ok(())
    }
}

/// Where the items are unpacked. Each folder that exists gets a draft folder of its own, since it may be another volume,
/// and only a move within one volume replaces a file in one step.
#[derive(Default)]
struct Drafts {
    /// The items, under the names of their drafts.
    items: Vec<Item>,
    folders: Vec<String>,
    /// The drafts that move into each folder. A new folder moves with all that it holds.
    moves: BTreeMap<String, Vec<String>>,
}

impl Drafts {
    fn new(top: &str, items: &[Item], draft: &str) -> Self {
        let new_folders: HashSet<&str> =
            items.iter().filter(|item| item.is_folder()).map(|item| &*item.name).collect();
        let mut drafts = Self::default();
        for item in items {
            let mut slashes = item.name.rmatch_indices('/').map(|(at, _)| at);
            let end = slashes.find(|at| !new_folders.contains(&item.name[..*at])).map_or(0, |at| at + 1);
            let (existing, rest) = item.name.split_at(end);
            let name = format!("{existing}{draft}/{rest}");
            if !rest.contains('/') {
                drafts.moves.entry(format!("{top}{existing}")).or_default().push(format!("{top}{name}"));
            }
            drafts.items.push(Item { name, ..item.clone() });
        }
        drafts.folders = drafts.moves.keys().map(|folder| format!("{folder}{draft}")).collect();
        drafts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_lies_in_the_folder_that_it_moves_into() {
        let item = |name: &str, content| Item { name: name.into(), content, permissions: 0, owner: (0, 0) };
        let file = |name| item(name, Content::Text(String::new()));
        let drafts =
            Drafts::new("/", &[file("data/a"), item("data/new", Content::Folder), file("data/new/b")], ".d");
        assert_eq!(
            Vec::from_iter(drafts.items.iter().map(|item| &item.name)),
            ["data/.d/a", "data/.d/new", "data/.d/new/b"]
        );
        assert_eq!(drafts.folders, ["/data/.d"]);
        assert_eq!(drafts.moves["/data/"], ["/data/.d/a", "/data/.d/new"]);
    }
}
