//! States a plan's changes for an approval. They are the same in check mode and in the real run.
//!
//! The server's dry runs are used only to find which fields change. Their values are not used, because they include
//! randomly assigned addresses and ports. For the same reason, generated values and a chart's random ones are left out.

use cluster::object::compare::{content, delta};
use cluster::object::conventions::{labels, masked_fields};
use cluster::object::input::normalize;
use cluster::object::ownership::fields::{self, spell, value_at};
use cluster::object::ownership::pattern::Pattern;
use cluster::object::ownership::walk::Place;
use cluster::object::{self, Id, Live, Object};
use serde_json::{Value, json};

use super::{Reporter, crd, masking};
use crate::engine::plan::{self, Change, Goal, Plan, Skip, Step};
use crate::engine::release::{Course, Release};
use crate::engine::review::{Intent, Sort};
use crate::engine::state::State;

impl Reporter<'_> {
    /// `patches` are the task's. They may set a field that the chart had made random.
    pub fn intents(&self, plan: &Plan, options: &plan::Options, patches: &Value) -> Vec<Intent> {
        let of_release =
            plan.release.as_ref().and_then(|planned| intent_of_release(&planned.release, patches));
        let set = plan.set.as_ref().map(|planned| &*planned.set.id);
        let removed = plan.set.as_ref().filter(|set| set.will_change && options.state == State::Absent);
        let of_history = removed.map(|planned| Intent {
            remarks: vec!["the record and the history of its set".into()],
            ..Intent::new(
                planned.set.parent_id(),
                Sort::Delete,
                Some("remove set".into()),
                "remove set".into(),
            )
        });
        let of_steps = plan.steps.iter().filter_map(|step| self.intent_of(step, set, options));
        of_steps.chain(of_release).chain(of_history).collect()
    }

    fn intent_of(&self, step: &Step, set: Option<&str>, options: &plan::Options) -> Option<Intent> {
        let target = &step.target;
        let is_due = !matches!(step.change, Change::Unchanged | Change::Adopt(_) | Change::Skip(_));
        let may_become_due = options.follows_other_tasks
            && target.event.is_none()
            && matches!(
                step.change,
                Change::Unchanged | Change::Adopt(_) | Change::Skip(Skip::NotApplicable)
            );
        if !is_due && !may_become_due {
            return None;
        }
        let live = step.live().filter(|live| !live.object.is_terminating() || target.goal != Goal::Present);
        let declared = without_random(&target.object, step);
        let lost = || live.map(|live| delta::substance(&live.object, &live.managers()));
        let after = step.prediction.object.as_deref();
        let removal = json!(["remove", options.deletion.delete_options]);
        let (sort, change, declarations) = match (&step.change, live) {
            _ if target.event.is_some() => {
                (Sort::Hook, json!([target.event?.to_string(), declared]), Vec::new())
            }
            (Change::Recreate(_), _) => {
                (Sort::Recreate, json!(["recreate", lost(), declared]), vec![json!(["recreate", declared])])
            }
            (Change::LeaveSet(released), Some(live)) => {
                // What an object loses when it moves depends on the application that takes it, which may come later.
                let changes =
                    (!options.is_claimed(live)).then(|| changes(step, live, &released.object, &Value::Null));
                (Sort::Release, json!(["release", changes]), vec![json!(["release"]), removal])
            }
            _ if target.goal != Goal::Present => (Sort::Delete, json!([removal, lost()]), vec![removal]),
            (_, None) => {
                (Sort::Create, json!(["create", set, declared]), vec![json!(["declare", set, declared])])
            }
            (_, Some(live)) => {
                let changes = changes(step, live, after.unwrap_or(&live.object), &step.declaration.object);
                (Sort::Change, json!(["change", changes]), vec![json!(["declare", set, declared])])
            }
        };

        let sort = if sort == Sort::Create && options.state == State::Patched { Sort::Change } else { sort };
        let mut id = target.id.clone();
        if target.random_fields.iter().any(|field| field == "metadata.name") {
            id.name = "(a random name)".into();
        }
        let sides = live
            .map(|live| &*live.object)
            .zip(after)
            .filter(|_| is_due && matches!(sort, Sort::Change | Sort::Recreate));
        let losses = sides
            .filter(|(before, _)| before.is_crd())
            .map(|(before, after)| crd::compare(before, after).losses);
        let mut remarks: Vec<String> =
            losses.iter().flatten().map(|loss| format!("removes {loss}")).collect();
        let is_lossy = !remarks.is_empty();
        let restarts =
            sides.is_some_and(|(before, after)| delta::restarts_pods(before, after, sort == Sort::Recreate));
        remarks.extend(restarts.then(|| "restarts Pods".to_owned()));
        remarks.extend(target.event.map(|event| format!("{event} hook")));
        let is_secret = self.hides_something(&target.object)
            || live.is_some_and(|live| self.hides_something(&live.object));
        // The uid of a Secret is one more thing that a reader of the plan would have to know to test a guess.
        let salt = live
            .filter(|live| live.object.is("", "Secret") && sort != Sort::Hook)
            .map(|live| live.object.uid());
        let change = is_due.then(|| json!([change, salt]));
        Some(Intent { id, sort, change, declarations, is_secret, remarks, is_lossy })
    }

    /// Whether a diff would hide a part of this object. Under `show_secrets` nobody has told us which parts are secret.
    pub fn hides_something(&self, object: &Value) -> bool {
        self.secrets.are_shown
            || !masked_fields::of(object).is_empty()
            || self.masked(None, Some(object), true)[1] != content::bare(object, false)
    }
}

/// The record of a release holds the chart and its values, and those decide what its random values are made from.
fn intent_of_release(release: &Release, patches: &Value) -> Option<Intent> {
    let (kind, namespace, name) = ("HelmRelease".into(), release.namespace.clone(), release.name.clone());
    let id = Id { group: "helm.sh".into(), kind, namespace, name };
    let inputs = release.note().map(|note| json!([note.chart, note.values, note.lookups, patches]));
    let (sort, change) = match release.course {
        _ if !release.changes() => return None,
        Course::Remove => (Sort::Delete, json!("uninstall")),
        _ if release.heads.is_empty() => (Sort::Create, json!(["deploy", inputs])),
        _ => (Sort::Change, json!(["deploy", inputs, release.is_taken_over])),
    };
    let remarks = release
        .record
        .iter()
        .map(|record| record.chart())
        .map(|chart| format!("chart {} {}", chart.name, chart.version));
    let (change, remarks) = (Some(change), remarks.collect());
    Some(Intent { id, sort, change, declarations: Vec::new(), is_secret: true, remarks, is_lossy: false })
}

/// Only a kind without that subresource keeps the status of its document.
fn declares_status(step: &Step) -> bool {
    step.target.object.get("status").is_some_and(|status| !normalize::is_empty(status))
}

fn without_random(object: &Value, step: &Step) -> Value {
    let mut object = content::bare(object, declares_status(step));
    masking::hide_our_own([&mut object]);
    for pattern in step.target.random_fields.iter().filter_map(|field| Pattern::parse(field).ok()) {
        for path in pattern.find(Place::top(&object, &[])) {
            fields::set_at(&mut object, &path, "random".into());
        }
    }
    // This annotation has a random salt. The config that it stands for has an intent of its own.
    let place = ["spec", "template", "metadata", "annotations", labels::CONFIG_DIGEST];
    if value_at(&object, &fields::path(&place)).is_some() {
        object::set(&mut object, &place, "digest");
    }
    object
}

/// Lists each changed field with its old and its declared value. Fields that only the server adds are left out.
fn changes(step: &Step, live: &Live, after: &Value, declared: &Value) -> Vec<Value> {
    let [before, after] = [&*live.object, after].map(|side| content::bare(side, declares_status(step)));
    let declared = without_random(declared, step);
    let paths = delta::changed_paths(&before, &after).into_iter();
    let ours = paths.filter(|path| value_at(&declared, path).is_some() || value_at(&before, path).is_some());
    ours.map(|path| json!([spell(&path), value_at(&before, &path), value_at(&declared, &path)])).collect()
}
