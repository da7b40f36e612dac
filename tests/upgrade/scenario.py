"""Tasks that leave behind each kind of state that a release stores.

`PYTHONPATH=tests python tests/upgrade/scenario.py BINARY N >tests/upgrade/format-N.json` records what that release
writes for them. A recording is never edited, and the tasks that it covers never change.
"""

import json
import sys
import tempfile
from pathlib import Path

from harness import charts, tools
from harness import manifests as m
from harness.control_plane import ControlPlane
from harness.playbooks import MODULE, Ansible
from harness.sandbox import Sandbox

# The set's id depends on it.
NAMESPACE = "upgrade"
PLURALS = ("secrets", "configmaps", "serviceaccounts", "services", "deployments")
SET = {"apply_set": "shop", "prune": True, "append_hash": True}
PATCHED = {"apply_set": "patched", "prune": True, "apply": False}


def account(name, **rest):
    return m.resource("v1", "ServiceAccount", name, **rest)


def members():
    """By name. The last three exist before the set does."""
    return {
        "config": m.config_map(),
        "web": m.deployment(envFrom=[{"configMapRef": {"name": "config"}}], env=[{"name": "A", "value": "1"}]),
        "front": m.service("front"),
        "worker": account("worker"),
        "whole": m.service("whole"),
        "labelled": account("labelled", labels={"team": "shop"}),
        "scaled": m.resource("apps/v1", "Deployment", "scaled", spec={"replicas": 2}),
    }


def tasks():
    return [
        (list(members().values()), SET),
        ([m.config_map("plain", {"a": "1", "b": "2"})], {"file": "plain.yaml.j2"}),
        ([m.config_map("scoped", {"a": "1", "b": "2"})], {"field_scope": "scope"}),
        ([m.config_map("kept"), m.config_map("dropped")], PATCHED),
    ]


def tasks_of_format_2(helm):
    """What 0.2.0 added: charts' records, a set under its second name, rules, and a member of two sets."""
    hook = charts.hook(m.config_map("hook"), "pre-install,pre-upgrade")
    secret = m.ruled(m.secret(), generate="password")
    web = m.deployment(envFrom=[{"secretRef": {"name": "secret"}}])
    return [
        (None, {"chart": helm.write("db", {"s.yaml": charts.KEPT_PASSWORD, "h.yaml": hook}), "apply_set": "db"}),
        (None, {"chart": helm.write("plain", {"c.yaml": m.config_map("plain")})}),
        ([secret, web, m.config_map("shared")], {"apply_set": "one", "prune": True, "restart_on_config": True}),
        ([m.config_map("shared")], {"apply_set": "two", "prune": True}),
    ]


def tasks_of_format_3():
    """What 0.3.0 added: revisions. The last run ends between the deletion and the creation of its Secret."""
    options = {"apply_set": "app", "prune": True, "recreate": True}

    def release(version):
        secret = m.ruled(m.secret(immutable=True, stringData={"user": version}), generate="password")
        return [m.config_map(data={"a": version}), secret, charts.hook(m.config_map("hook"), "post-upgrade")]

    return [(release(version), {**options, "note": f"release {version}"}) for version in "123"]


def task_with_random_values(helm, **values):
    """A chart whose every rendering differs, and whose install differs from its upgrades."""
    web = m.deployment()
    web["spec"]["template"]["metadata"]["annotations"] = {
        "digest": '{{ include "app/templates/kept.yaml" . | sha256sum }}',
        "rollme": "{{ randAlpha 9 }}",
    }
    once = "{{ if .Release.IsInstall }}\n" + json.dumps(m.secret("once")) + "\n{{ end }}"
    templates = {"kept.yaml": charts.KEPT_PASSWORD, "web.yaml": web, "once.yaml": once, "account.yaml": account("bare")}
    templates["random.yaml"] = m.secret("random", stringData={"password": "{{ randAlpha 20 }}"})
    templates["hook.yaml"] = charts.hook(m.config_map("hook"), "pre-install,post-install,pre-upgrade")
    return {"chart": {**helm.write("app", templates), "values": values}, "apply_set": "shop", "prune": True}


def leave_chart(k8s):
    k8s.apply(**task_with_random_values(charts.Helm(k8s, 4)))


def play_of_hosts(k8s, apply_set, *flags):
    """Two hosts, each with an object of its own and one in common. In 0.2.0 they could share a set."""
    template = k8s.folder / k8s.write([m.config_map("common"), m.config_map("{{ inventory_hostname }}")])
    task = {MODULE: {"template": str(template), "namespace": k8s.name, "apply_set": apply_set, "prune": True}}
    ansible = Ansible(Path(tempfile.mkdtemp(dir=k8s.folder)), k8s.plane.kubeconfig, tools.BINARY)
    return ansible.play([task], *flags, inventory="red,blue,").results


def leave_format_1(k8s):
    k8s.create("services", m.service("whole"), "OpenAPI-Generator")
    k8s.create("serviceaccounts", account("labelled"))
    k8s.create("deployments", m.deployment("scaled"))
    for documents, options in tasks():
        k8s.apply(documents, **options)


def leave_format_2(k8s):
    for documents, options in tasks_of_format_2(charts.Helm(k8s, 4)):
        k8s.apply(documents, **options)


def leave_shared_set(k8s):
    # The plugin must be that of the binary's own checkout.
    tools.ROOT = tools.BINARY.parents[2]
    play_of_hosts(k8s, "app")


def leave_format_3(k8s):
    *finished, (documents, options) = tasks_of_format_3()
    for earlier, its_options in finished:
        k8s.apply(earlier, **its_options)
    k8s.edit("secrets", "secret", {"metadata": {"finalizers": ["example.test/hold"]}})
    k8s.fail(documents, wait_timeout=1, **options)
    k8s.edit("secrets", "secret", {"metadata": {"finalizers": None}})


def record(binary, number):
    tools.BINARY = Path(binary).resolve()
    ways = {"1": leave_format_1, "2": leave_format_2, "2-shared": leave_shared_set, "3": leave_format_3}
    leave = leave_chart if number.endswith("-chart") else ways[number]
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder)) as plane:
        k8s = Sandbox(plane, Path(folder), NAMESPACE if number == "1" else f"{NAMESPACE}{number}")
        leave(k8s)
        lists = {plural: k8s.list(plural) for plural in PLURALS}
    lines = [
        json.dumps([plural, item])
        for plural in PLURALS
        for item in lists[plural]
        if item["metadata"]["name"] != "default"
    ]
    print("[\n" + ",\n".join(lines) + "\n]")


if __name__ == "__main__":
    record(*sys.argv[1:])
