use cluster::fake::Fault;

use super::*;

/// Returns a pattern that matches a real apply of `name`, whose first parameter is `force`. A dry run has `dryRun`
/// there.
fn write_of(name: &str) -> String {
    format!(r"PATCH .*/{name}\?&force")
}

#[test]
fn a_refusal_stops_the_task_unless_it_is_to_continue() {
    for (options, expected) in
        [("", "created failed skipped"), ("continue_on_error: true", "created failed created")]
    {
        let result = apply(&FakeCluster::default(), &config_maps("a Bad c", ""), options);
        assert_eq!(actions(&result), expected);
        assert_eq!((&result["changed"], &result["status"]), (&json!(true), &json!(422)));
    }
}

#[test]
fn the_parent_is_written_before_any_member_and_deleted_after_the_last() {
    let fake = FakeCluster::default();
    apply(&fake, &config_maps("a b", ""), SET);
    assert_eq!(
        fake.take_writes(),
        ["PATCH app", "PATCH k8s-template.revision.app.1", "PATCH a", "PATCH b", "PATCH app"]
    );
    apply(&fake, &[], "apply_set: app, state: absent");
    assert_eq!(
        fake.take_writes(),
        ["PATCH app", "DELETE a", "DELETE b", "DELETE k8s-template.revision.app.1", "DELETE app"]
    );
}

#[test]
fn nothing_is_pruned_after_a_failure() {
    let fake = FakeCluster::default();
    apply(&fake, &config_maps("old", ""), SET);
    let result = apply(&fake, &config_maps("Bad new", ""), &format!("{SET}, continue_on_error: true"));
    assert_eq!(actions(&result), "failed created skipped");
    assert_eq!(fake.names("ConfigMap"), ["new", "old"]);
}

#[test]
fn a_write_whose_answer_is_lost_is_reported_as_what_became_of_it() {
    for (fault, times, expected, exists) in [
        (Fault::LoseAnswer, 1, "created", true),
        (Fault::LoseRequest, 1, "created", true),
        (Fault::LoseAnswer, ALWAYS, "created", true),
        (Fault::LoseRequest, ALWAYS, "failed", false),
        (Fault::Stall, ALWAYS, "unknown", false),
    ] {
        let fake = FakeCluster::default();
        fake.inject(&write_of("a"), times, fault);
        assert_eq!(actions(&apply(&fake, &config_maps("a", "k: v"), "request_timeout: 1")), expected);
        assert_eq!(fake.get("ConfigMap", "a").is_some(), exists);
    }
}

#[test]
fn an_object_that_appears_before_its_creation_is_planned_again() {
    let fake = FakeCluster::default();
    fake.inject(
        &write_of("a"),
        1,
        Fault::After(Arc::new(|fake| fake.edit("them", config_map("a", "theirs: v")))),
    );
    assert_eq!(actions(&apply(&fake, &config_maps("a", "ours: v"), "")), "configured");
    assert_eq!(data(&fake, "a"), yaml("{theirs: v, ours: v}"));
}

#[test]
fn a_member_that_gets_a_keep_mark_just_before_its_deletion_stays() {
    let fake = FakeCluster::default();
    apply(&fake, &config_maps("a old", "k: v"), SET);
    let mut kept = config_map("old", "");
    kept["metadata"]["annotations"] = json!({"k8s-template/keep": "true"});
    fake.inject("DELETE", 1, Fault::After(Arc::new(move |fake| fake.edit("them", kept.clone()))));
    assert_eq!(actions(&apply(&fake, &config_maps("a", "k: v"), SET)), "unchanged released");
    assert_eq!(fake.names("ConfigMap"), ["a", "old"]);
}

#[test]
fn an_immutable_object_is_recreated_only_if_asked() {
    let fake = FakeCluster::default();
    apply(&fake, &[immutable("a", "k: old")], "");
    assert_eq!(
        apply(&fake, &[immutable("a", "k: new")], "")["resources"][0]["error"]["fields"],
        json!(["data"])
    );
    assert_eq!(data(&fake, "a"), yaml("{k: old}"));
    assert_eq!(actions(&apply(&fake, &[immutable("a", "k: new")], "recreate: true")), "replaced");
    assert_eq!(fake.take_writes(), ["DELETE a", "PATCH a"]);
}

#[test]
fn the_old_object_comes_back_if_its_successor_is_refused() {
    let fake = FakeCluster::default();
    apply(&fake, &[immutable("a", "k: old")], "");
    fake.inject(&write_of("a"), ALWAYS, Fault::Refuse(403, "Forbidden"));
    let result = apply(&fake, &[immutable("a", "k: new")], "recreate: true");
    assert!(result.text("/msg").contains("so the old one was created again"), "{result}");
    assert_eq!(data(&fake, "a"), yaml("{k: old}"));
}

#[test]
fn what_was_read_before_a_hook_is_read_again_in_one_list() {
    for concurrency in [1, 8] {
        let fake = FakeCluster::default();
        let mut documents: Vec<Value> =
            (0..400).map(|number| config_map(&format!("c{number}"), "k: v")).collect();
        apply(&fake, &documents, "");
        let hook = "{apiVersion: v1, kind: Secret, metadata: {name: hook, annotations: {helm.sh/hook: pre-upgrade}}}";
        documents.extend([yaml(hook), config_map("new", "")]);
        let edit = |fake: &FakeCluster| fake.edit("them", config_map("c399", "k: edited"));
        fake.inject(&write_of("hook"), 1, Fault::After(Arc::new(edit)));
        apply(&fake, &documents, &format!("concurrency: {concurrency}"));
        assert_eq!(data(&fake, "c399"), yaml("{k: v}"));
        assert!(fake.take_requests().len() < 20);
    }
}
