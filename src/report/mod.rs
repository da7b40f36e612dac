//! The only way out. Progress, results and diffs are all built here, and masked here.

mod hidden_fields;
mod notice;
mod outcome;
mod peer;
mod secrets;

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

pub use notice::{Diff, Notice};
pub use outcome::{Action, Outcome};
pub use secrets::Secrets;

use crate::cluster::ApiError;
use crate::manifest::{self, Object, identity::Id, normalize, yaml};
use crate::render::Rendering;
use crate::request::Request;

/// How many failures `msg` spells out. `resources` has them all.
const FAILURES_IN_MESSAGE: usize = 20;

/// Everything that a task has to report.
#[derive(Default)]
pub struct Conclusion {
    pub outcomes: Vec<Outcome>,
    /// A failure that belongs to no single resource.
    pub error: Option<String>,
    /// The server's answer behind `error`, if there was one.
    pub refusal: Option<ApiError>,
    /// The task deletes whatever has a kind and labels, for which kubernetes.core has a shape of its own.
    pub deletes_selection: bool,
    /// Set for a write outside the resources: to `dest`, or to an ApplySet's parent.
    pub changed: bool,
    pub templates: Vec<Rendering>,
    pub images: BTreeSet<String>,
    pub warnings: Vec<String>,
    /// For `state: rendered`.
    pub documents: Option<Vec<Value>>,
    /// The file that was written, with the documents that it held.
    pub dest: Option<(String, Vec<Value>)>,
}

pub struct Reporter<'a> {
    pub secrets: Secrets,
    hidden_fields: Vec<String>,
    wants_diff: bool,
    sink: &'a dyn Fn(Notice),
}

impl<'a> Reporter<'a> {
    /// There is no request where the options themselves are wrong.
    pub fn new(request: Option<&Request>, sink: &'a dyn Fn(Notice)) -> Self {
        Self {
            secrets: Secrets::new(request.is_some_and(|request| request.options.show_secrets)),
            hidden_fields: request.map(|request| request.options.hidden_fields.clone()).unwrap_or_default(),
            wants_diff: request.is_some_and(|request| request.circumstances.diff),
            sink,
        }
    }

    /// Records where a resource stands, without a line.
    pub fn record(&self, index: usize, outcome: &Outcome) {
        (self.sink)(Notice::Resource { index, resource: self.resource(outcome) });
    }

    /// Records where a resource stands, and names it in a line.
    pub fn announce(&self, index: usize, outcome: &Outcome) {
        self.record(index, outcome);
        let cause = outcome.failure.as_ref().map(|(_, error)| error.message.as_str());
        let guess = (outcome.validated == Some(false)).then_some("(not validated)");
        self.line(outcome.action.name(), &outcome.id, cause.or(guess).unwrap_or_default());
    }

    pub fn line(&self, topic: &'static str, id: &Id, detail: &str) {
        let text = format!("  {topic:<11} {id}  {}", self.secrets.scrub(detail));
        (self.sink)(Notice::Line { topic, text: text.trim_end().to_owned() });
    }

    fn resource(&self, outcome: &Outcome) -> Value {
        let Outcome { id, .. } = outcome;
        let mut entry = json!({
            "id": id.to_string(),
            "api_version": outcome.api_version,
            "kind": id.kind,
            "namespace": Some(&id.namespace).filter(|namespace| !namespace.is_empty()),
            "name": Some(&id.name).filter(|name| !name.is_empty()),
            "action": outcome.action.name(),
            "changed": outcome.changed,
            "source": outcome.source,
        });
        if let Some((_, error)) = &outcome.failure {
            let mut fields: Vec<&String> =
                error.causes.iter().map(|(field, _)| field).filter(|field| !field.is_empty()).collect();
            fields.dedup();
            // A value can spill only into the fields of its own Secret.
            let shown = |field: &String| {
                if id.kind == "Secret" && !field.contains('.') {
                    self.secrets.scrub(field)
                } else {
                    field.clone()
                }
            };
            let fields: Vec<String> = fields.into_iter().map(shown).collect();
            let (reason, message) = (&error.reason, self.secrets.scrub(&error.message));
            entry["error"] =
                json!({"code": error.code, "reason": reason, "message": message, "fields": fields});
        }
        for (key, flag) in
            [("ready", outcome.ready), ("validated", outcome.validated), ("rolled_back", outcome.rolled_back)]
        {
            flag.inspect(|flag| entry[key] = json!(flag));
        }
        if !outcome.warnings.is_empty() {
            entry["warnings"] = outcome.warnings.iter().map(|warning| self.secrets.scrub(warning)).collect();
        }
        entry
    }

    /// An object as a result shows it.
    fn shown(&self, mut object: Value) -> Value {
        self.secrets.hide(&mut object);
        hidden_fields::hide(&mut object, &self.hidden_fields);
        object
    }

    /// Both sides of a change as YAML. A side that does not exist is empty.
    fn sides(&self, before: Option<&Value>, after: Option<&Value>) -> [String; 2] {
        let [mut before, mut after] = [before, after].map(|side| side.cloned().unwrap_or_default());
        self.secrets.mask_pair(&mut before, &mut after);
        [before, after].map(|mut side| {
            normalize::drop_bookkeeping(&mut side);
            manifest::remove(&mut side, "", "status");
            hidden_fields::hide(&mut side, &self.hidden_fields);
            side.sort_all_objects();
            if side.is_null() { String::new() } else { yaml::write(&side) }
        })
    }

    fn diffs(&self, conclusion: &Conclusion) -> Vec<Diff> {
        let diff = |header: String, [before, after]: [String; 2]| Diff {
            before_header: header.clone(),
            after_header: header,
            before,
            after,
        };
        let lasting =
            conclusion.outcomes.iter().filter(|outcome| outcome.changed && outcome.rolled_back != Some(true));
        let mut diffs: Vec<Diff> = (lasting.filter(|outcome| outcome.action != Action::Unknown))
            .map(|outcome| {
                diff(outcome.id.to_string(), self.sides(outcome.before.as_deref(), outcome.after.as_deref()))
            })
            .collect();
        if let (Some((path, old)), Some(new), true) =
            (&conclusion.dest, &conclusion.documents, conclusion.changed)
        {
            let twin = |object: &Value, others: &[Value]| {
                others
                    .iter()
                    .position(|other| other.name() == object.name() && Id::of(other) == Id::of(object))
            };
            let before = old.iter().map(|object| {
                self.sides(Some(object), twin(object, new).map(|index| &new[index]))[0].clone()
            });
            let after = new.iter().map(|object| {
                self.sides(twin(object, old).map(|index| &old[index]), Some(object))[1].clone()
            });
            diffs.push(diff(
                path.clone(),
                [
                    before.map(|text| format!("---\n{text}")).collect(),
                    after.map(|text| format!("---\n{text}")).collect(),
                ],
            ));
        }
        diffs
    }

    fn message(&self, conclusion: &Conclusion) -> Option<String> {
        let sentence = |text: &str| {
            format!("{text}{}", if text.ends_with(['.', '?']) || text.contains('\n') { "" } else { "." })
        };
        let describe = |outcome: &Outcome| {
            let (step, error) = outcome.failure.as_ref()?;
            let source = outcome.source.as_ref().map(|source| format!(" ({source})")).unwrap_or_default();
            Some(sentence(&format!("{}{source} {step}: {}", outcome.id, self.secrets.scrub(&error.message))))
        };
        let failures = conclusion.outcomes.iter().filter_map(describe).take(FAILURES_IN_MESSAGE);
        let mut parts: Vec<String> = failures.chain(conclusion.error.as_deref().map(sentence)).collect();
        if parts.is_empty() {
            return None;
        }
        let left = conclusion.outcomes.iter().filter(|outcome| outcome.rolled_back == Some(false));
        let left: Vec<String> = left.map(|outcome| outcome.id.to_string()).collect();
        parts.extend((!left.is_empty()).then(|| format!("Not rolled back: {}.", left.join(", "))));
        let counts = counts(&conclusion.outcomes)
            .filter(|(action, count)| *count > usize::from(*action == Action::Failed));
        let counts: Vec<String> =
            counts.map(|(action, count)| format!("{count} {}", action.name().replace('_', " "))).collect();
        parts.extend((!counts.is_empty()).then(|| format!("{}.", counts.join(", "))));
        Some(parts.join(" "))
    }

    /// The task's result.
    pub fn conclude(&self, conclusion: Conclusion) -> Value {
        let outcomes = &conclusion.outcomes;
        let named = |outcome: &Outcome| {
            outcome
                .warnings
                .iter()
                .map(|warning| format!("{}: {}", outcome.id, self.secrets.scrub(warning)))
                .collect::<Vec<_>>()
        };
        let changed = conclusion.changed || outcomes.iter().any(|outcome| outcome.changed);
        let warnings: Vec<_> =
            conclusion.warnings.iter().cloned().chain(outcomes.iter().flat_map(named)).collect();
        let mut result = json!({
            "changed": changed,
            "summary": Map::from_iter(counts(outcomes).map(|(action, count)| (action.name().into(), count.into()))),
            "templates": conclusion.templates,
            "images": conclusion.images,
            "warnings": warnings,
        });
        result["resources"] = outcomes.iter().map(|outcome| self.resource(outcome)).collect();
        let message = self.message(&conclusion);
        if self.wants_diff {
            let diffs = self.diffs(&conclusion);
            // Ansible prints no diff for a failed task.
            diffs
                .iter()
                .filter(|_| message.is_some())
                .for_each(|diff| (self.sink)(Notice::Line { topic: "diff", text: diff.unified() }));
            result["diff"] = json!(diffs);
        }
        if let Some(message) = message {
            (result["failed"], result["msg"]) = (true.into(), message.into());
            let first = outcomes.iter().find_map(|outcome| Some(&outcome.failure.as_ref()?.1));
            if let Some(error) = first.or(conclusion.refusal.as_ref()).filter(|error| error.code.is_some()) {
                (result["status"], result["reason"]) = (json!(error.code), json!(error.reason));
            }
        } else if let Some(documents) = conclusion.documents {
            result["documents"] = documents.into_iter().map(|document| self.shown(document)).collect();
            conclusion.dest.inspect(|(path, _)| result["dest"] = json!(path));
        } else {
            let shaped = self.as_the_peer_would(conclusion.outcomes, conclusion.deletes_selection);
            shaped.into_iter().for_each(|(key, value)| result[key] = value);
        }
        result
    }
}

fn counts(outcomes: &[Outcome]) -> impl Iterator<Item = (Action, usize)> {
    Action::ALL
        .into_iter()
        .map(|action| (action, outcomes.iter().filter(|outcome| outcome.action == action).count()))
}
