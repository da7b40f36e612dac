"""k8s_exec beside its namesake, against a real kubelet."""

from harness import manifests as m
from harness.control_plane import TOKENS
from harness.node import IMAGE
from harness.playbooks import both, ours, picked
from harness.servers import Server, Tunnel

KEYS = "changed failed rc return_code stdout stdout_lines stderr stderr_lines"


def test_the_results_are_those_of_the_namesake(k8s, ansible):
    containers = [{"name": name, "image": f"{IMAGE}:1", "env": [{"name": "ME", "value": name}]} for name in "ba"]
    k8s.apply([m.pod(containers=containers, terminationGracePeriodSeconds=0)], wait=True)
    cases = [
        {"command": "sh -c 'echo $ME'"},
        {"command": "sh -c 'echo $ME'", "container": "a"},
        {"command": """sh -c 'echo "é x"; printf "a\\r\\nb" >&2; exit 3'"""},
        {"command": "echo $ME '' * ; a\\ b | #c"},
    ]
    results = ansible.play(
        [task for case in cases for task in both("k8s_exec", namespace=k8s.name, pod="pod", **case)]
    ).results
    assert [picked(result, KEYS) for result in results[::2]] == [picked(result, KEYS) for result in results[1::2]]
    assert [result["stdout"] for result in results[::2]] == ["b\n", "a\n", "é x\n", "$ME  * ; a b | #c\n"]


def test_large_binary_and_late_output_arrives_through_a_proxy(ansible, pod):
    commands = ["seq 500000", r"printf 'a\377'", "sh -c 'sleep 7; echo late'"]
    with Server(Tunnel) as proxy:
        run = ansible.play(
            [ours("k8s_exec", **pod, command=line, proxy=proxy.url, request_timeout=5) for line in commands]
        )
    large, binary, late = run.results
    assert large["stdout_lines"] == [str(number) for number in range(1, 500001)] and len(proxy.requests) == 3
    assert binary["stdout"] == "a\ufffd" and "not UTF-8" in run.stderr and late["stdout"] == "late\n"


def test_what_does_not_end_well_is_never_exit_code_0(k8s, ansible, pod, proxy):
    proxy.inject("command=seq", lambda relay: relay.upgrade(limit=100_000))
    cut, missing, nowhere, refused, checked, dying = ansible.play(
        [
            ours("k8s_exec", **pod, command="seq 500000", host=proxy.url),
            ours("k8s_exec", **pod, command="nothing"),
            ours("k8s_exec", namespace=k8s.name, pod="other", command="true"),
            ours("k8s_exec", **pod, command="true", api_key=TOKENS["limited"]),
            {**ours("k8s_exec", **pod, command="kill 1", host=proxy.url), "check_mode": True, "register": "checked"},
            {"debug": {"var": "checked.skipped"}},
            ours("k8s_exec", **pod, command="sh -c 'kill 1; sleep 60'"),
        ]
    ).results
    assert cut["failed"] and "ended before the command did" in cut["msg"] and "rc" not in cut and cut["stdout"]
    assert missing["failed"] and not missing["changed"] and "not found" in missing["msg"]
    assert (nowhere["status"], refused["status"], nowhere["changed"]) == (404, 403, False)
    assert checked["checked.skipped"] is True and not proxy.count("kill")
    assert dying["failed"] and dying.get("rc") != 0
