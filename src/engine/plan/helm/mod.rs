//! What only charts and Helm's hooks need.

pub mod chart;
pub mod helm_takeover;
pub mod hooks;
