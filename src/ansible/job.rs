//! The three plugins, behind one pair of halves.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::cluster::batch::Errand;
use crate::host::Host;
use crate::report::{InfoResult, Notice, Reporter, TaskResult};
use crate::request::{Invocation, Query, Request, Site};
use crate::{info, task};

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Plugin {
    Template,
    Info,
    Lookup,
}

#[derive(Serialize, Deserialize)]
pub enum Job {
    Task(Box<task::Job>),
    Query(Box<Query>),
    /// Reads that the first half of a task needs from the task's host.
    Errand(Box<Errand>),
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Ending {
    Task(Box<TaskResult>),
    Info(Box<InfoResult>),
    /// The job goes on in the background.
    Started(Value),
    Answered {
        sealed: Option<String>,
    },
}

impl Plugin {
    pub fn refusal(self, error: &anyhow::Error) -> Ending {
        match self {
            Self::Template => Ending::Task(task::refusal(error).into()),
            Self::Info | Self::Lookup => Ending::Info(info::refusal(error).into()),
        }
    }

    pub fn prepare(
        self,
        arguments: Map<String, Value>,
        invocation: Invocation,
        site: Site,
        host: &Arc<dyn Host>,
        sink: &dyn Fn(Notice),
    ) -> Result<Job, Ending> {
        let query = match self {
            Self::Template => {
                let request = Request::new(arguments, invocation).map_err(|error| self.refusal(&error))?;
                let reporter = Reporter::new(Some(&request), sink);
                return task::prepare(request, site, host, &reporter)
                    .map(|job| Job::Task(job.into()))
                    .map_err(Ending::Task);
            }
            Self::Info => Query::of_module(arguments, invocation)
                .and_then(|query| info::prepare(query, site, host.as_ref())),
            // Its paths are taken as they are, as in kubernetes.core.
            Self::Lookup => Query::of_lookup(arguments, invocation),
        };
        query.map(|query| Job::Query(query.into())).map_err(|error| self.refusal(&error))
    }
}

impl Job {
    pub fn plugin(&self) -> Plugin {
        if let Self::Task(_) = self { Plugin::Template } else { Plugin::Info }
    }

    pub fn needs_its_host(&self) -> bool {
        if let Self::Task(job) = self { job.needs_its_host() } else { true }
    }

    pub fn finish(self, host: &Arc<dyn Host>, sink: &dyn Fn(Notice)) -> Ending {
        match self {
            Self::Task(job) => {
                let is_verbose = job.request.invocation.is_verbose;
                let sift = |notice| match notice {
                    Notice::Line { topic: "unchanged", .. } if !is_verbose => {}
                    notice => sink(notice),
                };
                let reporter = Reporter::new(Some(&job.request), &sift);
                Ending::Task(task::finish(*job, host, &reporter).into())
            }
            Self::Query(query) => Ending::Info(info::finish(&query, &Reporter::new(None, sink)).into()),
            Self::Errand(errand) => Ending::Answered { sealed: errand.run() },
        }
    }
}
