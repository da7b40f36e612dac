//! From a Helm chart to documents. The real `helm` renders, and never talks to the cluster itself.
//!
//! It is shown a [`View`] of the cluster instead. So it needs no credentials, cannot write, and sees the same
//! whether the cluster is reached from the controller or from the task's host.

mod api_stub;
mod options;
mod output;
pub mod post_renderer;
mod program;
pub mod records;
mod unstable;
pub mod values;
mod view;

use std::collections::HashSet;

use anyhow::{Result, bail};
use base::shutdown::Scratch;
use cluster::object::Object;
use cluster::object::conventions::helm::Hook;
pub use options::Chart;
pub use output::Piece;
use program::Cluster;
pub use program::{ChartRendering, Helm};
pub use view::View;

use crate::engine::manifest::Unstable;

/// Each `lookup` that depends on an earlier one's answer takes another round.
const MOST_ROUNDS: usize = 12;

/// For `state: rendered`.
pub fn render_offline(rendering: &ChartRendering) -> Result<Vec<Piece>> {
    output::pieces(&rendering.run(Cluster::None)?)
}

/// Renders as an install or upgrade would.
///
/// Whatever helm asks for and the view lacks is answered with "not found", and then read in one batch. A rendering
/// counts only once all such answers have proved true.
pub fn render(rendering: &ChartRendering, view: &mut View, is_upgrade: bool) -> Result<Vec<Piece>> {
    let mut has_read_crds = false;
    for _ in 0..MOST_ROUNDS {
        let ([first, second], missed) = render_twice(rendering, view, is_upgrade)?;
        if view.read_missed(missed)? {
            continue;
        }
        // An install puts `crds/` in before it renders, so the chart must see those kinds.
        let coming = match &first {
            Ok(pieces) => output::crds(pieces),
            Err(_) if std::mem::replace(&mut has_read_crds, true) => Vec::new(),
            Err(_) => rendering.crds().unwrap_or_default(),
        };
        // Whether the cluster will serve an unknown kind in time is for the plan to find out.
        let unknown = first.as_ref().err().map(|error| output::unknown_kinds(&error.to_string()));
        if view.pretend(&coming, &unknown.unwrap_or_default()) {
            continue;
        }
        let mut pieces = first?;
        if !is_upgrade || second.is_ok_and(|second| unstable::differ(&pieces, &second).next().is_some()) {
            mark_unstable(&mut pieces, rendering, view)?;
        }
        return Ok(pieces);
    }
    bail!("its lookups do not settle in {MOST_ROUNDS} renderings. Does one look up a random name?")
}

type Pair = [Result<Vec<Piece>>; 2];

/// Side by side, so that random values show. Also returns the paths that the view lacks.
fn render_twice(rendering: &ChartRendering, view: &View, is_upgrade: bool) -> Result<(Pair, Vec<String>)> {
    let cache = Scratch::temporary()?;
    api_stub::serve(view.answers(), |url| {
        let run = || rendering.run(Cluster::At { url, cache: cache.path(), is_upgrade });
        let once = || output::pieces(&run()?);
        std::thread::scope(|scope| {
            let second = scope.spawn(run);
            let first = once();
            let second = second.join().unwrap_or_else(|_| bail!("helm could not be run"));
            [first, second.and_then(|text| output::pieces(&text))]
        })
    })
}

/// A chart may make a password once and look it up ever after. So what counts is whether the next run, which
/// meets these objects, would differ again.
fn mark_unstable(pieces: &mut [Piece], rendering: &ChartRendering, view: &mut View) -> Result<()> {
    view.suppose(pieces.iter().map(|piece| &piece.object).filter(|object| !object.name().is_empty()));
    if let ([Ok(first), Ok(second)], _) = render_twice(rendering, view, true)? {
        let later: HashSet<(&str, &str)> =
            first.iter().map(|piece| (&*piece.file, piece.object.kind())).collect();
        for piece in pieces.iter_mut().filter(|piece| Hook::of(&piece.object).is_none()) {
            if !later.contains(&(&piece.file, piece.object.kind())) {
                piece.unstable = Some(Unstable::InstallOnly);
            }
        }
        for (changing, how) in unstable::differ(&first, &second) {
            if let Some(piece) = pieces.iter_mut().find(|piece| piece.is_counterpart(changing, &how)) {
                piece.unstable = Some(how);
            }
        }
    }
    Ok(())
}
