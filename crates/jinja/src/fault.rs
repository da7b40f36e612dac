//! The ways in which evaluating an expression can fail to give a value.

use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::value::Value;

pub type Result<T = Value> = std::result::Result<T, Fault>;

#[derive(Clone)]
pub enum Fault {
    /// The template used a value that is undefined or could not be computed. See [`Marker`].
    Tripped(Arc<Marker>),
    /// The native code does not implement this one call, so Ansible must evaluate it.
    Declined,
    /// Only Ansible can render this template exactly, for the reason given.
    Inexact(String),
    /// A limit was exceeded, or the templar could not answer. Falling back to Ansible would not help.
    Fatal(String),
}

impl Fault {
    pub fn error(message: impl Into<String>) -> Self {
        Self::Tripped(Marker::new(Cause::Error(message.into())))
    }
}

/// Stands for a value that is undefined or could not be computed. As in Ansible, it causes an error only when the
/// template uses it, which is called tripping the marker.
pub struct Marker {
    pub cause: Cause,
    /// The template and line at which the marker was first used.
    pub place: OnceLock<Place>,
}

#[derive(Clone)]
pub enum Cause {
    /// A variable, attribute or item does not exist. `whole` is the expression as written, `missing` is the part of it
    /// that does not exist, and `owner` is the value in which that part was looked up.
    Missing { whole: String, missing: String, owner: Option<Value> },
    /// The value is undefined. The message comes from Ansible or from a filter.
    Undefined(String),
    /// Computing the value failed. Unlike the other causes, the `default` filter does not catch this one.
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
