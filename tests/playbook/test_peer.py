"""The same tasks through kubernetes.core and through us end alike."""

import json
import re
import subprocess

import pytest
import yaml

from harness import manifests as m
from harness import operator, tools
from harness.playbooks import INFO, LOOKUP, MODULE
from harness.servers import Handler, Server

# Only the main pair of versions is installed with the peer.
__test__ = tools.ANSIBLE is None
PEER = "kubernetes.core.k8s"
VOLATILE = {"uid", "resourceVersion", "creationTimestamp", "generation", "managedFields", "namespace", "status"}
VOLATILE |= {"clusterIP", "clusterIPs", "annotations"}


def stable(value):
    if isinstance(value, dict):
        return {key: stable(item) for key, item in value.items() if key not in VOLATILE}
    if isinstance(value, list):
        return [stable(item) for item in value]
    return re.sub(r"^made-\w{5}$", "made-", value) if isinstance(value, str) else value


def scenario(url):
    labelled = [m.config_map(f"l{n}", labels={"tier": tier}) for n, tier in enumerate("aab")]
    patch = {"spec": {"template": {"spec": {"containers": [{"name": "side", "image": "side:1"}]}}}}
    web = {"kind": "Deployment", "name": "web"}
    return [
        {"definition": m.config_map()},
        {"definition": m.config_map(), "wait": "yes", "wait_timeout": "30"},
        {"inline": yaml.safe_dump_all([m.config_map(data={"b": "2"}), m.deployment(spec={"replicas": 0})])},
        {"resource_definition": [m.service(), yaml.safe_dump(m.secret(stringData={"a": "1"}))]},
        {"kind": "cm", "name": "config", "definition": {"data": {"a": None}}},
        {"kind": "configmaps", "name": "bare"},
        {**web, "definition": patch},
        {**web, "api": "apps/v1", "definition": patch, "merge_type": "merge"},
        {**web, "state": "patched", "definition": {"metadata": {"labels": {"p": "1"}}}},
        {"kind": "ConfigMap", "name": "nobody", "state": "patched"},
        {"definition": m.config_map(data={"only": "this"}), "force": True},
        {"definition": m.config_map(data={"only": "this"}), "force": "true"},
        {
            "definition": m.config_map("applied", {"a": "1", "b": "2"}),
            "apply": True,
            "server_side_apply": {"field_manager": "me"},
        },
        {"definition": m.config_map("applied"), "apply": True, "server_side_apply": {"field_manager": "me"}},
        {"definition": m.config_map("hashed", {"k": "é"}), "append_hash": True},
        {"definition": m.config_map(None), "generate_name": "made-"},
        {
            "definition": {"apiVersion": "v1", "kind": "ConfigMapList", "items": labelled},
            "label_selectors": ["tier in (a)"],
        },
        {"definition": labelled[2], "hidden_fields": ["metadata.labels[tier]", "data"]},
        {"src": "plain.yaml", "apply": False},
        {"src": url, "apply": False},
        {"template": {"path": "t.j2", "variable_start_string": "[[", "variable_end_string": "]]"}, "apply": False},
        {
            "api_version": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "definition": {"spec": {"resourceAttributes": {"verb": "get"}}},
        },
        {"kind": "ConfigMap", "state": "absent", "label_selectors": "tier in (a,c)"},
        {"kind": "ConfigMap", "state": "absent", "label_selectors": ["tier=a"]},
        {"kind": "svc", "name": "web", "state": "absent", "delete_options": {"propagationPolicy": "Background"}},
        {"kind": "svc", "name": "web", "state": "absent"},
        {"kind": "Secret", "state": "absent", "delete_all": True},
    ]


def test_the_same_tasks_end_in_the_same_objects(k8s, ansible):
    class Manifest(Handler):
        def do_GET(self):
            if self.path == "/latest":
                return self.answer(302, b"", [("Location", "/v1/fetched.yaml")])
            self.answer(200, m.config_map("fetched"))

    k8s.write([m.config_map("plain", {"kept": "{{ as it is }}"})], "files/plain.yaml")
    k8s.write([m.config_map("t[[ 1 + 1 ]]")], "t.j2")
    k8s.apply([m.namespace(k8s.other)])
    with Server(Manifest) as server:
        tasks = scenario(f"{server.url}/latest")
        theirs = ansible.play(
            [{PEER: {**task, "namespace": k8s.other}} for task in tasks], env={"TMPDIR": str(k8s.folder)}
        ).results
        ours = ansible.play([{MODULE: {**task, "namespace": k8s.name, "show_secrets": True}} for task in tasks]).results
    for task, peer, our in zip(tasks, theirs, ours, strict=True):
        assert not peer["failed"] and not our["failed"], (task, peer.get("msg"), our.get("msg"))
        assert our["changed"] == peer["changed"], task
        if task.get("state") == "absent" and "label_selectors" in task:
            assert len({(type(r["result"]), len(r["result"]), r["method"]) for r in (our, peer)}) == 1, task
        elif task.get("state") != "absent":
            shapes = [
                [
                    {key: stable(entry.get(key)) for key in ("changed", "method", "result")} | {"msg": "msg" in entry}
                    for entry in r["result"].get("results", [r])
                ]
                for r in (our, peer)
            ]
            assert shapes[0] == shapes[1], task
    for plural in ("configmaps", "secrets", "services", "deployments"):
        assert stable(k8s.list(plural)) == stable(k8s.list(plural, k8s.other))


def test_what_the_peer_made_is_taken_over_unchanged(k8s, ansible):
    k8s.write(
        [m.deployment(readinessProbe={"tcpSocket": {"port": 1}}), m.service(), m.secret(stringData={"a": "1"})], "a.j2"
    )
    tasks = [{module: {"template": file, "namespace": k8s.name}} for module, file in [(PEER, "a.j2"), (MODULE, "a.j2")]]
    run = ansible.play(tasks, env={"TMPDIR": str(k8s.folder)})
    assert [result["changed"] for result in run.results] == [True, False] and f"/{k8s.name}/" not in run.stderr
    k8s.apply([m.deployment()], file="later/a.j2")
    assert "readinessProbe" not in json.dumps(k8s.get("deployments", "web")["spec"])


@pytest.mark.parametrize(
    ("kind", "peer", "plugin"), [("module", PEER, MODULE), ("module", f"{PEER}_info", INFO), ("lookup", PEER, LOOKUP)]
)
def test_every_option_of_the_peer_is_ours_too(ansible, kind, peer, plugin):
    def spellings(options, parent=""):
        for name, option in options.items():
            yield from (parent + spelling for spelling in (name, *option.get("aliases", ())))
            yield from spellings(option.get("suboptions", {}), f"{parent}{name}.")

    command = [tools.ansible_bin() / "ansible-doc", "--json", "--type", kind, peer, plugin]
    documentation = json.loads(subprocess.check_output(command, env=ansible.environment, input=b""))
    theirs, ours = (set(spellings(documentation[module]["doc"]["options"])) for module in (peer, plugin))
    assert len(theirs) > 20 and theirs <= ours


@pytest.mark.parametrize("apply", [True, False])
def test_validate_can_let_an_unknown_field_pass(k8s, apply):
    result = k8s.apply([m.config_map(typo=1)], validate={"fail_on_error": False}, apply=apply)
    assert "typo" in result["warnings"][0]
    assert not k8s.apply([m.config_map(typo=1)], validate={"strict": False}, apply=apply)["warnings"]


@pytest.fixture
def stock(k8s):
    """Objects that no controller changes, and a label that no other test uses."""
    labelled = [m.config_map(name, labels={k8s.name: name}) for name in "ab"]
    elsewhere = m.config_map("c", namespace=k8s.other, labels={k8s.name: "c"})
    rest = [
        m.secret(stringData={"a": "1"}),
        m.resource("coordination.k8s.io/v1", "Lease", "lease"),
        m.widget(k8s.group),
    ]
    k8s.apply([m.namespace(k8s.other), m.crd(k8s.group), *labelled, elsewhere, *rest])
    k8s.apply([m.deployment(spec={"replicas": 0})], wait=True)


def test_k8s_info_gives_the_same_answers(k8s, ansible, stock):
    here = {"namespace": k8s.name}
    queries = [
        {"kind": "ConfigMap", "name": "a", **here},
        {"kind": "cm", "name": "nobody", **here},
        {"kind": "ConfigMap", "name": "a"},
        {"kind": "configmaps", "label_selectors": [k8s.name]},
        {"kind": "configmap", "label_selectors": f"{k8s.name} in (a,c)", "name": "", "namespace": ""},
        {"kind": "ConfigMap", "label_selectors": [k8s.name], "field_selectors": ["metadata.name!=a"], **here},
        {"kind": "ConfigMap", "name": "a", "label_selectors": ["no=match"], **here},
        {"kind": "ConfigMap", "label_selectors": ["a=(b"], **here},
        {"kind": "ConfigMap", "field_selectors": ["data.a=1"], **here},
        {"kind": "ConfigMap", "namespace": "nowhere"},
        {"kind": "Secret", "hidden_fields": ["metadata.managedFields", "data.a"], **here},
        {"kind": "Secret", **here},
        {"kind": "ns", "name": k8s.other, **here},
        {"kind": "Lease", **here},
        {"kind": "Widget", "api": f"{k8s.group}/v1", **here},
        {"kind": "HorizontalPodAutoscaler", "version": "v2", **here},
        {"kind": "Nothing"},
        {"kind": "Route", "api_version": "route.openshift.io/v1"},
        {"kind": "deploy", "api_version": "apps/v1", "wait": True, **here},
        {"kind": "Deployment", "name": "web", "wait": True, "wait_condition": {"type": "Available"}, **here},
        {"kind": "Widget", "api": f"{k8s.group}/v1", "wait": True, **here},
        {"kind": "Pod", "wait": True, "wait_timeout": 1, "wait_sleep": 1, **here},
    ]
    theirs, ours = (
        ansible.play([{module: query} for query in queries], env={"TMPDIR": str(k8s.folder)}).results
        for module in (f"{PEER}_info", INFO)
    )
    for query, *results in zip(queries, theirs, ours, strict=True):
        peer, our = (
            {key: result.get(key) for key in ("failed", "changed", "api_found", "resources", "msg")}
            for result in results
        )
        assert our == peer and not our["failed"], query


def test_the_lookup_gives_the_same_answers(k8s, ansible, stock):
    here = {"namespace": k8s.name}
    k8s.write([m.config_map("b", **here)], "b.yaml")
    queries = [
        {"kind": "ConfigMap", "resource_name": "a", **here},
        {"kind": "cm", "resource_name": "nobody", **here},
        {"kind": "ConfigMap", "label_selector": f"{k8s.name} in (a,c)", "field_selector": "metadata.name!=b"},
        {"kind": "Secret", "name": "unknown option", "verify_ssl": True, **here},
        {"kind": "Deployment", "api_version": "apps/v1", "cluster_info": "other", **here},
        {"resource_definition": m.widget(k8s.group, **here)},
        {"src": "b.yaml"},
        {"cluster_info": "version"},
        {"cluster_info": "api_groups"},
        {"kind": "Nothing"},
        {"kind": "ConfigMap", "label_selector": "a=(b"},
        {"kind": "Secret", **k8s.limit(["list"], ["pods"])},
        {},
    ]
    calls = [
        {"debug": {"msg": "{{ [q(name, **query), lookup(name, **query)] }}"}, "vars": {"query": query}}
        for query in queries
    ]
    theirs, ours = (
        ansible.play(calls, play={"vars": {"name": name}}, env={"TMPDIR": str(k8s.folder)}).results
        for name in (PEER, LOOKUP)
    )
    assert [result["failed"] for result in ours] == [result["failed"] for result in theirs] == [False] * 9 + [True] * 4
    for query, peer, our in zip(queries[:9], theirs, ours, strict=False):
        assert our["msg"] == peer["msg"], query


def test_an_operators_role_makes_the_same_objects_after_one_command(k8s, ansible):
    def objects(namespace):
        kinds = "cm,secret,sa,role,rolebinding,netpol,sts,svc,pvc,cronjob,deploy,pdb,ingress"
        return stable(json.loads(k8s.kubectl("get", kinds, "-n", namespace, "-ojson"))["items"])

    assert ": stays:" not in operator.install_role(k8s.folder)
    k8s.apply([m.namespace(k8s.other)])
    upgrade = {"shop_version": "2.0", "shop_metrics": True, "shop_backups": False}
    upgrade["shop_workers"] = [{"name": "mail", "queue": "urgent"}]
    for variables in ({}, upgrade):
        operator.reconcile(ansible, "theirs", k8s.other, **variables)
        operator.reconcile(ansible, "ours", k8s.name, **variables)
        assert objects(k8s.name) == objects(k8s.other) and len(objects(k8s.name)) > 20
    rerun = operator.reconcile(ansible, "ours", k8s.other, **upgrade)
    assert len(rerun.results) > 45 and not any(result.get("changed") for result in rerun.results)


def test_the_group_that_migrate_writes_still_serves_what_stays(k8s, ansible):
    defaults = {"group/kubernetes.core.k8s": {"kubeconfig": str(k8s.plane.kubeconfig), "namespace": k8s.name}}
    scale = {"kind": "Deployment", "api_version": "apps/v1", "name": "web", "replicas": 2, "wait": False}
    playbook = ansible.write(
        [{PEER: {"definition": m.deployment()}}, {f"{PEER}_scale": scale}], module_defaults=defaults
    )
    subprocess.run([tools.BINARY, "migrate", "--write", playbook], check=True)
    run = ansible.finish(ansible.start(playbook, env={"KUBECONFIG": None, "TMPDIR": str(k8s.folder)}))
    assert "summary" in run.results[0] and k8s.get("deployments", "web")["spec"]["replicas"] == 2
