"""The module as a playbook sees it: variables, files, progress, secrecy and endings."""

import json
import os
import signal
import subprocess
import time

import pytest
import yaml

from harness import manifests as m
from harness import tools
from harness.control_plane import MARKER, TOKENS, eventually
from harness.playbooks import MODULE, write_files
from harness.sandbox import actions, assert_no_leak
from harness.servers import Relay

pytestmark = pytest.mark.smoke
CONFIG = "{apiVersion: v1, kind: ConfigMap, metadata: {name: config}, data: %s }\n"
FAILING = [m.config_map(), m.deployment(spec={"replicas": -1}), m.service()]


def task(k8s, documents=None, **options):
    template = {"template": k8s.write(documents)} if documents else {}
    return {MODULE: {"namespace": k8s.name, **template, **options}}


def is_running(process_id):
    return subprocess.run(["ps", "-o", "stat=", "-p", str(process_id)], capture_output=True, text=True).stdout.strip()[
        :1
    ] not in ("", "Z")


def test_variables_and_files_come_through_ansible(k8s, ansible):
    write_files(
        k8s.folder,
        {
            "roles/app/tasks/main.yml": yaml.safe_dump(
                [task(k8s, template=["a.j2", "locked.j2"], kubeconfig="locked.kubeconfig")]
            ),
            "roles/app/templates/a.j2": CONFIG
            % "{chained: {{ chained }}, vaulted: {{ vaulted }}, unsafe: '{{ unsafe }}'}",
            "roles/app/templates/locked.j2": yaml.safe_dump(m.service("{{ word }}")),
            "roles/app/files/locked.kubeconfig": k8s.plane.kubeconfig.read_text(),
            "roles/app/files/word": "read",
        },
    )
    ansible.vault("encrypt", "roles/app/templates/locked.j2", "roles/app/files/locked.kubeconfig")
    variables = "chained: x{{ word }}\nword: \"{{ lookup('file', 'word') }}\"\nbroken: '{{ gone }}'\nunsafe: !unsafe '{{ 1 }}'\n"
    write_files(
        k8s.folder, {"roles/app/vars/main.yml": variables + ansible.vault("encrypt_string", "opened", "-n", "vaulted")}
    )
    run = ansible.play([], play={"roles": ["app"]}, env={"KUBECONFIG": None})
    assert actions(run.results[0]) == ["created", "created"], run.output
    live = k8s.get("configmaps", "config")
    assert live["data"] == {"chained": "xread", "vaulted": "opened", "unsafe": "{{ 1 }}"}
    assert live["metadata"]["managedFields"][0]["manager"] == "k8s_template/app/a.j2" and k8s.get("services", "read")
    assert "DEPRECATION" not in run.output and "WARNING" not in run.output


def test_progress_names_each_resource_and_a_failed_task_shows_its_diff(k8s, ansible):
    run = ansible.play([task(k8s, FAILING)] * 2, "--diff")
    lines = [line.split()[:2] for line in run.stdout.splitlines() if line.startswith("  ") and f"/{k8s.name}/" in line]
    ids = [resource["id"] for resource in run.results[0]["resources"]]
    assert lines[:5] == [
        ["created", ids[0]],
        ["failed", ids[1]],
        ["skipped", ids[2]],
        ["failed", ids[1]],
        ["skipped", ids[2]],
    ]
    assert run.stdout.count("+kind: ConfigMap") == 1 and [result["changed"] for result in run.results] == [True, False]
    assert f"unchanged   {ids[0]}" in ansible.play([task(k8s, FAILING)], "-v").stdout


def test_check_and_diff_flags(k8s, ansible):
    run = ansible.play([task(k8s, [m.config_map()])], "--check", "--diff")
    assert run.results[0]["changed"] and k8s.get("configmaps", "config") is None
    assert run.stdout.count(f"+++ after: ConfigMap/{k8s.name}/config") == 1


def test_no_log_silences_lines_diffs_and_warnings(k8s, ansible):
    run = ansible.play([{**task(k8s, [FAILING[0], *FAILING]), "no_log": True}], "--diff", "-v")
    assert run.results[0]["failed"] and "ConfigMap" not in run.output


def test_a_json_callback_stays_json(k8s, ansible):
    callback = """
import json
from ansible.plugins.callback import CallbackBase
class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "stdout", "json"
    def v2_playbook_on_stats(self, stats):
        print(json.dumps(stats.summarize("node1")))
"""
    write_files(k8s.folder, {"callback_plugins/as_json.py": callback})
    run = ansible.play([task(k8s, FAILING)], "--diff", env={"ANSIBLE_STDOUT_CALLBACK": "as_json"})
    assert json.loads(run.stdout)["ignored"] == 1


def test_nothing_secret_shows_at_the_highest_verbosity(k8s, ansible):
    secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n  key: %s\n"
    values = [
        "{{ password }}",
        "{{ password }}-2",
        "{{ password }}: b: c",
        "[{{ password }}]",
        "{{ password | from_json }}",
    ]
    values += ["{{ password | to_datetime }}", "{{ lookup('file', password) }}", "{{ indirect }}", "{{ {}[password] }}"]
    write_files(k8s.folder, {f"{number}.j2": secret % value for number, value in enumerate(values)})
    variables = {
        "password": f"{MARKER}-p",
        "token": TOKENS["admin"],
        "indirect": "{{ lookup('pipe', 'false ' ~ password) }}",
    }
    write_files(k8s.folder, {"secrets.json": json.dumps(variables)})
    tasks = [task(k8s, template=f"{number}.j2", api_key="{{ token }}") for number in range(len(values))]
    tasks += [task(k8s, template="0.j2", state=state) for state in ("rendered", "absent")]
    tasks += [task(k8s, template=f"{number}.j2", renderer="ansible") for number in (5, 7, 8)]
    run = ansible.play(tasks, "-e@secrets.json", "-vvvv", "--diff")
    assert [result["failed"] for result in run.results] == [False] * 2 + [True] * 7 + [False] * 2 + [True] * 3
    assert_no_leak(run.output + json.dumps(run.results))


def test_connection_settings_come_from_module_defaults_and_the_environment(k8s, ansible):
    play = {
        "collections": ["k8s_template.core"],
        "module_defaults": {"group/k8s_template.core.k8s": {"namespace": k8s.name}},
    }
    short = {
        "k8s_template": {"definition": m.config_map()},
        "environment": {"K8S_AUTH_KUBECONFIG": str(k8s.plane.kubeconfig)},
    }
    assert actions(ansible.play([short], play=play, env={"KUBECONFIG": None}).results[0]) == ["created"]
    assert k8s.get("configmaps", "config")


def test_a_missing_template_lists_where_we_looked(k8s, ansible):
    assert f"{k8s.folder}/templates/gone.j2" in ansible.play([task(k8s, template="gone.j2")]).results[0]["msg"]


def test_plugin_and_binary_refuse_another_protocol(k8s, ansible):
    write_files(k8s.folder, {"other": '#!/bin/sh\necho \'{"tell": "hello", "protocol": 0}\'\ncat\n'})
    (k8s.folder / "other").chmod(0o700)
    assert "protocol 0" in ansible.play([task(k8s, FAILING)], env={"K8S_TEMPLATE_BINARY": "other"}).results[0]["msg"]
    said = subprocess.run([tools.BINARY, "module"], input='{"protocol": 99}', capture_output=True, text=True).stdout
    assert "speaks protocol 99" in said


def descendants(process_id):
    children = subprocess.run(["pgrep", "-P", str(process_id)], capture_output=True, text=True).stdout.split()
    return [found for child in children for found in (int(child), *descendants(child))]


@pytest.mark.parametrize("ending", ["interrupt", "signal to a thread", "timeout", "killed plugin", "crashed binary"])
def test_every_ending_ends_the_binary(k8s, ansible, proxy, ending):
    proxy.inject("PATCH .*/b", Relay.stall)
    slow = task(k8s, [m.config_map(name) for name in "abc"], host=proxy.url, request_timeout=600)
    process = ansible.start(
        ansible.write([{**slow, "timeout": 12 if ending == "timeout" else 0}]), start_new_session=True
    )
    eventually(lambda: len(proxy.writes()) == 2)
    *_, plugin, binary = descendants(process.pid)
    if ending == "interrupt":
        os.killpg(process.pid, signal.SIGINT)
    elif ending == "signal to a thread":
        # Linux may pick any thread of the worker, and prefers the one whose id is given.
        (thread, *_) = {int(name) for name in os.listdir(f"/proc/{plugin}/task")} - {plugin}
        os.kill(thread, signal.SIGTERM)
    elif ending != "timeout":
        os.kill(plugin if ending == "killed plugin" else binary, signal.SIGKILL)
    run = ansible.finish(process)
    eventually(lambda: not is_running(binary))
    time.sleep(0.2)
    assert len(proxy.writes()) == 2
    if ending == "crashed binary":
        assert actions(run.results[0]) == ["created", "unknown", "skipped"] and "signal 9" in run.results[0]["msg"]


def test_a_binary_that_dies_in_a_wait_has_told_what_was_unchanged(k8s, ansible, proxy):
    documents = [m.config_map(), m.deployment(), m.service()]
    ansible.play([task(k8s, documents)])
    proxy.inject("GET .*watch=", Relay.stall)
    process = ansible.start(ansible.write([task(k8s, documents, host=proxy.url, wait=True, wait_timeout=600)]))
    eventually(lambda: proxy.count("watch="))
    os.kill(descendants(process.pid)[-1], signal.SIGKILL)
    assert actions(ansible.finish(process).results[0]) == ["unchanged", "unchanged", "skipped"]


def test_the_documented_examples_run(k8s, ansible, kubelet):
    command = [tools.ansible_bin() / "ansible-doc", "--json", MODULE]
    documentation = json.loads(subprocess.check_output(command, env=ansible.environment, stdin=subprocess.DEVNULL))[
        MODULE
    ]
    k8s.write(
        [m.namespace(k8s.name), m.deployment("app") | {"metadata": {"name": "app", "namespace": k8s.name}}],
        "app.yaml.j2",
    )
    k8s.write([m.service()], "service.yaml.j2")
    results = ansible.play(
        yaml.safe_load(documentation["examples"]), play={"vars": {"app_namespace": k8s.name}}
    ).results
    assert not any(result["failed"] for result in results), results
    assert [result["changed"] for result in results] == [True, True, True, False, False, False, True]
    returned = {key for result in results for key in result if not key.startswith("_")}
    assert returned - {"changed", "failed", "seconds", "warnings"} <= documentation["return"].keys()
