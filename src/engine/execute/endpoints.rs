//! Saves and restores hand-written Endpoints, which the server deletes along with their Service.

use std::rc::Rc;
use std::time::Duration;

use cluster::ResourceType;
use cluster::object::{Id, Live, Object};
use tokio::time::sleep;

use super::recorder::{EntryHandle, Recorder};
use super::sender::Sender;
use crate::engine::failure::Failure;
use crate::engine::plan::{Goal, Step};

/// How long to keep restoring the Endpoints. The endpoints controller deletes them once more when it sees that the
/// Service is gone, which takes a moment.
const CONTROLLER_LAG: Duration = Duration::from_millis(500);

/// Reads the Endpoints that would be deleted with a step's object, if that is a Service without a selector.
pub async fn endpoints_of(sender: &Sender<'_>, step: &Step) -> Result<Option<Step>, Failure> {
    let Some(service) = step.live().map(|live| &live.object) else { return Ok(None) };
    if !service.is("", "Service") || service["spec"]["selector"].is_object() {
        return Ok(None);
    }
    let resource = endpoints_type();
    match sender.cluster().fetch(resource.within(service.namespace()), service.name()).await {
        Ok(found) => {
            Ok(found.map(|live| Step::found(live, resource, Goal::Present, step.target.manager.clone())))
        }
        Err(error) => Err(Failure::from(error).during("its Endpoints would go with it, and cannot be saved")),
    }
}

/// Like `endpoints_of`, but only if the task still declares the Endpoints. It is used when a Service is pruned.
pub async fn declared_endpoints_of(
    sender: &Sender<'_>,
    service: EntryHandle<'_>,
) -> Result<Option<Step>, Failure> {
    let step = service.step();
    let id = Id { kind: "Endpoints".into(), ..step.target.id.clone() };
    let is_declared = step.target.id.kind == "Service" && !declaring(service.recorder, &id).is_empty();
    if is_declared { endpoints_of(sender, &step).await } else { Ok(None) }
}

fn declaring<'r>(recorder: &'r Recorder<'r>, id: &Id) -> Vec<EntryHandle<'r>> {
    recorder.resources(|step| step.target.goal == Goal::Present && step.target.id == *id)
}

/// Creates the `saved` Endpoints again. `service` is the journal entry of the step that deleted their Service.
pub async fn restore_endpoints(
    sender: &Sender<'_>,
    service: EntryHandle<'_>,
    saved: Option<Step>,
) -> Result<(), Failure> {
    let Some((target, live)) = saved.as_ref().and_then(|step| Some((&step.target, step.live()?))) else {
        return Ok(());
    };
    for pause in [Duration::ZERO, CONTROLLER_LAG] {
        sleep(pause).await;
        match sender.put_back(target, live, "").await {
            Err(failure) if !failure.is_api(|error| error.has_reason("AlreadyExists")) => {
                return Err(
                    failure.during(&format!("{} went with the old Service, and is missing now", target.id))
                );
            }
            _ => {}
        }
    }
    service.warn([format!("{} went with the old Service, and was made again", target.id)]);
    for entry in declaring(service.recorder, &target.id) {
        entry.report(|entry| entry.was_made_again = true);
    }
    Ok(())
}

/// For Endpoints from a backup, since the run that saved them may not have lived to make them again.
pub async fn restore_if_missing(
    sender: &Sender<'_>,
    service: EntryHandle<'_>,
    saved: Rc<Live>,
) -> Result<(), Failure> {
    let saved = Step::found(saved, endpoints_type(), Goal::Present, service.step().target.manager.clone());
    if sender.cluster().fetch(saved.target.collection()?, &saved.target.id.name).await?.is_some() {
        return Ok(());
    }
    restore_endpoints(sender, service, Some(saved)).await?;
    service.report(|entry| entry.was_made_again = true);
    Ok(())
}

fn endpoints_type() -> Rc<ResourceType> {
    Rc::new(ResourceType::known("v1", "Endpoints", "endpoints", true))
}
