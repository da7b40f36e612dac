//! Runs the credential plugin that a kubeconfig names.

use std::io::{IsTerminal, Write};
use std::os::unix::process::CommandExt;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use base::masking::MASK;
use base::{shutdown, yaml};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde_json::{Value, json};

use super::settings::ConnectionSettings;

/// The names and values of the environment variables that the kubeconfig gives a plugin.
fn variables(exec: &ExecConfig) -> impl Iterator<Item = (&str, &str)> {
    exec.env.iter().flatten().filter_map(|variable| {
        Some((variable.get("name")?.as_str(), variable.get("value").map_or("", String::as_str)))
    })
}

/// The plugin's environment variables often hold keys, and it may print them.
fn masked(said: &str, exec: &ExecConfig) -> String {
    let keys = variables(exec).map(|(_, value)| value).filter(|value| value.len() > 7);
    keys.fold(said.to_owned(), |said, key| said.replace(key, MASK))
}

/// The content of the variable `KUBERNETES_EXEC_INFO`.
fn exec_info(exec: &ExecConfig, settings: &ConnectionSettings, is_interactive: bool) -> Value {
    let mut info = json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": {"interactive": is_interactive}});
    if exec.provide_cluster_info {
        let cluster = &settings.selection.cluster;
        let extension = cluster
            .extensions
            .iter()
            .flatten()
            .find(|named| named.name == "client.authentication.k8s.io/exec");
        info["spec"]["cluster"] = json!({
            "server": cluster.server,
            "tls-server-name": cluster.tls_server_name,
            "insecure-skip-tls-verify": settings.tls.is_unverified,
            "certificate-authority-data": settings.tls.roots.as_ref().map(|pem| BASE64_STANDARD.encode(pem)),
            "proxy-url": cluster.proxy_url,
            "config": extension.map(|named| &named.extension),
        });
    }
    info
}

/// Returns the `status` of the plugin's answer. On the command line, a person sees its prompts, as under kubectl.
pub async fn run(exec: &ExecConfig, settings: &ConnectionSettings, timeout: Duration) -> Result<Value> {
    let program = exec.command.clone().context("the kubeconfig's exec plugin has no command")?;
    let (has_person, has_terminal) = (settings.is_from_command_line, std::io::stdin().is_terminal());
    let is_interactive =
        has_person && has_terminal && exec.interactive_mode != Some(ExecInteractiveMode::Never);
    let mut command = settings.environment.command(&program);
    command.args(exec.args.iter().flatten()).envs(variables(exec));
    command.env("KUBERNETES_EXEC_INFO", exec_info(exec, settings, is_interactive).to_string());
    // In its own process group, the plugin can be killed together with its children. On a terminal it stays in our
    // group, because only that group may read from the terminal.
    if !has_terminal {
        command.process_group(0);
    }
    let config = exec.clone();
    let relay = move |said: &str| drop(std::io::stderr().write_all(masked(said, &config).as_bytes()));
    let running = tokio::task::spawn_blocking(move || match has_person {
        true => shutdown::run_for_person(&mut command, is_interactive, &relay),
        false => shutdown::run(&mut command),
    });
    // A person at a terminal takes as long as the login takes, and can press Ctrl-C.
    let ended = if has_person && has_terminal {
        Ok(running.await)
    } else {
        tokio::time::timeout(timeout, running).await
    };
    let Ok(output) = ended else {
        shutdown::end_children();
        bail!("the credential plugin {program} did not end within request_timeout");
    };
    let hint = exec.install_hint.as_ref().map(|hint| format!(" ({})", hint.trim())).unwrap_or_default();
    let output = output?.with_context(|| format!("the credential plugin {program} cannot be run{hint}"))?;
    if !output.status.success() {
        let said: String =
            masked(String::from_utf8_lossy(&output.stderr).trim(), exec).chars().take(600).collect();
        bail!("the credential plugin {program} failed ({}): {said}", output.status);
    }
    let answer = yaml::read(&String::from_utf8_lossy(&output.stdout))
        .ok()
        .and_then(|answer| answer.documents.first()?.get("status").cloned());
    answer.with_context(|| format!("the credential plugin {program} printed no ExecCredential"))
}
