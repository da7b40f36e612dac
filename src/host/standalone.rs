//! The host where there is no Ansible: files are where their paths say, and variables are given.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use super::{Host, Question};

#[derive(Default)]
pub struct Standalone {
    variables: Map<String, Value>,
    /// The `template_*` variables of the template being rendered.
    current: parking_lot::Mutex<Value>,
}

impl Standalone {
    pub fn new(variables: Map<String, Value>) -> Self {
        Self { variables, ..Self::default() }
    }
}

/// A variable in the form of `render::wire`.
fn encode(value: &Value) -> Value {
    match value {
        Value::String(text) if ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening)) => {
            json!({"template": text})
        }
        Value::Array(items) => items.iter().map(encode).collect(),
        Value::Object(map) => {
            json!({"dict": map.iter().map(|(key, value)| json!([key, encode(value)])).collect::<Vec<_>>()})
        }
        other => other.clone(),
    }
}

impl Host for Standalone {
    fn ask(&self, question: Question) -> Result<Value> {
        Ok(match question {
            Question::Find { path: "-", .. } => json!(crate::text::STANDARD_INPUT),
            Question::Find { path, .. } => match std::path::absolute(path)? {
                full if full.try_exists().is_ok_and(|exists| !exists) => {
                    bail!("Could not find '{path}'. Looked for {}", full.display())
                }
                full => json!(full),
            },
            Question::Begin { path, full_path } => {
                *self.current.lock() = json!({
                    "ansible_managed": "Ansible managed",
                    "template_path": path,
                    "template_fullpath": full_path,
                });
                let folders = [
                    full_path.parent().filter(|_| path != "-").unwrap_or(Path::new(".")),
                    Path::new("templates"),
                    Path::new("."),
                ];
                json!({"search_path": folders.map(PathBuf::from), "custom_plugins": []})
            }
            Question::Variable { name: "vars" } if !self.variables.contains_key("vars") => {
                encode(&self.variables.clone().into())
            }
            Question::Variable { name } => self
                .variables
                .get(name)
                .or(self.current.lock().get(name))
                .map_or(json!({"missing": true}), encode),
            Question::VariableNames => self.variables.keys().cloned().collect(),
            // Messages quote values only where Ansible words them.
            Question::ValuesIn { .. } => json!([]),
            Question::Decrypt { .. } => bail!("a Vault file needs Ansible, on the controller"),
            Question::Evaluate { what, .. } => {
                bail!("{what} needs Ansible. Run this template through the k8s_template module")
            }
            Question::Resolve { .. } | Question::Render { .. } => {
                bail!("this template needs Ansible. Run it through the k8s_template module")
            }
        })
    }
}
