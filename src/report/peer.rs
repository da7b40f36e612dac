//! `result`, `method` and the like, in the shapes that kubernetes.core gives them.

use std::rc::Rc;

use serde_json::{Map, Value, json};

use super::{Outcome, Reporter};

impl Reporter<'_> {
    /// The keys that a successful task's result gains.
    pub(super) fn as_the_peer_would(
        &self,
        outcomes: Vec<Outcome>,
        deletes_selection: bool,
    ) -> Map<String, Value> {
        let entries: Vec<_> = outcomes.into_iter().map(|outcome| self.entry(outcome)).collect();
        if deletes_selection {
            let receipts: Vec<Value> =
                entries.into_iter().filter_map(|mut entry| entry.remove("result")).collect();
            let result = if receipts.is_empty() { json!({}) } else { receipts.into() };
            return Map::from_iter([("result".into(), result), ("method".into(), "delete".into())]);
        }
        match <[_; 1]>::try_from(entries) {
            // The task has these two already, and they cover more.
            Ok([only]) => only.into_iter().filter(|(key, _)| key != "changed" && key != "warnings").collect(),
            Err(entries) => {
                let results = Map::from_iter([("results".into(), entries.into())]);
                Map::from_iter([("result".into(), results.into())])
            }
        }
    }

    fn entry(&self, outcome: Outcome) -> Map<String, Value> {
        drop(outcome.before);
        let object = outcome.after.or(outcome.receipt);
        let object = object.map_or_else(|| json!({}), |object| self.shown(Rc::unwrap_or_clone(object)));
        let mut entry =
            Map::from_iter([("changed".into(), outcome.changed.into()), ("result".into(), object)]);
        if !outcome.warnings.is_empty() {
            let warnings = outcome.warnings.iter().map(|warning| self.secrets.scrub(warning));
            entry.insert("warnings".into(), warnings.collect());
        }
        if outcome.is_filtered_out {
            entry.insert("msg".into(), format!("{} is filtered by label_selectors.", outcome.id).into());
        }
        entry.extend(outcome.method.map(|method| ("method".into(), method.into())));
        entry.extend(outcome.waited_seconds.map(|seconds| ("duration".into(), seconds.into())));
        entry
    }
}
