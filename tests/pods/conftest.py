import os

import pytest

from harness import manifests as m
from harness.node import IMAGE, Cluster
from harness.sandbox import Sandbox


@pytest.fixture(scope="session")
def cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def k8s(cluster, tmp_path):
    sandbox = Sandbox(cluster, tmp_path)
    yield sandbox
    # Pods that crash would keep the node busy.
    cluster.request("DELETE", f"/api/v1/namespaces/{sandbox.name}")


@pytest.fixture
def pod(k8s, request):
    """The options that name a running Pod. With the parameter "gnu", it has this machine's programs in place of busybox."""
    manifest = m.pod(image=f"{IMAGE}:1", terminationGracePeriodSeconds=0)
    if getattr(request, "param", None) == "gnu":
        folders = [name for name in ("usr", "lib", "lib64") if os.path.isdir(f"/{name}")]
        manifest["spec"]["volumes"] = [{"name": name, "hostPath": {"path": f"/{name}"}} for name in folders]
        manifest["spec"]["containers"][0] |= {
            "volumeMounts": [{"name": name, "mountPath": f"/{name}", "readOnly": True} for name in folders],
            "env": [{"name": "PATH", "value": "/usr/bin:/bin"}],
        }
    k8s.apply([manifest], wait=True)
    return {"namespace": k8s.name, "pod": "pod"}
