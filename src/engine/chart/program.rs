//! Runs the `helm` program. The chart's values are passed to it only on standard input.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use base::environment::Environment;
use base::{shutdown, text, yaml};
use cluster::object::Object;
use serde_json::Value;

use super::{Chart, post_renderer};

/// The oldest supported version of Helm. It is the first that has `--take-ownership`.
const OLDEST: Version = (3, 17);
const HOW_TO_INSTALL: &str = "Put Helm 3 or 4 on the PATH: see https://helm.sh/docs/intro/install/, \
    or conda-forge's package kubernetes-helm.";

/// Environment variables that helm must not inherit. Each would point it at a cluster or make it print values.
const UNWANTED_VARIABLES: &str = "HELM_DEBUG HELM_DRIVER HELM_KUBEAPISERVER HELM_KUBEASGROUPS HELM_KUBEASUSER HELM_KUBECAFILE \
    HELM_KUBECONTEXT HELM_KUBETOKEN HELM_KUBETLS_SERVER_NAME HELM_KUBEINSECURE_SKIP_TLS_VERIFY KUBERNETES_MASTER \
    KUBERNETES_SERVICE_HOST KUBERNETES_SERVICE_PORT";

/// Helm's major and minor version.
type Version = (u32, u32);

/// helm has run, and has said why it cannot do what was asked.
#[derive(Debug, thiserror::Error)]
#[error("helm failed: {0}")]
pub struct Refused(String);

pub struct Helm<'a> {
    environment: &'a Environment,
    program: &'a Path,
    version: Version,
}

/// Starts helm to ask for its version only once it is needed, which it is not for most reruns.
pub struct LazyHelm<'a> {
    environment: &'a Environment,
    program: Option<&'a Path>,
    found: OnceCell<Helm<'a>>,
}

impl<'a> LazyHelm<'a> {
    pub fn new(environment: &'a Environment, program: Option<&'a Path>) -> Self {
        Self { environment, program, found: OnceCell::new() }
    }

    pub fn get(&self) -> Result<&Helm<'a>> {
        if let Some(helm) = self.found.get() {
            return Ok(helm);
        }
        let helm = Helm::find(self.environment, self.program)?;
        Ok(self.found.get_or_init(|| helm))
    }
}

impl<'a> Helm<'a> {
    /// Without a `program`, it is the `helm` on the PATH.
    pub fn find(environment: &'a Environment, program: Option<&'a Path>) -> Result<Self> {
        if let Some(missing) = program.filter(|program| program.components().count() > 1 && !program.exists())
        {
            bail!("binary_path {} does not exist", missing.display());
        }
        let unknown = Self { environment, program: program.unwrap_or(Path::new("helm")), version: OLDEST };
        Ok(Self { version: unknown.ask_version()?, ..unknown })
    }

    fn ask_version(&self) -> Result<Version> {
        let said = run(self.command().args(["version", "--short"]), &[])?;
        let mut numbers = said.trim().trim_start_matches('v').split('.').map_while(|part| part.parse().ok());
        let version = numbers.next().zip(numbers.next()).unwrap_or_default();
        if version < OLDEST {
            bail!("helm {} is older than {}.{}. {HOW_TO_INSTALL}", said.trim(), OLDEST.0, OLDEST.1);
        }
        Ok(version)
    }

    fn command(&self) -> Command {
        let mut command = self.environment.command(&self.program.to_string_lossy());
        for name in UNWANTED_VARIABLES.split_whitespace() {
            command.env_remove(name);
        }
        command.envs([("KUBECONFIG", "/dev/null"), ("KUBECACHEDIR", "/dev/null")]);
        // The API stub answers from memory, so client-go's rate limits are not needed.
        command.envs([("HELM_QPS", "10000"), ("HELM_BURST_LIMIT", "10000")]);
        command
    }

    /// Whether helm asks the server for each object that it has rendered. Helm 3 is spared that by a post-renderer, but
    /// Helm 4 would rewrite the objects for one.
    pub(super) fn checks_each_object(&self) -> bool {
        self.version.0 > 3
    }

    /// Runs helm with these arguments and variables, and returns its standard output.
    pub(super) fn run(&self, arguments: &[OsString], variables: &[(&str, PathBuf)]) -> Result<String> {
        run(self.command().args(arguments).envs(variables.iter().cloned()), &[])
    }

    /// Runs helm with this input, and returns its standard output and standard error.
    pub fn converse(&self, arguments: &[String], input: &str) -> Result<[String; 2]> {
        run_for_both(self.command().args(arguments), input.as_bytes())
    }

    /// The entries that `helm repo add` has stored, with their passwords.
    pub fn repositories(&self) -> Result<Vec<Value>> {
        let path = self.run(&["env".into(), "HELM_REPOSITORY_CONFIG".into()], &[])?;
        let stored = text::read_text(Path::new(path.trim()))
            .ok()
            .and_then(|text| yaml::read(&text).ok()?.documents.pop());
        Ok(stored.unwrap_or_default().items("/repositories").to_vec())
    }

    pub fn update_repositories(&self) -> Result<()> {
        if !self.repositories()?.is_empty() {
            self.run(&["repo".into(), "update".into()], &[])?;
        }
        Ok(())
    }
}

/// The inputs for rendering a chart.
pub struct Invocation<'a> {
    pub helm: &'a Helm<'a>,
    pub chart: &'a Chart,
    pub path: &'a Path,
    pub namespace: &'a str,
    pub values: &'a Value,
}

impl Invocation<'_> {
    /// What `helm template` prints without a cluster, with `crds/`.
    pub(super) fn print_offline(&self) -> Result<String> {
        let mut command = self.helm.command();
        command.args(["template", "--include-crds"]);
        command.args(self.chart.kube_version.iter().map(|version| format!("--kube-version={version}")));
        command.args(self.chart.api_versions.iter().map(|version| format!("--api-versions={version}")));
        self.finish(&mut command)
    }

    /// What `helm template` prints with the API stub at `url`, with `crds/`.
    pub(super) fn print(&self, url: &str, cache: &Path, is_install: bool) -> Result<String> {
        let mut command = self.helm.command();
        command.args(["template", "--include-crds"]).args((!is_install).then_some("--is-upgrade"));
        // Helm 3 reads the cluster's version and APIs only with this flag. Helm 4 rejects it with `--dry-run`.
        command.args((self.helm.version.0 == 3).then_some("--validate"));
        let output = self.finish(self.connect(&mut command, url, cache)?)?;
        if self.helm.checks_each_object() { Ok(output) } else { post_renderer::unwrap(&output) }
    }

    /// Helm's JSON for the release that `helm install` or `helm upgrade` would make.
    pub(super) fn dry_run(&self, url: &str, cache: &Path, is_install: bool) -> Result<Value> {
        let mut command = self.helm.command();
        command
            .args(if is_install { &["install"][..] } else { &["upgrade", "--reset-values"] })
            .arg("--output=json");
        let output = self.finish(self.connect(&mut command, url, cache)?)?;
        let json = &output[output.find("{\"name\"").unwrap_or(0)..];
        let release = base::json::parse(json.as_bytes()).ok().filter(|release| release["chart"].is_object());
        let mut release = release.context("helm has not printed a release")?;
        if !self.helm.checks_each_object() {
            release["manifest"] = post_renderer::unwrap(release.text("/manifest"))?.into();
        }
        Ok(release)
    }

    fn connect<'c>(&self, command: &'c mut Command, url: &str, cache: &Path) -> Result<&'c mut Command> {
        if !self.helm.checks_each_object() {
            command
                .arg("--post-renderer")
                .arg(std::env::current_exe()?)
                .arg("--post-renderer-args=post-renderer");
        }
        // Without a cache, helm repeats the whole discovery for each object.
        command.env("KUBECACHEDIR", cache).env("HELM_KUBEAPISERVER", url);
        // The plan validates each object, and decides who owns it.
        Ok(command.args(["--dry-run=server", "--disable-openapi-validation", "--take-ownership"]))
    }

    fn finish(&self, command: &mut Command) -> Result<String> {
        command.args(&self.chart.like_helm.flags_for_rendering).args([
            "--values=-",
            &format!("--namespace={}", self.namespace),
            "--",
            self.chart.release_name()?,
        ]);
        run(command.arg(self.path), yaml::write(self.values).as_bytes())
    }
}

/// Runs helm and returns its standard output. The error may quote the chart's values, so it must be masked.
fn run(command: &mut Command, input: &[u8]) -> Result<String> {
    run_for_both(command, input).map(|[stdout, _]| stdout)
}

fn run_for_both(command: &mut Command, input: &[u8]) -> Result<[String; 2]> {
    let output = match shutdown::run_with_input(command, input) {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("a chart needs helm. {HOW_TO_INSTALL}"),
        output => output.context("helm cannot be run")?,
    };
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let error = said.split_once("Error: ").map_or(&*said, |(_warnings, error)| error);
        match error.split("Use --debug flag").next().unwrap_or_default().trim() {
            "" => bail!("helm failed: {}", output.status),
            error => {
                bail!(Refused(error.replace("INSTALLATION FAILED: ", "").replace("UPGRADE FAILED: ", "")))
            }
        }
    }
    let stdout = text::decode(output.stdout).context("what helm has rendered")?;
    Ok([stdout, String::from_utf8_lossy(&output.stderr).into_owned()])
}
