//! What API servers enforce, and no schema can say: the name of each kind, labels, and fields that refer to others.

use cluster::object::kinds::pods;
use cluster::object::{Object, identity};
use serde_json::{Value, json};

use super::formats::{self, Format};
use super::{Finding, Flaw, Version};

/// From this version on, a server validates the Pod template of a StatefulSet.
const VALIDATES_STATEFUL_PODS: Version = Version(34);
/// From this version on, it validates a StatefulSet's claim templates.
const VALIDATES_CLAIM_TEMPLATES: Version = Version(34);

fn invalid(field: impl Into<String>, problem: impl Into<String>) -> Finding {
    Finding::new(Flaw::Invalid, field, problem)
}

fn misfit(format: &Format, field: &str, value: &Value) -> Option<Finding> {
    (!(format.fits)(value.as_str()?)).then(|| invalid(field, format!("must be {}", format.rule)))
}

/// Whether the server would notice. It decodes the whole object, but does not validate all of it.
pub fn is_enforced(finding: &Finding, object: &Value, version: Version) -> bool {
    let is_in = |part: &str| finding.field.starts_with(part);
    let is_stateful = object.is("apps", "StatefulSet");
    let is_of_metric =
        object.kind() == "HorizontalPodAutoscaler" && finding.field.contains(".metric.selector.");
    let is_unvalidated = is_in("status")
        || is_of_metric
        || object.kind() == "Namespace" && finding.field == "metadata.labels.kubernetes.io/metadata.name"
        || is_stateful && replaced_volumes(object).any(|volume| is_in(&volume))
        || is_stateful && is_in("spec.template.spec") && version < VALIDATES_STATEFUL_PODS
        || is_stateful && is_in("spec.volumeClaimTemplates") && version < VALIDATES_CLAIM_TEMPLATES;
    matches!(finding.flaw, Flaw::UnknownField | Flaw::Malformed) || !is_unvalidated
}

/// The paths of a StatefulSet's volumes whose place a claim template of the same name takes.
fn replaced_volumes(set: &Value) -> impl Iterator<Item = String> {
    let has_claim =
        |name: &str| set.items("/spec/volumeClaimTemplates").iter().any(|claim| claim.name() == name);
    let volumes = set.items("/spec/template/spec/volumes").iter().enumerate();
    volumes
        .filter(move |(_, volume)| has_claim(volume.text("/name")))
        .map(|(index, _)| format!("spec.template.spec.volumes[{index}]"))
}

/// `None` for the kinds whose names may be nearly anything, such as those of RBAC.
fn format_of_name(object: &Value) -> Option<Format> {
    const WITH_SUBDOMAINS: &str = "ConfigMap CustomResourceDefinition DaemonSet Deployment Endpoints \
        HorizontalPodAutoscaler Ingress IngressClass Job Lease LimitRange MutatingWebhookConfiguration NetworkPolicy \
        PersistentVolume PersistentVolumeClaim Pod PriorityClass ReplicaSet ResourceQuota RuntimeClass Secret \
        ServiceAccount StorageClass ValidatingWebhookConfiguration";
    match object.kind() {
        _ if !identity::is_built_in(object.group()) => None,
        "Namespace" | "StatefulSet" => Some(formats::DNS_LABEL),
        "Service" => Some(formats::SERVICE_NAME),
        "Job" if object["spec"]["manualSelector"] != true => Some(formats::JOB_NAME),
        "CronJob" => Some(formats::CRON_JOB_NAME),
        kind => WITH_SUBDOMAINS.split(' ').any(|known| known == kind).then_some(formats::DNS_SUBDOMAIN),
    }
}

/// `is_from_crd` says that a CRD defines the kind. An aggregated API may have other rules for names.
pub fn of_metadata(object: &Value, is_from_crd: bool) -> Vec<Finding> {
    let metadata = &object["metadata"];
    let mut findings = labels("metadata.labels", &metadata["labels"]);
    if object.name().is_empty() {
        // A review is not stored, and the server names a LimitRange itself.
        let may_lack_one = object.kind().ends_with("Review") || object.is("", "LimitRange");
        let needs_one = object.text("/metadata/generateName").is_empty() && !may_lack_one;
        findings.extend(needs_one.then(|| invalid("metadata.name", "is missing")));
    } else if let Some(format) = format_of_name(object).or(is_from_crd.then_some(formats::DNS_SUBDOMAIN)) {
        findings.extend(misfit(&format, "metadata.name", &metadata["name"]));
    }
    if identity::is_built_in(object.group()) && !identity::is_cluster_scoped_kind(object.kind()) {
        findings.extend(misfit(&formats::DNS_LABEL, "metadata.namespace", &metadata["namespace"]));
    }
    for key in metadata["annotations"].as_object().into_iter().flat_map(|annotations| annotations.keys()) {
        findings.extend(bad_key("metadata.annotations", key, &key.to_lowercase()));
    }
    findings
}

fn bad_key(field: &str, key: &str, judged_as: &str) -> Option<Finding> {
    let Format { fits, rule, .. } = formats::LABEL_KEY;
    (!fits(judged_as))
        .then(|| invalid(format!("{field}.{key}"), format!("is not a valid key, which must be {rule}")))
}

fn labels(field: &str, labels: &Value) -> Vec<Finding> {
    let check = |(key, value): (&String, &Value)| {
        bad_key(field, key, key).or_else(|| misfit(&formats::LABEL_VALUE, &format!("{field}.{key}"), value))
    };
    labels.as_object().into_iter().flatten().filter_map(check).collect()
}

pub fn of_built_in(object: &Value) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some((keys, spec)) = pods::spec_of(object) {
        let template = &keys[..keys.len() - 1];
        if !template.is_empty() {
            let metadata = &template.iter().fold(object, |value, key| &value[key])["metadata"];
            findings.extend(labels(&format!("{}.metadata.labels", template.join(".")), &metadata["labels"]));
        }
        findings.extend(restart_policy(object, spec, &keys.join(".")));
        findings.extend(mounts(object, spec, &keys.join(".")));
    }
    match (object.group(), object.kind()) {
        ("apps", "Deployment" | "DaemonSet" | "ReplicaSet" | "StatefulSet") => {
            findings.extend(empty_selector(&object["spec"]).or_else(|| unmatched_selector(&object["spec"])))
        }
        ("batch", "Job") if object["spec"]["manualSelector"] == true => {
            findings.extend(unmatched_selector(&object["spec"]))
        }
        ("", "Service") => findings.extend(labels("spec.selector", &object["spec"]["selector"])),
        _ if object.is_crd() => findings.extend(of_crd(object)),
        _ => {}
    }
    findings
}

fn empty_selector(spec: &Value) -> Option<Finding> {
    let is_empty = |part: &Value| *part == json!({}) || *part == json!([]);
    let selects_all = spec["selector"].as_object()?.values().all(is_empty);
    selects_all.then(|| invalid("spec.selector", "must not be empty"))
}

fn unmatched_selector(spec: &Value) -> Option<Finding> {
    let (selector, labels) = (spec["selector"].as_object()?, &spec["template"]["metadata"]["labels"]);
    let mut pairs = selector.get("matchLabels").and_then(Value::as_object).into_iter().flatten();
    let expressions = spec.items("/selector/matchExpressions");
    let fails = |expression: &&Value| {
        let label = labels.get(expression.text("/key"));
        let is_listed = label.is_some_and(|label| expression.items("/values").contains(label));
        match expression.text("/operator") {
            "In" => !is_listed,
            "NotIn" => is_listed,
            "Exists" => label.is_none(),
            "DoesNotExist" => label.is_some(),
            _ => false,
        }
    };
    let unmatched = pairs.find(|(key, value)| labels[key] != **value).map(|(key, _)| key.as_str());
    let key = unmatched.or(expressions.iter().find(fails).map(|expression| expression.text("/key")))?;
    let field = unmatched
        .map_or("spec.selector.matchExpressions".into(), |key| format!("spec.selector.matchLabels.{key}"));
    Some(invalid(field, format!("does not match the Pod template. Make the label '{key}' the same in both")))
}

fn restart_policy(object: &Value, spec: &Value, path: &str) -> Option<Finding> {
    let (field, policy) =
        (format!("{path}.restartPolicy"), spec.as_object().map(|_| spec.text("/restartPolicy"))?);
    match (object.group(), policy) {
        ("batch", "" | "Always") => Some(invalid(field, "must be set to Never or OnFailure in a Job")),
        ("apps", "Never" | "OnFailure") => {
            Some(invalid(field, format!("must be Always in a {}", object.kind())))
        }
        _ => None,
    }
}

fn mounts(object: &Value, spec: &Value, path: &str) -> Vec<Finding> {
    let claims = object.items("/spec/volumeClaimTemplates").iter().map(Object::name);
    let volumes: Vec<&str> =
        spec.items("/volumes").iter().map(|volume| volume.text("/name")).chain(claims).collect();
    let mut findings = Vec::new();
    for list in ["initContainers", "containers"] {
        for (container, mounts) in spec[list].items("").iter().map(|it| it.items("/volumeMounts")).enumerate()
        {
            let names =
                mounts.iter().enumerate().filter_map(|(index, mount)| Some((index, mount["name"].as_str()?)));
            for (index, name) in names.filter(|(_, name)| !volumes.contains(name)) {
                let hint = base::suggest::did_you_mean(name, volumes.iter().copied());
                let problem = format!("names no volume of the Pod.{hint}");
                let field = format!("{path}.{list}[{container}].volumeMounts[{index}].name");
                findings.push(invalid(field, problem.trim_end_matches('.')));
            }
        }
    }
    findings
}

fn of_crd(crd: &Value) -> Vec<Finding> {
    let (plural, group, versions) =
        (crd.text("/spec/names/plural"), crd.text("/spec/group"), crd.items("/spec/versions"));
    let mut findings = Vec::new();
    if ![plural, group, crd.name()].contains(&"") && crd.name() != format!("{plural}.{group}") {
        findings.push(invalid("metadata.name", format!("must be {plural}.{group}")));
    }
    if !versions.is_empty() && versions.iter().filter(|version| version["storage"] == true).count() != 1 {
        findings.push(invalid("spec.versions", "must have exactly one version with storage: true"));
    }
    for (index, version) in versions.iter().enumerate() {
        let path = format!("spec.versions[{index}].schema.openAPIV3Schema");
        find_untyped(&version["schema"]["openAPIV3Schema"], &path, &mut findings);
    }
    findings
}

/// The schema of a CRD must be structural: each field has a type, and each array says what it holds.
fn find_untyped(schema: &Value, path: &str, findings: &mut Vec<Finding>) {
    let Some(keywords) = schema.as_object() else { return };
    let is_exempt =
        ["x-kubernetes-int-or-string", "x-kubernetes-preserve-unknown-fields"].map(|key| schema[key] == true);
    if schema["type"].is_null() && !is_exempt.contains(&true) {
        findings.push(invalid(format!("{path}.type"), "is missing"));
    } else if schema["type"] == "array" && !keywords.contains_key("items") {
        findings.push(invalid(format!("{path}.items"), "is missing"));
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        find_untyped(field, &format!("{path}.properties.{name}"), findings);
    }
    for keyword in ["items", "additionalProperties"] {
        find_untyped(&schema[keyword], &format!("{path}.{keyword}"), findings);
    }
}
