//! The ways in which evaluating something does not give a value.

use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::value::Value;

pub type Result<T = Value> = std::result::Result<T, Fault>;

#[derive(Clone)]
pub enum Fault {
    /// Something undefined or broken was used.
    Tripped(Arc<Marker>),
    /// Native code does not cover this one call, so Ansible answers it.
    Declined,
    /// Only Ansible can render this template exactly, for the reason given.
    Inexact(String),
    /// A limit was passed, or the host cannot answer. Falling back would not help.
    Fatal(String),
}

impl Fault {
    pub fn error(message: impl Into<String>) -> Self {
        Self::Tripped(Marker::new(Cause::Error(message.into())))
    }
}

/// Stands for a value that is undefined or could not be computed. As in Ansible, it does harm only when used.
pub struct Marker {
    pub cause: Cause,
    /// Where it was first used.
    pub place: OnceLock<Place>,
}

#[derive(Clone)]
pub enum Cause {
    /// `missing` is the part of `whole` that does not exist; `owner` is what it was looked up in.
    Missing { whole: String, missing: String, owner: Option<Value> },
    /// Undefined, in the words of Ansible or of a filter.
    Undefined(String),
    /// Unlike the others, `default` does not catch this one.
    Error(String),
}

impl Marker {
    pub fn new(cause: Cause) -> Arc<Self> {
        Arc::new(Self { cause, place: OnceLock::new() })
    }

    pub fn is_undefined(&self) -> bool {
        !matches!(self.cause, Cause::Error(_))
    }

    pub fn message(&self) -> String {
        match &self.cause {
            Cause::Missing { whole, missing, .. } if whole == missing => format!("'{whole}' is undefined"),
            Cause::Missing { whole, missing, .. } => format!("'{missing}' is undefined, in '{whole}'"),
            Cause::Undefined(message) | Cause::Error(message) => message.clone(),
        }
    }
}

#[derive(Clone, Default)]
pub struct Place {
    pub template: Arc<str>,
    pub line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.template, self.line)
    }
}
