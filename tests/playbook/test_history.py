"""Revisions from playbooks: apply_set_info, going back, and the role's note."""

import base64
import gzip
import subprocess

import pytest
import yaml

from harness import manifests as m
from harness.control_plane import MARKER
from harness.playbooks import MODULE, SETS, write_files
from harness.sandbox import actions, assert_no_leak

pytestmark = pytest.mark.smoke


def test_the_role_leaves_a_note_and_the_playbooks_commit(k8s, ansible):
    git = ["git", "-C", k8s.folder, "-c", "user.name=n", "-c", "user.email=n@example.test"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "m"], check=True)
    app = {"name": "app", "templates": k8s.write([m.config_map(), m.deployment()]), "namespace": k8s.name}
    variables = {
        "manifests_apps": [app],
        "manifests_prune": True,
        "manifests_wait": False,
        "manifests_note": "ticket 7",
    }
    tasks = [
        {"include_role": {"name": "k8s_template.core.manifests"}, "vars": variables},
        {SETS: {"name": "app", "namespace": k8s.name}},
        {SETS: {}},
        {SETS: {"name": "none", "namespace": k8s.name}},
    ]
    (found,), listed, missing = (result["sets"] for result in ansible.play(tasks).results[-3:])
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    expected = {"name": "app", "namespace": k8s.name, "revision": 1, "status": "deployed", "time": found["time"]}
    expected |= {"user": "admin", "host": "node1", "commit": commit, "note": "ticket 7", "chart": None}
    assert found["history"] == [expected] and expected in listed and missing == []
    assert [(member["exists"], member["ready"]) for member in found["members"]] == [(True, True), (True, False)]


def test_several_hosts_go_back_one_step_together(k8s, ansible):
    for version in "12":
        k8s.apply([m.config_map(data={"a": version})], apply_set="app")
    task = {MODULE: {"revision": "previous", "apply_set": "app", "namespace": k8s.name}}
    results = ansible.play([task], "-f2", inventory="a,b,c,").results
    assert [result["revision"] for result in results] == [3] * 3 and k8s.get("configmaps", "config")["data"] == {
        "a": "1"
    }


def test_a_stored_revision_is_masked_without_the_vault(k8s, ansible):
    task = {MODULE: {"template": "app.yaml", "apply_set": "app", "namespace": k8s.name, "note": "{{ token }}"}}
    for version in ("old", "new"):
        write_files(
            k8s.folder,
            {"group_vars/all.yml": yaml.safe_dump({"token": f"{MARKER}-{version}", "unused": "unused-value"})},
        )
        ansible.vault("encrypt", "group_vars/all.yml")
        k8s.write([m.config_map(data={version: "x{{ token }}x"})])
        assert not ansible.play([task]).results[0]["failed"]
    part = k8s.get("secrets", "k8s-template.revision.app.1")["data"]["part"]
    assert b"unused-value" not in gzip.decompress(base64.b64decode(part))

    (k8s.folder / "group_vars/all.yml").unlink()
    assert "x***x" in k8s.run("revert", "app", "--dry-run") and "***" in k8s.run("history", "app")
    for revision in (1, 2, 3):
        run = ansible.play(
            [{MODULE: {"revision": revision, "apply_set": "app", "namespace": k8s.name}}], "--diff", "-vvv"
        )
        assert_no_leak(run.output)
        assert actions(run.results[0]) == ["configured"]
    for slot in (1, 3, 5):
        k8s.delete("secrets", f"k8s-template.revision.app.{slot}")
    assert "No values are shown" in k8s.run("revert", "app", "--dry-run")
