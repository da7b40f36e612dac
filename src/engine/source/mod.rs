//! Loads documents from the task's paths, URLs and inline definitions.

mod chart;
mod crds;
mod directory;
pub mod download;
mod files;
mod kubeconfig;
mod kustomize;
mod options;
mod patches;
mod printed;
mod vault_files;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use base::environment::Environment;
use base::masking::Secrets;
use base::text::decode;
use base::yaml::{Dialect, RepeatedKey, Stream};
use base::{limits, text, yaml};
use cluster::object::Object;
use cluster::object::kinds::{secret, secret_values};
use cluster::{Access, object};
pub use files::Files;
use files::FoundFile;
use jinja::{Origins, Output, Rendering, Settings, Templar, Template};
pub use options::{Options, Patch};
use printed::Rendered;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use vault_files::{LookupHints, read_by_lookups};

use crate::engine::frontend::Frontend;
use crate::engine::manifest;
use crate::engine::manifest::trace::Trace;
use crate::engine::manifest::{Document, Part, Position, checks};
use crate::engine::release::Release;
use crate::engine::state::State;

/// What has been loaded from the task's sources so far.
#[derive(Default, Serialize, Deserialize)]
pub struct Loaded {
    pub documents: Vec<Document>,
    /// The release of the task's chart. `None` without a chart, and for `state: rendered`.
    pub release: Option<Release>,
    pub templates: Vec<Rendering>,
    pub warnings: Vec<String>,
    /// Values that came from the Vault.
    pub vaulted: Vec<String>,
    /// The files in directories that look like manifests or templates, and were not read.
    pub unread: Vec<String>,
    traces: Vec<Arc<Trace>>,
    bytes: usize,
}

impl Loaded {
    /// Links each document to its trace again. The links are lost when `Loaded` is serialized for another process.
    pub fn rejoin_traces(&mut self) {
        for position in self.documents.iter_mut().filter_map(|document| document.source.position.as_mut()) {
            position.trace = self.traces.get(position.trace_number).cloned();
        }
    }

    /// Registers the loaded Secret and Vault values with `secrets`, so that they are masked in all output.
    pub fn tell(&self, secrets: &Secrets) {
        self.documents.iter().for_each(|document| secret_values::learn(secrets, &document.object));
        let earlier = self.release.iter().flat_map(|release| &release.earlier_objects);
        earlier.for_each(|object| secret_values::learn(secrets, object));
        self.vaulted.iter().for_each(|value| secrets.learn_vaulted(value));
        secret_values::learn_for_other_objects(
            secrets,
            self.documents.iter().map(|document| &document.object),
        );
    }
}

pub struct Loader<'a> {
    pub options: &'a Options,
    pub state: State,
    pub namespace: Option<&'a str>,
    /// Access to the cluster, which a chart reads while it is rendered.
    pub access: Access<'a>,
    pub frontend: &'a Arc<dyn Frontend>,
    pub secrets: &'a Secrets,
    /// The environment for the programs that the loader starts, such as helm and kustomize.
    pub programs: &'a Environment,
    pub loaded: &'a mut Loaded,
}

impl Loader<'_> {
    /// Adds the documents of the other sources to those of the chart, and applies `patches` to all of them.
    pub fn load(&mut self) -> Result<()> {
        let options = self.options;
        match (&options.template, &options.src, &options.resource_definition) {
            (Some(Value::Array(templates)), ..) => {
                templates.iter().try_for_each(|template| self.template(template))?
            }
            (Some(template), ..) => self.template(template)?,
            (_, Some(src), _) => self.src(src)?,
            (.., Some(definition)) => self.definition(definition)?,
            _ if options.kind.is_some() => self.definition(&serde_json::json!({}))?,
            _ => {}
        }
        for document in &mut self.loaded.documents {
            fill_from_options(&mut document.object, options, self.state);
            if self.state == State::Absent {
                checks::is_what_is_named(document, options.name.as_deref())?;
            }
            checks::identity(document)?;
        }
        // The objects in a record have been patched already.
        let is_from_record = self.state == State::Absent
            && self.loaded.release.as_ref().is_some_and(|release| !release.has_old_state);
        let (recorded, others): (Vec<_>, Vec<_>) = std::mem::take(&mut self.loaded.documents)
            .into_iter()
            .partition(|document| is_from_record && document.part != Part::Own);
        self.loaded.documents = others;
        self.patch(!is_from_record)?;
        self.loaded.documents.splice(..0, recorded);
        Ok(())
    }

    fn template(&mut self, option: &Value) -> Result<()> {
        let mut settings = option.as_object().cloned().unwrap_or_default();
        let path = settings.shift_remove("path").unwrap_or_else(|| option.clone());
        let Some(path) = path.as_str().filter(|path| !path.is_empty()) else {
            bail!("The option 'template' must be a path, a mapping with 'path', or a list of those.");
        };
        let settings = Settings::default().with(settings).with_context(|| format!("template {path}"))?;
        let entry = self.files().find("templates", path)?;
        if entry.path.is_dir() {
            self.directory(&entry, Some(&settings), 0)
        } else {
            self.file(&entry, Some(&settings))
        }
    }

    fn src(&mut self, src: &str) -> Result<()> {
        if src.contains("://") {
            let (label, bytes) =
                download::download(src, self.access.environment, self.access.connection.request_timeout)?;
            let text = decode(bytes).with_context(|| label.clone())?;
            return self.add(&text, &label, label.rsplit('/').next().unwrap_or_default());
        }
        let entry = self.files().find("files", src)?;
        if entry.path.is_dir() { self.directory(&entry, None, 0) } else { self.file(&entry, None) }
    }

    fn definition(&mut self, definition: &Value) -> Result<()> {
        let mut values = Vec::new();
        for part in definition.as_array().map_or(std::slice::from_ref(definition), Vec::as_slice) {
            match part {
                Value::String(text) => {
                    // Ansible has already rendered this text, and its template is not available here.
                    let origins = Origins::Unknown { template: String::new() };
                    let output = Output {
                        text: text.clone(),
                        origins,
                        sources: Vec::new(),
                        printed: Default::default(),
                    };
                    let (text, _) = self.as_printed(output, "definition", Dialect::Manifest)?;
                    values.extend(self.parse(&text, "definition")?);
                }
                // An empty mapping means the object that options such as `kind` and `name` describe.
                Value::Object(map) if map.is_empty() && definition.is_object() => {
                    values.push(serde_json::json!({"metadata": {}}));
                }
                other => values.push(other.clone()),
            }
        }
        self.loaded.documents.extend(manifest::documents(values, "definition", None)?);
        Ok(())
    }

    fn templar(&self) -> Arc<dyn Templar> {
        self.frontend.clone().templar()
    }

    fn files(&self) -> Files<'_> {
        Files { frontend: self.frontend.as_ref(), environment: self.access.environment }
    }

    fn file(&mut self, entry: &FoundFile, settings: Option<&Settings>) -> Result<()> {
        let ((text, origins), known) =
            (self.traced_text(entry, settings, Some(Dialect::Manifest))?, self.loaded.documents.len());
        let is_vault = text::is_vault_file(&entry.path);
        self.add_traced(Trace::new(&entry.label, text, origins, is_vault), entry)?;
        if is_vault {
            let values = self.loaded.documents[known..]
                .iter()
                .flat_map(|document| secret::settings_in(&document.object));
            self.loaded.vaulted.extend(values.collect::<Vec<_>>());
        }
        Ok(())
    }

    /// A file's text, rendered if `settings` are given. `dialect` is `None` if the text is not YAML.
    fn text(
        &mut self,
        entry: &FoundFile,
        settings: Option<&Settings>,
        dialect: Option<Dialect>,
    ) -> Result<String> {
        Ok(self.traced_text(entry, settings, dialect)?.0)
    }

    fn traced_text(
        &mut self,
        entry: &FoundFile,
        settings: Option<&Settings>,
        dialect: Option<Dialect>,
    ) -> Result<(String, Origins)> {
        let text = decode(self.files().bytes(entry)?).with_context(|| entry.label.clone())?;
        let Some(settings) = settings.filter(|_| self.frontend.is_template(&entry.label, &text)) else {
            return Ok((text, Origins::Verbatim));
        };
        let template = Template { path: &entry.label, full_path: &entry.path, text: &text, settings };
        let output =
            jinja::render(&template, &self.templar(), self.options.renderer, &mut self.loaded.templates)?;
        match dialect {
            Some(dialect) => self.as_printed(output, &entry.label, dialect),
            None => Ok((output.text, output.origins)),
        }
    }

    /// Returns the text in a form in which YAML reads each value as it was printed, or fails.
    fn as_printed(&self, output: Output, label: &str, dialect: Dialect) -> Result<(String, Origins)> {
        let templar = self.templar();
        let rendered = Rendered::new(&output, &*templar);
        if let Some((line, problem)) = rendered.find_cut_value() {
            let has_template = !output.sources.is_empty();
            let spot = Trace::new(label, output.text, output.origins, true).locate_line(line);
            let pointer = if has_template { spot.to_string() } else { String::new() };
            bail!("After rendering {label}, line {line}: {problem}{pointer}");
        }
        Ok((rendered.with_strings_quoted(dialect).unwrap_or(output.text), output.origins))
    }

    fn parse(&mut self, text: &str, label: &str) -> Result<Vec<Value>> {
        Ok(self.stream(text, label, None)?.documents)
    }

    fn stream(&mut self, text: &str, label: &str, trace: Option<&Trace>) -> Result<Stream> {
        // A message's own line numbers refer to the rendered output. The pointer below it has the template's line.
        let rendered = trace.filter(|trace| trace.is_rendered());
        let pointer = |line| rendered.map(|trace| trace.locate_line(line).to_string()).unwrap_or_default();
        let after = if rendered.is_some() { "After rendering " } else { "" };
        self.loaded.bytes += text.len();
        if self.loaded.bytes > limits::TEXT_BYTES {
            bail!("{label}: the manifests exceed the limit of 256 MiB for one task. Split it.");
        }
        let stream = yaml::read(text).map_err(|error| {
            anyhow::anyhow!("{after}{label}, {error}{}", pointer(error.opened_at.unwrap_or(error.line)))
        })?;
        for RepeatedKey { line, key, is_top_level } in &stream.repeated_keys {
            if *is_top_level && ["apiVersion", "kind", "metadata"].contains(&key.as_str()) {
                bail!(
                    "{after}{label}, line {line}: '{key}' comes a second time, so two documents have run together. \
                     Put a line '---' between them.{}",
                    pointer(*line)
                );
            }
        }
        for RepeatedKey { line, key, .. } in &stream.repeated_keys {
            self.loaded.warnings.push(format!(
                "{label}, line {line}: the key '{key}' is repeated. The last value counts.{}",
                pointer(*line)
            ));
        }
        Ok(stream)
    }

    fn add_traced(&mut self, trace: Trace, entry: &FoundFile) -> Result<()> {
        let Stream { documents, starts, .. } = self.stream(&trace.text, &entry.label, Some(&trace))?;
        let (trace_number, trace) = (self.loaded.traces.len(), Arc::new(trace));
        let at = |start| {
            Some(Position { trace_number, trace: Some(trace.clone()), start, item: 0, is_patched: false })
        };
        let placed = documents.into_iter().zip(starts.into_iter().map(at));
        let mut documents = manifest::documents_at(placed, &entry.label, Some(entry.file_name()))?;
        let folder =
            entry.path.parent().map(|folder| folder.canonicalize().unwrap_or_else(|_| folder.into()));
        documents.iter_mut().for_each(|document| document.folder.clone_from(&folder));
        self.extend(documents, &entry.label)?;
        self.loaded.traces.push(trace);
        Ok(())
    }

    fn add(&mut self, text: &str, label: &str, file_name: &str) -> Result<()> {
        let values = self.parse(text, label)?;
        self.extend(manifest::documents(values, label, Some(file_name))?, label)
    }

    fn extend(&mut self, documents: Vec<Document>, label: &str) -> Result<()> {
        self.loaded.documents.extend(documents);
        if self.loaded.documents.len() > limits::DOCUMENTS {
            bail!("{label}: the task exceeds the limit of {} documents. Split it.", limits::DOCUMENTS);
        }
        Ok(())
    }
}

/// Fills in the fields that a document leaves out from the options `api_version`, `kind`, `name` and `generate_name`.
fn fill_from_options(object: &mut Value, options: &Options, state: State) {
    if !matches!(object["metadata"], Value::Null | Value::Object(_)) {
        return;
    }
    let is_named = !object.name().is_empty() || !object.text("/metadata/generateName").is_empty();
    let is_rendered = state == State::Rendered;
    let defaults: [(&[&str], Option<&String>); 4] = [
        // The default `v1` is normally left unset here, so that `plan::resolve` can look the kind up in the cluster.
        (
            &["apiVersion"],
            Some(&options.api_version)
                .filter(|version| *version != "v1" || is_rendered && options.kind.is_some()),
        ),
        (&["kind"], options.kind.as_ref()),
        (&["metadata", "name"], options.name.as_ref()),
        (&["metadata", "generateName"], options.generate_name.as_ref().filter(|_| !is_named)),
    ];
    for (path, default) in defaults {
        if let (Value::Null, Some(default)) = (path.iter().fold(&*object, |value, key| &value[key]), default)
        {
            object::set(object, path, default.as_str());
        }
    }
}
