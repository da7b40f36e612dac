//! Runs templates on minijinja with Ansible's semantics.
//!
//! `lower` rewrites ("lowers") a template into a minijinja program. The program keeps the template's control flow and
//! scopes, but performs every operation on a value by calling one of the filters in `primitives`.

mod access;
mod calls;
mod lines;
mod lower;
mod lower_expression;
mod output;
mod primitives;
mod scopes;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

pub use access::item;
use base::limits;
use lines::Lines;
use lower::{Dialect, Tables};
use output::Output;
use parking_lot::Mutex;

use crate::fault::{Fault, Place, Result};
use crate::python::json;
use crate::session::Session;
use crate::settings::Settings;
use crate::value::Value;
use crate::{Origins, Template};

/// The state of one rendering, which the primitives share.
struct Run {
    session: Arc<Session>,
    settings: Settings,
    /// The length of the chain of variables that led to this rendering, in which each one refers to the next.
    generation: usize,
    tables: Mutex<Tables>,
    /// Lowered templates, by the name under which minijinja loads them.
    programs: Mutex<HashMap<String, String>>,
    /// A stack of outputs: first the template's own, then one for each macro or block that is being captured.
    outputs: Mutex<Vec<Output>>,
    place: Mutex<Place>,
    steps: Mutex<usize>,
    /// The fault that caused the error that minijinja is currently propagating.
    pending: Mutex<Option<Fault>>,
}

pub fn render(
    session: &Arc<Session>,
    template: &Template,
) -> std::result::Result<(String, Origins), (Fault, Place)> {
    let place = Place { template: template.path.into(), line: 1 };
    let Some((settings, body)) = template.settings.with_header(template.text) else {
        return Err((Fault::Inexact("the #jinja2 header is unusual".into()), place));
    };
    let run = Run::new(session, settings, 0, place);
    let dialect =
        Dialect { header_lines: usize::from(body.len() < template.text.len()), ..Dialect::default() };
    let as_text = |value| match value {
        Value::None => Ok(String::new()),
        Value::Str(text) | Value::Markup(text) => {
            Ok(keep_final_newlines(&text, template.text, template.settings))
        }
        // A template that consists of one expression evaluates to data instead of text, so it is written as JSON.
        data => json::dumps(&output::finalize(&data)?, &json::Style { ascii: false, ..Default::default() }),
    };
    let traced = |(value, lines): (Value, Lines)| {
        Ok((as_text(value)?, lines.into_origins(std::mem::take(&mut run.tables.lock()))))
    };
    run.execute(template.path, body, dialect).and_then(traced).map_err(|fault| {
        let fault = if let Fault::Declined = fault {
            Fault::Inexact("an unusual use of a value".into())
        } else {
            fault
        };
        (fault, run.place())
    })
}

/// Evaluates a command-line variable that is itself a template.
pub fn render_variable(session: &Arc<Session>, text: &str, generation: usize) -> Result {
    let run = Run::new(session, Settings::default(), generation, Place::default());
    match run
        .execute("a variable", text, Dialect { literal_backslashes: true, ..Dialect::default() })
        .map(|(value, _)| value)
    {
        Ok(Value::Str(output)) => Ok(keep_final_newlines(&output, text, &run.settings).into()),
        // Return a new marker without a place, so that the error shows where the variable was used.
        Err(Fault::Tripped(marker)) => Ok(Value::Marker(super::fault::Marker::new(marker.cause.clone()))),
        other => other.map(|value| value.passed()),
    }
}

/// Names the first function, filter or test in a template that only Ansible can evaluate, if there is one. Returns an
/// error with the reason if the template cannot be rendered natively at all.
pub fn needs_templar(text: &str) -> std::result::Result<Option<String>, String> {
    let mut tables = Tables::default();
    lower::lower("", text, &Settings::default(), Dialect::default(), &mut tables)
        .map_err(|(reason, _)| reason)?;
    let is_foreign = |(kind, name): &&(&str, String)| match *kind {
        "variable" => ["lookup", "query", "q", "now"].contains(&name.as_str()),
        _ => !super::filters::is_native(kind, name),
    };
    Ok(tables
        .names
        .iter()
        .find(is_foreign)
        .map(|(kind, name)| format!("the {} '{name}'", kind.replace("variable", "function"))))
}

/// Ansible gives the output at least as many final newlines as the template has.
fn keep_final_newlines(output: &str, template: &str, settings: &Settings) -> String {
    let count = |text: &str| text.len() - text.trim_end_matches('\n').len();
    format!("{output}{}", settings.newline_sequence.repeat(count(template).saturating_sub(count(output))))
}

impl Run {
    fn new(session: &Arc<Session>, settings: Settings, generation: usize, place: Place) -> Arc<Self> {
        let (tables, programs, outputs, steps, pending) = Default::default();
        let (session, place) = (session.clone(), Mutex::new(place));
        Arc::new(Self { session, settings, generation, tables, programs, outputs, place, steps, pending })
    }

    fn execute(self: &Arc<Self>, name: &str, text: &str, dialect: Dialect) -> Result<(Value, Lines)> {
        let program = self.lower(name, text, dialect)?;
        let environment = primitives::environment(self);
        self.begin_output();
        environment.render_str(&program, ()).map_err(|error| self.fault_behind(&error))?;
        let mut output = self.outputs.lock().pop().unwrap_or_default();
        Ok((output.finish(&self.session)?.defined()?, output.lines))
    }

    fn lower(&self, name: &str, text: &str, dialect: Dialect) -> Result<String> {
        lower::lower(name, text, &self.settings, dialect, &mut self.tables.lock()).map_err(
            |(reason, place)| {
                *self.place.lock() = place;
                Fault::Inexact(reason)
            },
        )
    }

    /// Finds and lowers the first template in `names` that exists. Returns the name under which minijinja can load it,
    /// or `None` if none exists.
    fn load(&self, names: &[Value], is_isolated: bool) -> Result<Option<String>> {
        for name in names {
            let name = name.as_str()?;
            let key = format!("{is_isolated}:{name}");
            if self.programs.lock().contains_key(&key) {
                return Ok(Some(key));
            }
            let Some(path) = self.find(name) else { continue };
            let text =
                base::text::read_text(&path).map_err(|error| Fault::error(format!("{name}: {error:#}")))?;
            self.session.note_source(&text);
            let program = self.lower(name, &text, Dialect { is_isolated, ..Dialect::default() })?;
            self.programs.lock().insert(key.clone(), program);
            return Ok(Some(key));
        }
        Ok(None)
    }

    /// Finds a template in the search path. Like Jinja's loader, it refuses a name that contains a `..` component.
    fn find(&self, name: &str) -> Option<PathBuf> {
        let stays_inside = name.split('/').all(|part| part != "..");
        let candidates =
            self.session.scope.search_path.iter().map(|folder| folder.join(name.trim_start_matches('/')));
        candidates.filter(|_| stays_inside).find(|path| path.is_file())
    }

    fn place(&self) -> Place {
        self.place.lock().clone()
    }

    fn take_steps(&self, count: usize) -> Result<()> {
        let mut steps = self.steps.lock();
        *steps += count;
        if *steps > limits::STEPS {
            return Err(Fault::Fatal(format!(
                "a runaway loop exceeded the limit of {} steps",
                limits::STEPS
            )));
        }
        Ok(())
    }

    fn begin_output(&self) {
        self.outputs.lock().push(Output::default());
    }

    fn end_output(&self) -> Result {
        let mut output = self.outputs.lock().pop().unwrap_or_default();
        let value = output.finish(&self.session)?;
        if let (Value::Str(text), Some(outer)) = (&value, self.outputs.lock().last_mut()) {
            outer.lines.capture(text.clone(), output.lines);
        }
        Ok(value)
    }

    /// Appends a value to the current output. `place` is an index into [`Tables::places`].
    fn emit(&self, value: Value, place: usize, is_literal: bool) -> Result<()> {
        let place = self.tables.lock().places.get(place).cloned().unwrap_or_default();
        let mut outputs = self.outputs.lock();
        let is_captured = outputs.len() > 1;
        let value = if is_captured { value } else { value.defined()? };
        let Some(output) = outputs.last_mut() else { return Ok(()) };
        if let (Value::Str(text) | Value::Markup(text), false) = (&value, is_literal) {
            self.session.printed.lock().note(output.text(), text);
        }
        output.push(value, &place, is_literal)
    }

    fn fault_behind(&self, error: &minijinja::Error) -> Fault {
        self.pending.lock().take().unwrap_or_else(|| {
            let chain = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
            let root = chain.last().and_then(|root| root.downcast_ref::<minijinja::Error>()).unwrap_or(error);
            let detail = root.detail().map_or_else(|| root.kind().to_string(), str::to_owned);
            // A very long chain of operators or `elif`s is too deep for minijinja's parser but not for Ansible, so a
            // syntax error is never fatal.
            let is_too_deep = detail.contains("recursion limit") || detail.contains("cycle");
            if is_too_deep && root.kind() != minijinja::ErrorKind::SyntaxError {
                Fault::Fatal("a recursive include or macro exceeded the limit on nesting".into())
            } else {
                Fault::Inexact(detail)
            }
        })
    }
}
