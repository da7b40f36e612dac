//! The result's `diff`.

use std::collections::HashMap;
use std::time::Duration;

use cluster::object::compare::content;
use cluster::object::conventions::masked_fields::{self, MaskedField};
use cluster::object::{Id, Object};
use serde::Serialize;
use serde_json::Value;

use super::crd::CrdChange;
use super::{Action, Conclusion, Outcome, Reporter, by_line, causes, crd, hidden_fields, masking, values};

/// One entry of `diff`, in the form that Ansible prints.
#[derive(Serialize)]
pub struct Diff {
    before_header: String,
    after_header: String,
    before: String,
    after: String,
    /// Notes on the reasons for the change and on what the diff leaves out. Ansible prints them below the change.
    #[serde(skip_serializing_if = "String::is_empty")]
    prepared: String,
}

impl Diff {
    pub fn new(header: String, [before, after]: [String; 2]) -> Self {
        Self { before_header: header.clone(), after_header: header, before, after, prepared: String::new() }
    }

    pub fn title(&self) -> &str {
        &self.after_header
    }

    pub fn for_plan(&self) -> (String, String) {
        (self.title().to_owned(), self.unified())
    }

    pub fn unified(&self) -> String {
        let headers = (format!("before: {}", self.before_header), format!("after: {}", self.after_header));
        // If the timeout passes, the diff is longer than necessary but still correct.
        similar::TextDiff::configure()
            .timeout(Duration::from_millis(500))
            .diff_lines(&self.before, &self.after)
            .unified_diff()
            .header(&headers.0, &headers.1)
            .to_string()
            + &self.prepared
    }
}

/// A file with more documents than this gets one diff for each document, because the time that Ansible takes to compare
/// two texts grows with the square of their length.
const DOCUMENTS_IN_ONE_DIFF: usize = 100;
const FOLDED: &str = "folded: -v shows it";

/// The outcomes that have a diff: the changes that are confirmed and were not rolled back.
pub fn lasting(outcomes: &[Outcome]) -> Vec<&Outcome> {
    let lasts = |outcome: &&Outcome| {
        outcome.changed && outcome.rolled_back != Some(true) && outcome.action != Action::Unknown
    };
    outcomes.iter().filter(lasts).collect()
}

impl Reporter<'_> {
    fn diff(&self, outcome: &Outcome, successors: &HashMap<Id, &Id>) -> Diff {
        let (target, mut notes) = (&outcome.target, self.reasons(outcome));
        let predecessor = target.predecessor.as_deref().filter(|_| outcome.before.is_none());
        let mut sides = self.masked(
            outcome.before.as_deref().or(predecessor),
            outcome.remains(),
            !self.secrets.are_shown,
        );
        let successor = successors.get(&target.id).filter(|_| outcome.remains().is_none());
        if let (Some(successor), false) = (successor, self.options.is_verbose) {
            notes.push(format!("{} follows it, and is compared with it; {FOLDED}", successor.name));
            sides = Default::default();
        } else if target.object.is_crd() && !self.options.is_verbose {
            notes.push(fold_crd(&mut sides));
        }
        let id = target.id.to_string();
        let prepared =
            causes::printable(&String::from_iter(notes.iter().map(|note| format!("# {id}: {note}\n"))));
        let before_header = predecessor.map_or_else(|| id.clone(), |old| Id::of(old).to_string());
        Diff { prepared, before_header, ..Diff::new(id, sides.map(text)) }
    }

    pub(super) fn diffs(&self, changes: &[&Outcome], conclusion: &Conclusion) -> Vec<Diff> {
        let targets = changes.iter().map(|outcome| &outcome.target);
        let successors =
            targets.filter_map(|target| Some((Id::of(target.predecessor.as_ref()?), &target.id))).collect();
        let mut diffs: Vec<Diff> = changes.iter().map(|outcome| self.diff(outcome, &successors)).collect();
        if let (Some((path, old)), Some(new), true) =
            (&conclusion.dest, &conclusion.documents, conclusion.changed)
        {
            diffs.extend(self.diffs_of_file(path, old, new));
        }
        diffs
    }

    fn diffs_of_file(&self, path: &str, old: &[Value], new: &[Value]) -> Vec<Diff> {
        let [was, is] = [old, new]
            .map(|side| side.iter().map(|object| (Id::of(object), object)).collect::<HashMap<_, _>>());
        if old.len().max(new.len()) > DOCUMENTS_IN_ONE_DIFF {
            let gone = old.iter().filter(|object| !is.contains_key(&Id::of(object)));
            let entry = |id: Id| {
                let (before, after) = (was.get(&id).copied(), is.get(&id).copied());
                (before != after).then(|| Diff::new(format!("{path}: {id}"), self.sides(before, after)))
            };
            return new.iter().chain(gone).map(Id::of).filter_map(entry).collect();
        }
        let before = old.iter().map(|object| {
            let [text, _] = self.sides(Some(object), is.get(&Id::of(object)).copied());
            format!("---\n{text}")
        });
        let after = new.iter().map(|object| {
            let [_, text] = self.sides(was.get(&Id::of(object)).copied(), Some(object));
            format!("---\n{text}")
        });
        vec![Diff::new(path.into(), [before.collect(), after.collect()])]
    }

    pub(super) fn sides(&self, before: Option<&Value>, after: Option<&Value>) -> [String; 2] {
        self.masked(before, after, !self.secrets.are_shown).map(text)
    }

    /// Returns both sides of a change, masked for display. A side that does not exist is null.
    pub(super) fn masked(
        &self,
        before: Option<&Value>,
        after: Option<&Value>,
        hides_secrets: bool,
    ) -> [Value; 2] {
        let noted = before.map(masked_fields::of).unwrap_or_default();
        let sides =
            [before, after].map(|side| side.map(|object| content::bare(object, false)).unwrap_or_default());
        self.mask(sides, &noted, hides_secrets)
    }

    /// The diff of one edit. An object that goes has no `after`.
    pub fn diff_of(&self, before: &Value, after: Option<&Value>, keeps_status: bool) -> Diff {
        let sides = [Some(before), after]
            .map(|side| side.map(|object| content::bare(object, keeps_status)).unwrap_or_default());
        let masked = self.mask(sides, &masked_fields::of(before), !self.secrets.are_shown);
        Diff::new(Id::of(before).to_string(), masked.map(text))
    }

    fn mask(
        &self,
        [mut before, mut after]: [Value; 2],
        noted: &[MaskedField],
        hides_secrets: bool,
    ) -> [Value; 2] {
        masking::hide_our_own([&mut before, &mut after]);
        if hides_secrets {
            masking::mask_pair(&mut before, &mut after);
            values::mask_pair(self.secrets, noted, &mut before, &mut after);
        }
        [before, after].map(|mut side| {
            hidden_fields::hide(&mut side, &self.options.hidden_fields);
            side
        })
    }
}

fn text(mut side: Value) -> String {
    side.sort_all_objects();
    if side.is_null() { String::new() } else { by_line::write(side) }
}

/// Removes the schemas from both sides of a CRD's diff. Returns the note that is shown in their place.
fn fold_crd(sides: &mut [Value; 2]) -> String {
    let [before, after] = &*sides;
    let CrdChange { notes, losses } = crd::compare(before, after);
    if before.is_null() || after.is_null() {
        let what = if after.is_null() {
            "deleted, with all of its objects".into()
        } else {
            format!("new, with the {}", notes.concat())
        };
        *sides = Default::default();
        return format!("{what}; {FOLDED}");
    }
    sides.iter_mut().for_each(crd::drop_schemas);
    let losses = losses.iter().map(|loss| format!("REMOVES {loss}"));
    Vec::from_iter(notes.into_iter().chain(losses).chain([format!("the schema is {FOLDED}")])).join("\n#   ")
}
