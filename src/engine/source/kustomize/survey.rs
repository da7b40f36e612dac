//! Finds the templates, Vault files and Secret values of a kustomization.
//!
//! The survey has no list of kustomize's fields. It follows any string that names a file or another kustomization, both
//! in a kustomization and in the configuration of a built-in plugin. That may be more than kustomize reads, so a
//! problem with such a file is reported only if the build fails.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use base::yaml::Dialect;
use base::{text, yaml};
use cluster::object::kinds::secret_values;
use jinja::Settings;
use serde_json::Value;

use crate::engine::source::{FoundFile, Loader};

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

fn with_j2(path: &Path) -> PathBuf {
    path.with_added_extension("j2")
}

fn kustomization_in(directory: &Path) -> Option<&'static str> {
    FILE_NAMES
        .into_iter()
        .find(|name| directory.join(name).is_file() || with_j2(&directory.join(name)).is_file())
}

pub fn is_kustomization(directory: &Path) -> bool {
    kustomization_in(directory).is_some()
}

/// What a string means, judging by the field that holds it. kustomize matches field names case-insensitively.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// A manifest or a patch, given as a path or inline.
    Manifest,
    /// A generator's `KEY=value`.
    Literal,
    /// A file of `KEY=value` lines.
    Pairs,
    /// A file whose whole content a generator uses as one value.
    Data,
}

struct Mention {
    text: String,
    role: Role,
    is_secret: bool,
}

fn mentions(value: &Value, role: Role, is_secret: bool) -> Vec<Mention> {
    let below = |(key, value): (&String, &Value)| match key.to_lowercase().as_str() {
        "secretgenerator" => mentions(value, role, true),
        "literals" => mentions(value, Role::Literal, is_secret),
        "envs" | "env" => mentions(value, Role::Pairs, is_secret),
        "files" => mentions(value, Role::Data, is_secret),
        _ => mentions(value, role, is_secret),
    };
    match value {
        Value::String(text) => vec![Mention { text: text.clone(), role, is_secret }],
        Value::Array(items) => items.iter().flat_map(|item| mentions(item, role, is_secret)).collect(),
        Value::Object(fields) => fields.iter().flat_map(below).collect(),
        _ => Vec::new(),
    }
}

#[derive(Default)]
pub struct Survey {
    /// The files and folders that the kustomizations name, with symlinks not yet resolved.
    pub mentioned: BTreeSet<PathBuf>,
    /// The content of each file that was rendered or decrypted.
    pub replaced: BTreeMap<PathBuf, Vec<u8>>,
    pub needs_copy: bool,
    pub problem: Option<anyhow::Error>,
}

struct Surveyor<'a, 'b> {
    survey: Survey,
    loader: &'a mut Loader<'b>,
    settings: Option<&'a Settings>,
    /// The kustomizations that led to the current file. A plugin's paths are relative to the one that lists it.
    chain: Vec<FoundFile>,
    /// Each kustomization that was visited, with the one that listed it.
    visited: BTreeSet<(PathBuf, Option<PathBuf>)>,
}

impl Survey {
    pub fn of(root: &FoundFile, loader: &mut Loader, settings: Option<&Settings>) -> Result<Self> {
        let (chain, visited) = Default::default();
        let mut surveyor = Surveyor { survey: Self::default(), loader, settings, chain, visited };
        surveyor.kustomization(root)?;
        Ok(surveyor.survey)
    }
}

impl Surveyor<'_, '_> {
    fn tolerate<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.survey.problem.get_or_insert(error)).ok()
    }

    fn kustomization(&mut self, named: &FoundFile) -> Result<()> {
        let Some(name) = kustomization_in(&named.path) else { return Ok(()) };
        self.survey.mentioned.insert(named.path.clone());
        let directory = FoundFile { label: named.label.clone(), path: named.path.canonicalize()? };
        let parent = self.chain.last().map(|parent| parent.path.clone());
        let is_cycle = self.chain.iter().any(|earlier| earlier.path == directory.path);
        if is_cycle || !self.visited.insert((directory.path.clone(), parent)) {
            return Ok(());
        }
        let file = directory.child(name);
        let Some(text) = self.read(&file, Role::Manifest)? else { return Ok(()) };
        let kustomizations = self.loader.parse(&text, &file.label)?;
        self.chain.push(directory.clone());
        for mention in mentions(&kustomizations.into(), Role::Manifest, false) {
            self.follow(&directory, &mention)?;
        }
        self.chain.pop();
        Ok(())
    }

    fn follow(&mut self, directory: &FoundFile, mention: &Mention) -> Result<()> {
        let Mention { text, role, is_secret } = mention;
        let keyed = text.split_once('=').filter(|_| *role == Role::Data).map(|(_, path)| path);
        let mut entry = directory.child(keyed.unwrap_or(text));
        entry.path = lexical(&entry.path);
        let is_path = *role != Role::Literal && !keyed.unwrap_or(text).starts_with('/');
        if is_path && entry.path.is_dir() {
            return self.kustomization(&entry);
        }
        let content = if is_path { self.read(&entry, *role)? } else { None };
        match (role, content) {
            (Role::Manifest, Some(content)) => self.manifest(&content, &entry.label)?,
            (Role::Manifest, None) if text.contains(['\n', '{']) => {
                self.manifest(text, &format!("{}, in an inline patch", directory.label))?
            }
            (Role::Literal, _) if *is_secret => self.loader.secrets.learn_pairs(text),
            (_, Some(content)) if *is_secret => self.loader.secrets.learn_pairs(&content),
            _ => {}
        }
        Ok(())
    }

    fn manifest(&mut self, text: &str, label: &str) -> Result<()> {
        let stream = yaml::read(text).map_err(|error| anyhow!("{label}, {error}"));
        // A manifest must parse. Otherwise kustomize would read a password that starts with `!` as a YAML tag, and
        // store an empty value.
        let stream = if text.contains("apiVersion:") { Some(stream?) } else { self.tolerate(stream) };
        for document in stream.into_iter().flat_map(|stream| stream.documents) {
            secret_values::learn_patch(self.loader.secrets, &document);
            if document["apiVersion"] != "builtin" {
                continue;
            }
            for mention in mentions(&document, Role::Manifest, document["kind"] == "SecretGenerator") {
                self.chain
                    .clone()
                    .iter()
                    .try_for_each(|directory| self.follow_from_plugin(directory, &mention))?;
            }
        }
        Ok(())
    }

    /// A plugin's configuration may name its own file, which must not be followed again.
    fn follow_from_plugin(&mut self, directory: &FoundFile, mention: &Mention) -> Result<()> {
        let is_known = self.survey.mentioned.contains(&lexical(&directory.path.join(&mention.text)));
        if is_known && mention.role == Role::Manifest { Ok(()) } else { self.follow(directory, mention) }
    }

    /// Reads the text of `wanted`, or renders `wanted.j2` in its place. `None` if there is no usable text.
    fn read(&mut self, wanted: &FoundFile, role: Role) -> Result<Option<String>> {
        let template = FoundFile { label: format!("{}.j2", wanted.label), path: with_j2(&wanted.path) };
        let source = match (wanted.path.is_file(), template.path.is_file()) {
            (true, true) if self.settings.is_some() => {
                bail!("Both {} and {} exist. Keep one.", wanted.label, template.label)
            }
            (true, _) => wanted,
            (false, true) => &template,
            (false, false) => return Ok(None),
        };
        let content = self.content(source, wanted, role);
        let Some(content) = self.tolerate(content) else { return Ok(None) };
        self.survey.mentioned.insert(wanted.path.clone());
        let text = text::decode(content).with_context(|| source.label.clone());
        Ok(if role == Role::Data { text.ok() } else { self.tolerate(text) })
    }

    fn content(&mut self, source: &FoundFile, wanted: &FoundFile, role: Role) -> Result<Vec<u8>> {
        if let Some(known) = self.survey.replaced.get(&wanted.path) {
            return Ok(known.clone());
        }
        let stands_in = source.path != wanted.path;
        let is_template = stands_in || role != Role::Data && source.label.ends_with(".j2");
        let content = match self.settings {
            Some(_) if is_template => {
                // Set this first: if rendering fails, kustomize must find the file missing, not read it unrendered.
                self.survey.needs_copy = true;
                self.loader
                    .text(source, self.settings, (role != Role::Data).then_some(Dialect::Manifest))?
                    .into_bytes()
            }
            None if stands_in => {
                bail!("{} is a template. Use the option 'template', not 'src'.", source.label)
            }
            _ if text::is_vault_file(&source.path) => {
                self.survey.needs_copy = true;
                self.loader.files().bytes(source)?
            }
            _ => return self.loader.files().bytes(source),
        };
        self.survey.replaced.insert(wanted.path.clone(), content.clone());
        Ok(content)
    }
}

/// Resolves `.` and `..` in a path without looking at the file system.
fn lexical(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(clean.pop()),
            Component::CurDir => {}
            other => clean.push(other),
        }
    }
    clean
}
