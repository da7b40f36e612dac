//! Warns of a Service that selects none of the task's workloads, although one of them nearly matches.

use cluster::object::{Id, Object};
use serde_json::Value;

/// Whether two values differ only by a typo, or one is a prefix of the other.
fn is_near(one: &str, other: &str) -> bool {
    let (one, other) = (one.to_lowercase(), other.to_lowercase());
    let slips = strsim::damerau_levenshtein(&one, &other);
    slips <= 1 + usize::from(one.len() > 5) && one.len() > 2
        || one.starts_with(&other)
        || other.starts_with(&one)
}

/// Whether a controller adds this label to Pods, so that their template need not have it.
fn is_a_controllers(key: &str) -> bool {
    ["statefulset.kubernetes.io/", "apps.kubernetes.io/", "batch.kubernetes.io/", "job-name"]
        .iter()
        .any(|start| key.starts_with(start))
        || key.ends_with("-hash")
}

/// Returns a warning if the Service's selector nearly matches a workload, and matches none. `workloads` holds each
/// workload's id and one of its Pods.
pub fn near_miss(service: &Value, workloads: &[(Id, &Value)]) -> Option<String> {
    let selector = service["spec"]["selector"].as_object().filter(|_| service.is("", "Service"))?;
    let mut near = None;
    for (id, pod) in workloads.iter().filter(|(id, _)| id.namespace == service.namespace()) {
        let labels = &pod["metadata"]["labels"];
        let unmatched: Vec<(&String, &Value)> = selector
            .iter()
            .filter(|(key, wanted)| labels[*key] != **wanted && !is_a_controllers(key))
            .collect();
        let [(key, wanted)] = unmatched[..] else {
            unmatched.first()?;
            continue;
        };
        let wanted = wanted.as_str().unwrap_or_default();
        let mut all =
            labels.as_object().into_iter().flatten().filter_map(|(key, value)| Some((key, value.as_str()?)));
        let twin = all.find(|(other, value)| match *other == key {
            true => is_near(value, wanted),
            false => *value == wanted && !selector.contains_key(*other),
        });
        if twin.is_some() || selector.len() > 1 {
            let found = twin.or(labels[key].as_str().map(|value| (key, value)));
            let has =
                found.map_or_else(|| format!("no label {key}"), |(key, value)| format!("{key}={value}"));
            near.get_or_insert(format!(
                "it selects none of the task's workloads. It asks for {key}={wanted}, and the Pods of {id} have {has}"
            ));
        }
    }
    near
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn only_a_near_miss_is_warned_of() {
        let pods = ["{app: web, tier: front}", "{app: webs}"]
            .map(|labels| yaml(&format!("{{metadata: {{labels: {labels}}}}}")));
        let workloads: Vec<(Id, &Value)> = pods.iter().map(|pod| (Id::of(pod), pod)).collect();
        for (selector, expected) in [
            ("{app: wbe}", Some("app=web")),
            ("{name: web}", Some("app=web")),
            ("{app: web, tier: back}", Some("tier=front")),
            ("{app: web, role: main}", Some("no label role")),
            ("{app: webs}", None),
            ("{app: web, statefulset.kubernetes.io/pod-name: web-0}", None),
            ("{app: database}", None),
            ("{}", None),
        ] {
            let service = yaml(&format!("{{apiVersion: v1, kind: Service, spec: {{selector: {selector}}}}}"));
            let warning = near_miss(&service, &workloads);
            assert_eq!(
                warning.as_deref().and_then(|text| text.split(" have ").nth(1)),
                expected,
                "{selector}"
            );
        }
    }
}
