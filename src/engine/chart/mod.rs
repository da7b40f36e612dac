//! Turns a Helm chart into documents. The real `helm` does the rendering, but never talks to the cluster itself.
//!
//! Instead, helm reads a [`View`] of the cluster from the API stub. So it needs no credentials, cannot write, and sees
//! the same data whether the cluster is reached from the controller or from the task's host. `course` decides whether it
//! needs to render at all.

mod answers;
mod api_stub;
mod compare;
mod course;
mod crds;
mod fetch;
mod files;
mod from_0_2;
mod options;
pub mod post_renderer;
mod program;
mod render;
mod rerun;
pub mod values;
mod view;

use anyhow::Result;
use cluster::object::conventions::helm;
pub use course::{Decision, Task, decide, decide_removal};
pub use fetch::Fetcher;
pub use files::Files;
pub use options::{Chart, LikeHelm};
pub use program::{Helm, LazyHelm};
pub use view::View;

use crate::engine::release::{Piece, Rendering};

/// Renders the chart without a cluster, for `state: rendered`. Hooks that never run, such as tests, are left out.
pub fn render_offline(task: &Task, namespace: &str) -> Result<Vec<Piece>> {
    let output = task.renderer(namespace)?.invocation.print_offline()?;
    let (crd_files, rest) = crds::split_off(&output, task.files);
    let mut pieces = Rendering::printed(rest.to_owned()).pieces()?;
    pieces.retain(|piece| !helm::never_runs(&piece.object));
    Ok([crds::pieces(&crd_files, task.files)?, pieces].concat())
}
