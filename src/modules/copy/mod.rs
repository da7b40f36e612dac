//! The module `k8s_cp`.

mod checksum;
mod from_pod;
mod incoming;
mod outgoing;
mod pod;
mod to_pod;

use std::path::Path;

use anyhow::anyhow;
use cluster::{Container, Writer};
use pod::Pod;
use serde::{Deserialize, Serialize};
use to_pod::Upload;

use crate::engine::failure::Failure;
use crate::engine::frontend::ExecutionTarget;
use crate::engine::report::ModuleResult;
use crate::engine::review::Reach;
use crate::modules::{Context, Module, Prepared};

pub struct CopyModule;

#[derive(Serialize, Deserialize)]
pub struct Arguments {
    namespace: String,
    pod: String,
    container: Option<String>,
    remote_path: String,
    local_path: Option<String>,
    content: Option<String>,
    state: Direction,
    no_preserve: bool,
    /// Whether `local_path` was written with a slash at its end. It is no option.
    #[serde(default)]
    is_only_contents: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Direction {
    ToPod,
    FromPod,
}

/// The module's return values, which plugins/modules/k8s_cp.py documents.
#[derive(Default, Serialize)]
pub struct Output {
    #[serde(skip_serializing_if = "String::is_empty")]
    result: String,
}

impl Module for CopyModule {
    const NAME: &'static str = "k8s_cp";
    const DOCUMENTATION: &'static str = include_str!("../../../plugins/modules/k8s_cp.py");
    const MAY_CHANGE: bool = true;
    const MAY_BE_EMPTY: &'static [&'static str] = &["content"];

    type Arguments = Arguments;
    type Job = Arguments;
    type Output = Output;

    fn prepare(
        mut arguments: Arguments,
        target: ExecutionTarget,
        context: &mut Context,
    ) -> Result<Prepared<Self>, Failure> {
        match (&mut arguments.local_path, &arguments.content, arguments.state) {
            (Some(path), None, direction) => {
                arguments.is_only_contents = path.ends_with('/') || path.ends_with("/.") || path == ".";
                if direction == Direction::ToPod {
                    *path = context.search(path, target)?;
                }
            }
            (None, Some(_), Direction::ToPod) => {}
            (None, _, Direction::FromPod) => {
                return Err(anyhow!("The option 'local_path' is required with state: from_pod.").into());
            }
            _ => return Err(anyhow!("Set exactly one of the options 'local_path' and 'content'.").into()),
        }
        Ok(Prepared::Job(arguments))
    }

    fn reach(arguments: &Arguments) -> Reach {
        if arguments.state == Direction::ToPod { Reach::Unpredictable } else { Reach::ChangesNothing }
    }

    fn run(arguments: Arguments, context: &Context) -> Result<ModuleResult<Output>, Failure> {
        let Arguments { namespace, pod, container, .. } = &arguments;
        let local =
            context.task.invocation.environment.path(arguments.local_path.as_deref().unwrap_or_default());
        let mut changed = false;
        let ended = context.with_cluster(async |cluster, writer| {
            let pod = Pod::new(cluster, Container { namespace, pod, name: container.as_deref() });
            match arguments.state {
                Direction::ToPod => upload(&pod, writer, &arguments, &local, &mut changed).await,
                Direction::FromPod => download(&pod, context, &arguments, &local, &mut changed).await,
            }
        });
        Ok(match ended {
            Ok(()) => ModuleResult::success(changed, Output { result: arguments.describe(changed) }),
            Err(failure) => context.failed(
                &failure.during(&format!("The copy with Pod/{namespace}/{pod} failed")),
                changed,
                Output::default(),
            ),
        })
    }
}

async fn upload(
    pod: &Pod<'_>,
    writer: Option<&Writer<'_>>,
    arguments: &Arguments,
    local: &Path,
    changed: &mut bool,
) -> Result<(), Failure> {
    let upload = Upload::plan(pod, arguments, local).await?;
    match writer {
        Some(writer) if !upload.is_empty() => upload.carry_out(writer, changed).await?,
        _ => *changed = !upload.is_empty(),
    }
    Ok(())
}

async fn download(
    pod: &Pod<'_>,
    context: &Context<'_>,
    arguments: &Arguments,
    local: &Path,
    changed: &mut bool,
) -> Result<(), Failure> {
    let stores = !context.task.invocation.check_mode;
    let Some(mut incoming) = from_pod::fetch(pod, arguments, local, stores).await? else { return Ok(()) };
    incoming.warnings.iter().for_each(|warning| context.warn(warning));
    *changed = incoming.compare()?;
    Ok(incoming.commit()?)
}

impl Arguments {
    /// `remote_path` in a form that no program can mistake for a flag.
    fn remote(&self) -> String {
        format!("{}{}", if self.remote_path.starts_with('/') { "" } else { "./" }, self.remote_path)
    }

    /// The sentences for a change are kubernetes.core's, since playbooks test for them.
    fn describe(&self, changed: bool) -> String {
        let remote = &self.remote_path;
        match (&self.local_path, self.state) {
            _ if !changed => "Nothing was copied, since both sides are the same.".into(),
            (None, _) => format!("Content successfully copied into {remote} on remote Pod"),
            (Some(local), Direction::ToPod) => {
                format!("{local} successfully copied into remote Pod into {remote}")
            }
            (Some(local), Direction::FromPod) => format!("{remote} successfully copied locally into {local}"),
        }
    }
}

/// Splits a path in the container. The folder ends in a slash.
fn folder_and_name(path: &str) -> (String, String) {
    let (folder, name) = path.trim_end_matches('/').rsplit_once('/').unwrap_or(("", ""));
    (format!("{folder}/"), name.to_owned())
}
