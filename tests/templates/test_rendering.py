"""Settings, variables, errors and the safety net, through the module."""

import subprocess

import pytest

from harness import tools
from harness.control_plane import MARKER
from harness.playbooks import write_files
from harness.renderings import render_all, rendered, value
from harness.sandbox import assert_no_leak

pytestmark = pytest.mark.smoke


def test_native_and_ansible_agree_beyond_the_cases(offline):
    write_files(
        offline.folder,
        {"lib.j2": "{% macro m(a) %}{{ a }}!{% endmacro %}", "part.j2": "{{ d.a }}{{ i | default('') }}"},
    )
    write_files(
        offline.folder,
        {
            "filter_plugins/own.py": "class FilterModule:\n  def filters(self):\n    return {'b64encode': len, 'twice': lambda x: x * 2}"
        },
    )
    write_files(offline.folder, {"typed.yml": "day: 2030-01-02\nbig: 123456789012345678901234567890\nbyint: {1: a}"})
    texts = [
        "{{ 'abc' | b64encode }}-{{ ['a'] | map('twice') | first }}",
        "x{{ day }}-{{ day.year }}-{{ big + 1 }}-{{ byint[1] }}",
        "{{ (('2030-01-02 00:00:00' | to_datetime) - ('2030-01-01 00:00:00' | to_datetime)).days }}{{ now().year > 2000 }}",
        "{{ groups.all | map('extract', hostvars, 'inventory_hostname') | list }}",
        "[{% for name in hostvars %}{{ hostvars[name].nothing | default(name) }},{% endfor %}{{ 'node2' in hostvars }}]",
        "{{ alias.a }}{{ (d | combine({'c': 3})).c | default(4) }}{{ vars['d'].a }}",
        "{% from 'lib.j2' import m as n %}{{ n(a=1) }}{% include 'part.j2' %}",
        "{% set ns = namespace(found=false) %}{% for i in [1, 2] if not ns.found %}{% set ns.found = true %}{{ i }}{% endfor %}",
        "{% for i in [1] %}{{ name | default('hidden') }}{% endfor %}{% set name = 1 %}",
        "{{ {'a': list, 'b': list} | to_yaml | to_json }}",
        "{{ ('<' + ('a' | tojson)) | to_json }}",
        "{{ template_path }}-{{ template_fullpath | basename }}-{{ template_uid is defined }}",
        "{{ d['values'] | default(0) is callable }}",
        "{{ 'a'" + " ~ 'b'" * 170 + " }}",
        "{% if false %}" + "{% elif false %}" * 60 + "{% else %}last{% endif %}",
        "{{ [3] > true | ternary(range(3), 0) }}",
        "{{ (namespace | default('x')) is string }}",
    ]
    variables = {"d": {"a": 1, "broken": "{{ gone }}"}, "alias": "{{ d }}", "name": "host's", "list": [1]}
    native, reference = (
        render_all(offline, texts, variables, "-e@typed.yml", inventory="node1,node2", renderer=r)
        for r in ("auto", "ansible")
    )
    assert list(map(value, native)) == list(map(value, reference))
    assert {result["templates"][0]["renderer"] for result in native[:8]} == {"native"}


def test_tests_are_chained_only_as_in_jinja(offline):
    allowed = ["(1 is odd) is true", "1 is odd() is true", "1 is eq 1 is true"]
    refused = ["1 is odd is true", "1 is not odd\n  is not true"]
    results = render_all(offline, [f"{{{{ {text} }}}}" for text in allowed + refused])
    assert [(value(result), result["templates"][0]["renderer"]) for result in results[:3]] == [(True, "native")] * 3
    assert all("cannot chain multiple tests" in result["msg"] for result in results[3:])


def test_the_limit_on_items_is_for_those_that_batch_and_slice_make(offline):
    calls = ["batch(10000000000)", "batch(10000000000, 0)", "slice(10000000000)"]
    whole, *endless = render_all(offline, [f"{{{{ [1, 2] | {call} }}}}" for call in calls], renderer="native")
    assert value(whole) == [[1, 2]] and all("exceeds the limit" in result["msg"] for result in endless)


def test_scopes_are_jinjas(offline):
    files = {
        "base.j2": "kind: T\nv: {% set y = 'base' %}a{% block a %}{{ x }}{% endblock %}\n",
        "lib.j2": "{% set x = x | default('unseen') %}",
        "index.j2": "{{ loop.index | default('unseen') }}",
    }
    peek = "{% macro m() %}a{{ x | default('unseen') }}{% endmacro %}"
    texts = [
        "{% set y = 'a' %}{% macro m() %}{% set y = y | default('b') ~ 'c' %}{{ y }}{% endmacro %}{{ m() }}",
        "{% set x = 1 %}{% import 'lib.j2' as lib %}{{ lib.x }}",
        "a{% for i in 'bc' %}{% for j in [1] if loop.index > 1 %}{{ i }}{% endfor %}{% endfor %}",
        "{% for i in 'ab' %}{% include 'index.j2' %}{% endfor %}",
        "{% with x = 1 %}{% block a %}{{ x }}{% endblock %}{% endwith %}",
        "{% block a %}{% set x = 1 %}{% block b %}{{ x }}{% endblock %}{% endblock %}",
        "{% macro m(x=x) %}{{ x | default('unseen') }}{% endmacro %}{{ m() }}",
        "{% for i in [1] %}{% if 0 %}{% set x = 1 %}{% endif %}{{ x | default('unseen') }}{% endfor %}{% set x = 2 %}",
        "{% set x = 1 %}{% block a %}{% set x %}a{{ x | default('unseen') }}{% endset %}{{ x }}{% endblock %}",
        peek + "{% with x = 1 %}{{ m() }}{% endwith %}{% set x = 2 %}",
        "{% macro o() %}{{ m() }}{% endmacro %}" + peek + "{{ o() }}{% set x = 2 %}",
    ]
    children = [
        "{% block a %}{% set x = 1 %}{{ super() }}{% endblock %}",
        "{% set y = 'child' %}{% macro m() %}{{ y }}{% endmacro %}{% block a %}{{ m() }}{% endblock %}",
    ]
    whole = [f"kind: T\nv: {text}\n" for text in texts] + ["{% extends 'base.j2' %}" + text for text in children]
    templates = {f"{number}.j2": text for number, text in enumerate(whole)}
    write_files(offline.folder, files | templates)
    tasks = [rendered(list(templates), renderer=renderer) for renderer in ("auto", "ansible")]
    ours, reference = offline.play(tasks, play={"vars": {"x": "host"}}).results
    assert ours["documents"] == reference["documents"]
    assert [template["renderer"] for template in ours["templates"][:2]] == ["native"] * 2


def test_settings_facts_and_loop_items(offline):
    text = "kind: T\nv: |\n  <% if true %>\n  [[ item ]] [[ ansible_facts.system ]] {{ kept }}\n  <% endif %>\n"
    write_files(offline.folder, {"t.j2": text})
    settings = {"path": "t.j2", "lstrip_blocks": "yes", "newline_sequence": "\\r\\n"}
    settings |= {
        "variable_start_string": "[[",
        "variable_end_string": "]]",
        "block_start_string": "<%",
        "block_end_string": "%>",
    }
    tasks = [{**rendered(settings, renderer=renderer), "loop": ["one"]} for renderer in ("native", "ansible")]
    results = offline.play(
        [{"setup": {"gather_subset": ["!all"]}}, *tasks, rendered({"path": "t.j2", "trim_block": 1})]
    ).results
    for result in results[1:3]:
        assert result["results"][0]["documents"][0]["v"].replace("Darwin", "Linux") == "one Linux {{ kept }}\n"
    assert "Did you mean 'trim_blocks'?" in results[3]["msg"]


def test_text_from_data_is_never_a_template(offline):
    write_files(offline.folder, {"braces": "{{ 6 * 7 }}"})
    texts = [
        "{{ data | to_json }}",
        "{{ data | center(1) | to_json }}",
        "{{ [data] | shuffle | first | to_json }}",
    ]
    results = render_all(offline, [*texts, "{{ [1] | map(data) | list }}"], {"data": "{{ lookup('file', 'braces') }}"})
    assert list(map(value, results[:3])) == ["{{ 6 * 7 }}"] * 3 and "not valid" in results[3]["msg"]


def test_the_safety_net_says_why_and_runs_no_lookup_twice(offline):
    write_files(offline.folder, {"odd.j2": "{% macro m() %}{{ varargs[0] }}{% endmacro %}{{ m(1) }}"})
    count = "{{ lookup('pipe', 'echo NAME >>runs; wc -l <runs') }}"
    top, a, unused, same = (count.replace("NAME", name) for name in ("top", "a", "unused", "same"))
    variables = {"top": top, "d": {"a": a, "unused": unused}}
    text = "x{{ top }}{{ d.a }}" + same * 2 + "{% include 'odd' ~ '.j2' %}"
    (result,) = render_all(offline, [text], variables)
    assert value(result).replace(" ", "") == "x12341"
    assert result["templates"] == [
        {"path": "0.j2", "renderer": "ansible", "reason": "odd.j2, line 1: 'varargs' is used"}
    ]
    assert (offline.folder / "runs").read_text().split() == ["top", "a", "same", "same"]
    assert "renderer: auto" in render_all(offline, [text], variables, renderer="native")[0]["msg"]


def test_a_lookup_is_replayed_only_for_the_very_same_call(offline):
    write_files(offline.folder, {"c.ini": "[a]\nk=A\n[b]\nk=B", "who.j2": "{{ inventory_hostname }}"})
    variables = {"b": "{{ lookup('ini', 'k', section='b', file='c.ini') }}", "commands": ["echo {{ 1 }} >>runs"]}
    write_files(offline.folder, {"group_vars/all.yml": "who: \"{{ lookup('template', 'who.j2') }}\""})
    texts = [
        "{{ lookup('ini', 'k', section='a', file='c.ini') }}{{ b }}",
        "{{ hostvars.node2.who }}{{ who }}",
        "x{{ lookup('pipe', *commands) }}{{ lookup('items', ran) }}",
    ]
    variables["ran"] = ["{{ lookup('pipe', 'echo 2 >>runs') }}"]
    late = "{{ {'a': commands, 'b': commands} | to_yaml and '' }}"
    results = render_all(offline, [text + late for text in texts], variables, inventory="node1,node2")
    assert list(map(value, results)) == ["AB", "node2node1", "x"]
    assert {result["templates"][0]["renderer"] for result in results} == {"ansible"}
    assert sorted((offline.folder / "runs").read_text().split()) == ["1", "2"]


def test_changes_reach_what_they_reach_in_ansible(offline):
    texts = [
        "{% set c = d.copy() %}{% set _ = c.labels.update(b=2) %}{{ d }}",
        "{% set c = indirect.copy() %}{% set _ = c.labels.update(b=2) %}{{ indirect }}",
        "{% for row in rows[:] + rows %}{% set _ = row.pop('n', 0) %}{% endfor %}{{ rows }}",
        "{% for _, group in rows | groupby('n') %}{% set _ = group[0].update(z=1) %}{% endfor %}{{ rows }}",
        "{% set _ = vars['d'].update(q=1) %}{{ vars['d'] }}",
        "{{ {'a': rows, 'b': rows} | to_yaml(explicit_end=true) | to_json }}",
    ]
    variables = {"d": {"labels": {"a": 1}}, "indirect": {"labels": "{{ {'a': 1} }}"}, "rows": [{"n": 1}, {"n": 2}]}
    ours, reference = (render_all(offline, texts, variables, renderer=r) for r in ("auto", "ansible"))
    assert list(map(value, ours)) == list(map(value, reference))


@pytest.mark.parametrize("renderer", ["auto", "ansible"])
def test_an_error_inside_a_variable_shows_no_value(offline, renderer):
    vault = [tools.ansible_bin() / "ansible-vault", "encrypt_string", "--vault-password-file=pw", "-npw", MARKER]
    write_files(offline.folder, {"pw": "x", "inner.j2": "{{ {}[pw] }}"})
    encrypted = subprocess.check_output(vault, cwd=offline.folder, env=offline.environment, input=b"")
    write_files(offline.folder, {"group_vars/all.yml": encrypted})
    variables = {"entry": "{{ {}[pw] }}", "size": "{{ pw | human_to_bytes }}"}
    texts = ["{{ entry }}", "{{ size }}", "{{ lookup('template', 'inner.j2') }}"]
    for result in render_all(offline, texts, variables, "--vault-password-file=pw", renderer=renderer):
        assert result["failed"] and "***" in result["msg"]
        assert_no_leak(result["msg"])


def test_one_hostvar_resolves_only_that_value(offline):
    write_files(
        offline.folder,
        {"host_vars/node2.yml": "x: '{{ inventory_hostname }}'\ny: \"{{ lookup('pipe', 'touch ran') }}\""},
    )
    assert value(render_all(offline, ["{{ hostvars['node2'].x }}"], inventory="node1,node2")[0]) == "node2"
    assert not (offline.folder / "ran").exists()


def test_errors_name_the_place_and_a_near_miss(offline):
    write_files(offline.folder, {"part.j2": "\n\n{% macro m() %}\n{{ gone }}.{% endmacro %}{{ m() }}"})
    expected = {
        "{{ replcias }}": "0.j2, line 2: 'replcias' is undefined. Did you mean 'replicas'?",
        "{{ app.db.hots | upper }}": "1.j2, line 2: 'app.db.hots' is undefined. Did you mean 'host'?",
        "{{ ap.db }}": "2.j2, line 2: 'ap' is undefined, in 'ap.db'. Did you mean 'app'?",
        "{% include 'part.j2' %}": "part.j2, line 4: 'gone' is undefined.",
        "{{ indirect }}": "4.j2, line 2: 'replcias' is undefined. Did you mean 'replicas'?",
        "{{ hostvars.node1.nothing }}": "5.j2, line 2: 'hostvars.node1.nothing' is undefined.",
    }
    variables = {"replicas": 1, "app": {"db": {"host": "h"}}, "indirect": "{{ replcias }}"}
    results = render_all(offline, [*expected, "{% if %}"], variables)
    assert [result["msg"] for result in results[:-1]] == list(expected.values())
    assert results[-1]["msg"].startswith("6.j2, line 2: ")


def test_however_a_template_was_saved(offline):
    text = "#jinja2: lstrip_blocks: True\nkind: T\nv:\n  {% for i in 'é☃' %}\n  - {{ i }}\n  {% endfor %}\nw: 1\n"
    crlf = text.replace("\n", "\r\n")
    good = [text.encode(), text.encode("utf-8-sig"), crlf.encode(), text.rstrip().encode(), crlf.encode("utf-16")]
    bad = [text.encode("utf-16-le"), text.encode("cp1252", "replace")]
    write_files(offline.folder, {f"{number}.j2": content for number, content in enumerate(good + bad)})
    results = offline.play([rendered(f"{number}.j2") for number in range(7)]).results
    assert [result["documents"] for result in results[:5]] == [[{"kind": "T", "v": ["é", "☃"], "w": 1}]] * 5
    assert all("Save" in result["msg"] and "UTF-8" in result["msg"] for result in results[5:])


OMITTING = """{% macro tier() %}tier: {{ tier_name | default(omit) }}{% endmacro %}
apiVersion: v1
kind: ConfigMap
metadata:
  name: app
  labels:
    app: shop
    {{ tier() }}
  finalizers:
    - {{ finalizer | default(omit) }}
data:
  plain: {{ nothing | default(omit) }}
  quoted: "{{ nothing | default(omit) }}"
  part: a{{ nothing | default(omit) }}b
  empty: ""
"""


@pytest.mark.parametrize("renderer", ["auto", "ansible"])
def test_omit_drops_its_key(offline, renderer):
    write_files(offline.folder, {"app.yaml.j2": OMITTING})
    run = offline.play([rendered("app.yaml.j2", renderer=renderer)])
    [document] = run.results[0]["documents"]
    assert document["data"] == {"part": "ab", "empty": ""}
    assert document["metadata"] == {"name": "app", "labels": {"app": "shop"}, "finalizers": []}


def test_groups_and_deep_includes_agree_with_ansible(offline):
    variables = {"few": [{"name": f"n{n}", "team": "abAB"[n % 4], "tags": [n]} for n in range(5)]}
    write_files(
        offline.folder,
        {"deep.j2": "{% if n < 90 %}{% set n = n + 1 %}{% include 'deep.j2' %}{% else %}{{ n }}{% endif %}"},
    )
    texts = [
        "{{ few | groupby('team', case_sensitive=true) | map(attribute='grouper') | list }}",
        "{{ few | groupby('tags.0') | map('last') | list }}",
        "x{{ (few | groupby('team'))[1].list[0].name }}-{{ few | groupby('team') | first | to_json | length }}",
        "x{% set n = 0 %}{% include 'deep.j2' %}",
        "x{{ hostvars.node2.inventory_hostname }}{{ hostvars['node2']['nothing'] | default(1) }}",
        "{{ few | groupby('team') | first | string | to_json }}",
        "|\n  {{ few | groupby('team') }}",
    ]
    native, reference = (
        render_all(offline, texts, variables, inventory="node1,node2", renderer=r) for r in ("auto", "ansible")
    )
    assert list(map(value, native)) == list(map(value, reference))
    assert {result["templates"][0]["renderer"] for result in native[:5]} == {"native"}
