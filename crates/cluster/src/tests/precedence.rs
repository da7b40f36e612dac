//! Which cluster and credentials the options, the variables and the kubeconfigs lead to.

use base::masking::Secrets;
use serde_json::{Value, json};

use super::environment;
use crate::fake::FakeCluster;
use crate::testing::yaml;

/// A kubeconfig with a context, a cluster and a user of each name. The first is the current one.
fn kubeconfig(names: &[&str], domain: &str) -> Value {
    let each = |what: &str, content: &dyn Fn(&str) -> Value| -> Vec<Value> {
        names.iter().map(|name| json!({"name": name, what: content(name)})).collect()
    };
    json!({
        "current-context": names[0],
        "contexts": each("context", &|name| json!({"cluster": name, "user": name, "namespace": name})),
        "clusters": each("cluster", &|name| json!({"server": format!("https://{name}.{domain}")})),
        "users": each("user", &|name| json!({"token": name})),
    })
}

/// Connects, and returns the host, `Authorization` header and default namespace in use, or the error message.
async fn outcome(options: &str, variables: &str) -> String {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join(".kube")).unwrap();
    for (file, content) in [
        (".kube/config", kubeconfig(&["home"], "test")),
        ("one", kubeconfig(&["a", "b"], "one.test")),
        ("two", kubeconfig(&["b", "c"], "two.test")),
    ] {
        std::fs::write(home.path().join(file), content.to_string()).unwrap();
    }
    let mut options = yaml(options);
    options["request_timeout"] = 30.into();
    // An empty variable hides the one that this process may have.
    let mut all = json!({"HOME": home.path(), "KUBECONFIG": "", "KUBERNETES_SERVICE_HOST": ""});
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("K8S_AUTH_")) {
        all[name] = "".into();
    }
    json_patch::merge(&mut all, &yaml(variables));

    let (fake, secrets) = (FakeCluster::default(), Secrets::new(false));
    let writer = match fake.connect_with(options, &environment(all), &secrets).await {
        Ok(writer) => writer,
        Err(error) => return error.to_string(),
    };
    writer.cluster().discover([("v1", "Event")]).await;
    let request = fake.take_requests().remove(0);
    let authorization = request.headers()["authorization"].to_str().unwrap();
    format!("{} {authorization} {}", request.uri().host().unwrap(), writer.cluster().default_namespace())
}

#[tokio::test]
async fn options_beat_variables_which_beat_kubeconfigs() {
    for (options, variables, expected) in [
        ("{}", "{}", "home.test Bearer home home"),
        ("{}", "{KUBECONFIG: ~/one}", "a.one.test Bearer a a"),
        ("{}", "{KUBECONFIG: ~/one, K8S_AUTH_KUBECONFIG: ~/two}", "b.two.test Bearer b b"),
        ("{kubeconfig: ~/one}", "{K8S_AUTH_KUBECONFIG: ~/two}", "a.one.test Bearer a a"),
        ("{kubeconfig: ~/one}", "{K8S_AUTH_CONTEXT: b}", "b.one.test Bearer b b"),
        ("{kubeconfig: ~/one, context: a}", "{K8S_AUTH_CONTEXT: b}", "a.one.test Bearer a a"),
        ("{host: other.test}", "{}", "other.test Bearer home home"),
        ("{api_key: given}", "{}", "home.test Bearer given home"),
        // A token beats a password, wherever each comes from.
        ("{username: u, password: p}", "{}", "home.test Bearer home home"),
    ] {
        assert_eq!(outcome(options, variables).await, expected, "{options} {variables}");
    }
}

#[tokio::test]
async fn a_host_with_credentials_loads_no_kubeconfig() {
    for (options, variables, expected) in [
        ("{host: h.test, api_key: given, kubeconfig: missing}", "{}", "h.test Bearer given default"),
        ("{host: h.test, username: u, password: p}", "{}", "h.test Basic dTpw default"),
        ("{kubeconfig: ~/one}", "{K8S_AUTH_HOST: h.test, K8S_AUTH_API_KEY: v}", "h.test Bearer v default"),
    ] {
        assert_eq!(outcome(options, variables).await, expected, "{options} {variables}");
    }
}

#[tokio::test]
async fn of_several_kubeconfigs_the_first_to_define_something_wins() {
    for (options, expected) in [
        ("{kubeconfig: '~/one:~/two', context: b}", "b.one.test Bearer b b"),
        ("{kubeconfig: [~/two, ~/one]}", "b.two.test Bearer b b"),
        ("{kubeconfig: [~/one, ~/two], context: c}", "c.two.test Bearer c c"),
        ("{kubeconfig: [~/missing, ~/two]}", "b.two.test Bearer b b"),
        ("{kubeconfig: ~/one, context: prod}", "the kubeconfig has no context 'prod'. It has: a, b"),
    ] {
        assert_eq!(outcome(options, "{}").await, expected, "{options}");
    }
}

#[tokio::test]
async fn an_entry_that_is_not_selected_may_be_odd() {
    let mut config = kubeconfig(&["a", "b"], "test");
    config["clusters"][0]["cluster"]["extensions"] = json!([{"name": "empty"}]);
    config["users"][1]["user"]["token"] = json!(["not text"]);
    assert_eq!(outcome(&json!({"kubeconfig": config}).to_string(), "{}").await, "a.test Bearer a a");
    let refusal = outcome(&json!({"kubeconfig": config, "context": "b"}).to_string(), "{}").await;
    assert!(refusal.contains("in the user 'b', 'token'"), "{refusal}");
}
