//! Decides how long a workload must stay ready before the wait accepts it as ready.
//!
//! A container without a probe counts as ready from its start, so one that crashes at once is ready for a second
//! each time: https://kubernetes.io/docs/concepts/workloads/pods/pod-lifecycle/#types-of-probe

use std::time::Duration;

use cluster::object::Object;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodSpec};
use serde::Deserialize;
use serde_json::Value;

use super::problems::has_probe;

/// How long a new container must stay ready. The kubelet checks its containers once a second.
const AFTER_A_START: Duration = Duration::from_secs(3);
const AFTER_A_RESTART: Duration = Duration::from_secs(5);
/// A container that started less than this long ago counts as new. The value allows for clock skew.
const YOUNG: SignedDuration = SignedDuration::from_secs(10);

/// Whether this is a workload whose containers may be ready as soon as they start: it has no `minReadySeconds`, and at
/// least one container has no probe.
pub fn may_be_needed(object: &Value) -> bool {
    let is_workload =
        object.group() == "apps" || object.is("", "Pod") || object.is("", "ReplicationController");
    if !is_workload || object["spec"]["minReadySeconds"].as_i64().unwrap_or(0) != 0 {
        return false;
    }
    let pod = if object.is("", "Pod") { object } else { &object["spec"]["template"] };
    PodSpec::deserialize(&pod["spec"])
        .is_ok_and(|spec| spec.containers.iter().any(|it| !has_probe(&spec, &it.name)))
}

/// How much longer these Pods must stay ready, which is the longest time that any of their containers needs.
pub fn of(pods: &[Pod], now: Timestamp) -> Duration {
    let mut longest = Duration::ZERO;
    for pod in pods {
        let (Some(spec), Some(status)) = (&pod.spec, &pod.status) else { continue };
        let is_pod_running = status.phase.as_deref() == Some("Running");
        for container in status.container_statuses.iter().flatten() {
            if !has_probe(spec, &container.name) {
                longest = longest.max(of_container(container, is_pod_running, now));
            }
        }
    }
    longest
}

fn of_container(status: &ContainerStatus, is_pod_running: bool, now: Timestamp) -> Duration {
    let is_unproven = match status.state.as_ref().and_then(|state| state.running.as_ref()) {
        Some(running) => running.started_at.as_ref().is_some_and(|start| now.duration_since(start.0) < YOUNG),
        None => is_pod_running,
    };
    match status.restart_count {
        _ if !is_unproven => Duration::ZERO,
        0 => AFTER_A_START,
        _ => AFTER_A_RESTART,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::typed;

    #[test]
    fn only_a_young_container_without_a_probe_has_to_prove_itself() {
        let now = "2030-01-01T00:01:00Z".parse().unwrap();
        let (young, old) =
            ("running: {startedAt: '2030-01-01T00:00:59Z'}", "running: {startedAt: '2030-01-01T00:00:00Z'}");
        for (container, state, restarts, seconds) in [
            ("", young, 0, 3),
            ("", young, 1, 5),
            ("", "terminated: {exitCode: 1}", 0, 3),
            ("", old, 1, 0),
            ("readinessProbe: {}", young, 1, 0),
        ] {
            let pod = typed(&format!(
                "{{spec: {{containers: [{{name: app, {container}}}]}},
                  status: {{phase: Running, containerStatuses: [{{name: app, restartCount: {restarts}, state: {{{state}}}}}]}}}}"
            ));
            assert_eq!(of(&[pod], now).as_secs(), seconds, "{container} {state} {restarts}");
        }
    }
}
