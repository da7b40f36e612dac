//! The option `apply_set`: the set's parent Secret, and its members.

pub mod apply_set;
pub mod going_back;
pub mod members;
pub mod membership;
pub mod one_declaration;
pub mod parent;
pub mod revision;
