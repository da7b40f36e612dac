//! The modules that edit an object which exists, and what they share: the patch, the wait and the masked result.

mod json_patch;
mod scale;
mod status;

use std::rc::Rc;
use std::time::Instant;

use cluster::object::{Id, Live};
use cluster::{ApiError, Cluster, Collection, PatchRequest, Writer};
pub use json_patch::JsonPatchModule;
pub use scale::ScaleModule;
use serde::Serialize;
use serde_json::{Value, json};
pub use status::StatusModule;

use super::Context;
use crate::engine::failure::Failure;
use crate::engine::manifest::rules::Rules;
use crate::engine::report::{Diff, ModuleResult, Reporter, ResourceCause};
use crate::engine::review::{Intent, Sort};
use crate::engine::wait::{self, Subject, WaitContext, Waiter};

/// How often an edit that depends on the object's content is tried while others keep changing the object.
const ATTEMPTS: usize = 8;

/// The return values for one object.
#[derive(Default, Serialize)]
pub struct Edited {
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<Vec<Diff>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    duration: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    causes: Vec<ResourceCause>,
}

struct Edit {
    before: Rc<Value>,
    after: Rc<Value>,
    changed: bool,
    /// Whether the status is what was edited, and so belongs in the diff.
    has_status: bool,
}

impl Edit {
    fn none(object: Rc<Value>) -> Self {
        Self { before: object.clone(), after: object, changed: false, has_status: false }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Editor<'a> {
    pub cluster: &'a Cluster<'a>,
    pub writer: Option<&'a Writer<'a>>,
    pub context: &'a Context<'a>,
    pub collection: Collection<'a>,
    /// The module's name, which is the field manager of its edits.
    pub manager: &'static str,
}

impl Editor<'_> {
    /// Returns the server's answer. In check mode, it is that of a dry run.
    pub async fn patch(
        &self,
        name: &str,
        subresource: Option<&str>,
        patch: &Value,
    ) -> Result<Rc<Live>, ApiError> {
        let request =
            PatchRequest { collection: self.collection, name, subresource, patch, manager: self.manager };
        let stored = match self.writer {
            Some(writer) => writer.patch(request).await?,
            None => self.cluster.dry_run_patch(request).await?,
        };
        stored.warnings.iter().for_each(|warning| self.context.warn(format!("{name}: {warning}")));
        Ok(stored.live)
    }

    /// States an edit for the plan of a playbook. `old` is what it overwrites, or `None` if it would change nothing.
    pub fn intent(&self, before: &Value, declared: Value, old: Option<Value>) -> Intent {
        let declaration = json!([self.manager, declared]);
        let change = old.map(|old| json!([declaration, old]));
        let (secrets, review) = (&self.context.secrets, &self.context.task.invocation.review);
        let is_secret = review.no_log
            || secrets.mask_field(&declaration.to_string()).is_some()
            || Reporter::for_edits(&[], self.context.progress()).hides_something(before);
        Intent { is_secret, ..Intent::new(Id::of(before), Sort::Change, change, declaration) }
    }

    /// Waits for the object if `waiting` says so, and returns the result. `wait_timeout` counts from `start`.
    async fn conclude(
        &self,
        edit: Edit,
        hidden_fields: &[String],
        waiting: &wait::Options,
        start: Instant,
    ) -> ModuleResult<Edited> {
        let (progress, id) = (self.context.progress(), Id::of(&edit.before));
        let reporter = Reporter::for_edits(hidden_fields, progress);
        let diff = edit.changed.then(|| reporter.diff_of(&edit.before, Some(&edit.after), edit.has_status));
        self.context.show_in_plan(|| diff.iter().map(Diff::for_plan).collect());
        let mut output = Edited {
            diff: self.context.task.invocation.diff.then(|| Vec::from_iter(diff)),
            ..Edited::default()
        };
        let (mut latest, mut failure) = (edit.after, None);
        if waiting.is_on() && self.writer.is_some() {
            let tell = |id: &_, detail: &str, causes: &_| progress.waiting(id, detail, causes);
            let subject = Subject { id: &id, collection: self.collection, rules: &Rules::default() };
            let wait_context = WaitContext {
                start,
                is_changed: edit.changed,
                is_anything_changed: edit.changed,
                may_be_repaired: edit.changed,
                only_accompanies: false,
                is_held_back: false,
            };
            let (waited, ended) = Waiter::new(self.cluster, waiting, &tell)
                .until_ready(subject, latest.clone(), wait_context)
                .await;
            waited.warnings.iter().for_each(|warning| self.context.warn(format!("{id}: {warning}")));
            output.causes = waited.causes.iter().map(|cause| progress.cause(cause)).collect();
            failure = ended.err().map(|failure| {
                let message = format!(
                    "{id} did not become ready: {}",
                    progress.with_causes(&failure.message, &waited.causes)
                );
                Failure { message, ..failure }
            });
            latest = waited.latest.unwrap_or(latest);
        }
        output.duration = waiting.is_on().then(|| start.elapsed().as_secs());
        output.result = Some(reporter.shown(Rc::unwrap_or_clone(latest)));
        match failure {
            Some(failure) => self.context.failed(&failure, edit.changed, output),
            None => ModuleResult::success(edit.changed, output),
        }
    }
}

/// The failure of a patch of this object.
pub(super) fn not_patched(object: &Value, error: ApiError) -> Failure {
    let what = if error.may_be_stored() { "may or may not have been changed" } else { "was not changed" };
    Failure::from(error).during(&format!("{} {what}", Id::of(object)))
}
