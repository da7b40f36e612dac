//! The module `helm_template`. What it renders is not masked, since playbooks go on to apply it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context as _, anyhow};
use base::shutdown::Scratch;
use base::yaml;
use serde::{Deserialize, Serialize};

use super::values::{Gathered, Sources};
use crate::engine::chart::{Helm, values};
use crate::engine::failure::Failure;
use crate::engine::frontend::ExecutionTarget;
use crate::engine::report::ModuleResult;
use crate::engine::review::Reach;
use crate::modules::{Context, Module, Prepared};

pub struct HelmTemplateModule;

#[derive(Serialize, Deserialize)]
pub struct Arguments {
    binary_path: Option<String>,
    chart_ref: String,
    chart_repo_url: Option<String>,
    chart_version: Option<String>,
    release_name: Option<String>,
    release_namespace: Option<String>,
    #[serde(flatten)]
    sources: Sources,
    show_only: Vec<String>,
    output_dir: Option<String>,
    dependency_update: bool,
    update_repo_cache: bool,
    disable_hook: bool,
    include_crds: bool,
    insecure_registry: bool,
    plain_http: bool,
}

/// The module's return values, which plugins/modules/helm_template.py documents.
#[derive(Default, Serialize)]
pub struct Output {
    stdout: String,
    stdout_lines: Vec<String>,
    stderr: String,
    command: String,
    rc: u8,
}

impl Module for HelmTemplateModule {
    const NAME: &'static str = "helm_template";
    const DOCUMENTATION: &'static str = include_str!("../../../plugins/modules/helm_template.py");
    const MAY_CHANGE: bool = true;

    type Arguments = Arguments;
    type Job = Arguments;
    type Output = Option<Output>;

    fn prepare(arguments: Arguments, _: ExecutionTarget, _: &mut Context) -> Result<Prepared<Self>, Failure> {
        Ok(Prepared::Job(arguments))
    }

    fn reach(_: &Arguments) -> Reach {
        Reach::ChangesNothing
    }

    fn run(mut arguments: Arguments, context: &Context) -> Result<ModuleResult<Option<Output>>, Failure> {
        let (environment, writes) =
            (&context.task.invocation.environment, !context.task.invocation.check_mode);
        let program = arguments.binary_path.as_ref().map(|path| environment.path(path));
        let helm = Helm::find(environment, program.as_deref())?;
        if arguments.update_repo_cache && writes {
            helm.update_repositories()?;
        }
        // helm would take the namespace from the kubeconfig, which we keep from it.
        let usual = || Some(context.access().destination(&context.secrets).ok()?.default_namespace);
        arguments.release_namespace =
            arguments.release_namespace.or_else(|| environment.get("HELM_NAMESPACE")).or_else(usual);
        let Gathered { values, flags } = arguments.sources.gather(context)?;
        let drafts = arguments.output_dir.as_ref().map(|_| Scratch::temporary()).transpose()?;
        let mut words = arguments.flags(writes);
        let command = format!("helm {}", words.join(" "));
        words.extend(flags);
        words.extend(drafts.iter().map(|drafts| format!("--output-dir={}", drafts.path().display())));
        words.extend(arguments.chart_repo_url.iter().map(|url| format!("--repo={url}")));
        words
            .extend(["--values=-", "--"].map(String::from).into_iter().chain(arguments.release_name.clone()));
        words.push(environment.path(&arguments.chart_ref).to_string_lossy().into_owned());
        let rendered = match helm.converse(&words, &yaml::write(&values)) {
            Err(error)
                if arguments.dependency_update
                    && !writes
                    && error.to_string().contains("missing in charts/") =>
            {
                context
                    .warn("Nothing is rendered, since check mode does not fetch the chart's dependencies.");
                return Ok(ModuleResult::success(
                    drafts.is_some(),
                    Some(Output { command, ..Output::default() }),
                ));
            }
            rendered => rendered,
        };
        let [mut stdout, stderr] =
            rendered.map_err(|error| anyhow!(values::masked_in(&error, &values, false)))?;
        let mut changed = false;
        if let Some((drafts, folder)) = drafts.zip(arguments.output_dir.as_ref()) {
            let folder = environment.path(folder);
            changed = update(drafts.path(), &folder, writes)
                .with_context(|| format!("{} cannot be written", folder.display()))?;
            stdout = stdout.replace(&*drafts.path().to_string_lossy(), &folder.to_string_lossy());
        }
        let stdout_lines = stdout.lines().map(str::to_owned).collect();
        Ok(ModuleResult::success(changed, Some(Output { stdout, stdout_lines, stderr, command, rc: 0 })))
    }
}

impl Arguments {
    /// The part of the command that can hold no password.
    fn flags(&self, writes: bool) -> Vec<String> {
        let switches = [
            ("--dependency-update", self.dependency_update && writes),
            ("--no-hooks", self.disable_hook),
            ("--include-crds", self.include_crds),
            ("--insecure-skip-tls-verify", self.insecure_registry),
            ("--plain-http", self.plain_http),
        ];
        let mut flags = vec!["template".to_owned()];
        flags.extend(switches.iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_string()));
        flags.extend(self.chart_version.iter().map(|version| format!("--version={version}")));
        flags.extend(self.release_namespace.iter().map(|namespace| format!("--namespace={namespace}")));
        flags.extend(self.show_only.iter().map(|template| format!("--show-only={template}")));
        flags
    }
}

/// Copies the files that differ, if `writes` is set. Returns whether any does.
fn update(drafts: &Path, folder: &Path, writes: bool) -> anyhow::Result<bool> {
    let mut changed = false;
    for entry in fs::read_dir(drafts)? {
        let (draft, place) = entry.map(|entry| (entry.path(), folder.join(entry.file_name())))?;
        if draft.is_dir() {
            changed |= update(&draft, &place, writes)?;
        } else if fs::read(&place).ok() != Some(fs::read(&draft)?) {
            changed = true;
            if writes {
                fs::create_dir_all(folder)?;
                let mode = fs::metadata(&place).or_else(|_| fs::metadata(&draft))?.mode() & 0o777;
                base::atomic_file::replace(&place, &fs::read_to_string(&draft)?, mode)?;
            }
        }
    }
    Ok(changed)
}
