"""What leaves a set is deleted only if it is ours alone, and is released otherwise."""

import base64

import pytest

from harness import manifests as m
from harness.control_plane import MARKER
from harness.sandbox import actions, by_name
from harness.servers import after

SET = {"apply_set": "app", "prune": True}
PART_OF = "applyset.kubernetes.io/part-of"
BASE = [m.config_map("base")]


def drop(k8s, documents, **options):
    """Declares the documents and then does not. Returns their actions, which check mode has predicted."""
    k8s.apply([*BASE, *documents], **SET)
    assert not k8s.apply([*BASE, *documents], **SET)["changed"]
    predicted, result = (run(BASE, **SET, **options) for run in (k8s.check, k8s.apply))
    assert actions(predicted) == actions(result) and actions(k8s.apply(BASE, **SET, **options)) == ["unchanged"]
    return actions(result)[1:]


@pytest.mark.smoke
def test_a_secret_of_which_we_set_one_key_keeps_the_others(k8s):
    k8s.kubectl("create", "secret", "generic", "secret", "--from-literal=user=shop")
    k8s.edit("secrets", "secret", {"stringData": {"password": MARKER}}, "kubectl-patch")
    assert drop(k8s, [m.secret(stringData={"user": "ours"})]) == ["released"]
    assert k8s.get("secrets", "secret")["data"] == {"password": base64.b64encode(MARKER.encode()).decode()}


def test_a_label_or_a_key_does_not_make_an_empty_object_ours(k8s):
    k8s.kubectl("create", "serviceaccount", "builder")
    k8s.kubectl("create", "configmap", "config")
    account = m.resource("v1", "ServiceAccount", "builder", labels={"team": "shop"})
    assert drop(k8s, [account, m.config_map()]) == ["released"] * 2
    assert "labels" not in k8s.get("serviceaccounts", "builder")["metadata"]
    assert "data" not in k8s.get("configmaps", "config")


def test_a_variable_that_we_added_to_somebodys_workload_goes(k8s):
    k8s.create("deployments", m.deployment(spec={"replicas": 0}))
    before = k8s.get("deployments", "web")["spec"]
    containers = [{"name": "app", "env": [{"name": "OURS", "value": "1"}]}, {"name": "sidecar", "image": "s:1"}]
    fragment = m.resource("apps/v1", "Deployment", "web", spec={"template": {"spec": {"containers": containers}}})
    assert drop(k8s, [fragment]) == ["released"] and k8s.get("deployments", "web")["spec"] == before


def test_a_field_that_the_object_cannot_do_without_stays(k8s):
    k8s.create("deployments", m.deployment(spec={"replicas": 0, "minReadySeconds": 1}))
    fragment = m.resource("apps/v1", "Deployment", "web", spec={"template": {"spec": m.pod_spec("app:2")}})
    assert drop(k8s, [fragment]) == ["released"]
    assert k8s.get("deployments", "web")["spec"]["template"]["spec"]["containers"][0]["image"] == "app:2"


@pytest.mark.parametrize("maker", ["someone", "OpenAPI-Generator"])
def test_what_a_template_declared_whole_is_pruned(k8s, maker):
    documents = [m.deployment(spec={"replicas": 0}), m.config_map(), m.service()]
    for plural, document in zip(("deployments", "configmaps", "services"), documents, strict=True):
        k8s.create(plural, document, maker)
    assert drop(k8s, documents) == ["pruned"] * 3


@pytest.mark.smoke
def test_what_somebody_creates_just_before_we_would_is_theirs(k8s, proxy):
    theirs = m.config_map(data={"theirs": "precious"})
    proxy.inject("PATCH .*/configmaps/config", after(lambda: k8s.create("configmaps", theirs)))
    assert actions(k8s.apply([*BASE, m.config_map()], **SET)) == ["created", "configured"]
    assert actions(k8s.apply(BASE, **SET)) == ["unchanged", "released"]
    assert k8s.get("configmaps", "config")["data"] == theirs["data"]


def test_a_mark_that_comes_just_before_the_deletion_is_heeded(k8s, proxy):
    k8s.apply([*BASE, m.config_map()], **SET)
    mark = {"metadata": {"annotations": {"k8s-template/keep": "true"}}}
    proxy.inject("DELETE", after(lambda: k8s.edit("configmaps", "config", mark)))
    assert actions(k8s.apply(BASE, **SET)) == ["unchanged", "released"] and k8s.get("configmaps", "config")["data"]


def test_what_carries_a_keep_mark_stays_whole_and_the_rest_is_pruned(k8s):
    marks = {
        "k8s-template/keep": "true",
        "helm.sh/resource-policy": "keep",
        "argocd.argoproj.io/sync-options": "Prune=false",
        "kustomize.toolkit.fluxcd.io/prune": "disabled",
        "kapp.k14s.io/delete-strategy": "orphan",
    }
    kept = [m.config_map(f"kept{n}", annotations={key: value}) for n, (key, value) in enumerate(marks.items())]
    claim = m.claim()
    claim["metadata"]["annotations"] = {"k8s-template/keep": "true"}
    assert drop(k8s, [*kept, claim, m.service()]) == ["released"] * 6 + ["pruned"]
    for document in kept:
        live = k8s.get("configmaps", document["metadata"]["name"])
        assert (live["data"], live["metadata"]["annotations"]) == (
            document["data"],
            document["metadata"]["annotations"],
        )
        assert "labels" not in live["metadata"]


def test_keep_outlasts_rollback_recreate_and_the_removal_of_the_set(k8s):
    def kept(kind):
        return m.secret(type=kind, annotations={"k8s-template/keep": "true"})

    result = k8s.fail([kept("a/b"), m.service(typo=1)], rollback=True, apply_set="app")
    assert result["resources"][0]["rolled_back"] is False
    assert "k8s-template/keep" in k8s.fail([kept("c/d")], recreate=True, apply_set="app")["msg"]
    for action in ("released", "skipped"):
        assert actions(k8s.apply([kept("a/b")], state="absent", apply_set="app")) == [action]
    assert k8s.names("secrets") == ["secret"]


def test_a_namespace_is_not_pruned_with_what_others_keep_in_it(k8s):
    k8s.apply([*BASE, m.namespace(k8s.other)], **SET)
    k8s.apply([m.config_map(namespace=k8s.other)], apply_set="other")
    result = k8s.apply(BASE, allow_delete=["Namespace"], **SET)
    assert actions(result) == ["unchanged", "released"] and f"ConfigMap/{k8s.other}/config" in result["warnings"][0]


@pytest.mark.smoke
@pytest.mark.parametrize("first_to_leave", [0, 1])
@pytest.mark.parametrize("same_name", [False, True])
def test_two_sets_share_an_object_until_both_have_let_go(k8s, proxy, same_name, first_to_leave):
    k8s.create("namespaces", m.namespace(k8s.other))
    sets = [SET, {**SET, "namespace": k8s.other} if same_name else {**SET, "apply_set": "blog"}]

    def run(number, shares=True):
        common = m.config_map("common", {"both": "x", f"only{number}": "x"}, namespace=k8s.name)
        return k8s.apply([m.config_map(f"own{number}"), *[common] * shares], **sets[number])

    for _ in range(2):
        proxy.requests.clear()
        results = [run(0), run(1)]
    assert not proxy.writes() and not any(result["changed"] or result["warnings"] for result in results)
    last = 1 - first_to_leave
    assert by_name(run(first_to_leave, shares=False))["common"] == "released"
    assert k8s.get("configmaps", "common")["data"] == {"both": "x", f"only{last}": "x"}
    assert not run(last)["changed"] and by_name(run(last, shares=False))["common"] == "pruned"


def test_a_value_that_kubectl_had_set_too_outlasts_our_fragment(k8s):
    k8s.kubectl("create", "configmap", "config", "--from-literal=a=1", "--from-literal=b=2")
    k8s.apply([*BASE, m.config_map(data={"a": "1"})], **SET)
    assert by_name(k8s.apply(BASE, **SET))["config"] == "released"
    assert k8s.get("configmaps", "config")["data"] == {"a": "1", "b": "2"}


@pytest.mark.parametrize(("file", "action"), [("other.yaml", "released"), ("app.yaml", "pruned")])
def test_what_another_template_made_is_not_pruned(k8s, file, action):
    k8s.apply([m.config_map()], file=file)
    k8s.apply([*BASE, m.config_map()], file="app.yaml", **SET)
    assert by_name(k8s.apply(BASE, file="app.yaml", **SET))["config"] == action


def test_an_earlier_label_is_no_leave_to_recreate(k8s):
    k8s.create("configmaps", m.config_map(data={"theirs": "1"}, immutable=True))
    uid, labelled = k8s.uid("configmaps", "config"), m.resource("v1", "ConfigMap", "config", labels={"x": "y"})
    k8s.apply([labelled])
    assert "was there before" in k8s.fail([{**labelled, "data": {"mine": "1"}}], recreate=True)["msg"]
    assert k8s.uid("configmaps", "config") == uid
