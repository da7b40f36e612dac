"""state: rendered, to a file."""

import json

import yaml

from harness import manifests as m
from harness.control_plane import MARKER
from harness.playbooks import MODULE
from harness.sandbox import assert_no_leak

AWKWARD = [
    "yes",
    "y",
    "on",
    "0644",
    "0o7",
    "1e3",
    "22:22",
    "2030-01-02",
    "=",
    "~",
    "",
    " a",
    "a\n b \n\n",
    "é😀\x85",
    "1_0",
]


def test_dest_is_written_only_when_it_differs_and_reads_back_alike(k8s, ansible):
    def documents(password):
        return [
            m.config_map(data={f"k{n}": text for n, text in enumerate(AWKWARD)} | {"y": "n"}),
            m.secret(stringData={"a": password}),
        ]

    def task(password=MARKER, **options):
        template = k8s.write("\n---\n".join(map(json.dumps, documents(password))), f"{len(password)}.j2")
        return {MODULE: {"template": template, "state": "rendered", "dest": "out.yaml", **options}}

    file = k8s.folder / "out.yaml"
    assert ansible.play([task()], "--check").results[0]["changed"] and not file.exists()
    assert [result["changed"] for result in ansible.play([task(), task()]).results] == [True, False]
    assert file.stat().st_mode & 0o777 == 0o600 and list(yaml.safe_load_all(file.read_text())) == documents(MARKER)
    k8s.kubectl("create", "-f", file)
    assert k8s.get("configmaps", "config")["data"] == documents(MARKER)[0]["data"]

    run = ansible.play([task(mode="0640"), task(f"{MARKER}-new", mode="0640"), task(dest="no/folder")], "--diff", "-v")
    assert [result["changed"] for result in run.results] == [True, True, False] and "cannot be written" in run.results[
        2
    ]["msg"]
    assert file.stat().st_mode & 0o777 == 0o640 and "+  a: '*** (after)'" in run.stdout
    assert_no_leak(run.output)
    assert not list(k8s.folder.glob(".k8s*"))


def test_a_long_file_has_a_diff_for_each_document_that_differs(k8s):
    def run(numbers, edited, **options):
        documents = [m.config_map(f"c{number}", {"a": str(number == edited)}) for number in numbers]
        return k8s.apply(documents, state="rendered", dest="out.yaml", **options)

    run(range(150), None)
    sides = {
        entry["after_header"].rpartition("/")[2]: (bool(entry["before"]), bool(entry["after"]))
        for entry in run(range(1, 151), 7, verb="diff")["diff"]
    }
    assert sides == {"c0": (True, False), "c7": (True, True), "c150": (False, True)}
