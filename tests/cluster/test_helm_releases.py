"""Releases that Helm has installed: refused, taken over, and handed back."""

import itertools

import pytest

from harness import manifests as m
from harness.charts import hook, with_both_helms
from harness.control_plane import MARKER
from harness.sandbox import actions, by_name

OPTIONS = {"apply_set": "app", "prune": True}


def templates(**container):
    return {
        "web.yaml": m.deployment(**{"image": "app:latest", "env": [{"name": "A", "value": "1"}], **container}),
        "service.yaml": m.service(),
        "account.yaml": m.resource("v1", "ServiceAccount", "web"),
        "secret.yaml": m.secret(stringData={"password": "{{ randAlphaNum 20 }}", "given": "{{ .Values.given }}"}),
        "config.yaml": m.config_map(data={"a": "1", "b": "2"}),
        "hook.yaml": hook(m.config_map("hook"), "pre-upgrade"),
    }


def install(helm, chart_templates):
    chart = helm.write("app", chart_templates)
    helm.run("install", "app", "./app", f"--set=given={MARKER}")
    return {**chart, "values_files": [helm.sandbox.write(f"given: {MARKER}", "v.yaml")], "take_over": True}


def essence(k8s):
    web, service = k8s.get("deployments", "web"), k8s.get("services", "web")
    return web["metadata"]["uid"], web["spec"], service["spec"], k8s.get("secrets", "secret")["data"]


def helms_traces(k8s):
    objects = [item for plural in ("deployments", "services", "secrets", "configmaps") for item in k8s.list(plural)]
    return [item["metadata"]["name"] for item in objects if "'helm'" in str(item) or "meta.helm.sh" in str(item)]


@with_both_helms
def test_a_release_is_taken_over_as_it_stands_and_is_then_wholly_ours(k8s, helm, proxy):
    chart = install(helm, templates())
    helm.run("upgrade", "app", "./app", "--reuse-values", "--no-hooks")
    before = essence(k8s)
    assert "chart.take_over" in k8s.fail(chart={**chart, "take_over": False}, **OPTIONS)["msg"]
    assert "chart.take_over" in k8s.fail(chart=chart, state="absent", **OPTIONS)["msg"]
    predicted = k8s.check(chart=chart, **OPTIONS)
    assert not proxy.writes()

    taken = k8s.apply(chart=chart, **OPTIONS)
    assert actions(taken) == actions(predicted) == ["configured"] * 5 + ["deleted"] * 2
    assert essence(k8s) == before and not helms_traces(k8s) and "app" not in helm.run("list", "--short")
    rules = [{"target": {"kind": "Secret"}, "leave": ["data.password"]}]
    assert not k8s.apply(chart=chart, rules=rules, **OPTIONS)["changed"]

    k8s.edit("services", "web", {"spec": {"sessionAffinity": "ClientIP"}})
    fewer = {**templates(env=None), "config.yaml": m.config_map(data={"a": "1"})}
    helm.write("app", {name: text for name, text in fewer.items() if name not in ("service.yaml", "account.yaml")})
    assert k8s.apply(chart=chart, rules=rules, **OPTIONS)["summary"]["pruned"] == 2
    assert "env" not in k8s.get("deployments", "web")["spec"]["template"]["spec"]["containers"][0]
    assert k8s.get("configmaps", "config")["data"] == {"a": "1"}


@with_both_helms
def test_what_left_the_chart_before_the_take_over_goes_too(k8s, helm):
    kept = m.config_map("kept", annotations={"helm.sh/resource-policy": "keep"})
    chart = install(helm, {**templates(), "old.yaml": m.config_map("old"), "kept.yaml": kept, "pvc.yaml": m.claim()})
    secret = m.secret(stringData={"password": "fixed"})
    helm.write("app", {**templates(image="app:2", env=None), "secret.yaml": secret})
    assert "PersistentVolumeClaim to allow_delete" in k8s.fail(chart=chart, **OPTIONS)["msg"]
    assert "app" in helm.run("list", "--short")
    result = k8s.apply(chart={"ref": "app", "take_over": True}, allow_delete=["PersistentVolumeClaim"], **OPTIONS)
    assert by_name(result)["data"] == "pruned" and "does not set: given" in str(result["warnings"])
    assert k8s.names("configmaps") == ["config", "hook", "kept"] and list(k8s.get("secrets", "secret")["data"]) == [
        "password"
    ]
    assert "env" not in k8s.get("deployments", "web")["spec"]["template"]["spec"]["containers"][0]


def test_killed_after_any_write_a_rerun_finishes_it(k8s, helm, proxy):
    chart = install(helm, templates())
    before = essence(k8s)
    for kills in itertools.count():
        process = k8s.start(chart=chart, **OPTIONS)
        proxy.inject(
            "^(PATCH|DELETE)(?!.*(dryRun|applyset|storage))",
            lambda relay, process=process: (relay.commit(), process.kill()),
        )
        process.communicate()
        k8s.expire_lock()
        assert essence(k8s) == before and kills < 30
        if "app" not in helm.run("list", "--short"):
            break
    assert kills > 10 and not helms_traces(k8s) and not k8s.get("configmaps", "hook")
    k8s.apply(chart=chart, state="absent", **OPTIONS)
    assert not k8s.names("secrets") and not k8s.names("deployments")


@pytest.mark.parametrize("take_over", [False, True])
def test_another_releases_object_is_refused_before_any_write(k8s, helm, proxy, take_over):
    chart = install(helm, templates())
    message = k8s.fail(chart={**chart, "release": "other", "take_over": take_over})["msg"]
    assert "belongs to the Helm release 'app'" in message and not proxy.writes()


@with_both_helms
def test_helm_can_take_a_release_back(k8s, helm):
    chart = helm.write("app", {"web.yaml": m.deployment()})
    k8s.apply(chart=chart, **OPTIONS)
    before = k8s.get("deployments", "web")
    client_side = ["--server-side=false"] if helm.major == 4 else []
    helm.run("install", "app", "./app", "--take-ownership", "--no-hooks", *client_side)
    assert k8s.get("deployments", "web")["spec"] == before["spec"]
    helm.write("app", {"web.yaml": m.deployment(image="app:2")})
    helm.run("upgrade", "app", "./app")
    assert "app:2" in str(k8s.get("deployments", "web")["spec"])
    assert "Helm has a release" in k8s.fail(chart=chart, **OPTIONS)["msg"]


def test_a_release_that_was_uninstalled_with_its_history_is_installed_anew(k8s, helm):
    chart = install(helm, templates())
    helm.run("uninstall", "app", "--keep-history", "--wait")
    assert actions(k8s.apply(chart=chart)) == ["created"] * 5 + ["deleted"]
