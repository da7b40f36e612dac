//! What happened to one resource according to the journal, or what would happen according to the plan.
//!
//! An outcome holds unmasked objects, so it cannot be serialized. Only `Reporter` shows it.

use std::rc::Rc;

use cluster::object::Object;
use cluster::object::compare::delta;
use cluster::object::input::decode_errors;
use cluster::object::ownership::drift::Drift;
use serde::Serialize;
use serde_json::Value;

use crate::engine::execute::{Effect, JournalEntry};
use crate::engine::failure::{Code, Failure, Stage};
use crate::engine::manifest::trace::{Question, Spot};
use crate::engine::plan::{Change, Goal, Method, Plan, Skip, Step, Target};
use crate::engine::wait::Cause;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Created,
    Configured,
    Unchanged,
    Replaced,
    Deleted,
    Pruned,
    /// The object was removed from its set, but stays in the cluster.
    Released,
    Failed,
    Skipped,
    RolledBack,
    /// The write was sent, but we could not find out whether it took effect.
    Unknown,
}

impl Action {
    pub const ALL: [Self; 11] = [
        Self::Created,
        Self::Configured,
        Self::Unchanged,
        Self::Replaced,
        Self::Deleted,
        Self::Pruned,
        Self::Released,
        Self::Failed,
        Self::Skipped,
        Self::RolledBack,
        Self::Unknown,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Configured => "configured",
            Self::Unchanged => "unchanged",
            Self::Replaced => "replaced",
            Self::Deleted => "deleted",
            Self::Pruned => "pruned",
            Self::Released => "released",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::RolledBack => "rolled_back",
            Self::Unknown => "unknown",
        }
    }

    fn of_deletion(goal: Goal) -> Self {
        if goal == Goal::Pruned { Self::Pruned } else { Self::Deleted }
    }
}

impl Serialize for Action {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

pub struct Outcome {
    /// The index of the resource's step in the plan.
    pub index: usize,
    pub target: Rc<Target>,
    pub action: Action,
    pub changed: bool,
    pub failure: Option<(Stage, Failure)>,
    pub ready: Option<bool>,
    pub is_readiness_assumed: bool,
    pub causes: Vec<Cause>,
    pub validated: Option<bool>,
    pub rolled_back: Option<bool>,
    pub reasons: Vec<String>,
    pub warnings: Vec<String>,
    /// Whether `label_selectors` excluded the resource.
    pub is_filtered_out: bool,
    /// The kind of write, by the name that kubernetes.core uses for it.
    pub method: Option<&'static str>,
    pub waited_seconds: Option<u64>,
    pub restarts: bool,
    pub drift: Vec<Drift>,
    /// The place in the template that caused the failure.
    pub spot: Option<Spot>,
    pub before: Option<Rc<Value>>,
    /// The object after the step or, for a deletion, the server's response.
    pub after: Option<Rc<Value>>,
}

impl Outcome {
    /// The initial outcome of every resource, which is "skipped". `None` for a member that simply stays in its set,
    /// because there is nothing to report.
    fn skipped(index: usize, step: &Step) -> Option<Self> {
        (!matches!(step.change, Change::Skip(Skip::InUse | Skip::UntilPruneStage | Skip::NotInThisStage)))
            .then(|| Self {
                index,
                target: step.target.clone(),
                action: Action::Skipped,
                changed: false,
                failure: None,
                ready: None,
                is_readiness_assumed: false,
                causes: Vec::new(),
                validated: None,
                rolled_back: None,
                reasons: Vec::new(),
                warnings: Vec::new(),
                is_filtered_out: matches!(step.change, Change::Skip(Skip::FilteredOut)),
                method: None,
                waited_seconds: None,
                restarts: false,
                drift: step.drift.clone(),
                spot: None,
                before: step.live().map(|live| live.object.clone()),
                after: None,
            })
    }

    pub fn of(index: usize, entry: &JournalEntry, method: Method) -> Option<Self> {
        let step = &entry.step;
        let action = match &entry.effect {
            _ if entry.is_unconfirmed => Action::Unknown,
            // A failure takes precedence over a rollback, so that the user can still find the resource that failed.
            _ if entry.failure.is_some() => Action::Failed,
            _ if entry.rolled_back == Some(true) => Action::RolledBack,
            Effect::None | Effect::Unchanged if entry.was_made_again => Action::Replaced,
            Effect::None => Action::Skipped,
            Effect::Unchanged => Action::Unchanged,
            Effect::Created(_) => Action::Created,
            Effect::Updated(_) => Action::Configured,
            Effect::Recreated(_) | Effect::PutBack => Action::Replaced,
            Effect::Lost | Effect::Deleted => Action::of_deletion(step.target.goal),
            Effect::LeftSet => Action::Released,
        };
        let mut outcome = Self {
            action,
            changed: entry.has_changed(),
            failure: entry.failure.clone(),
            ready: entry.ready,
            is_readiness_assumed: entry.is_readiness_assumed,
            causes: entry.causes.clone(),
            rolled_back: entry.rolled_back,
            waited_seconds: entry.waited_seconds,
            after: entry.latest.clone(),
            ..Self::skipped(index, step)?
        };
        outcome.before.take_if(|_| matches!(entry.effect, Effect::Created(_)));
        outcome.complete(step, &entry.warnings, method);
        Some(outcome)
    }

    /// Predicts what a real run would report. Like a real run, it stops at the first failure unless
    /// `continues_on_error` is set.
    pub fn predicted(plan: &Plan, continues_on_error: bool, method: Method) -> Vec<Self> {
        let is_refused = |step: &Step| matches!(step.change, Change::Refused(_) | Change::Failed(..));
        let prunes = !plan.steps.iter().any(|step| step.target.goal == Goal::Present && is_refused(step));
        let (mut outcomes, mut is_stopped) = (Vec::new(), plan.is_stopped);
        for (index, step) in plan.steps.iter().enumerate() {
            let Some(mut outcome) = Self::skipped(index, step) else { continue };
            let is_pruning = step.target.goal == Goal::Pruned;
            if let Change::Failed(stage, failure) = &step.change {
                (outcome.action, outcome.failure) = (Action::Failed, Some((*stage, failure.clone())));
            } else if !is_stopped && (prunes || !is_pruning) {
                outcome.predict(step);
                let stops = |(_, failure): &(Stage, Failure)| !step.target.is_deleted_apart(failure);
                is_stopped = outcome.failure.as_ref().is_some_and(stops) && !continues_on_error;
            }
            let warnings = if outcome.changed { &step.prediction.warnings[..] } else { &[] };
            outcome.complete(step, warnings, method);
            outcomes.push(outcome);
        }
        outcomes
    }

    fn predict(&mut self, step: &Step) {
        let goal = step.target.goal;
        self.action = match &step.change {
            Change::Skip(_) => return,
            Change::Refused(failure) | Change::Failed(_, failure) => {
                self.failure = Some((Stage::Writing, failure.clone()));
                Action::Failed
            }
            Change::Unchanged | Change::Adopt(_) => Action::Unchanged,
            Change::Delete(_) => Action::of_deletion(goal),
            Change::Deferred if goal != Goal::Present => Action::of_deletion(goal),
            Change::Deferred if step.live().is_none_or(|live| live.object.is_terminating()) => {
                Action::Created
            }
            Change::Create(_) => Action::Created,
            Change::Deferred | Change::Update(_) => Action::Configured,
            Change::Recreate(_) => Action::Replaced,
            Change::LeaveSet(_) => Action::Released,
        };
        self.changed = !matches!(self.action, Action::Unchanged | Action::Failed);
        self.validated = Some(!step.prediction.is_guess);
        let unchanged =
            self.before.clone().filter(|_| self.action == Action::Unchanged && goal == Goal::Present);
        self.after = step.prediction.object.clone().or(unchanged);
    }

    fn complete(&mut self, step: &Step, more_warnings: &[String], method: Method) {
        // The plan's warnings and reasons describe a change, so they do not apply if the change was never made.
        let is_reached = self.action != Action::Skipped || matches!(step.change, Change::Skip(_));
        let planned = step.declaration.warnings.iter().chain(&step.warnings).filter(|_| is_reached);
        if is_reached && self.action != Action::RolledBack && (self.failure.is_none() || self.changed) {
            self.reasons.clone_from(&step.declaration.reasons);
        }
        for warning in step.target.warnings.iter().chain(planned).chain(more_warnings) {
            if !self.warnings.contains(warning) {
                self.warnings.push(warning.clone());
            }
        }
        let is_recreated = matches!(step.change, Change::Recreate(_));
        let sides = self
            .before
            .as_deref()
            .zip(self.remains())
            .filter(|_| self.changed && step.target.event.is_none());
        self.restarts =
            sides.is_some_and(|(before, after)| delta::restarts_pods(before, after, is_recreated));
        self.spot = self.failure.as_ref().and_then(|(stage, failure)| locate(step, *stage, failure));
        self.method = (self.action != Action::Skipped).then_some(match (&step.change, method) {
            (Change::LeaveSet(_), _) => "update",
            _ if step.target.goal != Goal::Present => "delete",
            (_, Method::Apply) if !step.target.object.name().is_empty() => "apply",
            _ if step.live().is_none() => "create",
            (_, Method::Replace) => "replace",
            _ => "update",
        });
    }

    /// The object as it is afterwards, if there is one.
    pub fn remains(&self) -> Option<&Value> {
        self.after.as_deref().filter(|_| self.target.goal == Goal::Present || self.action == Action::Released)
    }
}

/// Finds the template line that caused a failure. `None` for stages such as waiting, where no line is at fault.
fn locate(step: &Step, stage: Stage, failure: &Failure) -> Option<Spot> {
    let source = step
        .target
        .source
        .as_ref()
        .filter(|_| matches!(stage, Stage::Resolving | Stage::Preflight | Stage::Writing))?;
    let field = match failure.code {
        Code::UnknownKind => Some("kind".to_owned()),
        _ => failure
            .fields
            .first()
            .cloned()
            .or_else(|| decode_errors::field(&failure.message, &step.target.object)),
    };
    let field = field.as_deref();
    source.locate(Question { field, met: step.live().map(|live| (&**live, step.target.manager.as_str())) })
}
