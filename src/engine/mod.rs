//! The stages that take a task from its sources to its result. docs/architecture.md is the map.

pub mod chart;
pub mod digest;
pub mod execute;
pub mod failure;
pub mod frontend;
pub mod history;
pub mod ledger;
pub mod manifest;
pub mod plan;
pub mod release;
pub mod report;
pub mod review;
pub mod schema;
pub mod source;
pub mod state;
pub mod storage;
pub mod wait;
