//! The module `k8s_template`. `prepare` renders and reads the documents, and `run` takes them through the engine.

mod arguments;
mod checks;
mod deploy;
pub mod dest;
mod render_only;
#[cfg(test)]
mod tests;

pub use arguments::Arguments;
use base::environment::Environment;
use cluster::object::conventions::helm;
use cluster::object::selector;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Context, Module, Prepared};
use crate::engine::failure::Failure;
use crate::engine::frontend::{ExecutionTarget, Placement};
use crate::engine::manifest::Document;
use crate::engine::plan::field_manager::ledger;
use crate::engine::report::{Conclusion, Reporter, Resource, TaskOutput, TaskResult};
use crate::engine::source::{Loaded, Loader};
use crate::engine::state::State;

pub struct TemplateModule;

/// What `prepare` hands to `run`. It can contain Secrets.
#[derive(Serialize, Deserialize)]
pub struct Job {
    arguments: Arguments,
    placement: Placement,
    loaded: Loaded,
    /// `src` names something that only the task's host can read.
    is_src_pending: bool,
}

impl Module for TemplateModule {
    const NAME: &'static str = "k8s_template";
    const DOCUMENTATION: &'static str = include_str!("../../../plugins/modules/k8s_template.py");
    const MAY_CHANGE: bool = true;
    const MAY_BE_EMPTY: &'static [&'static str] =
        &["template", "resource_definition", "api_version", "approve", "name"];

    type Arguments = Arguments;
    type Job = Job;
    type Output = TaskOutput;

    fn prepare(
        arguments: Arguments,
        target: ExecutionTarget,
        context: &mut Context,
    ) -> Result<Prepared<Self>, Failure> {
        let is_src_pending = arguments.source.src.as_deref().is_some_and(|src| match target {
            ExecutionTarget::ThisProcess => false,
            // Ansible's search path applies only to relative paths. Any other path may be readable only by the `become`
            // user.
            ExecutionTarget::AnotherUser => src.starts_with(['/', '~', '$']),
            ExecutionTarget::AnotherMachine => true,
        });
        if arguments.state == State::Rendered {
            // No cluster is contacted, so the task's host must not get these credentials.
            context.task.connection.kubeconfig = None;
        }
        let mut job = Job {
            arguments: checks::checked(arguments)?,
            placement: context.frontend.placement()?,
            loaded: Loaded::default(),
            is_src_pending,
        };
        let read = job.read_on_the_controller(target, context);
        // Fetch the Vault values even after a failure, because its message may quote one that must be masked.
        let vaulted = context.frontend.vaulted_values().map(|values| job.loaded.vaulted.extend(values));
        if let Err(error) = read.and(vaulted) {
            return Ok(Prepared::Done(job.failure(error.into(), context)));
        }
        job.drop_variables();
        Ok(Prepared::Job(job))
    }

    fn run(mut job: Job, context: &Context) -> Result<TaskResult, Failure> {
        if job.is_src_pending
            && let Err(error) = job.loader(context, &context.task.invocation.environment).load()
        {
            return Ok(job.failure(error.into(), context));
        }
        job.loaded.tell(&context.secrets);
        job.loaded.rejoin_traces();
        let reporter = job.reporter(context);
        let Job { arguments, placement, loaded, .. } = job;
        let Loaded { mut documents, release, templates, warnings, .. } = loaded;
        let mut conclusion = Conclusion { templates, warnings, ..Default::default() };
        let ended =
            settle_images(&arguments, &mut documents, &mut conclusion).and_then(|()| match arguments.state {
                State::Rendered => {
                    Ok(render_only::run(&arguments, &context.task.invocation, documents, &mut conclusion)?)
                }
                _ if documents.is_empty() && arguments.apply_set.is_none() && release.is_none() => Ok(()),
                _ => {
                    let deployment =
                        deploy::Deployment::new(&arguments, &placement, &context.task.invocation, &reporter);
                    context.with_cluster(async |cluster, writer| {
                        deployment.run(cluster, writer, documents, release, &mut conclusion).await;
                        Ok(())
                    })
                }
            });
        conclusion.failure = conclusion.failure.or(ended.err());
        Ok(reporter.conclude(conclusion))
    }

    fn searches_kubeconfig(arguments: &Arguments) -> bool {
        arguments.state != State::Rendered
    }

    fn needs_its_host(job: &Job) -> bool {
        job.arguments.state != State::Rendered || job.arguments.dest.is_some() || job.is_src_pending
    }

    fn interrupted(reported: Vec<Resource>) -> TaskOutput {
        TaskOutput::of_resources(reported)
    }
}

impl Job {
    fn read_on_the_controller(
        &mut self,
        target: ExecutionTarget,
        context: &mut Context,
    ) -> anyhow::Result<()> {
        // The keyword `environment` applies to the task's host. If that is remote, programs on the controller do not
        // get it.
        let programs = &match target {
            ExecutionTarget::AnotherMachine => Environment::default(),
            _ => context.task.invocation.environment.clone(),
        };
        self.arguments.source.patches = self.loader(context, programs).inline_patches()?;
        if let Some(cache) = self.loader(context, programs).chart(target)? {
            context.task.invocation.cache = Some(cache);
        }
        if !self.is_src_pending {
            self.loader(context, programs).load()?;
        }
        let options = self.arguments.for_planning(&self.placement, &context.task.invocation);
        ledger::compare_with_other_passes(&options, &mut self.loaded.documents)
    }

    fn loader<'a>(&'a mut self, context: &'a Context, programs: &'a Environment) -> Loader<'a> {
        Loader {
            options: &self.arguments.source,
            state: self.arguments.state,
            namespace: self.arguments.namespace.as_deref(),
            access: context.access(),
            frontend: &context.frontend,
            secrets: &context.secrets,
            programs,
            loaded: &mut self.loaded,
        }
    }

    /// Drops the variables and chart values, which the task's host does not need. An inline definition is replaced with
    /// `true`, since the host only needs to know that there was one.
    fn drop_variables(&mut self) {
        self.arguments.template_vars = None;
        let source = &mut self.arguments.source;
        source.chart.iter_mut().for_each(|chart| chart.values = Value::Null);
        source.resource_definition.iter_mut().for_each(|definition| *definition = true.into());
    }

    fn reporter<'a>(&self, context: &'a Context) -> Reporter<'a> {
        Reporter::new(self.arguments.for_reporting(&context.task.invocation), context.progress())
    }

    /// Returns the result for a failure while the documents are read. It includes which renderer handled each template
    /// up to then.
    fn failure(self, failure: Failure, context: &Context) -> TaskResult {
        self.loaded.tell(&context.secrets);
        let reporter = self.reporter(context);
        let Loaded { templates, warnings, .. } = self.loaded;
        reporter.conclude(Conclusion { failure: Some(failure), templates, warnings, ..Default::default() })
    }
}

fn settle_images(
    arguments: &Arguments,
    documents: &mut [Document],
    conclusion: &mut Conclusion,
) -> Result<(), Failure> {
    let selector = selector::parse(&arguments.label_selectors)?;
    let is_used = |object: &Value| arguments.state == State::Rendered || !helm::never_runs(object);
    let counts = |object: &Value| selector::matches(&selector, object) && is_used(object);
    conclusion.images = arguments.images.rewrite(documents, &counts, &mut conclusion.warnings);
    if arguments.state != State::Absent {
        arguments.images.check(documents, &counts, &mut conclusion.warnings)?;
    }
    Ok(())
}
