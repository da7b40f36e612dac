"""Our releases under the real helm, and Helm's releases under us."""

import itertools
import json

import pytest
import yaml

from harness import manifests as m
from harness.charts import Helm, hook, with_both_helms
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


def container(k8s):
    return k8s.get("deployments", "web")["spec"]["template"]["spec"]["containers"][0]


def managers(k8s):
    objects = [k8s.get("deployments", "web"), k8s.get("secrets", "secret"), k8s.get("services", "web")]
    return {entry["manager"] for item in objects for entry in item["metadata"]["managedFields"]}


@with_both_helms
def test_helm_lists_and_inspects_what_we_have_installed(k8s, helm):
    templates = {
        "c.yaml": m.config_map(data={"revision": "{{ .Release.Revision }}", "a": "{{ .Values.a }}"}),
        "test.yaml": hook(m.config_map("test"), "test"),
        "NOTES.txt": "Welcome.",
    }
    for number in (1, 2, 3):
        chart = {**helm.write("app", templates, version=f"{number}.0.0"), "values": {"a": number}}
        k8s.apply(chart=chart, note=f"ticket {number}", history_limit=2)
    (listed,) = json.loads(helm.run("list", "-ojson"))
    assert (listed["chart"], listed["revision"], listed["status"]) == ("app-3.0.0", "3", "deployed")
    history = [(entry["status"], entry["description"]) for entry in json.loads(helm.run("history", "app", "-ojson"))]
    assert history == [("superseded", "ticket 2"), ("deployed", "ticket 3")]
    assert json.loads(helm.run("get", "values", "app", "-ojson")) == {"a": 3} and "Welcome." in helm.run(
        "status", "app"
    )
    assert yaml.safe_load(helm.run("get", "manifest", "app"))["data"] == {"revision": "3", "a": "3"}
    helm.run("test", "app")
    assert k8s.get("configmaps", "test") and not k8s.apply(chart=chart, env={"PATH": "/nowhere"})["changed"]
    helm.run("uninstall", "app")
    assert not k8s.names("secrets") and not k8s.get("configmaps", "config")


@pytest.mark.parametrize("options", [{"prune": True}, OPTIONS])
@pytest.mark.parametrize("order", ["4o3o4", "o43o3", "3o44o"])
def test_we_and_both_helms_take_turns_without_a_conflict_or_a_leftover(k8s, order, options):
    """Each turn has a variable, a key and an object of its own, which the next must remove."""
    three, four = Helm(k8s, 3), Helm(k8s, 4)
    env = [{"name": "TURN_{{ .Values.turn }}", "value": "1"}]
    templates = {
        "web.yaml": m.deployment(image="app:{{ .Values.turn }}", env=env),
        "c.yaml": m.config_map(data={"key{{ .Values.turn }}": "1"}),
        "own.yaml": m.config_map("own{{ .Values.turn }}"),
    }
    chart = {**four.write("app", templates), "take_over": True}

    def assert_is_at(turn):
        assert (container(k8s)["image"], container(k8s)["env"]) == (
            f"app:{turn}",
            [{"name": f"TURN_{turn}", "value": "1"}],
        )
        assert k8s.get("configmaps", "config")["data"] == {f"key{turn}": "1"}
        assert k8s.names("configmaps") == ["config", f"own{turn}"]

    for turn, tool in enumerate(order, 1):
        if tool == "o":
            warnings = k8s.apply(chart={**chart, "values": {"turn": turn}}, **options)["warnings"]
            assert ["has run helm" in warning for warning in warnings] == [True] * ("o" in order[: turn - 1]), warnings
        else:
            {"3": three, "4": four}[tool].run("upgrade", "--install", "app", "./app", f"--set=turn={turn}")
        assert_is_at(turn)
    for helm, turn in [(four, 1), (three, 2), (four, 4)]:
        helm.run("rollback", "app", str(turn))
        assert_is_at(turn)
        k8s.apply(chart={**chart, "values": {"turn": 9}}, **options)
        assert_is_at(9)
    assert four.statuses() == ["superseded"] * 10 + ["deployed"]
    four.run("upgrade", "app", "./app", "--set=turn=10")
    k8s.apply(chart=chart, state="absent", **options)
    assert not k8s.names("secrets") + k8s.names("configmaps") + k8s.names("deployments")


@with_both_helms
def test_a_release_is_taken_over_as_it_stands_and_is_then_wholly_ours(k8s, helm, proxy):
    chart = install(helm, templates())
    helm.run("upgrade", "app", "./app", "--reuse-values", "--no-hooks")
    before = essence(k8s)
    assert "chart.take_over" in k8s.fail(chart={**chart, "take_over": False}, **OPTIONS)["msg"]
    assert "chart.take_over" in k8s.fail(chart={**chart, "take_over": False}, state="absent", **OPTIONS)["msg"]
    assert "values that this task lacks: given" in k8s.fail(chart={**chart, "values_files": []})["msg"]
    predicted = k8s.check(chart=chart, **OPTIONS)
    assert not proxy.writes()

    taken = k8s.apply(chart=chart, **OPTIONS)
    assert actions(taken) == actions(predicted) == ["configured"] * 5
    assert essence(k8s) == before and "helm" not in managers(k8s) and helm.statuses() == ["superseded", "deployed"]
    assert not k8s.apply(chart={**chart, "take_over": False}, **OPTIONS)["changed"]

    k8s.edit("services", "web", {"spec": {"sessionAffinity": "ClientIP"}})
    fewer = {**templates(env=None), "config.yaml": m.config_map(data={"a": "1"})}
    helm.write("app", {name: text for name, text in fewer.items() if name not in ("service.yaml", "account.yaml")})
    assert k8s.apply(chart=chart, **OPTIONS)["summary"]["pruned"] == 2
    assert "env" not in container(k8s) and k8s.get("configmaps", "config")["data"] == {"a": "1"}


@with_both_helms
def test_what_left_the_chart_before_the_take_over_goes_too(k8s, helm):
    kept = m.config_map("kept", annotations={"helm.sh/resource-policy": "keep"})
    chart = install(helm, {**templates(), "old.yaml": m.config_map("old"), "kept.yaml": kept, "pvc.yaml": m.claim()})
    secret = m.secret(stringData={"password": "fixed"})
    helm.write("app", {**templates(image="app:2", env=None), "secret.yaml": secret})
    assert "PersistentVolumeClaim to allow_delete" in k8s.fail(chart=chart, **OPTIONS)["msg"]
    assert helm.statuses() == ["deployed", "failed"]
    assert by_name(k8s.apply(chart=chart, allow_delete=["PersistentVolumeClaim"], **OPTIONS))["data"] == "pruned"
    assert k8s.names("configmaps") == ["config", "hook", "kept"] and "env" not in container(k8s)
    assert list(k8s.get("secrets", "secret")["data"]) == ["password"] and helm.statuses() == ["superseded", "deployed"]


@pytest.mark.parametrize("is_taken_over", [False, True])
def test_killed_after_any_write_a_rerun_finishes_it(k8s, helm, proxy, is_taken_over):
    chart = install(helm, templates()) if is_taken_over else helm.write("app", templates())
    passwords = set()
    for kills in itertools.count():
        process = k8s.start(chart=chart)
        proxy.inject("^(PATCH|POST|DELETE)(?!.*dryRun)", lambda relay: relay.forward(), times=kills // 8)
        proxy.inject(
            "^(PATCH|POST|DELETE)(?!.*dryRun)", lambda relay, process=process: (relay.commit(), process.kill())
        )
        process.communicate()
        proxy.faults.clear()
        passwords |= {secret["data"]["password"] for secret in [k8s.get("secrets", "secret")] if secret}
        assert len(passwords) <= 1 and kills < 60
        if process.returncode == 0:
            break
    assert kills > 5 and "helm" not in managers(k8s) and helm.statuses() == ["deployed"]
    assert not k8s.get("configmaps", "hook")


@pytest.mark.parametrize("options", [{}, OPTIONS])
def test_an_object_of_somebody_else_or_of_another_release_is_refused(k8s, helm, proxy, options):
    k8s.create("secrets", m.secret(stringData={"password": MARKER}))
    chart = helm.write("app", {"s.yaml": m.secret(namespace=k8s.name, stringData={"password": "default"})})
    assert "belongs to the field manager 'someone'" in k8s.fail(chart=chart, **options)["msg"] and not proxy.writes()
    k8s.apply(chart={**chart, "take_over": True}, **options)

    proxy.requests.clear()
    elsewhere = {"namespace": k8s.other, "create_namespace": True, **options}
    assert f"the release 'app' in {k8s.name}" in k8s.fail(chart=chart, **elsewhere)["msg"] and not proxy.writes()
    k8s.apply(chart={**chart, "take_over": True}, **elsewhere)
    assert f"the release 'app' in {k8s.other}" in k8s.fail(chart=chart, **options)["msg"]
    k8s.apply(chart=chart, state="absent", **options)
    assert k8s.names("secrets") == ["secret"]


def test_a_release_whose_records_are_elsewhere_is_not_installed_over(k8s, helm, proxy):
    chart = install(helm, templates())
    k8s.delete("secrets", "sh.helm.release.v1.app.v1")
    assert "has no records in" in k8s.fail(chart=chart)["msg"] and not proxy.writes()


def test_a_release_that_was_uninstalled_with_its_history_is_installed_anew(k8s, helm):
    chart = install(helm, templates())
    helm.run("uninstall", "app", "--keep-history", "--wait")
    assert actions(k8s.apply(chart={**chart, "take_over": False})) == ["created"] * 5
    assert helm.statuses() == ["uninstalled", "deployed"]


@pytest.mark.parametrize("helm", [3], indirect=True)
def test_an_unknown_field_names_the_option_that_lets_a_take_over_pass(k8s, helm):
    chart = install(helm, templates(typo=1))
    assert "validate: {fail_on_error: false}" in k8s.fail(chart=chart)["msg"]
    tolerant = {"validate": {"fail_on_error": False}}
    assert "unknown field" in str(k8s.apply(chart=chart, **tolerant)["warnings"]) and "helm" not in managers(k8s)
    chart["take_over"] = False
    assert not k8s.apply(chart=chart, **tolerant)["changed"]
    helm.write("app", templates(typo=1, env=None))
    k8s.apply(chart=chart, **tolerant)
    assert "env" not in container(k8s)
