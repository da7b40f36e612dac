//! What every module gets from its task: the connection, check mode, progress, warnings and masking.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use base::environment::Environment;
use base::masking::Secrets;
use cluster::transport::Network;
use cluster::{Access, ApiError, Cluster, Connection, SessionCache, Writer, transport};
use serde::{Deserialize, Serialize};

use crate::engine::failure::Failure;
use crate::engine::frontend::{ExecutionTarget, Frontend, Standalone};
use crate::engine::report::{ModuleResult, Notice, Progress};
use crate::engine::review::{Intent, Review, Reviewer};
use crate::engine::source::Files;

/// How the task is run, as opposed to what it asks for.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Invocation {
    pub check_mode: bool,
    pub diff: bool,
    pub is_verbose: bool,
    pub environment: Environment,
    /// What the task's earlier loop items and retries have cached.
    pub cache: Option<SessionCache>,
    pub review: Review,
}

/// The settings that the tasks of all modules have. They are sent along with the job, and include credentials.
#[derive(Clone, Serialize, Deserialize)]
pub struct Task {
    pub connection: Connection,
    pub invocation: Invocation,
    pub show_secrets: bool,
    /// The warnings so far.
    pub warnings: Vec<String>,
}

pub struct Context<'a> {
    pub task: Task,
    /// Whatever is added here is masked in messages, warnings and progress.
    pub secrets: Secrets,
    pub frontend: Arc<dyn Frontend>,
    pub network: Arc<dyn Network>,
    pub reviewer: Rc<Reviewer>,
    sink: &'a dyn Fn(Notice),
    warnings: RefCell<Vec<String>>,
}

impl<'a> Context<'a> {
    pub fn new(task: Task, frontend: Arc<dyn Frontend>, sink: &'a dyn Fn(Notice)) -> Self {
        let secrets = Secrets::new(task.show_secrets);
        Self {
            task,
            secrets,
            frontend,
            network: Arc::new(transport::Tcp),
            reviewer: Rc::default(),
            sink,
            warnings: RefCell::default(),
        }
    }

    /// Returns the task with the warnings from `prepare` added, to be handed to `run`.
    pub fn into_task(mut self) -> Task {
        self.task.warnings.extend(self.warnings.take());
        self.task
    }

    /// A context in which both steps of another module can run here, without Ansible.
    pub fn without_ansible(&self) -> Self {
        let task = Task { warnings: Vec::new(), ..self.task.clone() };
        Self {
            network: self.network.clone(),
            reviewer: self.reviewer.clone(),
            ..Self::new(task, Arc::new(Standalone::default()), self.sink)
        }
    }

    /// The result of a task that has failed after it had done a part of its work.
    pub fn failed<Output: Default>(
        &self,
        failure: &Failure,
        changed: bool,
        output: Output,
    ) -> ModuleResult<Output> {
        ModuleResult { changed, output, ..ModuleResult::failure(failure, &self.secrets) }
    }

    /// On a local connection, searches a relative path as Ansible does in `files`. Any other path stays as it is.
    pub fn search(&self, path: &str, target: ExecutionTarget) -> anyhow::Result<String> {
        if target == ExecutionTarget::AnotherMachine || path.starts_with(['/', '~', '$']) {
            return Ok(path.to_owned());
        }
        let files = Files { frontend: &*self.frontend, environment: &self.task.invocation.environment };
        Ok(files.find("files", path)?.path.to_string_lossy().into_owned())
    }

    pub fn progress(&self) -> Progress<'_> {
        Progress { secrets: &self.secrets, sink: self.sink }
    }

    /// Adds a warning to the result. It is shown even if the task fails afterwards.
    pub fn warn(&self, warning: impl Into<String>) {
        let (warning, mut warnings) = (warning.into(), self.warnings.borrow_mut());
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub fn access(&self) -> Access<'_> {
        let Task { connection, invocation, .. } = &self.task;
        Access {
            connection,
            environment: &invocation.environment,
            cache: invocation.cache.as_ref(),
            network: &self.network,
        }
    }

    /// Connects, and does `work`. In check mode there is no writer, so nothing can be changed.
    pub fn with_cluster<T>(
        &self,
        work: impl AsyncFnOnce(&Cluster<'_>, Option<&Writer<'_>>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        transport::run(&*self.network, async {
            let writer = Writer::connect(self.access(), &self.secrets).await?;
            let cluster = writer.cluster();
            cluster.warnings().iter().for_each(|warning| self.warn(warning));
            let result = work(cluster, (!self.task.invocation.check_mode).then_some(&writer)).await;
            if let Some(cache_entry) = cluster.cache_entry() {
                (self.sink)(Notice::CacheEntry(cache_entry));
            }
            Ok(result)
        })?
    }

    /// Whether a plan is being made or was approved. Only then does [`Self::review`] need to be called.
    pub fn is_reviewed(&self) -> bool {
        self.task.invocation.review.is_on()
    }

    /// Fails if the approved plan lacks one of the changes. It must come before the first write.
    pub async fn review(&self, cluster: &Cluster<'_>, intents: &[Intent]) -> Result<(), Failure> {
        self.reviewer.review(&self.task.invocation.review, cluster, intents).await
    }

    /// Adds diffs to the plan of the playbook, if one is being made.
    pub fn show_in_plan(&self, diffs: impl FnOnce() -> Vec<(String, String)>) {
        if self.task.invocation.review.is_recorded {
            self.reviewer.show(diffs());
        }
    }

    pub(super) fn tell(&self, notice: Notice) {
        (self.sink)(notice);
    }

    pub(super) fn search_kubeconfig(&mut self, target: ExecutionTarget) -> Result<(), Failure> {
        let files = Files { frontend: &*self.frontend, environment: &self.task.invocation.environment };
        if let Some(option) = &mut self.task.connection.kubeconfig {
            *option = files.kubeconfig(option, target)?;
        }
        Ok(())
    }

    pub(super) fn conclude<Output: Default>(
        &self,
        ended: Result<ModuleResult<Output>, Failure>,
    ) -> ModuleResult<Output> {
        let mut result = ended.unwrap_or_else(|failure| {
            self.failed(&failure, failure.is_api(ApiError::may_be_stored), Output::default())
        });
        let gathered = self.warnings.take();
        let earlier = self.task.warnings.iter().chain(&gathered).map(|warning| self.secrets.scrub(warning));
        result.warnings.splice(..0, earlier);
        result
    }
}
