//! Finds out from statuses and events what keeps a Pod from running or from being created.

use cluster::object::Object;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::ReplicaSetCondition;
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Event, Pod, PodSpec, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// The container exited with this code.
    Exit(i64),
    Image,
    /// A ConfigMap, Secret or key is missing.
    Config,
    /// The Pod cannot be created, for example because of a quota or Pod Security admission.
    Refused,
    Probe,
    /// A problem that may well go away, such as having no node or volume yet, or a warning from an operator.
    Other,
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub class: Class,
    pub pod: Option<String>,
    pub container: Option<String>,
    /// The `reason` that Kubernetes gives, such as `CrashLoopBackOff`.
    pub reason: String,
    pub message: String,
    /// The text to show instead of `message` if the container's output, which `message` may quote, cannot be masked.
    pub without_output: Option<String>,
    /// When the container that produced that output started.
    pub started: Option<Timestamp>,
    /// How many times the container has exited.
    pub exits: i64,
    /// Whether the container has restarted. If so, the log of its last exit is the `previous` log.
    pub is_running_again: bool,
    /// When the Pod was created or, if the problem is not about a Pod, when it was reported.
    pub since: Option<Timestamp>,
}

pub fn time_at(value: &Value, pointer: &str) -> Option<Timestamp> {
    value.text(pointer).parse().ok()
}

fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}

fn time(field: &Option<Time>) -> Option<Timestamp> {
    field.as_ref().map(|time| time.0)
}

fn last_time(event: &Event) -> Option<Timestamp> {
    let in_series = event.series.as_ref().and_then(|series| series.last_observed_time.as_ref());
    let first = event.event_time.as_ref();
    in_series.map(|time| time.0).or(time(&event.last_timestamp)).or(first.map(|time| time.0))
}

impl Problem {
    /// Creates a problem from the reason and message of a condition, a container state or an event.
    fn new(class: Class, reason: &Option<String>, message: &Option<String>) -> Self {
        Self {
            class,
            pod: None,
            container: None,
            reason: text(reason).into(),
            message: text(message).trim().replace('\n', " "),
            without_output: None,
            started: None,
            exits: 0,
            is_running_again: false,
            since: None,
        }
    }

    /// The key by which problems are grouped. It is the same for Pods with the same problem, and does not change while
    /// a Pod alternates between retrying and backing off.
    pub fn key(&self) -> (Class, Option<String>, String) {
        (
            self.class,
            self.container.clone(),
            if self.class == Class::Other { self.reason.clone() } else { String::new() },
        )
    }
}

/// The events about one object. An event without a uid counts for any object of that kind and name.
fn events_about<'e>(events: &'e [Event], kind: &str, name: &str, uid: &str) -> Vec<&'e Event> {
    let is_about_it = |event: &&Event| {
        let about = &event.involved_object;
        text(&about.kind) == kind && text(&about.name) == name && [uid, ""].contains(&text(&about.uid))
    };
    events.iter().filter(is_about_it).collect()
}

fn latest<'e>(events: &[&'e Event], is_wanted: impl Fn(&Event) -> bool) -> Option<&'e Event> {
    events.iter().copied().filter(|event| is_wanted(event)).max_by_key(|event| last_time(event))
}

/// Finds the problems of a Pod. `events` are the warning events in the Pod's namespace.
pub fn of_pod(pod: &Pod, events: &[Event]) -> Vec<Problem> {
    let (Some(spec), Some(status)) = (&pod.spec, &pod.status) else { return Vec::new() };
    if text(&status.phase) == "Succeeded" {
        return Vec::new();
    }
    let events = events_about(events, "Pod", text(&pod.metadata.name), text(&pod.metadata.uid));
    let containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    // The kubelet ends the sidecars with a signal once the main containers are done, so their exit codes mean nothing.
    let has_ended =
        |status: &ContainerStatus| status.state.as_ref().is_some_and(|state| state.terminated.is_some());
    let is_done = text(&spec.restart_policy) != "Always"
        && status
            .container_statuses
            .as_ref()
            .is_some_and(|main| !main.is_empty() && main.iter().all(has_ended));
    let containers = containers.filter(|status| !(is_done && is_sidecar(spec, &status.name)));
    let mut problems: Vec<Problem> =
        containers.filter_map(|status| of_container(spec, status, &events)).collect();
    if problems.is_empty() {
        problems.extend(of_whole_pod(spec, status, &events));
    }
    for problem in &mut problems {
        problem.pod.clone_from(&pod.metadata.name);
        problem.since = time(&pod.metadata.creation_timestamp);
    }
    problems
}

fn is_sidecar(spec: &PodSpec, name: &str) -> bool {
    spec.init_containers.iter().flatten().any(|it| it.name == name && text(&it.restart_policy) == "Always")
}

fn of_whole_pod(spec: &PodSpec, status: &PodStatus, events: &[&Event]) -> Option<Problem> {
    let condition = |name: &str, value: &str| {
        status
            .conditions
            .iter()
            .flatten()
            .find(|condition| condition.type_ == name && condition.status == value)
    };
    if let Some(unscheduled) = condition("PodScheduled", "False") {
        let mut problem = Problem::new(Class::Other, &unscheduled.reason, &unscheduled.message);
        if problem.message.contains("unbound") {
            let claims =
                spec.volumes.iter().flatten().filter_map(|volume| volume.persistent_volume_claim.as_ref());
            let names: Vec<&str> = claims.map(|claim| claim.claim_name.as_str()).collect();
            problem.message = format!("it waits for the claim {}: {}", names.join(", "), problem.message);
        }
        return Some(problem);
    }
    // Events remain after their problem is gone, so they count only until the Pod's sandbox and volumes are ready.
    let has_started = condition("PodReadyToStartContainers", "True").is_some();
    match text(&status.phase) {
        "Failed" if !text(&status.reason).is_empty() => {
            Some(Problem::new(Class::Other, &status.reason, &status.message))
        }
        "Pending" if !has_started => {
            let event = latest(events, |event| text(&event.reason) != "FailedScheduling")?;
            let is_missing =
                ["\" not found", "non-existent"].iter().any(|words| text(&event.message).contains(words));
            let class =
                if text(&event.reason) == "FailedMount" && is_missing { Class::Config } else { Class::Other };
            Some(Problem::new(class, &event.reason, &event.message))
        }
        _ => None,
    }
}

fn of_container(spec: &PodSpec, status: &ContainerStatus, events: &[&Event]) -> Option<Problem> {
    let state = status.state.clone().unwrap_or_default();
    let has_succeeded = state.terminated.as_ref().is_some_and(|end| end.exit_code == 0)
        && text(&spec.restart_policy) != "Always";
    if status.ready || has_succeeded {
        return None;
    }
    let place = format!("{{{}}}", status.name);
    let failed_probe = latest(events, |event| {
        text(&event.reason) == "Unhealthy" && text(&event.involved_object.field_path).ends_with(&place)
    });
    let last_end = status.last_state.as_ref().and_then(|last| last.terminated.as_ref());
    let waiting = state.waiting.unwrap_or_default();
    let while_waiting = |class| Problem::new(class, &waiting.reason, &waiting.message);
    let problem = match (text(&waiting.reason), state.terminated.as_ref().or(last_end), &state.running) {
        ("ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull", ..) => {
            let problem = while_waiting(Class::Image);
            Problem {
                message: format!("the image {} cannot be pulled: {}", status.image, problem.message),
                ..problem
            }
        }
        ("CreateContainerConfigError" | "CreateContainerError", ..) => while_waiting(Class::Config),
        (_, Some(end), _) => of_exit(status, end, failed_probe),
        ("", None, Some(running)) if has_probe(spec, &status.name) => {
            Problem { started: time(&running.started_at), ..of_probe(failed_probe) }
        }
        ("" | "ContainerCreating" | "PodInitializing", None, _) => return None,
        _ => while_waiting(Class::Other),
    };
    Some(Problem { container: Some(status.name.clone()), ..problem })
}

/// Whether a probe decides when the container is ready.
pub fn has_probe(spec: &PodSpec, name: &str) -> bool {
    let mut containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
    containers.any(|it| it.name == name && (it.readiness_probe.is_some() || it.startup_probe.is_some()))
}

fn of_probe(failure: Option<&Event>) -> Problem {
    let plain = Some("it runs, but its probe has not succeeded".to_owned());
    match failure {
        Some(event) => {
            Problem { without_output: plain, ..Problem::new(Class::Probe, &event.reason, &event.message) }
        }
        None => Problem::new(Class::Probe, &Some("NotReady".into()), &plain),
    }
}

fn of_exit(
    status: &ContainerStatus,
    end: &ContainerStateTerminated,
    failed_probe: Option<&Event>,
) -> Problem {
    let state = status.state.as_ref();
    let is_running_again = state.is_some_and(|state| state.running.is_some());
    let exits = i64::from(status.restart_count) + i64::from(!is_running_again);
    let times = if exits > 1 { format!(", {exits} times") } else { String::new() };
    let killer = failed_probe
        .map(|event| text(&event.message).trim())
        .filter(|message| !message.starts_with("Readiness"));
    let (reason, why) = match text(&end.reason) {
        "OOMKilled" => ("OOMKilled", ": it ran out of memory".to_owned()),
        // Only these termination messages are shown. Any other is the container's own output, and may hold anything.
        reason @ ("StartError" | "ContainerCannotRun") => (reason, format!(": {}", text(&end.message))),
        reason => {
            let backing_off = state.and_then(|state| state.waiting.as_ref()?.reason.as_deref());
            (backing_off.unwrap_or(reason), killer.map(|message| format!(". {message}")).unwrap_or_default())
        }
    };
    let plain = format!("ended with exit code {}{times}", end.exit_code);
    // A container that could not be started has no start time.
    let started = time(&end.started_at).filter(|time| *time > Timestamp::UNIX_EPOCH);
    Problem {
        reason: reason.into(),
        message: format!("{plain}{why}").replace('\n', " "),
        without_output: (reason != "OOMKilled").then_some(plain),
        started: started.or(time(&end.finished_at)),
        exits,
        is_running_again,
        ..Problem::new(Class::Exit(end.exit_code.into()), &None, &None)
    }
}

/// Finds a problem in an object's own conditions and warning events, such as Pods that it could not create. `pods` are
/// the Pods that it did create. Events before `since` are ignored, because the task may have just fixed their cause.
pub fn of_owner(owner: &Value, pods: &[Pod], events: &[Event], since: Option<Timestamp>) -> Option<Problem> {
    if matches!(owner.kind(), "ReplicaSet" | "ReplicationController") {
        let conditions = Vec::<ReplicaSetCondition>::deserialize(&owner["status"]["conditions"]).ok()?;
        let failure =
            conditions.iter().find(|it| text(&it.type_) == "ReplicaFailure" && text(&it.status) == "True")?;
        let problem = Problem::new(Class::Refused, &failure.reason, &failure.message);
        return Some(Problem { since: time(&failure.last_transition_time), ..problem });
    }
    let newest_pod = pods.iter().filter_map(|pod| time(&pod.metadata.creation_timestamp)).max();
    // An event saying that a Job has given up reports the failure itself, not its cause.
    let is_verdict = |event: &Event| {
        owner.kind() == "Job" && matches!(text(&event.reason), "BackoffLimitExceeded" | "DeadlineExceeded")
    };
    let is_news =
        |event: &Event| last_time(event) >= since && (newest_pod.is_none() || last_time(event) > newest_pod);
    let events = events_about(events, owner.kind(), owner.name(), owner.uid());
    let event = latest(&events, |event| !is_verdict(event) && is_news(event))?;
    let class = if text(&event.reason) == "FailedCreate" { Class::Refused } else { Class::Other };
    Some(Problem { since: last_time(event), ..Problem::new(class, &event.reason, &event.message) })
}

#[cfg(test)]
mod tests {
    use super::Class::*;
    use super::*;
    use crate::testing::{typed, yaml};

    fn event(kind: &str, text: &str, second: u8) -> Event {
        let (reason, message) = text.split_once(' ').unwrap();
        let about = format!("{{kind: {kind}, name: it, fieldPath: 'spec.containers{{app}}'}}");
        typed(&format!(
            "{{involvedObject: {about}, reason: {reason}, message: '{message}', lastTimestamp: '2026-01-01T00:00:0{second}Z'}}"
        ))
    }

    #[test]
    fn each_state_of_a_pod_has_its_reason() {
        let container =
            |rest: &str| format!("phase: Running, containerStatuses: [{{name: app, image: i, {rest}}}]");
        let crashed =
            "restartCount: 2, lastState: {terminated: {exitCode: 1, reason: Error, message: secret}}";
        let unscheduled =
            "conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: unbound}]";
        let mount = r#"FailedMount secret "s" not found"#;
        for (status, warning, expected) in [
            (container("ready: true, lastState: {terminated: {exitCode: 1}}"), "", None),
            (container("state: {waiting: {reason: ContainerCreating}}"), "", None),
            (
                container(&format!("state: {{waiting: {{reason: CrashLoopBackOff}}}}, {crashed}")),
                "",
                Some((Exit(1), "CrashLoopBackOff: ended with exit code 1, 3 times")),
            ),
            (
                container(&format!("state: {{running: {{}}}}, {crashed}")),
                "Unhealthy Liveness probe failed",
                Some((Exit(1), "Error: ended with exit code 1, 2 times. Liveness probe failed")),
            ),
            (
                container("state: {terminated: {exitCode: 137, reason: OOMKilled}}"),
                "",
                Some((Exit(137), "OOMKilled: ended with exit code 137: it ran out of memory")),
            ),
            (
                container("state: {waiting: {reason: ErrImagePull, message: denied}}"),
                "",
                Some((Image, "ErrImagePull: the image i cannot be pulled: denied")),
            ),
            (
                container("state: {waiting: {reason: CreateContainerConfigError, message: no key}}"),
                "",
                Some((Config, "CreateContainerConfigError: no key")),
            ),
            (
                container("state: {running: {}}"),
                "Unhealthy Readiness probe failed",
                Some((Probe, "Unhealthy: Readiness probe failed")),
            ),
            (
                container("state: {running: {}}"),
                "",
                Some((Probe, "NotReady: it runs, but its probe has not succeeded")),
            ),
            (unscheduled.into(), "", Some((Other, "Unschedulable: it waits for the claim data: unbound"))),
            ("phase: Pending".into(), mount, Some((Config, r#"FailedMount: secret "s" not found"#))),
            (
                "phase: Pending, conditions: [{type: PodReadyToStartContainers, status: 'True'}]".into(),
                mount,
                None,
            ),
            ("phase: Failed, reason: Evicted, message: full".into(), "", Some((Other, "Evicted: full"))),
        ] {
            let spec = "{restartPolicy: Always, containers: [{name: app, readinessProbe: {}}],
                volumes: [{persistentVolumeClaim: {claimName: data}}]}";
            let pod =
                typed(&format!("{{kind: Pod, metadata: {{name: it}}, spec: {spec}, status: {{{status}}}}}"));
            let events = Vec::from_iter((!warning.is_empty()).then(|| event("Pod", warning, 0)));
            let found =
                of_pod(&pod, &events).pop().map(|it| (it.class, format!("{}: {}", it.reason, it.message)));
            assert_eq!(found, expected.map(|(class, text)| (class, text.to_owned())), "{status}");
        }
    }

    #[test]
    fn a_jobs_verdict_is_no_cause() {
        let job = yaml("{kind: Job, metadata: {name: it}}");
        assert!(of_owner(&job, &[], &[event("Job", "BackoffLimitExceeded limit", 5)], None).is_none());
    }

    #[test]
    fn a_refusal_counts_until_a_pod_has_been_made() {
        let (job, events) =
            (yaml("{kind: Job, metadata: {name: it}}"), [event("Job", "FailedCreate exceeded quota", 5)]);
        let time = |second: u8| format!("2026-01-01T00:00:0{second}Z");
        for (pod_made, since, expected) in
            [(None, 0, true), (Some(4), 0, true), (Some(6), 0, false), (None, 6, false)]
        {
            let pod =
                pod_made.map(|second| typed(&format!("metadata: {{creationTimestamp: '{}'}}", time(second))));
            let found = of_owner(&job, &Vec::from_iter(pod), &events, time(since).parse().ok());
            assert_eq!(
                found.map(|problem| problem.class),
                expected.then_some(Refused),
                "{pod_made:?} {since}"
            );
        }
    }
}
