//! Deletes an object, or makes it leave its set without deleting it.

use std::rc::Rc;

use cluster::ApiError;
use cluster::object::Live;

use super::recorder::EntryHandle;
use super::sender::Sender;
use super::{Effect, endpoints};
use crate::engine::failure::Failure;
use crate::engine::plan::removal::deletion_checks::Permit;
use crate::engine::plan::set::apply_set::ApplySet;

pub async fn delete(sender: &Sender<'_>, entry: EntryHandle<'_>, permit: &Permit) -> Result<(), Failure> {
    let step = entry.step();
    let endpoints = endpoints::declared_endpoints_of(sender, entry).await?;
    entry.about_to_write();
    let (id, collection) = (&step.target.id, step.target.collection()?);
    let answer =
        sender.retry.run(id, async || Ok(sender.delete(collection, &id.name, permit).await?)).await?;
    entry.settle(if answer.is_some() { Effect::Deleted } else { Effect::Unchanged }, answer.as_deref());
    endpoints::restore_endpoints(sender, entry, endpoints).await
}

pub async fn leave_set(
    sender: &Sender<'_>,
    set: Option<&ApplySet>,
    entry: EntryHandle<'_>,
    released: &Live,
) -> Result<(), Failure> {
    let step = entry.step();
    let (target, Some(live)) = (&step.target, step.live()) else { return Ok(()) };
    entry.about_to_write();
    let after = match sender.patch(target, &target.manager, live, released).await {
        Err(failure) if failure.is_api(ApiError::may_be_stored) => {
            let has_left = |now: &Rc<Live>| set.is_some_and(|set| set.label_on(&now.object).is_none());
            let now = sender.cluster().fetch_quickly(target.collection()?, &target.id.name).await;
            now.flatten().filter(has_left).ok_or(failure)?
        }
        patched => patched?,
    };
    entry.settle(Effect::LeftSet, Some(&after));
    Ok(())
}
