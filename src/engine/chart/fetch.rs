//! Fetches a chart or its dependencies into a private folder. A password reaches helm only in a file in that folder.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail};
use base::shutdown::Scratch;
use base::{text, yaml};
use base64::prelude::{BASE64_STANDARD, Engine};
use cluster::object::Object;
use cluster::transport;
use serde_json::{Value, json};
use url::Url;

use super::Chart;
use super::program::Helm;

/// The name of a repository in the private list of repositories.
const ALIAS: &str = "k8s-template";

pub struct Fetcher<'a> {
    pub helm: &'a Helm<'a>,
    pub chart: &'a Chart,
    pub ca_cert: Option<&'a Path>,
    pub scratch: &'a Scratch,
}

type Variables = Vec<(&'static str, PathBuf)>;

impl Fetcher<'_> {
    /// Downloads the chart once, so that every rendering uses the same version. Returns the path of the archive.
    pub fn pull(&self) -> Result<PathBuf> {
        let Chart { reference, repo_url, version, .. } = self.chart;
        let destination = self.scratch.path().join("chart");
        std::fs::create_dir(&destination)?;
        let mut arguments: Vec<OsString> =
            vec!["pull".into(), "--destination".into(), destination.clone().into()];
        arguments.extend(version.iter().map(|version| format!("--version={version}").into()));
        let (mut name, mut variables) = (reference.clone(), Variables::new());
        match repo_url {
            Some(url) if url.starts_with("oci://") => {
                name = format!("{}/{reference}", url.trim_end_matches('/'))
            }
            Some(url) => match self.repository(url)? {
                Some(entry) => {
                    (name, variables) = (format!("{ALIAS}0/{reference}"), self.add_repositories(vec![entry])?)
                }
                None => arguments.push(format!("--repo={url}").into()),
            },
            None => {}
        }
        if name.starts_with("oci://") {
            variables = self.log_in(&name)?;
        } else if repo_url.is_none() && self.chart.login().is_some() {
            bail!(
                "chart.username and chart.password need chart.repo_url, an OCI reference or the URL of an archive"
            );
        }
        self.run(arguments, &name, std::slice::from_ref(&name), &variables)?;
        Ok(destination.read_dir()?.next().context("helm has fetched nothing")??.path())
    }

    /// Copies a chart's folder, and runs `helm dependency update` on the copy. Returns the copy's path.
    pub fn with_dependencies(&self, folder: &Path) -> Result<PathBuf> {
        // The copy has the same place below the scratch folder, so that `file://../other` can be linked beside it.
        let folder = folder.canonicalize()?;
        let mirrored =
            |path: &Path| self.scratch.path().join("root").join(path.strip_prefix("/").unwrap_or(path));
        let copy = mirrored(&folder);
        copy_folder(&folder, &copy, 0).context("the chart cannot be copied")?;
        let read = |name| yaml::read(&text::read_text(&folder.join(name)).ok()?).ok()?.documents.pop();
        let lists: Vec<Value> = ["Chart.yaml", "requirements.yaml"].into_iter().filter_map(read).collect();
        let dependencies = lists.iter().flat_map(|list| list.items("/dependencies"));
        let sources: Vec<String> =
            dependencies.map(|dependency| dependency.text("/repository").to_owned()).collect();
        for other in sources.iter().filter_map(|source| source.strip_prefix("file://")) {
            let link = mirrored(&without_dots(&folder.join(other)));
            if !link.exists() {
                link.parent().map_or(Ok(()), std::fs::create_dir_all)?;
                std::os::unix::fs::symlink(folder.join(other), link)?;
            }
        }
        let remote: Vec<String> = sources.into_iter().filter(|source| host_of(source).is_some()).collect();
        let variables = self.log_in_for_dependencies(&remote)?;
        self.run(vec!["dependency".into(), "update".into()], &copy.to_string_lossy(), &remote, &variables)?;
        Ok(copy)
    }

    /// Runs a command that fetches from `sources`. A registry on loopback may speak plain HTTP.
    fn run(
        &self,
        mut arguments: Vec<OsString>,
        subject: &str,
        sources: &[String],
        variables: &Variables,
    ) -> Result<()> {
        arguments.extend(self.ca_cert.iter().flat_map(|file| ["--ca-file".into(), file.into()]));
        arguments.extend(self.chart.like_helm.skips_tls_verify.then(|| "--insecure-skip-tls-verify".into()));
        let attempt = |is_plain: bool| {
            let end =
                is_plain.then_some("--plain-http").into_iter().chain(["--", subject]).map(OsString::from);
            self.helm.run(&arguments.iter().cloned().chain(end).collect::<Vec<_>>(), variables).map(drop)
        };
        let registries = sources
            .iter()
            .filter_map(|source| Url::parse(&format!("http{}", source.strip_prefix("oci")?)).ok());
        let is_on_loopback =
            registries.map(|url| transport::is_loopback(&url)).reduce(|a, b| a && b) == Some(true);
        match attempt(self.chart.plain_http) {
            Err(error) if is_on_loopback && error.to_string().contains("https://") => attempt(true),
            ended => ended,
        }
    }

    /// The entry for a repository that needs a login: the task's own, or else what `helm repo add` has stored for it.
    /// `helm pull --repo` would use neither for the index.
    fn repository(&self, url: &str) -> Result<Option<Value>> {
        if let Some((username, password)) = self.chart.login() {
            let is_unverified = self.chart.like_helm.skips_tls_verify;
            return Ok(Some(
                json!({"url": url, "username": username, "password": password, "caFile": self.ca_cert,
                "insecure_skip_tls_verify": is_unverified}),
            ));
        }
        let is_it = |entry: &&Value| entry.text("/url").trim_end_matches('/') == url.trim_end_matches('/');
        Ok(self.helm.repositories()?.iter().find(is_it).cloned())
    }

    fn add_repositories(&self, mut entries: Vec<Value>) -> Result<Variables> {
        entries
            .iter_mut()
            .enumerate()
            .for_each(|(index, entry)| entry["name"] = format!("{ALIAS}{index}").into());
        let list = yaml::write(&json!({"repositories": entries}));
        let variables = vec![
            ("HELM_REPOSITORY_CONFIG", self.scratch.write(Path::new("repositories.yaml"), list.as_bytes())?),
            ("HELM_REPOSITORY_CACHE", self.scratch.path().join("indexes")),
        ];
        let said = self.helm.run(&["repo".into(), "update".into()], &variables);
        // Helm 3 reports a repository that it cannot read on standard output, and succeeds.
        match said?.split_once("Unable to get an update") {
            Some((_, why)) => bail!("helm failed: {}", why.lines().nth(1).unwrap_or(why).trim()),
            None => Ok(variables),
        }
    }

    fn log_in(&self, registry: &str) -> Result<Variables> {
        let Some(((username, password), host)) = self.chart.login().zip(host_of(registry)) else {
            return Ok(Vec::new());
        };
        // Docker Hub's credentials are stored under the address of its first API.
        let is_hub = ["docker.io", "registry-1.docker.io"].contains(&host);
        let key = if is_hub { "https://index.docker.io/v1/" } else { host };
        let config =
            json!({"auths": {key: {"auth": BASE64_STANDARD.encode(format!("{username}:{password}"))}}});
        Ok(vec![(
            "HELM_REGISTRY_CONFIG",
            self.scratch.write(Path::new("registry.json"), config.to_string().as_bytes())?,
        )])
    }

    fn log_in_for_dependencies(&self, sources: &[String]) -> Result<Variables> {
        let Some(first) = sources.first().filter(|_| self.chart.login().is_some()) else {
            return Ok(Vec::new());
        };
        if sources.iter().any(|source| host_of(source) != host_of(first)) {
            bail!(
                "its dependencies come from several hosts, and chart.password can be for only one. Log in with helm repo \
                 add or helm registry login instead"
            );
        }
        let repositories = sources.iter().filter(|source| !source.starts_with("oci://"));
        let entries =
            repositories.filter_map(|url| self.repository(url).transpose()).collect::<Result<Vec<_>>>()?;
        let mut variables = self.log_in(first)?;
        if !entries.is_empty() {
            variables.extend(self.add_repositories(entries)?);
        }
        Ok(variables)
    }
}

/// The host and port of a repository or registry. `None` for a folder or the name of a repository.
fn host_of(source: &str) -> Option<&str> {
    let (_, rest) = source.split_once("://").filter(|(scheme, _)| *scheme != "file")?;
    rest.split('/').next()
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

fn copy_folder(from: &Path, to: &Path, depth: usize) -> Result<()> {
    if depth > 32 {
        bail!("folders nest too deeply. Does a link lead back up?");
    }
    std::fs::create_dir_all(to)?;
    for entry in from.read_dir()? {
        let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
        if path.is_dir() && name != ".git" {
            copy_folder(&path, &to.join(name), depth + 1)?;
        } else if path.is_file() {
            std::fs::write(to.join(name), std::fs::read(&path)?)?;
        }
    }
    Ok(())
}
