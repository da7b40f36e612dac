//! Planning for Helm charts and Helm hooks.

pub mod helm_takeover;
pub mod hooks;
pub mod leftovers;
pub mod owed_hooks;
pub mod ownership;
