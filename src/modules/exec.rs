//! The module `k8s_exec`. What the command prints is not masked, since reading a password is one of its uses.

use std::io::{self, Write};

use anyhow::{Context as _, bail};
use cluster::{Container, ExecError, Process, ResourceType, Writer};
use k8s_openapi::api::core::v1::Pod;
use serde::{Deserialize, Serialize};

use super::kinds;
use crate::engine::failure::{Code, Failure};
use crate::engine::frontend::ExecutionTarget;
use crate::engine::report::ModuleResult;
use crate::engine::review::Reach;
use crate::modules::{Context, Module, Prepared};

/// Ansible holds a result in memory several times over.
const MOST_OUTPUT_BYTES: usize = 256 << 20;

pub struct ExecModule;

#[derive(Serialize, Deserialize)]
pub struct Arguments {
    namespace: String,
    pod: String,
    container: Option<String>,
    command: String,
}

/// The module's return values, which plugins/modules/k8s_exec.py documents.
#[derive(Default, Serialize)]
pub struct Output {
    #[serde(skip_serializing_if = "Option::is_none")]
    rc: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    return_code: Option<i32>,
    stdout: String,
    stdout_lines: Vec<String>,
    stderr: String,
    stderr_lines: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    skipped: bool,
}

impl Module for ExecModule {
    const NAME: &'static str = "k8s_exec";
    const DOCUMENTATION: &'static str = include_str!("../../plugins/modules/k8s_exec.py");
    const MAY_CHANGE: bool = true;

    type Arguments = Arguments;
    type Job = Arguments;
    type Output = Output;

    fn prepare(arguments: Arguments, _: ExecutionTarget, _: &mut Context) -> Result<Prepared<Self>, Failure> {
        split(&arguments.command)?;
        Ok(Prepared::Job(arguments))
    }

    fn reach(_: &Arguments) -> Reach {
        Reach::Unpredictable
    }

    fn run(arguments: Arguments, context: &Context) -> Result<ModuleResult<Output>, Failure> {
        context.with_cluster(async |_, writer| {
            let Some(writer) = writer else {
                let output = Output { rc: Some(0), return_code: Some(0), skipped: true, ..Output::default() };
                let msg = Some("The command is not run in check mode.".into());
                return Ok(ModuleResult { msg, ..ModuleResult::success(false, output) });
            };
            let place = format!("Pod/{}/{}", arguments.namespace, arguments.pod);
            let process = start(writer, &arguments).await.map_err(|failure| failure.during(&place))?;
            let (mut stdout, mut stderr) = (Collected::default(), Collected::default());
            let ended = process.finish(None, &mut stdout, &mut stderr).await;
            let (rc, [stdout, stderr]) =
                (ended.as_ref().ok().copied(), [stdout, stderr].map(|all| all.text(context)));
            let [stdout_lines, stderr_lines] = [&stdout, &stderr].map(|text| lines(text));
            let output =
                Output { rc, return_code: rc, stdout, stdout_lines, stderr, stderr_lines, skipped: false };
            let has_started = !matches!(ended, Err(ExecError::NoSuchProgram(_)));
            let problem = match ended {
                Ok(0) => return Ok(ModuleResult::success(true, output)),
                Ok(code) => format!("The command in {place} ended with exit code {code}"),
                Err(error) => format!("The command in {place} has no exit code: {error}"),
            };
            Ok(context.failed(&Failure::new(Code::Failed, problem), has_started, output))
        })
    }
}

/// Without the option `container`, the command runs in the Pod's first one.
async fn start(writer: &Writer<'_>, arguments: &Arguments) -> Result<Process, Failure> {
    let Arguments { namespace, pod, container, command } = arguments;
    let (words, container) = (split(command)?, Container { namespace, pod, name: container.as_deref() });
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    match writer.exec(container, &words, false).await {
        Err(error) if error.is(400) && container.name.is_none() => {
            let live =
                kinds::existing(writer.cluster(), ResourceType::of::<Pod>().within(namespace), pod).await?;
            let name = live.object["spec"]["containers"][0]["name"].as_str();
            Ok(writer.exec(Container { name, ..container }, &words, false).await?)
        }
        started => Ok(started?),
    }
}

#[derive(Default)]
struct Collected(Vec<u8>);

impl Collected {
    fn text(self, context: &Context) -> String {
        String::from_utf8(self.0).unwrap_or_else(|error| {
            context.warn(
                "The output is not UTF-8, so some bytes are replaced. Encode it with base64, or use k8s_cp.",
            );
            String::from_utf8_lossy(error.as_bytes()).into_owned()
        })
    }
}

impl Write for Collected {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        if self.0.len() + data.len() > MOST_OUTPUT_BYTES {
            let limit = MOST_OUTPUT_BYTES >> 20;
            return Err(io::Error::other(format!(
                "it printed more than {limit} MiB. Write a file, and use k8s_cp"
            )));
        }
        self.0.write(data)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// As in Ansible, a carriage return ends a line too.
fn lines(text: &str) -> Vec<String> {
    text.replace("\r\n", "\n").split_terminator(['\n', '\r']).map(str::to_owned).collect()
}

/// Splits a command into words as Python's `shlex.split` does: by quotes and backslashes, and nothing else of a shell.
fn split(command: &str) -> anyhow::Result<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = command.chars().peekable();
    while let Some(character) = characters.next() {
        let literal = match (quote, character) {
            (None, ' ' | '\t' | '\r' | '\n') => {
                words.extend(word.take());
                continue;
            }
            (None, '\'' | '"') => quote.replace(character).and(None),
            (Some(open), _) if open == character => quote.take().and(None),
            (None, '\\') => Some(characters.next().context("The option 'command' ends in a backslash.")?),
            (Some('"'), '\\') => characters.next_if(|next| matches!(next, '"' | '\\')).or(Some(character)),
            _ => Some(character),
        };
        word.get_or_insert_default().extend(literal);
    }
    words.extend(word);
    match quote {
        Some(quote) => bail!("The option 'command' lacks a closing {quote}."),
        None if words.is_empty() => bail!("The option 'command' is empty."),
        None => Ok(words),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_split_as_python_does() {
        for (command, expected) in [
            ("a  b\n#c $d|e", &["a", "b", "#c", "$d|e"][..]),
            (r#"a '' "b 'c'"d\ e"#, &["a", "", "b 'c'd e"]),
            (r#""\$a\"\\" '\n\'"#, &[r#"\$a"\"#, r"\n\"]),
        ] {
            assert_eq!(split(command).unwrap(), expected);
        }
        assert!(["'a", "a \"", "a\\", " "].iter().all(|command| split(command).is_err()));
    }
}
