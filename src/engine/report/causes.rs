//! Formats the reasons why a resource is not ready, for people to read.

use super::Progress;
use super::result::ResourceCause;
use crate::engine::wait::Cause;

/// The most characters shown of one line. The task's result has the full message.
const LONGEST_LINE: usize = 300;
/// How many causes a message names. The result has them all.
const CAUSES_IN_MESSAGE: usize = 3;

/// Shortens a line to `LONGEST_LINE`. The text must be masked first, because masking misses a value that is cut in two.
pub fn clipped(text: &str) -> String {
    match text.char_indices().nth(LONGEST_LINE) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// Removes escape sequences and control characters. A log may hold anything, and must not control the terminal.
pub fn printable(text: &str) -> String {
    static ESCAPES: std::sync::LazyLock<regex::Regex> =
        std::sync::LazyLock::new(|| regex::Regex::new(r"\x1b\[[0-9;?]*[A-Za-z]").expect("a valid pattern"));
    ESCAPES.replace_all(text, "").chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t')).collect()
}

impl Progress<'_> {
    pub fn cause(&self, Cause { problem, log, .. }: &Cause) -> ResourceCause {
        let lines = |log: &String| {
            Vec::from_iter(self.secrets.scrub(&printable(log)).lines().map(clipped)).join("\n")
        };
        ResourceCause {
            pod: problem.pod.clone(),
            container: problem.container.clone(),
            reason: problem.reason.clone(),
            message: self.secrets.scrub(&printable(&problem.message)),
            log: log.as_ref().map(lines).unwrap_or_default(),
        }
    }

    fn cause_in_short(&self, cause: &Cause) -> String {
        let ResourceCause { pod, container, reason, message, .. } = self.cause(cause);
        let place = match (pod, container) {
            (Some(pod), Some(container)) => format!("Pod {pod}, container {container}: "),
            (Some(pod), None) => format!("Pod {pod}: "),
            _ => String::new(),
        };
        let others = match cause.alike {
            0 => String::new(),
            1 => " (and 1 more Pod like it)".into(),
            count => format!(" (and {count} more Pods like it)"),
        };
        format!("{place}{reason}: {}{others}", clipped(message.trim_end_matches('.')))
    }

    /// Formats the causes and their logs as the lines that go below a resource's progress line.
    pub(super) fn cause_lines<'c>(&self, causes: impl IntoIterator<Item = &'c Cause>) -> String {
        let mut text = String::new();
        for cause in causes {
            text += &format!("\n    {}", self.cause_in_short(cause));
            text.extend(self.cause(cause).log.lines().map(|line| format!("\n      | {line}")));
        }
        text
    }

    /// A failure's message with its first causes, and without their logs.
    pub fn with_causes(&self, message: &str, causes: &[Cause]) -> String {
        let sentences = causes.iter().take(CAUSES_IN_MESSAGE).map(|cause| self.cause_in_short(cause));
        sentences.fold(self.secrets.scrub(message), |text, cause| {
            format!("{}. {cause}", text.trim_end_matches('.'))
        })
    }
}
