//! The Ansible modules, and the trait that they implement. docs/architecture.md has the steps to add one.

pub mod arguments;
mod cluster_info;
mod context;
mod copy;
mod drain;
mod edit;
mod entries;
mod exec;
pub mod helm;
mod info;
mod kinds;
mod log;
mod lookup;
pub mod set_info;
pub mod template;

use anyhow::bail;
use base::masking::Secrets;
use cluster::Connection;
pub use context::{Context, Invocation, Task};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::engine::failure::Failure;
use crate::engine::frontend::ExecutionTarget;
use crate::engine::report::{ModuleResult, Resource};
use crate::engine::review::{Reach, notes};

/// A module runs in two steps: `prepare` on the controller, then `run` on the task's host.
///
/// Between the two, its job may travel to another machine, another user or a background process. So remote hosts,
/// `become` and `async` need no code in the module.
pub trait Module: Sized + 'static {
    /// The module's name in playbooks, without the collection's prefix.
    const NAME: &'static str;
    /// The plugin's Python source. Its `DOCUMENTATION` declares the options, with their aliases, types and defaults.
    const DOCUMENTATION: &'static str;
    /// Whether it can ever report `changed`.
    const MAY_CHANGE: bool;
    /// The options for which an empty string is a value of its own. For all others it means "not set".
    const MAY_BE_EMPTY: &'static [&'static str] = &[];
    /// Whether an unknown option gives a warning in place of a failure.
    const IGNORES_UNKNOWN_OPTIONS: bool = false;

    /// The module's own options. The connection options are parsed separately, for every module.
    type Arguments: DeserializeOwned;
    /// What `prepare` hands to `run`.
    type Job: Serialize + DeserializeOwned;
    /// The keys of the result besides `changed`, `failed`, `msg` and `warnings`. If a step returns an error, the
    /// default value is used.
    type Output: Serialize + Default;

    /// Checks the arguments, and reads what only the controller has: files, variables and the Vault.
    fn prepare(
        arguments: Self::Arguments,
        target: ExecutionTarget,
        context: &mut Context,
    ) -> Result<Prepared<Self>, Failure>;

    fn run(job: Self::Job, context: &Context) -> Result<ModuleResult<Self::Output>, Failure>;

    /// Whether the option `kubeconfig` is searched on the controller, and decrypted there, before `prepare`.
    fn searches_kubeconfig(_arguments: &Self::Arguments) -> bool {
        true
    }

    /// What the task may do to a cluster, for the plan of a playbook.
    fn reach(_arguments: &Self::Arguments) -> Reach {
        if Self::MAY_CHANGE { Reach::Predictable } else { Reach::ChangesNothing }
    }

    /// Whether the job must run on the task's host. If not, it runs on the controller.
    fn needs_its_host(_job: &Self::Job) -> bool {
        true
    }

    /// Returns the output of a job that was cut short, such as by its `async` limit, after it had reported these
    /// resources.
    fn interrupted(_reported: Vec<Resource>) -> Self::Output {
        Self::Output::default()
    }
}

pub enum Prepared<M: Module> {
    Job(M::Job),
    /// The task is over without a `run` step.
    Done(ModuleResult<M::Output>),
}

/// Work that can be done with any module, once [`by_name`] has found out which.
pub trait WithModule {
    fn with<M: Module>(self);
}

/// Runs `work` with the module of this name. Every module must be listed here.
pub fn by_name(name: &str, work: impl WithModule) -> anyhow::Result<()> {
    match name {
        template::TemplateModule::NAME => work.with::<template::TemplateModule>(),
        info::InfoModule::NAME => work.with::<info::InfoModule>(),
        set_info::SetInfoModule::NAME => work.with::<set_info::SetInfoModule>(),
        lookup::LookupModule::NAME => work.with::<lookup::LookupModule>(),
        exec::ExecModule::NAME => work.with::<exec::ExecModule>(),
        copy::CopyModule::NAME => work.with::<copy::CopyModule>(),
        log::LogModule::NAME => work.with::<log::LogModule>(),
        edit::ScaleModule::NAME => work.with::<edit::ScaleModule>(),
        edit::JsonPatchModule::NAME => work.with::<edit::JsonPatchModule>(),
        edit::StatusModule::NAME => work.with::<edit::StatusModule>(),
        drain::DrainModule::NAME => work.with::<drain::DrainModule>(),
        cluster_info::ClusterInfoModule::NAME => work.with::<cluster_info::ClusterInfoModule>(),
        helm::HelmModule::NAME => work.with::<helm::HelmModule>(),
        helm::HelmTemplateModule::NAME => work.with::<helm::HelmTemplateModule>(),
        helm::RepositoryModule::NAME => work.with::<helm::RepositoryModule>(),
        _ => bail!("This binary has no module '{name}'. Install matching versions."),
    }
    Ok(())
}

/// The options that are read for every module.
#[derive(Deserialize)]
struct CommonArguments {
    #[serde(flatten)]
    connection: Connection,
    #[serde(default)]
    show_secrets: bool,
}

/// Checks a task's arguments against the module's documentation, and gives them their types.
pub fn parse<M: Module>(
    mut given: Map<String, Value>,
    invocation: Invocation,
) -> anyhow::Result<(M::Arguments, Task)> {
    let options = arguments::declared_in(M::DOCUMENTATION)?;
    let mut warnings = Vec::new();
    if M::IGNORES_UNKNOWN_OPTIONS {
        let unknown: Map<String, Value>;
        (given, unknown) = given.into_iter().partition(|(name, _)| arguments::declares(&options, name));
        warnings.extend(
            unknown
                .keys()
                .map(|name| format!("The lookup {} has no option '{name}', and ignores it.", M::NAME)),
        );
    }
    warnings.extend(arguments::settle_aliases(&mut given, &options));
    let mut conformed = arguments::conform(given, &options, "")?;
    // An unset variable must not lead to the cluster that happens to be the current one, or to other objects.
    let needs_a_value = |name: &str| {
        let selects = ["name", "namespace"].contains(&name) || options[name]["required"] == true;
        name == "context" || selects && M::MAY_CHANGE && !M::MAY_BE_EMPTY.contains(&name)
    };
    if let Some((name, _)) = conformed.iter().find(|(name, value)| *value == "" && needs_a_value(name)) {
        return Err(arguments::is_empty(name));
    }
    arguments::drop_empty(&mut conformed, M::MAY_BE_EMPTY);
    let conformed = Value::Object(conformed);
    let CommonArguments { connection, show_secrets } = CommonArguments::deserialize(&conformed)?;
    if connection.request_timeout == 0 {
        bail!("The option 'request_timeout' must be at least 1.");
    }
    Ok((serde_json::from_value(conformed)?, Task { connection, invocation, show_secrets, warnings }))
}

/// The result of a task that failed before it had a context. The error must not quote a value.
pub fn refusal<Output: Default>(error: anyhow::Error) -> ModuleResult<Output> {
    ModuleResult::failure(&error.into(), &Secrets::new(false))
}

/// Runs a module's `prepare` step, on the controller.
pub fn prepare<M: Module>(
    arguments: M::Arguments,
    target: ExecutionTarget,
    context: &mut Context,
) -> Prepared<M> {
    let Invocation { review, check_mode, .. } = &mut context.task.invocation;
    let loaded = notes::load(review, M::reach(&arguments), *check_mode).map_err(Failure::from);
    let found = loaded.and_then(|()| {
        if M::searches_kubeconfig(&arguments) { context.search_kubeconfig(target) } else { Ok(()) }
    });
    let ended = match found.and_then(|()| M::prepare(arguments, target, context)) {
        Ok(Prepared::Job(job)) => return Prepared::Job(job),
        Ok(Prepared::Done(result)) => Ok(result),
        Err(failure) => {
            // The message may quote a value from the Vault.
            for value in context.frontend.vaulted_values().unwrap_or_default() {
                context.secrets.learn_vaulted(&value);
            }
            Err(failure)
        }
    };
    Prepared::Done(finish(context, ended))
}

/// Runs a module's `run` step, on the task's host.
pub fn run<M: Module>(job: M::Job, context: &Context) -> ModuleResult<M::Output> {
    finish(context, M::run(job, context))
}

fn finish<Output: Default>(
    context: &Context,
    ended: Result<ModuleResult<Output>, Failure>,
) -> ModuleResult<Output> {
    let mut result = context.conclude(ended);
    entries::hand_over(context, &mut result);
    result
}
