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
