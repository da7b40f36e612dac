"""A variable that comes in parts keeps its secrets, on each version of Ansible."""

import pytest
import yaml

from harness.control_plane import MARKER
from harness.playbooks import write_files
from harness.renderings import render_all, value

pytestmark = pytest.mark.smoke


def write_rows(ansible, last):
    rows = [{"name": f"n{number}", "more": {"port": number}} for number in range(400)]
    write_files(ansible.folder, {"group_vars/all.yml": f"rows:\n{yaml.safe_dump(rows)}- {last}\n"})


def test_templated_parts_are_rendered(ansible):
    write_rows(ansible, """{name: "{{ 'made' }}", more: {port: "{{ inventory_hostname }}"}}""")
    texts = [
        "x{{ rows[399].more.port }}{{ rows[400].name }}{{ rows[400].more.port }}",
        "x{{ rows | shuffle | length }}",
    ]
    assert list(map(value, render_all(ansible, texts, renderer="native"))) == ["x399madenode1", "x401"]


@pytest.mark.parametrize(("broken", "cause"), [("gone", "gone"), ("1 / 0", "by zero")])
def test_a_broken_part_gives_no_other_away(ansible, broken, cause):
    write_rows(ansible, f"""{{name: {MARKER}, more: {{port: "{{{{ {broken} }}}}"}}}}""")
    texts = ["x{{ rows[400].more.port }}", "x{{ rows | shuffle | map(attribute='more.port') | join }}"]
    for result in render_all(ansible, texts, renderer="native"):
        assert result["failed"] and cause in result["msg"] and MARKER not in result["msg"]


def test_a_vaulted_part_is_masked(ansible):
    write_rows(ansible, "name: " + ansible.vault("encrypt_string", MARKER))
    (result,) = render_all(ansible, ["x{{ rows[399].name }}-{{ rows[400].name }}"], renderer="native")
    assert value(result) == "xn399-***"
