use std::sync::atomic::{AtomicU64, Ordering};

use cluster::fake::{Fault, line_of};

use super::*;

fn set_lock(fake: &FakeCluster, lock: Value) {
    let annotations = json!({"k8s-template/lock": lock.to_string()});
    fake.edit("them", json!({"kind": "Secret", "metadata": {"name": "app", "namespace": "shop", "annotations": annotations}}));
}

/// A set whose lock is renewed before each of the next `renewals` reads of its parent.
fn locked(renewals: usize, may_roll_back: bool) -> FakeCluster {
    let fake = FakeCluster::default();
    apply(&fake, &config_maps("a", "k: one"), SET);
    let count = AtomicU64::new(0);
    let renew = move |fake: &FakeCluster| {
        let renewals = count.fetch_add(1, Ordering::Relaxed);
        set_lock(
            fake,
            json!({"holder": "x", "user": "alice", "renewals": renewals, "may_roll_back": may_roll_back}),
        );
    };
    fake.inject("GET .*/secrets/app", renewals, Fault::After(Arc::new(renew)));
    fake
}

#[test]
fn a_lock_that_is_renewed_is_never_taken() {
    let fake = locked(ALWAYS, false);
    let result = apply(&fake, &config_maps("a", "k: two"), SET);
    assert!(result.text("/msg").contains("still locked after lock_timeout (300 s), by the run of alice"));
    assert!(fake.take_writes().is_empty());
}

#[test]
fn a_lock_that_is_not_renewed_is_taken_within_20_seconds() {
    for seconds in [0, 300] {
        let fake = locked(1, false);
        let result = apply(&fake, &config_maps("a", "k: two"), &format!("{SET}, lock_timeout: {seconds}"));
        assert_eq!((actions(&result), record(&fake).lock), ("configured".into(), None));
        // After the first few, the looks at the parent are a second apart.
        let looks =
            fake.take_requests().iter().filter(|request| line_of(request).ends_with("/secrets/app")).count();
        assert!((17..=23).contains(&looks), "{looks}");
    }
}

#[test]
fn check_mode_and_a_run_with_nothing_to_write_go_without_it() {
    let fake = locked(ALWAYS, false);
    assert_eq!(actions(&check(&fake, &config_maps("a", "k: two"), SET)), "configured");
    assert_eq!(actions(&apply(&fake, &config_maps("a", "k: one"), SET)), "unchanged");
    assert!(fake.take_writes().is_empty());
}

#[test]
fn what_a_run_may_still_roll_back_is_not_reported_as_there() {
    assert_eq!(apply(&locked(ALWAYS, true), &config_maps("a", "k: one"), SET)["failed"], true);
}

#[test]
fn a_run_that_is_overtaken_at_the_lock_plans_again() {
    let fake = FakeCluster::default();
    apply(&fake, &config_maps("a b", "k: one"), SET);
    let other_run = |fake: &FakeCluster| {
        fake.edit("them", config_map("b", "k: theirs"));
        set_lock(fake, json!({"holder": "x"}));
    };
    fake.inject("PATCH .*/secrets/app", 1, Fault::After(Arc::new(other_run)));
    let result = apply(&fake, &[config_map("a", "k: two"), config_map("b", "k: one")], SET);
    assert_eq!((actions(&result), data(&fake, "b")), ("configured configured".into(), yaml("{k: one}")));
}

#[test]
fn a_run_stops_writing_once_its_lock_is_taken_or_cannot_be_renewed() {
    let taken = Fault::After(Arc::new(|fake| set_lock(fake, json!({"holder": "x", "user": "bob"}))));
    for (fault, cause) in
        [(taken, "the run of bob has taken it"), (Fault::Refuse(500, "InternalError"), "cannot be renewed")]
    {
        let fake = FakeCluster::default();
        fake.inject_after(1, "PATCH .*/secrets/app", ALWAYS, fault);
        // The write of `a` is repeated each second, and would succeed before another run could take the lock.
        fake.inject("PATCH .*/a\\?", 12, Fault::Header(429, "retry-after", "1"));
        let result = apply(&fake, &config_maps("a b", "k: v"), SET);
        assert!(
            result.text("/msg").contains("has lost the lock") && result.text("/msg").contains(cause),
            "{result}"
        );
        assert!(fake.names("ConfigMap").is_empty());
    }
}

#[test]
fn a_run_goes_on_after_an_outage_if_the_lock_is_still_its_own() {
    let fake = FakeCluster::default();
    fake.inject_after(1, "PATCH .*/secrets/app", 6, Fault::Refuse(500, "InternalError"));
    fake.inject("PATCH .*/a\\?", 12, Fault::Header(429, "retry-after", "1"));
    assert_eq!(actions(&apply(&fake, &config_maps("a b", "k: v"), SET)), "created created");
    assert_eq!(record(&fake).lock, None);
}

#[test]
fn a_namespace_that_is_filtered_out_is_not_taken_for_a_new_one() {
    let fake = FakeCluster::default();
    let namespace = yaml("{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {skip: x}}}");
    for (text, expected) in [("k: one", "skipped created"), ("k: two", "skipped configured")] {
        let result = apply(
            &fake,
            &[namespace.clone(), config_map("a", text)],
            "apply_set: app, label_selectors: ['!skip']",
        );
        assert_eq!(actions(&result), expected);
    }
}
