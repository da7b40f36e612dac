"""Runs the demo's playbook against a throwaway control plane."""

import tempfile
from pathlib import Path

from harness import kubelet
from harness.control_plane import ControlPlane
from harness.playbooks import Ansible

print(
    "Starting a throwaway control plane on loopback. No container runs: a stand-in reports the Pods' status.",
    flush=True,
)
with tempfile.TemporaryDirectory() as name, ControlPlane(Path(name)) as plane, kubelet.running(plane, "cache"):
    ansible = Ansible(Path(name), plane.kubeconfig)
    playbook = Path(__file__).with_name("playbook.yml").resolve()
    run = ansible.finish(ansible.start(playbook, inventory="localhost,", stdout=None, stderr=None))
    seen = [(result["changed"], result["failed"]) for result in run.results if "resources" in result]
    assert seen == [(True, False), (False, False), (True, False), (True, True)], seen
    port = plane.request("GET", "/api/v1/namespaces/cache/services/mcrouter")[1]["spec"]["ports"][0]["port"]
    print(f"The Service still sends clients to port {port}, where the old Pod answers.")
