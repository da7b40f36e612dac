"""One test's namespace and folder, with the product's command line and the API server at hand."""

import base64
import itertools
import json
import subprocess

import yaml

from . import manifests, tools
from .control_plane import MARKER, TOKENS, eventually
from .playbooks import write_files

_numbers = itertools.count(1)
GROUPS = {"deployments": "apps", "statefulsets": "apps", "replicasets": "apps", "jobs": "batch"}
GROUPS |= {"horizontalpodautoscalers": "autoscaling", "networkpolicies": "networking.k8s.io"}
GROUPS |= {"daemonsets": "apps", "cronjobs": "batch"}
CLUSTER_PATHS = {
    "namespaces": "/api/v1",
    "customresourcedefinitions": "/apis/apiextensions.k8s.io/v1",
    "validatingwebhookconfigurations": "/apis/admissionregistration.k8s.io/v1",
    "mutatingwebhookconfigurations": "/apis/admissionregistration.k8s.io/v1",
    "clusterroles": "/apis/rbac.authorization.k8s.io/v1",
}


def assert_no_leak(text):
    """The marker in plain text, or in base64 at any of its three alignments."""
    assert MARKER not in text
    for shift in range(3):
        assert base64.b64encode(MARKER[shift : shift + 9].encode()).decode() not in text


def actions(result):
    return [resource["action"] for resource in result["resources"]]


def by_name(result):
    return {resource["name"]: resource["action"] for resource in result["resources"]}


def reasons(result):
    return "\n".join(reason for resource in result["resources"] for reason in resource.get("reasons", []))


class Sandbox:
    def __init__(self, plane, folder, name=None):
        self.plane, self.folder = plane, folder
        self.name = name or f"t{next(_numbers)}"
        # For a namespace and an API group that do not exist yet.
        self.other, self.group = f"{self.name}-other", f"{self.name}.example.test"
        self.environment = {**tools.clean_environment(folder), "KUBECONFIG": str(plane.kubeconfig)}
        assert plane.request("POST", "/api/v1/namespaces", manifests.namespace(self.name))[0] == 201
        eventually(lambda: self.get("serviceaccounts", "default"))

    def write(self, documents, file="app.yaml"):
        write_files(self.folder, {file: documents if isinstance(documents, str) else yaml.safe_dump_all(documents)})
        return file

    def start(self, documents=None, verb="apply", file="app.yaml", env=None, **options):
        """The binary, with any of the module's options."""
        options = {
            "template": None if documents is None else self.write(documents, file),
            "namespace": self.name,
            **options,
        }
        flags = [f"--option={name}={json.dumps(value)}" for name, value in options.items()]
        command = [tools.BINARY, verb, file, "--output=json", *flags]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.folder, env={**self.environment, **(env or {})}, text=True, **pipes)

    def finish(self, process, fails=False):
        stdout, stderr = process.communicate(timeout=150)
        assert stdout, stderr
        result = json.loads(stdout)
        assert result.get("failed", False) == fails, result.get("msg", actions(result))
        if "--option=show_secrets=true" not in process.args:
            assert_no_leak(stdout + stderr)
        return result

    def apply(self, documents=None, fails=False, **options):
        return self.finish(self.start(documents, **options), fails)

    def check(self, documents=None, **options):
        """Check mode, with diffs."""
        return self.apply(documents, verb="diff", **options)

    def fail(self, documents=None, **options):
        return self.apply(documents, fails=True, **options)

    def run(self, *arguments, status=0):
        """The command line as people use it. Returns all that it prints."""
        command = [tools.BINARY, *arguments, "-n", self.name]
        done = subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        assert_no_leak(done.stdout + done.stderr)
        return done.stdout + done.stderr

    def history(self, name="app"):
        """What apply_set_info says of one set."""
        return json.loads(self.run("history", name, "-ojson"))["sets"][0]

    def expire_lock(self, name="app"):
        """Spares a test that has killed a run the 15 seconds, which test_lock.py waits out."""
        if self.get("secrets", name):
            self.edit("secrets", name, {"metadata": {"annotations": {"k8s-template/lock": None}}})

    def limit(self, verbs, resources=("*",)):
        """The option that connects as a user with these rights alone."""
        self.apply(manifests.rights(verbs, resources), file="rights.yaml")
        attributes = {"namespace": self.name, "verb": verbs[-1], "resource": resources[0]}
        review = {"spec": {"user": "limited", "resourceAttributes": attributes}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        eventually(lambda: self.plane.request("POST", path, review)[1]["status"]["allowed"])
        return {"kubeconfig": self.plane.config({"token": TOKENS["limited"]})}

    def path(self, plural, name="", namespace=None):
        if plural in CLUSTER_PATHS:
            return f"{CLUSTER_PATHS[plural]}/{plural}/{name}"
        group = self.group if plural == "widgets" else GROUPS.get(plural)
        return f"{f'/apis/{group}' if group else '/api'}/v1/namespaces/{namespace or self.name}/{plural}/{name}"

    def get(self, plural, name, namespace=None):
        code, body = self.plane.request("GET", self.path(plural, name, namespace))
        assert code in (200, 404), body
        return body if code == 200 else None

    def list(self, plural, namespace=None):
        items = self.get(plural, "", namespace)["items"]
        return [item for item in items if item["metadata"]["name"] != "kube-root-ca.crt"]

    def names(self, plural):
        return [item["metadata"]["name"] for item in self.list(plural)]

    def edit(self, plural, name, patch, manager="someone", kind="merge"):
        path = f"{self.path(plural, name)}?fieldManager={manager}"
        code, body = self.plane.request("PATCH", path, patch, f"application/{kind}-patch+json")
        assert code == 200, body

    def create(self, plural, manifest, manager="someone"):
        code, body = self.plane.request("POST", f"{self.path(plural)}?fieldManager={manager}", manifest)
        assert code == 201, body

    def delete(self, plural, name):
        code, body = self.plane.request("DELETE", self.path(plural, name))
        assert code == 200, body

    def uid(self, plural, name):
        return self.get(plural, name)["metadata"]["uid"]

    def kubectl(self, *arguments, documents=None):
        command = [tools.kubernetes_program("kubectl"), "-n", self.name, *arguments]
        text = documents and yaml.safe_dump_all(documents)
        return subprocess.run(
            command, input=text, env=self.environment, text=True, check=True, stdout=subprocess.PIPE
        ).stdout
