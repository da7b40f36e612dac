"""kube's WebSocket client over our own service, against a real kubelet."""

import json
import subprocess

import pytest

from harness import manifests as m
from harness import tools
from harness.control_plane import TOKENS
from harness.node import IMAGE
from harness.servers import Server, Tunnel


@pytest.fixture
def run(k8s):
    pod = m.pod(image=f"{IMAGE}:1", terminationGracePeriodSeconds=0)
    pod["spec"]["containers"][0]["command"] = ["sleep", "600"]
    k8s.apply([pod], wait=True)

    def run(script, **options):
        program = tools.TARGET / "debug/examples/exec"
        command = [program, json.dumps({"request_timeout": 30, **options}), k8s.name, "pod", "sh", "-c", script]
        return subprocess.run(command, input="world\n", env=k8s.environment, capture_output=True, text=True, timeout=60)

    return run


def test_a_command_runs_in_a_pod_with_our_credentials_and_proxy(k8s, run):
    with Server(Tunnel) as proxy:
        done = run("read name; echo hello $name from $(hostname); exit 3", proxy=proxy.url)
    assert done.returncode == 0, done.stderr
    said = json.loads(done.stdout)
    assert said["stdout"] == "hello world from pod\n"
    assert said["status"]["details"]["causes"] == [{"reason": "ExitCode", "message": "3"}]
    assert len(proxy.requests) == 1

    refused = run("true", api_key=TOKENS["limited"])
    assert refused.returncode != 0
    assert 'User "limited" cannot' in refused.stderr
