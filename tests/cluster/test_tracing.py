"""Errors name the template's line. src/engine/manifest/trace/tests.rs checks the mapping itself."""

import pytest

from harness.control_plane import MARKER
from harness.playbooks import write_files
from harness.snapshots import assert_snapshot

MACROS = """{% macro port(number) %}
- containerPort: {{ number + offset }}
{% endmacro %}
"""
APP = """{% from '_macros.j2' import port with context %}
{% for name in names %}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ name }}
spec:
  replicas: {{ pool_size - spare }}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: app
          image: {{ image }}
          ports:
            {{ port(80) | indent(12) }}
{% endfor %}
"""
GOOD = {"names": ["web"], "pool_size": 3, "spare": 1, "offset": 0, "image": "app:1"}


def fail(k8s, template=APP, options=None, **variables):
    write_files(k8s.folder, {"_macros.j2": MACROS})
    return k8s.fail(template, file="app.j2", template_vars={**GOOD, **variables}, **(options or {}))


@pytest.mark.parametrize(
    ("variables", "file", "line", "read"),
    [
        ({"spare": 4}, "app.j2", 9, ["pool_size", "spare"]),
        ({"offset": 99999}, "_macros.j2", 2, ["number", "offset"]),
        ({"names": ["fine", "Wrong"]}, "app.j2", 7, ["name"]),
        ({"image": 7}, "app.j2", 16, ["image"]),
        ({"image": "''"}, "app.j2", 16, ["image"]),
    ],
)
def test_a_refusal_names_its_line_and_variables(k8s, variables, file, line, read):
    result = fail(k8s, **variables)
    failed = result["resources"][-1]
    assert (failed["source"]["file"], failed["source"]["line"], failed["error"]["variables"]) == (file, line, read)
    assert f"\n    {file}:{line}   " in result["msg"]


def test_the_command_line_shows_it_below_the_resource(k8s):
    write_files(k8s.folder, {"_macros.j2": MACROS, "app.j2": APP, "vars.json": str({**GOOD, "spare": 4})})
    assert_snapshot("refusal.txt", k8s.run("apply", "app.j2", "-e@vars.json", status=1), k8s)


def test_so_do_a_yaml_error_a_duplicate_and_a_failed_check(k8s):
    assert "app.j2:16   image: {{ image }}   (reads image)" in fail(k8s, image="a: b")["msg"]
    assert "app.j2:16   image: {{ image }}" in fail(k8s, image='"unclosed')["msg"]
    twice = fail(k8s, APP.replace("{{ image }}", "app:{{ loop.index }}"), names=["web", "web"])["msg"]
    assert twice.count("app.j2:7   name: {{ name }}   (reads name)") == 2
    assert "Put it in quotes.\n    app.j2:7" in fail(k8s, names=[7])["msg"]


def test_a_patched_document_gives_only_its_start(k8s):
    patch = {"target": {"kind": "Deployment"}, "patch": [{"op": "add", "path": "/spec/replicas", "value": -1}]}
    result = fail(k8s, options={"patches": [patch]})
    assert result["resources"][0]["source"]["line"] == 4 and "the start of the document, which patches" in result["msg"]


@pytest.mark.parametrize("line", [f"a: {MARKER}!", f"a: {{{{ x | default('{MARKER}!') }}}}", f"a: [{MARKER}"])
def test_a_secrets_line_shows_no_value(k8s, line):
    assert (
        "app.j2:5   a: " in fail(k8s, f"apiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\ndata:\n  {line}\n")["msg"]
    )


def test_nor_does_the_rest_of_a_secret_that_a_separator_has_cut_off(k8s):
    assert (
        "app.j2:7   b: ***"
        in fail(k8s, f"apiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\nstringData:\n  a: x\n---\nb: {MARKER}")[
            "msg"
        ]
    )


def test_an_expression_may_go_on_over_several_lines(k8s):
    result = fail(k8s, APP.replace("{{ pool_size - spare }}", "{{\n pool_size\n - spare }}"), spare=4)
    assert result["resources"][0]["error"]["variables"] == ["pool_size", "spare"]
