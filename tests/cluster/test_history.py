"""Revisions, going back, and seeing what is deployed."""

import base64
import gzip
import json
import os
import random
import subprocess

import pytest

from harness import manifests as m
from harness import tools
from harness.charts import hook
from harness.control_plane import MARKER
from harness.sandbox import actions, by_name

SET = {"apply_set": "app", "prune": True}


def release(version):
    return [m.config_map(data={"version": version}), m.config_map(f"only-in-{version}")]


def statuses(k8s):
    return [(entry["revision"], entry["status"]) for entry in k8s.history()["history"]]


def stored_text(k8s):
    """All that a reader of the namespace's Secrets can learn."""
    values = [base64.b64decode(value) for item in k8s.list("secrets") for value in item.get("data", {}).values()]
    return b"".join(gzip.decompress(value) if value[:2] == b"\x1f\x8b" else value for value in values).decode()


@pytest.mark.smoke
def test_a_bad_release_is_seen_reviewed_and_undone(k8s, proxy):
    git = ["git", "-C", k8s.folder, "-c", "user.name=n", "-c", "user.email=n@example.test"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "m"], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert [k8s.apply(release(version), note=f"to {version}", **SET)["revision"] for version in "ab"] == [1, 2]
    k8s.fail([*release("c"), m.service(spec={"typo": 1})], **SET)
    found = k8s.history()
    assert statuses(k8s) == [(3, "failed"), (2, "deployed"), (1, "superseded")]
    assert [found["history"][1][key] for key in ("user", "host", "commit", "note")] == ["admin", None, commit, "to b"]
    members = {member["id"].rpartition("/")[2]: member["exists"] for member in found["members"]}
    assert members == {"config": True, "only-in-c": True, "web": False, "only-in-b": True}

    proxy.requests.clear()
    plan = k8s.run("revert", "app", "--dry-run")
    assert "-  version: c" in plan and "+  version: b" in plan and not proxy.writes()
    assert "was approved" in k8s.run("revert", "app", "--approve", "other", status=1)
    assert "revision 4" in k8s.run("revert", "app", "--approve", plan.split()[1].rstrip(":"))
    assert k8s.names("configmaps") == ["config", "only-in-b"]
    table = [line.split() for line in k8s.run("history", "app").splitlines()]
    assert (
        table[0][:2] == ["REVISION", "STATUS"]
        and table[1][:2] + table[1][-4:] == "4 deployed back to revision 2".split()
    )
    assert k8s.run("list").splitlines()[1].split()[:4] == [k8s.name, "app", "4", "deployed"]

    k8s.run("revert", "app", "--to", "1", "--prune=false")
    assert k8s.names("configmaps") == ["config", "only-in-a", "only-in-b"]
    k8s.apply(state="absent", apply_set="app")
    assert not k8s.names("secrets") and "no set 'app'" in k8s.run("history", "app", status=1)


def test_revert_prunes_only_as_the_revision_did(k8s):
    for name in "ab":
        k8s.apply([m.config_map(name)], apply_set="app")
    assert "those that it lacks stay as they are" in k8s.run("revert", "app")
    assert k8s.names("configmaps") == ["a", "b"]


def test_a_removal_that_must_leave_the_parent_lists_no_revision_that_it_has_emptied(k8s):
    for version in "ab":
        k8s.apply([m.config_map(data={"version": version})], apply_set="app")
    k8s.delete("configmaps", "config")
    k8s.fail(state="absent", apply_set="app", **k8s.limit(["get", "list", "create", "patch"]))
    assert "version" not in stored_text(k8s) and statuses(k8s) == []
    assert k8s.apply([m.config_map()], apply_set="app")["revision"] == 3


def test_a_deploy_is_finished_although_its_reader_has_gone(k8s):
    k8s.apply([m.config_map(), m.config_map("old")], **SET)
    deploy = ["apply", k8s.write(release("a")), "--applyset=app", "--prune"]
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        for arguments, status in ((deploy, 0), (["history", "missing"], 1)):
            command = [tools.BINARY, *arguments, "-n", k8s.name]
            assert subprocess.call(command, cwd=k8s.folder, env=k8s.environment, stdout=pipe, stderr=pipe) == status
    assert k8s.names("configmaps") == ["config", "only-in-a"]
    assert statuses(k8s) == [(2, "deployed"), (1, "superseded")]


def test_a_rerun_reads_no_more_than_its_members_and_a_change_adds_three_requests(k8s, proxy):
    k8s.apply(release("a"), **SET)
    proxy.requests.clear()
    assert k8s.apply(release("a"), note="other", **SET)["revision"] == 1
    assert (proxy.count("secrets"), len(proxy.requests), proxy.writes()) == (1, 4, [])
    proxy.requests.clear()
    k8s.apply([m.config_map(data={"version": "b"}), release("a")[1]], **SET)
    assert (proxy.count("secrets"), proxy.count("selfsubjectreviews")) == (4, 1)


def test_a_listing_reads_no_documents(k8s, proxy):
    for name in ("one", "two"):
        k8s.apply([m.config_map(name, {"a": "in-a-document"})], apply_set=name)
    proxy.requests.clear()
    assert [found["name"] for found in json.loads(k8s.run("list", "-ojson"))["sets"]] == ["one", "two"]
    assert len(proxy.requests) == 1 and "applyset.kubernetes.io%2Fid" in proxy.requests[0]
    assert "in-a-document" not in base64.b64decode(k8s.get("secrets", "one")["data"]["history"]).decode()


def test_a_revision_may_be_larger_than_a_secret_and_needs_no_new_right(k8s):
    def large(seed):
        noise = random.Random(seed)
        return [m.config_map(f"c{n}", {"a": base64.b64encode(noise.randbytes(500_000)).decode()}) for n in range(3)]

    options = {"apply_set": "app", "history_limit": 2, **k8s.limit(["get", "create", "patch"])}
    for documents in (large(1), large(2), [m.config_map("c0")]):
        assert not k8s.apply(documents, **options)["warnings"]
    assert sum("part" in secret.get("data", {}) for secret in k8s.list("secrets")) == 3
    assert "has no revision 1" in k8s.fail(revision=1, **options)["msg"]
    assert k8s.apply(revision="previous", **options)["revision"] == 4
    assert k8s.get("configmaps", "c0")["data"] == large(2)[0]["data"]


def test_a_secret_of_another_namespace_is_neither_stored_nor_put_back(k8s):
    def documents(version):
        far = m.secret("far", namespace=k8s.other, stringData={"p": f"{MARKER}-far-{version}"})
        return [m.namespace(k8s.other), far, m.secret("own", stringData={"p": f"{MARKER}-own-{version}"})]

    for version in "ab":
        k8s.apply(documents(version), **SET)
    text = stored_text(k8s)
    assert f"{MARKER}-own-a" in text and "-far-" not in text
    k8s.check(revision=1, **SET)
    result = k8s.apply(revision=1, **SET)
    assert by_name(result) == {k8s.other: "unchanged", "far": "skipped", "own": "configured"}
    assert "its live values stay" in result["warnings"][0]
    assert base64.b64decode(k8s.get("secrets", "far", k8s.other)["data"]["p"]).endswith(b"far-b")
    assert k8s.apply(documents("a"), **SET)["revision"] == 4
    k8s.apply([*documents("a"), m.secret("later", namespace=k8s.other, stringData={"p": MARKER})], **SET)
    assert by_name(k8s.apply(revision=4, **SET))["later"] == "skipped"


def test_going_back_uses_the_revisions_rules_and_hashed_names(k8s):
    def documents(version):
        user = m.deployment(spec={"replicas": 1}, envFrom=[{"configMapRef": {"name": "config"}}])
        return [m.config_map(data={"a": version}), user]

    rules = [{"target": {"kind": "Deployment"}, "leave": ["spec.replicas"]}]
    first = k8s.apply(documents("1"), append_hash=True, rules=rules, **SET)["resources"][0]["name"]
    k8s.apply(documents("2"), append_hash=True, **SET)
    k8s.edit("deployments", "web", {"spec": {"replicas": 3}})
    k8s.apply(revision=1, append_hash=True, **SET)
    spec = k8s.get("deployments", "web")["spec"]
    assert (spec["replicas"], spec["template"]["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"]) == (
        3,
        first,
    )


def test_going_back_does_not_run_an_earlier_migration(k8s):
    rules = [{"target": {"kind": "Job"}, "run": "on_change"}]
    for version in "12":
        k8s.apply([m.job(image=f"app:{version}"), m.config_map(data={"a": version})], rules=rules, **SET)
    uid = k8s.uid("jobs", "job")
    assert actions(k8s.apply(revision="previous", **SET)) == ["skipped", "configured"] and k8s.uid("jobs", "job") == uid


def test_a_chart_goes_back_without_its_files_or_hooks(k8s, helm):
    templates = {
        "app.yaml": m.secret("app", stringData={"a": f"{MARKER}{{{{ .Values.a }}}}"}),
        "hook.yaml": hook(m.config_map("hook"), "pre-install,pre-upgrade"),
    }
    for number in (1, 2):
        k8s.apply(chart={**helm.write("app", templates, version=f"{number}.0.0"), "values": {"a": number}}, **SET)
    assert actions(json.loads(k8s.run("revert", "app", "-ojson"))) == ["configured"]
    versions = [entry["chart"]["version"] for entry in k8s.history()["history"]]
    assert versions == ["1.0.0", "2.0.0", "1.0.0"] and k8s.get("configmaps", "hook")
    assert helm.statuses() == ["superseded", "superseded", "deployed"] and "app-1.0.0" in helm.run("list")
    assert not k8s.apply(revision=1, **SET)["changed"]
    assert not k8s.apply(chart={**helm.write("app", templates), "values": {"a": 1}}, **SET)["changed"]


def test_a_user_who_may_not_write_the_parent_can_still_see_that_nothing_changes(k8s):
    k8s.apply([m.config_map()], apply_set="app")
    k8s.edit("secrets", "app", {"data": None, "metadata": {"annotations": {"k8s-template/revision": None}}})
    result = k8s.apply([m.config_map()], apply_set="app", **k8s.limit(["get"]))
    assert not result["changed"] and "not up to date" in result["warnings"][0]


@pytest.mark.parametrize("options", [SET, {}])
def test_a_namespace_is_created_for_good(k8s, options):
    options = {"namespace": k8s.other, "create_namespace": True, **options}
    assert actions(k8s.check([m.config_map()], **options)) == ["created", "created"]
    failed = k8s.fail(
        [m.config_map(), m.service(spec={"typo": 1})], rollback=True, allow_delete=["Namespace"], **options
    )
    assert actions(failed) == ["created", "rolled_back", "failed"]
    assert actions(k8s.apply([m.config_map()], **options)) == ["created"]
    k8s.apply([m.config_map()], state="absent", allow_delete=["Namespace"], **options)
    metadata = k8s.get("namespaces", k8s.other)["metadata"]
    assert "deletionTimestamp" not in metadata and list(metadata["labels"]) == ["kubernetes.io/metadata.name"]


def test_a_user_who_may_not_see_namespaces_may_ask_for_their_own(k8s):
    assert actions(
        k8s.apply([m.config_map()], create_namespace=True, **k8s.limit(["get", "create", "patch"], ["configmaps"]))
    ) == ["created"]


def test_a_task_that_keeps_no_member_must_be_the_one_that_made_them(k8s, proxy):
    k8s.apply([m.config_map("web")], file="web.yaml", **SET)
    proxy.requests.clear()
    for verb in ("diff", "apply"):
        message = k8s.fail([m.config_map("worker")], file="worker.yaml", verb=verb, **SET)["msg"]
        assert "came from web.yaml, and this call comes from worker.yaml" in message
    assert not proxy.writes()
    assert actions(k8s.apply([m.config_map("renamed")], file="web.yaml", **SET)) == ["created", "pruned"]
    assert actions(k8s.apply([m.config_map("worker")], file="worker.yaml", allow_delete=["empty"], **SET)) == [
        "created",
        "pruned",
    ]


@pytest.mark.parametrize("rule", [{}, {"target": {"kind": "secret"}, "generate": ["password"]}])
def test_a_generated_value_outlives_its_rule(k8s, rule):
    secret = [m.secret(stringData={"user": "shop"})]
    k8s.apply(secret, rules=[{"target": {"kind": "Secret"}, "generate": ["password"]}])
    stored = k8s.get("secrets", "secret")["data"]
    result = k8s.apply(secret, rules=[rule] if rule else [], show_secrets=True)
    assert not result["changed"] and k8s.get("secrets", "secret")["data"] == stored
    assert stored["password"] not in json.dumps(result)


def test_a_field_that_is_dropped_as_the_task_gets_a_set_goes_but_a_count_stays(k8s):
    k8s.apply([m.deployment(spec={"replicas": 3}, securityContext={"runAsUser": 0})])
    assert "runAsUser" in k8s.check([m.deployment()], **SET)["diff"][0]["before"]
    assert [k8s.apply([m.deployment()], **SET)["changed"] for _ in range(2)] == [True, False]
    spec = k8s.get("deployments", "web")["spec"]
    assert "runAsUser" not in json.dumps(spec) and spec["replicas"] == 3


def test_a_new_set_takes_no_keys_from_another_file_of_its_name(k8s):
    k8s.apply([m.config_map(data={"theirs": "1"})], file="billing/app.yaml")
    k8s.apply([m.config_map(data={"ours": "1"})], file="search/app.yaml", **SET)
    assert sorted(k8s.get("configmaps", "config")["data"]) == ["ours", "theirs"]
