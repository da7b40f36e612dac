//! The rollout's decisions, as pure functions of objects.

pub mod content;
mod defaults;
pub mod dependence;
pub mod displaced;
pub mod fields;
pub mod guard;
pub mod immutable;
pub mod manager;
pub mod ownership;
pub mod readiness;
pub mod unchanged;
