//! Judges the readiness of any custom resource, using status conventions that many operators share.
//!
//! Conditions, phases, flags and replica counts each give signs for or against readiness. One sign against is enough to
//! keep waiting.

use serde_json::Value;

use super::Readiness::{Assumed, Failed, Pending, Ready};
use super::condition_terms::Meaning;
use super::conditions::{describe, is_current, truth};
use super::{Readiness, UNSEEN, condition_terms};
use crate::object::Object;

/// The condition types that summarise the others. If one is present, other positive conditions need not be true.
const SUMMARIES: [&str; 2] = ["Ready", "Available"];
/// The conditions that count even beside a summary. They can be false while the object is still ready with its previous
/// spec.
const ALWAYS_COUNT: [&str; 6] = ["Synced", "Reconciled", "Healthy", "Accepted", "Programmed", "ResolvedRefs"];
const MAIN_STATES: [&str; 5] = ["phase", "state", "status", "health", "compliant"];

/// `Ok` is evidence of readiness. `Err` is evidence against it, with the reason.
type Sign = Result<(), String>;

/// Judges an object by its status. `conditions` are those from [`all_conditions`] that should not be ignored.
pub fn judge(object: &Value, conditions: &[&Value], reads_states: bool) -> Readiness {
    let is_final = |condition: &&&Value| {
        matches!(condition.text("/type"), "Stalled" | "Failed")
            && truth(condition) == Some(true)
            && is_current(object, condition)
    };
    if let Some(failure) = conditions.iter().find(is_final) {
        return Failed(describe(failure.text("/type"), Some(failure)));
    }
    let summary =
        SUMMARIES.into_iter().find(|name| conditions.iter().any(|condition| condition["type"] == *name));
    let mut signs: Vec<Sign> =
        conditions.iter().filter_map(|condition| of_condition(object, condition, summary)).collect();
    let status = &object["status"];
    if reads_states {
        let main = states(status, |key| MAIN_STATES.contains(&key));
        let has_verdict = summary.is_some() || !main.is_empty();
        signs.extend(main);
        if !has_verdict {
            signs.extend(states(status, is_named_like_a_state));
        }
    }
    if summary.is_none() {
        signs.extend(flags(status));
    }
    signs.extend(replicas(object, signs.is_empty()));
    match signs.iter().find_map(|sign| sign.as_ref().err()) {
        Some(why) => Pending(why.clone()),
        None if signs.is_empty() => Assumed,
        None => Ready,
    }
}

/// The object's own conditions, and those that it has for each gateway or router.
pub fn all_conditions(object: &Value) -> Vec<&Value> {
    let status = &object["status"];
    let mut holders = vec![status, &status["conditionedStatus"]];
    holders.extend(["/ancestors", "/ingress"].into_iter().flat_map(|list| status.items(list)));
    // A gateway that a route no longer names may leave outdated conditions behind.
    let is_fresh =
        |parent: &&Value| parent.items("/conditions").iter().all(|condition| is_current(object, condition));
    let has_fresh = status.items("/parents").iter().any(|parent| is_fresh(&parent));
    holders.extend(status.items("/parents").iter().filter(|parent| !has_fresh || is_fresh(parent)));
    holders.into_iter().flat_map(|holder| holder.items("/conditions")).collect()
}

fn of_condition(object: &Value, condition: &Value, summary: Option<&str>) -> Option<Sign> {
    let (name, is_true) = (condition.text("/type"), truth(condition));
    let reason = condition_terms::of_state(condition.text("/reason"));
    let counts = summary.is_none_or(|summary| summary == name) || ALWAYS_COUNT.contains(&name);
    let against = Some(Err(describe(name, Some(condition))));
    match condition_terms::of_condition(name) {
        Some(Meaning::Good) if counts && !is_current(object, condition) => Some(Err(UNSEEN.into())),
        Some(Meaning::Good) if counts && is_true == Some(true) => Some(Ok(())),
        Some(Meaning::Good) if counts => against,
        _ if !is_current(object, condition) => None,
        Some(Meaning::Bad) if is_true == Some(true) => against,
        // `Progressing` may stay true after success and turn false on failure, as it does in a Deployment.
        Some(Meaning::Busy) if name == "Progressing" && is_true.is_some() => {
            let is_done = condition.text("/reason").ends_with("Available") || reason == Some(Meaning::Good);
            against.filter(|_| if is_true == Some(true) { !is_done } else { reason == Some(Meaning::Bad) })
        }
        Some(Meaning::Busy) if is_true == Some(true) => against,
        None if counts && is_true == Some(false) && reason == Some(Meaning::Bad) => against,
        _ => None,
    }
}

fn is_named_like_a_state(key: &str) -> bool {
    let is_about_now = !["desired", "last", "previous", "target"].iter().any(|start| key.starts_with(start));
    is_about_now && ["State", "Status", "Phase", "Health", "Result"].iter().any(|end| key.ends_with(end))
}

/// The signs from the phase and state fields that `is_wanted` picks. A field may be a string, or a mapping that holds
/// one.
fn states(status: &Value, is_wanted: impl Fn(&str) -> bool) -> Vec<Sign> {
    let mut found = Vec::from_iter(
        status.as_str().filter(|_| is_wanted("status")).map(|text| ("status".to_owned(), text)),
    );
    for (key, value) in status.as_object().into_iter().flatten().filter(|(key, _)| is_wanted(key)) {
        found.extend(value.as_str().map(|text| (key.clone(), text)));
        found.extend(
            MAIN_STATES.iter().filter_map(|inner| Some((format!("{key}.{inner}"), value[inner].as_str()?))),
        );
    }
    let sign = |(key, text): (String, &str)| match condition_terms::of_state(text)? {
        Meaning::Good => Some(Ok(())),
        _ => Some(Err(describe_state(status, &key, text))),
    };
    found.into_iter().filter_map(sign).collect()
}

pub fn describe_state(status: &Value, key: &str, value: &str) -> String {
    match ["/message", "/reason", "/error"]
        .into_iter()
        .map(|field| status.text(field))
        .find(|why| !why.is_empty())
    {
        Some(why) => format!("{key} is {value} ({})", why.replace('\n', " ")),
        None => format!("{key} is {value}"),
    }
}

fn flags(status: &Value) -> Vec<Sign> {
    let flags =
        ["ready", "readyToUse", "healthy"].into_iter().filter_map(|key| Some((key, status[key].as_bool()?)));
    let errors =
        ["/error", "/error/message", "/errorMessage", "/errorDescription", "/errMsg", "/failureMessage"];
    let errors = errors.into_iter().map(|field| status.text(field)).filter(|text| !text.is_empty());
    let flags = flags.map(|(key, is_so)| if is_so { Ok(()) } else { Err(format!("{key} is false")) });
    errors.map(|text| Err(text.replace('\n', " "))).chain(flags).collect()
}

/// The sign from the replica counts. A count of zero is often omitted, but we read a missing count as zero only if
/// `is_all_there_is`, which means that the status gave no other sign.
fn replicas(object: &Value, is_all_there_is: bool) -> Option<Sign> {
    let status = &object["status"];
    let wanted =
        object["spec"]["replicas"].as_i64().filter(|_| is_all_there_is || status["replicas"].is_number())?;
    let count = |key: &str| status[key].as_i64();
    let ready = count("readyReplicas").or(count("availableReplicas"));
    let ready = ready.or((is_all_there_is && status["updatedReplicas"].is_number()).then_some(0))?;
    // The operator's own autoscaler may have chosen fewer replicas than the spec asks for.
    let wanted = if is_all_there_is { wanted } else { count("replicas")?.min(wanted) };
    Some(match count("updatedReplicas") {
        _ if ready < wanted => Err(format!("{ready}/{wanted} ready")),
        Some(updated) if updated < wanted && is_all_there_is => Err(format!("{updated}/{wanted} updated")),
        _ => Ok(()),
    })
}
