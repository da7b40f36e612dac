//! The questions that the binary asks the plugin. plugins/plugin_utils/templating/answers.py has a method for each.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use cluster::batch::RemoteReads;
use jinja::{Rendered, Templar, TemplateScope, Wire};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::channel::{Channel, send};
use super::handoff::Delivery;
use crate::engine::frontend::{Frontend, Placement};
use crate::engine::source::{self, LookupHints};

#[derive(Serialize)]
#[serde(tag = "ask", rename_all = "snake_case")]
enum Question<'a> {
    Find { folder: &'a str, path: &'a str },
    Decrypt { path: &'a Path },
    Begin { path: &'a str, full_path: &'a Path },
    Variable { name: &'a str },
    VariableNames,
    ValuesIn { message: &'a str },
    AnyValueHolds { text: &'a str },
    VaultedValues,
    LookupHints,
    MaskedTexts,
    Placement,
    Resolve { handle: u64 },
    Chunk { stream: u64, number: usize },
    Evaluate { what: &'a str, expression: &'a str, arguments: Vec<Wire> },
    Send { job: Value },
    Render { text: &'a str, settings: &'a Value },
}

impl Channel {
    fn ask(&self, question: Question) -> Result<Wire> {
        send(&question);
        let mut reply = self.receive()?;
        match reply.get_mut("answer") {
            Some(answer) => Ok(answer.take()),
            None => bail!("{}", reply["error"].as_str().unwrap_or("the plugin gave no answer")),
        }
    }

    /// Asks a question, and deserializes the answer. The error does not quote the answer, which may be secret.
    fn ask_for<T: DeserializeOwned>(&self, question: Question) -> Result<T> {
        serde_json::from_value(self.ask(question)?).ok().context("the plugin's answer is malformed")
    }
}

impl Frontend for Channel {
    fn find(&self, folder: &str, path: &str) -> Result<PathBuf> {
        self.ask_for(Question::Find { folder, path })
    }

    fn decrypt(&self, path: &Path) -> Result<Vec<u8>> {
        Ok(BASE64_STANDARD.decode(self.ask_for::<String>(Question::Decrypt { path })?)?)
    }

    fn vaulted_values(&self) -> Result<Vec<String>> {
        let mut values: Vec<String> = self.ask_for(Question::VaultedValues)?;
        if let Some(hints) = self.ask_for::<Option<LookupHints>>(Question::LookupHints)? {
            values.extend(source::read_by_lookups(&hints, self));
        }
        Ok(values)
    }

    fn masked_texts(&self) -> Result<Vec<String>> {
        self.ask_for(Question::MaskedTexts)
    }

    fn is_template(&self, _label: &str, _text: &str) -> bool {
        true
    }

    fn send(&self, reads: &RemoteReads) -> Result<String> {
        self.ask_for(Question::Send { job: json!(Delivery::<()>::Reads(reads.clone().into())) })
    }

    fn placement(&self) -> Result<Placement> {
        self.ask_for(Question::Placement)
    }

    fn templar(self: Arc<Self>) -> Arc<dyn Templar> {
        self
    }
}

impl Templar for Channel {
    fn begin(&self, path: &str, full_path: &Path) -> Result<TemplateScope> {
        self.ask_for(Question::Begin { path, full_path })
    }

    fn variable(&self, name: &str) -> Result<Option<Wire>> {
        Ok(Some(self.ask(Question::Variable { name })?).filter(|answer| answer["missing"] != true))
    }

    fn variable_names(&self) -> Result<Vec<String>> {
        self.ask_for(Question::VariableNames)
    }

    fn values_in(&self, message: &str) -> Result<Vec<String>> {
        self.ask_for(Question::ValuesIn { message })
    }

    fn any_value_holds(&self, text: &str) -> Result<bool> {
        self.ask_for(Question::AnyValueHolds { text })
    }

    fn resolve(&self, handle: u64) -> Result<Wire> {
        self.ask(Question::Resolve { handle })
    }

    fn chunk(&self, stream: u64, number: usize) -> Result<Wire> {
        self.ask(Question::Chunk { stream, number })
    }

    fn evaluate(&self, what: &str, expression: &str, arguments: Vec<Wire>) -> Result<Wire> {
        self.ask(Question::Evaluate { what, expression, arguments })
    }

    fn render(&self, text: &str, settings: &Value) -> Result<Rendered> {
        self.ask_for(Question::Render { text, settings })
    }
}
