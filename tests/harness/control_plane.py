"""A real kube-apiserver, kube-controller-manager and etcd on loopback. There is no scheduler and no kubelet."""

import contextlib
import http.client
import json
import random
import socket
import ssl
import subprocess
import time

import yaml

from . import tools
from .certificates import Authority

# Every token holds MARKER, so that any test can tell if one is shown.
MARKER = "s3cr3t-m4rk3r"
TOKENS = {user: f"{MARKER}-token-of-{user}" for user in ("admin", "limited")}
# Below the ephemeral ports, which any connection may take before a server binds one. The order is random, so that
# runs side by side do not race.
_ports = iter(random.SystemRandom().sample(range(20000, 32000), 12000))


def free_port():
    """No port is handed out twice."""
    for port in _ports:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


def is_running(pid):
    """One that has ended, and that nobody has reaped, is not."""
    state = subprocess.run(["ps", "-o", "state=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state not in ("", "Z")


def eventually(check, seconds=30):
    """The first true value of check()."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"not true within {seconds} s"
        time.sleep(0.05)
    return value


class ControlPlane:
    advertised_address = bind_address = "127.0.0.1"
    more_api_server_flags = {}

    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.server = f"https://127.0.0.1:{self.port}"
        self.authority = Authority(folder)
        self.tls = ssl.create_default_context(cafile=self.authority.certificate)
        self.tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self.certificate, self.key = self.authority.server("apiserver")
        self.kubeconfig = folder / "kubeconfig"
        self.kubeconfig.write_text(yaml.safe_dump(self.config()))
        self._etcd = f"http://127.0.0.1:{free_port()}"
        self._processes = {}

    def config(self, user=None, namespace=None, **cluster):
        cluster = {"server": self.server, "certificate-authority": str(self.authority.certificate), **cluster}
        context = {"cluster": "test", "user": "test", **({"namespace": namespace} if namespace else {})}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": {key: value for key, value in cluster.items() if value}}],
            "users": [{"name": "test", "user": user or {"token": TOKENS["admin"]}}],
            "contexts": [{"name": "test", "context": context}],
        }

    def __enter__(self):
        (self.folder / "tokens.csv").write_text(
            f"{TOKENS['admin']},admin,1,system:masters\n{TOKENS['limited']},limited,2\n"
        )
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            peer = f"http://127.0.0.1:{free_port()}"
            self._start(
                "etcd",
                data_dir=self.folder / "etcd",
                listen_client_urls=self._etcd,
                advertise_client_urls=self._etcd,
                listen_peer_urls=peer,
                initial_advertise_peer_urls=peer,
                initial_cluster=f"default={peer}",
                unsafe_no_fsync="true",
            )
            self.start_api_server()
            self.start_controllers()
            eventually(lambda: self.request("GET", "/api/v1/namespaces/default/serviceaccounts/default")[0] == 200, 90)
            on_failure.pop_all()
        return self

    def __exit__(self, *_exception):
        for name in list(self._processes):
            self.stop(name)

    def start_controllers(self):
        self._start(
            "kube-controller-manager",
            kubeconfig=self.kubeconfig,
            secure_port=0,
            leader_elect="false",
            kube_api_qps=200,
            kube_api_burst=400,
            service_account_private_key_file=self.key,
            root_ca_file=self.authority.certificate,
        )

    def start_api_server(self):
        self._start(
            "kube-apiserver",
            etcd_servers=self._etcd,
            bind_address=self.bind_address,
            advertise_address=self.advertised_address,
            endpoint_reconciler_type="none",
            kubelet_preferred_address_types="InternalIP",
            secure_port=self.port,
            tls_cert_file=self.certificate,
            tls_private_key_file=self.key,
            client_ca_file=self.authority.certificate,
            token_auth_file=self.folder / "tokens.csv",
            authorization_mode="RBAC",
            service_account_issuer=self.server,
            service_account_key_file=self.key,
            service_account_signing_key_file=self.key,
            service_cluster_ip_range="10.96.0.0/16",
            **self.more_api_server_flags,
        )
        eventually(self._is_ready, 90)

    def _is_ready(self):
        for name, process in self._processes.items():
            assert process.poll() is None, f"{name} ended: {(self.folder / f'{name}.log').read_text()[-2000:]}"
        with contextlib.suppress(OSError):
            return self.request("GET", "/readyz")[0] == 200

    def _command(self, name):
        return [tools.kubernetes_program(name)]

    def _start(self, name, **flags):
        command = [*self._command(name), *(f"--{k.replace('_', '-')}={v}" for k, v in flags.items())]
        with (self.folder / f"{name}.log").open("a") as log:
            self._processes[name] = subprocess.Popen(command, stdout=log, stderr=log, env={})

    def stop(self, name):
        process = self._processes.pop(name)
        process.kill()
        process.wait()

    def connect(self):
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=self.tls, timeout=60)

    def request(self, method, path, body=None, content_type="application/json"):
        """The status and the parsed body."""
        with contextlib.closing(self.connect()) as connection:
            headers = {
                "Authorization": f"Bearer {TOKENS['admin']}",
                "Content-Type": content_type,
                "User-Agent": "tests",
            }
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            content = response.read()
        return response.status, json.loads(content) if content.startswith(b"{") else content
