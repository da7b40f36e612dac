"""A stand-in for the proxy of operator-sdk's Ansible operator, and the role that such an operator would run."""

import base64
import json
import re
import shutil
import subprocess
import urllib.parse

from . import tools
from .control_plane import TOKENS
from .servers import FaultyProxy, Relay

OBJECTS = re.compile(r"/apis?/(?:[^/]+/)?v\w+(?:/namespaces/(?P<namespace>[^/]+))?/\w+(?:/(?P<name>[^/]+))?")


class Operator(Relay):
    """It adds the owner to a POST. Its cache keeps its first answers for ever, which is the longest lag there is."""

    def forward(self):
        user = base64.b64decode(self.headers["Authorization"].split()[1]).split(b":")[0]
        self.headers.replace_header("Authorization", f"Bearer {TOKENS[self.server.account]}")
        url = urllib.parse.urlsplit(self.path)
        about = OBJECTS.fullmatch(url.path)
        if about and self.command == "POST" and not url.path.endswith("reviews"):
            self.add_owner(json.loads(base64.urlsafe_b64decode(user)), about["namespace"])
        if (
            about
            and self.command == "GET"
            and self.server.account == "admin"
            and (cached := self.cached(url, about["name"]))
        ):
            return self.answer(200, cached, [("X-Cache", "HIT")])
        return super().forward()

    def answer(self, code, body, headers=()):
        if code == 403 and self.command == "GET":
            self.server.forbidden_reads.append(self.path)
        super().answer(code, body, headers)

    def add_owner(self, owner, namespace):
        created, home = json.loads(self.sent), owner.pop("Namespace")
        if namespace == home:
            created["metadata"].setdefault("ownerReferences", []).append(owner)
        else:
            created["metadata"].setdefault("annotations", {})["operator-sdk/primary-resource"] = (
                f"{home}/{owner['name']}"
            )
        self.sent = json.dumps(created).encode()
        self.headers.replace_header("Content-Length", str(len(self.sent)))

    def cached(self, url, name):
        query = dict(urllib.parse.parse_qsl(url.query))
        labels, fields = query.get("labelSelector", ""), query.get("fieldSelector", "")
        if named := re.fullmatch("metadata.name=(.+)", fields):
            path = f"{url.path}/{named[1]}"
        elif name or not (query.get("watch") or fields or re.search("[!(]", labels)):
            path = f"{url.path}?labelSelector={urllib.parse.quote(labels)}"
        else:
            return None
        if path not in self.server.cache and (answer := self.server.plane.request("GET", path))[0] == 200:
            self.server.cache[path] = answer[1]
        return self.server.cache.get(path)


class OperatorProxy(FaultyProxy):
    def __init__(self, plane):
        super().__init__(plane, Operator)
        self.cache, self.account = {}, "admin"
        # The real proxy holds each of these back for six seconds.
        self.forbidden_reads = []

    def kubeconfig(self, owner):
        metadata = owner["metadata"]
        reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"]}
        reference |= {"uid": metadata["uid"], "Namespace": metadata["namespace"]}
        user = base64.urlsafe_b64encode(json.dumps(reference).encode()).decode()
        server = {"server": self.url.replace("//", f"//{user}@"), "certificate-authority": None}
        return self.plane.config({"username": user, "password": "unused"}, **server)


def install_role(folder, binary=tools.BINARY):
    """As roles/theirs, and after the command migrate as roles/ours."""
    for name in ("theirs", "ours"):
        shutil.copytree(tools.ROOT / "tests/operator/shop", folder / "roles" / name)
    return subprocess.check_output([binary, "migrate", "--write", folder / "roles/ours"], text=True)


def reconcile(ansible, role, namespace, env=None, **variables):
    variables["ansible_operator_meta"] = {"name": "shop", "namespace": namespace}
    play = {"roles": [role], "vars": variables, "ignore_errors": False}
    return ansible.play([], play=play, env={"TMPDIR": str(ansible.folder), **(env or {})})
