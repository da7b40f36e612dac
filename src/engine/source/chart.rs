//! Loads the option `chart`: finds the chart and its values, and renders it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use base::shutdown::Scratch;
use base::yaml::Dialect;
use base::{limits, text, yaml};
use cluster::SessionCache;
use cluster::batch::{Batch, Readings, RemoteReads};
use cluster::object::Object;
use cluster::object::kinds::secret_values;
use jinja::Settings;
use serde_json::{Value, json};
use url::Url;

use super::{Loader, download};
use crate::engine::chart::{Chart, Decision, Fetcher, Files, LazyHelm, Task, View, values};
use crate::engine::frontend::ExecutionTarget;
use crate::engine::manifest::Part;
use crate::engine::manifest::rules::RuleEntry;
use crate::engine::state::State;
use crate::engine::{chart, manifest, release, storage};

impl Loader<'_> {
    /// Loads the documents of the task's chart, if it has one. Returns the session cache with what was learnt while
    /// connecting to the cluster, for the `run` step to reuse.
    pub fn chart(&mut self, target: ExecutionTarget, rules: &[RuleEntry]) -> Result<Option<SessionCache>> {
        let Some(chart) = &self.options.chart else { return Ok(None) };
        if let Some((username, password)) = chart.login() {
            [password, &format!("{username}:{password}")]
                .iter()
                .for_each(|text| self.secrets.learn_credential(text));
        }
        let mut cache = self.access.cache.cloned().map_or_else(SessionCache::empty, Ok)?;
        let name = chart.release_name()?;
        let (namespace, mut pieces) = if self.state == State::Rendered {
            let (namespace, values) = (self.namespace.unwrap_or("default"), self.values(chart)?);
            (
                namespace.to_owned(),
                self.with_task(chart, &values, rules, |task| chart::render_offline(task, namespace))?,
            )
        } else {
            let Decision { release, pieces, warnings } = self.decide(chart, rules, target, &mut cache)?;
            self.loaded.warnings.extend(warnings);
            (self.loaded.release.insert(release).namespace.clone(), pieces)
        };
        pieces.retain(|piece| !chart.like_helm.skips_crds || piece.part != Part::ChartCrds);
        if pieces.len() > limits::DOCUMENTS {
            bail!("chart {name}: it exceeds the limit of {} documents.", limits::DOCUMENTS);
        }
        self.loaded.documents = release::documents(pieces, &namespace, name);
        Ok(Some(cache))
    }

    fn decide(
        &mut self,
        chart: &Chart,
        rules: &[RuleEntry],
        target: ExecutionTarget,
        cache: &mut SessionCache,
    ) -> Result<Decision> {
        let (name, is_removal) = (chart.release_name()?, self.state == State::Absent);
        if is_removal {
            let mut reader = |paths| self.read_cluster(paths, target, cache);
            let (view, stored) = View::open(&mut reader, name).with_context(|| format!("chart {name}"))?;
            if let Some(decision) = chart::decide_removal(chart, &view.answers.namespace, &stored)? {
                return Ok(decision);
            }
        }
        let mut values = json!({});
        if chart.like_helm.reuses_values {
            let (_, stored) = View::open(&mut |paths| self.read_cluster(paths, target, cache), name)?;
            let earlier = stored.records.current().next().map(|record| &record.body["config"]);
            values = earlier.filter(|values| values.is_object()).cloned().unwrap_or(values);
        }
        values::merge(&mut values, self.values(chart)?);
        self.with_task(chart, &values, rules, |task| {
            let mut reader = |paths| self.read_cluster(paths, target, cache);
            let (mut view, stored) = View::open(&mut reader, name)?;
            chart::decide(task, &mut view, &stored, is_removal)
        })
    }

    /// Finds or fetches the chart, and does `work` with it.
    fn with_task<T>(
        &self,
        chart: &Chart,
        values: &Value,
        rules: &[RuleEntry],
        work: impl FnOnce(&Task) -> Result<T>,
    ) -> Result<T> {
        let (name, helm) =
            (chart.release_name()?, &LazyHelm::new(self.programs, chart.like_helm.program.as_deref()));
        let done = self.locate(chart, helm).and_then(|(path, _private_folder)| {
            work(&Task { helm, chart, path: &path, files: &Files::read(&path)?, values, rules })
        });
        done.map_err(|error| {
            anyhow!("chart {name}: {}", values::masked_in(&error, values, self.secrets.are_shown))
        })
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

    /// Returns the chart's local path and, if anything had to be fetched, the temporary folder that holds it.
    fn locate(&self, chart: &Chart, helm: &LazyHelm) -> Result<(PathBuf, Option<Scratch>)> {
        let reference = &chart.reference;
        let local = (chart.repo_url.is_none() && !reference.contains("://"))
            .then(|| self.files().find_file_or_template(reference));
        // A reference such as `bitnami/redis` may name a repository that was added with `helm repo add`.
        let may_be_in_repository = reference.matches('/').count() == 1
            && !reference.starts_with(['.', '~', '/'])
            && !reference.ends_with("gz");
        match &local {
            Some(Ok(entry)) if !(chart.dependency_update && entry.path.is_dir()) => {
                return Ok((entry.path.clone(), None));
            }
            Some(Err(error)) if !may_be_in_repository => {
                bail!("{error:#}. For a chart in a repository, set chart.repo_url.")
            }
            _ => {}
        }
        let ca_cert = chart.ca_cert.as_ref().map(|path| self.files().find("files", path)).transpose()?;
        let (ca_cert, scratch) = (ca_cert.as_ref().map(|entry| &*entry.path), Scratch::temporary()?);
        let fetcher = Fetcher { helm: helm.get()?, chart, ca_cert, scratch: &scratch };
        let path = match local {
            Some(Ok(folder)) => fetcher.with_dependencies(&folder.path)?,
            Some(Err(error)) => {
                fetcher.pull().with_context(|| format!("{error:#}. Nor can it be fetched"))?
            }
            None if reference.starts_with("http") && chart.login().is_some() => {
                self.download_chart(chart, ca_cert, &scratch)?
            }
            None => fetcher.pull()?,
        };
        Ok((path, Some(scratch)))
    }

    /// For the URL of an archive, helm takes a password only as an argument.
    fn download_chart(&self, chart: &Chart, ca_cert: Option<&Path>, scratch: &Scratch) -> Result<PathBuf> {
        let mut url = Url::parse(&chart.reference).context("chart.ref is not a valid URL")?;
        let (username, password) = chart.login().unwrap_or_default();
        let [username, password] = [username, password].map(|text| text.replace('%', "%25"));
        url.set_username(&username)
            .and(url.set_password(Some(&password)))
            .ok()
            .context("chart.ref has no host")?;
        let mut environment = self.programs.clone();
        ca_cert.inspect(|file| environment.set("SSL_CERT_FILE", &file.to_string_lossy()));
        let (_, archive) =
            download::download(url.as_str(), &environment, self.access.connection.request_timeout)?;
        Ok(scratch.write(Path::new("chart.tgz"), &archive)?)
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
                .filter(|secret| {
                    secret.label("owner") != Some("helm") && secret.label(storage::LABEL).is_none()
                })
                .for_each(|secret| self.secrets.learn_value(&secret["data"]));
        }
        Ok(readings)
    }
}
