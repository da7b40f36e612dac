"""Helm's hooks. A ConfigMap serves as one where only the order counts; tests/pods runs Jobs."""

import re

from harness import manifests as m
from harness.charts import hook
from harness.sandbox import actions, reasons
from harness.servers import status

EVENTS = ["pre-install", "post-install", "pre-upgrade", "post-upgrade", "pre-delete", "post-delete", "test"]
APP = m.config_map("app", {"a": "{{ .Values.a }}"})


def steps(result):
    return [(resource["name"], resource.get("hook")) for resource in result["resources"]]


def writes(proxy):
    lines = [re.fullmatch(r"(\w+) .*/configmaps/([\w-]+).*", line) for line in proxy.writes()]
    proxy.requests.clear()
    return [f"{'-' if line[1] == 'DELETE' else '+'}{line[2]}" for line in lines if line]


def each_event():
    return {"app.yaml": APP, **{f"{event}.yaml": hook(m.config_map(event), event) for event in EVENTS}}


def test_hooks_run_at_their_moment_and_only_with_a_change(k8s, helm, proxy):
    chart = helm.write("app", each_event())
    options = {"apply_set": "app", "prune": True}
    expected = [("pre-install", "pre-install"), ("app", None), ("post-install", "post-install")]
    assert steps(k8s.check(chart=chart, **options)) == expected and not proxy.writes()
    assert steps(k8s.apply(chart=chart, **options)) == expected
    assert writes(proxy) == ["+pre-install", "+app", "+post-install"]
    again = k8s.apply(chart=chart, **options)
    assert steps(again) == [("app", None)] and not again["changed"] and not proxy.writes()

    k8s.apply(chart={**chart, "values": {"a": 2}}, **options)
    assert writes(proxy) == ["+pre-upgrade", "+app", "+post-upgrade"]
    assert actions(k8s.apply(chart=chart, **options)) == ["replaced", "configured", "replaced"]
    assert writes(proxy) == ["-pre-upgrade", "+pre-upgrade", "+app", "-post-upgrade", "+post-upgrade"]
    k8s.apply(chart=chart, state="absent", **options)
    assert writes(proxy) == ["+pre-delete", "-app", "+post-delete"] and not k8s.names("secrets")
    assert not k8s.apply(chart=chart, state="absent", **options)["changed"]


def test_they_go_by_weight_and_are_deleted_once_all_have_run(k8s, helm, proxy):
    hooks = [("c", -1, "hook-succeeded"), ("b", 10, "hook-failed"), ("a", 9, "hook-succeeded")]
    templates = {f"{name}.yaml": hook(m.config_map(name), "pre-install", *rest) for name, *rest in hooks}
    result = k8s.apply(chart=helm.write("app", {"app.yaml": APP, **templates}), concurrency=8)
    assert writes(proxy) == ["+c", "+a", "+b", "-a", "-c", "+app"] and "(hook-succeeded)" in reasons(result)


def test_a_failed_hook_stops_the_task_and_a_rerun_pays_what_is_owed(k8s, helm, proxy):
    chart = helm.write("app", each_event())
    for event in ("pre-install", "post-install"):
        proxy.inject(f"PATCH .*/{event}\\?(?!.*dryRun)", status(400, "BadRequest"), times=-1)
    failed = k8s.fail(chart=chart, continue_on_error=True)
    assert actions(failed) == ["failed", "skipped", "skipped"] and "The pre-install hook" in failed["msg"]
    proxy.faults.pop(0)
    assert actions(k8s.fail(chart=chart)) == ["created", "created", "failed"]
    proxy.faults.clear()
    assert steps(k8s.apply(chart=chart)) == [("app", None), ("post-install", "post-install")]
    assert not k8s.apply(chart=chart)["changed"]


def test_a_rolled_back_install_is_an_install_again(k8s, helm):
    chart = helm.write("app", {**each_event(), "bad.yaml": m.service(spec={"type": "Wrong"})})
    assert actions(k8s.fail(chart=chart, rollback=True)) == ["created", "rolled_back", "failed", "skipped"]
    assert not k8s.names("secrets")
    assert actions(k8s.apply(chart=helm.write("app", each_event()))) == ["replaced", "created", "created"]


def test_a_hook_never_replaces_somebody_elses_object(k8s, helm):
    k8s.create("configmaps", m.config_map("pre-install", {"theirs": "1"}))
    assert "not made as a hook" in k8s.fail(chart=helm.write("app", each_event()))["msg"]
    assert k8s.get("configmaps", "pre-install")["data"] == {"theirs": "1"}


def test_the_output_of_helm_template_has_its_hooks_too(k8s, helm, proxy):
    helm.write("app", each_event())

    def apply(value, **options):
        k8s.write(helm.run("template", "./app", f"--set=a={value}"))
        return k8s.apply(src="app.yaml", **options)

    apply("one")
    assert writes(proxy) == ["+pre-install", "+app", "+post-install"] and not apply("one")["changed"]
    apply("two")
    assert writes(proxy) == ["+pre-upgrade", "+app", "+post-upgrade"]
    apply("two", state="absent")
    first, *deletions, last = writes(proxy)
    assert (first, last) == ("+pre-delete", "+post-delete") and "-app" in deletions


def test_a_member_that_becomes_a_hook_is_not_pruned(k8s):
    options = {"apply_set": "app", "prune": True}
    seed = hook(m.secret("seed"), "pre-install")
    assert actions(k8s.apply([seed], **options)) == ["created"]
    k8s.apply([seed, m.config_map()], **options)
    assert k8s.get("secrets", "seed") and not k8s.apply([seed, m.config_map()], **options)["changed"]


def test_a_hook_that_alone_has_changed_runs(k8s, helm):
    chart = helm.write("app", {"c.yaml": m.config_map(), "h.yaml": hook(APP, "pre-install,pre-upgrade")})
    for value in ("old", "new"):
        own = [m.secret(), hook(m.config_map("own", {"a": value}), "pre-install,pre-upgrade")]
        for changes in (True, False):
            assert k8s.apply(chart={**chart, "values": {"a": value}})["changed"] == changes
            assert k8s.apply(own)["changed"] == changes
        assert k8s.get("configmaps", "app")["data"] == k8s.get("configmaps", "own")["data"] == {"a": value}


def test_hooks_of_one_name_go_by_helms_order_of_kinds(k8s, helm):
    kinds = [m.job("init"), m.resource("v1", "ServiceAccount", "init"), m.secret("init")]
    chart = helm.write("app", {f"{number}.yaml": hook(kind, "pre-install") for number, kind in enumerate(kinds)})
    assert [resource["kind"] for resource in k8s.check(chart=chart)["resources"]] == ["ServiceAccount", "Secret", "Job"]


def test_one_object_may_be_a_template_and_two_hooks(k8s, helm):
    account = m.resource("v1", "ServiceAccount", "web")
    hooks = {f"h{weight}.yaml": hook(account, "pre-install,pre-upgrade", weight) for weight in (1, 2)}
    chart = helm.write("app", {"a.yaml": account, **hooks})
    for number in (1, 2, 3):
        result = k8s.apply(chart={**chart, "values": {"a": number}})
        assert len(result["resources"]) == 3 and not result["warnings"]
        assert not k8s.apply(chart={**chart, "values": {"a": number}})["changed"]
    k8s.apply(chart=chart, state="absent")
    assert not k8s.get("serviceaccounts", "web")


def test_a_list_is_a_hook_as_a_whole_and_hooks_can_be_switched_off(k8s, helm):
    lists = {
        f"{event}.yaml": hook(m.resource("v1", "List", event, items=[m.config_map(event)]), event)
        for event in ("test", "pre-install")
    }
    chart = helm.write("app", {"app.yaml": APP, **lists})
    assert steps(k8s.check(chart=chart)) == [("pre-install", "pre-install"), ("app", None)]
    assert (
        steps(k8s.apply(chart={**chart, "hooks": False})) == [("app", None)] and not k8s.apply(chart=chart)["changed"]
    )


def test_a_set_that_is_removed_by_its_name_runs_the_delete_hooks(k8s, helm, proxy):
    chart = helm.write("app", each_event())
    k8s.apply(chart=chart, apply_set="app")
    proxy.requests.clear()
    k8s.apply(state="absent", apply_set="app")
    assert writes(proxy) == ["+pre-delete", "-app", "+post-delete"] and not k8s.names("secrets")
    assert steps(k8s.apply(chart=chart, apply_set="app"))[0] == ("pre-install", "pre-install")
