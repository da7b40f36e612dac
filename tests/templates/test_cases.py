"""Each case of cases.json goes through the module. Its expected value came from ansible-core 2.19."""

import json
from pathlib import Path

import pytest
import yaml

from harness import tools
from harness.playbooks import MODULE, Ansible, write_files

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())
# The other versions are installed without collections.
CASES = [case for case in CASES if "needs" not in case or tools.ANSIBLE is None]
# Turns a case's output into one value of a document. The bars keep the newlines at its ends.
AS_DOCUMENT = "{% set text %}|CASE{{ '|' }}{% endset %}{kind: Text, text: {{ text[1:-1] | to_json }} }\n"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    ansible = Ansible(tmp_path_factory.mktemp("cases"))
    roles = []
    for number, case in enumerate(CASES):
        template = AS_DOCUMENT.replace("CASE", case["template"]) if "text" in case else case["template"]
        task = {MODULE: {"template": "main.j2", "state": "rendered"}, "vars": case["vars"]}
        tasks = yaml.safe_dump([task], sort_keys=False)
        files = {"templates/main.j2": template, "tasks/main.yml": tasks, **case.get("files", {})}
        write_files(ansible.folder / f"roles/case{number}", files)
        roles.append(f"case{number}")
    return ansible.play([], play={"roles": roles}).results


@pytest.mark.smoke
@pytest.mark.parametrize("number", range(len(CASES)), ids=[f"{case['area']}-{case['name']}" for case in CASES])
def test_case(results, number):
    case, result = CASES[number], results[number]
    assert result["failed"] == ("error" in case), result.get("msg")
    if "error" in case:
        assert case["error"] in result["msg"].lower()
    elif "text" in case:
        assert result["documents"][0]["text"] == case["text"]
    else:
        # As JSON, so that 1, 1.0 and true differ.
        assert json.dumps(result["documents"], sort_keys=True) == json.dumps(case["documents"], sort_keys=True)


def test_nearly_all_cases_render_natively(results):
    reasons = [result["templates"][0].get("reason") for result in results]
    assert reasons.count(None) >= 0.95 * len(CASES), [reason for reason in reasons if reason]
