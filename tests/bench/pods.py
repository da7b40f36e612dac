"""Compares the modules that work on Pods with their namesakes, on a real kubelet."""

import contextlib
import os
import statistics
import tempfile
import threading
from pathlib import Path

from harness import manifests
from harness.control_plane import ControlPlane
from harness.node import IMAGE, Cluster
from harness.playbooks import Ansible, both, ours, theirs
from harness.sandbox import Sandbox

MEGABYTES = 500


def medians(ansible, rivals, rounds, before=()):
    """The rivals take turns. `before` prepares each turn."""
    results = ansible.play(
        [task for rival in rivals * rounds for task in (*before, {**rival, "register": "result"})]
    ).results
    assert not any(result["failed"] for result in results), results
    timed = results[len(before) :: len(before) + 1]
    return [
        statistics.median(result["seconds"] for result in timed[start :: len(rivals)]) for start in range(len(rivals))
    ]


def small_tasks(ansible, rows, runs):
    for module, options in rows.items():
        mine, peers = medians(ansible, both(module, **options), 3 * runs)
        print(f"| `{module}` | {mine:.3f} s | {peers:.2f} s | {peers / mine:.3g} |", flush=True)


def watch_memory(binary, peaks, is_done):
    while not is_done.wait(0.1):
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if (process / "exe").readlink() == binary:
                    peaks.append(int((process / "status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6)
            except (OSError, IndexError):
                continue


def copies(ansible, pod, runs, binary):
    print(
        f"\n| `k8s_cp` of {MEGABYTES} MB | k8s_template | kubernetes.core | `kubectl cp` | Our peak memory |\n|---|---|---|---|---|"
    )
    source, copy = ansible.folder / "source", ansible.folder / "copy"
    with source.open("wb") as file:
        file.writelines(os.urandom(1_000_000) for _ in range(MEGABYTES))
    rows = [
        (
            "To the Pod",
            "to_pod",
            source,
            f"{source} pod:/tmp/large",
            ours("k8s_exec", **pod, command="rm -f /tmp/large"),
        ),
        ("From the Pod", "from_pod", copy, f"pod:/tmp/large {copy}", {"command": f"rm -f {copy}"}),
    ]
    for work, state, local, paths, clear in rows:
        options = {**pod, "remote_path": "/tmp/large", "local_path": str(local), "state": state}
        kubectl = {"command": f"kubectl cp -n {pod['namespace']} {paths}"}
        peaks, is_done = [], threading.Event()
        threading.Thread(target=watch_memory, args=(binary.resolve(), peaks, is_done), daemon=True).start()
        peers, mine, plain = medians(
            ansible, [theirs("k8s_cp", **options), ours("k8s_cp", **options), kubectl], runs, [clear]
        )
        is_done.set()
        print(f"| {work} | {mine:.1f} s | {peers:.1f} s | {plain:.1f} s | {max(peaks):.0f} MB |", flush=True)


@contextlib.contextmanager
def quiet(start, binary):
    """A cluster without controllers, which would take time from what is measured."""
    with tempfile.TemporaryDirectory() as name, start(Path(name)) as cluster:
        k8s, ansible = Sandbox(cluster, Path(name)), Ansible(Path(name), cluster.kubeconfig, binary)
        ansible.environment["TMPDIR"] = name
        cluster.stop("kube-controller-manager")
        yield k8s, ansible


def edits(binary, runs):
    """These need no kubelet, and so not the relay that leads into the node's network."""
    with quiet(ControlPlane, binary) as (k8s, ansible):
        k8s.create("deployments", manifests.deployment())
        web = {"api_version": "apps/v1", "kind": "Deployment", "namespace": k8s.name, "name": "web"}
        patch = [{"op": "add", "path": "/metadata/labels", "value": {"a": "a{{ 1000000 | random }}"}}]
        scale = {**web, "replicas": "{{ 1000 | random }}", "wait": False}
        small_tasks(ansible, {"k8s_scale": scale, "k8s_json_patch": {**web, "patch": patch}}, runs)


def run(binary, runs):
    print("| Task | k8s_template | kubernetes.core | times faster |\n|---|---|---|---|")
    edits(binary, runs)
    with quiet(lambda _folder: Cluster(), binary) as (k8s, ansible):
        k8s.create("pods", manifests.pod(image=f"{IMAGE}:1"))
        k8s.kubectl("wait", "pod/pod", "--for=condition=Ready")
        pod = {"namespace": k8s.name, "pod": "pod"}
        small_tasks(
            ansible, {"k8s_exec": {**pod, "command": "true"}, "k8s_log": {"namespace": k8s.name, "name": "pod"}}, runs
        )
        copies(ansible, pod, runs, binary)
