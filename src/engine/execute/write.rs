//! Creates or updates an object, on the condition that it is as it was observed.

use std::rc::Rc;

use cluster::object::compare::content;
use cluster::object::ownership::takeover::Takeover;
use cluster::object::ownership::{fields, managers, simulate, takeover};
use cluster::object::{Id, Live, Object};
use cluster::{Stored, Verb};
use serde_json::Value;

use super::Effect;
use super::recorder::EntryHandle;
use super::sender::{Sender, conditional};
use crate::engine::failure::Failure;
use crate::engine::plan::set::membership;
use crate::engine::plan::{Change, DryRunner, Step, Target, Write, WriteOptions};

pub async fn write(
    sender: &Sender<'_>,
    options: &WriteOptions,
    entry: EntryHandle<'_>,
    write: &Write,
    is_last: bool,
) -> Result<(), Failure> {
    let step = &*entry.step();
    entry.about_to_write();
    let base = match succeed_former_managers(options, step, write).filter(|_| !is_last).zip(step.live()) {
        Some((wanted, live)) => Some(sender.patch(&step.target, &write.manager, live, &wanted).await?),
        None => send_pre_apply_patch(sender, entry, step, write).await?,
    };
    let is_half_done = matches!(entry.get().effect, Effect::Updated(_));
    // The last attempt may drop the preconditions. Otherwise an object that changes all the time, or a server that does
    // not support preconditions, could never be written.
    let may_be_blind = !step.target.rules.forbid_blind_writes() && step.approved.is_none();
    let request = if is_last && write.verb != Verb::Replace && may_be_blind {
        write.clone()
    } else {
        let needs_same_version = write.needs_same_version && !is_half_done;
        conditional(&Write { needs_same_version, ..write.clone() }, base.as_deref())
    };
    let Stored { live: after, is_new, warnings } = sender.send(step, write, &request).await?;
    entry.warn(warnings);

    let before = step.live().filter(|_| !is_new);
    let is_adoption = matches!(step.change, Change::Adopt(_))
        && !before.is_some_and(|before| has_removed_a_field(before, &after, &write.manager));
    let effect = match before {
        _ if is_new => Effect::Created(after.clone()),
        Some(before) if is_adoption || content::is_same(&before.object, &after.object, &write.body) => {
            Effect::Unchanged
        }
        _ => Effect::Updated(after.clone()),
    };
    entry.settle(effect, Some(&after));
    if step.target.id.name.is_empty() {
        let target = Target {
            id: Id { name: after.object.name().into(), ..step.target.id.clone() },
            ..Target::clone(&step.target)
        };
        entry.replace_step(Step { target: Rc::new(target), ..step.clone() });
    }
    if let Some(before) = before.filter(|_| write.verb.is_apply()) {
        // What a pre-apply patch has handed to us, such as Helm's fields, is not taken from anybody.
        let met =
            base.as_ref().filter(|_| write.pre_apply_patch.is_some() && !is_half_done).unwrap_or(before);
        entry.warn(takeover::taken_back(met, &after, &write.manager, "took"));
        if options.takes_over_fields {
            take_over(sender, options, entry, write, before, after).await;
        }
    }
    Ok(())
}

/// The object as our first apply should meet it, if former managers must let go of fields beforehand. That is done
/// only for an apply that the server has accepted in a dry run.
fn succeed_former_managers(options: &WriteOptions, step: &Step, write: &Write) -> Option<Live> {
    let is_accepted = matches!(step.change, Change::Adopt(_)) || step.prediction.object.is_some();
    let is_plain_apply = write.verb.is_apply() && write.pre_apply_patch.is_none();
    let live = step.live().filter(|_| options.takes_over_fields && is_accepted && is_plain_apply)?;
    let managers =
        Takeover::new(&write.manager, &write.sibling_managers).before_first_apply(&write.body, live)?;
    let applied = simulate::apply(&write.body, &live.object, &managers, &write.manager);
    let is_fragment = membership::is_fragment(&applied, &managers, &write.manager);
    (!is_fragment).then(|| Live::with_managers(Value::clone(&live.object), &managers))
}

/// Sends the write's pre-apply patch, if it has one. Returns the object as the write will find it.
async fn send_pre_apply_patch(
    sender: &Sender<'_>,
    entry: EntryHandle<'_>,
    step: &Step,
    write: &Write,
) -> Result<Option<Rc<Live>>, Failure> {
    let Some((pre_apply_patch, before)) = write.pre_apply_patch.as_ref().zip(step.live()) else {
        return Ok(step.live().cloned());
    };
    let after = sender.send_patch(&step.target, &write.manager, &pre_apply_patch.patch).await?;
    if !content::is_same(&before.object, &after.object, &write.body) {
        entry.settle(Effect::Updated(after.clone()), Some(&after));
        entry.about_to_write();
    }
    Ok(Some(after))
}

/// After an apply, takes the declared fields away from earlier field managers, so that they are ours alone.
async fn take_over(
    sender: &Sender<'_>,
    options: &WriteOptions,
    entry: EntryHandle<'_>,
    write: &Write,
    before: &Live,
    after: Rc<Live>,
) {
    let target = &entry.step().target;
    let managers = after.managers();
    let takeover =
        Takeover::new(&write.manager, &write.sibling_managers).after_apply(&before.managers(), &managers);
    if !takeover.is_due(&after.object, &managers)
        || membership::is_fragment(&after.object, &managers, &write.manager)
    {
        return;
    }
    let defaults = DryRunner::new(sender.cluster(), options).with_defaults(target, write, &after).await;
    match sender
        .edit(target, &write.manager, after, |now| takeover.carried_out(now, defaults.as_deref()))
        .await
    {
        Ok(taken) => entry.update(|entry| entry.latest = Some(taken.object.clone())),
        Err(failure) => {
            let problem = "it still shares fields with an earlier manager, so removed ones may stay";
            entry.warn([format!("{problem}: {failure}")]);
        }
    }
}

/// Whether the write removed a field that `manager` had applied. Giving up a shared field removes it after all, if its
/// other owners have given it up since the plan was made.
fn has_removed_a_field(before: &Live, after: &Live, manager: &str) -> bool {
    let has = |live: &Live, path| fields::value_at(&live.object, path).is_some();
    let owned = managers::applied_by(&before.managers(), manager);
    owned.iter().any(|path| has(before, path) && !has(after, path))
}
