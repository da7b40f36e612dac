"""Long loops over hosts and lists."""

import pytest
import yaml

from harness import tools
from harness.playbooks import write_files
from harness.renderings import render_all, value

pytestmark = pytest.mark.smoke
HOSTS = 120
FILTERS = """
class FilterModule:
    def filters(self):
        return {"upper": lambda text: text + "!", "noted": note, "select": lambda items, *_test: items}

def note(text):
    with open("runs", "a") as file:
        print(text, file=file)
    return text
"""
VARS_PLUGIN = """
import uuid
from ansible.plugins.vars import BaseVarsPlugin

class VarsModule(BaseVarsPlugin):
    def get_vars(self, loader, path, entities):
        return {"token": uuid.uuid4().hex} if "web" in [entity.name for entity in entities] else {}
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
    hosts["node71"]["wide"] |= {"{{ 'k1' }}": {"n": ["own"]}, "{{ gone }}": "{{ x }}"}
    inventory = {
        "web": {"hosts": hosts},
        "odd": {"hosts": {f"node{n}": {} for n in range(1, HOSTS, 2)}},
        "unread": {"hosts": {"other": {"x": "{{ gone }}"}}},
    }
    files = {
        "hosts.yml": yaml.safe_dump(inventory, sort_keys=False),
        "group_vars/web.yml": "side: even\nlabel: '{{ side }}{{ net.ip }}'\npair: '{{ [x, side] }}'",
        "group_vars/odd.yml": "own: odd",
        "group_vars/all.yml": "draw: '{{ 1000000000000 | random }}'",
        "host_vars/node90.yml": "own: ninety\nside: none",
    }
    write_files(offline.folder, files)
    return offline


def agreed(fleet, texts):
    ours, reference = (render_all(fleet, texts, inventory="hosts.yml", renderer=name) for name in ("native", "ansible"))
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
        loop("hostvars[h].wide | to_json | hash", over="h in groups.web[:69] + groups.web[70:]"),
        loop("hostvars[h].draw == hostvars[h].draw"),
        loop("i.value.own | default(0)", over="i in hostvars | dict2items"),
        "x{{ hostvars.values() | selectattr('own', 'defined') | map(attribute='label') | join }}",
        "x{{ groups.web | sort | map('extract', hostvars, ['net', 'ip']) | join }}",
    ]
    rendered = agreed(fleet, texts)
    assert "node50" in rendered[0] and "odd-ninety-odd" in rendered[3] and "none10.0.0.90" in rendered[4]


def test_a_variable_that_hosts_share_is_still_each_hosts_own(fleet):
    variables = {
        "draw": "{{ 1000000000000 | random }}",
        "looked_up": "{{ lookup('vars', 'inventory_hostname') }}",
        "from_file": "{{ lookup('template', 'own.j2') }}",
        "included": "{% include 'own.j2' %}",
        "with_header": "#jinja2:variable_start_string:'<<', variable_end_string:'>>'\n<< inventory_hostname >>",
    }
    files = {"group_vars/all.yml": yaml.safe_dump(variables), "own.j2": "{{ inventory_hostname }}"}
    write_files(fleet.folder, files)
    draws = "x{{ groups.web | map('extract', hostvars, 'draw') | unique | length }}"
    distinct, *names = agreed(fleet, [draws, *(loop(f"hostvars[h].{name}") for name in list(variables)[1:])])
    assert distinct == f"x{HOSTS}"
    assert set(names) == {"x" + "".join(f"node{n}-" for n in range(1, HOSTS + 1))}


def test_a_long_list_through_a_filter_or_test_of_ansibles(fleet):
    write_files(fleet.folder, {"filter_plugins/own.py": FILTERS})
    rows = "groups.web | map('extract', hostvars, 'net')"
    texts = [
        "x{{ groups.web | map('center', 9) | join | hash }}-{{ groups.web | map('upper') | last }}",
        "x{{ (groups.web + ['http://a', 'http://a']) | ansible.builtin.select('url') | join }}{{ groups.web | reject('url') | length }}",
        f"x{{{{ {rows} | rejectattr('ip', 'url') | map(attribute='ip') | join }}}}",
        "x{% set padded = groups.web | map('center', 9) %}{% set _ = padded.append(1) %}{{ padded | length }}",
    ]
    rendered = agreed(fleet, texts)
    assert rendered[0].endswith(f"-node{HOSTS}!") and rendered[1] == f"xhttp://ahttp://a{HOSTS}"


def test_a_long_list_goes_through_a_filter_of_ansibles_in_few_questions(fleet):
    text = "x{{ groups.web | map('center', 9) | reject('url') | join }}"
    write_files(fleet.folder, {"noting": f'#!/bin/sh\n{tools.BINARY} "$@" | tee said\n'})
    (fleet.folder / "noting").chmod(0o700)
    fleet.environment["K8S_TEMPLATE_BINARY"] = str(fleet.folder / "noting")
    assert value(render_all(fleet, [text], inventory="hosts.yml")[0])
    assert 0 < (fleet.folder / "said").read_text().count('{"ask"') < HOSTS


@pytest.mark.parametrize(
    "effect",
    ["lookup('pipe', 'echo ' ~ inventory_hostname ~ ' | tee -a runs', errors='ignore')", "inventory_hostname | noted"],
    ids=["lookup", "filter"],
)
def test_nothing_runs_for_a_host_that_the_loop_leaves_out(fleet, effect):
    variables = {"marked": "{{ inner }}", "inner": f"{{{{ {effect} }}}}"}
    write_files(fleet.folder, {"group_vars/all.yml": yaml.safe_dump(variables), "filter_plugins/own.py": FILTERS})
    (result,) = render_all(fleet, [loop("hostvars[h].marked", over="h in groups.web[:40]")], inventory="hosts.yml")
    names = [f"node{n}" for n in range(1, 41)]
    assert value(result) == f"x{'-'.join(names)}-" and (fleet.folder / "runs").read_text().split() == names


def test_nothing_is_decrypted_for_such_a_host(fleet):
    vaulted = fleet.vault("encrypt_string", "--name=side", "production")
    write_files(fleet.folder, {"host_vars/node70.yml": vaulted})
    (text,) = agreed(fleet, ["production " + loop("hostvars[h].label", over="h in groups.web[:40]")])
    assert "***" not in text


def test_a_vars_plugin_of_the_users_is_asked_for_each_host(fleet):
    write_files(fleet.folder, {"vars_plugins/tokens.py": VARS_PLUGIN})
    assert agreed(fleet, ["x{{ groups.web | map('extract', hostvars, 'token') | unique | length }}"]) == [f"x{HOSTS}"]
