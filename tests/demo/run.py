"""Runs the demo's playbook against a throwaway cluster."""

import contextlib
import subprocess
import tempfile
from pathlib import Path

from harness import kubelet, node, tools
from harness.control_plane import ControlPlane, eventually
from harness.playbooks import Ansible

# The cluster can pull no image, so these take the place of the real servers.
SERVE = "echo hello > /tmp/index.html; trap exit TERM; httpd -f -h /tmp -p {} & wait"
PROGRAMS = {"mcrouter": SERVE.format('"${1#--port=}"'), "memcached": SERVE.format(11211)}


def start(stack, folder):
    if obstacle := node.obstacle():
        print(f"{obstacle} So no container runs: a stand-in reports the Pods' status.", flush=True)
        plane = stack.enter_context(ControlPlane(folder))
        stack.enter_context(kubelet.running(plane, "cache"))
        return plane
    print(
        "Starting a throwaway cluster. Its Pods run small web servers in place of mcrouter and memcached.", flush=True
    )
    return stack.enter_context(node.Cluster(PROGRAMS))


with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
    plane = start(stack, Path(name))
    ansible = Ansible(Path(name), plane.kubeconfig)
    playbook = Path(__file__).with_name("playbook.yml").resolve()
    run = ansible.finish(ansible.start(playbook, inventory="localhost,", stdout=None, stderr=None))
    seen = [(result["changed"], result["failed"]) for result in run.results if "resources" in result]
    assert seen == [(True, False), (False, False), (True, False), (True, True), (True, False)], seen
    assert plane.request("GET", "/api/v1/namespaces/cache/configmaps/limits")[1]["data"] == {"connections": "1000"}
    print("$ k8s-template history limits -n cache", flush=True)
    subprocess.run([tools.BINARY, "history", "limits", "-n", "cache"], env=ansible.environment, check=True)
    service = plane.request("GET", "/api/v1/namespaces/cache/services/mcrouter")[1]["spec"]
    port = service["ports"][0]["port"]
    print(f"The Service still sends clients to port {port}, where the old Pod is.")
    if isinstance(plane, node.Cluster):
        print("It answers:", eventually(lambda: plane.fetch(f"http://{service['clusterIP']}:{port}")))
