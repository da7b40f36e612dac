"""preflight, rollback, recreate and concurrency."""

import json

import pytest

from harness import manifests as m
from harness.control_plane import eventually
from harness.sandbox import actions, by_name

BAD = m.deployment("bad", {"replicas": -1})


def relabelled(manifest):
    manifest["spec"]["selector"]["matchLabels"]["new"] = manifest["spec"]["template"]["metadata"]["labels"]["new"] = "x"
    return manifest


def typed(*names):
    return {"properties": {name: {"type": "string"} for name in names}}


def test_preflight_reports_every_refusal_and_writes_nothing(k8s, proxy):
    result = k8s.fail([m.config_map(), BAD, m.service(spec={"typo": 1})], preflight=True)
    assert actions(result) == ["skipped", "failed", "failed"] and not proxy.writes()
    assert "spec.replicas" in result["msg"] and "spec.typo" in result["msg"]


def test_preflight_does_not_refuse_what_depends_on_earlier_documents(k8s):
    documents = [
        m.namespace(k8s.other),
        m.config_map(namespace=k8s.other),
        m.resource("v1", "ServiceAccount", "runner"),
        m.resource("scheduling.k8s.io/v1", "PriorityClass", k8s.name, value=1),
        m.pod("a", serviceAccountName="runner"),
        m.pod("b", priorityClassName=k8s.name),
    ]
    k8s.apply([*documents, m.crd(k8s.group, typed("a")), m.widget(k8s.group, a="1")], preflight=True)
    upgrade = [
        m.crd(k8s.group, typed("a", "b"), ("v1", "v2")),
        m.widget(k8s.group, b="1"),
        m.widget(k8s.group, "w2", "v2"),
    ]
    assert (
        actions(k8s.check(upgrade))
        == actions(k8s.apply(upgrade, preflight=True))
        == ["configured", "configured", "created"]
    )
    assert "nobody" in k8s.fail([m.config_map("new"), m.pod("c", serviceAccountName="nobody")], preflight=True)["msg"]
    assert k8s.get("configmaps", "new") is None


@pytest.mark.smoke
def test_rollback_restores_content_and_ownership(k8s):
    k8s.apply([m.config_map(data={"a": "1", "b": "2"})])
    before = k8s.get("configmaps", "config")
    documents = [
        m.config_map(data={"a": "9", "c": "3"}, labels={"l": "v"}),
        m.service(),
        m.claim(),
        BAD,
        m.config_map("late"),
    ]
    result = k8s.fail(documents, rollback=True)
    assert actions(result) == ["rolled_back", "rolled_back", "created", "failed", "skipped"]
    assert (
        "spec.replicas" in result["msg"] and f"Not rolled back: PersistentVolumeClaim/{k8s.name}/data" in result["msg"]
    )
    after = k8s.get("configmaps", "config")
    after["metadata"]["resourceVersion"] = before["metadata"]["resourceVersion"]
    assert after == before and k8s.get("services", "web") is None and k8s.get("persistentvolumeclaims", "data")
    assert (
        actions(k8s.fail([m.claim("more"), BAD], rollback=True, allow_delete=["PersistentVolumeClaim"]))[0]
        == "rolled_back"
    )


def test_a_failed_wait_rolls_back(k8s, kubelet):
    k8s.apply([m.deployment()], wait=True, apply_set="app")
    result = k8s.fail(
        [m.config_map(), m.deployment(image="missing:1")], wait=True, wait_timeout=1, rollback=True, apply_set="app"
    )
    assert [(r["action"], r["rolled_back"]) for r in result["resources"]] == [("rolled_back", True), ("failed", True)]
    assert f"Rolled back: Deployment.apps/{k8s.name}/web." in result["msg"]
    assert not k8s.apply([m.deployment()], wait=True, apply_set="app")["changed"]


@pytest.mark.smoke
def test_recreate_needs_the_option_and_a_sole_complaint(k8s):
    k8s.apply([m.deployment()])
    old = k8s.uid("deployments", "web")
    message = k8s.fail([relabelled(m.deployment())])["resources"][0]["error"]["message"]
    assert message == "spec.selector: the field is immutable. Set recreate: true to delete and create it"
    k8s.fail([relabelled(m.deployment(spec={"replicas": -1}))], recreate=True)
    k8s.fail([relabelled(m.deployment(spec={"typo": 1}))], recreate=True)
    assert actions(k8s.check([relabelled(m.deployment())], recreate=True)) == ["replaced"]
    assert k8s.uid("deployments", "web") == old
    assert actions(k8s.apply([relabelled(m.deployment())], recreate=True)) == ["replaced"]
    assert k8s.uid("deployments", "web") != old
    assert actions(k8s.apply([relabelled(m.deployment())], recreate=True)) == ["unchanged"]


def test_recreate_knows_each_kinds_wording(k8s):
    def binding(role):
        reference = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": role}
        return m.resource("rbac.authorization.k8s.io/v1", "RoleBinding", "b", roleRef=reference)

    k8s.apply([m.job(), m.config_map(immutable=True), m.service(), binding("a"), m.secret(type="a/b"), m.pod()])
    changed = [
        m.job(image="app:2"),
        m.config_map(data={"a": "2"}, immutable=True),
        m.service(spec={"clusterIP": "None"}),
        binding("b"),
        m.secret(type="c/d"),
        m.pod(hostname="h"),
    ]
    assert set(actions(k8s.apply(changed, recreate=True))) == {"replaced"}


def test_recreate_tries_the_creation_before_it_deletes(k8s):
    k8s.apply([m.pod()])
    old = k8s.uid("pods", "pod")
    assert "nobody" in k8s.fail([m.pod(serviceAccountName="nobody")], recreate=True)["msg"]
    assert k8s.uid("pods", "pod") == old


def test_a_recreated_stateful_set_keeps_its_pods(k8s, kubelet):
    k8s.apply([m.workload("StatefulSet", "db")], wait=True)
    old = k8s.uid("pods", "db-0")
    changed = [m.workload("StatefulSet", "db", {"podManagementPolicy": "Parallel"})]
    assert "spec.podManagementPolicy" in k8s.fail(changed)["msg"]
    assert actions(k8s.apply(changed, recreate=True, wait=True)) == ["replaced"]
    assert k8s.uid("pods", "db-0") == old


def test_recreate_guards_claims_and_custom_resources(k8s):
    rule = [{"rule": "self == oldSelf", "message": "Value is immutable"}]
    crd = m.crd(k8s.group, {"properties": {"a": {"type": "string", "x-kubernetes-validations": rule}}})
    k8s.apply([m.claim(), crd, m.widget(k8s.group, a="1")])
    for manifest in (m.claim(accessModes=["ReadWriteMany"]), m.widget(k8s.group, a="2")):
        assert "allow_delete" in k8s.fail([manifest], recreate=True)["msg"]
        assert actions(k8s.apply([manifest], recreate=True, allow_delete=[manifest["kind"]])) == ["replaced"]


def test_concurrency_keeps_the_order_of_results_and_stops_starting(k8s):
    maps = [m.config_map(f"c{number}") for number in range(60)]
    result = k8s.fail([*maps[:5], BAD, *maps[5:], m.namespace(k8s.other)], concurrency=4, namespace=k8s.other)
    assert list(by_name(result)) == [k8s.other, *(f"c{n}" for n in range(5)), "bad", *(f"c{n}" for n in range(5, 60))]
    created = [name for name, action in by_name(result).items() if action == "created"][1:]
    assert result["summary"]["skipped"] > 20
    assert eventually(
        lambda: sorted(created) == sorted(item["metadata"]["name"] for item in k8s.list("configmaps", k8s.other))
    )


def test_continue_on_error_tries_the_rest_and_still_fails(k8s):
    result = k8s.fail([BAD, m.resource("v1", "Nope", "n"), m.config_map()], continue_on_error=True)
    assert actions(result) == ["failed", "failed", "created"]


def test_rollback_brings_back_what_was_recreated_or_keeps_what_that_needs(k8s):
    def release(version):
        job = m.job(image=f"app:{version}")
        job["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"configMapRef": {"name": "config"}}]
        return [
            m.config_map(data={"v": version}),
            job,
            m.deployment() if version == "1" else relabelled(m.deployment()),
        ]

    k8s.apply(release("1"), append_hash=True)
    result = k8s.fail([*release("2"), BAD], append_hash=True, recreate=True, rollback=True)
    assert actions(result) == ["created", "replaced", "rolled_back", "failed"] and len(k8s.names("configmaps")) == 2
    assert not k8s.apply([m.deployment()])["changed"]


def test_the_old_object_comes_back_if_its_successor_is_refused(k8s):
    taken = k8s.apply([m.service("other")])["result"]["spec"]["clusterIP"]
    old = k8s.apply([m.service()])["result"]["spec"]
    assert "the old one was created again" in k8s.fail([m.service(spec={"clusterIP": taken})], recreate=True)["msg"]
    assert k8s.get("services", "web")["spec"] == old


def test_pods_that_a_new_stateful_set_cannot_adopt_are_warned_of(k8s):
    k8s.apply([m.workload("StatefulSet", "db")])
    assert "old Pods" in k8s.check([relabelled(m.workload("StatefulSet", "db"))], recreate=True)["warnings"][0]


def test_the_immutable_field_is_named_where_the_server_blames_the_whole_spec(k8s):
    def pod(value):
        return m.pod(**m.pod_spec(env=[{"name": "A", "value": value}]), tolerations=[{"key": "k"}])

    k8s.apply([pod("1"), m.workload("StatefulSet", "db", {"podManagementPolicy": "Parallel"})])
    result = k8s.fail([pod("2"), m.workload("StatefulSet", "db")], continue_on_error=True)
    assert [r["error"]["fields"] for r in result["resources"]] == [["spec.containers"], ["spec.podManagementPolicy"]]


def test_preflight_excuses_only_what_an_earlier_change_can_cure(k8s, proxy):
    def exposed(name, **port):
        return m.service(name, {"type": "NodePort", "ports": [{"port": 80, **port}]})

    k8s.apply([m.crd(k8s.group, typed("a"))])
    taken = k8s.apply([exposed("holder")])["result"]["spec"]["ports"][0]["nodePort"]
    labelled = m.crd(k8s.group, typed("a"))
    labelled["metadata"]["labels"] = {"l": "v"}
    proxy.requests.clear()
    k8s.fail([labelled, m.widget(k8s.group, typo="1")], preflight=True)
    k8s.fail([m.service(), exposed("new", nodePort=taken)], preflight=True)
    assert not proxy.writes()
    assert (
        actions(k8s.check([m.service("holder", {"type": "ClusterIP"}), exposed("new", nodePort=taken)]))[1] == "created"
    )


def test_what_was_judged_by_an_old_schema_is_a_guess(k8s):
    k8s.apply([m.crd(k8s.group, typed("a"))])
    result = k8s.check([m.crd(k8s.group, typed("a", "b")), m.widget(k8s.group, a="1")])
    assert [resource["validated"] for resource in result["resources"]] == [True, False]
    dropped = k8s.check([m.crd(k8s.group, typed("b")), m.widget(k8s.group, a="1")], fails=True)
    assert "a is not a known field" in dropped["msg"]


def test_a_custom_resource_is_restored_after_its_schema(k8s):
    k8s.apply([m.crd(k8s.group, typed("a")), m.widget(k8s.group, a="old")])
    result = k8s.fail([m.crd(k8s.group, typed("b")), m.widget(k8s.group, b="new"), BAD], rollback=True)
    assert actions(result) == ["rolled_back", "rolled_back", "failed"] and k8s.get("widgets", "widget")["a"] == "old"


def test_rollback_keeps_the_namespace_of_what_it_keeps(k8s):
    options = {"namespace": k8s.other, "rollback": True, "allow_delete": ["Namespace"]}
    assert actions(k8s.fail([m.namespace(k8s.other), m.claim(), BAD], **options)) == ["created", "created", "failed"]
    assert k8s.get("namespaces", k8s.other)["status"]["phase"] == "Active"


def test_the_pod_that_a_rolled_back_stateful_set_keeps_is_reported_and_keeps_its_config(k8s, kubelet):
    def release(image):
        user = m.workload("StatefulSet", "db", image=image, envFrom=[{"configMapRef": {"name": "config"}}])
        return [m.config_map(data={"image": image}), user]

    k8s.apply(release("app:1"), append_hash=True, wait=True)
    result = k8s.fail(release("crash:1"), append_hash=True, wait=True, wait_timeout=2, rollback=True)
    assert "Delete that Pod" in result["resources"][1]["warnings"][0] and len(k8s.names("configmaps")) == 2


def test_the_diff_of_a_recreated_job_has_its_own_name(k8s):
    k8s.apply([m.job()])
    after = k8s.check([m.job(image="app:2")], recreate=True)["diff"][0]["after"]
    assert "job-name: job\n" in after and "dry-run" not in after


@pytest.mark.parametrize(
    "change",
    [
        {"containers": [{"name": "app", "image": "app:1"}, {"name": "more", "image": "app:1"}]},
        {"tolerations": [{"key": "other"}]},
        {"activeDeadlineSeconds": 900},
    ],
)
def test_what_only_a_new_pod_gets_past_counts_as_immutable(k8s, change):
    spec = {"tolerations": [{"key": "k"}], "activeDeadlineSeconds": 600}
    k8s.apply([m.pod(**spec)])
    assert "Set recreate: true" in k8s.fail([m.pod(**{**spec, **change})])["msg"]
    assert actions(k8s.apply([m.pod(**{**spec, **change})], recreate=True)) == ["replaced"]


def test_a_smaller_claim_is_guarded_and_says_why(k8s):
    k8s.apply([m.claim()])
    assert "may lose data" in k8s.fail([m.claim(resources={"requests": {"storage": "1Mi"}})], recreate=True)["msg"]


@pytest.mark.parametrize(("flags", "seconds"), [("=0", 1), ("=0 --force", 0), (" -1", None), ("=5", 5)])
def test_a_grace_period_of_zero_forces_nothing(k8s, proxy, flags, seconds):
    k8s.apply([m.config_map()])
    sent = []
    proxy.inject("DELETE", lambda relay: (sent.append(json.loads(relay.sent)), relay.forward()))
    k8s.run("delete", "app.yaml", *f"--grace-period{flags}".split())
    assert sent[0].get("gracePeriodSeconds") == seconds
