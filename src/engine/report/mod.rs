//! Builds and masks all output: progress, results and diffs. No other module may produce output for a task.

mod by_line;
mod causes;
mod crd;
mod diff;
mod findings;
pub mod hidden_fields;
mod intents;
mod kubernetes_core_compat;
mod masking;
mod message;
mod module_result;
mod notice;
mod outcome;
mod progress;
mod result;
mod summary;
mod values;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};

use base::masking::Secrets;
use cluster::object::conventions::masked_fields;
use cluster::object::kinds::{secret, secret_values};
use cluster::object::{Id, Object};
pub use diff::Diff;
pub use findings::{Found, ShownFinding};
use jinja::Rendering;
pub use message::sentence;
pub use module_result::{ModuleResult, Refusal};
pub use notice::{Notice, Topic};
pub use outcome::Action;
use outcome::Outcome;
pub use progress::Progress;
pub use result::{ChartResult, Resource, ResourceCause, TaskOutput, TaskResult};
use result::{PlanResult, ResourceError, ResourceSource, Summary};
use serde_json::Value;

use crate::engine::execute::{Journal, JournalEntry, Observer};
use crate::engine::failure::{Code, Failure, Stage};
use crate::engine::manifest::checks::HAS_MASKED_VALUES;
use crate::engine::manifest::trace::Spot;
use crate::engine::manifest::{Part, Source};
use crate::engine::plan;
use crate::engine::plan::{Method, Plan};
use crate::engine::wait::Cause;

/// Everything that a task has to report.
#[derive(Default)]
pub struct Conclusion {
    pub outcomes: Vec<Outcome>,
    /// A failure that belongs to no single resource.
    pub failure: Option<Failure>,
    /// Whether the task deletes objects by kind and labels. kubernetes.core's result has a special form in that case.
    pub deletes_selection: bool,
    /// Whether something other than a resource was written: `dest`, an ApplySet parent or a release record.
    pub changed: bool,
    pub digest: Option<String>,
    pub revision: Option<u64>,
    pub chart: Option<ChartResult>,
    /// What a plan that was not approved would have done.
    pub unapproved: Option<Vec<Outcome>>,
    pub templates: Vec<Rendering>,
    pub images: BTreeSet<String>,
    pub warnings: Vec<String>,
    /// What the check without a cluster has found, if the task has asked for it.
    pub findings: Option<Vec<Found>>,
    /// The task is a call of the role `manifests`, and has left something to be pruned.
    pub prunes_later: bool,
    /// The rendered documents, for `state: rendered`.
    pub documents: Option<Vec<Value>>,
    /// The path of the `dest` file, and the documents that it held before.
    pub dest: Option<(String, Vec<Value>)>,
}

impl Conclusion {
    pub fn predict(&mut self, plan: Plan, options: &plan::Options) {
        self.outcomes = Outcome::predicted(&plan, options.continue_on_error, options.writing.method);
        let moves_release = plan.release.is_some_and(|plan| plan.release.changes());
        self.changed = !plan.is_stopped && (plan.set.is_some_and(|set| set.will_change) || moves_release);
        self.failure = plan.failure;
    }

    /// Concludes with a plan that was not approved. Nothing is written, and the diff shows what would have changed.
    pub fn refuse(&mut self, mut plan: Plan, options: &plan::Options, why: Failure) {
        self.unapproved = Some(Outcome::predicted(&plan, true, options.writing.method));
        (plan.is_stopped, plan.failure) = (true, Some(why));
        self.predict(plan, options);
    }

    pub fn read(&mut self, journal: Journal, method: Method) {
        let entries = journal.entries.into_iter().enumerate();
        self.outcomes = entries.filter_map(|(index, entry)| Outcome::of(index, &entry, method)).collect();
        (self.changed, self.failure) = (journal.has_changed_set, journal.failure);
        self.revision = journal.revision;
        self.warnings.extend(journal.warnings);
    }
}

/// What reporting needs to know of a task.
pub struct Options {
    pub hidden_fields: Vec<String>,
    pub check_mode: bool,
    pub diff: bool,
    /// Whether the diff shows everything, including the parts that are otherwise folded away.
    pub is_verbose: bool,
    pub method: Method,
}

/// Reports a task that is about many resources.
pub struct Reporter<'a> {
    options: Options,
    secrets: &'a Secrets,
    progress: Progress<'a>,
    /// The indexes of the steps whose progress line has been printed.
    announced: RefCell<HashSet<usize>>,
}

impl Observer for Reporter<'_> {
    fn recorded(&self, index: usize, entry: &JournalEntry) {
        if let Some(outcome) = Outcome::of(index, entry, self.options.method) {
            self.record(&outcome);
        }
    }

    fn finished(&self, index: usize, entry: &JournalEntry) {
        if let Some(outcome) = Outcome::of(index, entry, self.options.method) {
            self.record(&outcome);
            self.announce(&outcome);
        }
    }

    fn rolled_back(&self, id: &Id) {
        self.progress.line(Topic::Action(Action::RolledBack), id, "", "");
    }

    fn waiting(&self, id: &Id, detail: &str, causes: &[Cause]) {
        self.progress.waiting(id, detail, causes);
    }
}

impl<'a> Reporter<'a> {
    pub fn new(options: Options, progress: Progress<'a>) -> Self {
        Self { options, secrets: progress.secrets, progress, announced: RefCell::default() }
    }

    /// For a module that needs only [`Self::shown`] and [`Self::diff_of`].
    pub fn for_edits(hidden_fields: &[String], progress: Progress<'a>) -> Self {
        let hidden_fields = hidden_fields.to_vec();
        let options =
            Options { hidden_fields, check_mode: false, diff: true, is_verbose: true, method: Method::Patch };
        Self::new(options, progress)
    }

    /// The values that the task's Secrets have now may be in its other objects too, and are masked there.
    pub fn learn_live_secrets(&self, plan: &Plan) {
        let live = plan.steps.iter().filter_map(|step| step.live()).map(|live| &*live.object);
        let declared =
            plan.steps.iter().map(|step| &*step.target.object).filter(|object| !secret::is_secret(object));
        secret_values::learn_for_other_objects(self.secrets, live.chain(declared));
    }

    fn record(&self, outcome: &Outcome) {
        (self.progress.sink)(Notice::Resource {
            index: outcome.index,
            resource: Box::new(self.resource(outcome)),
        });
    }

    /// After a failure, a line for each resource that was not reached would push the cause out of sight.
    fn announce_the_rest(&self, outcomes: &[Outcome]) {
        const MOST_SKIPPED: usize = 3;
        let is_folded = |outcome: &&Outcome| outcome.action == Action::Skipped && !self.options.is_verbose;
        let rest = Vec::from_iter(
            outcomes.iter().filter(|outcome| !self.announced.borrow().contains(&outcome.index)),
        );
        let skipped = rest.iter().copied().filter(is_folded).count();
        let folds = skipped > MOST_SKIPPED;
        rest.into_iter()
            .filter(|outcome| !(folds && is_folded(outcome)))
            .for_each(|outcome| self.announce(outcome));
        if folds {
            let text = format!("  {:<11} {skipped} objects, which -v names", Action::Skipped.name());
            (self.progress.sink)(Notice::Line { topic: Topic::Action(Action::Skipped), text });
        }
    }

    fn announce(&self, outcome: &Outcome) {
        self.announced.borrow_mut().insert(outcome.index);
        let cause = outcome.failure.as_ref().map(|(_, failure)| failure.message.as_str());
        let guess = match outcome.validated {
            Some(false) => "(dry run, not validated)",
            Some(true) if outcome.changed => "(dry run)",
            _ => "",
        };
        let hook = outcome.target.event.map(|event| format!("{event} hook"));
        let reasons = Vec::from_iter(hook.into_iter().chain(outcome.reasons.iter().cloned())).join("; ");
        let remarks = format!("{reasons} {guess}").trim().to_owned();
        let untold = self.pointer(outcome.spot.as_ref())
            + &self.progress.cause_lines(outcome.causes.iter().filter(|cause| !cause.is_told));
        self.progress.line(
            Topic::Action(outcome.action),
            &outcome.target.id,
            cause.unwrap_or(&remarks),
            &untold,
        );
    }

    /// The masked template line to print below a failure. Empty if there is none.
    fn pointer(&self, spot: Option<&Spot>) -> String {
        let text = |spot: &Spot| {
            if self.options.hidden_fields.is_empty() { spot.text.clone() } else { spot.blanked() }
        };
        let shown = |spot: &Spot| Spot { text: self.secrets.scrub(&text(spot)), ..spot.clone() }.to_string();
        causes::printable(&spot.map(shown).unwrap_or_default())
    }

    /// The outcome's reasons. They name fields and objects but never hold values, so only Vault values are masked.
    fn reasons(&self, outcome: &Outcome) -> Vec<String> {
        outcome.reasons.iter().map(|reason| self.secrets.scrub_vaulted(&causes::printable(reason))).collect()
    }

    fn resource(&self, outcome: &Outcome) -> Resource {
        let id = &outcome.target.id;
        // A Secret's value can end up in a field name only at the top level of that Secret.
        let shown_field = |field: &String| match id.kind == "Secret" && !field.contains('.') {
            true => self.secrets.scrub(field),
            false => self.secrets.scrub_vaulted(field),
        };
        let error = outcome.failure.as_ref().map(|(_, failure)| ResourceError {
            code: failure.http_status(),
            reason: failure.reason().into(),
            message: self.progress.with_causes(&failure.message, &outcome.causes),
            fields: failure.fields.iter().map(shown_field).collect(),
            variables: outcome.spot.as_ref().map(|spot| spot.variables.clone()).unwrap_or_default(),
        });
        let source = |source: &Source| match &outcome.spot {
            Some(spot) => {
                ResourceSource { file: spot.file.clone(), document: source.document, line: spot.line }
            }
            None => {
                ResourceSource { file: source.file.clone(), document: source.document, line: source.line() }
            }
        };
        let mut drift = outcome.drift.clone();
        for field in drift.iter_mut().flat_map(|drift| &mut drift.fields) {
            *field = self.secrets.scrub_vaulted(field);
        }
        Resource {
            id: id.to_string(),
            api_version: outcome.target.object.api_version().to_owned(),
            kind: id.kind.clone(),
            namespace: Some(id.namespace.clone()).filter(|namespace| !namespace.is_empty()),
            name: Some(id.name.clone()).filter(|name| !name.is_empty()),
            action: outcome.action,
            changed: outcome.changed,
            source: outcome.target.source.as_ref().map(source),
            restarts: outcome.restarts,
            drift,
            hook: outcome.target.event.map(|event| event.to_string()),
            error,
            ready: outcome.ready,
            ready_assumed: outcome.is_readiness_assumed,
            causes: outcome.causes.iter().map(|cause| self.progress.cause(cause)).collect(),
            validated: outcome.validated,
            rolled_back: outcome.rolled_back,
            reasons: self.reasons(outcome),
            warnings: outcome.warnings.iter().map(|warning| self.secrets.scrub(warning)).collect(),
        }
    }

    /// Masks an object for the result, and removes its `hidden_fields`.
    pub fn shown(&self, mut object: Value) -> Value {
        let noted = masked_fields::of(&object);
        masking::hide_our_own([&mut object]);
        if !self.secrets.are_shown {
            masking::hide(&mut object);
            values::hide(self.secrets, &noted, &mut object);
        }
        hidden_fields::hide(&mut object, &self.options.hidden_fields);
        object
    }

    pub fn conclude(&self, conclusion: Conclusion) -> TaskResult {
        let outcomes = &conclusion.outcomes;
        self.announce_the_rest(outcomes);
        let resources: Vec<Resource> = outcomes.iter().map(|outcome| self.resource(outcome)).collect();
        let mut warnings: Vec<String> =
            conclusion.warnings.iter().map(|warning| self.secrets.scrub(warning)).collect();
        for Resource { id, warnings: own, .. } in &resources {
            warnings.extend(own.iter().map(|warning| format!("{id}: {warning}")));
        }
        let findings = conclusion.findings.as_deref().map(|found| self.findings(found));
        warnings.extend(findings::paragraphs(findings.iter().flatten().filter(|finding| finding.is_warning)));
        let msg = self.message(&conclusion).or_else(|| findings::message(findings.as_deref()?));
        let (plan, diff) = self.review(&conclusion);
        let first_failure = outcomes
            .iter()
            .find_map(|outcome| Some(&outcome.failure.as_ref()?.1))
            .or(conclusion.failure.as_ref());
        // Only the Namespace and the CRDs come before the record of a release.
        let has_written_objects =
            outcomes.iter().any(|outcome| outcome.changed && outcome.target.part == Part::Chart);
        let output = TaskOutput {
            summary: Summary::of(outcomes.iter().map(|outcome| outcome.action)),
            images: conclusion.images.iter().map(|image| self.secrets.scrub_vaulted(image)).collect(),
            templates: conclusion.templates,
            revision: conclusion.revision,
            chart: conclusion.chart.filter(|_| msg.is_none()).map(|chart| chart.masked(self.secrets)),
            is_overtaken: first_failure.is_some_and(|failure| failure.code == Code::Overtaken)
                && !has_written_objects,
            prunes_later: conclusion.prunes_later,
            findings,
            plan,
            diff,
            resources,
            ..TaskOutput::default()
        };
        let mut result = TaskResult {
            changed: conclusion.changed || outcomes.iter().any(|outcome| outcome.changed),
            failed: msg.is_some(),
            refusal: first_failure.and_then(Refusal::of),
            msg,
            warnings,
            output,
        };
        if result.failed {
            // Ansible prints no diff for a failed task, so send it as progress.
            for diff in result.output.diff.iter().flatten() {
                (self.progress.sink)(Notice::Line { topic: Topic::Diff, text: diff.unified() });
            }
            // As in kubernetes.core, a failed wait returns the object, so that a `rescue` can read its status.
            if let [Outcome { failure: Some((Stage::WaitingUntilReady, _)), .. }] = conclusion.outcomes[..] {
                result.output.compat = Some(self.as_kubernetes_core_would(conclusion.outcomes, false).0);
            }
        } else if let Some(documents) = conclusion.documents {
            result.output.dest = conclusion.dest.map(|(path, _)| path);
            self.add_documents(&mut result, documents);
        } else {
            let (compat, msg) =
                self.as_kubernetes_core_would(conclusion.outcomes, conclusion.deletes_selection);
            (result.output.compat, result.msg) = (Some(compat), msg);
        }
        result
    }

    /// Builds the result's `plan` and `diff`. The summary is printed as progress, because making it an entry of `diff`
    /// would shift the entries that playbooks read by index.
    fn review(&self, conclusion: &Conclusion) -> (Option<PlanResult>, Option<Vec<Diff>>) {
        let changes = diff::lasting(conclusion.unapproved.as_ref().unwrap_or(&conclusion.outcomes));
        let is_forecast = self.options.check_mode || conclusion.unapproved.is_some();
        let wants_diff = self.options.diff || conclusion.unapproved.is_some();
        let plan = conclusion.digest.clone().map(|digest| {
            let summary = wants_diff.then(|| self.summary(&changes, is_forecast, &digest));
            if let Some(text) = summary.clone().filter(|_| !changes.is_empty()) {
                (self.progress.sink)(Notice::Line { topic: Topic::Diff, text });
            }
            PlanResult { digest, summary }
        });
        (plan, wants_diff.then(|| self.diffs(&changes, conclusion)))
    }

    /// The title and the text of each diff, for the plan of a playbook. An object that `follows` an earlier task is
    /// approved for all that its document declares, so that is shown even if it changes nothing now.
    pub fn diffs_for_plan(
        &self,
        conclusion: &Conclusion,
        follows: impl Fn(&Id) -> bool,
    ) -> Vec<(String, String)> {
        let unchanged =
            conclusion.outcomes.iter().filter(|outcome| !outcome.changed).map(|outcome| &outcome.target);
        let declared = unchanged.filter(|target| target.goal == plan::Goal::Present && follows(&target.id));
        let whole =
            declared.map(|target| Diff::new(target.id.to_string(), self.sides(None, Some(&target.object))));
        let diffs = self.diffs(&diff::lasting(&conclusion.outcomes), conclusion).into_iter().chain(whole);
        diffs.map(|diff| diff.for_plan()).collect()
    }

    fn add_documents(&self, result: &mut TaskResult, documents: Vec<Value>) {
        let documents: Vec<Value> = documents.into_iter().map(|document| self.shown(document)).collect();
        if result.output.dest.is_none()
            && documents.iter().any(|document| document[HAS_MASKED_VALUES] == true)
        {
            result.warnings.push(
                "Secret values are masked in documents and images. To use them, set show_secrets.".into(),
            );
        }
        result.output.documents = Some(documents);
    }
}
