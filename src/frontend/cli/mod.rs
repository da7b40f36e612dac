//! The command-line frontend, for people and CI: `k8s-template` and its commands.

mod flags;
mod markdown;
mod migration;
mod playbook_plan;
mod sets;
mod terminal;
mod variables;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use base::shutdown;
use clap::{CommandFactory, Parser};
use flags::{ChangeFlags, Command, DryRun, Flags, Input, Output};
use jinja::Renderer;
use serde_json::{Value, json};
use terminal::{Terminal, print, print_aside, print_progress};

use super::ansible;
use crate::engine::chart;
use crate::engine::frontend::{ExecutionTarget, Standalone};
use crate::engine::report::{ModuleResult, Notice, TaskResult, Topic};
use crate::modules;
use crate::modules::template::{TemplateModule, dest};
use crate::modules::{Context, Invocation, Module, Prepared, Task};

/// How often a task begins while other runs keep changing its release.
const ATTEMPTS: usize = 5;

pub fn main() -> ExitCode {
    let flags = Flags::parse();
    match &flags.command {
        Command::Render(input) | Command::Images(input) => return run(&flags, input, None),
        Command::Check(check) => return run(&flags, &check.input, None),
        Command::Plan { ledger, folder } => return playbook_plan::write(ledger, folder),
        Command::Diff(apply) | Command::Apply(apply) => {
            return run(&flags, &apply.change.input, Some(&apply.change));
        }
        Command::Delete(delete) => return run(&flags, &delete.change.input, Some(&delete.change)),
        Command::List { format, .. } => return sets::show(&flags.connection, None, format),
        Command::History { name, format } => return sets::show(&flags.connection, Some(name), format),
        Command::Revert(revert) => {
            let check_mode = revert.dry_run == DryRun::Server;
            let invocation = Invocation { check_mode, diff: check_mode, ..Invocation::default() };
            let task = |invocation, show: &dyn Fn(Notice)| revert.run(&flags.connection, invocation, show);
            return present(&flags.command, revert.format.output(), invocation, task);
        }
        Command::Migrate { paths, write, k8s_is_kubernetes_core } => {
            return migration::run(paths, *write, *k8s_is_kubernetes_core);
        }
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Flags::command(), "k8s-template", &mut script);
            print(&String::from_utf8_lossy(&script));
        }
        Command::Plugin => ansible::plugin(),
        Command::Module { file } => ansible::module(file.as_deref()),
        Command::Background => ansible::in_background(),
        Command::Janitor { folder } => shutdown::sweep(folder),
        Command::PostRenderer => match chart::post_renderer::wrap(std::io::stdin()) {
            Ok(wrapped) => print(&wrapped),
            Err(_) => return ExitCode::FAILURE,
        },
        Command::Protocol => print(&format!("{} {}\n", ansible::PROTOCOL, env!("CARGO_PKG_VERSION"))),
    }
    ExitCode::SUCCESS
}

fn run(flags: &Flags, input: &Input, change: Option<&ChangeFlags>) -> ExitCode {
    let is_diff = matches!(flags.command, Command::Diff(_));
    if input.output == Output::Markdown && !is_diff {
        Flags::command().error(clap::error::ErrorKind::InvalidValue, "only diff writes markdown").exit();
    }
    let check_mode = is_diff || change.is_some_and(|change| change.dry_run == DryRun::Server);
    let is_verbose = change.is_some_and(|change| change.verbose > 0);
    let invocation = Invocation { check_mode, diff: is_diff, is_verbose, ..Invocation::default() };
    present(&flags.command, input.output, invocation, |invocation, show| {
        carry_out(flags, input, invocation, show)
    })
}

/// Runs a task of `k8s_template`, and prints its progress and its result.
fn present(
    command: &Command,
    output: Output,
    invocation: Invocation,
    task: impl FnOnce(Invocation, &dyn Fn(Notice)) -> Result<TaskResult>,
) -> ExitCode {
    let (is_diff, check_mode, shows_diff) =
        (matches!(command, Command::Diff(_)), invocation.check_mode, invocation.diff);
    let terminal = Terminal::new();
    let show = |notice| match notice {
        Notice::Line { topic, text } if output == Output::Text && !shows_diff && topic != Topic::Diff => {
            terminal.progress(topic, &text)
        }
        _ => {}
    };
    let result = task(invocation, &show).unwrap_or_else(modules::refusal);
    terminal.close_line();

    if output == Output::Json {
        print(&format!("{:#}\n", json!(result)));
    } else if output == Output::Markdown {
        print(&markdown::comment(&result));
    } else {
        if matches!(command, Command::Images(_)) {
            print(&String::from_iter(
                result.output.images.iter().filter(|_| !result.failed).map(|image| format!("{image}\n")),
            ));
        } else if matches!(command, Command::Check(_)) {
            if let Some(documents) = &result.output.documents {
                print(&format!(
                    "The check has found no mistake in {} document{}.\n",
                    documents.len(),
                    if documents.len() == 1 { "" } else { "s" }
                ));
            }
        } else if result.output.dest.is_none() {
            print(&dest::to_yaml(result.output.documents.as_deref().unwrap_or_default()));
        }
        let summary = result.output.plan.as_ref().and_then(|plan| plan.summary.as_ref());
        if let Some(summary) =
            summary.filter(|_| result.output.diff.as_ref().is_some_and(|diffs| !diffs.is_empty()))
        {
            terminal.diff(&format!("{summary}\n\n"));
        }
        result.output.diff.iter().flatten().for_each(|diff| terminal.diff(&diff.unified()));
        result.warnings.iter().for_each(|warning| print_aside(&format!("warning: {warning}")));
        if check_mode && !is_diff {
            print_aside("This was a dry run: nothing was written.");
        } else if let Some(number) = result.output.revision.filter(|_| !check_mode && !result.failed) {
            print_progress(&format!("The set is at revision {number}.\n"));
        }
    }
    if result.failed {
        print_aside(&format!("error: {}", result.msg.unwrap_or_default()));
        return ExitCode::from(1 + u8::from(is_diff));
    }
    ExitCode::from(u8::from(is_diff && result.changed))
}

fn carry_out(
    flags: &Flags,
    input: &Input,
    invocation: Invocation,
    show: &dyn Fn(Notice),
) -> Result<TaskResult> {
    let (mut arguments, task) = modules::parse::<TemplateModule>(flags.arguments(input)?, invocation)?;
    arguments.source.renderer = Renderer::Native;
    arguments.is_namespace_enforced = flags.connection.namespace.is_some();
    let mut variables = variables::load(&input.extra_vars)?;
    variables.extend(arguments.template_vars.iter().filter_map(Value::as_object).flat_map(Clone::clone));
    let run = || {
        run_module::<TemplateModule>(
            arguments.clone(),
            task.clone(),
            Standalone::new(variables.clone()),
            show,
        )
    };
    let mut result = run();
    for _ in 1..ATTEMPTS {
        if result.output.is_overtaken {
            result = run();
        }
    }
    Ok(result)
}

fn run_module<M: Module>(
    arguments: M::Arguments,
    mut task: Task,
    frontend: Standalone,
    show: &dyn Fn(Notice),
) -> ModuleResult<M::Output> {
    task.connection.is_from_command_line = true;
    let mut context = Context::new(task, Arc::new(frontend), show);
    match modules::prepare::<M>(arguments, ExecutionTarget::ThisProcess, &mut context) {
        Prepared::Job(job) => modules::run::<M>(job, &context),
        Prepared::Done(result) => result,
    }
}
