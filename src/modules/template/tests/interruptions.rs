//! Each run is cut short at every one of its requests, in several ways. The next run must end where an undisturbed one
//! would have. tests/cluster/test_interruptions.py does the same against a real server.

use cluster::fake::Fault;
use cluster::object::Live;

use super::*;
use crate::engine::history::Status;

struct Scenario {
    prepare: fn(&FakeCluster),
    documents: Vec<Value>,
    options: String,
    /// The documents of the next run, if the first is meant to fail.
    mended: Option<Vec<Value>>,
}

/// The data of all objects but our own records, without generated values, and the names of our other Secrets.
fn content(fake: &FakeCluster) -> Vec<(String, Value)> {
    let of_kind = |kind: &'static str| fake.names(kind).into_iter().map(move |name| (kind, name));
    let is_a_record = |name: &str| name == "app" || name.starts_with("k8s-template.revision.");
    let data = |(kind, name): (&str, String)| {
        let mut object = fake.get(kind, &name).unwrap();
        cluster::object::remove(&mut object, "/data", "password");
        (name, object["data"].take())
    };
    of_kind("ConfigMap").chain(of_kind("Secret")).filter(|(_, name)| !is_a_record(name)).map(data).collect()
}

/// The field managers that own the key `k` of the ConfigMap `a`. It can leave only if ours is alone.
fn owners(fake: &FakeCluster) -> Vec<String> {
    let managers = Live::new(fake.get("ConfigMap", "a").unwrap()).managers();
    managers.iter().filter(|entry| entry.owns(&["data", "k"])).map(|entry| entry.name().to_owned()).collect()
}

fn sweep(Scenario { prepare, documents, options, mended }: Scenario) {
    let options = format!("wait_timeout: 0, {options}");
    let prepared = || {
        let fake = FakeCluster::default();
        prepare(&fake);
        fake
    };
    let next = |fake: &FakeCluster| apply(fake, mended.as_ref().unwrap_or(&documents), &options);
    let undisturbed = prepared();
    assert_eq!(apply(&undisturbed, &documents, &options)["failed"] == true, mended.is_some());
    let requests: Vec<String> = undisturbed.take_requests().iter().map(cluster::fake::line_of).collect();
    next(&undisturbed);

    // To the server, a process that was killed is one whose further requests never arrive.
    let ways = [
        ("killed", ALWAYS, Fault::NoConnection),
        ("refused", 1, Fault::Refuse(500, "InternalError")),
        ("unanswered", 1, Fault::LoseAnswer),
    ];
    for (spared, request) in requests.iter().enumerate() {
        for (way, times, fault) in ways.clone() {
            let fake = prepared();
            let (before, generated) = (content(&fake), password(&fake, "db"));
            fake.inject_after(spared, "", times, fault);
            let result = apply(&fake, &documents, &options);
            let place = format!("{way} at {spared}, {request}: {}", result["msg"]);
            let is_visible = |(name, _): &(String, Value)| !name.starts_with("k8s-template.");
            let visible = |content: Vec<_>| Vec::from_iter(content.into_iter().filter(is_visible));
            assert!(result["changed"] == true || visible(content(&fake)) == visible(before), "{place}");

            fake.clear_faults();
            let result = next(&fake);
            assert_eq!(result["failed"], Value::Null, "{place}, then {}", result["msg"]);
            assert_eq!(
                (content(&fake), password(&fake, "db")),
                (content(&undisturbed), generated),
                "{place}"
            );
            if options.contains("apply_set") {
                let ParentState { lock, history, .. } = record(&fake);
                assert_eq!((lock, history.latest().unwrap().status), (None, Status::Deployed), "{place}");
            }
            assert_eq!((&next(&fake)["changed"], fake.take_writes()), (&json!(false), vec![]), "{place}");
            assert_eq!(owners(&fake), owners(&undisturbed), "{place}");
        }
    }
}

fn immutable_secret(user: &str) -> Value {
    let mut secret = with_password("db", user);
    secret["immutable"] = true.into();
    secret
}

fn with_a_key_of_theirs(fake: &FakeCluster, options: &str) {
    apply(
        fake,
        &[
            immutable_secret("old"),
            immutable("a", "k: old, dropped: x"),
            immutable("b", "k: old, dropped: x"),
        ],
        options,
    );
    fake.edit("them", config_map("a", "theirs: v"));
}

fn recreated() -> Vec<Value> {
    vec![immutable_secret("new"), immutable("a", "k: new"), immutable("b", "k: new")]
}

#[test]
fn a_recreation_in_a_set() {
    let prepare = |fake: &FakeCluster| with_a_key_of_theirs(fake, SET);
    sweep(Scenario {
        prepare,
        documents: recreated(),
        options: format!("{SET}, recreate: true"),
        mended: None,
    });
}

#[test]
fn a_recreation_without_a_set() {
    let prepare = |fake: &FakeCluster| with_a_key_of_theirs(fake, "");
    sweep(Scenario { prepare, documents: recreated(), options: "recreate: true".into(), mended: None });
}

#[test]
fn a_recreation_that_is_rolled_back() {
    sweep(Scenario {
        prepare: |fake| with_a_key_of_theirs(fake, SET),
        documents: [recreated(), config_maps("Bad", "")].concat(),
        options: format!("{SET}, recreate: true, rollback: true"),
        mended: Some(recreated()),
    });
}

#[test]
fn a_rollback() {
    sweep(Scenario {
        prepare: |fake| drop(apply(fake, &config_maps("a leaving", "k: old, dropped: x"), SET)),
        documents: config_maps("a new Bad", "k: new"),
        options: format!("{SET}, rollback: true"),
        mended: Some(config_maps("a new", "k: new")),
    });
}

#[test]
fn a_task_that_gets_a_set_and_drops_a_field() {
    let prepare = |fake: &FakeCluster| drop(apply(fake, &config_maps("a", "k: v, l: v, dropped: x"), ""));
    sweep(Scenario { prepare, documents: config_maps("a", "k: v, l: v"), options: SET.into(), mended: None });
}

#[test]
fn another_change_of_field_manager() {
    sweep(Scenario {
        prepare: |fake| drop(apply(fake, &config_maps("a", "k: v, dropped: x"), "field_scope: old")),
        documents: config_maps("a Bad", "k: v, dropped: x"),
        options: "field_scope: new".into(),
        mended: Some(config_maps("a", "k: v, dropped: x")),
    });
}

fn with_hooks(text: &str) -> Vec<Value> {
    let hook = |name, events: &str| {
        let mut hook = config_map(name, text);
        hook["metadata"]["annotations"] = json!({"helm.sh/hook": events});
        hook
    };
    vec![
        hook("before", "pre-install,pre-upgrade"),
        config_map("a", text),
        hook("after", "post-install,post-upgrade"),
    ]
}

#[test]
fn hooks_of_an_install_and_of_an_upgrade() {
    let scenario = |prepare, options: &str| Scenario {
        prepare,
        documents: with_hooks("k: new"),
        options: options.into(),
        mended: None,
    };
    sweep(scenario(|_| (), SET));
    sweep(scenario(|_| (), ""));
    sweep(scenario(|fake| drop(apply(fake, &with_hooks("k: old"), SET)), SET));
    sweep(scenario(|fake| drop(apply(fake, &with_hooks("k: old"), "")), ""));
}

#[test]
fn a_recreation_is_refused_if_there_is_no_place_to_save_what_it_could_lose() {
    let fake = FakeCluster::default();
    with_a_key_of_theirs(&fake, "");
    fake.inject("k8s-template.backup|storage", ALWAYS, Fault::Refuse(403, "Forbidden"));
    let result = apply(&fake, &recreated(), "recreate: true, continue_on_error: true");
    assert_eq!(actions(&result), "failed failed replaced");
    assert!(result.text("/msg").contains("cannot be written to save them"), "{result}");
    assert_eq!(data(&fake, "a")["theirs"], "v");
}
