"""A one-node cluster whose Pods run: containerd, kubelet and kube-proxy beside the control plane.

All of it lives in namespaces of its own, under a user id that has no rights on this machine. Its network has no
route out, and it can change no cgroup or sysctl. The only way in is a port on loopback that leads to the API server.
"""

import contextlib
import hashlib
import io
import json
import os
import shutil
import socket
import subprocess
import tarfile
import tempfile
import threading
from pathlib import Path

from . import tools
from .control_plane import ControlPlane, eventually
from .playbooks import write_files

# The image for tests, with the tags 1, 2 and 3.
IMAGE = "example.test/busybox"
# The cluster can pull nothing, so the same image also has the names that the tutorial uses.
TUTORIAL_IMAGES = ["busybox:1.36", "busybox:1.37"]
NODE_ADDRESS = "10.200.0.1"
# What root inside is outside.
OUTER_ID = 100000
PACKAGES = """containerd runc containernetworking-plugins busybox-static
    nftables libnftables1 libnftnl11 libjansson4 libedit2 libmnl0 libxtables12""".split()
KUBERNETES = "etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kube-proxy".split()
PREPARE = f"""set -e
for folder in /run /var/lib /var/log /opt; do mount -t tmpfs none $folder; done
mount --bind resolv.conf /etc/resolv.conf
ip link set lo up
ip link add pods type bridge
ip address add {NODE_ADDRESS}/24 dev pods
ip link set pods up
ip route add 10.96.0.0/16 dev pods
echo ready
read -r _ # When the tests end or die, so does this, the first process, and with it every other.
"""


def obstacle():
    """Why this machine cannot run Pods, if it cannot."""
    if os.geteuid() != 0:
        return "Running Pods takes root, to give the cluster a range of user ids of its own."
    if subprocess.run(["unshare", "--user", "--map-root-user", "--net", "true"], capture_output=True).returncode:
        return "This machine forbids user namespaces, which running Pods takes."
    return None


def image_archive(busybox, programs):
    """What `docker save` would write for IMAGE, and for an image example.test/NAME:1 that runs each of `programs`."""

    def pack(entries):
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for name, content in entries.items():
                entry = tarfile.TarInfo(name)
                entry.mode = 0o1777 if content is None else 0o755
                if content is None:
                    entry.type = tarfile.DIRTYPE
                elif isinstance(content, str):
                    entry.type, entry.linkname = tarfile.SYMTYPE, content
                else:
                    entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content) if entry.size else None)
        return packed.getvalue()

    applets = subprocess.check_output([busybox, "--list"], text=True).split()
    links = {f"bin/{applet}": "busybox" for applet in applets}
    scripts = {f"bin/{name}": f"#!/bin/sh\n{script}\n".encode() for name, script in programs.items()}
    layer = pack({"bin": None, "tmp": None, **links, **scripts, "bin/busybox": busybox.read_bytes()})
    names = [*(f"{IMAGE}:{tag}" for tag in "123"), *TUTORIAL_IMAGES]
    images = {"busybox": (names, {"Cmd": ["sh", "-c", "trap exit TERM; sleep 1d & wait"]})}
    images.update({name: ([f"example.test/{name}:1"], {"Entrypoint": [name]}) for name in programs})
    files, manifest = {"layer.tar": layer}, []
    for name, (tags, start) in images.items():
        config = {
            "architecture": subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip(),
            "os": "linux",
            "config": {"Env": ["PATH=/bin"], **start},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
        }
        files[f"{name}.json"] = json.dumps(config).encode()
        manifest.append({"Config": f"{name}.json", "Layers": ["layer.tar"], "RepoTags": tags})
    return pack({**files, "manifest.json": json.dumps(manifest).encode()})


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


class Cluster(ControlPlane):
    advertised_address, bind_address = NODE_ADDRESS, "0.0.0.0"

    def __init__(self, programs=None):
        assert not obstacle(), f"{obstacle()} `make test-without-pods` runs the other tests."
        self._cleanup = contextlib.ExitStack()
        # Not below the user's home, which the cluster's id may not enter.
        super().__init__(Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="k8s-template-node-"))))
        self._programs = programs or {}

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self._lay_out()
            self._unshare()
            self._open_door()
            self._start("containerd", config="containerd.toml")
            super().__enter__()
            self._start("kube-scheduler", kubeconfig=self.kubeconfig, secure_port=0, leader_elect="false")
            load = ["ctr", "--namespace=k8s.io", "images", "import", "--snapshotter=native", "image.tar"]
            subprocess.run(self._inside(*load), check=True, stdout=subprocess.DEVNULL)
            self._start(
                "kubelet",
                config="kubelet.json",
                kubeconfig=self.kubeconfig,
                hostname_override="node",
                node_ip=NODE_ADDRESS,
            )
            self._start("kube-proxy", config="proxy.json")
            eventually(self._takes_pods, 120)
            on_failure.pop_all()
        return self

    def __exit__(self, *_exception):
        self._cleanup.close()
        for name in list(self._processes):
            self.stop(name)

    def fetch(self, url):
        """What a client inside the cluster gets, or nothing."""
        command = self._inside(self._busybox(), "timeout", "3", self._busybox(), "wget", "-qO-", url)
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    def _takes_pods(self):
        code, node = self._is_ready() and self.request("GET", "/api/v1/nodes/node") or (0, None)
        conditions = node["status"].get("conditions", ()) if code == 200 else ()
        return any((c["type"], c["status"]) == ("Ready", "True") for c in conditions) and not node["spec"].get("taints")

    def _lay_out(self):
        root = self.folder / "root"
        shutil.copytree(tools.debian(*PACKAGES), root, symlinks=True, copy_function=link_or_copy)
        for name in KUBERNETES:
            link_or_copy(tools.kubernetes_program(name), root / "usr/bin" / name)
        runtime = f"""version = 2
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{IMAGE}:1"
            disable_cgroup = true
            disable_apparmor = true
            restrict_oom_score_adj = true
            containerd.snapshotter = "native"
            cni.bin_dir = "{root}/usr/lib/cni"
            cni.conf_dir = "{self.folder}/cni"
        """
        addresses = {"type": "host-local", "subnet": f"{NODE_ADDRESS[:-1]}0/24"}
        bridge = {"type": "bridge", "bridge": "pods", "isDefaultGateway": True, "ipam": addresses}
        kubelet = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "featureGates": {"KubeletInUserNamespace": True},
            # It has no cgroups, and shares its disk with the rest of the machine.
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "failSwapOn": False,
            "localStorageCapacityIsolation": False,
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "1Mi"},
            "makeIPTablesUtilChains": False,
            "resolvConf": "",
            "clusterDNS": ["10.96.0.10"],
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
        }
        proxy = {
            "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
            "kind": "KubeProxyConfiguration",
            "mode": "nftables",
            "hostnameOverride": "node",
            "clientConnection": {"kubeconfig": str(self.kubeconfig)},
            # Each of these would set a sysctl.
            "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
        }
        files = {
            "containerd.toml": runtime,
            "cni/pods.conflist": json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}),
            "kubelet.json": json.dumps(kubelet),
            "proxy.json": json.dumps(proxy),
            "resolv.conf": "nameserver 127.0.0.1\n",
            "image.tar": image_archive(self._busybox(), self._programs),
        }
        write_files(self.folder, files)
        for path in (self.folder, *self.folder.glob("*.*")):
            os.chown(path, OUTER_ID, OUTER_ID)

    def _busybox(self):
        return next((self.folder / "root").glob("**/bin/busybox"))

    def _unshare(self):
        def hold(*command):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = self._cleanup.enter_context(
                subprocess.Popen(command, cwd=self.folder, env={"PATH": tools.SYSTEM_PATH}, **pipes)
            )
            assert process.stdout.readline() == b"ready\n", "the cluster's namespaces could not be made"
            return process.pid

        owner = hold("unshare", "--user", "sh", "-c", "echo ready; read -r _")
        for kind in ("uid", "gid"):
            Path(f"/proc/{owner}/{kind}_map").write_text(f"0 {OUTER_ID} 65536")
        others = ["--net", "--mount", "--ipc", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        self._holder = hold("nsenter", f"--target={owner}", "--user", "unshare", *others, "bash", "-c", PREPARE)

    def _inside(self, *command):
        root = self.folder / "root"
        spaces = ["--user", "--net", "--mount", "--ipc", "--uts", f"--pid=/proc/{self._holder}/ns/pid_for_children"]
        libraries = ":".join(map(str, root.glob("usr/lib/*-linux-gnu")))
        variables = [f"PATH={root}/usr/bin:{root}/usr/sbin:{tools.SYSTEM_PATH}", f"LD_LIBRARY_PATH={libraries}"]
        return [
            shutil.which("nsenter"),
            f"--target={self._holder}",
            *spaces,
            "--wd",
            "/usr/bin/env",
            "-i",
            *variables,
            *command,
        ]

    def _command(self, name):
        return self._inside(name)

    def _open_door(self):
        """Passes each connection on to the same port inside."""
        door = self._cleanup.enter_context(socket.create_server(("127.0.0.1", self.port)))
        relay = self._inside(self._busybox(), "nc", "127.0.0.1", str(self.port))

        def pass_on(connection):
            with connection:
                subprocess.run(relay, stdin=connection, stdout=connection, stderr=subprocess.DEVNULL)

        def accept():
            with contextlib.suppress(OSError):
                while True:
                    threading.Thread(target=pass_on, args=(door.accept()[0],), daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
