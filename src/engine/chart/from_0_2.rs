//! Gives a release that version 0.2.0 has installed its first record. That version kept no rendering, so the record is made
//! from a new one, with the values that the live objects have wherever the chart would not give them again.

use anyhow::Result;
use cluster::object::Object;
use serde_json::Value;

use super::compare;
use super::course::{self, Outcome, Task};
use super::render::Occasion;
use super::view::View;
use crate::engine::release::{Course, Piece, Records, Rendering};

/// Returns `None` if nothing of the release is left, so that this is an install. `stage` is what 0.2.0 has noted.
pub fn decide(task: &Task, view: &mut View, stage: &str, is_removal: bool) -> Result<Option<Outcome>> {
    // Version 0.2.0 rendered every run as revision 1.
    let as_install = Occasion { revision: 1, is_install: true, ..Occasion::default() };
    let first = task.render(view, as_install)?;
    let own: Vec<&Value> = first.pieces.iter().map(|piece| &piece.object).collect();
    view.read_objects(own.iter().copied(), Vec::new())?;
    let exists = |view: &View, piece: &Piece| !piece.is_hook() && view.answers.live(&piece.object).is_some();
    if is_removal {
        let record = course::new_record(task, &first, &view.answers, as_install, 1, &Records::default())?;
        return Ok(Some((Course::Remove, record, first.pieces)));
    }
    if stage == "removing" || !first.pieces.iter().any(|piece| exists(view, piece)) {
        return Ok(None);
    }
    let installed = task.render(view, Occasion { hidden: &own, ..as_install })?.pieces;
    let occasion = Occasion { is_install: stage == "installing", ..as_install };
    let mut rendered = task.render(view, occasion)?;
    view.read_objects(rendered.pieces.iter().map(|piece| &piece.object), Vec::new())?;

    let (unaltered, unaltered_pieces) = (Rendering::of(&rendered.release), rendered.pieces.clone());

    // What only the install has made stays.
    let only_installed = installed
        .iter()
        .filter(|piece| exists(view, piece) && compare::twin_in(&rendered.pieces, piece).is_none());
    let only_installed: Vec<Piece> = only_installed.cloned().collect();
    if !only_installed.is_empty() {
        rendered.pieces.splice(..0, only_installed);
        Rendering::from_objects(rendered.pieces.iter().map(|piece| (&*piece.file, &piece.object)))
            .put_into(&mut rendered.release);
    }
    let mut kept: Vec<Vec<String>> =
        rendered.pieces.iter().map(|piece| piece.random_fields.clone()).collect();
    if !changes_config(&rendered.pieces, &installed, view) {
        for (piece, kept) in rendered.pieces.iter().zip(&mut kept) {
            kept.extend(as_the_install_left_them(piece, &installed, view));
        }
    }
    course::keep_live_values(&mut rendered, view, &kept)?;
    let mut record = course::new_record(task, &rendered, &view.answers, occasion, 1, &Records::default())?;
    if let Some(note) = &mut record.note
        && !compare::is_same_apart_from_random(&unaltered_pieces, &rendered.pieces)
    {
        note.before_migration = Some(unaltered);
    }
    Ok(Some((
        Course::Migrate { owes_hooks: stage != "installed" },
        record,
        [rendered.crds, rendered.pieces].concat(),
    )))
}

/// The fields that differ from the live object only because that is still as the install has rendered it. A checksum of a
/// password that the chart keeps by `lookup` is one.
fn as_the_install_left_them(piece: &Piece, installed: &[Piece], view: &View) -> Vec<String> {
    let Some((live, twin)) = view.answers.live(&piece.object).zip(compare::twin_in(installed, piece)) else {
        return Vec::new();
    };
    let mut fields = compare::contested(&piece.object, live, &twin.object);
    fields.extend(twin.random_fields.iter().filter(|_| !is_config(piece)).cloned());
    fields
}

fn is_config(piece: &Piece) -> bool {
    matches!(piece.object.kind(), "ConfigMap" | "Secret") && !piece.is_hook()
}

/// Whether the task has new values for a ConfigMap or Secret, in which case a checksum of them must change too.
fn changes_config(pieces: &[Piece], installed: &[Piece], view: &View) -> bool {
    pieces.iter().filter(|piece| is_config(piece)).any(|piece| {
        let Some(live) = view.answers.live(&piece.object) else { return false };
        let explained =
            [piece.random_fields.clone(), as_the_install_left_them(piece, installed, view)].concat();
        let differing = compare::contested(&piece.object, live, &Value::Null);
        differing.iter().any(|field| field.starts_with("data") && !explained.contains(field))
    })
}
