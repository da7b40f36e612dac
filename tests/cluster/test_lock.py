"""Two runs of one set. The Rust tests cover the timings, on a clock that they can turn."""

import signal
import subprocess
import time

import pytest

from harness import manifests as m
from harness import tools
from harness.control_plane import eventually
from harness.sandbox import actions
from harness.servers import after

SET = {"apply_set": "app", "prune": True, "drift": "ignore"}
HELD_AT_API = [{"target": {"name": "api"}, "wait_until": "metadata.labels.rolled == 'yes'"}]


def release(name):
    return [m.config_map(part, {"release": name}) for part in ("api", "web")]


def releases(k8s):
    return [item["data"]["release"] for item in k8s.list("configmaps")]


def roll(k8s):
    k8s.edit("configmaps", "api", {"metadata": {"labels": {"rolled": "yes"}}})


@pytest.fixture
def alice(k8s):
    """A run that has written its first object, and waits for it."""
    process = k8s.start(release("alice"), file="alice/app.yaml", rules=HELD_AT_API, **SET)
    eventually(lambda: k8s.get("configmaps", "api"))
    yield process
    process.kill()
    process.communicate()


@pytest.mark.smoke
def test_a_second_run_says_who_holds_the_set_and_waits(k8s, alice):
    assert k8s.history()["status"] == "running"
    assert "by the run of admin that began at" in k8s.fail(release("bob"), lock_timeout=0, **SET)["msg"]
    assert actions(k8s.check(release("bob"), **SET)) == ["configured", "created"]
    command = [tools.BINARY, "apply", "app.yaml", "-n", k8s.name, "--applyset", "app"]
    with subprocess.Popen(command, cwd=k8s.folder, env=k8s.environment, stdout=subprocess.PIPE, text=True) as bob:
        assert "for the set's lock, held by the run of admin" in bob.stdout.readline()
        assert releases(k8s) == ["alice"]
        roll(k8s)
        assert k8s.finish(alice)["revision"] == 1 and "revision 2" in bob.stdout.read()
    assert releases(k8s) == ["bob", "bob"]


def test_a_frozen_run_loses_its_lock_and_writes_nothing_when_it_wakes(k8s, alice):
    alice.send_signal(signal.SIGSTOP)
    assert k8s.apply(release("bob"), lock_timeout=20, **SET)["revision"] == 2
    roll(k8s)
    alice.send_signal(signal.SIGCONT)
    assert "has lost the lock" in k8s.finish(alice, fails=True)["msg"] and releases(k8s) == ["bob", "bob"]
    assert [entry["status"] for entry in k8s.history()["history"]] == ["deployed", "interrupted"]


def test_a_killed_run_shows_as_interrupted_and_a_living_one_does_not(k8s, alice):
    other = k8s.start([m.config_map("other")], apply_set="other", wait_until="metadata.labels.never == 'x'")
    alice.kill()
    eventually(lambda: time.sleep(1) or k8s.history()["status"] == "interrupted", seconds=40)
    time.sleep(3)
    assert k8s.history("other")["status"] == "running"
    other.kill()
    other.communicate()


def test_a_run_that_has_made_the_namespace_and_is_then_overtaken_reports_it(k8s, proxy):
    options = {"namespace": k8s.other, "create_namespace": True, **SET}
    proxy.inject("PATCH .*/secrets/app", after(lambda: k8s.apply(release("bob"), file="bob/app.yaml", **options)))
    result = k8s.apply(release("alice"), **options)
    assert (actions(result), result["revision"]) == (["created", "configured", "configured"], 2)


def test_a_kind_that_another_run_adds_just_before_ours_is_pruned_and_not_forgotten(k8s, proxy):
    k8s.apply([m.config_map(), m.service("old")], **SET)
    proxy.inject("PATCH .*/secrets/app", after(lambda: k8s.apply([m.deployment()], apply_set="app", file="other.yaml")))
    assert actions(k8s.apply([m.config_map()], **SET)) == ["unchanged", "pruned", "pruned"]
