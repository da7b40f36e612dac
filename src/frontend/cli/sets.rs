//! The commands about what is deployed: `list`, `history` and `revert`.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use base::environment::Environment;
use base::masking::Secrets;
use clap::{Args, ValueEnum};
use cluster::Access;
use cluster::transport::{Network, Tcp};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::flags::{Connection, DryRun, Output, add_options, seconds};
use super::run_module;
use super::terminal::{print, print_aside};
use crate::engine::frontend::Standalone;
use crate::engine::report::{ModuleResult, Notice, TaskResult};
use crate::modules::set_info::{self, RevisionInfo, SetInfoModule};
use crate::modules::template::TemplateModule;
use crate::modules::{self, Invocation, Task};

/// How much of a commit's hash a table shows.
const COMMIT_DIGITS: usize = 12;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    #[value(alias = "table")]
    Text,
    Json,
}

#[derive(Args)]
pub struct Format {
    /// The format of the output. json prints the module's result
    #[arg(short, long, value_enum, default_value = "text")]
    output: Kind,
}

impl Format {
    pub fn output(&self) -> Output {
        if self.output == Kind::Json { Output::Json } else { Output::Text }
    }
}

// Fields that are serialized have the names of the module's options.

#[derive(Args, Serialize)]
pub struct Revert {
    /// The name of the set
    #[arg(value_name = "NAME")]
    apply_set: String,
    /// The number of the revision
    #[arg(long = "to", value_name = "N", default_value = "previous")]
    revision: String,
    /// Write nothing, and show the plan with its diff
    #[arg(long, value_enum, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "none", default_missing_value = "server")]
    #[serde(skip)]
    pub dry_run: DryRun,
    /// Delete the members that the revision lacks [default: as when it was deployed]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    prune: Option<bool>,
    /// A kind that holds data and may be deleted all the same, or 'empty' to allow pruning all members
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    allow_delete: Vec<String>,
    /// Delete and create an object whose immutable field differs
    #[arg(long)]
    recreate: bool,
    /// Wait until each object is ready
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    wait: Option<bool>,
    /// How long to wait for each object [default: 2m]
    #[arg(long = "timeout", alias = "wait-timeout", value_parser = seconds, value_name = "DURATION")]
    wait_timeout: Option<u64>,
    /// How long to wait for another run of the same set [default: 5m]
    #[arg(long, value_parser = seconds, value_name = "DURATION")]
    lock_timeout: Option<u64>,
    /// Fail before any write unless the plan has this digest, as --dry-run prints it
    #[arg(long, value_name = "DIGEST")]
    approve: Option<String>,
    /// Free text to store with the new revision
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    /// Show secret values in diffs and results
    #[arg(long)]
    show_secrets: bool,
    /// Any other option of the module, such as 'concurrency=8'
    #[arg(long = "option", value_name = "NAME=YAML")]
    #[serde(skip)]
    options: Vec<String>,
    #[command(flatten)]
    #[serde(skip)]
    pub format: Format,
}

impl Revert {
    pub fn run(
        &self,
        connection: &Connection,
        invocation: Invocation,
        show: &dyn Fn(Notice),
    ) -> Result<TaskResult> {
        let mut given = connection.arguments()?;
        given.extend(serde_json::from_value::<Map<String, Value>>(json!(self))?);
        add_options(&mut given, &self.options)?;
        let prunes_as_revision_did = given.get("prune").is_none_or(Value::is_null);
        let (mut arguments, mut task) = modules::parse::<TemplateModule>(given, invocation)?;
        arguments.prunes_as_revision_did = prunes_as_revision_did;
        arguments.namespace = Some(namespace_or_default(arguments.namespace, &mut task)?);
        Ok(run_module::<TemplateModule>(arguments, task, Standalone::default(), show))
    }
}

/// Without `--namespace`, a command about one set means the context's, as in kubectl.
fn namespace_or_default(given: Option<String>, task: &mut Task) -> Result<String> {
    if let Some(namespace) = given {
        return Ok(namespace);
    }
    task.connection.is_from_command_line = true;
    let (network, secrets): (Arc<dyn Network>, _) = (Arc::new(Tcp), Secrets::new(false));
    let access = Access {
        connection: &task.connection,
        environment: &Environment::default(),
        cache: None,
        network: &network,
    };
    let destination =
        access.destination(&secrets).map_err(|error| anyhow!(secrets.scrub(&format!("{error:#}"))))?;
    Ok(destination.default_namespace)
}

/// Lists the sets or, with `name`, the revisions of that one.
pub fn show(connection: &Connection, name: Option<&str>, format: &Format) -> ExitCode {
    let result = read(connection, name).unwrap_or_else(modules::refusal);
    if format.output == Kind::Json {
        print(&format!("{:#}\n", json!(result)));
    } else if let Some(sets) = &result.output.sets {
        let rows: Vec<&RevisionInfo> = match name {
            Some(_) => sets.iter().flat_map(|set| set.history.iter().flatten()).collect(),
            None => sets.iter().map(|set| &set.latest).collect(),
        };
        match (rows.is_empty(), name) {
            (false, _) => print(&table(&rows, name.is_none())),
            (true, None) => print_aside("There are no sets."),
            (true, Some(_)) => print_aside("The set has no revision yet. It gets its first on its next run."),
        }
        result.warnings.iter().for_each(|warning| print_aside(&format!("warning: {warning}")));
    }
    if result.failed {
        print_aside(&format!("error: {}", result.msg.unwrap_or_default()));
    }
    ExitCode::from(u8::from(result.failed))
}

fn read(connection: &Connection, name: Option<&str>) -> Result<ModuleResult<set_info::Output>> {
    let (mut query, mut task) =
        modules::parse::<SetInfoModule>(connection.arguments()?, Invocation::default())?;
    let Some(name) = name else {
        return Ok(run_module::<SetInfoModule>(query, task, Standalone::default(), &drop));
    };
    let namespace = namespace_or_default(query.namespace, &mut task)?;
    (query.name, query.namespace) = (Some(name.to_owned()), Some(namespace.clone()));
    let result = run_module::<SetInfoModule>(query, task, Standalone::default(), &drop);
    match &result.output.sets {
        Some(sets) if sets.is_empty() => Err(anyhow!(
            "There is no set '{name}' in the namespace {namespace}. The command list shows all sets"
        )),
        _ => Ok(result),
    }
}

fn table(rows: &[&RevisionInfo], names_sets: bool) -> String {
    let header =
        ["NAMESPACE", "NAME", "REVISION", "STATUS", "TIME", "USER", "HOST", "COMMIT", "CHART", "NOTE"];
    let cells = |info: &&RevisionInfo| {
        [
            Some(info.namespace.clone()),
            Some(info.name.clone()),
            info.revision.map(|number| number.to_string()),
            json!(info.status).as_str().map(str::to_owned),
            info.time.clone(),
            info.user.clone(),
            info.host.clone(),
            info.commit.as_ref().map(|commit| commit.chars().take(COMMIT_DIGITS).collect()),
            info.chart.as_ref().map(|chart| format!("{}-{}", chart.name, chart.version)),
            info.note.clone(),
        ]
        // Text from a cluster must not steer the terminal, or look like another row.
        .map(|cell| cell.map_or_else(|| "-".into(), |text| text.trim().replace(char::is_control, " ")))
    };
    let lines: Vec<[String; 10]> =
        [header.map(str::to_owned)].into_iter().chain(rows.iter().map(cells)).collect();
    let has_charts = rows.iter().any(|info| info.chart.is_some());
    let is_shown = |column: &usize| match header[*column] {
        "NAMESPACE" | "NAME" => names_sets,
        "CHART" => has_charts,
        _ => true,
    };
    let width =
        |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or_default();
    let columns: Vec<(usize, usize)> =
        (0..header.len()).filter(is_shown).map(|column| (column, width(column))).collect();
    let spell = |line: &[String; 10]| {
        let padded = columns.iter().map(|&(column, width)| {
            format!("{}{}", line[column], " ".repeat(width + 2 - line[column].chars().count()))
        });
        format!("{}\n", String::from_iter(padded).trim_end())
    };
    lines.iter().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_stays_on_its_line() {
        let info = RevisionInfo {
            revision: Some(12),
            note: Some("two\nlines\x1b[2J".into()),
            ..RevisionInfo::default()
        };
        assert_eq!(
            table(&[&info], false),
            "REVISION  STATUS  TIME  USER  HOST  COMMIT  NOTE\n12        -       -     -     -     -       two lines [2J\n"
        );
    }
}
