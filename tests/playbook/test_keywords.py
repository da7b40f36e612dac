"""Ansible's task keywords, on both modules."""

import json
import stat
import subprocess

import pytest

from harness import manifests as m
from harness.control_plane import MARKER, TOKENS, eventually, is_running
from harness.playbooks import INFO, LOOKUP, MODULE, write_files
from harness.sandbox import actions, assert_no_leak


def both(k8s, **keywords):
    options = {"kind": "ConfigMap", "name": "config", "namespace": k8s.name}
    return [{MODULE: options, **keywords}, {INFO: options, **keywords}]


@pytest.mark.smoke
def test_async_with_a_poll_gives_the_usual_result(k8s, ansible):
    bad = {MODULE: {"definition": m.service("Bad"), "namespace": k8s.name}, "async": 30, "poll": 1}
    written, found, failed = ansible.play([*both(k8s, **{"async": 30, "poll": 1}), bad]).results
    assert actions(written) == ["created"] and written["changed"] and len(found["resources"]) == 1
    assert not found["changed"] and failed["failed"] and actions(failed) == ["failed"]


def test_async_without_a_poll_outlives_its_task(k8s, ansible):
    write, find = both(k8s)
    find[INFO] = {**find[INFO], "wait_until": "true"}
    status = {"async_status": {"jid": "{{ job.ansible_job_id }}"}, "register": "state"}
    tasks = [{**find, "async": 60, "poll": 0, "register": "job"}, status, write]
    started, running, _, ended = ansible.play(
        [*tasks, {**status, "until": "state.finished", "retries": 30, "delay": 1}]
    ).results
    assert not running["finished"] and len(ended["resources"]) == 1
    assert stat.S_IMODE((k8s.folder / started["results_file"]).stat().st_mode) == 0o600


def test_async_ends_the_job_at_its_limit_with_a_true_result(k8s, ansible):
    options = {"definition": [m.deployment(), m.service()], "namespace": k8s.name, "wait": True}
    status = {"async_status": {"jid": "{{ job.ansible_job_id }}"}, "register": "state", "until": "state.finished"}
    _, ended = ansible.play(
        [{MODULE: options, "async": 6, "poll": 0, "register": "job"}, {**status, "retries": 30, "delay": 1}]
    ).results
    assert ended["failed"] and "async limit" in ended["msg"] and actions(ended) == ["created", "skipped"]
    assert ended["changed"] and (ended["summary"]["created"], ended["summary"]["failed"]) == (1, 0)


def test_environment_run_once_delegate_to_and_no_log(k8s, ansible):
    k8s.create("configmaps", m.config_map(data={"a": MARKER}))
    keywords = {"environment": {"KUBECONFIG": str(k8s.plane.kubeconfig)}, "run_once": True, "delegate_to": "localhost"}
    tasks = both(k8s, **keywords, no_log=True)
    run = ansible.play(tasks, "-vvv", inventory="a.invalid,b.invalid", connection="ssh", env={"KUBECONFIG": None})
    assert [result["failed"] for result in run.results] == [False, False]
    assert_no_leak(run.output)


@pytest.mark.smoke
@pytest.mark.parametrize("group", ["k8s", "k8s_and_kubernetes_core"])
def test_a_group_of_module_defaults_serves_both(k8s, ansible, group):
    defaults = {f"group/k8s_template.core.{group}": {"kubeconfig": str(k8s.plane.kubeconfig)}}
    run = ansible.play(both(k8s), play={"module_defaults": defaults}, env={"KUBECONFIG": None})
    assert [len(result["resources"]) for result in run.results] == [1, 1]


def login(k8s, proxy, **status):
    """Options that connect through a credential plugin, which counts its runs."""
    answer = json.dumps({"status": {"token": TOKENS["admin"], **status}})
    write_files(k8s.folder, {"answer": answer, "runs": ""})
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "sh",
        "args": ["-c", "echo >>runs; cat answer"],
        "env": [{"name": name, "value": "1"} for name in "ABC"],
    }
    return {"kubeconfig": k8s.write([k8s.plane.config({"exec": plugin}, server=proxy.url)], "kubeconfig")}


@pytest.mark.parametrize("kind", [{"kind": "ConfigMap"}, {"kind": "Lease"}, {"kind": "Widget"}])
def test_a_loop_pays_for_discovery_and_credentials_once(k8s, ansible, proxy, kind):
    k8s.apply([m.crd(k8s.group)])
    kind = {**kind, "api_version": f"{k8s.group}/v1"} if kind["kind"] == "Widget" else kind
    options = {**kind, "namespace": k8s.name, "name": "n{{ item }}", **login(k8s, proxy)}
    lookup = {
        "debug": {"msg": f"{{{{ q('{LOOKUP}', **options) | length }}}}"},
        "vars": {"options": {**kind, "namespace": k8s.name, "kubeconfig": "kubeconfig"}},
    }
    for number, task in enumerate([{MODULE: options}, {MODULE: options}, {INFO: options}, lookup], 1):
        proxy.requests.clear()
        run = ansible.play([{**task, "loop": list(range(10))}], "-vvv")
        discovery = [request for request in proxy.requests if "/namespaces/" not in request]
        assert not run.results[0]["failed"] and len(discovery) == len(set(discovery))
        assert (k8s.folder / "runs").read_text() == "\n" * number
        assert_no_leak(run.output)


def test_a_loop_reuses_no_credential_that_has_expired_or_is_anothers(k8s, ansible, proxy):
    task = {INFO: {"kind": "sa", **login(k8s, proxy, expirationTimestamp="2001-01-01T00:00:00Z")}, "loop": [1, 2]}
    ansible.play([task])
    assert (k8s.folder / "runs").read_text() == "\n" * 2
    login(k8s, proxy)
    ansible.play([{**task, "environment": {"PROFILE": "{{ item }}"}, "loop": [1, 2, 1, 2]}])
    assert (k8s.folder / "runs").read_text() == "\n" * 2


def test_a_loop_finds_a_kind_that_an_earlier_item_has_made(k8s, ansible):
    items = [m.config_map(), m.crd(k8s.group), m.widget(k8s.group), m.widget(k8s.group, "second")]
    (result,) = ansible.play([{MODULE: {"definition": "{{ item }}", "namespace": k8s.name}, "loop": items}]).results
    assert [actions(item) for item in result["results"]] == [["created"]] * 4


def test_a_variable_called_role_name_does_not_name_the_manager(k8s, ansible):
    task = {MODULE: {"template": k8s.write([m.config_map()]), "namespace": k8s.name}}
    ansible.play([task], play={"vars": {"role_name": "x"}})
    assert k8s.get("configmaps", "config")["metadata"]["managedFields"][0]["manager"] == "k8s_template/app.yaml"


def test_a_playbook_that_is_killed_leaves_no_worker_running(k8s, ansible):
    task = {MODULE: {"template": k8s.write([m.deployment()]), "namespace": k8s.name, "wait": True, "wait_timeout": 600}}
    playbook = ansible.start(ansible.write([task]))
    eventually(lambda: k8s.get("deployments", "web"))
    worker = subprocess.check_output(["pgrep", "-P", str(playbook.pid)], text=True).split()[-1]
    binary = subprocess.check_output(["pgrep", "-P", worker], text=True).strip()
    playbook.kill()
    playbook.communicate(timeout=30)
    eventually(lambda: not is_running(worker) and not is_running(binary))
