//! Prints lines of progress, with Secrets masked.

use base::masking::Secrets;
use cluster::object::Id;

use super::causes::{clipped, printable};
use super::{Notice, Topic};
use crate::engine::wait::Cause;

#[derive(Clone, Copy)]
pub struct Progress<'a> {
    pub secrets: &'a Secrets,
    pub sink: &'a dyn Fn(Notice),
}

impl Progress<'_> {
    pub fn waiting(&self, id: &Id, detail: &str, causes: &[Cause]) {
        self.line(Topic::Waiting, id, detail, &self.cause_lines(causes));
    }

    /// Prints a line of progress, followed by `below`. The caller must have masked `below` already.
    pub fn line(&self, topic: Topic, id: &Id, detail: &str, below: &str) {
        let detail = clipped(&self.secrets.scrub(&printable(detail)));
        let text = format!("  {:<11} {id}  {detail}", topic.name());
        (self.sink)(Notice::Line { topic, text: format!("{}{below}", text.trim_end()) });
    }
}
