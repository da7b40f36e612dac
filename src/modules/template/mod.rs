//! The module `k8s_template`. `prepare` renders and reads the documents, and `run` takes them through the engine.

mod arguments;
mod checks;
mod deploy;
pub mod dest;
mod going_back;
mod offline_check;
mod playbook_run;
mod release;
mod render_only;
#[cfg(test)]
mod tests;

use std::path::Path;

pub use arguments::Arguments;
use base::environment::Environment;
use base::masking::Secrets;
use cluster::SessionCache;
use cluster::object::conventions::helm;
use cluster::object::selector;
use going_back::{Restored, StoredOptions};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Context, Module, Prepared};
use crate::engine::failure::Failure;
use crate::engine::frontend::{ExecutionTarget, Placement};
use crate::engine::ledger::crds;
use crate::engine::ledger::sets::Registration;
use crate::engine::manifest::{self, Document};
use crate::engine::plan;
use crate::engine::plan::set::revision::{self, Provenance};
use crate::engine::release::Record;
use crate::engine::report::{ChartResult, Conclusion, Reporter, Resource, TaskOutput, TaskResult};
use crate::engine::review::Reach;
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
    /// The git commit of the playbook, for the revision.
    commit: Option<String>,
    /// It is set for a task of a playbook that prunes.
    registration: Option<Registration>,
    /// The CRDs that are not among the documents: those of `validate.crds` or, in check mode, of earlier tasks.
    crds: Vec<Value>,
}

impl Module for TemplateModule {
    const NAME: &'static str = "k8s_template";
    const DOCUMENTATION: &'static str = include_str!("../../../plugins/modules/k8s_template.py");
    const MAY_CHANGE: bool = true;
    const MAY_BE_EMPTY: &'static [&'static str] =
        &["template", "resource_definition", "api_version", "approve", "name", "namespace"];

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
            commit: None,
            registration: None,
            crds: Vec::new(),
        };
        if job.arguments.note.is_some()
            && job.arguments.apply_set.is_none()
            && job.arguments.source.chart.is_none()
        {
            context.warn("The note is not stored, since only a task with apply_set or chart has revisions.");
        }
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
        let restored = match job.find_release_of_set(context).and_then(|()| job.go_back(context)) {
            Ok(restored) => restored,
            Err(failure) => return Ok(job.failure(failure, context)),
        };
        let mut provenance = job.provenance(restored.as_ref());
        job.arguments.hidden_fields.extend(restored.into_iter().flat_map(|restored| restored.hidden_fields));
        job.loaded.tell(&context.secrets);
        job.loaded.rejoin_traces();
        let (reporter, vaulted) = (job.reporter(context), job.vaulted());
        let Job { arguments, placement, loaded, registration, crds, .. } = job;
        let Loaded { mut documents, mut release, templates, warnings, unread, .. } = loaded;
        let mut conclusion = Conclusion { templates, warnings, ..Default::default() };
        let ended = settle_images(&arguments, &mut documents, &mut conclusion).and_then(|()| match arguments
            .state
        {
            State::Rendered => {
                Ok(render_only::run(&arguments, &context.task.invocation, documents, &crds, &mut conclusion)?)
            }
            _ if documents.is_empty() && arguments.apply_set.is_none() && release.is_none() => Ok(()),
            _ => {
                if let Some(release) = &mut release {
                    release::settle(release, &documents, &arguments, provenance.note.as_deref())?;
                    let record = release.record.as_ref();
                    (provenance.chart, provenance.release) = (record.map(Record::chart), release.reference());
                    conclusion.chart = record.map(ChartResult::of);
                    // Without the task's values, nothing tells which parts of the stored notes are secret.
                    if arguments.state == State::Absent || arguments.revision.is_some() {
                        conclusion.chart.iter_mut().for_each(|chart| chart.notes.clear());
                    }
                }
                let invocation = &context.task.invocation;
                let planning = plan::Options {
                    unread,
                    vaulted,
                    earlier_crds: crds,
                    ..arguments.for_planning(&placement, invocation)
                };
                let deployment = deploy::Deployment::new(
                    &arguments,
                    planning,
                    provenance,
                    registration,
                    context,
                    &reporter,
                );
                context.with_cluster(async |cluster, writer| {
                    deployment.run(cluster, writer, documents, release, &mut conclusion).await;
                    Ok(())
                })
            }
        });
        conclusion.failure = conclusion.failure.or(ended.err());
        context.show_in_plan(|| reporter.diffs_for_plan(&conclusion, |id| context.reviewer.has_planned(id)));
        Ok(reporter.conclude(conclusion))
    }

    fn searches_kubeconfig(arguments: &Arguments) -> bool {
        arguments.state != State::Rendered
    }

    fn reach(arguments: &Arguments) -> Reach {
        if arguments.state == State::Rendered { Reach::ChangesNothing } else { Reach::Predictable }
    }

    fn needs_its_host(job: &Job) -> bool {
        job.arguments.state != State::Rendered || job.arguments.dest.is_some() || job.is_src_pending
    }

    fn interrupted(reported: Vec<Resource>) -> TaskOutput {
        TaskOutput::of_resources(reported)
    }
}

impl Job {
    /// Adds values from the Vault that the frontend does not know of.
    pub fn mask(&mut self, vaulted: Vec<String>) {
        self.loaded.vaulted.extend(vaulted);
    }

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
        let rules = self.arguments.rules.clone();
        if let Some(cache) = self.loader(context, programs).chart(target, &rules)? {
            context.task.invocation.cache = Some(cache);
        }
        if !self.is_src_pending {
            self.loader(context, programs).load()?;
            if self.arguments.state != State::Absent {
                manifest::checks::has_no_masked_text(&self.loaded.documents, || {
                    context.frontend.masked_texts()
                })?;
            }
        }
        self.crds = match (self.arguments.state, self.arguments.validate.clone(), &self.placement.caller) {
            (State::Rendered, Some(validate), _) => self.loader(context, programs).crds(&validate.crds)?,
            (State::Present, _, Some(caller)) if context.task.invocation.check_mode => {
                crds::exchange(caller, &self.loaded.documents)?
            }
            _ => Vec::new(),
        };
        if self.arguments.apply_set.is_some()
            && matches!(self.arguments.state, State::Present | State::Patched)
        {
            let playbook_dir = self.placement.caller.as_ref().map(|caller| caller.playbook_dir.as_path());
            let first_folder = self.loaded.documents.iter().find_map(|document| document.folder.as_deref());
            self.commit = playbook_run::commit_at(playbook_dir.or(first_folder).unwrap_or(Path::new(".")));
        }
        if let Some(caller) = self.placement.caller.clone().filter(|_| !self.is_src_pending) {
            let options = self.arguments.for_planning(&self.placement, &context.task.invocation);
            let mut cache = context.task.invocation.cache.clone().map_or_else(SessionCache::empty, Ok)?;
            self.registration = playbook_run::register(
                &mut self.loader(context, programs),
                &options,
                &caller,
                target,
                &mut cache,
            )?;
            context.task.invocation.cache = Some(cache);
        }
        Ok(())
    }

    /// A set is removed with its release, even if the task does not name the chart.
    fn find_release_of_set(&mut self, context: &Context) -> Result<(), Failure> {
        let Arguments { apply_set: Some(name), namespace: Some(namespace), state: State::Absent, .. } =
            &self.arguments
        else {
            return Ok(());
        };
        if self.loaded.release.is_some() || self.arguments.names_its_objects() {
            return Ok(());
        }
        if let Some((release, documents)) =
            context.with_cluster(async |cluster, _| release::of_set(cluster, name, namespace).await)?
        {
            (self.loaded.release, self.arguments.apply) = (Some(release), Some(true));
            self.loaded.documents.splice(..0, documents);
        }
        Ok(())
    }

    /// With the option `revision`, loads that revision in place of the task's sources.
    fn go_back(&mut self, context: &Context) -> Result<Option<Restored>, Failure> {
        if self.arguments.revision.is_none() {
            return Ok(None);
        }
        let (arguments, caller) = (&mut self.arguments, self.placement.caller.as_ref());
        let mut restored =
            context.with_cluster(async |cluster, _| going_back::read(cluster, arguments, caller).await)?;
        self.loaded.documents = std::mem::take(&mut restored.documents);
        self.loaded.release = restored.release.take();
        self.loaded.vaulted.append(&mut restored.masks);
        self.loaded.warnings.append(&mut restored.warnings);
        Ok(Some(restored))
    }

    /// The values from the Vault, whatever `show_secrets` says.
    fn vaulted(&self) -> Secrets {
        let vaulted = Secrets::new(false);
        self.loaded.vaulted.iter().for_each(|value| vaulted.learn_vaulted(value));
        vaulted
    }

    fn provenance(&self, restored: Option<&Restored>) -> Provenance {
        let (caller, vaulted) = (self.placement.caller.clone(), self.vaulted());
        let own = Provenance {
            origin: revision::origin_of(&self.loaded.documents, caller.as_ref()),
            caller,
            commit: self.commit.clone(),
            note: self.arguments.note.as_deref().map(|note| vaulted.scrub_vaulted(note)),
            chart: None,
            release: None,
            restores: None,
            options: json!(StoredOptions::of(&self.arguments)),
            vaulted,
            history_limit: self.arguments.history_limit,
        };
        let Some(Restored { revision, restores, .. }) = restored else { return own };
        // The documents are those of the old revision, and so is the commit that they came from.
        Provenance {
            origin: revision.origin.clone(),
            commit: revision.author.commit.clone(),
            note: own.note.clone().or_else(|| Some(format!("back to revision {}", revision.number))),
            restores: Some(*restores),
            ..own
        }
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

    /// Drops the variables and a chart's values and password, which the task's host does not need. An inline definition is replaced with
    /// `true`, since the host only needs to know that there was one.
    fn drop_variables(&mut self) {
        self.arguments.template_vars = None;
        let source = &mut self.arguments.source;
        source.chart.iter_mut().for_each(|chart| (chart.values, chart.password) = (Value::Null, None));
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
