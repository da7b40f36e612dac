"""Runs that are killed, or meet one failure, at seeded ones of their writes. The next run must finish the job.

The Rust tests try every request, against a fake. TEST_EVERY_REQUEST=1 does that here too, in some minutes.
"""

import contextlib
import itertools
import os
import random

import pytest

from harness import manifests as m
from harness.charts import hook
from harness.control_plane import eventually
from harness.sandbox import Sandbox, actions
from harness.servers import FaultyProxy, status

SET = {"apply_set": "app", "prune": True}
RECREATE = {"recreate": True}
REFUSED = m.service("refused", spec={"typo": 1})
ENDPOINTS = m.resource("v1", "Endpoints", "db", subsets=[{"addresses": [{"ip": "192.0.2.1"}], "ports": [{"port": 80}]}])
SAMPLE = 4


def immutable(version):
    secret = m.ruled(m.secret("db", immutable=True, stringData={"user": version}), generate="password")
    service = m.resource(
        "v1", "Service", "db", spec={"ports": [{"port": 80}], **({"clusterIP": "None"} if version == "new" else {})}
    )
    return [secret, m.config_map(immutable=True, data={version: "1"}), service]


def add_theirs(k8s):
    k8s.edit("configmaps", "config", {"metadata": {"labels": {"theirs": "1"}}})
    k8s.create("endpoints", ENDPOINTS)


def with_hooks(version):
    hooks = [hook(m.config_map(event, {"a": version}), f"{event}-install,{event}-upgrade") for event in ("pre", "post")]
    return [m.config_map(data={"a": version}), *hooks]


KEYS = m.config_map(data={"a": "1", "b": "1", "dropped": "1"})
FEWER = m.config_map(data={"a": "2", "b": "1"})
# What is deployed and with which options, what others then do, the run that is cut short, and the next run's documents.
SCENARIOS = {
    "recreation": (immutable("old"), SET, add_theirs, immutable("new"), SET | RECREATE, None),
    "recreation without a set": (immutable("old"), {}, add_theirs, immutable("new"), RECREATE, None),
    "new set": ([KEYS], {}, None, [FEWER], SET, None),
    "renamed file": ([KEYS], {"file": "old.yaml"}, None, [KEYS], {}, None),
    "rollback": ([KEYS], SET, None, [FEWER, m.config_map("new"), REFUSED], SET | {"rollback": True}, [FEWER]),
    "hooks": (with_hooks("old"), SET, None, with_hooks("new"), SET, None),
    "hooks without a set": (with_hooks("old"), {}, None, with_hooks("new"), {}, None),
}


def content(k8s):
    """What a user would see, and who owns the key `a` or `b`, which can leave only if it has one owner."""
    found = {}
    for plural in ("configmaps", "secrets", "services", "endpoints"):
        for item in k8s.list(plural):
            metadata, data = item["metadata"], item.get("data", {})
            if metadata["name"] != "app" and not metadata["name"].startswith("k8s-template.revision."):
                owners = [
                    entry["manager"]
                    for entry in metadata["managedFields"]
                    if "f:b" in entry["fieldsV1"].get("f:data", {})
                ]
                data.pop("password", None)
                found[plural, metadata["name"]] = [
                    data,
                    item.get("subsets"),
                    "theirs" in metadata.get("labels", {}),
                    owners,
                ]
    return found


def password(k8s):
    return (k8s.get("secrets", "db") or {"data": {}})["data"].get("password")


def disturb(k8s, proxy, documents, options, position, way):
    """Runs the task, and kills it before or after its write at `position`, or refuses that write."""
    numbers = itertools.count()

    def act(relay):
        if "dryRun" in relay.path or next(numbers) != position:
            return relay.forward()
        if way == "refused":
            return status(500, "InternalError")(relay)
        if way == "killed after":
            relay.commit()
        process.kill()

    proxy.inject("^(PATCH|POST|DELETE)", act, times=-1)
    process = k8s.start(documents, host=proxy.url, **options)
    process.communicate()


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_next_run_finishes_the_job(plane, tmp_path, name):
    old, old_options, meddle, new, options, mended = SCENARIOS[name]

    @contextlib.contextmanager
    def prepared():
        k8s = Sandbox(plane, tmp_path)
        k8s.apply(old, **old_options)
        if meddle:
            meddle(k8s)
        with FaultyProxy(plane) as proxy:
            yield k8s, proxy

    with prepared() as (k8s, proxy):
        k8s.apply(new, host=proxy.url, fails=bool(mended), **options)
        writes = proxy.writes()
        k8s.apply(mended or new, **options)
        expected = content(k8s)
    cases = list(itertools.product(range(len(writes)), ["killed before", "killed after", "refused"]))
    if not os.environ.get("TEST_EVERY_REQUEST"):
        cases = random.Random(os.environ.get("TEST_SEED", "0") + name).sample(cases, SAMPLE)
    for position, way in cases:
        with prepared() as (k8s, proxy):
            generated = password(k8s)
            disturb(k8s, proxy, new, options, position, way)
            k8s.expire_lock()
            k8s.apply(mended or new, **options)
            assert (content(k8s), password(k8s)) == (expected, generated), f"{way} {writes[position]}"
            assert not k8s.apply(mended or new, **options)["changed"]


@pytest.mark.parametrize("options", [SET, {}])
def test_a_password_outlasts_a_deletion_that_a_finalizer_holds_up(k8s, options):
    options = {**options, **RECREATE, "wait_timeout": 1}
    k8s.apply(immutable("old")[:1], **options)
    generated = password(k8s)
    k8s.edit("secrets", "db", {"metadata": {"finalizers": ["example.test/backup"]}})
    for _ in range(2):
        assert "being deleted" in k8s.fail(immutable("new")[:1], **options)["msg"]
    k8s.edit("secrets", "db", {"metadata": {"finalizers": None}})
    eventually(lambda: not k8s.get("secrets", "db"))
    assert (
        actions(k8s.check(immutable("new")[:1], **options))
        == actions(k8s.apply(immutable("new")[:1], **options))
        == ["created"]
    )
    assert password(k8s) == generated and not [name for name in k8s.names("secrets") if "backup" in name]


@pytest.mark.parametrize("options", [SET, {}])
def test_a_post_hook_that_a_failed_wait_held_back_runs_on_the_next_run(k8s, options):
    rules = [{"target": {"name": "config"}, "wait_until": "metadata.labels.ready == 'yes'", "wait_timeout": 1}]
    k8s.fail(with_hooks("new"), rules=rules, **options)
    k8s.edit("configmaps", "config", {"metadata": {"labels": {"ready": "yes"}}})
    runs = [k8s.apply(with_hooks("new"), rules=rules, drift="ignore", **options) for _ in range(2)]
    assert [actions(result) for result in runs] == [["unchanged", "created"], ["unchanged"]]
