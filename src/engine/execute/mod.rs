//! Executes a [`Plan`], and returns a [`Journal`] of what happened. This is the only stage that writes to the cluster.
//!
//! `rollout` orders the whole task, `turn` executes one step, `changes` makes one attempt at it, and `sender` sends the
//! requests. The `recorder` holds the journal in the meantime.

mod changes;
mod chart_record;
mod delete;
mod endpoints;
mod freshness;
mod hooks;
mod journal;
mod options;
mod recorder;
mod recreate;
mod rollback;
mod rollout;
mod runs;
mod schedule;
mod sender;
mod set_parent;
mod turn;
mod waits;
mod write;

use changes::Changes;
use chart_record::ChartRecord;
use cluster::Writer;
use freshness::Freshness;
pub use journal::{Effect, Journal, JournalEntry, Observer};
pub use options::{Options, WaitAt};
use recorder::Recorder;
use rollback::Rollback;
use rollout::Rollout;
use sender::Sender;
use set_parent::SetParent;
use tokio::sync::Semaphore;
use turn::Turns;
use waits::Waits;

use crate::engine::plan::{Plan, Replanner, TransientRetry};
use crate::engine::wait::Waiter;

pub async fn run(
    plan: Plan,
    replanner: &Replanner<'_>,
    writer: &Writer<'_>,
    retry: &TransientRetry<'_>,
    options: &Options,
    observer: &dyn Observer,
) -> Journal {
    let entries: Vec<JournalEntry> = plan.steps.into_iter().map(JournalEntry::new).collect();
    if plan.is_stopped {
        return Journal { entries, has_changed_set: false, failure: plan.failure };
    }
    let recorder = Recorder::new(entries, observer, options.continue_on_error);
    let progress = |id: &_, detail: &str, causes: &_| observer.waiting(id, detail, causes);
    let waiter = &Waiter::new(writer.cluster(), &options.waiting, &progress);
    let sender = &Sender { writer, retry, replanner, validation: options.writing.validation };
    let parent = plan.set.as_ref().map(|set| SetParent::new(set, sender, &recorder));
    let parent = parent.as_ref();
    let turns = Turns {
        cluster: writer.cluster(),
        options,
        replanner,
        freshness: Freshness::new(replanner),
        changes: Changes {
            sender,
            waiter,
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
        rollback: Rollback { sender, waiter, deletion: &options.deletion, parent },
        parent,
        release: plan.release.map(|release| ChartRecord::new(release, sender, &recorder)),
    };
    let ended = if options.is_removal { rollout.remove().await } else { rollout.apply().await };
    drop(rollout);
    recorder.into_journal(ended.err())
}
