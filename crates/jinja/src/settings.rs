//! Jinja's syntax settings, from the `template` option and from a `#jinja2:` header.

use anyhow::{Context, Result, bail};
use base::coerce::boolean;
use base::suggest::did_you_mean;
use minijinja::syntax::SyntaxConfig;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub variable_start_string: String,
    pub variable_end_string: String,
    pub block_start_string: String,
    pub block_end_string: String,
    pub comment_start_string: String,
    pub comment_end_string: String,
    pub trim_blocks: bool,
    pub lstrip_blocks: bool,
    pub keep_trailing_newline: bool,
    pub newline_sequence: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            variable_start_string: "{{".into(),
            variable_end_string: "}}".into(),
            block_start_string: "{%".into(),
            block_end_string: "%}".into(),
            comment_start_string: "{#".into(),
            comment_end_string: "#}".into(),
            trim_blocks: true,
            lstrip_blocks: false,
            keep_trailing_newline: false,
            newline_sequence: "\n".into(),
        }
    }
}

impl Settings {
    pub fn with(&self, overrides: Map<String, Value>) -> Result<Self> {
        let mut all: Map<String, Value> = serde_json::from_value(serde_json::to_value(self)?)?;
        for (key, value) in overrides.into_iter().filter(|(_, value)| !value.is_null()) {
            let converted = match all.get(&key) {
                Some(Value::Bool(_)) => {
                    boolean(&value).with_context(|| format!("'{key}' must be true or false"))?.into()
                }
                Some(_) if value.as_str().is_some_and(|text| !text.is_empty()) => value,
                Some(_) => bail!("'{key}' must be a string"),
                None => {
                    let hint = did_you_mean(&key, all.keys().map(String::as_str).chain(["path"]));
                    bail!("'{key}' is not a template setting.{hint}");
                }
            };
            all.insert(key, converted);
        }
        let mut settings: Self = serde_json::from_value(all.into())?;
        settings.newline_sequence = settings.newline_sequence.replace("\\r", "\r").replace("\\n", "\n");
        if !matches!(settings.newline_sequence.as_str(), "\n" | "\r" | "\r\n") {
            bail!("'newline_sequence' must be one of \\n, \\r and \\r\\n");
        }
        Ok(settings)
    }

    /// Returns the settings with the `#jinja2:` header applied, if there is one, and the text after the header. Returns
    /// `None` if the header is too unusual to parse here, so that Ansible must handle it.
    pub fn with_header<'a>(&self, text: &'a str) -> Option<(Self, &'a str)> {
        let Some(rest) = text.strip_prefix("#jinja2:") else { return Some((self.clone(), text)) };
        let (header, body) = rest.split_once('\n')?;
        let setting = |pair: &str| {
            let (key, literal) = pair.split_once(':')?;
            let value = match literal.trim() {
                "True" => true.into(),
                "False" => false.into(),
                _ if key.trim().ends_with("_blocks") => return None,
                text => {
                    let unquote = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
                    let text = unquote('"').or(unquote('\''))?;
                    Some(text).filter(|text| key.trim() == "newline_sequence" || !text.contains('\\'))?.into()
                }
            };
            Some((key.trim().to_owned(), value))
        };
        Some((self.with(header.split(',').map(setting).collect::<Option<_>>()?).ok()?, body))
    }

    pub fn syntax(&self) -> Result<SyntaxConfig, minijinja::Error> {
        SyntaxConfig::builder()
            .variable_delimiters(self.variable_start_string.clone(), self.variable_end_string.clone())
            .block_delimiters(self.block_start_string.clone(), self.block_end_string.clone())
            .comment_delimiters(self.comment_start_string.clone(), self.comment_end_string.clone())
            .trim_blocks(self.trim_blocks)
            .lstrip_blocks(self.lstrip_blocks)
            .keep_trailing_newline(self.keep_trailing_newline)
            .build()
    }
}
