//! The request log for bug reports. `K8S_TEMPLATE_LOG` names a file, which gets one line for each attempt.
//!
//! A line never contains a body, a header or the server's address. It shows only a few harmless query parameters,
//! because others hold selectors or the arguments of a command.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use base::environment::Environment;
use http::{Method, Uri};
use jiff::Timestamp;

const VARIABLE: &str = "K8S_TEMPLATE_LOG";
const SHOWN_PARAMETERS: [&str; 3] = ["dryRun=", "limit=", "watch="];

#[derive(Clone, Default)]
pub struct RequestLog(Option<Arc<File>>);

/// One line of the log. It is written on drop, so that a cancelled request is logged too.
pub struct Line {
    log: RequestLog,
    request: String,
    sent: (Timestamp, Instant),
    /// The HTTP status, or why there is none.
    pub outcome: String,
}

impl RequestLog {
    pub fn open(environment: &Environment) -> Result<Self> {
        let Some(path) = environment.get(VARIABLE) else { return Ok(Self::default()) };
        let opened = File::options().append(true).create(true).mode(0o600).open(environment.path(&path));
        let file = opened.with_context(|| format!("{VARIABLE} names {path}, which cannot be written"))?;
        Ok(Self(Some(Arc::new(file))))
    }

    pub fn begin(&self, method: &Method, uri: &Uri) -> Line {
        let is_shown = |pair: &&str| SHOWN_PARAMETERS.iter().any(|name| pair.starts_with(name));
        let query: Vec<&str> = uri.query().unwrap_or_default().split('&').filter(is_shown).collect();
        let separator = if query.is_empty() { "" } else { "?" };
        Line {
            log: self.clone(),
            request: format!("{method} {}{separator}{}", uri.path(), query.join("&")),
            sent: (Timestamp::now(), Instant::now()),
            outcome: "Abandoned".into(),
        }
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        let Some(mut file) = self.log.0.as_deref() else { return };
        let Self { request, sent: (time, start), outcome, .. } = self;
        let process = std::process::id();
        let line = format!("{time:.3} [{process}] {request} {outcome} {} ms\n", start.elapsed().as_millis());
        // One write call keeps lines from several processes from mixing. Errors are ignored, because a full disk must
        // not stop a rollout halfway.
        let _ = file.write_all(line.as_bytes());
    }
}
