//! Finds out what each resource needs, without writing.

use std::rc::Rc;

use serde_json::Value;

use super::item::{Item, Presence, Verdict};
use super::rules::{content, dependence, ownership, unchanged};
use super::{READS_AT_ONCE, Rollout, each};
use crate::cluster::Lookup;
use crate::manifest::Object;
use crate::report::Action;
use crate::request::{Method, State};

impl Rollout<'_> {
    pub(super) async fn plan(&self, items: &mut [Item]) -> dependence::PendingChanges {
        each(items.iter_mut(), READS_AT_ONCE, async |item| self.assess(item).await).await;
        // A refusal may be due only to an earlier change that a dry run leaves undone.
        let mut earlier = dependence::PendingChanges::default();
        for item in items {
            if matches!(&item.verdict, Verdict::Refused(error) if earlier.may_explain(item.object(), error)) {
                item.verdict = Verdict::Open;
            }
            if self.check_mode && matches!(&item.verdict, Verdict::Refused(error) if error.lacks_namespace())
            {
                item.outcome.warn(["its namespace does not exist. An earlier task must create it".into()]);
                item.verdict = Verdict::Open;
            }
            let before = item.live().map(|live| live.object.clone());
            match &item.verdict {
                // A CRD that changes only its labels or annotations keeps its schema.
                Verdict::Changes(Some(predicted))
                    if item.object().is_crd()
                        && before
                            .as_ref()
                            .is_some_and(|crd| crd["spec"] == predicted.live.object["spec"]) => {}
                Verdict::Open | Verdict::Changes(_) => {
                    if self.check_mode && earlier.changes_kind_of(item.object()) {
                        item.outcome.validated = Some(false);
                    }
                    earlier.add(item.object(), before);
                }
                _ => {}
            }
        }
        earlier
    }

    pub(super) async fn assess(&self, item: &mut Item) {
        if item.is_settled() {
            return;
        }
        if item.resource.is_none() {
            return self.read_through_served_version(item).await;
        }
        if self.request.method == Method::Apply && stays_headless(item) {
            let warning =
                "it stays headless, though clusterIP has left the template. Delete it to change that";
            item.outcome.warn([warning.into()]);
        }
        item.verdict = match &item.presence {
            Presence::Absent if self.options.state == State::Patched => {
                item.outcome.warn(["it does not exist, and state: patched does not create it".into()]);
                Verdict::Settled
            }
            Presence::Hidden(error) if self.options.state == State::Patched => {
                Verdict::Refused(error.clone())
            }
            Presence::Absent | Presence::Hidden(_) if !self.check_mode && !self.options.preflight => {
                Verdict::Open
            }
            Presence::Present(live) if self.is_provably_unchanged(item, live) => Verdict::Unchanged,
            _ => self.ask_the_server(item).await,
        };
    }

    fn is_provably_unchanged(&self, item: &Item, live: &super::live::Live) -> bool {
        self.request.method == Method::Apply && {
            let managers = live.managers();
            unchanged::is_proven(item.object(), &live.object, &managers, &item.manager)
                && !(self.takes_over() && ownership::is_shared(&live.object, &managers, &item.manager, &[]))
        }
    }

    async fn ask_the_server(&self, item: &mut Item) -> Verdict {
        let (mut rereads, is_kept) = (0..3, self.check_mode || item.object().is_crd());
        loop {
            if let Some(outage) = self.outage.borrow().clone() {
                return Verdict::Refused(outage);
            }
            let predicted = match self.converge(item, true).await {
                Ok(predicted) => predicted,
                Err(error) => {
                    if error.is_outage() {
                        self.outage.replace(Some(error.clone()));
                    }
                    return Verdict::Refused(error);
                }
            };
            let Some(before) = item.live().cloned().filter(|_| predicted.action == Action::Configured) else {
                return Verdict::Changes(is_kept.then_some(predicted));
            };
            if content::is_same(&before.object, &predicted.live.object, item.object()) {
                item.outcome.warn(predicted.warnings);
                let (old, new) = (before.managers(), predicted.live.managers());
                let is_in_order = !predicted.was_applied
                    || ownership::applied_by(&old, &item.manager)
                        == ownership::applied_by(&new, &item.manager)
                        && !(self.takes_over()
                            && ownership::is_shared(&before.object, &old, &item.manager, &[]));
                return if is_in_order { Verdict::Unchanged } else { Verdict::Adopt };
            }
            // If someone wrote between our read and the dry run, the difference may be theirs.
            let has_moved = before.object.resource_version() != predicted.live.object.resource_version();
            let fresh = match item.collection() {
                Ok(collection) if has_moved && rereads.next().is_some() => {
                    self.fetch(collection, item.name()).await
                }
                _ => Ok(None),
            };
            match fresh {
                Ok(Some(fresh)) => item.presence = Presence::Present(Rc::new(fresh)),
                _ => return Verdict::Changes(is_kept.then_some(predicted)),
            }
        }
    }

    /// Check mode cannot wait for a new version of a kind, but an older one shows whether the object exists.
    async fn read_through_served_version(&self, item: &mut Item) {
        if self.check_mode
            && let Ok(Lookup::Found(resource)) =
                self.cluster.lookup_in_group(item.object().group(), item.object().kind()).await
            && let Ok(Some(live)) = self
                .fetch(
                    crate::cluster::Collection { resource: &resource, namespace: item.object().namespace() },
                    item.name(),
                )
                .await
        {
            item.presence = Presence::Present(Rc::new(live));
        }
    }

    /// For `preflight`: fails everything that was refused, and says whether anything has failed.
    pub(super) fn report_refusals(&self, items: &mut [Item]) -> bool {
        for item in items {
            if let Verdict::Refused(error) = &item.verdict {
                self.fail(&mut item.outcome, "was refused in the preflight", error.clone());
            }
        }
        self.has_failed.get()
    }
}

/// The server keeps a Service's `clusterIP` when an apply leaves it out.
fn stays_headless(item: &Item) -> bool {
    let is_set_by_another = |entry: &Value| {
        entry["manager"] != *item.manager && entry["fieldsV1"]["f:spec"]["f:clusterIP"].is_object()
    };
    item.object().is("", "Service")
        && item.object()["spec"]["clusterIP"].is_null()
        && item.live().is_some_and(|live| {
            live.object["spec"]["clusterIP"] == "None" && !live.managers().iter().any(is_set_by_another)
        })
}
