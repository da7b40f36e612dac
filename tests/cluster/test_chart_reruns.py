"""The same chart and values give the same result, and other inputs give what helm upgrade gives."""

import base64

import pytest
import yaml

from harness import manifests as m
from harness.charts import KEPT_PASSWORD, hook, with_both_helms
from harness.sandbox import actions, by_name, reasons
from harness.servers import after

SET = {"apply_set": "app", "prune": True}
RANDOM_PASSWORD = m.secret(stringData={"password": "{{ randAlphaNum 20 }}", "user": "shop"})
# One random authority goes into a hook's Secret, and into what trusts it.
PAIR = "{{ $ca := randAlpha 24 }}\n" + yaml.safe_dump_all(
    [
        hook(m.secret("server", stringData={"ca": "{{ $ca }}"}), "pre-install,pre-upgrade"),
        m.config_map("client", {"ca": "{{ $ca }}", "level": "{{ .Values.level }}"}),
    ]
)


def only_at_install(manifest):
    return "{{ if .Release.IsInstall }}\n" + yaml.safe_dump(manifest) + "{{ end }}"


def halves(k8s):
    server = base64.b64decode(k8s.get("secrets", "server")["data"]["ca"]).decode()
    return {server, k8s.get("configmaps", "client")["data"]["ca"]}


@with_both_helms
def test_a_rerun_needs_no_helm_and_writes_nothing(k8s, helm, proxy):
    web = m.deployment()
    web["spec"]["template"]["metadata"]["annotations"] = {
        "digest": '{{ include "app/templates/kept.yaml" . | sha256sum }}',
        "at": "{{ now | unixEpoch }} {{ .Release.Revision }}",
    }
    templates = {"kept.yaml": KEPT_PASSWORD, "s.yaml": RANDOM_PASSWORD, "once.yaml": only_at_install(m.secret("once"))}
    chart = helm.write("app", {**templates, "web.yaml": web, "pair.yaml": PAIR})
    assert not k8s.apply(chart=chart, **SET)["warnings"]
    proxy.requests.clear()
    for run in (k8s.check, k8s.apply):
        again = run(chart=chart, env={"PATH": "/nowhere"}, **SET)
        assert actions(again) == ["unchanged"] * 5 and not again["changed"] and not again["warnings"]
    assert not proxy.writes()


def test_a_repair_brings_back_the_stored_password_and_runs_no_hook(k8s, helm):
    chart = helm.write("app", {"s.yaml": RANDOM_PASSWORD, "pair.yaml": PAIR})
    k8s.apply(chart=chart)
    before = k8s.get("secrets", "secret")["data"], halves(k8s)
    k8s.delete("secrets", "secret")
    k8s.edit("configmaps", "client", {"data": {"ca": "edited"}})
    assert actions(k8s.apply(chart=chart)) == ["created", "configured"]
    assert (k8s.get("secrets", "secret")["data"], halves(k8s)) == before and helm.statuses() == ["deployed"]


@with_both_helms
def test_a_repair_keeps_what_an_upgrade_would_keep(k8s, helm):
    policy = "{apiVersion: v1, kind: ConfigMap, metadata: {name: policy}, data: {a: b{{ if .Release.IsInstall }}, fails: open{{ end }} } }"
    chart = helm.write("app", {"s.yaml": KEPT_PASSWORD, "c.yaml": policy})
    k8s.apply(chart=chart)
    k8s.edit("secrets", "app", {"stringData": {"password": "rotated"}})
    k8s.edit("configmaps", "policy", {"data": {"a": "edited", "fails": "closed"}})
    assert by_name(k8s.apply(chart=chart)) == {"app": "unchanged", "policy": "configured"}
    assert base64.b64decode(k8s.get("secrets", "app")["data"]["password"]) == b"rotated"
    assert k8s.get("configmaps", "policy")["data"] == {"a": "b", "fails": "closed"}
    assert not k8s.apply(chart=chart)["changed"]


@with_both_helms
def test_the_cluster_starts_an_upgrade_only_by_a_field_that_is_not_random(k8s, helm):
    seen = m.config_map(
        data={"a": '{{ dig "data" "a" "none" (lookup "v1" "ConfigMap" .Release.Namespace "outside") }}'}
    )
    chart = helm.write("app", {"s.yaml": RANDOM_PASSWORD, "c.yaml": seen})
    k8s.apply(chart=chart)
    k8s.create("configmaps", m.config_map("outside", {"other": "1"}))
    assert not k8s.apply(chart=chart)["changed"]
    k8s.edit("configmaps", "outside", {"data": {"a": "found"}})
    assert k8s.apply(chart=chart)["chart"]["revision"] == 2 and k8s.get("configmaps", "config")["data"] == {
        "a": "found"
    }


def test_a_chart_finds_its_own_marks(k8s, helm):
    found = '(lookup "v1" "ConfigMap" .Release.Namespace "config")'
    is_ours = (
        f'or (not {found}) (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" {found}) .Release.Name)'
    )
    chart = helm.write("app", {"c.yaml": f"{{{{ if {is_ours} }}}}\n{yaml.safe_dump(m.config_map())}{{{{ end }}}}"})
    k8s.apply(chart=chart, **SET)
    assert actions(k8s.apply(chart={**chart, "values": {"unused": 1}}, **SET)) == ["unchanged"]


@pytest.mark.parametrize("leave", [[], ["data.ca"]])
def test_an_upgrade_makes_both_halves_of_a_pair_anew_or_neither(k8s, helm, leave):
    chart = helm.write("app", {"pair.yaml": PAIR})
    k8s.apply(chart=chart)
    before = halves(k8s)
    rules = [{"target": {"kind": "ConfigMap", "name": "client"}, "leave": leave}]
    result = k8s.apply(chart={**chart, "values": {"level": "debug"}}, rules=rules)
    assert len(halves(k8s)) == 1 and (halves(k8s) == before) == bool(leave)
    assert ("new random value for data.ca" in reasons(result)) != bool(leave)


def test_a_take_over_that_would_change_a_random_value_is_refused(k8s, helm, proxy):
    chart = {**helm.write("app", {"pair.yaml": PAIR}), "take_over": True}
    helm.run("install", "app", "./app")
    assert "random value of data.ca" in k8s.fail(chart={**chart, "values": {"level": "debug"}})["msg"]
    assert not proxy.writes()


def test_a_new_patch_is_a_revision_that_keeps_the_random_values(k8s, helm):
    chart = helm.write("app", {"s.yaml": RANDOM_PASSWORD, "web.yaml": m.deployment()})
    k8s.apply(chart=chart)
    mirrored = {"chart": chart, "registry_mirrors": {"*": "r.test"}}
    assert actions(k8s.apply(**mirrored)) == ["unchanged", "configured"] and not k8s.apply(**mirrored)["changed"]
    assert "r.test/library/app:1" in helm.run("get", "manifest", "app")
    assert actions(k8s.apply(chart=chart)) == ["unchanged", "configured"] and len(helm.statuses()) == 3


@pytest.mark.parametrize("options", [{}, SET])
def test_a_run_that_another_overtakes_begins_again_and_keeps_its_password(k8s, helm, proxy, options):
    chart = helm.write("db", {"secret.yaml": RANDOM_PASSWORD})
    proxy.inject("(PATCH .*/secrets/app|POST .*/secrets)", after(lambda: k8s.apply(chart=chart, **options)))
    assert not k8s.apply(chart=chart, **options)["changed"]
    assert proxy.count("PATCH .*/secrets/secret\\?(?!.*dryRun)") == 1 and helm.statuses("db") == ["deployed"]


@pytest.mark.parametrize("options", [{}, SET])
def test_a_repair_does_not_repeat_what_only_an_install_makes(k8s, helm, options):
    absent = (
        '{{ if not (lookup "v1" "Secret" .Release.Namespace "secret") }}\n'
        + yaml.safe_dump(RANDOM_PASSWORD)
        + "{{ end }}"
    )
    chart = helm.write("app", {"seed.yaml": only_at_install(m.config_map("seed")), "s.yaml": absent, "pair.yaml": PAIR})
    k8s.apply(chart=chart, **options)
    k8s.delete("configmaps", "seed")
    for _ in range(2):
        again = k8s.apply(chart=chart, **options)
        assert not again["changed"] and by_name(again)["seed"] == "skipped"
    k8s.delete("secrets", "secret")
    assert by_name(k8s.apply(chart=chart, **options)) == {"secret": "created", "client": "unchanged", "seed": "skipped"}
    assert helm.statuses() == ["deployed"]


def test_an_edited_file_counts_although_its_field_is_random(k8s, helm):
    templates = {"c.yaml": m.config_map(data={"a": '{{ tpl (.Files.Get "app.conf") . }}'})}
    for level, readme, changed in [("info", "a", True), ("info", "b", False), ("debug", "b", True)]:
        chart = helm.write("app", templates, **{"app.conf": f"{level} {{{{ randAlpha 9 }}}}", "README.md": readme})
        assert k8s.apply(chart=chart)["changed"] == changed
        assert k8s.get("configmaps", "config")["data"]["a"].startswith(level)


def test_a_helm_that_dies_starts_no_upgrade(k8s, helm):
    chart = helm.write("app", {"s.yaml": RANDOM_PASSWORD})
    k8s.apply(chart=chart)
    helm.write("app", {"s.yaml": RANDOM_PASSWORD}, **{"README.md": "This makes the task render again."})
    script = f'#!/bin/sh\n[ "$1" = install ] && kill -9 $$\nexec {helm.program} "$@"'
    (k8s.folder / k8s.write(script, "bin/helm")).chmod(0o755)
    assert "helm failed" in k8s.fail(chart=chart, env={"PATH": str(k8s.folder / "bin")})["msg"]
    assert helm.statuses() == ["deployed"]


def test_a_failed_install_neither_makes_an_object_ours_nor_drops_a_changed_hook(k8s, helm):
    k8s.create("configmaps", m.config_map("theirs"))
    hooks = {
        "h.yaml": hook(m.config_map("url", {"a": "{{ .Values.url }}"}), "pre-install"),
        "i.yaml": hook(m.secret("once"), "pre-install"),
    }
    chart = helm.write("app", {"c.yaml": m.config_map("theirs"), **hooks})
    for url in ("wrong", "wrong", "right"):
        failed = k8s.fail(chart={**chart, "values": {"url": url}}, continue_on_error=True)
        assert "belongs to the field manager 'someone'" in failed["msg"]
    assert k8s.get("configmaps", "url")["data"] == {"a": "right"} and "once" not in by_name(failed)


def test_a_removal_does_not_show_the_stored_notes(k8s, helm):
    chart = helm.write("app", {"c.yaml": m.config_map(), "NOTES.txt": "{{ .Values.token }}"})
    assert k8s.apply(chart={**chart, "values": {"token": "abc"}})["chart"]["notes"] == "abc"
    assert k8s.apply(chart=chart, state="absent")["chart"]["notes"] == ""
