"""Charts that the tests write, the real helm, and a repository and OCI registry on loopback."""

import base64
import hashlib
import json
import os
import subprocess

import pytest
import yaml

from . import manifests as m
from . import tools
from .playbooks import write_files
from .servers import Handler

with_both_helms = pytest.mark.parametrize("helm", [3, 4], indirect=True)


def files(name, templates, values=None, version="1.0.0", **more):
    """A chart's files. A template is text, or a manifest whose strings may hold Go template code."""
    chart = {"apiVersion": "v2", "name": name, "version": version}
    texts = {"Chart.yaml": chart, "values.yaml": values or {}, **more}
    texts |= {f"templates/{file}": content for file, content in templates.items()}
    return {
        f"{name}/{file}": content if isinstance(content, str) else yaml.safe_dump(content, width=9999)
        for file, content in texts.items()
    }


def hook(manifest, events, weight=0, policy=None):
    annotations = {"helm.sh/hook": events, "helm.sh/hook-weight": str(weight)}
    annotations |= {"helm.sh/hook-delete-policy": policy} if policy else {}
    return {**manifest, "metadata": {**manifest["metadata"], "annotations": annotations}}


KEPT_PASSWORD = """
{{- $old := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: Secret
metadata: {name: "{{ .Release.Name }}"}
data:
  password: {{ dig "data" "password" (randAlphaNum 20 | b64enc) $old }}
"""


def shop(group):
    """A chart with a CRD, a subchart, and templates that depend on the cluster."""
    facts = {
        "namespace": "{{ .Release.Namespace }}",
        "version": "{{ .Capabilities.KubeVersion.Version }}",
        "widgets": f'{{{{ .Capabilities.APIVersions.Has "{group}/v1/Widget" }}}}',
        "accounts": '{{ len (lookup "v1" "ServiceAccount" .Release.Namespace "").items }}',
        "greeting": "{{ .Values.greeting }}",
        "size": "{{ .Values.size }}",
    }
    templates = {
        "facts.yaml": m.config_map("facts", facts),
        "web.yaml": m.deployment(image="{{ .Values.image }}"),
        "service.yaml": m.service(),
        "widget.yaml": m.widget(group, spec={"size": 1}),
        "test.yaml": hook(m.pod("test"), "test"),
        "NOTES.txt": "Thank you: for installing.",
    }
    values = {"greeting": "hello", "size": 1, "image": "app:1", "db": {"engine": "lite"}}
    subchart = files("db", {"db.yaml": m.config_map("db", {"engine": "{{ .Values.engine }}"})})
    more = {"crds/widget.yaml": m.crd(group), **{f"charts/{path}": text for path, text in subchart.items()}}
    return files("shop", templates, values, **more)


class Helm:
    """Puts one version of helm on a sandbox's PATH."""

    def __init__(self, sandbox, major):
        self.sandbox, self.major, self.program = sandbox, major, tools.helm(major)
        sandbox.environment["PATH"] = f"{self.program.parent}{os.pathsep}{sandbox.environment['PATH']}"

    def write(self, name, templates, **rest):
        """Returns the option chart."""
        for old in (self.sandbox.folder / name / "templates").glob("*"):
            old.unlink()
        write_files(self.sandbox.folder, files(name, templates, **rest))
        return {"ref": name}

    def run(self, *arguments):
        command, sandbox = [self.program, "-n", self.sandbox.name, *arguments], self.sandbox
        done = subprocess.run(command, cwd=sandbox.folder, env=sandbox.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def statuses(self, release="app"):
        return [entry["status"] for entry in json.loads(self.run("history", release, "-ojson"))]


class Publisher(Handler):
    """Serves its server's `archive`, which is shop 1.0.0, as a chart repository and as an OCI registry.

    If the server has a `login`, it asks for that.
    """

    def do_GET(self):
        login = getattr(self.server, "login", None)
        if login and self.headers["Authorization"] != f"Basic {base64.b64encode(login.encode()).decode()}":
            return self.answer(401, b"", [("WWW-Authenticate", 'Basic realm="charts"')])
        chart = {"apiVersion": "v2", "name": "shop", "version": "1.0.0"}
        layers = {"config.v1+json": json.dumps(chart).encode(), "chart.content.v1.tar+gzip": self.server.archive}
        config, layer = (
            {"mediaType": f"application/vnd.cncf.helm.{kind}", "digest": digest(content), "size": len(content)}
            for kind, content in layers.items()
        )
        kind = "application/vnd.oci.image.manifest.v1+json"
        manifest = json.dumps({"schemaVersion": 2, "mediaType": kind, "config": config, "layers": [layer]}).encode()
        body = {
            "/index.yaml": json.dumps(
                {"apiVersion": "v1", "entries": {"shop": [{**chart, "urls": ["s.tgz"]}]}}
            ).encode(),
            "/s.tgz": self.server.archive,
            "/v2/charts/shop/tags/list": b'{"tags": ["1.0.0"]}',
            **{f"/v2/charts/shop/manifests/{name}": manifest for name in ("1.0.0", digest(manifest))},
            **{f"/v2/charts/shop/blobs/{digest(content)}": content for content in layers.values()},
        }.get(self.path)
        self.send_response(200 if body else 404)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(body or b""))
        self.send_header("Docker-Content-Digest", digest(body or b""))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body or b"")

    do_HEAD = do_GET


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
