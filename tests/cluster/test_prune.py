"""apply_set, prune and append_hash."""

import json
import random

import pytest

from harness import manifests as m
from harness.control_plane import MARKER, eventually
from harness.sandbox import actions, by_name
from harness.servers import status

SET = {"apply_set": "app", "prune": True}
PART_OF = "applyset.kubernetes.io/part-of"


def recorded_kinds(k8s):
    return k8s.get("secrets", "app")["metadata"]["annotations"]["applyset.kubernetes.io/contains-group-kinds"]


@pytest.mark.smoke
def test_an_upgrade_of_thirty_resources_touches_only_what_changed(k8s, proxy):
    documents = [make(f"{make.__name__[0]}{n}") for n in range(10) for make in (m.config_map, m.deployment, m.service)]
    k8s.apply(documents, **SET)
    assert recorded_kinds(k8s) == "ConfigMap,Deployment.apps,Service"
    old = k8s.get("deployments", "d1")["metadata"]["uid"]
    documents = [d for d in documents if d["metadata"]["name"] not in ("c0", "s9", "d1")]
    documents += [m.deployment("d1", image="app:2"), m.config_map("new")]
    random.Random(1).shuffle(documents)
    expected = {"d1": "configured", "new": "created", "c0": "pruned", "s9": "pruned"}
    proxy.requests.clear()
    checked = k8s.check(documents, **SET)
    assert len(checked["diff"]) == 4 and not proxy.writes()
    for result in (checked, k8s.apply(documents, **SET)):
        assert {name: action for name, action in by_name(result).items() if action != "unchanged"} == expected
    assert len(proxy.writes_to_members()) == 4 and k8s.get("deployments", "d1")["metadata"]["uid"] == old
    assert not k8s.apply(documents, **SET)["changed"]


def test_a_new_api_version_updates_in_place(k8s):
    def scaler(version):
        spec = {"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}
        return [m.resource(f"autoscaling/{version}", "HorizontalPodAutoscaler", "web", spec=spec)]

    old = k8s.apply(scaler("v1"), **SET)["result"]["metadata"]["uid"]
    result = k8s.apply(scaler("v2"), **SET)
    assert actions(result) == ["unchanged"] and result["result"]["metadata"]["uid"] == old


def test_only_what_is_ours_alone_is_pruned(k8s, proxy):
    k8s.apply([m.config_map(name) for name in ("kept", "moved", "helm", "shared")] + [m.service()], **SET)
    label = k8s.get("configmaps", "kept")["metadata"]["labels"][PART_OF]
    k8s.create("configmaps", m.config_map("copy", labels={PART_OF: label}))
    k8s.edit("configmaps", "helm", {"metadata": {"annotations": {"meta.helm.sh/release-name": "r"}}})
    k8s.apply([m.config_map("shared", {"b": "2"})], file="other.yaml")
    k8s.apply([m.config_map("moved")], apply_set="other")
    bodies = []
    proxy.inject("DELETE", lambda relay: (bodies.append(relay.sent), relay.forward()))
    old = k8s.get("services", "web")["metadata"]
    result = k8s.apply([m.config_map("kept")], **SET)
    released = dict.fromkeys(["helm", "moved", "shared"], "released")
    assert by_name(result) == {"kept": "unchanged", "web": "pruned", **released} and len(result["warnings"]) == 3
    assert k8s.names("configmaps") == ["copy", "helm", "kept", "moved", "shared"]
    assert json.loads(bodies[0])["preconditions"] == {key: old[key] for key in ("uid", "resourceVersion")}
    assert recorded_kinds(k8s) == "ConfigMap" and not k8s.apply([m.config_map("kept")], **SET)["warnings"]


def test_a_guarded_member_fails_alone_and_stays_in_the_set(k8s, proxy):
    inside = m.config_map("inside", namespace=k8s.other)
    k8s.apply([m.config_map(), m.claim(), m.namespace(k8s.other), inside, m.service()], **SET)
    proxy.requests.clear()
    assert "'empty'" in k8s.fail([], **SET)["msg"]
    assert "Add PersistentVolumeClaim to allow_delete" in k8s.fail([m.config_map()], preflight=True, **SET)["msg"]
    assert not proxy.writes()
    expected = {"config": "configured", "inside": "unchanged", "data": "failed", "web": "pruned", k8s.other: "failed"}
    for verb in ("diff", "apply"):
        result = k8s.fail([m.config_map(data={"a": "2"}), inside], allow_delete=["Namespace"], verb=verb, **SET)
        assert by_name(result) == expected and "still in the set" in result["msg"]
    assert "Add Namespace to allow_delete" in k8s.fail([m.config_map()], apply_set="app", state="absent")["msg"]
    assert recorded_kinds(k8s) == "Namespace,PersistentVolumeClaim"
    assert actions(k8s.apply([], allow_delete=["Namespace", "PersistentVolumeClaim", "empty"], **SET)) == ["pruned"] * 2


def test_a_member_that_the_server_will_not_delete_keeps_only_its_namespace(k8s, proxy):
    documents = [m.config_map(), m.namespace(k8s.other), m.config_map("inside", namespace=k8s.other), m.service()]
    k8s.apply(documents, **SET)
    proxy.inject("DELETE .*/inside", status(403, "Forbidden"))
    result = k8s.fail(documents[:1], allow_delete=["Namespace"], **SET)
    assert by_name(result) == {"config": "unchanged", "inside": "failed", "web": "pruned", k8s.other: "skipped"}
    assert actions(k8s.apply(documents[:1], allow_delete=["Namespace"], **SET)) == ["unchanged", "pruned", "pruned"]


def test_a_secret_of_the_sets_name_is_never_taken_for_its_record(k8s):
    assert "another apply_set" in k8s.fail([m.secret("app")], **SET)["msg"]
    k8s.create("secrets", m.secret("app"))
    assert "another apply_set" in k8s.fail([m.config_map()], **SET)["msg"]


def test_nothing_is_pruned_after_a_failure(k8s):
    k8s.apply([m.config_map()], **SET)
    assert actions(k8s.fail([m.service(spec={"typo": 1})], continue_on_error=True, **SET)) == ["failed", "skipped"]
    assert k8s.get("configmaps", "config")


def test_a_killed_run_leaks_nothing(k8s, proxy):
    proxy.inject("PATCH .*/services/", lambda relay: (relay.commit(), relay.stall()))
    process = k8s.start([m.service(), m.config_map()], **SET)
    eventually(lambda: k8s.get("services", "web"))
    process.kill()
    process.communicate()
    assert by_name(k8s.apply([m.config_map()], **SET)) == {"config": "created", "web": "pruned"}


def test_a_set_may_hold_its_own_namespace_and_is_removed_whole(k8s):
    options = {"namespace": k8s.other, "apply_set": "app"}
    documents = [m.config_map(), m.namespace(k8s.other), m.service(namespace=k8s.name)]
    assert k8s.check(documents, **options)["changed"]
    k8s.apply(documents, **options)
    result = k8s.apply(documents[:1], state="absent", allow_delete=["Namespace"], **options)
    assert by_name(result) == {"config": "deleted", "web": "pruned", k8s.other: "pruned"}
    assert k8s.get("secrets", "app", k8s.other) is None


def test_hashed_config_rolls_the_pods_and_outlives_its_users(k8s, kubelet):
    def release(password):
        user = m.deployment(spec={"revisionHistoryLimit": 1}, envFrom=[{"secretRef": {"name": "secret"}}])
        documents = [m.secret(stringData={"p": f"{MARKER}{password}"}), user]
        return k8s.apply(documents, append_hash=True, wait=True, **SET)

    first = release(1)["resources"][0]["name"]
    second = release(2)
    assert actions(second) == ["created", "configured"] and k8s.get("secrets", first)
    container = k8s.get("deployments", "web")["spec"]["template"]["spec"]["containers"][0]
    assert container["envFrom"][0]["secretRef"]["name"] == second["resources"][0]["name"] != first
    release(3)
    eventually(lambda: release(3) and k8s.get("secrets", first) is None)
    assert k8s.get("secrets", second["resources"][0]["name"])


def test_hashing_does_not_hide_a_name_that_is_used_twice(k8s):
    assert "defined twice" in k8s.fail([m.config_map(), m.config_map(data={"a": "2"})], append_hash=True)["msg"]


def test_a_stateful_set_that_takes_its_claims_along_is_guarded(k8s):
    spec = {"volumeClaimTemplates": [m.claim()], "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}
    k8s.apply([m.config_map(), m.workload("StatefulSet", "db", spec)], **SET)
    assert "Add PersistentVolumeClaim to allow_delete" in k8s.fail([m.config_map()], **SET)["msg"]


def test_an_object_that_moves_to_another_group_of_the_same_store_is_not_pruned(k8s):
    about = {"kind": "Pod", "name": "p", "namespace": k8s.name}
    k8s.apply([m.resource("v1", "Event", "e", involvedObject=about)], **SET)
    result = k8s.apply([m.resource("events.k8s.io/v1", "Event", "e", regarding=about)], **SET)
    assert actions(result) == ["unchanged"] and k8s.get("events", "e")


@pytest.mark.parametrize("apply", [True, False])
def test_an_object_that_we_only_added_to_is_not_pruned(k8s, apply):
    k8s.create("secrets", m.secret(stringData={"a": MARKER}), "operator")
    k8s.kubectl("apply", "-f-", documents=[m.deployment(), m.config_map("theirs")])
    fragments = [m.secret(annotations={"a": "1"}), m.config_map("theirs", {"b": "2"})]
    fragments.append(m.resource("apps/v1", "Deployment", "web", spec={"replicas": 2}))
    assert [k8s.apply([*fragments, m.config_map()], apply=apply, **SET)["changed"] for _ in range(2)] == [True, False]
    result = k8s.apply([m.config_map()], **SET)
    assert actions(result) == ["unchanged"] + ["released"] * 3
    assert k8s.get("configmaps", "theirs")["data"] == {"a": "1"}
    assert k8s.get("deployments", "web")["spec"]["replicas"] == 2
    assert not {"labels", "annotations"} & k8s.get("secrets", "secret")["metadata"].keys()


def test_what_we_made_or_declared_whole_is_pruned_unless_kubectl_has_taken_it(k8s):
    k8s.kubectl("apply", "-f-", documents=[m.deployment("adopted"), m.service("adopted-too")])
    quota = m.resource("v1", "ResourceQuota", "quota", spec={"hard": {"pods": 100}})
    k8s.create("resourcequotas", quota, "OpenAPI-Generator")
    documents = [
        m.deployment("adopted"),
        m.service("adopted-too"),
        m.secret("filled"),
        m.service(),
        m.config_map(),
        quota,
    ]
    k8s.apply(documents, **SET)
    k8s.kubectl("rollout", "restart", "deployment/adopted")
    k8s.kubectl("apply", "-f-", documents=[m.service(spec={"selector": {"app": "other"}})])
    k8s.edit("secrets", "filled", {"stringData": {"a": MARKER}})
    result = k8s.apply([m.config_map()], **SET)
    assert by_name(result) == {
        "config": "unchanged",
        "web": "released",
        **dict.fromkeys(["adopted", "adopted-too", "filled", "quota"], "pruned"),
    }
    assert "kubectl apply" in result["warnings"][0]


def test_absent_releases_what_another_set_declares_and_its_namespace(k8s):
    documents = [m.namespace(k8s.other), m.config_map(), m.service(namespace=k8s.other)]
    k8s.apply(documents, **SET)
    k8s.apply(documents[2:], apply_set="other")
    removal = {"apply_set": "app", "state": "absent", "allow_delete": ["Namespace"]}
    result = k8s.apply(documents, **removal)
    assert actions(result) == ["released", "deleted", "released"] and "another set" in result["warnings"][0]
    assert actions(k8s.apply(documents, **removal)) == ["skipped", "unchanged", "skipped"]
    assert not k8s.apply(documents[2:], apply_set="other")["changed"]


def test_config_from_before_append_hash_outlives_its_users(k8s):
    documents = [m.config_map(), m.deployment(envFrom=[{"configMapRef": {"name": "config"}}])]
    k8s.apply(documents, **SET)
    eventually(lambda: k8s.list("replicasets"))
    limited = k8s.limit(["get", "list", "create", "patch"])
    assert actions(k8s.apply(documents, append_hash=True, preflight=True, **limited, **SET)) == [
        "created",
        "configured",
    ]


def test_preflight_tries_the_deletions_too(k8s, proxy):
    k8s.apply([m.config_map(), m.service()], **SET)
    limited = k8s.limit(["get", "list", "create", "patch"])
    proxy.requests.clear()
    result = k8s.fail([m.config_map(data={"a": "2"})], preflight=True, **limited, **SET)
    assert actions(result) == ["skipped", "failed"] and not proxy.writes()


def test_preflight_lets_a_deletion_pass_that_the_task_gets_the_right_to(k8s):
    verbs = ["get", "list", "create", "patch", "escalate"]
    k8s.apply([m.config_map(), m.service()], **SET)
    documents = [m.rights([*verbs, "delete"])[0], m.config_map()]
    assert actions(k8s.check(documents, preflight=True, **k8s.limit(verbs), **SET))[-1] == "pruned"


def test_pruning_does_not_list_every_kind_in_every_namespace(k8s, proxy):
    homes = [f"{k8s.other}{number}" for number in range(6)]
    documents = [manifest for home in homes for manifest in (m.namespace(home), m.config_map(namespace=home))]
    k8s.apply([*documents, m.secret(namespace=homes[0])], apply_set="app")
    proxy.requests.clear()
    assert k8s.apply(documents, apply_set="app", prune=True)["summary"]["pruned"] == 1
    assert proxy.count("configmaps.*labelSelector") <= 2
