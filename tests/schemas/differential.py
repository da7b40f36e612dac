"""Puts one mistake into a valid object, and compares the verdict of `k8s-template check` with a server's."""

import collections
import concurrent.futures
import copy
import dataclasses
import functools
import json
import subprocess

from harness import tools
from harness.control_plane import eventually

SORTS = ("misspelt", "mistyped", "missing", "garbled")
# A batch is checked again whenever the product refuses one of its documents outright.
BATCH = 100


@dataclasses.dataclass
class Case:
    sort: str
    path: tuple
    manifest: dict
    refusal: str | None = None
    findings: list = dataclasses.field(default_factory=list)

    def __str__(self):
        path = ".".join(map(str, self.path))
        return f"{self.manifest['kind']} {self.sort} {path}: we say {self.findings}, the server {self.refusal!r}"


def fields(value, path=()):
    """The path of every key."""
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        if isinstance(key, str) and (*path, key) not in [("apiVersion",), ("kind",), ("metadata",)]:
            yield (*path, key)
        yield from fields(child, (*path, key))


def with_mistake(manifest, path, sort, random):
    """None if this sort of mistake does not fit the field."""
    manifest = copy.deepcopy(manifest)
    holder, key = functools.reduce(lambda value, step: value[step], path[:-1], manifest), path[-1]
    value = holder.pop(key)
    if sort == "misspelt":
        at = random.randrange(len(key))
        holder[random.choice([key[:at] + key[at + 1 :] or "x", key[:at] + key[at] + key[at:], f"{key}s"])] = value
    elif sort == "mistyped":
        others = [other for other in ("text", 7, True, ["item"], {"key": "value"}) if type(other) is not type(value)]
        holder[key] = random.choice(others)
    elif sort == "garbled":
        if not isinstance(value, str):
            return None
        holder[key] = random.choice(["", "Not_Valid!", value.upper(), value.lower(), f"{value}-", "9" * 70, "1.5"])
    return Case(sort, path, manifest)


class Judge:
    def __init__(self, plane, namespace, folder):
        self.plane, self.namespace, self.folder, self.crds = plane, namespace, folder, []

    def install(self, crd):
        assert self.plane.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)[0] in (
            201,
            409,
        )
        self.crds.append(crd)
        version = next(version["name"] for version in crd["spec"]["versions"] if version["served"])
        eventually(lambda: self.collection(f"{crd['spec']['group']}/{version}", crd["spec"]["names"]["kind"]))

    def collection(self, api_version, kind):
        base = f"/apis/{api_version}" if "/" in api_version else "/api/v1"
        code, served = self.plane.request("GET", base)
        for resource in served["resources"] if code == 200 else []:
            if resource["kind"] == kind and "/" not in resource["name"]:
                return f"{base}{f'/namespaces/{self.namespace}' if resource['namespaced'] else ''}/{resource['name']}"

    def judge(self, cases):
        kinds = {(case.manifest["apiVersion"], case.manifest["kind"]) for case in cases}
        collections_ = {kind: self.collection(*kind) for kind in kinds}

        def ask_server(case):
            path = collections_[case.manifest["apiVersion"], case.manifest["kind"]]
            code, answer = self.plane.request("POST", f"{path}?dryRun=All&fieldValidation=Strict", case.manifest)
            # A name is found to be taken only after the validation.
            case.refusal = None if code in (201, 409) else answer["message"][:300]

        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            list(pool.map(ask_server, cases))
        self.ask_product(cases)
        return cases

    def ask_product(self, cases):
        """One task may not have two objects of one id, so each gets a namespace of its own."""
        crds = [case for case in cases if case.manifest["kind"] == "CustomResourceDefinition"]
        (self.folder / "crds.json").write_text(json.dumps(self.crds))
        others = [case for case in cases if case.manifest["kind"] != "CustomResourceDefinition"]
        for batch in (group[at : at + BATCH] for group in (crds, others) for at in range(0, len(group), BATCH)):
            while batch:
                batch = self._check(batch)

    def _check(self, cases):
        """Returns the cases that are still to be checked, if the product has refused one before its check."""
        documents = [
            {**case.manifest, "metadata": {**case.manifest["metadata"], "namespace": f"n{number}"}}
            for number, case in enumerate(cases)
        ]
        (self.folder / "cases.yaml").write_text("\n---\n".join(map(json.dumps, documents)))
        flags = ["--option=src=cases.yaml", "-ojson", f"--kube-version={tools.KUBERNETES}"]
        command = [tools.BINARY, "check", *flags, *(["--crds=crds.json"] if self.crds else [])]
        result = json.loads(subprocess.run(command, cwd=self.folder, capture_output=True, text=True).stdout)
        if "findings" not in result:
            refused = cases[int(result["msg"].partition("document ")[2].partition(":")[0].split()[0]) - 1]
            refused.findings.append(result["msg"])
            return [case for case in cases if case is not refused]
        for finding in result["findings"]:
            cases[finding["source"]["document"] - 1].findings.append(finding["message"])
        return []


def false_alarms(cases):
    return [str(case) for case in cases if case.findings and not case.refusal]


def caught(cases):
    """For each sort of mistake, the share of the server's refusals that we have found too."""
    refused = collections.Counter(case.sort for case in cases if case.refusal)
    found = collections.Counter(case.sort for case in cases if case.refusal and case.findings)
    return {sort: found[sort] / count for sort, count in refused.items()}
