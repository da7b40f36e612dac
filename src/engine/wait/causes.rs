//! Decides which problems are worth reporting, and which will not go away by themselves.

use std::collections::HashMap;
use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;

use super::problems::{Class, Problem};

/// A container that has exited this many times is considered to be in a crash loop.
const EXITS_IN_A_LOOP: i64 = 3;
/// How long the kubelet and the controllers get to notice that the task may have fixed a problem.
const TIME_TO_NOTICE: Duration = Duration::from_secs(15);

/// A reason why a resource is not ready. It may hold Secret values until `report` has masked it.
#[derive(Clone)]
pub struct Cause {
    pub problem: Problem,
    /// How many other Pods have the same problem.
    pub alike: usize,
    pub log: Option<String>,
    /// Whether the cause was already printed during the wait.
    pub is_told: bool,
}

type Key = (Class, Option<String>, String);

/// The problems that one wait has seen over time.
pub struct History {
    /// When the task began, or `None` if it has changed nothing. An older problem may already have been fixed.
    changed_since: Option<Timestamp>,
    /// For each current problem, when it was first seen and how often the container had exited by then.
    first_seen: HashMap<Key, (Duration, i64)>,
}

/// How long a problem must last before it no longer counts as a normal part of starting up.
fn patience(class: Class) -> Duration {
    Duration::from_secs(match class {
        Class::Exit(_) => 0,
        Class::Image | Class::Config | Class::Refused | Class::Other => 1,
        Class::Probe => 5,
    })
}

impl History {
    pub fn new(changed_since: Option<Timestamp>) -> Self {
        Self { changed_since, first_seen: HashMap::new() }
    }

    /// Records the problems that an inspection found. `now` is the time since the wait began. Returns one cause for
    /// each group of Pods with the same problem.
    pub fn note(&mut self, problems: Vec<Problem>, now: Duration) -> Vec<Cause> {
        let mut causes: IndexMap<Key, Cause> = IndexMap::new();
        for problem in problems {
            match causes.get_mut(&problem.key()) {
                Some(cause) => {
                    cause.alike += 1;
                    if problem.exits > cause.problem.exits {
                        cause.problem = problem;
                    }
                }
                None => {
                    drop(causes.insert(problem.key(), Cause { problem, alike: 0, log: None, is_told: false }))
                }
            }
        }
        self.first_seen.retain(|key, _| causes.contains_key(key));
        for (key, cause) in &causes {
            self.first_seen.entry(key.clone()).or_insert((now, cause.problem.exits));
        }
        causes.into_values().collect()
    }

    fn lasted(&self, cause: &Cause, now: Duration) -> (Duration, i64) {
        let (then, exits) =
            self.first_seen.get(&cause.problem.key()).copied().unwrap_or((now, cause.problem.exits));
        (now.saturating_sub(then), cause.problem.exits - exits)
    }

    pub fn is_worth_telling(&self, cause: &Cause, now: Duration) -> bool {
        self.lasted(cause, now).0 >= patience(cause.problem.class)
    }

    /// Whether the problem will not go away by itself, so that `fail_fast` should end the wait. `tries_at_once` is the
    /// parallelism of a Job whose failed Pods are replaced rather than restarted.
    pub fn is_stuck(&self, cause: &Cause, tries_at_once: Option<i64>, now: Duration) -> bool {
        let (problem, (time, new_exits)) = (&cause.problem, self.lasted(cause, now));
        let is_older = self.changed_since.zip(problem.since).is_some_and(|(task, since)| since < task);
        match problem.class {
            Class::Exit(_) => {
                let pods = i64::try_from(cause.alike + 1).unwrap_or(i64::MAX);
                let exits = tries_at_once.map_or(problem.exits, |at_once| pods / at_once.max(1));
                exits >= EXITS_IN_A_LOOP && !problem.is_running_again && (!is_older || new_exits > 0)
            }
            Class::Image | Class::Config | Class::Refused => {
                time >= if is_older { TIME_TO_NOTICE } else { patience(problem.class) }
            }
            Class::Probe | Class::Other => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problem(class: Class, exits: i64) -> Problem {
        let (pod, container, reason, message) = Default::default();
        Problem {
            class,
            pod,
            container,
            reason,
            message,
            without_output: None,
            started: None,
            exits,
            is_running_again: false,
            since: Some(Timestamp::UNIX_EPOCH),
        }
    }

    #[test]
    fn only_what_lasts_and_was_not_just_mended_is_stuck() {
        // Each case has two inspections: one at the start, and one after `seconds`.
        for (class, exits, seconds, may_be_mended, expected) in [
            (Class::Exit(1), [1, 2], 9, false, false),
            (Class::Exit(1), [2, 3], 9, false, true),
            (Class::Exit(1), [7, 7], 60, true, false),
            (Class::Exit(1), [7, 8], 9, true, true),
            (Class::Image, [0, 0], 0, false, false),
            (Class::Image, [0, 0], 2, false, true),
            (Class::Config, [0, 0], 9, true, false),
            (Class::Config, [0, 0], 15, true, true),
            (Class::Refused, [0, 0], 2, false, true),
            (Class::Probe, [0, 0], 60, false, false),
            (Class::Other, [0, 0], 60, false, false),
        ] {
            let (mut history, now) =
                (History::new(may_be_mended.then_some(Timestamp::MAX)), Duration::from_secs(seconds));
            history.note(vec![problem(class, exits[0])], Duration::ZERO);
            let causes = history.note(vec![problem(class, exits[1])], now);
            assert_eq!(history.is_stuck(&causes[0], None, now), expected, "{class:?} {exits:?} {seconds}");
        }
    }

    #[test]
    fn pods_that_are_alike_are_one_cause() {
        let problems = vec![
            problem(Class::Exit(1), 1),
            problem(Class::Image, 0),
            problem(Class::Exit(1), 2),
            problem(Class::Exit(1), 1),
        ];
        let mut history = History::new(None);
        let causes = history.note(problems, Duration::ZERO);
        assert_eq!(
            Vec::from_iter(causes.iter().map(|cause| (cause.alike, cause.problem.exits))),
            [(2, 2), (0, 0)]
        );
        let is_stuck = |tries_at_once| history.is_stuck(&causes[0], tries_at_once, Duration::ZERO);
        assert_eq!([Some(1), Some(3), None].map(is_stuck), [true, false, false]);
    }
}
