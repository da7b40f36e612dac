"""Whoever reads a result finds plain lists and dicts in it, also where they have gone past Ansible's copying."""

import pytest

from harness import manifests as m
from harness import tools
from harness.playbooks import MODULE, write_files

pytestmark = pytest.mark.smoke

CALLBACK = """
from ansible.plugins.callback import CallbackBase

class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "aggregate", "types"

    def v2_runner_on_ok(self, outcome):
        sent = getattr(outcome, "_return_data", outcome._result)["resources"]
        resources, results = outcome._result["resources"], outcome._result["result"]["results"]
        parts = [resources, results, resources[0], results[0]["result"]["metadata"]]
        self._display.display(f"{type(sent).__name__} arrives as {[type(part).__name__ for part in parts]}")
"""
# Empties its own lists, and tells whether Ansible's second copy went through ours.
SPOILER = """
import ansible.utils.vars
from ansible.plugins.callback import CallbackBase

ORIGINAL = getattr(ansible.utils.vars, "transform_to_native_types", None)

class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "aggregate", "a"

    def v2_runner_on_ok(self, outcome):
        if UNDO:
            ansible.utils.vars.transform_to_native_types = ORIGINAL
        outcome._result["resources"].clear()
        outcome._result["result"]["results"].clear()
        sent = getattr(outcome, "_return_data", outcome._result)["resources"]
        self._display.display(f"visited: {'_items' in getattr(sent, '__dict__', ())}")
"""


@pytest.fixture
def task(k8s):
    return {MODULE: {"definition": [m.config_map("a"), m.config_map("b")], "namespace": k8s.name}}


def test_a_callback_gets_lists(ansible, task):
    write_files(ansible.folder, {"callback_plugins/types.py": CALLBACK})
    run = ansible.play([task], "-v", env={"ANSIBLE_CALLBACK_RESULT_FORMAT": "yaml"})
    sent = "Unparsed" if tools.ANSIBLE in (None, "2.20") else "list"
    assert f"{sent} arrives as ['list', 'list', 'dict', 'dict']" in run.stdout and "action: created" in run.stdout
    assert [entry["result"]["metadata"]["name"] for entry in run.results[0]["result"]["results"]] == ["a", "b"]


@pytest.mark.parametrize("is_second_copy_spared", [True, False])
def test_each_callback_has_lists_of_its_own(ansible, task, is_second_copy_spared):
    write_files(ansible.folder, {"callback_plugins/a.py": SPOILER.replace("UNDO", str(not is_second_copy_spared))})
    run = ansible.play([task], "-v")
    assert [len(run.results[0]["resources"]), len(run.results[0]["result"]["results"])] == [2, 2]
    if tools.ANSIBLE in (None, "2.20"):
        assert f"visited: {not is_second_copy_spared}" in run.stdout


def test_a_playbook_gets_lists(ansible, task):
    def count(variable):
        return {"debug": {"msg": f"{{{{ ({variable}.resources + {variable}.result.results) | length }}}}"}}

    def rescued(failing, variable="ansible_failed_result"):
        return {"block": [failing], "rescue": [count(variable)], "ignore_errors": False}

    second_fails = {MODULE: {**task[MODULE], "concurrency": "{{ item }}"}, "loop": [1, "many"]}
    run = ansible.play(
        [
            {**task, "register": "applied"},
            count("applied"),
            rescued({**task, "failed_when": True}),
            rescued({**task, "until": False, "retries": 1, "delay": 0}),
            rescued(second_fails, "ansible_failed_result.results[0]"),
        ]
    )
    assert [str(result["msg"]) for result in run.results[1::2]] == ["4"] * 4 and "WARNING" not in run.stderr


def test_lists_that_the_worker_has_parsed_arrive_too(ansible, task):
    rendering = {MODULE: {**task[MODULE], "state": "rendered"}}
    (result,) = ansible.play([rendering]).results
    assert [document["metadata"]["name"] for document in result["documents"]] == ["a", "b"]


def test_empty_lists_and_text_that_looks_like_json_arrive(ansible, task):
    data = {"a": '[]"},é\n😀]', "b": "]"}
    awkward = {MODULE: {**task[MODULE], "definition": [m.config_map("a", data), m.config_map("b", data)]}}
    some, none = ansible.play([awkward, {MODULE: {**task[MODULE], "definition": []}}]).results
    assert [entry["result"]["data"] for entry in some["result"]["results"]] == [data, data]
    assert none["resources"] == none["result"]["results"] == []
