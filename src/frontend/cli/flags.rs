//! The command line's flags, and the module options that they stand for.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use base::yaml;
use clap::{Args, Parser, Subcommand, ValueEnum};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::sets::{Format, Revert};

/// Renders Jinja templates as Ansible does, and applies them to Kubernetes.
#[derive(Parser)]
#[command(name = "k8s-template", version, arg_required_else_help = true)]
pub struct Flags {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print the rendered documents, Secrets included. This contacts no cluster
    Render(Input),
    /// Print the images to mirror, one on each line. This contacts no cluster
    Images(Input),
    /// Check the documents against the schemas of Kubernetes, without a cluster. The exit code is 1 for findings
    Check(Check),
    /// Show what apply would change. The exit code is 0 for no change, 1 for changes and 2 for an error
    Diff(Apply),
    /// Create or update the objects in order, and stop at the first failure
    Apply(Apply),
    /// Delete the objects in reverse order
    Delete(Delete),
    /// List the sets with their latest revisions, in all namespaces unless --namespace is given
    List {
        /// Accepted as kubectl takes it: that is the default
        #[arg(short = 'A', long, hide = true, conflicts_with = "namespace")]
        all_namespaces: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Show the revisions of a set, the newest first
    History {
        /// The name of the set
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Apply an earlier revision of a set again
    Revert(Revert),
    /// Show the renames that move playbooks over from kubernetes.core, and what must stay or would differ
    Migrate {
        /// Playbooks, roles or folders
        #[arg(value_name = "PATH", required = true)]
        paths: Vec<PathBuf>,
        /// Change the names in the files
        #[arg(long)]
        write: bool,
        /// Rename every bare `k8s`, even where it could be OpenShift's module or one of your own
        #[arg(long)]
        k8s_is_kubernetes_core: bool,
    },
    /// Print the completion script for a shell
    #[command(alias = "completions")]
    Completion { shell: clap_complete::Shell },
    /// Serve the action plugin for one task
    #[command(hide = true)]
    Plugin,
    /// Carry out a job that the action plugin handed over
    #[command(hide = true)]
    Module { file: Option<PathBuf> },
    /// Carry out a job under the keyword async
    #[command(hide = true)]
    Background,
    /// Write the plan of a playbook, for the callback plugin
    #[command(hide = true)]
    Plan { ledger: PathBuf, folder: PathBuf },
    /// Remove a temporary folder once its maker has ended
    #[command(hide = true)]
    Janitor { folder: PathBuf },
    /// Be helm's post-renderer
    #[command(hide = true)]
    PostRenderer,
    /// Print the version of the plugin protocol
    #[command(hide = true)]
    Protocol,
}

// Fields that are serialized have the names of the module's options.

#[derive(Args, Serialize)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The kubeconfig file
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<String>,
    /// The kubeconfig's context
    #[arg(long, global = true)]
    context: Option<String>,
    /// The namespace of the documents. A document that names another namespace is refused
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The API server's URL
    #[arg(short = 's', long = "server", global = true, value_name = "URL")]
    host: Option<String>,
    /// A bearer token. K8S_AUTH_API_KEY keeps it out of the process list
    #[arg(long = "token", global = true, value_name = "TOKEN")]
    api_key: Option<String>,
    /// A file with the certificates to trust
    #[arg(long = "certificate-authority", global = true, value_name = "FILE")]
    ca_cert: Option<String>,
    /// A client certificate file
    #[arg(long = "client-certificate", global = true, value_name = "FILE")]
    client_cert: Option<String>,
    /// That certificate's key file
    #[arg(long, global = true, value_name = "FILE")]
    client_key: Option<String>,
    /// Do not verify the server's certificate
    #[arg(long, global = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    #[serde(skip)]
    insecure_skip_tls_verify: Option<bool>,
    /// The user to act as
    #[arg(long = "as", global = true, value_name = "USER")]
    impersonate_user: Option<String>,
    /// A group to act as
    #[arg(long = "as-group", global = true, value_name = "GROUP")]
    impersonate_groups: Option<Vec<String>>,
    /// How long one request may take, with its retries [default: 30s]
    #[arg(long, global = true, value_parser = seconds, value_name = "DURATION")]
    request_timeout: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Output {
    #[value(alias = "yaml")]
    Text,
    Json,
    /// A comment for a pull request, from the command diff
    Markdown,
}

#[derive(Args, Serialize)]
pub struct Input {
    /// Templates or directories, or - for standard input. A *.yaml file is rendered only if it uses variables
    #[arg(value_name = "PATH", required_unless_present_any = ["filename", "kustomize", "reference", "options"])]
    #[serde(skip)]
    paths: Vec<String>,
    /// The same as PATH
    #[arg(short, long, value_name = "PATH")]
    #[serde(skip)]
    filename: Vec<String>,
    /// The same as PATH, for a kustomization's directory
    #[arg(short, long, value_name = "DIRECTORY")]
    #[serde(skip)]
    kustomize: Vec<String>,
    /// Accepted as kubectl takes it: directories are always read recursively
    #[arg(short = 'R', long, hide = true)]
    #[serde(skip)]
    recursive: bool,
    /// Variables for the templates, as key=value, as JSON, or as @file with YAML, JSON or KEY=value lines
    #[arg(short, long = "extra-vars", value_name = "VARIABLES")]
    #[serde(skip)]
    pub extra_vars: Vec<String>,
    /// The format of the output. json prints the module's result
    #[arg(short, long, value_enum, default_value = "text")]
    #[serde(skip)]
    pub output: Output,
    /// Work only on documents whose labels match
    #[arg(short = 'l', long = "selector", value_name = "SELECTOR")]
    label_selectors: Vec<String>,
    /// Add a hash of the content to the names of ConfigMaps and Secrets
    #[arg(long)]
    append_hash: bool,
    /// An entry of the option rules, such as '{target: {kind: Job}, run: on_change}'
    #[arg(long = "rule", value_name = "YAML", value_parser = mapping)]
    rules: Vec<Value>,
    /// Where to look for images [default: pods; for the command images, all]
    #[arg(long, value_parser = ["pods", "all"], value_name = "SCOPE")]
    image_scope: Option<String>,
    /// Fail if an image is under none of these registries or prefixes
    #[arg(
        long = "allowed-registry",
        alias = "allowed-registries",
        value_name = "PREFIX",
        value_delimiter = ','
    )]
    allowed_registries: Option<Vec<String>>,
    /// Any other option of the module, such as 'registry_mirrors={docker.io: registry.example/hub}'
    #[arg(long = "option", value_name = "NAME=YAML")]
    #[serde(skip)]
    options: Vec<String>,
    #[command(flatten)]
    #[serde(skip)]
    chart: Chart,
}

#[derive(Args, Serialize)]
pub struct Chart {
    /// A Helm chart: a folder, an archive, an OCI reference, or a name with --repo
    #[arg(long = "chart", value_name = "REF")]
    #[serde(rename = "ref")]
    reference: Option<String>,
    /// The chart's repository
    #[arg(long = "repo", alias = "repo-url", value_name = "URL", requires = "reference")]
    repo_url: Option<String>,
    /// The chart's version
    #[arg(long, alias = "chart-version", requires = "reference")]
    version: Option<String>,
    /// The name of the chart's release
    #[arg(long, value_name = "NAME", requires = "reference")]
    release: Option<String>,
    /// A file of values for the chart, rendered if it ends in .j2
    #[arg(long = "values", value_name = "FILE", requires = "reference")]
    values_files: Vec<String>,
    /// Continue a Helm release of that name that something else has installed
    #[arg(long, requires = "reference")]
    take_over: bool,
    /// Fetch the dependencies of the chart's folder first, into a private copy
    #[arg(long, requires = "reference")]
    dependency_update: bool,
    /// Run none of the chart's hooks
    #[arg(long = "no-hooks", action = clap::ArgAction::SetFalse, requires = "reference")]
    hooks: bool,
}

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    pub input: Input,
    /// The version of Kubernetes to check against, such as 1.31 [default: the newest that is known]
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,
    /// A file or folder with the CRDs of your custom resources
    #[arg(long, value_name = "PATH")]
    crds: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DryRun {
    None,
    #[value(alias = "client")]
    Server,
}

/// What `apply` and `delete` share.
#[derive(Args, Serialize)]
pub struct ChangeFlags {
    #[command(flatten)]
    #[serde(flatten)]
    pub input: Input,
    /// Write nothing, and have the server predict the result
    #[arg(long, value_enum, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "none", default_missing_value = "server")]
    #[serde(skip)]
    pub dry_run: DryRun,
    /// Wait until each object is ready, or gone
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    wait: Option<bool>,
    /// How long to wait for each object [default: 2m]
    #[arg(long = "timeout", alias = "wait-timeout", value_parser = seconds, value_name = "DURATION")]
    wait_timeout: Option<u64>,
    /// The set that the objects belong to. It needs --namespace
    #[arg(long = "applyset", alias = "apply-set", value_name = "NAME")]
    apply_set: Option<String>,
    /// A kind that holds data and may be deleted all the same, or 'empty' to allow pruning all members
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    allow_delete: Vec<String>,
    /// Send every change as a dry run before the first write
    #[arg(long)]
    preflight: bool,
    /// Fail before any write unless the plan has this digest, as diff prints it
    #[arg(long, value_name = "DIGEST")]
    approve: Option<String>,
    /// Show everything in a diff, and a line for each skipped object
    #[arg(short, long, action = clap::ArgAction::Count)]
    #[serde(skip)]
    pub verbose: u8,
    /// After a failure, try the other objects
    #[arg(long)]
    continue_on_error: bool,
    /// How many writes may be in flight at once [default: 1]
    #[arg(long, value_name = "N")]
    concurrency: Option<u32>,
    /// How long to wait for another run of the same set [default: 5m]
    #[arg(long, value_parser = seconds, value_name = "DURATION")]
    lock_timeout: Option<u64>,
    /// Show secret values in diffs and results
    #[arg(long)]
    show_secrets: bool,
}

#[derive(Args, Serialize)]
pub struct Apply {
    #[command(flatten)]
    #[serde(flatten)]
    pub change: ChangeFlags,
    /// Delete the members of the set that the documents no longer have
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    prune: Option<bool>,
    /// Free text to store with the set's revision
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    /// How many revisions of the set to keep [default: 10]
    #[arg(long, value_name = "N")]
    history_limit: Option<u32>,
    /// Create the namespace if it is missing
    #[arg(long)]
    create_namespace: bool,
    /// On failure, undo what was written
    #[arg(long)]
    rollback: bool,
    /// Delete and create an object whose immutable field changed
    #[arg(long)]
    recreate: bool,
    /// What becomes of fields that a person has added by hand [default: report]
    #[arg(long, value_parser = ["report", "remove", "ignore"], value_name = "ACTION")]
    drift: Option<String>,
    /// Restart a workload's Pods when a ConfigMap or Secret that it reads changes
    #[arg(long)]
    restart_on_config: bool,
    /// Wait until this Jinja expression over the live object is true, such as 'status.readyReplicas >= 2'
    #[arg(long, value_name = "EXPRESSION")]
    wait_until: Option<String>,
    /// Fail once this expression is true
    #[arg(long, value_name = "EXPRESSION")]
    wait_fail_if: Option<String>,
    /// End a wait once a new Pod is stuck: crashing, without its image or config, or refused
    #[arg(long)]
    fail_fast: bool,
    /// How long to wait for a kind that is still being installed
    #[arg(long, value_parser = seconds, value_name = "DURATION")]
    kind_timeout: Option<u64>,
    /// The field manager, in place of k8s_template/FILE
    #[arg(long, value_name = "NAME")]
    #[serde(skip)]
    field_manager: Option<String>,
    /// Take back fields that others changed [default: true]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    #[serde(skip)]
    force_conflicts: Option<bool>,
    /// Accepted as kubectl takes it: applying is always server-side
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, value_parser = ["true"])]
    #[serde(skip)]
    server_side: Option<String>,
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
enum Cascade {
    Background,
    Foreground,
    Orphan,
}

#[derive(Args, Serialize)]
pub struct Delete {
    #[command(flatten)]
    #[serde(flatten)]
    pub change: ChangeFlags,
    /// What becomes of the objects that a deleted one owns [default: background]
    #[arg(long, value_enum)]
    #[serde(skip)]
    cascade: Option<Cascade>,
    /// How many seconds each object gets to end. 0 counts as 1 without --force, and -1 as the object's own
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true)]
    #[serde(skip)]
    grace_period: Option<i32>,
    /// Remove each object at once, though its containers may still run
    #[arg(long)]
    #[serde(skip)]
    force: bool,
    /// Accepted as kubectl takes it: what is gone already is never an error
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, value_parser = ["true"])]
    #[serde(skip)]
    ignore_not_found: Option<String>,
}

impl Delete {
    /// Combines `--grace-period` and `--force` as kubectl does.
    fn seconds_of_grace(&self) -> Option<i32> {
        match self.grace_period.filter(|seconds| *seconds >= 0) {
            None | Some(0) if self.force => Some(0),
            seconds => seconds.map(|seconds| seconds.max(1)),
        }
    }
}

fn mapping(text: &str) -> Result<Value, String> {
    let value = yaml::read(text).map_err(|error| error.to_string())?.documents.pop();
    value
        .filter(Value::is_object)
        .ok_or_else(|| "write a mapping such as '{target: {kind: Job}, run: always}'".into())
}

pub fn seconds(text: &str) -> Result<u64, String> {
    let duration = || text.parse::<jiff::SignedDuration>().ok()?.as_secs().try_into().ok();
    text.parse().ok().or_else(duration).ok_or_else(|| "write a duration such as 90, 30s or 5m".into())
}

impl Flags {
    /// The module's arguments for a command that has `input`.
    pub fn arguments(&self, input: &Input) -> Result<Map<String, Value>> {
        let specific = match &self.command {
            Command::Diff(apply) | Command::Apply(apply) => {
                let force = apply.force_conflicts != Some(false);
                let is_default = apply.field_manager.is_none() && force;
                let settings = json!({"field_manager": apply.field_manager, "force_conflicts": force});
                [json!(apply), json!({"server_side_apply": (!is_default).then_some(settings)})]
            }
            Command::Delete(delete) => {
                let options = json!({"propagationPolicy": delete.cascade, "gracePeriodSeconds": delete.seconds_of_grace()});
                [json!(delete), json!({"state": "absent", "delete_options": options})]
            }
            Command::Check(Check { kube_version, crds, .. }) => [
                json!(input),
                json!({"state": "rendered", "validate": {"version": kube_version, "crds": crds}}),
            ],
            Command::Images(_) => {
                let scope = input.image_scope.as_deref().unwrap_or("all");
                [json!(input), json!({"state": "rendered", "image_scope": scope})]
            }
            _ => [json!(input), json!({"state": "rendered", "show_secrets": true})],
        };
        let paths = [&input.filename[..], &input.kustomize, &input.paths].concat();
        let (template, chart) =
            ((!paths.is_empty()).then_some(paths), input.chart.reference.as_ref().map(|_| &input.chart));
        let mut arguments = self.connection.arguments()?;
        for part in specific.into_iter().chain([json!({"template": template, "chart": chart})]) {
            arguments.extend(serde_json::from_value::<Map<_, _>>(part)?);
        }
        add_options(&mut arguments, &input.options)?;
        let is_rendering =
            matches!(self.command, Command::Render(_) | Command::Images(_) | Command::Check(_));
        if is_rendering && input.options.iter().any(|option| option.starts_with("state=")) {
            bail!("This command never touches a cluster, so it takes no state. Use apply or delete");
        }
        Ok(arguments)
    }
}

impl Connection {
    /// The options for connecting, and `namespace`.
    pub fn arguments(&self) -> Result<Map<String, Value>> {
        let mut arguments: Map<String, Value> = serde_json::from_value(json!(self))?;
        arguments.insert("validate_certs".into(), self.insecure_skip_tls_verify.map(|skips| !skips).into());
        Ok(arguments)
    }
}

/// Adds what `--option` has been given.
pub fn add_options(arguments: &mut Map<String, Value>, options: &[String]) -> Result<()> {
    for option in options {
        let (name, text) = option.split_once('=').context("--option takes NAME=YAML")?;
        let mut value = yaml::read(text).with_context(|| format!("--option {name}"))?.documents;
        arguments.insert(name.to_owned(), value.pop().unwrap_or_default());
    }
    Ok(())
}
