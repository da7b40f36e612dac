//! The keyword `async`: a process that outlives the task, and keeps its state in the file that `async_status` reads.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use base::{atomic_file, shutdown};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::PROTOCOL;
use super::handoff::{Delivery, Handoff};
use crate::engine::frontend::Standalone;
use crate::engine::report::{ModuleResult, Notice, Resource};
use crate::modules;
use crate::modules::{Module, Task};

#[derive(Clone, Serialize, Deserialize)]
pub struct Background {
    folder: PathBuf,
    id: String,
    seconds: u64,
    /// Whether to leave warnings out of the result. Ansible would show them even under `no_log`.
    is_silent: bool,
}

impl Background {
    /// Starts the background process, and returns the result that tells Ansible where to look for the job.
    pub fn start(&self, handoff: Handoff<impl Serialize>, may_change: bool) -> Result<Value> {
        let mut state = json!({
            "started": true, "finished": false, "ansible_job_id": self.id, "results_file": self.folder.join(&self.id),
        });
        let message = json!({"protocol": PROTOCOL, "job": Delivery::Job(handoff.into())});
        self.spawn(&state, &message)
            .with_context(|| format!("The async job cannot be started in {}", self.folder.display()))?;
        state["changed"] = may_change.into();
        Ok(state)
    }

    fn spawn(&self, state: &Value, message: &Value) -> Result<()> {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        self.store(state)?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("background").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // In its own process group, the child gets no signal that is meant for the task or its terminal.
        let mut child = command.process_group(0).spawn()?;
        let mut input = child.stdin.take().context("it takes no input")?;
        // Reap the child, in case it ends before this process does.
        std::thread::spawn(move || child.wait());
        Ok(input.write_all(message.to_string().as_bytes())?)
    }

    /// Runs the job within its time limit, and stores its result.
    pub fn see_through<M: Module>(self, task: Task, job: M::Job) {
        let resources: Arc<Mutex<BTreeMap<usize, Resource>>> = Arc::default();
        let (timer, so_far) = (self.clone(), resources.clone());
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_secs(timer.seconds));
            // Each write to the cluster is reported first, which takes this lock. So none begins while the lock is
            // held.
            let mut so_far = so_far.lock();
            let reported: Vec<Resource> = std::mem::take(&mut *so_far).into_values().collect();
            let error =
                anyhow!("The task was ended where it stood, at its async limit of {} s", timer.seconds);
            let changed = reported.iter().any(|resource| resource.changed);
            let result =
                ModuleResult { changed, output: M::interrupted(reported), ..modules::refusal(error) };
            let _ = timer.store(&json!(result));
            shutdown::now();
        });
        let note = |notice| {
            if let Notice::Resource { index, resource } = notice {
                resources.lock().insert(index, *resource);
            }
        };
        let mut result =
            modules::run::<M>(job, &modules::Context::new(task, Arc::new(Standalone::default()), &note));
        if self.is_silent {
            result.warnings.clear();
        }
        // Keep the lock for ever, so that the timer cannot overwrite the result.
        std::mem::forget(resources.lock());
        let _ = self.store(&json!(result));
    }

    /// Writes the job's state file. Only this user may read it, since a result can hold Secrets.
    fn store(&self, state: &Value) -> Result<()> {
        atomic_file::replace(&self.folder.join(&self.id), &state.to_string(), 0o600)
    }
}
