//! The module `helm`, which is `k8s_template` with the option `chart`, under the names of kubernetes.core.

use anyhow::{Context as _, anyhow, bail};
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::values::{Gathered, Sources};
use crate::engine::chart::{Helm, LikeHelm};
use crate::engine::failure::Failure;
use crate::engine::frontend::ExecutionTarget;
use crate::engine::report::{ChartResult, ModuleResult, Resource, TaskOutput};
use crate::modules;
use crate::modules::template::{self, TemplateModule};
use crate::modules::{Context, Module, Prepared, Task};

/// Helm's default for `--timeout`.
const DEFAULT_TIMEOUT: &str = "5m";
/// All that `allow_delete` can name, since Helm deletes whatever its release has.
const DELETABLE: [&str; 6] = [
    "Namespace",
    "Project",
    "CustomResourceDefinition",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "empty",
];

/// The options that we cannot honour: each with the value that needs nothing of us, and with what to do instead.
pub const UNSUPPORTED: [(&str, Option<bool>, &str); 3] = [
    (
        "force",
        Some(false),
        "Every run repairs what differs. For an immutable field, use k8s_template with chart and recreate",
    ),
    ("purge", Some(true), "A release is always removed with its history"),
    ("post_renderer", None, "Use k8s_template with chart and patches"),
];

pub struct HelmModule;

// This type does not derive `Debug`, since values can hold passwords.
#[derive(Serialize, Deserialize)]
pub struct Arguments {
    binary_path: Option<String>,
    chart_ref: Option<String>,
    chart_repo_url: Option<String>,
    chart_version: Option<String>,
    release_name: String,
    release_namespace: String,
    release_state: String,
    #[serde(flatten)]
    sources: Sources,
    reset_values: bool,
    reuse_values: bool,
    reset_then_reuse_values: bool,
    dependency_update: bool,
    update_repo_cache: bool,
    disable_hook: bool,
    wait: bool,
    wait_timeout: Option<String>,
    timeout: Option<String>,
    atomic: bool,
    create_namespace: bool,
    skip_crds: bool,
    history_max: usize,
    insecure_skip_tls_verify: bool,
    plain_http: bool,
    take_ownership: bool,
    skip_schema_validation: bool,
    force: bool,
    purge: bool,
    post_renderer: Option<String>,
    /// The values from the Vault that the others may hold. It is no option.
    #[serde(default)]
    vaulted: Vec<String>,
}

/// The module's return values, which plugins/modules/helm.py documents.
#[derive(Default, Serialize)]
pub struct Output {
    /// A failed task has none, since `status` is then that of HTTP.
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Value>,
    stdout: String,
    stderr: String,
    command: String,
    #[serde(flatten)]
    task: TaskOutput,
}

impl Module for HelmModule {
    const NAME: &'static str = "helm";
    const DOCUMENTATION: &'static str = include_str!("../../../plugins/modules/helm.py");
    const MAY_CHANGE: bool = true;

    type Arguments = Arguments;
    type Job = Arguments;
    type Output = Output;

    fn prepare(
        mut arguments: Arguments,
        _: ExecutionTarget,
        context: &mut Context,
    ) -> Result<Prepared<Self>, Failure> {
        let given =
            [Some(arguments.force), Some(arguments.purge), arguments.post_renderer.as_ref().map(|_| true)];
        if let Some(((name, _, advice), _)) =
            UNSUPPORTED.iter().zip(given).find(|((_, harmless, _), value)| harmless != value)
        {
            return Err(anyhow!("The option '{name}' is not supported with this value. {advice}.").into());
        }
        if arguments.is_present() && arguments.chart_ref.is_none() {
            return Err(anyhow!("The option 'chart_ref' is required, unless release_state is absent.").into());
        }
        if !(1..=100).contains(&arguments.history_max) {
            return Err(anyhow!("The option 'history_max' must be from 1 to 100.").into());
        }
        if arguments.reset_values && (arguments.reuse_values || arguments.reset_then_reuse_values) {
            context.warn(
                "No values are reused, since reset_values is true by default. As in Helm, that comes first.",
            );
        }
        arguments.seconds_to_wait()?;
        arguments.vaulted = context.frontend.vaulted_values()?;
        Ok(Prepared::Job(arguments))
    }

    fn run(arguments: Arguments, outer: &Context) -> Result<ModuleResult<Output>, Failure> {
        let mut context = outer.without_ansible();
        follow_helms_variables(&mut context.task)?;
        for value in &arguments.vaulted {
            [outer, &context].iter().for_each(|either| either.secrets.learn_vaulted(value));
        }
        let options = arguments.for_template(outer)?;
        let ended = TemplateModule::prepare(options, ExecutionTarget::ThisProcess, &mut context).and_then(
            |prepared| match prepared {
                Prepared::Done(result) => Ok(result),
                Prepared::Job(mut job) => {
                    job.mask(arguments.vaulted.clone());
                    TemplateModule::run(job, &context)
                }
            },
        );
        let result = context.conclude(ended);
        let has_failed = result.failed;
        Ok(result.map(|task| arguments.output(task, has_failed)))
    }

    fn interrupted(reported: Vec<Resource>) -> Output {
        Output { task: TaskOutput::of_resources(reported), ..Output::default() }
    }
}

/// helm's own variables say which cluster is meant, so none of them may go unnoticed.
fn follow_helms_variables(task: &mut Task) -> anyhow::Result<()> {
    let environment = &task.invocation.environment;
    let chosen = task.connection.context.take().or_else(|| environment.get("K8S_AUTH_CONTEXT"));
    task.connection.context = chosen.or_else(|| environment.get("HELM_KUBECONTEXT"));
    let others = [
        ("HELM_KUBEAPISERVER", "host"),
        ("HELM_KUBETOKEN", "api_key"),
        ("HELM_KUBECAFILE", "ca_cert"),
        ("HELM_KUBEASUSER", "impersonate_user"),
        ("HELM_KUBEASGROUPS", "impersonate_groups"),
    ];
    if let Some((variable, option)) = others.iter().find(|(variable, _)| environment.get(variable).is_some())
    {
        bail!("The variable {variable} is not supported. Unset it, and use the option '{option}'");
    }
    if environment.get("HELM_DRIVER").is_some_and(|driver| !driver.starts_with("secret")) {
        bail!(
            "The variable HELM_DRIVER is not supported. Unset it: a release in ConfigMaps is found without it"
        );
    }
    Ok(())
}

impl Arguments {
    fn is_present(&self) -> bool {
        self.release_state == "present"
    }

    fn seconds_to_wait(&self) -> anyhow::Result<u64> {
        let text = self.timeout.as_deref().or(self.wait_timeout.as_deref()).unwrap_or(DEFAULT_TIMEOUT);
        let duration = text.parse::<SignedDuration>().ok().filter(|duration| !duration.is_negative());
        Ok(duration
            .context("The option 'timeout' must be a duration with units, such as 90s or 5m30s.")?
            .as_secs_f64()
            .ceil() as u64)
    }

    fn for_template(&self, context: &Context) -> anyhow::Result<template::Arguments> {
        let invocation = &context.task.invocation;
        let program = self.binary_path.as_ref().map(|path| invocation.environment.path(path));
        if self.update_repo_cache && !invocation.check_mode {
            Helm::find(&invocation.environment, program.as_deref())?.update_repositories()?;
        }
        let Gathered { values, mut flags } = if self.is_present() {
            self.sources.gather(context)?
        } else {
            Gathered { values: json!({}), flags: Vec::new() }
        };
        flags.extend(self.skip_schema_validation.then(|| "--skip-schema-validation".into()));
        let like_helm = LikeHelm {
            continues_any_release: true,
            reuses_values: !self.reset_values
                && (self.reuse_values || self.reset_then_reuse_values || values == json!({})),
            skips_crds: self.skip_crds,
            skips_tls_verify: self.insecure_skip_tls_verify,
            program,
            flags_for_rendering: flags,
        };
        let chart = json!({
            "ref": self.chart_ref.as_ref().unwrap_or(&self.release_name), "repo_url": self.chart_repo_url,
            "version": self.chart_version, "release": self.release_name, "values": values, "hooks": !self.disable_hook,
            "take_over": self.take_ownership, "dependency_update": self.dependency_update, "plain_http": self.plain_http,
        });
        let options = json!({
            "chart": chart, "namespace": self.release_namespace, "state": self.release_state, "prune": self.is_present(),
            "allow_delete": DELETABLE, "create_namespace": self.create_namespace && self.is_present(),
            "wait": self.wait || self.atomic, "wait_at": "end", "wait_timeout": self.seconds_to_wait()?,
            "rollback": self.atomic && self.is_present(), "history_limit": self.history_max, "validate": {"fail_on_error": false},
        });
        let (mut arguments, _) =
            modules::parse::<TemplateModule>(Map::deserialize(options)?, invocation.clone())?;
        if let Some(chart) = &mut arguments.source.chart {
            chart.like_helm = like_helm;
        }
        Ok(arguments)
    }

    fn output(&self, mut task: TaskOutput, has_failed: bool) -> Output {
        task.compat = None;
        let Some(ChartResult { chart, revision, notes, values, updated }) =
            task.chart.as_ref().filter(|_| self.is_present())
        else {
            return Output { status: (!has_failed).then_some(Value::Null), task, ..Output::default() };
        };
        let (name, namespace) = (&self.release_name, &self.release_namespace);
        let status = json!({
            "name": name, "namespace": namespace, "revision": revision.to_string(), "status": "deployed", "updated": updated,
            "chart": format!("{}-{}", chart.name, chart.version), "app_version": chart.app_version.as_deref().unwrap_or_default(),
            "values": values.as_object().cloned().unwrap_or_default(),
        });
        let mut stdout =
            format!("NAME: {name}\nNAMESPACE: {namespace}\nSTATUS: deployed\nREVISION: {revision}\n");
        if !notes.is_empty() {
            stdout += &format!("NOTES:\n{notes}\n");
        }
        Output { status: Some(status), stdout, task, ..Output::default() }
    }
}
