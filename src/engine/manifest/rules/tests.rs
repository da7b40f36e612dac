use serde_json::json;

use super::*;
use crate::engine::manifest::documents;
use crate::testing::yaml;

const JOB: &str = "apiVersion: batch/v1, kind: Job";
const SECRET: &str = "apiVersion: v1, kind: Secret";

fn resolved(kind: &str, annotations: &str, option: &str) -> Result<(Document, Vec<String>)> {
    let object =
        format!("{{{kind}, metadata: {{name: app, labels: {{tier: db}}, annotations: {{{annotations}}}}}}}");
    let (mut found, mut warnings) = (documents(vec![yaml(&object)], "f", None)?, Vec::new());
    let entries: Vec<RuleEntry> = serde_json::from_value(yaml(option))?;
    resolve(&mut found, &entries, "home", &mut warnings)?;
    Ok((found.remove(0), warnings))
}

#[test]
fn the_option_wins_rule_by_rule() {
    for (kind, annotations, option, expected) in [
        (JOB, "k8s-template/create-only: true", "[]", "{create_only: true}"),
        (
            JOB,
            "k8s-template/recreate: 'False', k8s-template/wait-timeout: 9",
            "[]",
            "{recreate: false, wait_timeout: 9}",
        ),
        (JOB, "k8s-template/leave: 'a.b, c[x=1,y=2]'", "[]", "{leave: [a.b, 'c[x=1,y=2]']}"),
        (SECRET, "k8s-template/generate: [a, b]", "[]", "{generate: [a, b]}"),
        (JOB, "k8s-template/wait-until: a", "[]", "{wait: true, wait_until: a}"),
        (JOB, "k8s-template/wait-until: a", "[{target: {}, wait: false}]", "{wait: false, wait_until: a}"),
        (
            JOB,
            "k8s-template/wait: 'false'",
            "[{target: {}, wait_fail_if: a}]",
            "{wait: true, wait_fail_if: a}",
        ),
        (
            JOB,
            "k8s-template/run: on_change, k8s-template/wait: 'yes'",
            "[{target: {}, run: always}]",
            "{run: always, wait: true}",
        ),
        (
            JOB,
            "",
            "[{target: {}, keep: true, recreate: true}, {target: {}, keep: false}]",
            "{keep: false, recreate: true}",
        ),
        (JOB, "kustomize.toolkit.fluxcd.io/ssa: IfNotPresent", "[]", "{create_only: true}"),
        (
            JOB,
            "kapp.k14s.io/update-strategy: skip",
            "[{target: {}, create_only: false}]",
            "{create_only: false}",
        ),
        (
            JOB,
            "kapp.k14s.io/update-strategy: always-replace, kustomize.toolkit.fluxcd.io/force: enabled",
            "[]",
            "{}",
        ),
        (JOB, "k8s-template/adopted-from: helm, k8s-template/keep: null", "[]", "{}"),
    ] {
        let expected: Rules = serde_json::from_value(yaml(expected)).unwrap();
        assert_eq!(resolved(kind, annotations, option).unwrap().0.rules, expected, "{annotations} {option}");
    }
}

#[test]
fn a_target_matches_as_in_kustomize_or_gives_a_warning() {
    for (target, expected) in [
        ("{kind: Job, name: app, group: batch, version: v1, namespace: home}", true),
        ("{name: 'a.*', labelSelector: 'tier in (db, web)', annotationSelector: note}", true),
        ("{kind: 'Job|CronJob'}", true),
        ("{name: ap}", false),
        ("{group: apps}", false),
        ("{namespace: away}", false),
        ("{labelSelector: tier=web}", false),
        ("{annotationSelector: '!note'}", false),
    ] {
        let (document, warnings) =
            resolved(JOB, "note: x", &format!("[{{target: {target}, wait: true}}]")).unwrap();
        assert_eq!((document.rules.wait.is_some(), warnings.is_empty()), (expected, expected), "{target}");
    }
}

#[test]
fn a_mistake_is_named_with_its_place() {
    for (kind, annotations, option, expected) in [
        (
            JOB,
            "k8s-template/create_only: 'true'",
            "[]",
            "document 1 (Job.batch/app): the annotation k8s-template/create_only is no rule. Did you mean 'create-only'?",
        ),
        (JOB, "k8s_template/keep: 'true'", "[]", "Rules start with k8s-template/"),
        (JOB, "k8s-template/keep: ture", "[]", "not 'ture'"),
        (JOB, "k8s-template/run: once", "[]", "on_change or always"),
        (JOB, "k8s-template/wait-timeout: 5m", "[]", "number of seconds"),
        (JOB, "k8s-template/leave: {a: b}", "[]", "must be text"),
        (JOB, "k8s-template/leave: metadata", "[]", "use create_only"),
        (JOB, "k8s-template/generate: a", "[]", "only for a Secret"),
        (SECRET, "k8s-template/generate: 'a b'", "[]", "names of keys"),
        (SECRET, "", "[{target: {}, run: always}]", "Entry 1 of the option 'rules': run is only for a Job"),
        (JOB, "", "[{target: {name: other}, leave: [/spec/x]}]", "not a field path"),
        (JOB, "", "[{target: {name: '*('}, keep: true}]", "not a regular expression"),
        (JOB, "k8s-template/create-only: 'true'", "[{target: {}, run: always}]", "Keep one"),
    ] {
        let error = format!("{:#}", resolved(kind, annotations, option).err().unwrap());
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn what_must_outlive_the_document_is_stored_on_the_object() {
    let (document, _) =
        resolved(SECRET, "k8s-template/wait: true", "[{target: {}, keep: true, generate: [a, b]}]").unwrap();
    let expected = json!({"k8s-template/wait": "true", labels::KEEP: "true", labels::GENERATE: "a,b"});
    assert_eq!(document.object["metadata"]["annotations"], expected);
}
