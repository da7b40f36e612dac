//! The files of a chart and its subcharts, read from a folder or an archive without helm.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};
use base::{limits, text};
use flate2::read::GzDecoder;
use openssl::sha::sha256;

use crate::engine::release::Fingerprint;

const DEEPEST: usize = 32;

pub struct File {
    /// The path below the chart or subchart that it belongs to, such as `templates/service.yaml`.
    pub path: String,
    pub is_of_subchart: bool,
    pub content: Vec<u8>,
}

impl File {
    pub fn digest(&self) -> String {
        hex::encode(&sha256(&self.content)[..16])
    }

    fn has_extension(&self, known: &[&str]) -> bool {
        self.path.rsplit_once('.').is_some_and(|(_, extension)| known.contains(&&*extension.to_lowercase()))
    }

    pub fn is_crd(&self) -> bool {
        self.path.starts_with("crds/") && self.has_extension(&["yaml", "yml", "json"])
    }

    /// Whether it is a template or the default values, and not an editor's backup of one.
    fn is_code(&self) -> bool {
        let is_template = self.path.starts_with("templates/") && !self.path.contains("/.");
        self.path == "values.yaml"
            || is_template && self.has_extension(&["yaml", "yml", "json", "tpl", "txt", "gotmpl"])
    }
}

#[derive(Default)]
pub struct Files {
    pub all: Vec<File>,
    bytes: usize,
}

impl Files {
    pub fn read(path: &Path) -> Result<Self> {
        let mut files = Self::default();
        let read = match path.is_dir() {
            true => files.add_folder(path, "", 0),
            false => text::read_file(path).and_then(|archive| files.add_archive(&archive, false, 0)),
        };
        read.map(|()| files).context("its files cannot be read")
    }

    fn add_folder(&mut self, folder: &Path, below: &str, depth: usize) -> Result<()> {
        if depth > DEEPEST {
            bail!("folders nest too deeply. Does a link lead back up?");
        }
        for entry in folder.read_dir()? {
            let entry = entry?;
            let (path, name) = (entry.path(), format!("{below}{}", entry.file_name().to_string_lossy()));
            if path.is_dir() && !entry.file_name().to_string_lossy().starts_with('.') {
                self.add_folder(&path, &format!("{name}/"), depth + 1)?;
            } else if path.is_file() {
                self.add(&name, text::read_file(&path).context(name.clone())?, false, depth)?;
            }
        }
        Ok(())
    }

    fn add_archive(&mut self, archive: &[u8], is_subchart: bool, depth: usize) -> Result<()> {
        for entry in tar::Archive::new(GzDecoder::new(archive)).entries()? {
            let entry = entry?;
            let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            if let Some((_chart, path)) =
                path.split_once('/').filter(|_| entry.header().entry_type().is_file())
            {
                let mut content = Vec::new();
                entry.take(limits::TEXT_BYTES as u64).read_to_end(&mut content)?;
                self.add(path, content, is_subchart, depth)?;
            }
        }
        Ok(())
    }

    /// A subchart counts the same whether it is a folder or an archive, so its name and packaging are left out.
    fn add(
        &mut self,
        mut path: &str,
        content: Vec<u8>,
        mut is_of_subchart: bool,
        depth: usize,
    ) -> Result<()> {
        self.bytes += content.len();
        if self.bytes > limits::TEXT_BYTES || depth > DEEPEST {
            bail!("it exceeds the limit of 256 MiB");
        }
        while let Some(inside) = path.strip_prefix("charts/") {
            match inside.split_once('/') {
                Some((_subchart, rest)) => (path, is_of_subchart) = (rest, true),
                None if inside.ends_with(".tgz") => return self.add_archive(&content, true, depth + 1),
                None => return Ok(()),
            }
        }
        // A lock file has the time at which it was made.
        if !["Chart.lock", "requirements.lock"].contains(&path) {
            let content = content.strip_prefix("\u{feff}".as_bytes()).map(Vec::from).unwrap_or(content);
            self.all.push(File { path: path.into(), is_of_subchart, content });
        }
        Ok(())
    }

    pub fn crds(&self) -> impl Iterator<Item = &File> {
        self.all.iter().filter(|file| file.is_crd())
    }

    pub fn fingerprint(&self) -> Fingerprint {
        let mut lines: Vec<(bool, String)> = (self.all.iter())
            .map(|file| (file.is_code() || file.is_crd(), format!("{} {}\n", file.path, file.digest())))
            .collect();
        lines.sort();
        let digest = |only_core: bool| {
            let text: String =
                lines.iter().filter(|(is_core, _)| *is_core || !only_core).map(|(_, line)| &**line).collect();
            hex::encode(&sha256(text.as_bytes())[..16])
        };
        Fingerprint { core: digest(true), whole: digest(false) }
    }

    /// Whether a template, or a value that one may render, calls the function `now`.
    pub fn reads_the_clock(&self, values: &str) -> bool {
        let call = regex::bytes::Regex::new(r#"(?-u)\{\{-?\s*(?:[^}/\s](?:[^}"]|"[^"]*")*[\s(|]|\()?now\b"#)
            .expect("a valid pattern");
        let texts = self.all.iter().filter(|file| file.is_code() && !file.path.ends_with("NOTES.txt"));
        texts.map(|file| &*file.content).chain([values.as_bytes()]).any(|text| call.is_match(text))
    }

    /// Whether an upgrade with the same `values` may render something else, apart from random values.
    pub fn may_follow_the_release(&self, values: &str) -> bool {
        let words =
            regex::bytes::Regex::new(r"lookup|IsUpgrade|IsInstall|Revision\b").expect("a valid pattern");
        let texts = self.all.iter().filter(|file| !file.is_crd() && !file.has_extension(&["md"]));
        texts.map(|file| &*file.content).chain([values.as_bytes()]).any(|text| words.is_match(text))
    }
}
