//! Makes a write remove the defaults that the server derived from the old content, so that it derives them again.

use std::rc::Rc;

use cluster::object::compare::{content, derived};
use cluster::object::kinds::pods;
use cluster::object::ownership::{fields, simulate, takeover};
use cluster::object::{Live, Object};
use serde_json::Value;

use super::first_write::Owners;
use crate::engine::plan::Write;

/// Gives those fields to our field manager, whose apply then removes them.
pub fn claim(write: &Write, owners: &mut Owners<'_>) {
    let live = owners.live();
    // This spares the rerun of a workload the work below.
    let is_settled = || {
        let has_account = pods::spec_of(&live.object).zip(pods::spec_of(&write.body));
        has_account.is_some_and(|((_, live), (_, declared))| {
            live.get("serviceAccount") == declared.get("serviceAccount")
        }) && content::is_within(&write.body["spec"], &live.object["spec"])
    };
    if !derived::may_be_in(&live.object) || is_settled() {
        return;
    }
    let managers = live.managers();
    let after = simulate::apply(&write.body, &live.object, &managers, &write.manager);
    let stale = derived::stale(&write.body, &live.object, &after, &managers);
    if !stale.is_empty() {
        owners.change(takeover::claim(live, &write.manager, &stale));
    }
}

/// Sets those fields to null in a patch. A patch that is only a part of a manifest leaves them, as kubectl's does: it
/// cannot tell a default from what an earlier task has chosen.
pub fn unset(mut write: Write, live: &Live) -> Write {
    let is_whole =
        ["podSelector", "selector", "schedule"].iter().any(|key| write.body["spec"].get(key).is_some())
            || write.body.is("", "ReplicationController");
    if !is_whole || !derived::may_be_in(&live.object) {
        return write;
    }
    let managers = live.managers();
    let after = simulate::apply(&write.body, &live.object, &managers, "");
    for path in derived::stale(&write.body, &live.object, &after, &managers) {
        fields::set_at(Rc::make_mut(&mut write.body), &path, Value::Null);
    }
    write
}
