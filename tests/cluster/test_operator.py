"""Inside an Ansible operator, whose proxy adds owners and answers from a cache."""

import re

import pytest

from harness import manifests as m
from harness.operator import OperatorProxy
from harness.sandbox import actions
from harness.servers import Relay, after, status, steps

SET = {"apply_set": "app", "prune": True}


@pytest.fixture
def operator(k8s):
    k8s.create("secrets", m.secret("parent"))
    with OperatorProxy(k8s.plane) as proxy:
        k8s.environment["KUBECONFIG"] = k8s.write([proxy.kubeconfig(k8s.get("secrets", "parent"))], "kubeconfig")
        yield proxy


def owners(k8s, plural, name):
    return [owner["name"] for owner in k8s.get(plural, name)["metadata"].get("ownerReferences", [])]


@pytest.mark.parametrize("options", [{}, SET])
def test_what_we_create_has_its_owner_once_and_a_dropped_field_still_goes(k8s, operator, options):
    def release(*keys):
        return [m.config_map(data=dict.fromkeys(keys, "1")), m.deployment(env=[{"name": key} for key in keys])]

    assert not k8s.check(release("a", "b"), **options)["warnings"] and not operator.writes()
    runs = [k8s.apply(release(*keys), **options) for keys in ("ab", "ab", "a", "a", "ab")]
    assert [run["changed"] for run in runs] == [True, False, True, False, True]
    assert not any(run["warnings"] for run in runs)
    k8s.apply(release("b"), **options)
    assert owners(k8s, "configmaps", "config") == owners(k8s, "deployments", "web") == ["parent"]
    assert k8s.get("configmaps", "config")["data"] == {"b": "1"}
    assert k8s.get("deployments", "web")["spec"]["template"]["spec"]["containers"][0]["env"] == [{"name": "b"}]


def test_a_whole_number_with_a_point_fits_an_integer_as_it_does_in_an_apply(k8s, operator):
    assert actions(k8s.apply([m.service(spec={"ports": [{"port": 8080.0}]})])) == ["created"]
    assert k8s.get("services", "web")["spec"]["ports"][0]["port"] == 8080
    assert owners(k8s, "services", "web") == ["parent"]


def test_prune_rollback_and_recreate_still_know_what_is_ours(k8s, operator):
    k8s.apply([m.config_map(immutable=True), m.service()], **SET)
    assert owners(k8s, "secrets", "app") == ["parent"]
    changed = [m.config_map(data={"a": "2"}, immutable=True)]
    assert actions(k8s.apply(changed, recreate=True, **SET)) == ["replaced", "pruned"]
    assert owners(k8s, "configmaps", "config") == ["parent"]
    assert actions(k8s.fail([m.deployment(), m.service("Bad")], rollback=True)) == ["rolled_back", "failed"]


def test_an_owner_that_is_declared_or_elsewhere(k8s, operator):
    owned, reference = m.config_map(), {"apiVersion": "v1", "kind": "Secret", "name": "parent", "controller": True}
    owned["metadata"]["ownerReferences"] = [{**reference, "uid": k8s.uid("secrets", "parent")}]
    k8s.apply([owned, m.namespace(k8s.other, annotations={"a": "1"})])
    k8s.apply([owned, m.namespace(k8s.other)])
    assert owners(k8s, "configmaps", "config") == ["parent"]
    marks = k8s.get("namespaces", k8s.other)["metadata"]["annotations"]
    assert marks == {"operator-sdk/primary-resource": f"{k8s.name}/parent"}


def test_a_controller_that_writes_at_once_keeps_its_field(k8s, operator):
    operator.inject("^PATCH (?!.*dryRun)", after(lambda: k8s.edit("configmaps", "config", {"data": {"theirs": "1"}})))
    k8s.apply([m.config_map()])
    k8s.apply([m.config_map(data={"b": "1"})])
    assert k8s.get("configmaps", "config")["data"] == {"b": "1", "theirs": "1"}


@pytest.mark.parametrize("count", [1, 10])
@pytest.mark.parametrize("options", [{}, {"apply": False}])
def test_a_lagging_cache_does_not_hide_a_change(k8s, operator, count, options):
    def release(value):
        return [m.config_map(f"c{number}", {"a": value}) for number in range(count)]

    assert [k8s.apply(release(value), **options)["changed"] for value in "11211"] == [True, False, True, True, False]
    k8s.delete("configmaps", "c0")
    assert actions(k8s.apply(release("1"), **options))[0] == "created" and operator.cache


def test_a_wait_believes_neither_the_cache_nor_a_watch_on_one_name(k8s, operator, kubelet):
    k8s.apply([m.deployment()], wait=True)
    operator.cache.clear()
    assert not k8s.apply([m.deployment()], wait=True)["changed"]
    assert "timed out" in k8s.fail([m.deployment(image="missing")], wait=True, wait_timeout=2)["msg"]
    assert k8s.apply([m.deployment(image="app:2")], wait=True)["resources"][0]["ready"]
    assert k8s.apply([m.deployment()], state="absent", wait=True)["changed"]
    assert not operator.count("metadata.name")


def test_a_refused_confirmation_does_not_make_the_cache_true(k8s, operator):
    k8s.apply(definition=m.config_map())
    k8s.apply(definition=m.config_map())
    k8s.edit("configmaps", "config", {"data": {"a": "2"}})
    operator.inject(r"^PATCH .*\?dryRun", status(403, "Forbidden"), times=-1)
    assert k8s.apply(definition=m.config_map())["changed"]


def test_a_lost_answer_to_the_creation_leaves_the_fields_ours(k8s, operator):
    operator.inject(
        "^POST .*/configmaps",
        steps(lambda _relay: k8s.create("configmaps", first, "k8s_template/app.yaml"), Relay.reset),
    )
    first = m.config_map(data={"a": "1", "b": "1"})
    assert actions(k8s.apply([first])) == ["created"]
    k8s.apply([m.config_map()])
    assert k8s.get("configmaps", "config")["data"] == {"a": "1"}


def test_one_object_of_each_kind_is_read_by_name_so_that_a_restarted_proxy_watches_it(k8s, operator):
    k8s.create("configmaps", m.config_map("c7"))
    documents = [m.config_map(f"c{number}") for number in range(8)]
    k8s.apply(documents)
    operator.requests.clear()
    assert not k8s.apply(documents)["changed"]
    (name,) = [line.rpartition("/")[2] for line in operator.requests if re.match("GET .*/configmaps/", line)]
    assert owners(k8s, "configmaps", name) == ["parent"]


def test_no_forbidden_read_is_tried_since_the_proxy_would_hold_it_back(k8s, operator, kubelet):
    k8s.limit(["get", "list", "watch", "create", "patch"], ["deployments", "pods", "replicasets", "secrets"])
    operator.account = "limited"
    k8s.apply([m.deployment(spec={"replicas": 1})])
    k8s.edit("deployments", "web", {"spec": {"replicas": 3}})
    failed = k8s.fail([m.deployment(spec={"replicas": 2}, image="missing")], wait=True, wait_timeout=3)
    assert "events" in failed["msg"] + str(failed["warnings"]) and operator.forbidden_reads == []
