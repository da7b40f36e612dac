//! The front door for people and CI: `k8s-template render | diff | apply | delete`.

mod flags;
mod terminal;
mod variables;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use serde_json::Value;

use crate::host::{Host, Standalone};
use crate::manifest::Object;
use crate::report::{Diff, Notice, Reporter};
use crate::request::{Circumstances, Renderer, Request};
use crate::task::{self, Site};
use crate::{ansible, dest};
use flags::{Change, Command, DryRun, Flags, Input, Output};
use terminal::{Terminal, print};

pub fn main() -> ExitCode {
    let flags = Flags::parse();
    match &flags.command {
        Command::Render(input) => return run(&flags, input, None),
        Command::Diff(apply) | Command::Apply(apply) => {
            return run(&flags, &apply.change.input, Some(&apply.change));
        }
        Command::Delete(delete) => return run(&flags, &delete.change.input, Some(&delete.change)),
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Flags::command(), "k8s-template", &mut script);
            print(&String::from_utf8_lossy(&script));
        }
        Command::Plugin => ansible::plugin(),
        Command::Module { file } => ansible::module(file.as_deref()),
        Command::Protocol => print(&format!("{} {}\n", ansible::PROTOCOL, env!("CARGO_PKG_VERSION"))),
    }
    ExitCode::SUCCESS
}

fn run(flags: &Flags, input: &Input, change: Option<&Change>) -> ExitCode {
    let is_diff = matches!(flags.command, Command::Diff(_));
    let check_mode = is_diff || change.is_some_and(|change| change.dry_run == DryRun::Server);
    let terminal = Terminal::new();
    let show = |notice| match notice {
        Notice::Line { topic, text } if input.output == Output::Text && !is_diff => {
            terminal.progress(topic, &text)
        }
        _ => {}
    };
    let circumstances = Circumstances { check_mode, diff: is_diff, ..Circumstances::default() };
    let result = carry_out(flags, input, circumstances, &show).unwrap_or_else(|error| task::refusal(&error));
    terminal.close_line();

    if input.output == Output::Json {
        print(&format!("{result:#}\n"));
    } else {
        if result.get("dest").is_none() {
            print(&dest::to_yaml(result.items("/documents")));
        }
        let diffs =
            result.items("/diff").iter().filter_map(|diff| serde_json::from_value::<Diff>(diff.clone()).ok());
        diffs.for_each(|diff| terminal.diff(&diff.unified()));
        result.items("/warnings").iter().for_each(|warning| eprintln!("warning: {}", warning.text("")));
        if check_mode && !is_diff {
            eprintln!("This was a dry run: nothing was written.");
        }
    }
    result["msg"]
        .as_str()
        .filter(|_| result["failed"] == true)
        .inspect(|message| eprintln!("error: {message}"));
    ExitCode::from(match result["failed"] == true {
        true => 1 + u8::from(is_diff),
        false => u8::from(is_diff && result["changed"] == true),
    })
}

fn carry_out(
    flags: &Flags,
    input: &Input,
    circumstances: Circumstances,
    show: &dyn Fn(Notice),
) -> Result<Value> {
    let mut request = Request::new(flags.arguments(input)?, circumstances)?;
    request.options.renderer = Renderer::Native;
    let mut variables = variables::load(&input.extra_vars)?;
    variables
        .extend(request.options.template_vars.iter().filter_map(Value::as_object).flat_map(Clone::clone));
    let host: Arc<dyn Host> = Arc::new(Standalone::new(variables));
    let reporter = Reporter::new(Some(&request), show);
    Ok(task::prepare(request, Site::ThisProcess, &host, &reporter)
        .map_or_else(|result| result, |job| task::execute(job, &host, &reporter)))
}
