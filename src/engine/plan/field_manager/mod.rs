//! Chooses the field manager under which a task writes.

pub mod inherited;
pub mod manager;
pub mod passes;
