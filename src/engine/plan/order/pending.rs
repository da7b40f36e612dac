//! Tells whether a dry run was refused for a real reason, or only because an earlier step has not been executed yet.

use std::collections::HashSet;
use std::rc::Rc;

use cluster::ApiError;
use cluster::object::{Object, Prerequisite};
use serde_json::Value;

use crate::engine::plan::{Change, Goal, Step};

/// Defers each refused step whose refusal an earlier change may resolve. It is planned again during execution.
pub fn excuse(steps: &mut [Step], is_check_mode: bool) {
    let mut earlier = PendingChanges::default();
    for step in steps {
        let object = step.target.object.clone();
        if let Change::Refused(failure) = &step.change {
            if failure.is_api(|error| earlier.may_explain(&object, error)) {
                step.change = Change::Deferred;
            } else if is_check_mode && failure.is_api(ApiError::lacks_namespace) {
                step.warnings.push("its namespace does not exist. An earlier task must create it".into());
                step.change = Change::Deferred;
            }
        }
        let before = step.live().map(|live| live.object.clone());
        // A CRD that changes only its labels or annotations keeps its schema.
        let keeps_schema = object.is_crd()
            && before
                .as_ref()
                .zip(step.prediction.object.as_ref())
                .is_some_and(|(a, b)| a["spec"] == b["spec"]);
        if writes(step) && !keeps_schema {
            step.prediction.is_guess |= earlier.changes_kind_of(&object);
            earlier.add(&object, before);
        }
    }
}

fn writes(step: &Step) -> bool {
    matches!(step.change, Change::Deferred | Change::Create(_) | Change::Update(_) | Change::Recreate(_))
        && step.target.goal == Goal::Present
}

/// The changes that earlier steps will make, and that a dry run therefore does not see.
#[derive(Default)]
pub struct PendingChanges {
    prerequisites: HashSet<Prerequisite>,
    kinds: HashSet<String>,
    /// The lower-case kind and the name of each changed object.
    names: Vec<(String, String)>,
    /// The changed Services, as they are before the change.
    services: Vec<Rc<Value>>,
    /// The namespaces whose Pod Security level may change.
    relabelled: HashSet<String>,
    /// The users and ServiceAccounts that a changed RBAC binding names.
    grantees: Vec<String>,
    /// Rights may go to users that we cannot name: an existing Role or ClusterRole changes, or a binding names a group.
    may_grant_to_unknown: bool,
}

impl PendingChanges {
    pub fn all_of(steps: &[Step]) -> Self {
        let mut all = Self::default();
        for step in steps.iter().filter(|step| writes(step)) {
            all.add(&step.target.object, step.live().map(|live| live.object.clone()));
        }
        all
    }

    /// Whether the changes may grant rights to the current user, whose name is not known without a refusal that quotes
    /// it. Only grants to a ServiceAccount that the task itself writes are ruled out.
    pub fn may_grant_rights_to_anyone(&self) -> bool {
        let is_made_here = |user: &String| {
            self.names
                .iter()
                .any(|(kind, name)| kind == "serviceaccount" && user.ends_with(&format!(":{name}")))
        };
        self.may_grant_to_unknown || !self.grantees.iter().all(is_made_here)
    }

    fn note_grants(&mut self, object: &Value, exists: bool) {
        self.may_grant_to_unknown |= exists && object.kind().ends_with("Role");
        for subject in object.items("/subjects") {
            let namespace = subject["namespace"].as_str().unwrap_or(object.namespace());
            match (subject.kind(), subject.text("/name")) {
                ("ServiceAccount", name) => {
                    self.grantees.push(format!("system:serviceaccount:{namespace}:{name}"))
                }
                ("User", name) => self.grantees.push(name.to_owned()),
                _ => self.may_grant_to_unknown = true,
            }
        }
    }

    fn add(&mut self, object: &Value, before: Option<Rc<Value>>) {
        if object.group() == "rbac.authorization.k8s.io" {
            self.note_grants(object, before.is_some());
        }
        let security = |namespace: &Value| {
            ["enforce", "enforce-version"]
                .map(|key| namespace.label(&format!("pod-security.kubernetes.io/{key}")).map(str::to_owned))
        };
        if object.is("", "Namespace") && before.as_deref().map(security) != Some(security(object)) {
            self.relabelled.insert(object.name().to_owned());
        }
        self.services.extend(before.filter(|before| before.is("", "Service")));
        self.prerequisites.extend(Prerequisite::provided_by(object));
        self.kinds.insert(object.kind().to_owned());
        self.names.push((object.kind().to_lowercase(), object.name().to_owned()));
    }

    fn changes_kind_of(&self, object: &Value) -> bool {
        let [_, kind] = Prerequisite::needed_by(object);
        self.prerequisites.contains(&kind)
    }

    pub fn may_explain(&self, object: &Value, error: &ApiError) -> bool {
        let [namespace, kind] =
            Prerequisite::needed_by(object).map(|needed| self.prerequisites.contains(&needed));
        let says = |words: &[&str]| words.iter().any(|words| error.message.contains(words));
        let changes = |kinds: &[&str]| kinds.iter().any(|kind| self.kinds.contains(*kind));
        let is_policy = says(&["admission webhook", "failed calling webhook", "ValidatingAdmissionPolicy"]);
        // Look for both the kind and the name, as in `serviceaccount "app" not found`. The name alone is not enough,
        // because objects of different kinds often share one.
        let names_a_change = || {
            let message = error.message.to_lowercase();
            let words: HashSet<&str> = message
                .split(|c: char| !c.is_alphanumeric() && !"-:".contains(c))
                .map(|word| word.trim_end_matches(':'))
                .collect();
            let is_named = |name: &str| words.contains(name) || name.contains('.') && message.contains(name);
            self.names.iter().any(|(kind, name)| {
                is_named(name) && (message.contains(kind) || is_policy && name != object.name())
            })
        };
        match error.code() {
            None | Some(401 | 409) => false,
            Some(404) if namespace => true,
            Some(403) if namespace && says(&["being terminated"]) => true,
            // The new schema may allow what the old one refuses.
            Some(400 | 404 | 422 | 500) if kind => true,
            _ if says(&["PodSecurity"]) => self.relabelled.contains(object.namespace()),
            _ if says(&["quota"]) => changes(&["ResourceQuota", "LimitRange"]),
            _ if says(&[
                "usage per",
                "limit to request ratio",
                "less than or equal to cpu",
                "less than or equal to memory",
            ]) =>
            {
                changes(&["LimitRange"])
            }
            _ if says(&["already allocated"]) => error
                .causes
                .iter()
                .all(|cause| self.services.iter().any(|service| is_held_by(service, &cause.complaint))),
            _ if says(&["supports resize"]) => changes(&["StorageClass"]),
            Some(403)
                if says(&[" cannot ", "not currently held"])
                    && (self.may_grant_to_unknown
                        || self.grantees.iter().any(|user| says(&[&format!("\"{user}\"")]))) =>
            {
                true
            }
            _ if is_policy
                && changes(&[
                    "ValidatingWebhookConfiguration",
                    "MutatingWebhookConfiguration",
                    "ValidatingAdmissionPolicy",
                    "ValidatingAdmissionPolicyBinding",
                ]) =>
            {
                true
            }
            Some(403 | 404) => !says(&[" cannot "]) && names_a_change(),
            _ => is_policy && names_a_change(),
        }
    }
}

/// Whether the server's complaint is about a cluster IP or node port that `service` holds.
pub fn is_held_by(service: &Value, complaint: &str) -> bool {
    let spec = &service["spec"];
    let ports =
        spec.items("/ports").iter().map(|port| &port["nodePort"]).chain([&spec["healthCheckNodePort"]]);
    let mut held = ports.chain(spec.items("/clusterIPs")).filter(|value| !value.is_null());
    complaint.contains("already allocated")
        && held.any(|value| complaint.contains(value.to_string().trim_matches('"')))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{refusal, yaml};

    #[test]
    fn a_refusal_is_excused_only_by_a_change_that_can_cure_it() {
        let pod = yaml("{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop}}");
        for (change, code, message, expected) in [
            ("Namespace shop", 404, "namespaces not found", true),
            ("Namespace other", 404, "namespaces not found", false),
            ("ServiceAccount app", 403, r#"serviceaccount "app" not found"#, true),
            ("ConfigMap app", 403, r#"serviceaccount "app" not found"#, false),
            ("ResourceQuota q", 403, "exceeded quota", true),
            ("ConfigMap q", 403, "exceeded quota", false),
            ("RoleBinding r", 403, r#"User "r" cannot patch resource"#, true),
            ("RoleBinding r", 403, r#"User "other" cannot patch resource"#, false),
            ("RoleBinding r", 422, "spec: is wrong", false),
            ("Namespace shop", 409, "conflict", false),
        ] {
            let (kind, name) = change.split_once(' ').unwrap();
            let mut earlier = PendingChanges::default();
            let api_version = if kind == "RoleBinding" { "rbac.authorization.k8s.io/v1" } else { "v1" };
            let rest = format!("metadata: {{name: {name}}}, subjects: [{{kind: User, name: {name}}}]");
            earlier.add(&yaml(&format!("{{apiVersion: {api_version}, kind: {kind}, {rest}}}")), None);
            assert_eq!(
                earlier.may_explain(&pod, &refusal(code, "", message)),
                expected,
                "{change}: {message}"
            );
        }
    }
}
