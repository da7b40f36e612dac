//! Runs the `helm` program. The chart's values are passed to it only on standard input.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use base::environment::Environment;
use base::shutdown::Scratch;
use base::{shutdown, text, yaml};
use cluster::transport;
use serde_json::Value;
use url::Url;

use super::{Chart, post_renderer};
use crate::engine::manifest::release::ChartIdentity;

/// The oldest supported version of Helm. It is the first that has `--take-ownership`.
const OLDEST: Version = (3, 17);
const HOW_TO_INSTALL: &str = "Install Helm 3 or 4 on the controller, on the PATH: see https://helm.sh/docs/intro/install/, \
    or conda-forge's package kubernetes-helm.";

/// Environment variables that helm must not inherit. Each would point it at a cluster or make it print values.
const UNWANTED_VARIABLES: &str = "HELM_DEBUG HELM_DRIVER HELM_KUBEAPISERVER HELM_KUBEASGROUPS HELM_KUBEASUSER HELM_KUBECAFILE \
    HELM_KUBECONTEXT HELM_KUBETOKEN HELM_KUBETLS_SERVER_NAME HELM_KUBEINSECURE_SKIP_TLS_VERIFY KUBERNETES_MASTER \
    KUBERNETES_SERVICE_HOST KUBERNETES_SERVICE_PORT";

/// Helm's major and minor version.
type Version = (u32, u32);

pub struct Helm<'a> {
    environment: &'a Environment,
    version: Version,
}

impl<'a> Helm<'a> {
    pub fn find(environment: &'a Environment) -> Result<Self> {
        let version = Self { environment, version: OLDEST }.ask_version()?;
        Ok(Self { environment, version })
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
        let mut command = self.environment.command("helm");
        for name in UNWANTED_VARIABLES.split_whitespace() {
            command.env_remove(name);
        }
        command.envs([("KUBECONFIG", "/dev/null"), ("KUBECACHEDIR", "/dev/null")]);
        // The API stub answers from memory, so client-go's rate limits are not needed.
        command.envs([("HELM_QPS", "10000"), ("HELM_BURST_LIMIT", "10000")]);
        command
    }

    /// Downloads a chart once, so that every rendering uses the same version. Returns the path of the archive.
    pub fn pull(&self, chart: &Chart, ca_cert: Option<&Path>, scratch: &Scratch) -> Result<PathBuf> {
        let pull = |is_plain: bool| {
            let mut command = self.command();
            command.arg("pull").arg("--destination").arg(scratch.path());
            command.args(chart.repo_url.iter().map(|url| format!("--repo={url}")));
            command.args(chart.version.iter().map(|version| format!("--version={version}")));
            command.args(ca_cert.iter().flat_map(|file| [OsString::from("--ca-file"), file.into()]));
            run(command.args(is_plain.then_some("--plain-http")).args(["--", &chart.reference]), &[])
        };
        let as_url =
            chart.reference.strip_prefix("oci").and_then(|rest| Url::parse(&format!("http{rest}")).ok());
        match pull(chart.plain_http) {
            Err(error)
                if as_url.is_some_and(|url| transport::is_loopback(&url))
                    && error.to_string().contains("https://") =>
            {
                pull(true)
            }
            pulled => pulled,
        }?;
        let archive = std::fs::read_dir(scratch.path())?.next().context("helm has fetched nothing")?;
        Ok(archive?.path())
    }

    /// Reads the `Chart.yaml` of a folder or an archive.
    pub fn identify(&self, path: &Path) -> Result<ChartIdentity> {
        let text = run(self.command().args(["show", "chart", "--"]).arg(path), &[])?;
        let chart = yaml::read(&text)?.documents.pop().unwrap_or_default();
        let field = |key: &str| chart[key].as_str().map(str::to_owned);
        let (name, version) = (field("name").unwrap_or_default(), field("version").unwrap_or_default());
        Ok(ChartIdentity { name, version, app_version: field("appVersion") })
    }
}

/// The inputs for rendering a chart.
pub struct ChartRendering<'a> {
    pub helm: &'a Helm<'a>,
    pub chart: &'a Chart,
    pub path: &'a Path,
    pub namespace: &'a str,
    pub values: &'a Value,
}

pub enum Cluster<'a> {
    None,
    At { url: &'a str, cache: &'a Path, is_upgrade: bool },
}

impl ChartRendering<'_> {
    pub(super) fn run(&self, cluster: Cluster) -> Result<String> {
        let mut command = self.helm.command();
        command.args([
            "template",
            "--include-crds",
            "--values=-",
            &format!("--namespace={}", self.namespace),
        ]);
        // Helm 4 rewrites the objects and passes them to a post-renderer unsorted, so only Helm 3 gets one.
        let uses_post_renderer = self.helm.version.0 == 3 && matches!(cluster, Cluster::At { .. });
        if uses_post_renderer {
            command
                .arg("--post-renderer")
                .arg(std::env::current_exe()?)
                .arg("--post-renderer-args=post-renderer");
        }
        match cluster {
            Cluster::None => {
                command
                    .args(self.chart.kube_version.iter().map(|version| format!("--kube-version={version}")));
                command
                    .args(self.chart.api_versions.iter().map(|version| format!("--api-versions={version}")));
            }
            Cluster::At { url, cache, is_upgrade } => {
                // Without a cache, helm repeats the whole discovery for each object.
                command.env("KUBECACHEDIR", cache);
                command
                    .env("HELM_KUBEAPISERVER", url)
                    .args(["--dry-run=server", "--disable-openapi-validation"]);
                // Helm 3 reads the cluster's version and APIs only with this flag. Helm 4 rejects it with `--dry-run`.
                command.args((self.helm.version.0 == 3).then_some("--validate"));
                command.args(is_upgrade.then_some("--is-upgrade"));
                // Skip helm's ownership check. The plan decides who owns each object.
                command.arg("--take-ownership");
            }
        }
        command.args(["--", self.chart.release_name()?]).arg(self.path);
        let output = run(&mut command, yaml::write(self.values).as_bytes())?;
        if uses_post_renderer { post_renderer::unwrap(&output) } else { Ok(output) }
    }

    /// Reads the chart's CRDs without rendering it, for a chart that cannot be rendered until their kinds exist.
    pub(super) fn crds(&self) -> Result<Vec<Value>> {
        let text = run(self.helm.command().args(["show", "crds", "--"]).arg(self.path), &[])?;
        // Helm 3 concatenates the files without a `---` between them.
        Ok(yaml::read(&text.replace("\napiVersion:", "\n---\napiVersion:"))?.documents)
    }
}

/// Runs helm and returns its standard output. The error may quote the chart's values, so it must be masked.
fn run(command: &mut Command, input: &[u8]) -> Result<String> {
    let output = match shutdown::run_with_input(command, input) {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("a chart needs helm. {HOW_TO_INSTALL}"),
        output => output.context("helm cannot be run")?,
    };
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let error = said.split_once("Error: ").map_or(&*said, |(_warnings, error)| error);
        match error.split("Use --debug flag").next().unwrap_or_default().trim() {
            "" => bail!("helm failed: {}", output.status),
            error => bail!("helm failed: {error}"),
        }
    }
    text::decode(output.stdout).context("what helm has rendered")
}
