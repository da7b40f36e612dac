use cluster::fake::Fault;

use super::*;

const ROLLBACK: &str = "rollback: true";

/// Makes another field manager write `object` just before the document `Bad` fails the task.
fn edit_before_the_failure(fake: &FakeCluster, object: Value) {
    fake.inject("PATCH .*/Bad", 1, Fault::After(Arc::new(move |fake| fake.edit("them", object.clone()))));
}

#[test]
fn changes_are_undone_in_reverse_order() {
    let fake = FakeCluster::default();
    apply(&fake, &config_maps("a", "k: old"), "");
    let result = apply(&fake, &config_maps("a b Bad c", "k: new, added: v"), ROLLBACK);
    assert_eq!(actions(&result), "rolled_back rolled_back failed skipped");
    assert_eq!(fake.take_writes()[..5], ["PATCH a", "PATCH b", "PATCH Bad", "DELETE b", "PATCH a"]);
    assert_eq!(data(&fake, "a"), yaml("{k: old}"));
    assert_eq!(actions(&apply(&fake, &config_maps("a", "k: old"), "")), "unchanged");
}

#[test]
fn what_others_wrote_in_the_meantime_stays() {
    let fake = FakeCluster::default();
    apply(&fake, &config_maps("a", "k: old"), "");
    edit_before_the_failure(&fake, config_map("a", "theirs: v"));
    assert_eq!(actions(&apply(&fake, &config_maps("a Bad", "k: new"), ROLLBACK)), "rolled_back failed");
    assert_eq!(data(&fake, "a"), yaml("{k: old, theirs: v}"));
}

#[test]
fn a_new_object_that_somebody_has_written_to_is_not_deleted() {
    let fake = FakeCluster::default();
    edit_before_the_failure(&fake, config_map("a", "theirs: v"));
    let result = apply(&fake, &config_maps("a Bad", "k: v"), ROLLBACK);
    assert_eq!(result["resources"][0]["rolled_back"], false);
    assert!(result.text("/msg").contains("Not rolled back: ConfigMap/shop/a."));
    assert_eq!(fake.names("ConfigMap"), ["a"]);
}

#[test]
fn a_recreated_object_gets_its_old_content_back() {
    let fake = FakeCluster::default();
    apply(&fake, &[immutable("a", "k: old")], "");
    let result =
        apply(&fake, &[immutable("a", "k: new"), config_map("Bad", "")], "rollback: true, recreate: true");
    assert_eq!(actions(&result), "rolled_back failed");
    assert_eq!(data(&fake, "a"), yaml("{k: old}"));
}

#[test]
fn a_new_sets_parent_goes_only_with_its_last_member() {
    for (refusals, parents) in [(0, 0), (ALWAYS, 1)] {
        let fake = FakeCluster::default();
        fake.inject("DELETE .*/a", refusals, Fault::Refuse(403, "Forbidden"));
        apply(&fake, &config_maps("a Bad", "k: v"), &format!("{SET}, {ROLLBACK}"));
        assert_eq!((fake.names("ConfigMap").len(), fake.names("Secret").len()), (parents, 2 * parents));
    }
}
