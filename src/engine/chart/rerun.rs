//! Decides whether the latest record still stands for the task's inputs, and what a repair from it may touch.

use std::collections::BTreeMap;

use anyhow::Result;
use cluster::object::Object;
use serde_json::Value;

use super::course::{Outcome, Task};
use super::program::Refused;
use super::render::{Occasion, Rendered};
use super::view::View;
use super::{compare, crds};
use crate::engine::release::{self, Course, Note, Piece, Progress, Record, Records, Rendering, Status};

/// Returns `None` if the chart must be rendered as a new revision.
pub fn decide(task: &Task, view: &mut View, records: &Records) -> Result<Option<Outcome>> {
    let Some(mut record) = records.latest().cloned() else { return Ok(None) };
    let course = match record.head.status {
        Status::Deployed => Course::Rerun,
        status if (status.is_pending() || status == Status::Failed) && record.head.is_written_by_us() => {
            Course::Resume
        }
        _ => return Ok(None),
    };
    let fingerprint = task.files.fingerprint();
    if record
        .note
        .as_ref()
        .is_some_and(|note| note.chart.core != fingerprint.core || note.values != task.values_digest())
    {
        return Ok(None);
    }
    let mut pieces = record.rendered().pieces()?;
    let applied = if record.note.as_ref().is_some_and(|note| note.original.is_some()) {
        record.applied().pieces()?
    } else {
        pieces.clone()
    };
    let own: Vec<&Value> = applied.iter().map(|piece| &piece.object).collect();
    let may_keep_fields =
        course == Course::Rerun && task.files.may_follow_the_release(&task.values.to_string());
    let resources =
        applied.iter().filter(|piece| may_keep_fields && !piece.is_hook()).map(|piece| &piece.object);
    view.read_objects(resources, record.note.iter().flat_map(|note| note.lookups.keys().cloned()).collect())?;

    let crds = match &record.note {
        Some(note) if note.chart == fingerprint => Some(crds::pieces(&note.crds, task.files)?),
        _ => None,
    };
    let crds = match crds.zip(record.note.as_ref()) {
        Some((crds, note)) if sees_the_same(task, view, note, &own, &crds)? => crds,
        _ => {
            let Some(replayed) = replay(task, view, &record, &pieces, &own)? else { return Ok(None) };
            let mut note = record.note.take().unwrap_or_else(|| note_for_helms(&record, &own));
            task.note_inputs(&mut note, &replayed, &view.answers, &own)?;
            record.note = Some(note);
            replayed.crds
        }
    };
    if may_keep_fields && has_drifted(&applied, view) {
        spare_what_an_upgrade_keeps(task, view, &mut pieces, record.head.version + 1)?;
    }
    record.claim();
    Ok(Some((course, record, [crds, pieces].concat())))
}

/// Whether the cluster outside of the release shows the chart what it showed when the record was made.
fn sees_the_same(task: &Task, view: &View, note: &Note, own: &[&Value], crds: &[Piece]) -> Result<bool> {
    let outside = task.outside_view(&view.answers, own, crds)?;
    // An API that is down for a moment must not start an upgrade that removes what uses it.
    let has_same_apis = outside.is_degraded() || outside.capabilities() == note.capabilities;
    Ok(has_same_apis && note.lookups.iter().all(|(path, digest)| outside.digest_of(path) == *digest))
}

/// The revision that a record of Helm's own was rendered as. A rollback copies an earlier one.
fn rendered_as(record: &Record) -> (u64, bool) {
    let description = record.body.text("/info/description");
    let restored = description.strip_prefix("Rollback to ").and_then(|number| number.parse().ok());
    let revision = restored.unwrap_or(record.head.version);
    (revision, revision == 1 || description == "Install complete")
}

fn note_for_helms(record: &Record, objects: &[&Value]) -> Note {
    let applied = release::digest(objects.iter().copied());
    Note { rendered_as: rendered_as(record), applied, progress: Progress::PostHooksDone, ..Note::new() }
}

/// Renders the chart as the record was rendered. Returns that if it gives the same, apart from random values.
fn replay(
    task: &Task,
    view: &mut View,
    record: &Record,
    stored: &[Piece],
    own: &[&Value],
) -> Result<Option<Rendered>> {
    let (revision, is_install) =
        record.note.as_ref().map_or_else(|| rendered_as(record), |note| note.rendered_as);
    let occasion =
        Occasion { revision, is_install, hidden: if is_install { own } else { &[] }, supposed: &[] };
    // If it cannot be rendered so, the rendering of the upgrade says why.
    let Some(replayed) = render_if_possible(task, view, occasion)? else { return Ok(None) };
    if !has_same_inputs(&replayed.release, record) {
        return Ok(None);
    }
    let unaltered = record
        .note
        .as_ref()
        .and_then(|note| note.before_migration.as_ref())
        .map(Rendering::pieces)
        .transpose()?;
    let stored = unaltered.as_deref().unwrap_or(stored);
    // A random field would hide what an edited file has changed in it.
    let has_random = replayed.pieces.iter().any(|piece| !piece.random_fields.is_empty());
    let may_hide_an_edit = has_random && has_other_files(&replayed.release, record);
    Ok((compare::is_same_apart_from_random(&replayed.pieces, stored) && !may_hide_an_edit)
        .then_some(replayed))
}

/// Compares the files that templates can read, apart from documentation. A large record has none to compare.
fn has_other_files(release: &Value, record: &Record) -> bool {
    fn files(release: &Value) -> BTreeMap<&str, &str> {
        let all = release.items("/chart/files").iter().map(|file| (file.text("/name"), file.text("/data")));
        all.filter(|(name, _)| !name.ends_with(".md") && !name.starts_with('.')).collect()
    }
    !record.body.items("/chart/templates").is_empty() && files(release) != files(&record.body)
}

/// Compares what Helm's JSON shows of the chart and the values. Our note has shown that for the templates already.
fn has_same_inputs(release: &Value, record: &Record) -> bool {
    let templates = |release: &Value| {
        let mut all: Vec<_> = release
            .items("/chart/templates")
            .iter()
            .map(|file| (file.text("/name").to_owned(), file["data"].clone()))
            .collect();
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all
    };
    let is_same = |pointer| release.pointer(pointer) == record.body.pointer(pointer);
    ["/chart/metadata/name", "/chart/metadata/version", "/chart/metadata/appVersion"].into_iter().all(is_same)
        && (record.note.is_some() || is_same("/config") && templates(release) == templates(&record.body))
}

/// Whether applying the stored objects would create one, or take a field back.
fn has_drifted(applied: &[Piece], view: &View) -> bool {
    let mut resources = applied.iter().filter(|piece| !piece.is_hook() && !piece.object.name().is_empty());
    resources.any(|piece| match view.answers.live(&piece.object) {
        Some(live) => !compare::contested(&piece.object, live, &Value::Null).is_empty(),
        None => true,
    })
}

/// Renders an upgrade to see which of the live values it would keep, and which missing objects it would not make.
fn spare_what_an_upgrade_keeps(
    task: &Task,
    view: &mut View,
    pieces: &mut [Piece],
    revision: u64,
) -> Result<()> {
    let resources = || pieces.iter().filter(|piece| !piece.is_hook()).map(|piece| &piece.object);
    view.read_objects(resources(), Vec::new())?;
    // The repair brings missing objects back, and a chart may refuse to upgrade without its Secret.
    let missing: Vec<&Value> = resources().filter(|object| view.answers.live(object).is_none()).collect();
    let fresh =
        task.render(view, Occasion { revision, is_install: false, hidden: &[], supposed: &missing })?.pieces;
    // One whose name is random, or has the revision in it, is still a part of the chart.
    let is_among = |rendered: &[Piece], piece: &Piece| {
        rendered.iter().any(|other| other.file == piece.file && other.object.kind() == piece.object.kind())
    };
    for piece in pieces.iter_mut().filter(|piece| !piece.is_hook()) {
        let twin = compare::twin_in(&fresh, piece).map_or(&Value::Null, |twin| &twin.object);
        match view.answers.live(&piece.object) {
            Some(live) => piece.kept_fields = compare::contested(&piece.object, live, twin),
            None => piece.is_bygone = !is_among(&fresh, piece),
        }
    }
    // A chart may make an object only while `lookup` does not find it.
    if pieces.iter().any(|piece| piece.is_bygone)
        && let Some(without) = render_if_possible(task, view, Occasion { revision, ..Occasion::default() })?
    {
        pieces.iter_mut().for_each(|piece| piece.is_bygone &= !is_among(&without.pieces, piece));
    }
    Ok(())
}

/// `None` if the chart refuses to be rendered for this occasion. Any other failure says nothing about the chart.
fn render_if_possible(task: &Task, view: &mut View, occasion: Occasion) -> Result<Option<Rendered>> {
    match task.render(view, occasion) {
        Err(error) if error.is::<Refused>() => Ok(None),
        rendered => rendered.map(Some),
    }
}
