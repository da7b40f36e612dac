//! Executes a [`Plan`], and returns a [`Journal`] of what happened. This is the only stage that writes to the cluster.
//!
//! `rollout` orders the whole task, `turn` executes one step, `changes` makes one attempt at it, and `sender` sends the
//! requests. The `recorder` holds the journal in the meantime.

mod backups;
mod changes;
mod chart_record;
mod delete;
mod endpoints;
mod freshness;
mod helm_storage;
mod hook_note;
mod hooks;
mod journal;
mod lock;
mod options;
mod queue;
mod recorder;
mod recreate;
mod rollback;
mod rollout;
mod runs;
mod schedule;
mod sender;
mod set_parent;
mod set_record;
mod store;
mod turn;
mod waits;
mod write;

use backups::Backups;
use changes::Changes;
use chart_record::ChartRecord;
use cluster::Writer;
use freshness::Freshness;
pub use helm_storage::overtaken;
use hook_note::HookNote;
pub use journal::{Effect, Journal, JournalEntry, Observer};
pub use options::{Options, WaitAt};
pub use queue::{Queue, Turn};
use recorder::Recorder;
use rollback::Rollback;
use rollout::Rollout;
use sender::Sender;
use set_parent::SetParent;
use set_record::SetRecord;
use store::Store;
use tokio::sync::Semaphore;
use turn::Turns;
use waits::Waits;

use crate::engine::plan::set::revision::{Need, RevisionPlan};
use crate::engine::plan::{Plan, Replanner, TransientRetry};
use crate::engine::wait::Waiter;

/// `revision` must be given if the plan has a set and is not stopped.
pub async fn run(
    plan: Plan,
    revision: Option<&RevisionPlan>,
    replanner: &Replanner<'_>,
    writer: &Writer<'_>,
    retry: &TransientRetry<'_>,
    options: &Options,
    observer: &dyn Observer,
) -> Journal {
    let entries: Vec<JournalEntry> = plan.steps.into_iter().map(JournalEntry::new).collect();
    if plan.is_stopped {
        return Journal { entries, failure: plan.failure, ..Journal::default() };
    }
    let recorder = Recorder::new(entries, observer, options.continue_on_error);
    let progress = |id: &_, detail: &str, causes: &_| observer.waiting(id, detail, causes);
    let waiter = &Waiter::new(writer.cluster(), &options.waiting, &progress);
    let sender = &Sender { writer, retry, replanner, validation: options.writing.validation };
    let parent = plan.set.as_ref().map(|set| SetParent::new(set, sender));
    let parent = parent.as_ref();
    let store = &Store::new(sender, parent);
    let backups = &Backups::new(store, &recorder);
    // What is planned again could need a write, and a run that has nothing to write may have no lock.
    let may_write = revision.is_none_or(|revision| revision.need == Need::Writes);
    let turns = Turns {
        cluster: writer.cluster(),
        options,
        replanner,
        freshness: Freshness::new(replanner, may_write),
        changes: Changes {
            sender,
            waiter,
            backups,
            options: &options.writing,
            set: plan.set.as_ref().map(|plan| &plan.set),
        },
        waits: Waits::new(waiter, options, &recorder),
        parent,
        slots: Semaphore::new(options.concurrency.min(Semaphore::MAX_PERMITS)),
    };
    let rollout = Rollout {
        options,
        recorder: &recorder,
        turns,
        rollback: Rollback { sender, waiter, deletion: &options.deletion, parent, backups },
        set: parent
            .zip(revision)
            .map(|(parent, revision)| SetRecord::new(parent, revision, options, sender, store, &recorder)),
        release: plan
            .release
            .map(|release| ChartRecord::new(release, options.history_limit, sender, &recorder)),
        hook_note: plan.owed_hooks.map(|owed| HookNote::new(owed, store, &recorder)),
        store,
    };
    let ended = rollout.run().await;
    drop(rollout);
    recorder.into_journal(ended.err())
}
