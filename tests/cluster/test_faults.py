"""With a faulty network the task ends, its result is true, and a rerun converges."""

import json
import signal
import threading

import pytest

from harness import manifests as m
from harness.control_plane import MARKER, eventually, free_port
from harness.sandbox import actions
from harness.servers import Relay, status, steps

DOCUMENTS = [m.config_map(), m.secret(stringData={"a": MARKER}), m.service()]
WRITE = "PATCH .*/secrets/[^?]*\\?(?!.*dryRun)"


def html(relay):
    relay.answer(502, f"<html>Bad gateway for {relay.headers} {relay.sent}</html>".encode())


PASSING = {
    "429": status(429, "TooManyRequests", Retry_After="1"),
    "503": status(503, "ServiceUnavailable"),
    "reset before": Relay.reset,
    "reset after": steps(Relay.commit, Relay.reset),
    "html": html,
    "html after": steps(Relay.commit, html),
}


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_retried(k8s, proxy, fault):
    changed = [*DOCUMENTS[:1], m.secret(stringData={"a": f"{MARKER}2"})]
    for pattern, documents, options, expected in [
        (WRITE, DOCUMENTS, {}, ["created"] * 3),
        (WRITE, changed, {}, ["unchanged", "configured"]),
        ("GET", changed, {}, ["unchanged"] * 2),
        ("DELETE", DOCUMENTS, {"state": "absent"}, ["deleted"] * 3),
        ("POST", DOCUMENTS, {"apply": False}, ["created"] * 3),
    ]:
        proxy.inject(pattern, PASSING[fault])
        assert actions(k8s.apply(documents, **options)) == expected
        assert proxy.faults[-1].times == 0


@pytest.mark.parametrize(
    ("fault", "action", "exists"),
    [
        (PASSING["429"], "failed", False),
        (PASSING["503"], "failed", False),
        (Relay.reset, "failed", False),
        (html, "failed", False),
        (Relay.stall, "unknown", False),
        (status(500, "InternalError"), "failed", False),
        (PASSING["reset after"], "created", True),
        (steps(Relay.commit, PASSING["503"]), "created", True),
        (steps(Relay.commit, status(500, "InternalError")), "created", True),
        (steps(Relay.commit, Relay.stall), "created", True),
    ],
)
def test_a_lasting_fault_ends_in_a_true_result(k8s, proxy, fault, action, exists):
    proxy.inject(WRITE, fault, -1)
    result = k8s.apply(DOCUMENTS, request_timeout=1, fails=not exists)
    assert actions(result) == ["created", action, "created" if exists else "skipped"]
    assert bool(k8s.get("secrets", "secret")) == exists
    proxy.faults.clear()
    k8s.apply(DOCUMENTS)
    assert not k8s.apply(DOCUMENTS)["changed"]


def test_a_write_whose_fate_cannot_be_learnt_is_unknown(k8s, proxy):
    proxy.inject(WRITE, steps(Relay.commit, lambda _: proxy.inject("", Relay.reset, -1), Relay.reset))
    result = k8s.fail(DOCUMENTS[1:], request_timeout=1)
    assert actions(result) == ["unknown", "skipped"] and result["changed"]


@pytest.mark.parametrize(
    "fault",
    [Relay.reset, html, PASSING["503"], status(500, "InternalError"), lambda relay: relay.answer(408, b"<html>")],
)
def test_a_generated_name_is_never_created_twice(k8s, proxy, fault):
    proxy.inject("POST", steps(Relay.commit, fault))
    assert actions(k8s.fail([m.config_map(None)], generate_name="g-")) == ["unknown"]
    assert len(k8s.list("configmaps")) == 1


def test_a_bad_field_is_not_retried(k8s, proxy):
    k8s.fail([m.config_map(typo=1)])
    assert len(proxy.writes()) == 1


def test_a_stalled_read_is_tried_again(k8s, proxy):
    proxy.inject("GET .*/secrets/", Relay.stall)
    assert actions(k8s.apply(DOCUMENTS, request_timeout=3)) == ["created"] * 3


def test_a_login_page_is_not_taken_for_an_answer(k8s, proxy):
    for code in (200, 404):
        proxy.inject("GET .*/configmaps/", lambda relay, code=code: relay.answer(code, b"<html>"))
        assert "load balancer" in k8s.fail([m.config_map()], state="absent")["msg"]


def test_dropped_and_expired_watches_are_renewed(k8s, proxy):
    expired = json.dumps({"type": "ERROR", "object": {"kind": "Status", "code": 410}}).encode() + b"\n"
    for fault in (Relay.reset, lambda relay: relay.answer(200, expired), status(410, "Expired")):
        proxy.inject("watch=true", fault)
    process = k8s.start([m.service(spec={"type": "LoadBalancer"})], wait=True, wait_sleep=600)
    eventually(lambda: proxy.count("watch=true") == 4)
    k8s.edit("services", "web/status", {"status": {"loadBalancer": {"ingress": [{"hostname": "lb.test"}]}}})
    assert k8s.finish(process)["resources"][0]["ready"]


def test_paged_and_expired_lists_are_read_whole(k8s, proxy):
    def small_page(relay):
        relay.path = relay.path.replace("limit=", "limit=3&was=")
        relay.forward()

    documents = [m.config_map(f"c{number}") for number in range(20)]
    k8s.apply(documents, apply_set="app")
    proxy.inject("continue=", status(410, "Expired"))
    proxy.inject("limit=", small_page, -1)
    result = k8s.apply(documents[:10], apply_set="app", prune=True)
    assert actions(result) == ["unchanged"] * 10 + ["pruned"] * 10


def test_an_api_server_restart_is_outlasted(k8s, proxy):
    def restart():
        k8s.plane.stop("kube-apiserver")
        k8s.plane.start_api_server()

    restarting = threading.Thread(target=restart)
    proxy.inject(WRITE, steps(Relay.commit, lambda _: restarting.start(), Relay.reset))
    proxy.inject(WRITE, steps(lambda _: restarting.join(0.5), Relay.reset))
    try:
        assert actions(k8s.apply(DOCUMENTS, request_timeout=100)) == ["created"] * 3
    finally:
        restarting.join()


def test_a_dead_aggregated_api_blocks_only_its_own_kinds(k8s):
    # The Service does not exist, so the API server has no address to dial.
    spec = {"group": k8s.group, "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    spec["service"] = {"namespace": k8s.name, "name": "nobody"}
    dead = [m.resource("apiregistration.k8s.io/v1", "APIService", f"v1.{k8s.group}", spec=spec)]
    try:
        assert "ServiceNotFound" in k8s.fail(dead, wait=True, wait_timeout=2)["msg"]
        assert actions(k8s.apply(DOCUMENTS)) == ["created"] * 3
        for state in ("present", "absent"):
            message = k8s.fail([m.widget(k8s.group)], state=state)["msg"]
            assert "unavailable" in message and "unknown" not in message
    finally:
        k8s.apply(dead, state="absent")


def test_a_refused_connection_names_the_server(k8s):
    server = f"https://127.0.0.1:{free_port()}"
    result = k8s.fail(DOCUMENTS, host=server, request_timeout=600)
    assert f"cannot connect to {server}" in result["msg"] and actions(result) == ["skipped"] * 3


def test_an_interrupt_ends_the_writes(k8s, proxy):
    proxy.inject(WRITE, Relay.stall)
    process = k8s.start(DOCUMENTS)
    eventually(lambda: len(proxy.writes()) == 2)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=20)
    assert process.returncode == 130 and len(proxy.writes()) == 2


def test_dry_runs_do_not_each_wait_out_an_outage(k8s, proxy):
    k8s.apply([m.config_map(f"c{number}") for number in range(60)])
    proxy.inject("PATCH", PASSING["429"], -1)
    result = k8s.fail([m.config_map(f"c{number}", {"a": "2"}) for number in range(60)], request_timeout=1)
    assert actions(result)[:2] == ["failed", "skipped"] and proxy.count("dryRun") <= 16


def test_an_object_that_another_fork_creates_first_is_no_failure(k8s, proxy):
    proxy.inject("POST", steps(Relay.commit, Relay.forward))
    assert actions(k8s.apply([m.config_map()], apply=False)) == ["unchanged"]


def test_the_fate_of_a_deletion_is_learnt(k8s, proxy):
    k8s.apply(DOCUMENTS)
    proxy.inject("DELETE .*/services/", steps(Relay.commit, Relay.reset), -1)
    proxy.inject("DELETE", PASSING["503"], -1)
    assert actions(k8s.fail(DOCUMENTS, state="absent", request_timeout=1)) == ["deleted", "failed", "skipped"]


@pytest.mark.parametrize(
    ("fault", "changed"),
    [(PASSING["503"], False), (steps(Relay.commit, PASSING["503"]), True), (steps(Relay.commit, Relay.stall), True)],
)
def test_a_sets_record_that_may_have_been_written_is_a_change(k8s, proxy, fault, changed):
    proxy.inject("PATCH .*/secrets/app", fault, -1)
    proxy.inject(WRITE, status(403, "Forbidden"), -1)
    assert k8s.fail(DOCUMENTS, apply_set="app", request_timeout=1)["changed"] == changed


def test_a_passing_fault_does_not_turn_off_recreate(k8s, proxy):
    k8s.apply([m.job()])
    proxy.inject("PATCH (?!.*dryRun)", PASSING["503"])
    assert actions(k8s.apply([m.job(image="app:2")], recreate=True)) == ["replaced"]


def test_a_rollback_does_not_wait_out_an_outage_for_each_resource(k8s, proxy):
    proxy.inject("DELETE", PASSING["429"], -1)
    result = k8s.fail([*(m.config_map(f"c{n}") for n in range(9)), m.service(typo=1)], rollback=True, request_timeout=1)
    assert [r["rolled_back"] for r in result["resources"][:9]] == [False] * 9 and proxy.count("DELETE") == 2


def test_a_server_that_has_not_read_its_address_ranges_yet_is_asked_again(k8s, proxy):
    message = "Internal error occurred: failed to allocate a serviceIP: range is full"
    proxy.inject(
        "PATCH", lambda relay: relay.answer(500, {"kind": "Status", "reason": "InternalError", "message": message})
    )
    assert actions(k8s.apply([m.service()])) == ["created"]
