//! One task from request to result, in two halves: `prepare` on the controller, `finish` on the task's host.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cluster::Writer;
use crate::environment::Environment;
use crate::execute::Observer;
use crate::failure::{Code, Failure};
use crate::host::Host;
use crate::manifest::release::Release;
use crate::manifest::{self, Document};
use crate::object::{helm, selector};
use crate::plan::Planner;
use crate::render::condition;
use crate::report::{Conclusion, Reporter, TaskResult};
use crate::request::{Request, Site, State, Waiting};
use crate::source::{Files, Loaded, Loader};
use crate::{dest, execute, ledger, net};

/// What passes from the first half to the second. It holds Secrets and credentials.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub request: Request,
    loaded: Loaded,
    /// `src` names something that only the task's host can read.
    is_src_pending: bool,
}

impl Job {
    /// Rendering to no file needs nothing from the task's host.
    pub fn needs_its_host(&self) -> bool {
        self.request.options.state != State::Rendered
            || self.request.options.dest.is_some()
            || self.is_src_pending
    }
}

pub fn invalid(error: &anyhow::Error) -> Failure {
    Failure::new(Code::Invalid, format!("{error:#}"))
}

fn failure(loaded: Loaded, error: &anyhow::Error, reporter: &Reporter) -> TaskResult {
    loaded.tell(&reporter.secrets);
    let Loaded { templates, warnings, .. } = loaded;
    reporter.conclude(Conclusion { failure: Some(invalid(error)), templates, warnings, ..Default::default() })
}

/// The result for a task that failed before it had a request.
pub fn refusal(error: &anyhow::Error) -> TaskResult {
    failure(Loaded::default(), error, &Reporter::new(None, &drop))
}

/// Renders and reads the documents. The error is the failed task's result.
pub fn prepare(
    mut request: Request,
    site: Site,
    host: &Arc<dyn Host>,
    reporter: &Reporter,
) -> Result<Job, Box<TaskResult>> {
    let mut loaded = Loaded::default();
    loaded.warnings.append(&mut request.warnings);
    let is_src_pending = request.options.src.as_deref().is_some_and(|src| match site {
        Site::ThisProcess => false,
        // Ansible's search path is for relative paths. Any other may be readable to that user alone.
        Site::AnotherUser => src.starts_with(['/', '~', '$']),
        Site::AnotherMachine => true,
    });
    // The keyword `environment` is about the task's host.
    let programs = &match site {
        Site::AnotherMachine => Environment::default(),
        _ => request.invocation.environment.clone(),
    };
    let mut read_on_the_controller = || {
        check_expressions(&request.options.waiting)?;
        let secrets = &reporter.secrets;
        request.options.patches =
            Loader { request: &request, host, secrets, programs, loaded: &mut loaded }.inline_patches()?;
        let files = Files { host: host.as_ref(), environment: &request.invocation.environment };
        let kubeconfig = request.options.connection.kubeconfig.as_ref();
        request.options.connection.kubeconfig = kubeconfig
            .filter(|_| request.options.state != State::Rendered)
            .map(|option| files.kubeconfig(option, site))
            .transpose()?;
        let mut loader = Loader { request: &request, host, secrets, programs, loaded: &mut loaded };
        let memory = request.options.chart.as_ref().map(|chart| loader.chart(chart, site)).transpose()?;
        if !is_src_pending {
            loader.load()?;
        }
        request.invocation.memory = memory.or(request.invocation.memory.take());
        ledger::compare_with_other_passes(&request, &mut loaded.documents)
    };
    let read = read_on_the_controller();
    // Also after a failure, whose message may quote one.
    let vaulted = host.vaulted_values().map(|values| loaded.vaulted.extend(values));
    if let Err(error) = read.and(vaulted) {
        return Err(Box::new(failure(loaded, &error, reporter)));
    }
    // The task's host needs no variables or values, and only the presence of a definition matters from here on.
    request.options.template_vars = None;
    request.options.chart.iter_mut().for_each(|chart| chart.values = Value::Null);
    request.options.resource_definition.iter_mut().for_each(|definition| *definition = true.into());
    Ok(Job { request, loaded, is_src_pending })
}

pub fn check_expressions(waiting: &Waiting) -> Result<()> {
    waiting.expressions().try_for_each(|(name, expression)| {
        condition::check(expression).with_context(|| format!("The option '{name}' is not valid"))
    })
}

/// Carries the job out.
pub fn finish(job: Job, host: &Arc<dyn Host>, reporter: &Reporter) -> TaskResult {
    let Job { request, mut loaded, is_src_pending } = job;
    let (secrets, programs) = (&reporter.secrets, &request.invocation.environment);
    if is_src_pending
        && let Err(error) =
            (Loader { request: &request, host, secrets, programs, loaded: &mut loaded }).load()
    {
        return failure(loaded, &error, reporter);
    }
    loaded.tell(secrets);
    loaded.rejoin_traces();
    let (Loaded { mut documents, release, templates, warnings, .. }, options) = (loaded, &request.options);
    let mut conclusion = Conclusion { templates, warnings, ..Default::default() };
    let ended = settle_images(&request, &mut documents, &mut conclusion).and_then(|()| match options.state {
        State::Rendered => render_only(&request, documents, &mut conclusion),
        _ if documents.is_empty() && options.apply_set.is_none() && release.is_none() => Ok(()),
        _ => net::run(work_on_cluster(&request, documents, release, reporter, &mut conclusion)),
    });
    conclusion.failure = conclusion.failure.or(ended.err().map(|error| invalid(&error)));
    reporter.conclude(conclusion)
}

fn settle_images(request: &Request, documents: &mut [Document], conclusion: &mut Conclusion) -> Result<()> {
    let options = &request.options;
    let selector = selector::parse(&options.label_selectors)?;
    let is_used = |object: &Value| options.state == State::Rendered || !helm::never_runs(object);
    let counts = |object: &Value| selector::matches(&selector, object) && is_used(object);
    conclusion.images = options.images.rewrite(documents, &counts, &mut conclusion.warnings);
    match options.state {
        State::Absent => Ok(()),
        _ => options.images.check(documents, &counts, &mut conclusion.warnings),
    }
}

/// Check mode reads the plan. A real run executes it, and reads the journal.
async fn work_on_cluster(
    request: &Request,
    documents: Vec<Document>,
    release: Option<Release>,
    reporter: &Reporter<'_>,
    conclusion: &mut Conclusion,
) -> Result<()> {
    let Request { options, invocation, .. } = request;
    let network: Arc<dyn net::Network> = Arc::new(net::Tcp);
    let access = invocation.access(&options.connection, &network);
    let writer = Writer::connect(access, &reporter.secrets).await?;
    let progress = |id: &_, detail: &str| reporter.waiting(id, detail, &[]);
    let mut planner = Planner::new(writer.cluster(), request, release, &progress);
    let mut plan = planner.plan(documents).await;
    conclusion.warnings.append(&mut plan.warnings);
    conclusion.deletes_selection = plan.deletes_selection;
    let (cluster, intent) = (writer.cluster(), (!plan.is_stopped).then(|| reporter.intent(&plan)));
    // A run with nothing to do spends no request on it.
    let digest = async || match &intent {
        Some(intent) if intent.is_empty() => Some(intent.digest(&cluster.server())),
        Some(intent) => Some(intent.digest(&cluster.identity().await)),
        None => None,
    };
    if invocation.check_mode || options.approve.is_some() {
        conclusion.digest = digest().await;
    }
    let today =
        conclusion.digest.as_deref().filter(|_| intent.as_ref().is_some_and(|intent| !intent.is_empty()));
    if let Some((approved, today)) =
        options.approve.as_deref().zip(today).filter(|(approved, today)| approved.trim() != *today)
    {
        let message = format!(
            "Nothing was written: today's plan is {today}, and '{approved}' was approved. Review the diff, and approve anew."
        );
        conclusion.refuse(plan, request, Failure::new(Code::NotApproved, message));
    } else if invocation.check_mode {
        conclusion.predict(plan, request);
    } else {
        let known = conclusion.digest.take();
        let digest = async { if known.is_some() { known } else { digest().await } };
        let (journal, digest) =
            tokio::join!(execute::run(plan, &writer, &planner, options, reporter), digest);
        conclusion.read(journal, request);
        conclusion.digest = digest;
    }
    reporter.remember(writer.cluster().memento());
    Ok(())
}

fn render_only(request: &Request, documents: Vec<Document>, conclusion: &mut Conclusion) -> Result<()> {
    let options = &request.options;
    let namespace = options.namespace.as_deref().unwrap_or_default();
    let documents = manifest::prepare(documents, options.preparation(namespace), &mut conclusion.warnings)?;
    if options.restart_on_config || documents.iter().any(|document| document.rules.generate.is_some()) {
        let warning =
            "restart_on_config and generate need the cluster, so state: rendered leaves their values out.";
        conclusion.warnings.push(warning.into());
    }
    let selector = selector::parse(&options.label_selectors)?;
    let objects = documents.into_iter().map(|document| document.object);
    let objects: Vec<Value> = objects.filter(|object| selector::matches(&selector, object)).collect();
    if let Some(dest) = &options.dest {
        let path = request.invocation.environment.path(dest);
        let updated = dest::update(&path, &objects, request.file_mode()?, request.invocation.check_mode);
        let (changed, old) = updated.with_context(|| format!("dest {} cannot be written", path.display()))?;
        (conclusion.changed, conclusion.dest) = (changed, Some((path.display().to_string(), old)));
    }
    conclusion.documents = Some(objects);
    Ok(())
}
