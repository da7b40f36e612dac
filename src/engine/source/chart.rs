//! Loads the option `chart`: finds the chart and its values, and renders it.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use base::masking::Secrets;
use base::shutdown::Scratch;
use base::yaml::Dialect;
use base::{limits, text, yaml};
use cluster::batch::{Batch, Readings, RemoteReads};
use cluster::object::Object;
use cluster::object::kinds::secret_values;
use cluster::{SessionCache, object, transport};
use jinja::Settings;
use serde_json::{Value, json};
use url::Url;

use super::Loader;
use crate::engine::chart::{Chart, ChartRendering, Helm, Piece, View, records, values};
use crate::engine::frontend::ExecutionTarget;
use crate::engine::manifest::{Document, Source};
use crate::engine::state::State;
use crate::engine::{chart, manifest};

/// The shortest value that is masked in helm's errors. Masking shorter ones would garble the error and hide little.
const SHORTEST_MASKED: usize = 4;

impl Loader<'_> {
    /// Renders the task's chart, if it has one. Returns the session cache with what was learnt while connecting to the
    /// cluster, for the `run` step to reuse.
    pub fn chart(&mut self, target: ExecutionTarget) -> Result<Option<SessionCache>> {
        let Some(chart) = &self.options.chart else { return Ok(None) };
        let urls = [Some(&chart.reference), chart.repo_url.as_ref()].into_iter().flatten();
        for credentials in urls.filter_map(|url| transport::credentials_in(&Url::parse(url).ok()?)) {
            credentials
                .split(':')
                .chain([&*credentials])
                .for_each(|part| self.secrets.learn_credential(part));
        }
        let values = self.values(chart)?;
        let mut cache = self.access.cache.cloned().map_or_else(SessionCache::empty, Ok)?;
        let rendered = self.render_chart(chart, &values, target, &mut cache);
        let name = chart.release_name()?;
        let pieces = rendered.map_err(|error| anyhow!("chart {name}: {}", self.without(&values, &error)))?;
        if pieces.len() > limits::DOCUMENTS {
            bail!("chart {name}: it passes the limit of {} documents.", limits::DOCUMENTS);
        }
        let namespace = self.loaded.release.as_ref().map_or("", |release| &release.namespace);
        self.loaded.documents = documents(pieces, &format!("charts/{namespace}/{name}"));
        Ok(Some(cache))
    }

    fn values(&mut self, chart: &Chart) -> Result<Value> {
        let mut merged = json!({});
        for path in &chart.values_files {
            let (entry, settings) = (self.files().find_file_or_template(path)?, Settings::default());
            let text = self.text(&entry, path.ends_with(".j2").then_some(&settings), Some(Dialect::Helm))?;
            for mut document in
                yaml::read_as(&text, Dialect::Helm).map_err(|error| anyhow!("{path}, {error}"))?.documents
            {
                if !document.is_object() {
                    bail!("{path}: values must be a mapping.");
                }
                if text::is_vault_file(&entry.path) {
                    self.loaded.vaulted.extend(values::secret_texts(&document));
                }
                manifest::omit::drop_omitted(&mut document);
                values::merge(&mut merged, document);
            }
        }
        let mut inline = chart.values.clone();
        manifest::omit::drop_omitted(&mut inline);
        values::merge(&mut merged, inline);
        Ok(merged)
    }

    /// The error's message, with the chart's values masked in the part that helm wrote. There is no way to tell which
    /// values are passwords, and helm may quote any of them.
    fn without(&self, values: &Value, error: &anyhow::Error) -> String {
        let known = Secrets::new(self.secrets.are_shown);
        object::each_text(&mut values.clone(), &mut |value| {
            if value.len() >= SHORTEST_MASKED {
                known.learn_value(&value.as_str().into());
            }
        });
        let message = format!("{error:#}");
        match message.split_once("helm failed: ") {
            Some((ours, helms)) => format!("{ours}helm failed: {}", known.scrub(helms)),
            None => message,
        }
    }

    fn render_chart(
        &mut self,
        chart: &Chart,
        values: &Value,
        target: ExecutionTarget,
        cache: &mut SessionCache,
    ) -> Result<Vec<Piece>> {
        let programs = self.programs;
        if self.state == State::Rendered {
            let helm = &Helm::find(programs)?;
            let (path, _download) = &self.locate(chart, helm)?;
            let namespace = self.namespace.unwrap_or("default");
            return chart::render_offline(&ChartRendering { helm, chart, path, namespace, values });
        }
        let name = chart.release_name()?;
        let mut reader = |paths| self.read_cluster(paths, target, cache);
        // helm takes about as long to start as the cluster takes to answer, so do both in parallel.
        let (helm, view) = std::thread::scope(|scope| {
            let helm = scope.spawn(|| Helm::find(programs));
            let view = View::open(&mut reader, &records::paths(name));
            (helm.join().unwrap_or_else(|_| bail!("helm could not be run")), view)
        });
        let helm = &helm?;
        let (path, _download) = &self.locate(chart, helm)?;
        let mut view = view?;
        let (release, earlier_values) =
            records::read(name, &view, chart.take_over && self.state == State::Present)?;
        let rendering = ChartRendering { helm, chart, path, namespace: &release.namespace, values };
        let identifies = self.identifies_chart;
        let (pieces, identity) = std::thread::scope(|scope| {
            let identity = identifies.then(|| scope.spawn(|| helm.identify(path)));
            let pieces = chart::render(&rendering, &mut view, release.is_upgrade());
            (pieces, identity.and_then(|thread| thread.join().ok()))
        });
        let pieces = pieces?;
        self.loaded.chart = identity.transpose()?;

        let dropped = values::dropped(&earlier_values, values);
        if !dropped.is_empty() {
            self.loaded.warnings.push(format!(
                "Helm's release '{name}' was given values that this task does not set: {}. helm get values shows them.",
                dropped.join(", ")
            ));
        }
        self.loaded.release = Some(release);
        Ok(pieces)
    }

    /// Returns the chart's local path and, if the chart had to be downloaded, the temporary folder that holds it.
    fn locate(&self, chart: &Chart, helm: &Helm) -> Result<(PathBuf, Option<Scratch>)> {
        let reference = &chart.reference;
        let mut not_here = None;
        if chart.repo_url.is_none() && !reference.contains("://") {
            // A reference such as `bitnami/redis` may name a repository that was added with `helm repo add`.
            let may_be_in_repository = reference.matches('/').count() == 1 && !reference.contains(['.', '~']);
            match self.files().find_file_or_template(reference) {
                Ok(entry) => return Ok((entry.path, None)),
                Err(error) if may_be_in_repository => not_here = Some(error),
                Err(error) => bail!("{error:#}. For a chart in a repository, set chart.repo_url."),
            }
        }
        let ca_cert = chart.ca_cert.as_ref().map(|path| self.files().find("files", path)).transpose()?;
        let scratch = Scratch::temporary()?;
        let archive = helm.pull(chart, ca_cert.as_ref().map(|entry| &*entry.path), &scratch);
        let archive = match not_here {
            Some(error) => archive.with_context(|| format!("{error:#}. Nor can it be fetched")),
            None => archive,
        };
        Ok((archive?, Some(scratch)))
    }

    /// Reads API paths from the same place where the module's `run` step will connect to the cluster.
    pub fn read_cluster(
        &self,
        paths: Vec<String>,
        target: ExecutionTarget,
        cache: &mut SessionCache,
    ) -> Result<Readings> {
        let batch = Batch {
            connection: self.access.connection.clone(),
            environment: self.access.environment.clone(),
            cache: Some(cache.clone()),
            namespace: self.namespace.map(str::to_owned),
            paths,
        };
        let mut readings = if target == ExecutionTarget::ThisProcess {
            batch.read(self.access.network, self.secrets)?
        } else {
            let reads = RemoteReads::new(batch)?;
            reads.open(&self.frontend.send(&reads)?)?
        };
        if let Some(cache_entry) = readings.cache_entry.take() {
            cache.keep(cache_entry);
        }
        for body in readings.answers.values().map(|answer| &answer.body) {
            secret_values::learn(self.secrets, body);
            let listed = body.items("/items").iter().filter(|_| body.kind() == "SecretList");
            listed
                .filter(|secret| secret.label("owner") != Some("helm"))
                .for_each(|secret| self.secrets.learn_value(&secret["data"]));
        }
        Ok(readings)
    }
}

/// Turns a chart's pieces into documents. `manager` takes the place of a template's file name, from which the field
/// manager's name is derived.
fn documents(pieces: Vec<Piece>, manager: &str) -> Vec<Document> {
    let mut counts: HashMap<String, usize> = HashMap::new();
    let document = |Piece { object, file, part, unstable }| {
        let count = counts.entry(file.clone()).or_default();
        *count += 1;
        let (source, file_name) =
            (Source { file, document: *count, position: None }, Some(manager.to_owned()));
        Document { file_name, part, unstable, ..Document::new(object, source) }
    };
    pieces.into_iter().map(document).collect()
}
