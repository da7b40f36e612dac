//! One task from request to result, in two halves: `prepare` on the controller, `execute` on the task's host.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::host::Host;
use crate::manifest::{Document, hashed, identity, images, order};
use crate::report::{Conclusion, Reporter};
use crate::request::{Request, State};
use crate::source::{Loaded, Loader};
use crate::{dest, net, rollout};

/// Where the second half runs.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Site {
    ThisProcess,
    /// This machine, under `become`.
    AnotherUser,
    AnotherMachine,
}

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

fn failure(loaded: Loaded, error: &anyhow::Error, reporter: &Reporter) -> Value {
    let Loaded { templates, warnings, .. } = loaded;
    reporter.conclude(Conclusion {
        error: Some(format!("{error:#}")),
        templates,
        warnings,
        ..Default::default()
    })
}

/// The result for a task that failed before it had a request.
pub fn refusal(error: &anyhow::Error) -> Value {
    failure(Loaded::default(), error, &Reporter::new(None, &drop))
}

/// Renders and reads the documents. The error is the failed task's result.
pub fn prepare(
    mut request: Request,
    site: Site,
    host: &Arc<dyn Host>,
    reporter: &Reporter,
) -> Result<Job, Value> {
    let mut loaded = Loaded::default();
    let is_src_pending = request.options.src.as_deref().is_some_and(|src| match site {
        Site::ThisProcess => false,
        // Ansible's search path is for relative paths. Any other may be readable to that user alone.
        Site::AnotherUser => src.starts_with(['/', '~', '$']),
        Site::AnotherMachine => true,
    });
    let mut read_on_the_controller = || {
        let secrets = &reporter.secrets;
        request.options.patches =
            Loader { request: &request, host, secrets, loaded: &mut loaded }.inline_patches()?;
        let mut loader = Loader { request: &request, host, secrets, loaded: &mut loaded };
        if !is_src_pending {
            loader.load()?;
        }
        let kubeconfig = request
            .options
            .connection
            .kubeconfig
            .as_ref()
            .filter(|_| request.options.state != State::Rendered);
        request.options.connection.kubeconfig =
            kubeconfig.map(|option| loader.kubeconfig(option, site)).transpose()?;
        Ok(())
    };
    if let Err(error) = read_on_the_controller() {
        return Err(failure(loaded, &error, reporter));
    }
    // The task's host needs neither, and only the presence of a definition matters from here on.
    request.options.template_vars = None;
    request.options.resource_definition.iter_mut().for_each(|definition| *definition = true.into());
    Ok(Job { request, loaded, is_src_pending })
}

/// Carries the job out, and returns the task's result.
pub fn execute(job: Job, host: &Arc<dyn Host>, reporter: &Reporter) -> Value {
    let Job { request, mut loaded, is_src_pending } = job;
    if is_src_pending
        && let Err(error) =
            (Loader { request: &request, host, secrets: &reporter.secrets, loaded: &mut loaded }).load()
    {
        return failure(loaded, &error, reporter);
    }
    let Loaded { mut documents, templates, mut warnings, .. } = loaded;
    let images = images::rewrite(
        &mut documents,
        &request.options.images,
        &request.options.registry_mirrors,
        &mut warnings,
    );
    let mut conclusion = Conclusion { templates, warnings, images, ..Default::default() };
    let outcome = match request.options.state {
        State::Rendered => render_only(&request, documents, &mut conclusion),
        _ => net::runtime().and_then(|runtime| {
            let outcome = runtime.block_on(rollout::run(&request, documents, reporter, &mut conclusion));
            // A hung credential plugin or name lookup must not hold the result back.
            runtime.shutdown_background();
            outcome
        }),
    };
    conclusion.error = outcome.err().map(|error| format!("{error:#}"));
    reporter.conclude(conclusion)
}

fn render_only(request: &Request, documents: Vec<Document>, conclusion: &mut Conclusion) -> Result<()> {
    let options = &request.options;
    let mut documents = identity::deduplicate(documents, &mut conclusion.warnings)?;
    if options.append_hash {
        hashed::append_hashes(
            &mut documents.iter_mut().collect::<Vec<_>>(),
            options.namespace.as_deref().unwrap_or_default(),
        );
    }
    let selector = crate::manifest::selector::Selector::parse(&options.label_selectors)?;
    let objects = order::in_working_order(documents).into_iter().map(|document| document.object);
    let objects: Vec<Value> = objects.filter(|object| selector.matches(object)).collect();
    if let Some(dest) = &options.dest {
        let path = request.circumstances.environment.path(dest);
        let updated = dest::update(&path, &objects, request.file_mode()?, request.circumstances.check_mode);
        let (changed, old) = updated.with_context(|| format!("dest {} cannot be written", path.display()))?;
        (conclusion.changed, conclusion.dest) = (changed, Some((path.display().to_string(), old)));
    }
    conclusion.documents = Some(objects);
    Ok(())
}
