"""What a template reads of other hosts, on each version of Ansible."""

import pytest
import yaml

from harness.control_plane import MARKER
from harness.playbooks import write_files
from harness.renderings import render_all, value

pytestmark = pytest.mark.smoke


@pytest.mark.parametrize("renderer", ["auto", "native"])
def test_one_variable_is_read_without_the_others(ansible, renderer):
    variables = {
        "password": MARKER,
        "label": "{{ inventory_hostname | center(1) }}",
        "broken": "{{ gone }}",
        "has_effect": "{{ lookup('pipe', 'touch ran') }}",
    }
    write_files(ansible.folder, {"host_vars/node2.yml": yaml.safe_dump(variables)})
    texts = ["{{ hostvars.node2.label }}", "{{ hostvars.node2.label.missing }}", "{{ hostvars.node2.missing }}"]
    found, *missing = render_all(ansible, texts, inventory="node1,node2", renderer=renderer)
    assert all(result["failed"] and MARKER not in result["msg"] for result in missing)
    assert value(found) == "node2" and not (ansible.folder / "ran").exists()


def test_many_names_go_through_a_filter_and_a_test_of_ansibles(ansible):
    write_files(ansible.folder, {"hosts": "node[1:40]"})
    text = "x{{ groups.all | map('center', 7) | reject('url') | join }}x"
    (result,) = render_all(ansible, [text], inventory="hosts", renderer="native")
    assert value(result) == "x" + "".join(f"node{n}".center(7) for n in range(1, 41)) + "x"
