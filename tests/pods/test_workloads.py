"""k8s_log, k8s_scale and k8s_drain beside their namesakes, and an operator's backup, against a real kubelet."""

import pytest

from harness import manifests as m
from harness import operator
from harness.control_plane import eventually
from harness.node import IMAGE
from harness.playbooks import both, ours, picked, theirs, write_files

BUSYBOX = f"{IMAGE}:1"


def printing(text, name="app"):
    return {
        "name": name,
        "image": BUSYBOX,
        "command": ["sh", "-c", f"trap exit TERM; echo one; echo {text}; sleep 1d & wait"],
    }


def test_logs(k8s, ansible):
    web, job = m.deployment(image=BUSYBOX, command=printing("é")["command"]), m.job("done", BUSYBOX)
    job["spec"]["template"]["spec"]["containers"][0]["command"] = ["echo", "finished"]
    cron = m.resource(
        "batch/v1", "CronJob", "nightly", spec={"schedule": "0 0 30 2 *", "jobTemplate": {"spec": job["spec"]}}
    )
    k8s.apply([web, job, cron, m.pod(containers=[printing(name, name) for name in "ba"])], wait=True, wait_at="end")
    k8s.kubectl("create", "job", "run", "--from=cronjob/nightly")
    k8s.kubectl("wait", "job/run", "--for=condition=Complete")
    cases = [
        {"name": "pod", "container": "b", "tail_lines": 1},
        {"name": "pod", "all_containers": True, "since_seconds": "600"},
        {"label_selectors": ["app=web"]},
        {"api_version": "apps/v1", "kind": "Deployment", "name": "web"},
        {"api_version": "batch/v1", "kind": "Job", "name": "done"},
        {"name": "pod"},
        {"name": "none"},
        {"label_selectors": ["app=none"]},
    ]
    tasks = [task for case in cases for task in both("k8s_log", namespace=k8s.name, **case)]
    *results, nightly = ansible.play(
        [*tasks, ours("k8s_log", namespace=k8s.name, kind="CronJob", name="nightly")]
    ).results
    mine, peers = ([picked(result, "failed changed log log_lines") for result in results[start::2]] for start in (0, 1))
    assert mine == peers and [result["log"] for result in mine[:3]] == ["b\n", "one\na\none\nb\n", "one\né\n"]
    assert nightly["log"] == "finished\n" and "container name must be specified" in results[10]["msg"]


def test_scaling_waits_and_says_why(k8s, ansible):
    k8s.apply(
        [m.deployment(name, image=BUSYBOX) for name in ("a", "b")]
        + [
            m.deployment(
                "bad",
                {"replicas": 0},
                image=BUSYBOX,
                command=["false"],
                readinessProbe={"exec": {"command": ["false"]}},
            )
        ]
    )
    where = {"api_version": "apps/v1", "kind": "Deployment", "namespace": k8s.name, "wait_timeout": 60}
    mine, peers, stopped, bad = ansible.play(
        [
            ours("k8s_scale", **where, name="a", replicas=2),
            theirs("k8s_scale", **where, name="b", replicas=2, wait_sleep=1),
            ours("k8s_scale", **where, name="a", replicas=0),
            ours("k8s_scale", **{**where, "wait_timeout": 10}, name="bad", replicas=1),
        ]
    ).results
    assert [(result["changed"], result["result"]["status"]["readyReplicas"]) for result in (mine, peers)] == [
        (True, 2)
    ] * 2
    assert "replicas" not in stopped["result"]["status"]
    assert bad["failed"] and bad["changed"] and "did not become ready" in bad["msg"] and bad["causes"]


@pytest.fixture
def node(k8s):
    """The options that drain this test's Pods alone."""
    yield {"name": "node", "pod_selectors": [f"test={k8s.name}"]}
    k8s.kubectl("uncordon", "node")


def labelled(k8s, kind, name, **spec):
    manifest = m.workload(kind, name, spec, image=BUSYBOX)
    manifest["spec"]["template"]["metadata"]["labels"]["test"] = k8s.name
    return manifest


def is_cordoned(k8s):
    return k8s.plane.request("GET", "/api/v1/nodes/node")[1]["spec"].get("unschedulable", False)


def test_a_drain_gives_the_results_of_the_namesake(k8s, ansible, node):
    results = []
    for tool in (ours, theirs):
        k8s.apply([labelled(k8s, "Deployment", "web", replicas=2), labelled(k8s, "DaemonSet", "agent")], wait=True)
        drain = tool(
            "k8s_drain", **node, delete_options={"ignore_daemonsets": True, "wait_timeout": 60, "wait_sleep": 1}
        )
        others = [tool("k8s_drain", name="node", state=state) for state in ("cordon", "uncordon", "uncordon")]
        run = ansible.play([tool("k8s_drain", **node), drain, *others])
        results.append(
            [
                picked(result, "failed changed result") if index else result["failed"]
                for index, result in enumerate(run.results)
            ]
        )
    assert (
        results[0] == results[1]
        and results[0][1]["result"] == "node node marked unschedulable. 2 Pod(s) deleted from node."
    )


def test_a_drain_names_what_blocks_it_and_evicts_the_rest(k8s, ansible, node):
    budget = m.resource(
        "policy/v1",
        "PodDisruptionBudget",
        "careful",
        spec={"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}},
    )
    bare = m.resource("v1", "Pod", "bare", labels={"test": k8s.name}, spec=m.pod_spec(BUSYBOX))
    k8s.apply([labelled(k8s, "StatefulSet", "db", serviceName="db"), budget, bare], wait=True)
    eventually(lambda: k8s.kubectl("get", "pdb", "careful", "-ojsonpath={.status.currentHealthy}") == "1")
    uid, patient = k8s.uid("pods", "db-0"), {"force": True, "wait_timeout": 8, "wait_sleep": 1}
    forecast = {**ours("k8s_drain", **node, delete_options=patient), "check_mode": True, "diff": True}
    refused, checked = ansible.play([ours("k8s_drain", **node), forecast]).results
    assert "Set delete_options.force" in refused["msg"] and not refused["changed"]
    assert checked["changed"] and "/bare" in checked["diff"][0]["before"]
    assert not is_cordoned(k8s) and "deletionTimestamp" not in k8s.get("pods", "bare")["metadata"]

    (blocked,) = ansible.play([ours("k8s_drain", **node, delete_options=patient)]).results
    assert blocked["failed"] and blocked["changed"] and "disruption budget careful" in blocked["msg"]
    assert is_cordoned(k8s) and not k8s.get("pods", "bare") and k8s.uid("pods", "db-0") == uid
    (forced,) = ansible.play(
        [ours("k8s_drain", **node, delete_options={"disable_eviction": True, "wait_timeout": 60})]
    ).results
    assert not forced["failed"] and eventually(lambda: k8s.get("pods", "db-0"))["metadata"]["uid"] != uid


def test_an_operator_makes_a_backup_without_kubernetes_core_and_the_python_client(k8s, ansible):
    database = m.workload("StatefulSet", "shop-db", {"serviceName": "db"}, image=BUSYBOX)
    k8s.apply([m.crd(k8s.group, subresources={"status": {}}), m.widget(k8s.group, "shop")])
    k8s.apply([database, m.deployment("shop-mail", image=BUSYBOX)], wait=True)
    assert "client can be uninstalled" in operator.install_role(k8s.folder)
    write_files(k8s.folder, {"no-client/kubernetes.py": "raise ImportError"})
    variables = {"shop_backup_file": "dump.sql", "shop_api_version": f"{k8s.group}/v1"}
    variables["ansible_operator_meta"] = {"name": "shop", "namespace": k8s.name}
    with operator.OperatorProxy(k8s.plane) as proxy:
        config = k8s.folder / k8s.write([proxy.kubeconfig(k8s.get("widgets", "shop"))], "kubeconfig")
        environment = {
            "K8S_AUTH_KUBECONFIG": str(config),
            "ANSIBLE_COLLECTIONS_SCAN_SYS_PATH": "0",
            "PYTHONPATH": str(k8s.folder / "no-client"),
        }
        play = {"vars": variables, "ignore_errors": False}
        play["module_defaults"] = {"group/k8s_template.core.k8s_and_kubernetes_core": {"request_timeout": 20}}
        ansible.play([{"import_role": {"name": "ours", "tasks_from": "backup"}}], play=play, env=environment)
    assert (
        (k8s.folder / "dump.sql").read_text() == "shop-db-0\n" and proxy.count("/exec") and proxy.count("/scale") == 2
    )
    conditions = [{"type": "BackedUp", "status": "True", "reason": "DumpCopied"}]
    assert k8s.get("widgets", "shop")["status"] == {"backupBytes": "10", "conditions": conditions}
