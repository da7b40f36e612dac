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
        let draft = format!("{}.k8s-template-{}", self.folder, &base::random::text()?[..12]);
        self.pod.change(writer, &["mkdir", "-p", "-m", "700", &draft], None).await?;
        let copied = async {
            let checksums = self.unpack(writer, &draft).await?;
            self.verify(&draft, &checksums).await?;
            *has_moved = true;
            self.move_into_place(writer, &draft).await
        };
        let copied = copied.await;
        copied.and(self.pod.change(writer, &["rm", "-rf", &draft], None).await)
    }

    /// Returns the checksum of each file that was sent.
    async fn unpack(&self, writer: &Writer<'_>, draft: &str) -> Result<Vec<String>, Failure> {
        let flags = if self.keeps_owner { "-xmpf" } else { "-xmpof" };
        let mut command = vec!["tar", flags, "-", "-C", draft];
        let size;
        if !self.pod.can_close_input() {
            // Kubernetes 1.29 cannot end a command's input, for which tar waits. The script is constant, and gets the
            // path as an argument.
            let mut counter = Summing::new(io::sink()).map_err(anyhow::Error::from)?;
            outgoing::pack(&self.items, &mut counter)?;
            size = counter.size.to_string();
            command.splice(..0, ["sh", "-c", r#"head -c "$0" | "$@""#, &size]);
        }
        let (mut reader, pipe) = io::pipe().map_err(anyhow::Error::from)?;
        let items = self.items.clone();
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

    async fn verify(&self, draft: &str, sent: &[String]) -> Result<(), Failure> {
        let (files, others): (Vec<&Item>, Vec<&Item>) =
            self.items.iter().partition(|item| item.size().is_some());
        let drafts =
            |items: &[&Item]| Vec::from_iter(items.iter().map(|item| format!("{draft}/{}", item.name)));
        if self.pod.checksums(&drafts(&files)).await? != sent
            || self.pod.stat(&drafts(&others)).await?.contains(&None)
        {
            return Err(anyhow!("what has arrived is not what was sent, so nothing was replaced").into());
        }
        Ok(())
    }

    /// A new folder moves with all that it holds.
    async fn move_into_place(&self, writer: &Writer<'_>, draft: &str) -> Result<(), Failure> {
        let new_folders: HashSet<&str> =
            self.items.iter().filter(|item| item.is_folder()).map(|item| &*item.name).collect();
        let mut by_folder: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for item in &self.items {
            let parent = item.name.rsplit_once('/').map_or("", |(parent, _)| parent);
            if !new_folders.contains(parent) {
                by_folder.entry(parent).or_default().push(format!("{draft}/{}", item.name));
            }
        }
        for (parent, drafts) in by_folder {
            let destination = format!("{}{parent}/", self.folder);
            for batch in pod::batches(&drafts) {
                self.pod.change(writer, &[&["mv", "-f"], &batch[..], &[&destination]].concat(), None).await?;
            }
        }
        Ok(())
    }
}
