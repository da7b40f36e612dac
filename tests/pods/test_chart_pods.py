"""Charts whose hooks and workloads really run."""

from harness import manifests as m
from harness.charts import hook
from harness.node import IMAGE
from harness.sandbox import actions


def job(name, script):
    manifest = m.job(name, f"{IMAGE}:1")
    manifest["spec"]["template"]["spec"]["containers"][0]["command"] = ["sh", "-c", script]
    return manifest


def test_hooks_are_waited_for_and_a_failed_one_shows_its_log(k8s, helm):
    pod = m.resource("v1", "Pod", "pod", spec=job("pod", "sleep 3")["spec"]["template"]["spec"])
    migrate = job("migrate", "echo no such table; exit {{ .Values.code }}")
    templates = {
        "pod.yaml": hook(pod, "pre-install", -1),
        "job.yaml": hook(migrate, "pre-install,pre-upgrade", 0, "hook-succeeded,hook-failed"),
        "config.yaml": m.config_map(data={"code": "{{ .Values.code }}"}),
    }
    chart = helm.write("app", templates)
    assert actions(k8s.apply(chart={**chart, "values": {"code": 0}})) == ["created"] * 3
    assert k8s.get("pods", "pod")["status"]["phase"] == "Succeeded" and not k8s.names("jobs")

    failed = k8s.fail(chart={**chart, "values": {"code": 7}})
    assert actions(failed) == ["failed", "skipped"] and "pre-upgrade hook" in failed["msg"]
    assert "no such table" in failed["resources"][0]["causes"][0]["log"] and not k8s.names("jobs")


def test_a_take_over_restarts_no_pod(k8s, helm):
    web = m.workload("StatefulSet", "web", {"serviceName": "web"}, image=f"{IMAGE}:1", command=["sleep", "999"])
    web["spec"]["template"]["metadata"]["annotations"] = {"rollme": "{{ randAlphaNum 9 }}"}
    chart = helm.write("app", {"web.yaml": web})
    helm.run("install", "app", "./app", "--wait")
    before = k8s.uid("pods", "web-0")
    assert actions(k8s.apply(chart={**chart, "take_over": True}, wait=True)) == ["unchanged"]
    assert k8s.uid("pods", "web-0") == before and k8s.get("statefulsets", "web")["metadata"]["generation"] == 1
