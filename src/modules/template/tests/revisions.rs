use cluster::fake::Fault;

use super::*;
use crate::engine::history::Status;

fn numbers(fake: &FakeCluster) -> Vec<u64> {
    record(fake).history.revisions.iter().map(|revision| revision.number).collect()
}

fn go_back(fake: &FakeCluster, revision: &str) -> Value {
    apply(fake, &[], &format!("{SET}, revision: {revision}"))
}

#[test]
fn only_a_run_that_declares_something_else_stores_a_revision() {
    let fake = FakeCluster::default();
    assert_eq!(apply(&fake, &config_maps("a", "k: one"), SET)["revision"], 1);
    assert_eq!(apply(&fake, &config_maps("a", "k: one"), &format!("{SET}, note: other"))["revision"], 1);
    assert!(fake.take_writes().is_empty());
    fake.edit("them", config_map("a", "k: drift"));
    assert_eq!(apply(&fake, &config_maps("a", "k: one"), SET)["revision"], 1);
    assert_eq!(check(&fake, &config_maps("a", "k: two"), SET)["revision"], 2);
    assert_eq!(numbers(&fake), [1]);
    assert_eq!(apply(&fake, &config_maps("a", "k: two"), SET)["revision"], 2);
    assert_eq!(
        fake.take_writes(),
        ["PATCH app", "PATCH k8s-template.revision.app.2", "PATCH a", "PATCH app"]
    );
}

#[test]
fn a_failed_revision_is_finished_by_its_rerun() {
    let fake = FakeCluster::default();
    fake.inject("PATCH .*/a\\?", 1, Fault::Refuse(403, "Forbidden"));
    fake.inject("PATCH .*/a\\?", 1, Fault::Refuse(403, "Forbidden"));
    for status in [Status::Failed, Status::Deployed] {
        assert_eq!(apply(&fake, &config_maps("a", "k: v"), SET)["revision"], 1);
        assert_eq!(record(&fake).history.revisions[0].status, status);
    }
}

#[test]
fn going_back_makes_a_new_revision_once() {
    let fake = FakeCluster::default();
    apply(&fake, &config_maps("a", "k: one"), SET);
    apply(&fake, &config_maps("a b", "k: two"), SET);
    let result = go_back(&fake, "previous");
    assert_eq!((actions(&result), &result["revision"]), ("configured pruned".into(), &json!(3)));
    assert_eq!(data(&fake, "a"), yaml("{k: one}"));
    assert_eq!(go_back(&fake, "1")["revision"], 3);
    assert!(fake.take_writes().is_empty());
    assert_eq!(actions(&go_back(&fake, "2")), "configured created");
    assert!(go_back(&fake, "9").text("/msg").contains("has no revision 9. It keeps 1, 2, 3, 4."));
}

#[test]
fn going_back_runs_no_job_and_keeps_every_generated_value() {
    let fake = FakeCluster::default();
    let job = |name| json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}});
    let mut without_rule = with_password("db", "one");
    without_rule["metadata"]["annotations"] = json!({});
    apply(&fake, &[without_rule, job("migrate-1")], SET);
    apply(&fake, &[with_password("db", "two"), with_password("cache", "two"), job("migrate-2")], SET);
    let passwords = ["db", "cache"].map(|name| password(&fake, name));
    assert_eq!(actions(&go_back(&fake, "1")), "configured skipped pruned skipped");
    assert!(fake.names("Job").is_empty() && passwords.iter().all(Value::is_string));
    assert_eq!(["db", "cache"].map(|name| password(&fake, name)), passwords);
}

#[test]
fn history_needs_no_right_to_delete() {
    let fake = FakeCluster::default();
    fake.inject("DELETE", ALWAYS, Fault::Refuse(403, "Forbidden"));
    for (number, limit) in (1..).zip([3, 3, 3, 3, 3, 1]) {
        let result = apply(
            &fake,
            &config_maps("a", &format!("k: v{number}")),
            &format!("{SET}, history_limit: {limit}"),
        );
        assert_eq!((&result["revision"], &result["warnings"]), (&json!(number), &json!([])));
    }
    let has_data = |name: &&String| fake.get("Secret", name).unwrap()["data"]["part"].is_string();
    assert_eq!((numbers(&fake), fake.names("Secret").iter().filter(has_data).count()), (vec![6], 1));
    fake.clear_faults();
    apply(&fake, &[], "apply_set: app, state: absent");
    assert!(fake.names("Secret").is_empty());
}

#[test]
fn damage_fails_only_the_task_that_asks_for_it() {
    for (name, key, message) in [
        ("k8s-template.revision.app.1", "part", "Revision 1 of the set 'app' cannot be read"),
        ("app", "history", "is damaged"),
    ] {
        let fake = FakeCluster::default();
        apply(&fake, &config_maps("a", "k: one"), SET);
        apply(&fake, &config_maps("a", "k: two"), SET);
        fake.edit(
            "them",
            json!({"kind": "Secret", "metadata": {"name": name, "namespace": "shop"}, "data": {key: "AAAA"}}),
        );
        assert!(go_back(&fake, "1").text("/msg").contains(message));
        assert_eq!(apply(&fake, &config_maps("a", "k: three"), SET)["revision"], 3);
        apply(&fake, &[], "apply_set: app, state: absent");
        assert!(fake.names("Secret").is_empty());
    }
}

#[test]
fn a_revision_that_cannot_be_stored_does_not_stop_the_deploy() {
    let fake = FakeCluster::default();
    fake.inject("PATCH .*revision", ALWAYS, Fault::Refuse(403, "Forbidden"));
    let result = apply(&fake, &config_maps("a", "k: v"), SET);
    assert!(actions(&result) == "created" && result["warnings"].to_string().contains("nobody can go back"));
    assert!(go_back(&fake, "1").text("/msg").contains("is missing"));
}

#[test]
fn a_generated_value_outlives_its_rule_until_its_key_is_removed() {
    for options in ["", "apply: false", "apply: false, force: true"] {
        let fake = FakeCluster::default();
        apply(&fake, &[with_password("db", "u")], options);
        let generated = password(&fake, "db");
        let mut plain = with_password("db", "u");
        plain["metadata"]["annotations"] = json!({});
        apply(&fake, &[plain.clone()], options);
        plain["stringData"]["password"] = "placeholder".into();
        let result = apply(&fake, &[plain.clone()], options);
        assert_eq!((actions(&result), password(&fake, "db")), ("unchanged".into(), generated), "{options}");
        assert!(result["warnings"].to_string().contains("keeps its generated value"));

        fake.edit(
            "them",
            yaml("{kind: Secret, metadata: {name: db, namespace: shop}, data: {password: null}}"),
        );
        for (text, encoded) in [("a", "YQ=="), ("b", "Yg==")] {
            plain["stringData"]["password"] = text.into();
            apply(&fake, &[plain.clone()], options);
            assert_eq!(password(&fake, "db"), encoded, "{options}");
        }
    }
}

#[test]
fn a_secret_that_gets_a_hash_by_losing_its_rule_is_not_pruned() {
    let fake = FakeCluster::default();
    let (mut secret, options) = (with_password("db", "u"), format!("{SET}, append_hash: true"));
    apply(&fake, &[secret.clone()], &options);
    secret["metadata"]["annotations"] = json!({});
    assert_eq!(actions(&apply(&fake, &[secret], &options)), "created skipped");
}
