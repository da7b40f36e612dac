//! The `msg` of a failed task.

use super::{Action, Conclusion, Outcome, Reporter, Summary};
use crate::engine::failure::{Failure, Stage};

/// Once the message is this long, no more failures are added to it. `resources` has them all.
const LONG_ENOUGH: usize = 1000;

pub fn sentence(text: &str) -> String {
    format!("{text}{}", if text.ends_with(['.', '?']) || text.contains('\n') { "" } else { "." })
}

fn what_happened(outcome: &Outcome, stage: Stage, failure: &Failure) -> &'static str {
    match stage {
        Stage::Writing if outcome.action == Action::Unknown => "may or may not have been written",
        Stage::Writing if failure.http_status().is_some() => "was refused",
        Stage::Resolving | Stage::Writing => "failed",
        Stage::Reading => "could not be read",
        Stage::Preflight => "was refused in the preflight",
        Stage::WaitingUntilReady if outcome.target.event.is_some() => "did not succeed",
        Stage::WaitingUntilReady => "did not become ready",
        Stage::WaitingUntilGone => "is not gone",
        Stage::WaitingUntilServed => "is not served",
    }
}

fn listed(heading: &str, outcomes: &[Outcome], belongs: impl Fn(&Outcome) -> bool) -> Option<String> {
    let ids: Vec<String> =
        outcomes.iter().filter(|outcome| belongs(outcome)).map(|it| it.target.id.to_string()).collect();
    (!ids.is_empty()).then(|| format!("{heading}: {}.", ids.join(", ")))
}

impl Reporter<'_> {
    /// Builds the failure message. `None` if the task has succeeded.
    pub(super) fn message(&self, conclusion: &Conclusion) -> Option<String> {
        let describe = |outcome: &Outcome| {
            let (stage, failure) = outcome.failure.as_ref()?;
            let source =
                outcome.target.source.as_ref().map(|source| format!(" ({source})")).unwrap_or_default();
            let (what, why) = (
                what_happened(outcome, *stage, failure),
                self.progress.with_causes(&failure.message, &outcome.causes),
            );
            let hook = outcome.target.event.map(|event| format!("The {event} hook ")).unwrap_or_default();
            Some(
                sentence(&format!("{hook}{}{source} {what}: {why}", outcome.target.id))
                    + &self.pointer(outcome.spot.as_ref()),
            )
        };
        let (mut failures, mut parts) =
            (conclusion.outcomes.iter().filter_map(describe), Vec::<String>::new());
        while parts.iter().map(String::len).sum::<usize>() < LONG_ENOUGH
            && let Some(failure) = failures.next()
        {
            parts.push(failure);
        }
        parts.extend(failures.next().map(|_| "More have failed.".to_owned()));
        parts.extend(
            conclusion.failure.as_ref().map(|failure| sentence(&self.secrets.scrub(&failure.message))),
        );
        if parts.is_empty() {
            return None;
        }
        // The counts below have a failed object as failed, whatever has become of it.
        let is_restored = |outcome: &Outcome| outcome.rolled_back == Some(true) && outcome.failure.is_some();
        parts.extend(listed("Rolled back", &conclusion.outcomes, is_restored));
        parts.extend(listed("Not rolled back", &conclusion.outcomes, |outcome| {
            outcome.rolled_back == Some(false)
        }));
        let counts = Summary::of(conclusion.outcomes.iter().map(|outcome| outcome.action))
            .0
            .into_iter()
            .filter(|(action, count)| *count > usize::from(*action == Action::Failed));
        let would = if self.options.check_mode { "would be " } else { "" };
        let counts: Vec<String> = counts
            .map(|(action, count)| format!("{count} {would}{}", action.name().replace('_', " ")))
            .collect();
        parts.extend((!counts.is_empty()).then(|| format!("{}.", counts.join(", "))));
        // A part may end in a quoted template line, so the next part starts on a new line to keep the two apart.
        let ended = |part: &String| format!("{part}{}", if part.contains('\n') { '\n' } else { ' ' });
        Some(String::from_iter(parts.iter().map(ended)).trim_end().to_owned())
    }
}
