//! A replacement for Ansible's templar when running without Ansible. All variables are given in advance.

use std::path::Path;

use anyhow::{Result, bail};
use regex::Regex;
use serde_json::{Map, Value, json};

use crate::templar::{Rendered, Templar, TemplateScope, Wire};

#[derive(Default)]
pub struct GivenVariables {
    variables: Map<String, Value>,
    /// The `template_*` variables of the template being rendered.
    current: parking_lot::Mutex<Value>,
}

impl GivenVariables {
    pub fn new(variables: Map<String, Value>) -> Self {
        Self { variables, ..Self::default() }
    }

    /// Whether a `{{ }}` or `{% %}` in the text reads one of the variables.
    pub fn are_used_in(&self, text: &str) -> bool {
        let tags = Regex::new(r"(?s)\{\{.*?\}\}|\{%.*?%\}").expect("a valid pattern");
        // Go's templates write their own variables as `.name` and `$name`.
        let is_in_name = |c: char| c.is_alphanumeric() || "_.$".contains(c);
        let mut words = tags.find_iter(text).flat_map(|tag| tag.as_str().split(|c| !is_in_name(c)));
        words.any(|word| word.split('.').next().is_some_and(|name| self.variables.contains_key(name)))
    }
}

/// Encodes a variable's value in the format that the module `wire` describes.
fn encode(value: &Value) -> Value {
    match value {
        Value::String(text) if ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening)) => {
            json!({"template": text})
        }
        Value::Array(items) => items.iter().map(encode).collect(),
        Value::Object(map) if let Some(text) = map.get(base::yaml::UNSAFE_KEY) => text.clone(),
        Value::Object(map) => {
            let typed = |key: &str| serde_json::from_str(key.strip_prefix(base::yaml::TYPED_KEY)?).ok();
            json!({"dict": map.iter().map(|(key, value)| json!([typed(key).unwrap_or(json!(key)), encode(value)])).collect::<Vec<_>>()})
        }
        other => other.clone(),
    }
}

const NEEDS_ANSIBLE: &str = "this template needs Ansible. Run it through the k8s_template module";

impl Templar for GivenVariables {
    fn begin(&self, path: &str, full_path: &Path) -> Result<TemplateScope> {
        *self.current.lock() = json!({
            "ansible_managed": "Ansible managed",
            "template_path": path,
            "template_fullpath": full_path,
        });
        let beside = full_path.parent().filter(|_| path != "-").unwrap_or(Path::new("."));
        Ok(TemplateScope {
            search_path: vec![beside.into(), "templates".into(), ".".into()],
            ..TemplateScope::default()
        })
    }

    fn variable(&self, name: &str) -> Result<Option<Wire>> {
        if name == "vars" && !self.variables.contains_key("vars") {
            return Ok(Some(encode(&self.variables.clone().into())));
        }
        Ok(self.variables.get(name).or(self.current.lock().get(name)).map(encode))
    }

    fn variable_names(&self) -> Result<Vec<String>> {
        Ok(self.variables.keys().cloned().collect())
    }

    /// Returns no values, because only Ansible's own error messages quote them.
    fn values_in(&self, _message: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn any_value_holds(&self, text: &str) -> Result<bool> {
        Ok(self.variables.values().any(|value| holds(value, text)))
    }

    fn resolve(&self, _handle: u64) -> Result<Wire> {
        bail!(NEEDS_ANSIBLE)
    }

    fn chunk(&self, _stream: u64, _number: usize) -> Result<Wire> {
        bail!(NEEDS_ANSIBLE)
    }

    fn evaluate(&self, what: &str, _expression: &str, _arguments: Vec<Wire>) -> Result<Wire> {
        bail!("{what} needs Ansible. Run this template through the k8s_template module")
    }

    fn render(&self, _text: &str, _settings: &Value) -> Result<Rendered> {
        bail!(NEEDS_ANSIBLE)
    }
}

fn holds(value: &Value, text: &str) -> bool {
    match value {
        Value::String(string) => string.contains(text),
        Value::Array(items) => items.iter().any(|item| holds(item, text)),
        Value::Object(map) => map.values().any(|child| holds(child, text)),
        _ => false,
    }
}
