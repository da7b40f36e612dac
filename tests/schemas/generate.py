"""Writes src/engine/schema/kubernetes.txt from real API servers. `make schemas` runs it.

Each line has a name, the first and the last minor version for which it holds, and JSON. A name is either that of a
type, with its JSON Schema, or `kind`, with what discovery says of one kind.
"""

import itertools
import json
import tempfile
from pathlib import Path

import yaml

from harness import tools
from harness.control_plane import ControlPlane, eventually

MINORS = range(29, 35)
OUTPUT = tools.ROOT / "src/engine/schema/kubernetes.txt"
AMENDMENTS = Path(__file__).with_name("amendments.yaml")
INT32 = {"minimum": -(2**31), "maximum": 2**31 - 1}


class PlaneWithEveryApi(ControlPlane):
    """A cluster may switch any API on, and the check must not refuse what that cluster accepts."""

    more_api_server_flags = {"runtime_config": "api/all=true", "feature_gates": "AllAlpha=true,AllBeta=true"}


def ask_server(minor):
    """The OpenAPI definitions, and the kinds that can be created."""
    tools.KUBERNETES = f"1.{minor}"
    tools.kubernetes_program.cache_clear()
    definitions, kinds = {}, []
    with tempfile.TemporaryDirectory() as folder, PlaneWithEveryApi(Path(folder)) as plane:
        groups = plane.request("GET", "/apis")[1]["groups"]
        for version in ["v1", *(version["groupVersion"] for group in groups for version in group["versions"])]:
            path = "/api/v1" if version == "v1" else f"/apis/{version}"
            eventually(lambda path=path: plane.request("GET", f"/openapi/v3{path}")[0] == 200)
            definitions |= plane.request("GET", f"/openapi/v3{path}")[1]["components"]["schemas"]
            resources = plane.request("GET", path)[1]["resources"]
            kinds += [{**it, "apiVersion": version} for it in resources if "/" not in it["name"]]
    return definitions, kinds


def short(name):
    """`core.v1.Pod` for `io.k8s.api.core.v1.Pod`."""
    return ".".join(name.rpartition("/")[2].split(".")[-3:])


def convert(schema):
    """From OpenAPI to JSON Schema. A mapping with known fields allows no others, as under strict validation."""
    if reference := schema.get("allOf", [schema])[0].get("$ref"):
        return {"$ref": f"#/definitions/{short(reference)}"}
    converted = {"type": schema["type"]} if "type" in schema else {}
    if "enum" in schema:
        # To the server, an empty string means that the field is not set.
        converted["enum"] = sorted({*schema["enum"], ""})
    if schema.get("format") == "int32":
        converted |= INT32
    if schema.get("format") == "byte":
        converted["format"] = "base64"
    if "properties" in schema:
        converted["properties"] = {name: convert(field) for name, field in schema["properties"].items()}
        converted["additionalProperties"] = False
    return converted | {key: convert(schema[key]) for key in ("items", "additionalProperties") if key in schema}


def amend(types):
    amendments = yaml.safe_load(AMENDMENTS.read_text())
    for name, schema in types.items():
        known = schema.get("properties", {})

        def listed(section, name=name, known=known):
            return [field for field in amendments[section].get(name, "").split() if field in known]

        for field in listed("open"):
            known[field].get("items", known[field]).pop("enum", None)
        for field, keywords in amendments["fields"].get(name, {}).items():
            known[field] |= keywords
        if listed("required"):
            schema["required"] = listed("required")
        for field in listed("required"):
            known[field] |= {"minLength": 1} if known[field].get("type") == "string" else {}
        if listed("one_of"):
            schema["anyOf"] = [{"required": [field]} for field in listed("one_of")]
        schema |= amendments["conditions"].get(name, {})
    types |= amendments["types"]

    # Go reads the schemas below `items` and `additionalProperties` by code of their own, which ignores unknown keys.
    strict = "apiextensions.v1.JSONSchemaProps"
    loose = json.loads(json.dumps(types[strict]).replace(f'{strict}"', f'{strict}OrBool"'))
    del loose["additionalProperties"]
    types[f"{strict}OrBool"] = {**loose, "type": ["object", "boolean"]}
    types[f"{strict}OrArray"] = {**loose, "type": ["object", "array"]}


def describe(definitions, kinds):
    """The names and the JSON of one version's lines."""
    types = {short(name): convert(schema) for name, schema in definitions.items()}
    amend(types)
    type_of = {
        ("/".join(filter(None, [it["group"], it["version"]])), it["kind"]): short(name)
        for name, schema in definitions.items()
        for it in schema.get("x-kubernetes-group-version-kind", [])
    }
    lines, needed = set(), set()
    for kind in kinds:
        name = type_of[kind["apiVersion"], kind["kind"]]
        needed.add(name)
        names = [kind["name"], *kind.get("shortNames", [])]
        lines.add(
            ("kind", dump({"api_version": kind["apiVersion"], "kind": kind["kind"], "names": names, "type": name}))
        )
    done = set()
    while needed := needed - done:
        name = needed.pop()
        done.add(name)
        lines.add((name, dump(types[name])))
        needed |= {part.partition('"')[0] for part in dump(types[name]).split("#/definitions/")[1:]}
    return lines


def dump(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def write(lines_by_minor):
    text = ""
    for line in sorted(set().union(*lines_by_minor.values())):
        for is_there, run in itertools.groupby(MINORS, lambda minor, line=line: line in lines_by_minor[minor]):
            minors = list(run)
            text += f"{line[0]} {minors[0]} {minors[-1]} {line[1]}\n" if is_there else ""
    OUTPUT.write_text(text)


if __name__ == "__main__":
    write({minor: describe(*ask_server(minor)) for minor in MINORS})
