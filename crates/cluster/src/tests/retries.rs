//! Tests of which requests are retried, for how long, and what is known about a write that failed.

use std::sync::Arc;

use base::environment::Environment;
use base::masking::Secrets;
use serde_json::json;
use tokio::time::Instant;

use super::{config_map, config_maps, environment};
use crate::fake::{FakeCluster, Fault};
use crate::{ApiError, Stored, Validation, Verb, WriteRequest, WriteState, Writer};

const ALWAYS: usize = usize::MAX;

/// Connects and makes one successful request, so that later faults are not mistaken for a wrong address.
async fn in_contact<'a>(fake: &FakeCluster, secrets: &'a Secrets) -> Writer<'a> {
    let writer = fake.connect(secrets).await;
    writer.cluster().discover([("v1", "Event")]).await;
    fake.take_requests();
    writer
}

async fn read(writer: &Writer<'_>) -> Result<bool, ApiError> {
    Ok(writer.cluster().get(config_maps().within("shop"), "a").await?.is_some())
}

/// Applies a ConfigMap. If `name` is empty, it creates one with `generateName` instead.
async fn write(writer: &Writer<'_>, name: &str) -> Result<Stored, ApiError> {
    let mut body = config_map(name);
    body["metadata"]["generateName"] = "made-".into();
    let verb = if name.is_empty() { Verb::Create } else { Verb::Apply { force: true } };
    let resource = config_maps();
    let collection = resource.within("shop");
    writer
        .write(WriteRequest {
            collection,
            name,
            verb,
            body: &body,
            manager: "us",
            validation: Validation::Strict,
        })
        .await
}

#[tokio::test(start_paused = true)]
async fn a_read_outlasts_what_passes_and_nothing_else() {
    for (fault, attempts) in [
        (Fault::Refuse(429, "TooManyRequests"), 3),
        (Fault::Refuse(503, "ServiceUnavailable"), 3),
        (Fault::Refuse(504, "Timeout"), 3),
        (Fault::Header(502, "server", "balancer"), 3),
        (Fault::NoConnection, 3),
        (Fault::LoseAnswer, 3),
        (Fault::Refuse(401, "Unauthorized"), 1),
        (Fault::Refuse(403, "Forbidden"), 1),
        (Fault::Refuse(500, "InternalError"), 1),
    ] {
        let (fake, secrets) = (FakeCluster::default(), Secrets::new(false));
        let writer = in_contact(&fake, &secrets).await;
        fake.inject("GET", 2, fault);
        assert_eq!(read(&writer).await.is_ok(), attempts == 3);
        assert_eq!(fake.take_requests().len(), attempts);
    }
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_outage_gets_its_own_time() {
    // Whether the server has answered before, the fault, how often, whether the read succeeds, and after how long.
    for (has_answered, fault, times, succeeds, seconds) in [
        (false, Fault::NoConnection, ALWAYS, false, 0),
        (true, Fault::NoConnection, ALWAYS, false, 29),
        (true, Fault::Header(429, "retry-after", "7"), 1, true, 7),
        (true, Fault::Header(429, "retry-after", "31"), 1, false, 0),
        (false, Fault::Stall, 1, true, 10),
        (false, Fault::Stall, ALWAYS, false, 30),
    ] {
        let (fake, secrets) = (FakeCluster::default(), Secrets::new(false));
        let writer =
            if has_answered { in_contact(&fake, &secrets).await } else { fake.connect(&secrets).await };
        fake.inject("GET", times, fault);
        let start = Instant::now();
        assert_eq!((read(&writer).await.is_ok(), start.elapsed().as_secs()), (succeeds, seconds));
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_says_whether_it_may_have_been_stored() {
    for (first, expected) in [
        (Fault::NoConnection, WriteState::NotStored),
        (Fault::Refuse(429, "TooManyRequests"), WriteState::NotStored),
        (Fault::LoseRequest, WriteState::AnswerLost),
        (Fault::Refuse(503, "ServiceUnavailable"), WriteState::AnswerLost),
        (Fault::Refuse(504, "Timeout"), WriteState::InFlight),
        (Fault::Stall, WriteState::InFlight),
    ] {
        let (fake, secrets) = (FakeCluster::default(), Secrets::new(false));
        let writer = in_contact(&fake, &secrets).await;
        fake.inject("PATCH", 1, first);
        fake.inject("PATCH", ALWAYS, Fault::Refuse(403, "Forbidden"));
        assert_eq!(write(&writer, "a").await.err().map(|error| error.write), Some(expected));
    }
}

#[tokio::test(start_paused = true)]
async fn a_creation_without_a_name_is_repeated_only_if_it_cannot_have_arrived() {
    for (fault, succeeds, made) in [
        (Fault::NoConnection, true, 1),
        (Fault::Refuse(429, "TooManyRequests"), true, 1),
        (Fault::LoseAnswer, false, 1),
        (Fault::Refuse(503, "ServiceUnavailable"), false, 0),
    ] {
        let (fake, secrets) = (FakeCluster::default(), Secrets::new(false));
        let writer = in_contact(&fake, &secrets).await;
        fake.inject("POST", 1, fault);
        assert_eq!((write(&writer, "").await.is_ok(), fake.names("ConfigMap").len()), (succeeds, made));
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_token_is_read_again_once() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_owned();
    std::fs::write(&path, "old").unwrap();
    let kubeconfig = json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": "https://fake.test"}}],
        "users": [{"name": "u", "user": {"tokenFile": path}}],
    });
    let (fake, secrets) = (FakeCluster::default(), Secrets::new(false));
    let options = json!({"kubeconfig": kubeconfig, "request_timeout": 30});
    let writer = fake.connect_with(options, &Environment::default(), &secrets).await.unwrap();
    std::fs::write(&path, "new").unwrap();
    fake.inject("GET", ALWAYS, Fault::Refuse(401, "Unauthorized"));
    assert!(read(&writer).await.unwrap_err().is(401));
    let tokens: Vec<_> =
        fake.take_requests().iter().map(|it| it.headers()["authorization"].clone()).collect();
    assert_eq!(tokens, ["Bearer old", "Bearer new"]);
}

#[tokio::test(start_paused = true)]
async fn a_redirect_is_followed_only_within_the_origin() {
    for (location, attempts) in [("/api/v1/namespaces/shop/configmaps/b", 2), ("https://other.test/a", 1)] {
        let (fake, secrets) = (FakeCluster::default(), Secrets::new(false));
        let writer = fake.connect(&secrets).await;
        fake.edit("them", config_map("b"));
        fake.inject("GET", 1, Fault::Header(307, "location", location));
        assert_eq!(read(&writer).await.ok(), (attempts == 2).then_some(true));
        assert_eq!(fake.take_requests().len(), attempts);
    }
}

#[tokio::test(start_paused = true)]
async fn the_log_has_each_attempt_and_nothing_secret() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (fake, secrets) = (FakeCluster::default(), Secrets::new(false));
    let variables = environment(json!({"K8S_TEMPLATE_LOG": file.path()}));
    let writer = fake.connect_with(FakeCluster::connection(), &variables, &secrets).await.unwrap();
    fake.inject("GET", 1, Fault::Stall);
    fake.inject("GET", 1, Fault::After(Arc::new(|fake| fake.edit("them", config_map("a")))));
    fake.inject("PATCH", 1, Fault::LoseAnswer);
    assert!(read(&writer).await.unwrap());
    write(&writer, "b").await.unwrap();

    let log = std::fs::read_to_string(file.path()).unwrap();
    let shape = regex::Regex::new(r"(?m)^\S+Z \[\d+\] (.*) \d+ ms$").unwrap();
    let expected = "GET /api/v1/namespaces/shop/configmaps/a Abandoned\n\
        GET /api/v1/namespaces/shop/configmaps/a 200\n\
        PATCH /api/v1/namespaces/shop/configmaps/b ConnectionLost\n\
        PATCH /api/v1/namespaces/shop/configmaps/b 200\n";
    assert_eq!(shape.replace_all(&log, "$1"), expected);
}
