//! The Python behaviour that templates rely on. Each function implements the common cases exactly, and returns
//! `Fault::Declined` for the rest so that Ansible evaluates them.

pub mod compare;
pub mod format;
pub mod json;
pub mod methods;
pub mod operators;
pub mod print;
pub mod regex;
pub mod strings;
