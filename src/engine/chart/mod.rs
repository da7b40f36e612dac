//! Renders a Helm chart to documents. The real `helm` does the rendering, but never talks to the cluster itself.
//!
//! Instead, helm reads a [`View`] of the cluster from the API stub. So it needs no credentials, cannot write, and sees
//! the same data whether the cluster is reached from the controller or from the task's host.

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

/// The most rounds of rendering for one chart. Each `lookup` that depends on the answer to an earlier
/// one takes another round.
const MOST_ROUNDS: usize = 12;

/// Renders the chart without a cluster, for `state: rendered`.
pub fn render_offline(rendering: &ChartRendering) -> Result<Vec<Piece>> {
    output::pieces(&rendering.run(Cluster::None)?)
}

/// Renders the chart as `helm install` or `helm upgrade` would.
///
/// If helm requests a path that is not in the view, it gets "not found". All such paths are then read from the cluster
/// in one batch. If "not found" was wrong for any of them, the output is discarded and the chart is rendered again.
pub fn render(rendering: &ChartRendering, view: &mut View, is_upgrade: bool) -> Result<Vec<Piece>> {
    let mut has_read_crds = false;
    for _ in 0..MOST_ROUNDS {
        let ([first, second], missed) = render_twice(rendering, view, is_upgrade)?;
        if view.read_missed(missed)? {
            continue;
        }
        // `helm install` applies `crds/` before it renders, so the chart must see the kinds of those CRDs.
        let coming = match &first {
            Ok(pieces) => output::crds(pieces),
            Err(_) if std::mem::replace(&mut has_read_crds, true) => Vec::new(),
            Err(_) => rendering.crds().unwrap_or_default(),
        };
        // Other unknown kinds are faked too. The plan checks later whether the cluster will serve them in time.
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

/// Renders the chart twice in parallel, so that random values show up as differences. Also returns the paths that helm
/// requested and the view does not have.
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

/// Marks the pieces that are not the same in every rendering. A chart may generate a password once and `lookup` it from
/// then on. So this simulates the next run, in which these objects exist, and checks what still differs then.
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
