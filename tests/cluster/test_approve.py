"""plan.digest, and the option approve."""

import pytest

from harness import manifests as m
from harness.charts import hook
from harness.control_plane import MARKER, ControlPlane
from harness.sandbox import actions
from harness.servers import after

OPTIONS = {"apply_set": "app", "prune": True, "recreate": True, "restart_on_config": True}


def digest(result):
    return result["plan"]["digest"]


def version(k8s, number, password=MARKER):
    web = m.deployment(image=f"app:{number}", envFrom=[{"secretRef": {"name": "secret"}}])
    secret = m.ruled(m.secret(stringData={"given": f"{password}{number}"}), generate="made")
    service = m.service(spec={"type": "NodePort"} if number > 1 else {})
    extras = [m.namespace(k8s.other), m.config_map(namespace=k8s.other)] if number > 1 else [m.config_map("old")]
    return [secret, web, service, m.job(image=f"app:{number}"), m.service(f"new{number}"), *extras]


def test_check_mode_and_the_real_run_agree_whatever_controllers_do(k8s):
    assert digest(k8s.check(version(k8s, 1), **OPTIONS)) == digest(k8s.apply(version(k8s, 1), **OPTIONS))
    planned = digest(k8s.check(version(k8s, 2), **OPTIONS))
    for plural, name in [("deployments", "web"), ("configmaps", "old"), ("jobs", "job")]:
        k8s.edit(plural, name, {"metadata": {"annotations": {"seen": "now"}}}, manager="operator")
    assert digest(k8s.check(version(k8s, 2), **OPTIONS)) == planned
    assert digest(k8s.check(version(k8s, 2, "another"), **OPTIONS)) != planned
    assert digest(k8s.check(version(k8s, 3), **OPTIONS)) != planned
    applied = k8s.apply(version(k8s, 2), approve=planned, **OPTIONS)
    assert digest(applied) == planned and applied["summary"]["pruned"] == 2
    assert not k8s.apply(version(k8s, 2), approve=planned, **OPTIONS)["changed"]


@pytest.mark.parametrize("approved", ["", "what was planned"])
def test_another_plan_writes_nothing_and_shows_its_diff(k8s, proxy, approved):
    k8s.apply([m.config_map()])
    documents = [m.config_map("new"), m.config_map(data={"a": "2"})]
    approved = approved and digest(k8s.check(documents))
    k8s.edit("configmaps", "config", {"data": {"a": "theirs"}})
    proxy.requests.clear()
    refused = k8s.fail(documents, approve=approved)
    assert actions(refused) == ["skipped"] * 2 and not refused["changed"] and not proxy.writes()
    assert digest(refused) in refused["msg"] and "theirs" in refused["diff"][1]["before"]
    assert "-  a: theirs" in k8s.run("apply", "app.yaml", f"--approve={approved}", status=1)


def test_the_digest_is_the_clusters_however_that_is_reached(k8s, proxy, tmp_path_factory):
    options = {"documents": [m.config_map()], "namespace": "default"}
    here = digest(k8s.check(**options))
    assert digest(k8s.check(env={"K8S_AUTH_HOST": ""}, **options)) == here
    with ControlPlane(tmp_path_factory.mktemp("other")) as other:
        elsewhere = {"K8S_AUTH_HOST": "", "KUBECONFIG": str(other.kubeconfig)}
        assert digest(k8s.check(env=elsewhere, **options)) != here


@pytest.mark.parametrize(
    ("request_line", "name", "patch", "expected"),
    [
        ("PATCH", "config", {"data": {"a": "theirs"}}, ["failed", "skipped"]),
        ("PATCH", "config", {"data": {"b": "theirs"}}, ["configured", "pruned"]),
        ("DELETE", "old", {"data": {"a": "theirs"}}, ["configured", "failed"]),
        ("DELETE", "old", {"metadata": {"annotations": {"seen": "theirs"}}}, ["configured", "pruned"]),
    ],
)
def test_what_somebody_changes_just_before_its_write_is_not_overwritten(
    k8s, proxy, request_line, name, patch, expected
):
    k8s.apply([m.config_map(), m.config_map("old")], **OPTIONS)
    documents = [m.config_map(data={"a": "2"})]
    planned = digest(k8s.check(documents, **OPTIONS))
    proxy.inject(f"{request_line} .*/{name}(?!.*dryRun)", after(lambda: k8s.edit("configmaps", name, patch)))
    result = k8s.apply(documents, approve=planned, fails="failed" in expected, **OPTIONS)
    assert actions(result) == expected
    assert "theirs" in str(k8s.get("configmaps", name)) or (name, expected[1]) == ("old", "pruned")


def test_a_return_to_a_default_and_a_new_order_are_in_the_digest(k8s):
    def web(names, image, **spec):
        manifest = m.deployment(spec=spec, image=image)
        manifest["spec"]["template"]["spec"]["initContainers"] = [{"name": name, "image": image} for name in names]
        return [manifest]

    k8s.apply(web("ab", "app:1", revisionHistoryLimit=3))
    plans = [web("ab", "app:2", revisionHistoryLimit=3), web("ba", "app:2", revisionHistoryLimit=3), web("ab", "app:2")]
    assert len({digest(k8s.check(plan)) for plan in plans}) == 3


def test_a_resource_that_moves_to_a_new_version_of_its_kind_can_be_approved(k8s):
    k8s.apply([m.crd(k8s.group), m.widget(k8s.group, spec={"size": 1})])
    documents = [m.crd(k8s.group, versions=("v1", "v2")), m.widget(k8s.group, version="v2", spec={"size": 2})]
    assert actions(k8s.apply(documents, approve=digest(k8s.check(documents)))) == ["configured"] * 2


@pytest.mark.parametrize("is_confined", [False, True])
def test_an_approval_covers_a_secret_value(k8s, is_confined):
    user = k8s.limit(["get", "create", "patch"]) if is_confined else {}
    k8s.apply([m.secret(stringData={"password": "old"})])
    reviewed = [m.secret(stringData={"password": MARKER})]
    planned = digest(k8s.check(reviewed, **user))
    k8s.fail([m.secret(stringData={"password": ""})], approve=planned, **user)
    assert k8s.get("secrets", "secret")["data"] == {"password": "b2xk"}
    assert actions(k8s.apply(reviewed, approve=planned, show_secrets=True, **user)) == ["configured"]


def test_an_approval_covers_hidden_fields_and_how_an_object_is_deleted(k8s):
    hidden = [digest(k8s.check([m.config_map(data={"a": value})], hidden_fields=["data"])) for value in "12"]
    k8s.apply([m.config_map()])
    policies = [{"propagationPolicy": policy} for policy in ("Orphan", "Background")]
    removals = [digest(k8s.check([m.config_map()], state="absent", delete_options=it)) for it in policies]
    assert len({*hidden, *removals}) == 4


def test_a_charts_inputs_are_approved_and_its_random_values_are_not(k8s, helm):
    web = m.deployment()
    checksum = '{{ include "app/templates/login.yaml" . | sha256sum }}'
    web["spec"]["template"]["metadata"]["annotations"] = {"digest": checksum, "at": "{{ now | unixEpoch }} s"}
    templates = {
        "login.yaml": m.secret(stringData={"url": "{{ .Values.user }}:{{ randAlphaNum 12 }}"}),
        "web.yaml": web,
        "hook.yaml": hook(m.config_map("hook-{{ randAlpha 9 | lower }}"), "post-install,post-upgrade"),
    }
    chart = helm.write("app", templates)
    for user in ("one", "two"):
        planned = digest(k8s.check(chart={**chart, "values": {"user": user}}))
        assert not k8s.fail(chart={**chart, "values": {"user": "other"}}, approve=planned)["changed"]
        assert k8s.apply(chart={**chart, "values": {"user": user}}, approve=planned)["changed"]
