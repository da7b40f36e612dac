"""Which process of the binary serves a call, what passes from one call to the next, and how each process ends."""

import json
import os
import shutil
import signal
import subprocess
import time

import pytest
import yaml

from harness import manifests as m
from harness import tools
from harness.control_plane import TOKENS, eventually, is_running
from harness.playbooks import INFO, LOOKUP, MODULE, write_files
from harness.sandbox import actions
from harness.servers import FaultyProxy, Relay


class Starts:
    """A binary that notes each of its processes."""

    def __init__(self, folder):
        self.file = folder / "starts"
        script = f'#!/bin/sh\necho $1 $$ >>{self.file}\nexec {tools.BINARY} "$@"\n'
        write_files(folder, {"noting": script, "starts": ""})
        (folder / "noting").chmod(0o700)
        self.env = {"K8S_TEMPLATE_BINARY": str(folder / "noting")}

    def of(self, *commands):
        lines = map(str.split, self.file.read_text().splitlines())
        return [int(process) for command, process in lines if command in commands]

    def killing(self, command):
        return f"sed -n 's/^{command} //p' {self.file} | xargs -r kill -9; sleep 1"


@pytest.fixture
def starts(k8s):
    return Starts(k8s.folder)


def read(k8s, **options):
    return {INFO: {"kind": "Namespace", "name": k8s.name, **options}}


def found(run):
    return [len(result["resources"]) for result in run.results if "api_found" in result]


def test_a_loop_has_one_process_and_one_discovery(k8s, ansible, proxy, starts):
    (result,) = ansible.play([{**read(k8s, kind="ns", host=proxy.url), "loop": [1, 2, 3]}], env=starts.env).results
    assert [len(item["resources"]) for item in result["results"]] == [1, 1, 1]
    assert (len(starts.of("plugin")), proxy.requests.count("GET /api/v1")) == (1, 1)
    eventually(lambda: not is_running(*starts.of("plugin")))


def test_a_loop_goes_on_when_its_idle_process_has_died(k8s, ansible, starts):
    name = k8s.name + "{{ lookup('pipe', kill) if item else '' }}"
    task = {**read(k8s, name=name), "loop": [0, 1], "vars": {"kill": starts.killing("plugin")}}
    (result,) = ansible.play([task], env=starts.env).results
    assert [len(item["resources"]) for item in result["results"]] == [1, 1]
    assert len(starts.of("plugin")) == 2


@pytest.mark.smoke
def test_no_process_outlives_its_task(k8s, ansible, starts):
    survivors = {
        "shell": f"sleep 1; for p in $(cut -d' ' -f2 {starts.file}); do ! test -e /proc/$p/exe || exit 1; done"
    }
    run = ansible.play([read(k8s)] * 3 + [survivors], env=starts.env)
    assert found(run) == [1] * 3
    assert len(starts.of("plugin")) == 3
    assert not run.results[-1]["failed"]


def test_a_task_does_not_get_the_connection_of_another_identity(k8s, ansible):
    certificate, key = k8s.plane.authority.administrator("known")
    anonymous = {"kubeconfig": k8s.write([k8s.plane.config({"token": ""})], "anonymous")}
    known = {**anonymous, "client_cert": str(certificate), "client_key": str(key)}
    distrusting = {**known, "ca_cert": str(k8s.plane.authority.administrator("other")[0])}
    run = ansible.play([read(k8s, **options) for options in (known, known, anonymous, known, distrusting)])
    assert [result["failed"] for result in run.results] == [False, False, True, False, True]


def test_a_root_that_the_playbook_adds_is_trusted_at_once(k8s, ansible):
    shutil.copy(k8s.plane.authority.administrator("stranger")[0], k8s.folder / "roots.pem")
    kubeconfig = k8s.write([k8s.plane.config(**{"certificate-authority": None})], "rootless")
    task = {**read(k8s, kubeconfig=kubeconfig), "environment": {"SSL_CERT_FILE": str(k8s.folder / "roots.pem")}}
    add = {"shell": f"cat {k8s.plane.authority.certificate} >>{k8s.folder}/roots.pem"}
    assert [result["failed"] for result in ansible.play([task, task, add, task]).results] == [True, True, False, False]


def test_no_later_item_sends_the_rest_of_a_write_that_was_given_up(k8s, ansible):
    has_given_up, is_whole = k8s.folder / "given-up", []

    class Clogged(Relay):
        def body(self):
            if self.command == "GET":
                return b""
            eventually(has_given_up.exists, 90)
            is_whole.append(len(super().body()) == int(self.headers["Content-Length"]))
            raise ConnectionError

    # More than the sockets' buffers take.
    large = k8s.write([m.config_map(data={"a": "a" * 12_000_000})])
    with FaultyProxy(k8s.plane, Clogged) as proxy:
        options = {"namespace": k8s.name, "host": proxy.url, "request_timeout": 3}
        # The second item lets the proxy read on, and keeps the process busy for a while.
        template = f"{{{{ lookup('pipe', 'touch {has_given_up}; sleep 3; echo small.yaml') if item else '{large}' }}}}"
        k8s.write([], "small.yaml")
        task = {MODULE: {"template": template, **options}, "loop": [0, 1]}
        (result,) = ansible.play([task]).results
        assert actions(result["results"][0]) == ["unknown"]
        assert eventually(lambda: is_whole)[0] is False


def test_a_task_has_the_folder_of_its_own_playbook(k8s, ansible):
    for name in "ab":
        task = {MODULE: {"definition": m.config_map(name), "state": "rendered", "dest": "out.yaml"}}
        play = {"hosts": "all", "gather_facts": False, "tasks": [task] * 2}
        write_files(k8s.folder, {f"{name}/play.yml": yaml.safe_dump([play])})
    assert ansible.finish(ansible.start("a/play.yml", "b/play.yml")).status == 0
    names = [yaml.safe_load((k8s.folder / name / "out.yaml").read_text())["metadata"]["name"] for name in "ab"]
    assert names == ["a", "b"]


def test_a_task_that_waits_holds_up_no_lookup_and_no_other_host(k8s, ansible):
    uid = f"{{{{ q('{LOOKUP}', kind='Namespace', resource_name='{k8s.name}')[0].metadata.uid }}}}"
    own = m.config_map("{{ inventory_hostname }}", {"uid": uid})
    write_files(k8s.folder, {"own.j2": yaml.safe_dump(own, default_style='"', width=999)})
    write = {MODULE: {"template": "own.j2", "namespace": k8s.name}}
    # Each host is waiting for the other's next task.
    other = {"kind": "ConfigMap", "name": "two", "namespace": k8s.name, "wait": True, "wait_timeout": 60}
    wait = {INFO: other, "when": "inventory_hostname == 'one'"}
    pause = {"command": "sleep 3", "when": "inventory_hostname == 'two'"}
    run = ansible.play([read(k8s), pause, wait, write], inventory="one,two", play={"strategy": "free"})
    assert not any(result["failed"] for result in run.results)
    expected = {"uid": k8s.plane.request("GET", f"/api/v1/namespaces/{k8s.name}")[1]["metadata"]["uid"]}
    assert [k8s.get("configmaps", name)["data"] for name in ("one", "two")] == [expected] * 2


def test_a_write_that_cannot_be_repeated_survives_a_connection_that_was_closed_meanwhile(k8s, ansible, proxy):
    def answer_and_hang_up(relay):
        Relay.forward(relay)
        relay.close_connection = True

    proxy.inject("POST .*/configmaps", answer_and_hang_up, times=3)
    nameless = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "{{ item }}-"}}
    task = {MODULE: {"definition": nameless, "namespace": k8s.name, "host": proxy.url}}
    (result,) = ansible.play([{**task, "loop": list("abc"), "loop_control": {"pause": 1}}]).results
    assert [actions(item) for item in result["results"]] == [["created"]] * 3


@pytest.mark.parametrize("ending", ["interrupt", "timeout", "killed worker", "killed playbook", "killed binary"])
def test_every_ending_of_a_later_task_ends_the_binary(k8s, ansible, proxy, starts, ending):
    proxy.inject("PATCH .*/b", Relay.stall)
    options = {"template": k8s.write([m.config_map(name) for name in "abc"]), "namespace": k8s.name}
    slow = {MODULE: {**options, "host": proxy.url, "request_timeout": 600}, "timeout": 12 * (ending == "timeout")}
    playbook = ansible.start(ansible.write([read(k8s), slow, read(k8s)]), env=starts.env, start_new_session=True)
    eventually(lambda: len(proxy.writes()) == 2)
    binary = starts.of("plugin")[-1]
    children = map(int, subprocess.check_output(["pgrep", "-P", str(playbook.pid)]).split())
    (worker,) = (child for child in children if child != binary and is_running(child))
    if ending == "interrupt":
        os.killpg(playbook.pid, signal.SIGINT)
    elif ending != "timeout":
        os.kill({"worker": worker, "playbook": playbook.pid, "binary": binary}[ending.split()[1]], signal.SIGKILL)
    run = ansible.finish(playbook)
    eventually(lambda: not is_running(binary))
    time.sleep(0.2)
    assert len(proxy.writes()) == 2
    if ending in ("timeout", "killed binary"):
        assert [result["failed"] for result in run.results] == [False, True, False]
    if ending == "killed binary":
        assert actions(run.results[1]) == ["created", "unknown", "skipped"]
        assert "ended without a result" in run.results[1]["msg"]


def test_a_task_after_a_load_balancers_failover_succeeds(k8s, ansible):
    failover = k8s.folder / "failover"

    class Forgetful(Relay):
        """Resets each connection from before the failover when it is next used."""

        def setup(self):
            super().setup()
            self.is_old = not failover.exists()

        def forward(self):
            return self.reset() if self.is_old and failover.exists() else super().forward()

    many = k8s.write([m.config_map(f"c{number}") for number in range(48)])
    with FaultyProxy(k8s.plane, Forgetful) as proxy:
        write = {MODULE: {"template": many, "namespace": k8s.name, "host": proxy.url, "concurrency": 16}}
        run = ansible.play([read(k8s), write, {"command": f"touch {failover}"}, read(k8s, host=proxy.url)])
    assert [result["failed"] for result in run.results] == [False] * 4


@pytest.mark.smoke
def test_a_lookup_in_the_playbooks_own_process_remembers_no_token(k8s, ansible):
    answer = json.dumps({"kind": "ExecCredential", "status": {"token": TOKENS["admin"]}})
    write_files(k8s.folder, {"login": f"echo >>{k8s.folder}/logins; echo '{answer}'"})
    user = {"exec": {"command": "/bin/sh", "args": [str(k8s.folder / "login")]}}
    config = k8s.folder / k8s.write([k8s.plane.config(user)], "config")
    # Ansible evaluates the condition of a meta task without a worker.
    look = {"meta": "end_play", "when": f"q('{LOOKUP}', kind='Namespace', kubeconfig='{config}') | length == 0"}
    counts = {"shell": f"wc -l <{k8s.folder}/logins"}
    before, after = (int(result["stdout"]) for result in ansible.play([look, counts, look, counts]).results)
    assert 0 < before < after
