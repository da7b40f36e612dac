//! One template's connection to the templar. It caches variables, and passes on the calls that Ansible must evaluate.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::args::Args;
use crate::fault::{Cause, Fault, Marker, Result};
use crate::printed::Printed;
use crate::templar::{Templar, TemplateError, TemplateScope, Wire};
use crate::value::Value;
use crate::{GivenVariables, explain, wire};

const GLOBALS: [&str; 11] =
    ["range", "dict", "namespace", "cycler", "joiner", "lipsum", "now", "undef", "lookup", "query", "q"];

pub struct Session {
    pub templar: Arc<dyn Templar>,
    pub scope: TemplateScope,
    /// Whether this session evaluates a condition such as `wait_until`. In a condition, an undefined left operand of
    /// `and` or `or` counts as false instead of ending the evaluation.
    pub is_condition: bool,
    variables: Mutex<HashMap<String, Value>>,
    vaulted: Mutex<HashSet<String>>,
    /// The text of every template read so far.
    sources: Mutex<Vec<String>>,
    pub printed: Mutex<Printed>,
}

impl Session {
    pub fn new(templar: Arc<dyn Templar>, scope: TemplateScope) -> Arc<Self> {
        Arc::new(Self::empty(templar, scope))
    }

    /// A session for a condition, which has only these variables and cannot ask Ansible.
    pub fn for_condition(variables: HashMap<String, Value>) -> Arc<Self> {
        let empty = Self::empty(Arc::new(GivenVariables::default()), TemplateScope::default());
        Arc::new(Self { is_condition: true, variables: variables.into(), ..empty })
    }

    fn empty(templar: Arc<dyn Templar>, scope: TemplateScope) -> Self {
        Self {
            templar,
            scope,
            is_condition: false,
            variables: Mutex::default(),
            printed: Mutex::default(),
            vaulted: Mutex::default(),
            sources: Mutex::default(),
        }
    }

    pub fn ask<T>(&self, question: impl FnOnce(&dyn Templar) -> anyhow::Result<T>) -> Result<T> {
        question(self.templar.as_ref()).map_err(|error| Fault::Fatal(format!("{error:#}")))
    }

    /// Looks up a variable through the templar. If there is none, looks for a global of that name, such as `range`.
    pub fn variable(self: &Arc<Self>, name: &str, generation: usize) -> Result {
        if let Some(known) = self.variables.lock().get(name) {
            return Ok(known.clone());
        }
        let value = match self.ask(|templar| templar.variable(name))? {
            Some(answer) => explain::blaming(wire::decode(answer, self, generation)?.force()?, name),
            None => Self::global(name),
        };
        self.variables.lock().insert(name.to_owned(), value.clone());
        Ok(value)
    }

    pub fn global(name: &str) -> Value {
        match GLOBALS.iter().find(|global| **global == name) {
            Some(global) => Value::Global(global),
            None if name == "omit" => Value::Omit,
            None => Value::Marker(Marker::new(Cause::Missing {
                whole: name.into(),
                missing: name.into(),
                owner: None,
            })),
        }
    }

    /// Has Ansible evaluate `expression`, in which `_0`, `_1` and so on stand for the `operands`.
    pub fn evaluate(self: &Arc<Self>, what: &str, expression: &str, operands: &[&Value]) -> Result {
        let arguments: Vec<Wire> =
            operands.iter().map(|operand| wire::encode(operand)).collect::<Result<_>>()?;
        let answer = self.ask(|templar| templar.evaluate(what, expression, arguments))?;
        let answer = wire::decode(answer, self, 0)?.force()?;
        // In Ansible, the result may share lists and dicts with the operands. Our copy does not, so none of them may be
        // changed natively.
        operands.iter().for_each(|operand| operand.entangle_parts());
        answer.entangle();
        Ok(answer)
    }

    /// Has Ansible call `callee` with `args`. `callee` is a Jinja expression in which `_0` stands for `subject`.
    pub fn delegate(self: &Arc<Self>, what: &str, callee: &str, subject: &Value, args: &Args) -> Result {
        let named = Value::dict(
            args.named.iter().map(|(name, value)| (name.as_str().into(), value.clone())).collect(),
        );
        let positional: String = (2..args.positional.len() + 2).map(|index| format!("_{index}, ")).collect();
        let operands: Vec<&Value> = [subject, &named].into_iter().chain(&args.positional).collect();
        self.evaluate(what, &format!("{callee}({positional}**_1)"), &operands)
    }

    pub fn note_vaulted(&self, text: &str) {
        self.vaulted.lock().insert(text.to_owned());
    }

    pub fn is_vaulted(&self, text: &str) -> bool {
        self.vaulted.lock().contains(text)
    }

    pub fn note_source(&self, text: &str) {
        self.sources.lock().push(text.to_owned());
    }

    pub fn take_sources(&self) -> Vec<String> {
        std::mem::take(&mut self.sources.lock())
    }

    /// Masks the values of all variables in the task's final error message. The templar is asked for them, because a
    /// value can reach the message through variables that this session never read.
    pub fn without_variables(&self, message: String) -> String {
        let values = self.templar.values_in(&message).unwrap_or_default();
        self.without_values(&TemplateError { message, values, undefined: true, ..TemplateError::default() })
    }

    pub fn without_values(&self, failure: &TemplateError) -> String {
        let sources = self.sources.lock();
        explain::without_values(failure, |text| {
            sources.iter().chain([&failure.source]).any(|s| s.contains(text))
        })
    }
}
