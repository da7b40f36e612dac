//! A result's long lists, each as a line of its own, which the plugin can pass on without parsing it.

use std::mem::take;

use serde::Serialize;

use crate::report::{PeerEntry, PeerObjects, PeerResult, Resource, TaskResult};

/// plugins/plugin_utils/progress.py knows these lines by their first bytes.
#[derive(Serialize)]
#[serde(tag = "tell", content = "items", rename_all = "snake_case")]
pub enum LongList {
    Resources(Vec<Resource>),
    Results(Vec<PeerEntry>),
}

/// Leaves empty lists in their place.
pub fn take_from(result: &mut TaskResult) -> Vec<LongList> {
    let mut lists = vec![LongList::Resources(take(&mut result.resources))];
    if let Some(PeerResult { result: PeerObjects::Several { results }, .. }) = &mut result.peer {
        lists.push(LongList::Results(take(results)));
    }
    lists
}
