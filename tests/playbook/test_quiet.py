"""What a failed task prints."""

import pytest

from harness import manifests as m
from harness.playbooks import MODULE, write_files

# Without the tests' own callback, nothing but the screen reads a result.
ALONE = {"ANSIBLE_CALLBACK_PLUGINS": None}


@pytest.fixture
def task(k8s):
    documents = [m.config_map("Wrong" if number == 2 else f"c{number}") for number in range(100)]
    return {MODULE: {"template": k8s.write(documents), "namespace": k8s.name}}


def fatal(run):
    return run.stdout.partition("fatal:")[2].partition("...ignoring")[0]


@pytest.mark.smoke
@pytest.mark.parametrize("result_format", ["json", "yaml"])
def test_a_result_that_nothing_reads_is_only_the_cause(ansible, task, result_format):
    run = ansible.play([task], env={**ALONE, "ANSIBLE_CALLBACK_RESULT_FORMAT": result_format})
    assert "Wrong" in fatal(run) and len(fatal(run)) < 800
    assert "skipped     97 objects" in run.stdout and len(run.stdout.splitlines()) < 50


def test_a_result_that_something_reads_is_whole_and_ends_with_the_cause(ansible, task):
    count = "{{ %s.resources | length }} entries"
    rescued = {"block": [task], "rescue": [{"debug": {"msg": count % "ansible_failed_result"}}], "ignore_errors": False}
    run = ansible.play([{**task, "register": "done"}, {"debug": {"msg": count % "done"}}, rescued], env=ALONE)
    assert run.stdout.count("100 entries") == 2 and "RFC 1123" in fatal(run)[-700:]
    assert len(ansible.play([task]).results[0]["resources"]) == 100


def test_findings_are_not_printed_twice(offline):
    document = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c{{ n }}\ndta: {}\n"
    write_files(offline.folder, {"app.j2": "{% for n in range(100) %}\n---\n" + document + "{% endfor %}"})
    run = offline.play([{MODULE: {"template": "app.j2", "state": "rendered", "validate": {}}}], env=ALONE)
    assert "and 99 more: dta is not a known field" in fatal(run) and len(fatal(run)) < 800


def test_a_task_that_fails_before_it_has_objects_prints_only_the_cause(offline):
    run = offline.play([{MODULE: {"templte": "app.j2"}}], env=ALONE)
    assert "Did you mean 'template'?" in fatal(run) and "summary" not in fatal(run)
