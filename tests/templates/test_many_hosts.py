"""Long loops, whose questions the plugin answers ahead or all at once."""

import json

import pytest

from harness import tools
from harness.playbooks import write_files
from harness.renderings import render_all, value

pytestmark = pytest.mark.smoke
HOSTS = 120
FILTERS = """
class FilterModule:
    def filters(self):
        return {"upper": lambda text: text + "!"}
"""


def loop(*expressions, over="h in groups.web"):
    return f"x{{% for {over} %}}" + "".join(f"{{{{ {expression} }}}}-" for expression in expressions) + "{% endfor %}"


@pytest.fixture
def fleet(offline):
    hosts = {
        f"node{n}": {"x": n, "net": {"ip": f"10.0.0.{n}"}, "wide": {f"k{k}": {"n": [n, k]} for k in range(20)}}
        for n in range(1, HOSTS + 1)
    }
    hosts["node50"] |= {"x": "{{ inventory_hostname }}", "only": "here"}
    hosts["node60"] |= {"x": None}
    hosts["node70"]["wide"] |= {"k1": {"n": "{{ [x] }}"}, "k2": "{{ net }}", "k3": "{{ gone }}"}
    inventory = {
        "web": {"hosts": hosts},
        "odd": {"hosts": {f"node{n}": {} for n in range(1, HOSTS, 2)}},
        "unread": {"hosts": {"other": {"x": "{{ gone }}"}}},
    }
    files = {
        "hosts.json": json.dumps(inventory),
        "group_vars/web.yml": "side: even\nlabel: '{{ side }}{{ net.ip }}'\npair: '{{ [x, side] }}'",
        "group_vars/odd.yml": "own: odd",
        "host_vars/node90.yml": "own: ninety\nside: none",
    }
    write_files(offline.folder, files)
    return offline


def agreed(fleet, texts):
    ours, reference = (
        render_all(fleet, texts, inventory="hosts.json", renderer=name) for name in ("native", "ansible")
    )
    assert list(map(value, ours)) == list(map(value, reference))
    return list(map(value, ours))


def test_each_way_to_read_many_hosts_agrees_with_ansible(fleet):
    readings = [
        "hostvars[h].x | string",
        "hostvars[h]['net'].ip",
        "hostvars[h].only | default(0)",
        "hostvars[h].own | default(0)",
        "hostvars[h].label",
        "hostvars[h].pair | last",
        "('own' in hostvars[h], 'only' not in hostvars[h]) | join",
        "(hostvars[h].get('own'), hostvars[h].get('only', h), hostvars[h].get('label', 1)) | join",
        "hostvars[h].get('only', []) | length",
        "hostvars[h].wide.k1.n | join ~ hostvars[h].wide.k2 | length ~ hostvars[h].wide.k3 is defined",
    ]
    texts = [
        *(loop(reading) for reading in readings),
        loop(*readings, over="h in groups.web | reverse"),
        loop("h", "v.own | default(0)", "v.label | default(0)", over="h, v in hostvars.items()"),
        loop("i.value.own | default(0)", over="i in hostvars | dict2items"),
        "x{{ hostvars.values() | selectattr('own', 'defined') | map(attribute='label') | join }}",
        "x{{ groups.web | sort | map('extract', hostvars, ['net', 'ip']) | join }}",
    ]
    rendered = agreed(fleet, texts)
    assert "node50" in rendered[0] and "odd-ninety-odd" in rendered[3] and "none10.0.0.90" in rendered[4]


def test_a_long_list_through_a_filter_or_test_of_ansibles(fleet):
    write_files(fleet.folder, {"filter_plugins/own.py": FILTERS})
    rows = "groups.web | map('extract', hostvars, 'net')"
    texts = [
        "x{{ groups.web | map('center', 9) | join | hash }}-{{ groups.web | map('upper') | last }}",
        "x{{ (groups.web + ['http://a', 'http://a']) | select('url') | join }}{{ groups.web | reject('url') | length }}",
        f"x{{{{ {rows} | rejectattr('ip', 'url') | map(attribute='ip') | join }}}}",
    ]
    rendered = agreed(fleet, texts)
    assert rendered[0].endswith(f"-node{HOSTS}!") and rendered[1] == f"xhttp://ahttp://a{HOSTS}"


@pytest.mark.parametrize(
    "text",
    [
        loop("hostvars[h].get('only', h)"),
        loop("hostvars[h].label"),
        loop("hostvars[h].wide.k5.n | first"),
        loop("'own' in v", over="v in hostvars.values()"),
        "x{{ groups.web | map('center', 9) | reject('url') | join }}",
    ],
    ids=["get", "templated", "wide", "values", "list"],
)
def test_there_are_fewer_questions_than_hosts(fleet, text):
    write_files(fleet.folder, {"noting": f'#!/bin/sh\n{tools.BINARY} "$@" | tee said\n'})
    (fleet.folder / "noting").chmod(0o700)
    fleet.environment["K8S_TEMPLATE_BINARY"] = str(fleet.folder / "noting")
    assert value(render_all(fleet, [text], inventory="hosts.json")[0])
    assert 0 < (fleet.folder / "said").read_text().count('{"ask"') < HOSTS


@pytest.mark.parametrize("errors", ["strict", "ignore"])
def test_no_lookup_runs_for_a_host_that_the_loop_leaves_out(fleet, errors):
    lookup = f"lookup('pipe', 'echo ' ~ inventory_hostname ~ ' | tee -a runs', errors='{errors}')"
    write_files(fleet.folder, {"group_vars/all.yml": f'marked: "{{{{ {lookup} }}}}"'})
    (result,) = render_all(fleet, [loop("hostvars[h].marked", over="h in groups.web[:40]")], inventory="hosts.json")
    names = [f"node{n}" for n in range(1, 41)]
    assert value(result) == f"x{'-'.join(names)}-" and (fleet.folder / "runs").read_text().split() == names
