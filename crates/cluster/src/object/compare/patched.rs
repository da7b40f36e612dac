//! Proves, without the server, that a patch would change nothing. In any doubt, the server is asked.

use serde_json::{Map, Value, json};

use super::quantity;
use crate::object::{Object, identity};

pub fn changes_nothing(patch: &Value, live: &Value, is_strategic: bool) -> bool {
    // A CRD contains a schema whose keys can be anything, so what we know about built-in keys does not apply.
    let is_known = identity::is_built_in(live.group()) && !live.is_crd();
    Proof { kind: live.kind(), is_known, is_strategic }.holds(FieldPosition::default(), patch, live)
}

struct Proof<'a> {
    kind: &'a str,
    /// Whether we know how the server merges, defaults and normalizes this kind.
    is_known: bool,
    is_strategic: bool,
}

/// The last two keys on the way to a value.
#[derive(Clone, Copy, Default)]
struct FieldPosition<'a> {
    parent: &'a str,
    key: &'a str,
    /// Whether the value is inside a list or mapping that the patch replaces as a whole.
    is_replaced: bool,
}

impl Proof<'_> {
    fn holds(&self, target: FieldPosition, patch: &Value, live: &Value) -> bool {
        // A PodDisruptionBudget's selector is the only mapping that a strategic patch replaces instead of merging.
        let is_replaced =
            target.is_replaced || self.kind == "PodDisruptionBudget" && target.key == "selector";
        let target = FieldPosition { is_replaced, ..target };
        match (patch, live) {
            (Value::Object(patch), Value::Object(live)) => self.mapping_holds(target, patch, live),
            (Value::Array(patch), Value::Array(live)) if self.is_known => {
                match self.merge_key(target).filter(|_| self.is_strategic && !target.is_replaced) {
                    Some(key) => self.merged_list_holds(target, key, patch, live),
                    None => {
                        let target = FieldPosition { is_replaced: true, ..target };
                        patch.len() == live.len()
                            && patch.iter().zip(live).all(|(patch, live)| self.holds(target, patch, live))
                    }
                }
            }
            _ if self.is_known && matches!(target.parent, "limits" | "requests" | "hard") => {
                patch == live || quantity::is_same(patch, live)
            }
            _ => patch == live,
        }
    }

    fn mapping_holds<'v>(
        &self,
        target: FieldPosition<'v>,
        patch: &'v Map<String, Value>,
        live: &'v Map<String, Value>,
    ) -> bool {
        let below = |key| FieldPosition { parent: target.key, key, ..target };
        let has_each = patch.iter().all(|(key, value)| match live.get(key) {
            Some(stored) => (self.is_known || !value.is_null()) && self.holds(below(key), value, stored),
            None => {
                !key.starts_with('$')
                    && (value.is_null() && !target.is_replaced || self.is_not_stored(below(key), value))
            }
        });
        let would_come_back =
            |(key, value): (&'v String, &Value)| patch.contains_key(key) || is_default(below(key), value);
        has_each && (!target.is_replaced || live.iter().all(would_come_back))
    }

    /// Whether merging a list by `key` changes nothing. The patch's items must already be in the live order, because a
    /// patch also reorders them.
    fn merged_list_holds(&self, target: FieldPosition, key: &str, patch: &[Value], live: &[Value]) -> bool {
        let is_repeated = |item: &Value| live.iter().filter(|other| other[key] == item[key]).count() > 1;
        let mut rest = live.iter();
        patch.iter().all(|item| {
            let twin = rest.find(|twin| twin[key] == item[key]).filter(|_| !item[key].is_null());
            twin.is_some_and(|twin| !is_repeated(item) && self.holds(target, item, twin))
        }) || patch == live
    }

    fn merge_key(&self, FieldPosition { parent, key, .. }: FieldPosition) -> Option<&'static str> {
        Some(match (parent, key) {
            ("spec", "containers" | "initContainers" | "volumes" | "imagePullSecrets") => "name",
            ("spec", "ports") if self.kind == "Service" => "port",
            ("containers" | "initContainers", "env") => "name",
            ("containers" | "initContainers", "ports") => "containerPort",
            ("containers" | "initContainers", "volumeMounts") => "mountPath",
            ("metadata", "ownerReferences") => "uid",
            ("", "webhooks") => "name",
            _ => return None,
        })
    }

    /// Whether the server omits this empty value when it stores the object. Only real keys are listed, so that a
    /// misspelt one still reaches the server and fails.
    fn is_not_stored(&self, FieldPosition { parent, key, .. }: FieldPosition, value: &Value) -> bool {
        let is_one_of = |keys: &str| self.is_known && keys.split(' ').any(|known| known == key);
        match (parent, value) {
            ("metadata", Value::Object(map)) => map.is_empty() && is_one_of("labels annotations"),
            ("", Value::Object(map)) => {
                map.is_empty() && matches!(self.kind, "ConfigMap" | "Secret") && key == "data"
            }
            ("spec", Value::Object(map)) => map.is_empty() && key == "nodeSelector" && self.has_pods(),
            ("spec", Value::Array(items)) => {
                items.is_empty()
                    && self.has_pods()
                    && is_one_of("initContainers volumes imagePullSecrets tolerations")
            }
            ("containers" | "initContainers", Value::Array(items)) => {
                items.is_empty() && is_one_of("args command env envFrom ports volumeMounts")
            }
            ("env", _) => *value == "" && is_one_of("value"),
            ("subjects", _) => *value == "" && is_one_of("apiGroup namespace"),
            ("volumeMounts", _) => *value == false && is_one_of("readOnly"),
            _ => false,
        }
    }

    fn has_pods(&self) -> bool {
        matches!(self.kind, "Pod" | "Deployment" | "StatefulSet" | "DaemonSet" | "Job" | "CronJob")
    }
}

/// Whether this is a default that the server fills in inside a list that even a strategic patch replaces.
fn is_default(FieldPosition { parent, key, .. }: FieldPosition, value: &Value) -> bool {
    match (parent, key) {
        ("ports", "protocol") => value == "TCP",
        ("subjects", "apiGroup") => value == "rbac.authorization.k8s.io",
        ("rules", "scope") => value == "*",
        ("fieldRef" | "volumeClaimTemplates", "apiVersion") => value == "v1",
        ("volumeClaimTemplates", "kind") => value == "PersistentVolumeClaim",
        ("volumeClaimTemplates", "status") => *value == json!({"phase": "Pending"}),
        ("spec", "volumeMode") => value == "Filesystem",
        ("metadata", "creationTimestamp") => value.is_null(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn only_what_surely_changes_nothing_is_proven() {
        let pod = |containers: &str| format!("spec: {{containers: [{containers}]}}");
        let two = pod("{name: a, image: i, resources: {limits: {cpu: 500m}}}, {name: b}");
        let (core, custom) = ("apiVersion: v1, kind: Pod", "apiVersion: example.com/v1, kind: Pod");
        for (kind, patch, live, strategic, merge) in [
            (core, "data: {a: x}", "data: {a: x, b: x}", true, true),
            (core, "data: {a: x}", "data: {a: z}", false, false),
            (core, "data: {a: null}", "data: {b: x}", true, true),
            (core, "data: {a: null}", "data: {a: x}", false, false),
            (core, "data: {a: ''}", "data: {b: x}", false, false),
            (core, "data: {$patch: replace}", "data: {b: x}", false, false),
            (core, "metadata: {labels: {}}", "metadata: {}", true, true),
            (core, "metadata: {lables: {}}", "metadata: {}", false, false),
            (core, &pod("{name: a, resources: {limits: {cpu: 0.5}}, env: []}"), &two, true, false),
            (core, &pod("{name: b}, {name: a}"), &two, false, false),
            (core, &pod("{name: c}"), &two, false, false),
            (core, &pod("{name: a, args: [x]}"), &pod("{name: a, args: [x, z]}"), false, false),
            (core, "l: [{a: 1}]", "l: [{a: 1, b: 2}]", false, false),
            (core, "ports: [{port: 1}]", "ports: [{port: 1, protocol: TCP}]", true, true),
            (core, "ports: [{port: 1}]", "ports: [{port: 1, protocol: UDP}]", false, false),
            (custom, &pod("{name: a}"), &two, false, false),
            (custom, &two, &two, true, true),
            (custom, "spec: {a: null}", "spec: {a: null}", false, false),
            (custom, "limits: {cpu: 0.5}", "limits: {cpu: 500m}", false, false),
        ] {
            let [declared, stored] = [patch, live].map(|fields| yaml(&format!("{{{kind}, {fields}}}")));
            let proven = [true, false].map(|is_strategic| changes_nothing(&declared, &stored, is_strategic));
            assert_eq!(proven, [strategic, merge], "{patch} on {live}");
        }
    }
}
