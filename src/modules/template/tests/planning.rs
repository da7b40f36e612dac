use cluster::fake::{Fault, line_of};

use super::*;

#[test]
fn check_mode_predicts_what_a_run_does_and_writes_nothing() {
    let fake = FakeCluster::default();
    apply(&fake, &config_maps("same changed dropped", "k: old"), SET);
    let documents = [config_map("same", "k: old"), config_map("changed", "k: new"), config_map("added", "")];
    let predicted = check(&fake, &documents, SET);
    assert_eq!(actions(&predicted), "unchanged configured created pruned");
    assert!(fake.take_writes().is_empty());

    let done = apply(&fake, &documents, SET);
    assert_eq!(actions(&done), actions(&predicted));
    assert_eq!(done["plan"]["digest"], predicted["plan"]["digest"]);
    assert_eq!(
        fake.take_writes(),
        [
            "PATCH app",
            "PATCH k8s-template.revision.app.2",
            "PATCH changed",
            "PATCH added",
            "DELETE dropped",
            "PATCH app"
        ]
    );
}

#[test]
fn a_rerun_reads_many_objects_in_pages_and_tries_none() {
    let fake = FakeCluster::default();
    let documents: Vec<Value> = (0..600).map(|number| config_map(&format!("c{number}"), "k: v")).collect();
    apply(&fake, &documents, "");
    assert_eq!(apply(&fake, &documents, "")["summary"]["unchanged"], 600);
    let requests: Vec<String> = fake.take_requests().iter().map(line_of).collect();
    assert_eq!(requests.len(), 2, "{requests:?}");
}

#[test]
fn an_object_that_cannot_be_read_stops_the_task_before_any_write() {
    let fake = FakeCluster::default();
    fake.inject("GET .*/b$", ALWAYS, Fault::Refuse(500, "InternalError"));
    assert_eq!(actions(&apply(&fake, &config_maps("a b c", ""), "")), "skipped failed skipped");
    assert!(fake.take_writes().is_empty());
}

#[test]
fn an_unknown_kind_stops_the_task_before_any_write() {
    let fake = FakeCluster::default();
    let result = apply(
        &fake,
        &[config_map("a", ""), yaml("{apiVersion: v1, kind: Servcie, metadata: {name: b}}")],
        "",
    );
    assert_eq!(result["resources"][1]["error"]["reason"], "UnknownKind");
    assert!(result.text("/msg").contains("Did you mean Service (v1)?"));
    assert!(fake.take_writes().is_empty());
}

#[test]
fn only_the_approved_plan_is_carried_out() {
    let fake = FakeCluster::default();
    let approval = format!("approve: {}", check(&fake, &[config_map("a", "k: one")], "")["plan"]["digest"]);
    assert_eq!(apply(&fake, &[config_map("a", "k: two")], &approval)["failed"], true);
    assert!(fake.take_writes().is_empty());
    assert_eq!(actions(&apply(&fake, &[config_map("a", "k: one")], &approval)), "created");
}

#[test]
fn a_member_that_is_not_ours_alone_is_released_in_place_of_being_pruned() {
    let fake = FakeCluster::default();
    fake.edit("them", config_map("shared", "theirs: v"));
    apply(&fake, &config_maps("a shared", "ours: v"), SET);
    assert_eq!(actions(&apply(&fake, &config_maps("a", "ours: v"), SET)), "unchanged released");
    assert_eq!(data(&fake, "shared"), yaml("{theirs: v}"));
}

#[test]
fn a_claim_is_pruned_only_if_that_is_allowed() {
    let fake = FakeCluster::default();
    let claim =
        yaml("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {volumeName: v}}");
    apply(&fake, &[config_map("a", ""), claim], SET);
    let refused = apply(&fake, &[config_map("a", "")], SET);
    assert_eq!(refused["resources"][1]["error"]["reason"], "DeletionRefused");
    assert_eq!(fake.names("PersistentVolumeClaim"), ["data"]);
    apply(&fake, &[config_map("a", "")], &format!("{SET}, allow_delete: [PersistentVolumeClaim]"));
    assert!(fake.names("PersistentVolumeClaim").is_empty());
}
