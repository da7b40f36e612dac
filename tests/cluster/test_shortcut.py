"""The proof that a resource is unchanged: it must be cheap, and never wrong."""

import copy
import random
import re
import time

import pytest

from harness import manifests as m
from harness import tools
from harness.control_plane import eventually
from harness.sandbox import actions

ENV = [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]
PORTS = [{"containerPort": 80}, {"containerPort": 80, "protocol": "UDP"}]
CONTAINER = {
    "env": [ENV, ENV[::-1], ENV[:1], [{"name": "A", "value": "x"}], [{"name": "A"}], []],
    "ports": [PORTS, PORTS[::-1], PORTS[:1], [{"containerPort": 80, "name": "http"}]],
    "args": [["a"], ["a", "b"], []],
    "resources": [{}, {"limits": {"cpu": "500m"}}, {"limits": {"cpu": 0.5}}, {"limits": {"cpu": "1", "memory": "1Gi"}}],
    "livenessProbe": [{"tcpSocket": {"port": 80}}, {"tcpSocket": {"port": 80}, "timeoutSeconds": 1}],
}
METADATA = {
    "labels": [{"a": "1"}, {"a": "2"}, {"a": "1", "b": "1"}, {}],
    "finalizers": [["x.test/a"], ["x.test/a", "x.test/b"], ["x.test/b", "x.test/a"]],
}
SPEC = {"minReadySeconds": [0, 5], "revisionHistoryLimit": [10, 3]}


def edit(rng, manifest):
    container = manifest["spec"]["template"]["spec"]["containers"][0]
    place, choices = rng.choice(
        [(container, CONTAINER)] * 3 + [(manifest["metadata"], METADATA), (manifest["spec"], SPEC)]
    )
    key = rng.choice(list(choices))
    place[key] = copy.deepcopy(rng.choice(choices[key]))
    if rng.random() < 0.25:
        del place[key]


def content(deployment):
    return deployment["spec"], deployment["metadata"].get("labels"), deployment["metadata"].get("finalizers")


def test_the_verdict_agrees_with_the_servers_dry_run(k8s, proxy):
    rng = random.Random(1)
    documents = [m.deployment(f"d{number}", {"replicas": 0, "paused": True}) for number in range(30)]
    k8s.apply(documents)
    proofs = changes = 0
    for _ in range(12):
        expected = []
        for manifest in documents:
            name = manifest["metadata"]["name"]
            if rng.random() < 0.4:
                edit(rng, manifest)
            if rng.random() < 0.3:
                live = k8s.get("deployments", name)
                edit(rng, live)
                del live["metadata"]["resourceVersion"]
                k8s.plane.request("PUT", k8s.path("deployments", name), live)
            path = f"{k8s.path('deployments', name)}?fieldManager=k8s_template/app.yaml&force=true&dryRun=All"
            code, predicted = k8s.plane.request("PATCH", path, manifest, "application/apply-patch+yaml")
            is_same = code == 200 and content(predicted) == content(k8s.get("deployments", name))
            expected.append("unchanged" if is_same else "configured" if code == 200 else "failed")
        proxy.requests.clear()
        assert actions(k8s.apply(documents, continue_on_error=True, fails="failed" in expected)) == expected
        proofs += len(documents) - proxy.count("dryRun")
        changes += expected.count("configured")
    assert proofs > 150 and changes > 50


def test_an_unchanged_run_costs_a_few_reads(k8s, proxy):
    spec = {"replicas": 0}
    documents = [
        d
        for n in range(20)
        for d in (m.config_map(f"a{n}"), m.deployment(f"a{n}", spec, ports=PORTS[:1]), m.service(f"a{n}"))
    ]
    k8s.apply(documents)
    for run in (k8s.apply, k8s.check):
        proxy.requests.clear()
        assert not run(documents)["changed"]
        assert len(proxy.requests) == 3, proxy.requests


def test_strangers_are_not_listed(k8s, proxy):
    k8s.apply([m.config_map(f"a{number}") for number in range(200)], concurrency=8)
    for count, lists in ((3, 0), (10, 1)):
        documents = [m.config_map(f"z{number}") for number in range(count)]
        k8s.apply(documents)
        proxy.requests.clear()
        assert not k8s.apply(documents)["changed"]
        assert proxy.count(r"configmaps\?") == proxy.count(r"configmaps\?&limit=40$") == lists


@pytest.mark.parametrize("concurrency", [1, 8])
def test_what_has_gone_stale_during_a_wait_is_read_again_in_a_few_lists(k8s, proxy, concurrency):
    gate = m.namespace(k8s.other)
    documents = [m.config_map(f"c{number:03}", namespace=k8s.other) for number in range(700)]
    k8s.apply([gate, *documents], concurrency=8)
    proxy.requests.clear()
    rule = {"target": {"kind": "Namespace"}, "wait_until": "metadata.annotations.open == 'yes'"}
    task = k8s.start([gate, *documents], rules=[rule], concurrency=concurrency)
    eventually(lambda: proxy.count("watch=true"))
    time.sleep(5.5)
    assert k8s.plane.request("DELETE", k8s.path("configmaps", "c699", k8s.other))[0] == 200
    k8s.edit("namespaces", k8s.other, {"metadata": {"annotations": {"open": "yes"}}})
    assert k8s.finish(task)["summary"]["created"] == 1
    assert proxy.count("GET .*/configmaps") < 10


@pytest.mark.smoke
def test_the_kinds_that_need_no_discovery_are_as_the_server_serves_them(k8s, proxy):
    source = (tools.ROOT / "crates/cluster/src/discovery/everywhere.rs").read_text()
    rows = re.findall(r'\("(\S+)", "(\w+)", "(\w+)", (\w+), (\w+)\)', source)
    assert len(rows) == int(re.search(r"; (\d+)\] =", source)[1])
    for version, kind, plural, is_namespaced, has_status in rows:
        path = f"/apis/{version}" if "/" in version else "/api/v1"
        served = {entry["name"]: entry for entry in k8s.plane.request("GET", path)[1]["resources"]}
        found = (served[plural]["kind"], served[plural]["namespaced"], f"{plural}/status" in served)
        assert found == (kind, is_namespaced == "true", has_status == "true")
    k8s.apply([m.config_map(), m.deployment()])
    assert all("/namespaces/" in line for line in proxy.requests)
