//! The module `helm_repository`.

use anyhow::anyhow;
use cluster::object::Object;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::engine::chart::Helm;
use crate::engine::failure::Failure;
use crate::engine::frontend::ExecutionTarget;
use crate::engine::report::ModuleResult;
use crate::engine::review::Reach;
use crate::modules::{Context, Module, Prepared};

pub struct RepositoryModule;

#[derive(Serialize, Deserialize)]
pub struct Arguments {
    binary_path: Option<String>,
    repo_name: String,
    repo_url: Option<String>,
    repo_username: Option<String>,
    repo_password: Option<String>,
    repo_state: String,
    pass_credentials: bool,
    force_update: bool,
    insecure_skip_tls_verify: bool,
}

/// The module's return values, which plugins/modules/helm_repository.py documents.
#[derive(Default, Serialize)]
pub struct Output {
    repo_name: String,
    repo_url: Option<String>,
    stdout: String,
    stderr: String,
    command: String,
}

impl Module for RepositoryModule {
    const NAME: &'static str = "helm_repository";
    const DOCUMENTATION: &'static str = include_str!("../../../plugins/modules/helm_repository.py");
    const MAY_CHANGE: bool = true;

    type Arguments = Arguments;
    type Job = Arguments;
    type Output = Output;

    fn searches_kubeconfig(_: &Arguments) -> bool {
        false
    }

    fn prepare(arguments: Arguments, _: ExecutionTarget, _: &mut Context) -> Result<Prepared<Self>, Failure> {
        if arguments.repo_username.is_some() != arguments.repo_password.is_some() {
            return Err(anyhow!("The options 'repo_username' and 'repo_password' need each other.").into());
        }
        if arguments.repo_state == "present" && arguments.repo_url.is_none() {
            return Err(anyhow!("The option 'repo_url' is required, unless repo_state is absent.").into());
        }
        Ok(Prepared::Job(arguments))
    }

    fn reach(_: &Arguments) -> Reach {
        Reach::ChangesNothing
    }

    fn run(arguments: Arguments, context: &Context) -> Result<ModuleResult<Output>, Failure> {
        let Arguments { repo_name, repo_url, repo_password, .. } = &arguments;
        let in_url =
            repo_url.as_ref().and_then(|url| Some(url::Url::parse(url).ok()?.password()?.to_owned()));
        repo_password.iter().chain(&in_url).for_each(|password| context.secrets.learn_credential(password));
        let environment = &context.task.invocation.environment;
        let program = arguments.binary_path.as_ref().map(|path| environment.path(path));
        let helm = Helm::find(environment, program.as_deref())?;
        let stored = helm.repositories()?.into_iter().find(|entry| entry["name"] == **repo_name);
        let (changed, words) = arguments.decide(stored.as_ref())?;
        let repo_url = repo_url.as_ref().map(|url| context.secrets.scrub(url));
        let mut output = Output { repo_name: repo_name.clone(), repo_url, ..Output::default() };
        if !words.is_empty() && !context.task.invocation.check_mode {
            let said = helm.converse(&words, repo_password.as_deref().unwrap_or_default())?;
            [output.stdout, output.stderr] = said.map(|text| context.secrets.scrub(&text));
            output.command = context.secrets.scrub(&format!("helm {}", words.join(" ")));
        }
        Ok(ModuleResult::success(changed, output))
    }
}

impl Arguments {
    /// Returns whether the stored entry changes, and helm's arguments. There are none if helm need not run.
    fn decide(&self, stored: Option<&Value>) -> anyhow::Result<(bool, Vec<String>)> {
        let name = &self.repo_name;
        let Some(url) = self.repo_url.as_ref().filter(|_| self.repo_state == "present") else {
            let words = stored.map(|_| ["repo", "remove", "--", name].map(String::from));
            return Ok((stored.is_some(), words.into_iter().flatten().collect()));
        };
        let has_url = |entry: &Value| entry.text("/url").trim_end_matches('/') == url.trim_end_matches('/');
        if stored.is_some_and(|entry| !has_url(entry)) && !self.force_update {
            return Err(anyhow!(
                "A repository named {name} exists with another URL. Set force_update to replace it"
            ));
        }
        let changed = !stored.is_some_and(|entry| has_url(entry) && self.has_same_settings(entry));
        if !changed && !self.force_update {
            return Ok((false, Vec::new()));
        }
        let mut words = ["repo", "add", "--force-update"].map(String::from).to_vec();
        words.extend(
            self.repo_username
                .iter()
                .flat_map(|user| [format!("--username={user}"), "--password-stdin".into()]),
        );
        words.extend(self.pass_credentials.then(|| "--pass-credentials".into()));
        words.extend(self.insecure_skip_tls_verify.then(|| "--insecure-skip-tls-verify".into()));
        words.extend(["--", name, url].map(String::from));
        Ok((changed, words))
    }

    /// A setting that the task leaves out counts only with `force_update`, which resets it.
    fn has_same_settings(&self, entry: &Value) -> bool {
        let texts = [("/username", &self.repo_username), ("/password", &self.repo_password)];
        let switches = [
            ("pass_credentials_all", self.pass_credentials),
            ("insecure_skip_tls_verify", self.insecure_skip_tls_verify),
        ];
        let has_text = |(pointer, wanted): (&str, &Option<String>)| {
            entry.text(pointer) == wanted.as_deref().unwrap_or_default()
                || wanted.is_none() && !self.force_update
        };
        let has_switch =
            |(key, wanted): (&str, bool)| (entry[key] == true) == wanted || !wanted && !self.force_update;
        texts.into_iter().all(has_text) && switches.into_iter().all(has_switch)
    }
}
