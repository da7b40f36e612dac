//! Renders Jinja templates with the same result as Ansible.
//!
//! minijinja parses a template and runs its statements. `engine` rewrites each expression into calls to `python` and
//! `filters`, which implement the common cases in Rust ("natively"). When they decline a call, Ansible's templar
//! evaluates that one call. When even that would not give exactly Ansible's result, Ansible renders the whole template.

mod args;
pub mod condition;
mod engine;
mod explain;
mod fault;
mod filters;
mod given;
mod origins;
mod printed;
mod python;
mod session;
mod settings;
mod table;
mod templar;
mod value;
mod wire;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use fault::Fault;
pub use given::GivenVariables;
pub use origins::{File, Origins};
pub use printed::{Printed, PrintedValue};
use serde::{Deserialize, Serialize};
use session::Session;
pub use settings::Settings;
pub use templar::{Rendered, Templar, TemplateScope, Wire};

/// The text that `omit` is printed as. It has the form that ansible-core printed before 2.19. It must match the
/// constant in plugins/plugin_utils/templating/compat.py.
pub const OMIT_PLACEHOLDER: &str = "__omit_place_holder__0000000000000000000000000000000000000000";

pub struct Template<'a> {
    /// The path as the user wrote it.
    pub path: &'a str,
    pub full_path: &'a Path,
    pub text: &'a str,
    pub settings: &'a Settings,
}

/// Which engine renders a template, as chosen by the option `renderer`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Renderer {
    Auto,
    Native,
    Ansible,
}

/// One entry of `templates` in the module's result: which engine rendered a template, and why.
#[derive(Clone, Serialize, Deserialize)]
pub struct Rendering {
    pub path: String,
    pub renderer: Renderer,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

pub struct Output {
    pub text: String,
    /// The source text of the template, and of the templates that the native renderer loaded for it.
    pub sources: Vec<String>,
    pub origins: Origins,
    /// It lacks what Ansible has printed, in a whole template or in the answer to a lookup.
    pub printed: Printed,
}

/// Renders a template. An entry in `log` records which engine was used, even if the rendering fails.
pub fn render(
    template: &Template,
    templar: &Arc<dyn Templar>,
    renderer: Renderer,
    log: &mut Vec<Rendering>,
) -> Result<Output> {
    let session = Session::new(templar.clone(), templar.begin(template.path, template.full_path)?);
    session.note_source(template.text);
    let (text, origins) = render_in(&session, template, renderer, log)?;
    let printed = std::mem::take(&mut *session.printed.lock());
    Ok(Output { text, origins, sources: session.take_sources(), printed })
}

fn render_in(
    session: &Arc<Session>,
    template: &Template,
    renderer: Renderer,
    log: &mut Vec<Rendering>,
) -> Result<(String, Origins)> {
    let path = template.path;
    let mut record = |renderer, reason| log.push(Rendering { path: path.to_owned(), renderer, reason });
    let reason = match (renderer, &session.scope.incompatibility) {
        (Renderer::Ansible, _) => "renderer: ansible was asked for".to_owned(),
        (Renderer::Auto, Some(reason)) => reason.clone(),
        _ => match engine::render(session, template) {
            Err((Fault::Inexact(reason), place)) if renderer == Renderer::Auto => {
                format!("{place}: {reason}")
            }
            outcome => {
                record(Renderer::Native, None);
                return outcome.map_err(|(fault, place)| match fault {
                    Fault::Tripped(marker) => {
                        let place = marker.place.get().unwrap_or(&place);
                        anyhow::anyhow!("{place}: {}", explain::describe(&marker, session))
                    }
                    Fault::Fatal(message) => anyhow::anyhow!("{place}: {}.", message.trim_end_matches('.')),
                    Fault::Inexact(reason) => anyhow::anyhow!("{place}: {reason}. {NEEDS_ANSIBLE}"),
                    Fault::Declined => anyhow::anyhow!("{place}: {NEEDS_ANSIBLE}"),
                });
            }
        },
    };
    record(Renderer::Ansible, Some(reason));
    Ok((render_with_ansible(template, session)?, Origins::Unknown { template: template.text.to_owned() }))
}

const NEEDS_ANSIBLE: &str =
    "If that is no mistake, it needs Ansible to render it: use the module with renderer: auto.";

fn render_with_ansible(template: &Template, session: &Session) -> Result<String> {
    let settings = serde_json::to_value(template.settings)?;
    let failure = match session.templar.render(template.text, &settings)? {
        Rendered::Text(text) => return Ok(text),
        Rendered::Failed { error } => error,
    };
    let message = session.without_variables(session.without_values(&failure));
    let name = explain::undefined_name(&message);
    let hint = name.map(|name| explain::near_variable(session, name)).unwrap_or_default();
    // Ansible's line numbers do not count the `#jinja2:` header line.
    let header_lines = usize::from(failure.template.is_none() && template.text.starts_with("#jinja2:"));
    let first_mention =
        || Some(template.text.lines().position(|line| name.is_some_and(|name| line.contains(name)))? + 1);
    let line = match (failure.line, first_mention()) {
        (Some(line), _) => format!(", line {}", line + header_lines),
        (None, Some(line)) => format!(", line {line} or later"),
        (None, None) => String::new(),
    };
    let path = failure.template.as_deref().unwrap_or(template.path);
    bail!("{path}{line}: {}.{hint}", message.trim_end_matches('.'))
}
