"""Values that come only as far as they are used give what Ansible gives."""

import json

import pytest

from harness import tools
from harness.playbooks import write_files
from harness.renderings import render_all, value

pytestmark = pytest.mark.smoke


def pod(number):
    containers = [{"name": f"c{n}", "env": [{"name": f"E{e}", "value": e} for e in range(9)]} for n in range(2)]
    return {"metadata": {"name": f"p{number}"}, "spec": {"containers": containers}}


def assert_as_in_ansible(ansible, texts, variables, renderer="native"):
    ours, reference = (render_all(ansible, texts, variables, renderer=name) for name in (renderer, "ansible"))
    assert list(map(value, ours)) == list(map(value, reference))
    return ours


def test_long_lists_and_dicts(offline):
    rows = [{"name": f"n{n}", "team": "abAB"[n % 4], "tags": [n]} for n in range(600)]
    rows[300] |= {"name": "{{ 'made' }}", "broken": "{{ gone }}"}
    variables = {
        "rows": rows,
        "table": {"inner": {n: f"{{{{ {n} + 1 }}}}" for n in range(1100)}},
        "alias": "{{ rows }}",
    }
    variables["ports"] = {f"p{n}": "{{ rows | length }}" if n == 290 else {"port": n} for n in range(600)}
    texts = [
        "x{{ rows | length }}-{{ rows[300].name }}-{{ (rows | last).tags[0] }}-{{ table.inner[1099] }}",
        "x{% for team, members in rows | groupby('team') %}{{ team }}{{ members | length }}{% endfor %}",
        "x{{ rows | map(attribute='name') | batch(299) | map('first') | join }}{{ rows | slice(7) | last | length }}",
        "x{{ ports.p3.port }}-{{ ports.p290 }}-{{ ports | last }}-{{ ports.gone | default(0) }}",
        "x{{ ports | to_nice_json | hash }}-{{ rows[300].broken | default('none') }}",
        "x{{ (rows[:300] | rekey_on_member('name')).n7.tags }}-{{ (ports.values() | list | shuffle(seed=1))[0] | string | hash }}",
        "x{{ (rows | shuffle(seed=1) | selectattr('name', 'eq', 'made') | first).tags }}",
    ]
    assert_as_in_ansible(offline, texts, variables)


def test_rows_of_all_kinds_side_by_side(offline):
    odd = [{1: "a"}, {True: "b"}, {}, [], [[1], {"a": 2}], None, 1.5, 2**70, "é", "{{ 1 + 1 }}", {"b": 0, "a": None}]
    rows = [*({"a": n, "b": [n, f"t{n}"]} for n in range(40)), *odd] * 8
    numbers, words = [*range(1100), 2**70], [*"a{" * 600, "{{ 'made' }}"]
    texts = [f"x{{{{ {name} | string | hash }}}}" for name in ("rows", "numbers", "words")]
    assert_as_in_ansible(
        offline, [*texts, "x{{ rows[50].a }}{{ rows[49] }}"], {"rows": rows, "numbers": numbers, "words": words}
    )


def test_changes_reach_what_ansible_answers(offline):
    first = "found.pods[0].spec.containers"
    texts = [
        "x{% set _ = found.pods.append(1) %}{{ found.pods | length }}-{{ found.pods | shuffle | length }}",
        f"x{{% set _ = {first}.pop() %}}{{{{ found | pprint | hash }}}}-{{{{ {first} | length }}}}",
        "x{% set _ = found.update(more=1) %}{{ found | pprint | hash }}",
    ]
    assert_as_in_ansible(offline, texts, {"found": {"pods": list(map(pod, range(40)))}})


def test_ansible_renders_changes_that_a_copy_or_a_cycle_makes_doubtful(offline):
    texts = [
        "x{% set copy = found.pods[:2] %}{% set _ = copy[0].spec.update(a=1) %}{{ found.pods[0].spec.a | default(0) }}",
        "x{{ found.pods[0].spec | length }}{% set copy = found.copy() %}{% set _ = copy.pods[0].spec.clear() %}",
        "x{% set _ = found.pods[0].spec.update(all=found) %}{{ found.pods | length }}",
    ]
    results = assert_as_in_ansible(offline, texts, {"found": {"pods": list(map(pod, range(40)))}}, "auto")
    assert {result["templates"][0]["renderer"] for result in results} == {"ansible"}


@pytest.mark.parametrize(
    "text",
    [
        "x{{ found.pods | map(attribute='metadata.name') | join }}",
        "x{{ found.pods[3].metadata.name }}",
        "x{{ alias | map(attribute='metadata.name') | join }}",
        "x{{ hostvars.node1.found.pods[3].metadata.name }}",
        "x{{ (found.pods | random(seed=1)).metadata | length }}",
    ],
    ids=["field", "item", "templated", "hostvars", "passed back"],
)
def test_what_is_not_used_does_not_travel(offline, text):
    variables = json.dumps({"found": {"pods": list(map(pod, range(200)))}, "alias": "{{ found.pods }}"})
    noting = f'#!/bin/sh\ntee heard | {tools.BINARY} "$@" | tee said\n'
    write_files(offline.folder, {"noting": noting, "variables.json": variables})
    (offline.folder / "noting").chmod(0o700)
    offline.environment["K8S_TEMPLATE_BINARY"] = str(offline.folder / "noting")
    assert value(render_all(offline, [text], {}, "-e@variables.json", renderer="native")[0])
    heard, said = ((offline.folder / name).read_text() for name in ("heard", "said"))
    assert len(heard + said) < len(variables) / 8 and said.count('{"ask"') < 15
