//! The option `apply_set`: the set's parent Secret, and its members.

pub mod apply_set;
pub mod claims;
pub mod members;
pub mod membership;
pub mod parent;
