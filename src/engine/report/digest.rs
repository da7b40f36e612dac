//! Computes `plan.digest`. It is the same in check mode and in the real run, and uses only what a masked diff shows.
//!
//! The server's dry runs are used only to find which fields change. Their values are not used, because they include
//! randomly assigned addresses and ports.

use cluster::object;
use cluster::object::Object;
use cluster::object::compare::delta;
use cluster::object::conventions::labels;
use cluster::object::ownership::fields::{spell, value_at};
use serde_json::{Value, json};

use super::Reporter;
use crate::engine::plan::{Change, Goal, Plan, Step};

/// The changes of a plan, as text. It is empty if there is nothing to do.
pub struct Intent(String);

impl Intent {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn digest(&self, cluster: &str) -> String {
        let mut hash = openssl::sha::sha256(format!("{cluster}\n{}", self.0).as_bytes());
        // Make the first hex digit a letter, so that YAML never reads the digest as a number.
        hash[0] = hash[0] & 0x3f | 0xc0;
        hex::encode(&hash[..8])
    }
}

impl Reporter<'_> {
    pub fn intent(&self, plan: &Plan) -> Intent {
        let mut lines: Vec<String> = plan.steps.iter().filter_map(|step| self.intent_of(step)).collect();
        // Sort the lines, because the members of a set are found in no fixed order.
        lines.sort();
        let set = plan.set.as_ref().filter(|_| !lines.is_empty()).map(|plan| plan.set.id.clone());
        Intent(lines.into_iter().chain(set).collect::<Vec<_>>().join("\n"))
    }

    fn intent_of(&self, step: &Step) -> Option<String> {
        let target = &step.target;
        let live = step.live().filter(|live| !live.object.is_terminating() || target.goal != Goal::Present);
        let masked = |object: &Value| {
            let [_, masked] = self.for_digest(None, Some(object));
            masked
        };
        let lost = || live.map(|live| masked(&delta::substance(&live.object, &live.managers())));
        let mut intent = match (&step.change, live) {
            (Change::Unchanged | Change::Adopt(_) | Change::Skip(_), _) => return None,
            _ if target.event.is_some() => json!([target.event?.to_string(), masked(&target.object)]),
            (Change::Recreate(_), _) => json!(["recreate", lost(), masked(&target.object)]),
            (Change::LeaveSet(after), Some(live)) => {
                json!(["release", self.changes(&live.object, &after.object, &Value::Null)])
            }
            _ if target.goal != Goal::Present => json!(["delete", lost()]),
            (_, None) => json!(["create", masked(&target.object)]),
            (_, Some(live)) => {
                let after = step.prediction.object.as_ref().unwrap_or(&live.object);
                json!(["change", self.changes(&live.object, after, &step.declaration.object)])
            }
        };
        intent.sort_all_objects();
        Some(format!("{} {intent}", target.id))
    }

    /// Lists each changed field with its old and its declared value. Fields that only the server adds are left out.
    fn changes(&self, before: &Value, after: &Value, declared: &Value) -> Vec<Value> {
        let ([before, after], [_, declared]) =
            (self.for_digest(Some(before), Some(after)), self.for_digest(None, Some(declared)));
        let paths = delta::changed_paths(&before, &after).into_iter();
        let ours =
            paths.filter(|path| value_at(&declared, path).is_some() || value_at(&before, path).is_some());
        ours.map(|path| json!([spell(&path), value_at(&before, &path), value_at(&declared, &path)])).collect()
    }

    fn for_digest(&self, before: Option<&Value>, after: Option<&Value>) -> [Value; 2] {
        let mut sides = self.masked(before, after, true);
        // This annotation is derived from Secret values, so the digest may only depend on whether it changes.
        let path = ["spec", "template", "metadata", "annotations", labels::CONFIG_DIGEST];
        let [old, new] =
            sides.each_ref().map(|side| value_at(side, &object::ownership::fields::path(&path)).cloned());
        for (side, (value, mark)) in sides.iter_mut().zip([(&old, false), (&new, old != new)]) {
            value.iter().for_each(|_| object::set(side, &path, mark));
        }
        sides
    }
}
