//! The environment variables of this process, overridden by the task's `environment:` keyword.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use nix::unistd::User;
use serde::{Deserialize, Serialize};

/// The variables that the task sets. They are sent as part of the request, so that they never appear on a command line.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    /// Looks a variable up in the task's environment, then in the process's. An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned().or_else(|| std::env::var(name).ok()).filter(|value| !value.is_empty())
    }

    /// Looks up the upper-case form of `name`, then `name` itself. Proxy variables such as `no_proxy` are written both
    /// ways.
    pub fn in_either_case(&self, name: &str) -> Option<String> {
        self.get(&name.to_uppercase()).or_else(|| self.get(name))
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.into(), value.into());
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.envs(&self.0);
        command
    }

    /// Expands `$NAME`, `${NAME}`, and then a leading `~` or `~USER`, as Ansible does for a path.
    pub fn path(&self, text: &str) -> PathBuf {
        let text = shellexpand::env_with_context_no_errors(text, |name| self.get(name));
        let Some(after_tilde) = text.strip_prefix('~') else { return PathBuf::from(&*text) };
        let home = match after_tilde.split_once('/').unwrap_or((after_tilde, "")) {
            ("", rest) => self.get("HOME").map(PathBuf::from).or_else(std::env::home_dir).zip(Some(rest)),
            (name, rest) => User::from_name(name).ok().flatten().map(|user| (user.dir, rest)),
        };
        home.map_or_else(|| PathBuf::from(&*text), |(home, rest)| home.join(rest.trim_start_matches('/')))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn homes_and_variables_are_expanded() {
        let environment = Environment(
            [("HOME", "/h"), ("NAME", "n")].map(|(name, value)| (name.into(), value.into())).into(),
        );
        let roots = User::from_uid(0.into()).unwrap().unwrap().dir.join("n");
        for (text, expected) in [
            ("~/$NAME", "/h/n".into()),
            ("~root/${NAME}", roots),
            ("~no-such-user/a", "~no-such-user/a".into()),
        ] {
            assert_eq!(environment.path(text), expected);
        }
    }
}
