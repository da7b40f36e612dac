//! Builds `result`, `method` and `duration` in the form that kubernetes.core returns them.

use std::rc::Rc;

use serde_json::json;

use super::result::{CompatEntry, CompatObjects, CompatResult};
use super::{Outcome, Reporter};
use crate::engine::manifest::Part;

impl Reporter<'_> {
    /// Returns the keys that kubernetes.core would add to the result of a successful task, and the task's `msg`.
    pub(super) fn as_kubernetes_core_would(
        &self,
        outcomes: Vec<Outcome>,
        deletes_selection: bool,
    ) -> (CompatResult, Option<String>) {
        // The form of `result` must not depend on whether `create_namespace` had anything to do.
        let of_documents = outcomes.into_iter().filter(|outcome| outcome.target.part != Part::Namespace);
        let entries: Vec<CompatEntry> = of_documents.map(|outcome| self.compat_entry(outcome)).collect();
        if deletes_selection {
            let answers: Vec<CompatObjects> = entries.into_iter().map(|entry| entry.compat.result).collect();
            let result = if answers.is_empty() {
                CompatObjects::One(json!({}))
            } else {
                CompatObjects::Answers(answers)
            };
            return (CompatResult { result, method: Some("delete"), duration: None }, None);
        }
        match <[_; 1]>::try_from(entries) {
            Ok([only]) => (only.compat, only.msg),
            Err(results) => (
                CompatResult { result: CompatObjects::Several { results }, method: None, duration: None },
                None,
            ),
        }
    }

    fn compat_entry(&self, outcome: Outcome) -> CompatEntry {
        drop(outcome.before);
        let object =
            outcome.after.map_or_else(|| json!({}), |object| self.shown(Rc::unwrap_or_clone(object)));
        CompatEntry {
            changed: outcome.changed,
            compat: CompatResult {
                result: CompatObjects::One(object),
                method: outcome.method,
                duration: outcome.waited_seconds,
            },
            warnings: outcome.warnings.iter().map(|warning| self.secrets.scrub(warning)).collect(),
            msg: outcome
                .is_filtered_out
                .then(|| format!("{} is filtered by label_selectors.", outcome.target.id)),
        }
    }
}
