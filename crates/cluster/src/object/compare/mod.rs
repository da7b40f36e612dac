//! Compares a manifest with a live object, without asking the server.

pub mod admitted;
pub mod content;
pub mod defaults;
pub mod delta;
pub mod derived;
pub mod patched;
pub mod quantity;
pub mod unchanged;
