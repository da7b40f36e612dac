//! Chooses the field manager under which a task writes.

pub mod ledger;
pub mod manager;
pub mod passes;
