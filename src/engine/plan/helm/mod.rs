//! Planning for Helm charts and Helm hooks.

pub mod chart;
pub mod helm_takeover;
pub mod hooks;
mod owed_hooks;
