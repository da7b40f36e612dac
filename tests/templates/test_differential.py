"""Renders generated templates with the module and with Ansible itself, and compares."""

import json
import os
import re

import pytest

from harness.playbooks import MODULE, write_files
from templates.generate import PART, Generator

SEED = int(os.environ.get("TEST_SEED", 1))
WRAPPER = "{{% set text %}}|{}{{{{ '|' }}}}{{% endset %}}{{kind: Text, text: {{{{ text | to_json }}}} }}\n"
# What the template lookup does, without its deep copy of all variables for each file.
REFERENCE = """
from ansible.plugins.action import ActionBase
from ansible.template import trust_as_template

class ActionModule(ActionBase):
    def render(self, file):
        try:
            return self._templar.template(trust_as_template(open(file).read()), escape_backslashes=False)
        except Exception:
            return None

    def run(self, tmp=None, task_vars=None):
        return {"texts": [self.render(file) for file in task_vars["files"]]}
"""
# Makes every list and dict travel as a large one does.
ALL_LARGE = """
from ansible.plugins.callback import CallbackBase
from ansible_collections.k8s_template.core.plugins.plugin_utils.templating import tables

class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "aggregate", "all_large"

    def v2_playbook_on_start(self, playbook):
        tables.SMALL, tables.ROWS_OF_A_COLUMN = 0, 2
        open("all_large", "w").close()
"""


def compare(ansible, bodies, variables, header=""):
    files = {f"{number}.j2": header + WRAPPER.format(body) for number, body in enumerate(bodies)}
    write_files(ansible.folder, {**files, "part.j2": PART, "action_plugins/reference.py": REFERENCE})
    write_files(ansible.folder, {"variables.json": json.dumps({**variables, "files": list(files)}, ensure_ascii=False)})
    texts = ansible.play([{"reference": {}}], "-e@variables.json").results[0]["texts"]
    expected = {
        file: text and json.loads(text[len("{kind: Text, text: ") : -3])
        for file, text in zip(files, texts, strict=True)
    }
    # Bytes that are not UTF-8, as from b64decode, have no place in a manifest.
    good = [file for file, text in expected.items() if text and not re.search("[\ud800-\udfff]", text)]
    bad = [file for file, text in expected.items() if not text]
    task = {MODULE: {"template": "{{ item }}", "state": "rendered"}}
    batches = [good[start : start + 50] for start in range(0, len(good), 50)]
    run = ansible.play([{**task, "loop": batches}, {**task, "loop": bad[:120] or [[]]}], "-e@variables.json")

    differences = [
        f"{files[r['item']]} should fail" for r in run.results[1]["results"] if r["item"] and "documents" in r
    ]
    renderers = []
    for result in run.results[0]["results"]:
        renderers += [template["renderer"] for template in result["templates"]]
        if "documents" not in result:
            differences.append(f"{files[result['templates'][-1]['path']]} fails: {result['msg']}")
        for file, document in zip(result["item"], result.get("documents", ()), strict=False):
            if document["text"] != expected[file]:
                differences.append(f"{files[file]} gives {document['text']!r}, not {expected[file]!r}")
    assert not differences, "\n".join(differences)
    assert len(good) > len(files) / 3
    return renderers.count("native") / len(renderers)


def test_expressions(offline):
    generator = Generator(SEED)
    variables = generator.variables()
    assert compare(offline, [f"{{{{ {generator.expression()} }}}}" for _ in range(2500)], variables) > 0.95


def test_expressions_over_values_that_come_in_parts(offline):
    write_files(offline.folder, {"callback_plugins/all_large.py": ALL_LARGE})
    generator = Generator(SEED + 1)
    variables = generator.variables()
    assert compare(offline, [f"{{{{ {generator.expression()} }}}}" for _ in range(600)], variables) > 0.95
    assert (offline.folder / "all_large").exists()


@pytest.mark.parametrize("header", ["", "#jinja2: lstrip_blocks: True\n"])
def test_statements(offline, header):
    generator = Generator(SEED)
    assert compare(offline, [generator.body() for _ in range(200)], {"v": "outer"}, header) > 0.5
