use serde_json::json;

use super::Objection::*;
use super::*;
use crate::testing::{live, plan_options, yaml};

const US: &str = "k8s_template/app";
const OUR_LABEL: &str = "k8s_template/app Apply metadata.labels:applyset.kubernetes.io/part-of";
const OUR_KEY: &str = "k8s_template/app Apply data.a";

fn set() -> ApplySet {
    ApplySet::new("app", "shop").unwrap()
}

/// A ConfigMap with the set's label and the key `a`, merged with the YAML in `more`.
fn member(more: &str, managers: &[&str]) -> Live {
    let metadata =
        json!({"uid": "u", "resourceVersion": "7", "creationTimestamp": "2", "labels": {PART_OF: set().id}});
    let mut object =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "1"}});
    json_patch::merge(&mut object, &yaml(more));
    live(&object.to_string(), managers)
}

fn leaving(object: &Live, declared: Option<&Value>, options: &str) -> Result<Permit, Objection> {
    let parent = live("{metadata: {creationTimestamp: '2'}}", &[]);
    let reason = Reason::LeavesSet { set: &set(), parent: Some(&parent), manager: US, declared };
    permit(object, reason, &plan_options(options).deletion)
}

#[test]
fn a_member_is_pruned_only_if_it_is_ours_alone() {
    let adopted = "metadata: {annotations: {k8s-template/adopted-from: them}}";
    let older = "metadata: {creationTimestamp: '1'}";
    for (more, others, expected) in [
        ("", vec![], None),
        ("data: {b: x}", vec!["person Update data.b"], None),
        ("data: {b: x}", vec!["k8s_template/app#0123456789ab Apply data.b"], None),
        ("data: {b: x}", vec!["flux Apply data.b"], Some(Applier("flux".into()))),
        (
            "",
            vec!["k8s_template/other.j2 Apply metadata.labels.l"],
            Some(Applier("k8s_template/other.j2".into())),
        ),
        ("", vec!["labeller Apply metadata.labels.l"], None),
        ("metadata: {annotations: {k8s-template/keep: 'true'}}", vec![], Some(Keep(labels::KEEP))),
        ("metadata: {labels: {k8s-template/applyset-x-v1: 'true'}}", vec![], Some(OtherSet)),
        ("metadata: {annotations: {meta.helm.sh/release-name: r}}", vec![], Some(Owner("Helm".into()))),
        ("metadata: {ownerReferences: [{kind: Db, name: main}]}", vec![], Some(Owner("Db main".into()))),
        (adopted, vec!["them Update data.a"], None),
        (&format!("{adopted}, type: Opaque"), vec!["them Update type"], None),
        (&format!("{adopted}, data: {{b: x}}"), vec!["later Update data.b"], Some(NotWhole("later".into()))),
        (&format!("{adopted}, data: {{b: x}}"), vec![], Some(NotWhole("unknown".into()))),
        (&format!("{adopted}, data: {{b: x}}"), vec!["kube-controller-manager Update data.b"], None),
        (
            "metadata: {annotations: {k8s-template/adopted-from: them, k8s-template/added-to: 'true'}}",
            vec![],
            Some(AddedTo),
        ),
        (older, vec![], None),
        (&format!("{older}, data: {{b: x}}"), vec!["them Update data.b"], Some(NotWhole("them".into()))),
    ] {
        let object = member(&format!("{{{more}}}"), &[&[OUR_LABEL, OUR_KEY], &others[..]].concat());
        assert_eq!(leaving(&object, None, "{}").err(), expected, "{more} {others:?}");
    }
}

#[test]
fn a_label_is_no_evidence_unless_we_set_it_on_what_we_made() {
    let copy = member("{}", &["them Update data.a metadata.labels:applyset.kubernetes.io/part-of"]);
    assert_eq!(leaving(&copy, None, "{}").err(), Some(NotAMember));
    let labelled = member("{data: null, metadata: {creationTimestamp: '1'}}", &[OUR_LABEL]);
    assert_eq!(leaving(&labelled, None, "{}").err(), Some(AddedTo));
}

#[test]
fn removing_a_set_deletes_a_stranger_only_if_its_document_is_the_whole_of_it() {
    for (declared, maker, expected) in [
        ("{data: {a: x, b: x}}", "OpenAPI-Generator Update data.a data.b", None),
        ("{data: {a: x, b: x}}", "k8s_template/app.j2 Apply data.a data.b", None),
        ("{data: {a: x}}", "them Update data.a data.b", Some(NotWhole("them".into()))),
        ("{data: {c: x}}", "them Update data.a data.b", Some(AddedTo)),
    ] {
        let object = member("{metadata: {labels: null}, data: {b: x}}", &[maker]);
        assert_eq!(leaving(&object, Some(&yaml(declared)), "{}").err(), expected, "{declared}");
    }
}

#[test]
fn kinds_that_hold_data_need_allow_delete() {
    let takes_claims = "{apiVersion: apps/v1, kind: StatefulSet, spec: {volumeClaimTemplates: [{}],
        persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}}}";
    for (more, allowed, expected) in [
        ("{kind: Namespace}", "[]", Some("Namespace")),
        ("{kind: Namespace}", "[namespace]", None),
        ("{kind: PersistentVolumeClaim}", "[Namespace]", Some("PersistentVolumeClaim")),
        (takes_claims, "[]", Some("PersistentVolumeClaim")),
        ("{apiVersion: x.io/v1, kind: Widget}", "[]", None),
    ] {
        let found =
            leaving(&member(more, &[OUR_LABEL, OUR_KEY]), None, &format!("{{allow_delete: {allowed}}}"));
        assert_eq!(found.err(), expected.map(|kind| Guarded(kind.into())), "{more}");
    }
}

#[test]
fn a_permit_is_for_one_version_of_one_object() {
    let permit =
        leaving(&member("{}", &[OUR_LABEL, OUR_KEY]), None, "{delete_options: {gracePeriodSeconds: 5}}")
            .unwrap();
    assert_eq!(
        json!(permit.options()),
        yaml("{gracePeriodSeconds: 5, preconditions: {resourceVersion: '7', uid: u}}")
    );
}

#[test]
fn only_what_is_ours_is_recreated() {
    for (more, managers, expected) in [
        ("{data: {b: x}}", vec![OUR_KEY, "rotator Update data.b"], None),
        ("{data: {b: x}}", vec!["OpenAPI-Generator Update data.a data.b"], None),
        ("{}", vec!["operator Update data.a"], None),
        ("{data: {b: x}}", vec!["operator Update data.a data.b"], Some(NotWhole("operator".into()))),
        (
            "{metadata: {annotations: {helm.sh/resource-policy: keep}}}",
            vec![OUR_KEY],
            Some(Keep("helm.sh/resource-policy")),
        ),
        ("{metadata: {labels: {applyset.kubernetes.io/part-of: other}}}", vec![OUR_KEY], Some(OtherSet)),
        ("{metadata: {labels: {kapp.k14s.io/app: x}}}", vec![OUR_KEY], Some(Owner("kapp".into()))),
        ("{apiVersion: x.io/v1, kind: Widget}", vec![OUR_KEY], Some(Guarded("Widget".into()))),
    ] {
        let reason = Reason::Recreate { declared: &yaml("{data: {a: x}}"), manager: US, set: Some(&set()) };
        assert_eq!(
            permit(&member(more, &managers), reason, &plan_options("{}").deletion).err(),
            expected,
            "{more}"
        );
    }
}

#[test]
fn a_rollback_deletes_only_what_nobody_has_touched() {
    for (more, other, expected) in [
        ("{}", OUR_KEY, None),
        ("{metadata: {uid: other}}", OUR_KEY, Some(Replaced)),
        ("{data: {b: x}}", "them Update data.b", Some(ChangedBy("them".into()))),
        ("{data: {a: '2'}}", OUR_KEY, Some(ChangedBy(US.into()))),
        ("{metadata: {labels: {l: v}}}", "them Update metadata.labels.l", Some(ChangedBy("them".into()))),
        ("{metadata: {annotations: {k: v}}}", "controller Update metadata.annotations.k", None),
        (
            "{metadata: {annotations: {k: v}}}",
            "kubectl-annotate Update metadata.annotations.k",
            Some(ChangedBy("kubectl-annotate".into())),
        ),
        ("{data: {token: x}}", "kube-controller-manager Update data.token", None),
    ] {
        let reason = Reason::Rollback { created: &member("{}", &[OUR_KEY]) };
        assert_eq!(
            permit(&member(more, &[other]), reason, &plan_options("{}").deletion).err(),
            expected,
            "{more}"
        );
    }
}

#[test]
fn a_namespace_is_protected_by_what_others_keep_in_it() {
    for (more, expected) in [
        ("{}", false),
        ("{metadata: {labels: null}}", false),
        ("{metadata: {labels: {applyset.kubernetes.io/part-of: other}}}", true),
        ("{metadata: {labels: {applyset.kubernetes.io/id: other}}}", true),
        ("{metadata: {annotations: {k8s-template/keep: 'true'}}}", true),
    ] {
        assert_eq!(is_protected(&member(more, &[]).object, Some(&set())), expected, "{more}");
    }
}
