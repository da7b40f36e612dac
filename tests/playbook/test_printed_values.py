"""YAML reads a value as the template has printed it, whoever renders, or the task fails."""

import json
import subprocess

import pytest
import yaml

from harness import tools
from harness.control_plane import MARKER
from harness.playbooks import MODULE, write_files
from harness.sandbox import assert_no_leak

pytestmark = pytest.mark.smoke
HEAD = "apiVersion: x.test/v1\nkind: Widget # a comment\nmetadata: {name: w}\nspec:\n"


def render_in_all_ways(offline, specs, variables):
    files = {f"{index}.j2": HEAD + spec for index, spec in enumerate(specs)}
    write_files(offline.folder, {**files, "vars.json": json.dumps(variables), "part.yaml": "name: x # a comment"})
    ways = [
        way
        for name in files
        for way in (
            {"template": name},
            {"template": name, "renderer": "ansible"},
            {"definition": f"{{{{ lookup('template', '{name}') }}}}"},
        )
    ]
    run = offline.play([{MODULE: {"state": "rendered", **way}} for way in ways], "-e@vars.json")
    assert_no_leak(run.output)
    return run.results


def test_a_value_that_yaml_would_cut_fails_the_task(offline):
    variables = {"hash": f"abc #{MARKER}", "anchor": f"&{MARKER}", "tag": f"!!str {MARKER}", "script": f"a\n# {MARKER}"}
    specs = [f"  a: {{{{ {name} }}}} # why\n" for name in ("hash", "anchor", "tag")]
    variables["comma"] = f"abc,{MARKER}"
    specs += [
        "  a: {b: {{ comma }}, c: 1}\n",
        "  args:\n  - --color {{ hash }}\n",
        "  a: |\n    {{ script }}\n  b: 1\n",
    ]
    for result in render_in_all_ways(offline, specs, variables):
        assert result["failed"] and "YAML would take a part of a printed value" in result["msg"], result


def test_comments_of_the_template_and_of_whole_lines_are_no_cut(offline):
    specs = [
        "  a: {{ plain }} # why {{ plain }}\n",
        "  {{ lines }}\n  name2: {{ plain }}\n",
        "  {{ lookup('file', 'part.yaml') }}\n",
        "  a: {b: {{ pairs }}}\n  c: [{{ pairs }}, d]\n  e: {f: '{{ pairs }}', g: }\n",
        "  a: &x {{ plain }}\n  b: &unused 1\n  c: *x\n",
    ]
    for result in render_in_all_ways(
        offline, specs, {"plain": "a#b", "pairs": "x, y: 1", "lines": "name: x # monthly"}
    ):
        assert not result["failed"], result


def test_text_that_to_yaml_prints_comes_back_as_text(offline):
    settings = {"rate": "1e-4", "mode": "0o644", "list": ["2E+3"], "number": 0.00001}
    specs = [
        f"  own: 0o644\n  settings:\n    {{{{ settings | {name} | indent(4) }}}}\n"
        for name in ("to_yaml", "to_nice_yaml")
    ]
    for index, result in enumerate(render_in_all_ways(offline, specs, {"settings": settings})):
        assert result["documents"][0]["spec"]["settings"] == settings
        assert index % 3 == 2 or result["documents"][0]["spec"]["own"] == 0o644


@pytest.mark.parametrize("file", ["vars.yml", "vars.json"])
def test_a_variable_file_means_the_same_on_the_command_line(offline, file):
    scalars = "0o644, 0644, 1e+06, 1e3, 1.0e+3, 22:22, 1_000, y, yes, 0x1f, 089, 2020-01-02, !unsafe '{{ x }}'"
    files = {"vars.yml": f"v: [{scalars}]\nw: !unsafe ['{{{{ y }}}}']\n", "vars.json": '{"v": [1e3, "0644"], "w": []}'}
    template = HEAD + "  v:\n{% for item in v + w %}\n  - {{ ('is ' ~ item) | to_json }}\n{% endfor %}\n"
    write_files(offline.folder, {**files, "t.j2": template})
    (result,) = offline.play([{MODULE: {"state": "rendered", "template": "t.j2"}}], f"-e@{file}").results
    printed = subprocess.check_output([tools.BINARY, "render", "t.j2", f"-e@{file}"], cwd=offline.folder)
    assert yaml.safe_load(printed) == result["documents"][0]
