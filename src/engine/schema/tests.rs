use super::*;
use crate::testing::yaml;

const WEB: &str = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
    template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}}}";
const CRD: &str = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.a.test},
    spec: {group: a.test, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true,
    storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, required: [size, mode],
    properties: {size: {x-kubernetes-int-or-string: true}, mode: {type: string, default: a, enum: [a, b]},
    note: {type: string, nullable: true, pattern: '^[a-z]+$'}, flags: {type: string, pattern: '(?i)^on$'},
    free: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}}]}}";

fn said(object: &Value, version: Version) -> String {
    match Checker::new(version, [&yaml(CRD)]).check(object) {
        Verdict::Checked(findings) => Vec::from_iter(findings.iter().map(Finding::sentence)).join(" "),
        Verdict::Unchecked(why, _) => format!("unchecked: {why}"),
    }
}

fn patched(base: &str, patch: &str) -> Value {
    let mut object = yaml(base);
    json_patch::merge(&mut object, &yaml(patch));
    object
}

#[test]
fn every_kind_of_every_version_has_a_schema_that_builds() {
    for version in [Version::OLDEST, Version::NEWEST] {
        let catalog = Catalog::of(version);
        assert!(catalog.kinds().len() > 60);
        for kind in catalog.kinds() {
            assert_eq!(Schema::new(catalog.json_schema(&kind.type_name)).err(), None, "{}", kind.kind);
        }
    }
    assert!(Catalog::of(Version(Version::NEWEST.0 + 1)).kinds().is_empty());
}

#[test]
fn a_mistake_is_named_with_what_was_meant() {
    let container =
        |fields: &str| format!("{{spec: {{template: {{spec: {{containers: [{{name: web, {fields}}}]}}}}}}}}");
    let first = "spec.template.spec.containers[0]";
    for (patch, expected) in [
        ("{}".into(), String::new()),
        ("{spec: {replicas: 2.0, paused: null}, status: {}}".into(), String::new()),
        ("{spec: {replica: 2}}".into(), "spec.replica is not a known field. Did you mean 'replicas'?".into()),
        ("{replicas: 2}".into(), "replicas is not a known field. Does it belong in spec?".into()),
        ("{spec: {replicas: '2'}}".into(), "spec.replicas must be a whole number, and is text. Remove the quotes.".into()),
        ("{spec: {replicas: 1.5}}".into(), "spec.replicas must be a whole number, and is a fraction.".into()),
        ("{spec: {replicas: '1.5'}}".into(), "spec.replicas must be a whole number, and is text.".into()),
        ("{apiVersion: networking.k8s/v1, kind: Ingress}".into(), "unchecked: no CRD for Ingress in networking.k8s/v1 is known. Did you mean 'networking.k8s.io/v1'?".into()),
        ("{kind: Deploymnet}".into(), "kind is Deploymnet, which Kubernetes 1.34 does not have. Did you mean 'Deployment'?".into()),
        ("{apiVersion: extensions/v1beta1}".into(), "apiVersion is extensions/v1beta1, where Kubernetes 1.34 has no Deployment. Use apps/v1.".into()),
        ("{apiVersion: null, kind: deploy}".into(), String::new()),
        ("{spec: {selector: {matchLabels: {app: db}}}}".into(), "spec.selector.matchLabels.app does not match the Pod template. Make the label 'app' the same in both.".into()),
        (container("imag: web"), format!("{first}.imag is not a known field. Did you mean 'image'?")),
        (container("image: null"), format!("{first}.image is missing.")),
        (container("image: web, env: [{name: A, value: 1}]"), format!("{first}.env[0].value must be text, and is a number. Put it in quotes.")),
        (container("image: web, imagePullPolicy: always"), format!("{first}.imagePullPolicy must be one of Always, IfNotPresent, Never. Did you mean 'Always'?")),
        (container("image: web, resources: {limits: {memory: 1GB}}"), format!("{first}.resources.limits.memory must be a quantity, such as 250m, 2 or 512Mi.")),
        (container("image: web, livenessProbe: {}"), format!("{first}.livenessProbe must have one of the fields exec, grpc, httpGet, tcpSocket.")),
    ] {
        assert_eq!(said(&patched(WEB, &patch), Version::NEWEST), expected, "{patch}");
    }
}

#[test]
fn the_version_decides_what_exists() {
    let flows =
        yaml("{apiVersion: flowcontrol.apiserver.k8s.io/v1beta3, kind: FlowSchema, metadata: {name: a}}");
    assert_eq!(said(&flows, Version(31)), "");
    assert!(said(&flows, Version(32)).ends_with("Use flowcontrol.apiserver.k8s.io/v1."));
    let chosen = ["v1.31.4-gke.1", "1.30", "", "1.3", "latest"].map(|text| Version::chosen(Some(text)).ok());
    assert_eq!(chosen, [Some(Version(31)), Some(Version(30)), Some(Version::NEWEST), None, None]);
}

#[test]
fn a_custom_resource_is_held_to_its_crd() {
    let widget = "{apiVersion: a.test/v1, kind: Widget, metadata: {name: w}, spec: {size: 1, note: null, flags: 'ON', free: {a: 1}}}";
    assert_eq!(said(&yaml(CRD), Version::NEWEST), "");
    for (patch, expected) in [
        ("{}", ""),
        ("{spec: {size: null}}", "spec.size is missing."),
        ("{spec: {size: [1]}}", "spec.size must be a whole number or text, and is a list."),
        ("{spec: {nota: a}}", "spec.nota is not a known field."),
        ("{spec: {note: A}}", "spec.note must match the pattern ^[a-z]+$."),
        ("{metadata: {lables: {}}}", "metadata.lables is not a known field. Did you mean 'labels'?"),
        (
            "{apiVersion: a.test/v2}",
            "apiVersion names a version that the CRD widgets.a.test does not serve. It serves: v1.",
        ),
        ("{kind: Widgit}", "unchecked: no CRD for Widgit in a.test/v1 is known. Did you mean 'Widget'?"),
    ] {
        assert_eq!(said(&patched(widget, patch), Version::NEWEST), expected, "{patch}");
    }
}
