//! The messages that one process of this binary hands to another. They can hold Secrets and credentials.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use cluster::batch::RemoteReads;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::background::Background;
use super::opening;
use crate::modules::Task;

#[derive(Serialize, Deserialize)]
pub enum Delivery<Job> {
    Job(Box<Handoff<Job>>),
    /// Reads that a module's `prepare` step needs from the task's host.
    Reads(Box<RemoteReads>),
}

/// All that a module's `run` step needs.
#[derive(Serialize, Deserialize)]
pub struct Handoff<Job> {
    pub module: String,
    pub task: Task,
    pub job: Job,
    pub background: Option<Background>,
}

impl Delivery<Value> {
    /// Reads a delivery from `file`, which is then removed at once, or else from standard input.
    pub fn read(file: Option<&Path>) -> Result<Self> {
        let mut bytes = Vec::new();
        match file {
            Some(file) => {
                std::fs::File::open(file)?.read_to_end(&mut bytes)?;
                let _ = std::fs::remove_file(file);
            }
            None => drop(std::io::stdin().read_to_end(&mut bytes)?),
        }
        opening(base::json::parse(&bytes).ok().context("The job is not JSON.")?, "job")
    }
}

impl Handoff<Value> {
    /// Deserializes the job into its module's type. The error does not quote the job, which can hold Secrets.
    pub fn typed<Job: DeserializeOwned>(self) -> Result<Handoff<Job>> {
        let job = serde_json::from_value(self.job).ok().context("The plugin's message is malformed.")?;
        Ok(Handoff { module: self.module, task: self.task, job, background: self.background })
    }
}
