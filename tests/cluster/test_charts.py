"""The option chart: what is rendered, and how it is applied and removed."""

import json
import subprocess

import pytest
import yaml

from harness import charts, tools
from harness import manifests as m
from harness.charts import with_both_helms
from harness.control_plane import MARKER
from harness.playbooks import write_files
from harness.sandbox import actions, assert_no_leak, by_name
from harness.servers import Server, status

RANDOM_PASSWORD = m.secret(stringData={"password": "{{ randAlphaNum 20 }}", "user": "shop"})


def content(k8s):
    """What the shop chart has made, without what the server or the installer adds."""
    found = {}
    for plural in ("configmaps", "deployments", "services", "widgets"):
        for item in k8s.list(plural):
            fields = item.get("spec") or item["data"]
            found[plural, item["metadata"]["name"]] = {k: v for k, v in fields.items() if "clusterIP" not in k}
    return found


@with_both_helms
def test_every_source_makes_what_helm_install_makes(k8s, helm):
    write_files(k8s.folder, {**charts.shop(k8s.group), "v.yaml.j2": "greeting: {{ 'hi' | upper }}\nsize: 2"})
    given = {"values_files": ["v.yaml.j2"], "values": {"size": 10**7, "db": {"engine": "big"}}}
    first = k8s.apply(chart={"ref": "shop", **given})
    assert [r["kind"] for r in first["resources"]][:3] == ["CustomResourceDefinition", "ConfigMap", "ConfigMap"]
    assert set(actions(first)) == {"created"} and not first["warnings"] and not k8s.get("pods", "test")
    assert first["resources"][1]["source"] == {"file": "shop/charts/db/templates/db.yaml", "document": 1}
    ours = content(k8s)
    assert ours["configmaps", "facts"]["widgets"] == "true"

    helm.run("package", "shop")
    with Server(charts.Publisher) as server:
        server.archive = (k8s.folder / "shop-1.0.0.tgz").read_bytes()
        registry = server.url.replace("http", "oci")
        for source in [
            {"ref": "shop-1.0.0.tgz"},
            {"ref": "shop", "repo_url": server.url},
            {"ref": f"{registry}/charts/shop", "version": "1.0.0"},
        ]:
            assert not k8s.apply(chart={**source, **given})["changed"], source

    removed = k8s.apply(chart={"ref": "shop"}, state="absent", wait=True)
    assert actions(removed) == ["deleted"] * 5 + ["skipped"] and not k8s.names("secrets")
    # The CRD stays: on a busy machine, helm may render before discovery lists one that it has just made.
    write_files(k8s.folder, {"v.yaml": yaml.safe_dump({"greeting": "HI", **given["values"]})})
    helm.run("install", "shop", "./shop", "--values=v.yaml")
    assert content(k8s) == ours


@with_both_helms
def test_a_password_that_is_looked_up_stays_and_may_have_the_name_of_the_set(k8s, helm):
    phase = m.config_map(data={"upgrade": "{{ .Release.IsUpgrade }}"})
    options = {"chart": helm.write("db", {"s.yaml": charts.KEPT_PASSWORD, "c.yaml": phase}), "apply_set": "db"}
    assert not k8s.apply(**options)["warnings"] and k8s.get("configmaps", "config")["data"]["upgrade"] == "false"
    assert by_name(k8s.apply(**options)) == {"db": "unchanged", "config": "configured"}
    assert not k8s.apply(**options)["changed"] and not k8s.check(**options)["changed"]
    names = [name for name in k8s.names("secrets") if ".revision." not in name]
    assert names == ["db", "k8s-template.chart.db", "k8s-template.set.db"]
    k8s.apply(**options, state="absent")
    assert not k8s.names("secrets")


def test_a_set_that_shares_its_name_with_a_secret_is_removed_by_name_alone(k8s, helm):
    k8s.apply(chart=helm.write("db", {"s.yaml": m.secret("db"), "c.yaml": m.config_map()}), apply_set="db")
    assert by_name(k8s.apply(state="absent", apply_set="db")) == {"db": "pruned", "config": "pruned"}
    assert k8s.names("secrets") == ["k8s-template.chart.db"]


@pytest.mark.parametrize("helm", [3], indirect=True)
def test_helm_3_is_spared_asking_for_each_object(k8s, helm, proxy):
    chart = helm.write("app", {f"{number}.yaml": m.config_map(f"c{number}") for number in range(10)})
    assert actions(k8s.apply(chart=chart)) == ["created"] * 10
    assert proxy.count("^PATCH .*/configmaps/c") == 10 and not proxy.count("^GET .*/configmaps/c")


def test_a_random_value_is_warned_of_with_the_rule_that_cures_it(k8s, helm):
    chart = helm.write("db", {"s.yaml": RANDOM_PASSWORD})
    (warning,) = k8s.apply(chart=chart)["warnings"]
    assert "Secret" in warning and "stringData.password" in warning and k8s.apply(chart=chart)["changed"]
    cured = k8s.apply(chart=chart, rules=[yaml.safe_load(warning.partition("add to rules: ")[2])])
    assert not cured["changed"] and not cured["warnings"]


def test_prune_rollback_patches_images_and_extras_work_on_a_chart(k8s, helm):
    web = m.deployment(envFrom=[{"secretRef": {"name": "secret"}}])
    crds = {"crds/w.yaml": m.crd(k8s.group)}
    chart = helm.write("app", {"web.yaml": web, "old.yaml": m.config_map("old")}, **crds)
    options = {"chart": chart, "apply_set": "app", "prune": True, "registry_mirrors": {"*": "r.test"}}
    options["patches"] = [{"target": {"kind": "Deployment"}, "patch": m.deployment(spec={"replicas": 2})}]
    extras = [m.config_map("extra"), m.secret(stringData={"a": MARKER})]
    first = k8s.apply(extras, **options)
    assert list(by_name(first))[1:] == ["secret", "old", "web", "extra"] and first["images"] == ["r.test/library/app:1"]
    assert k8s.get("deployments", "web")["spec"]["replicas"] == 2

    changed = {"crds/w.yaml": m.crd(k8s.group, versions=("v1", "v2"))}
    broken = m.service(spec={"type": "Wrong"})
    helm.write("app", {"web.yaml": web, "new.yaml": m.config_map("new"), "bad.yaml": broken}, **changed)
    assert by_name(k8s.fail(extras, **options, rollback=True))["new"] == "rolled_back"

    helm.write("app", {"web.yaml": web}, **changed)
    (diff,) = k8s.check(extras, **options)["diff"]
    assert "name: old" in diff["before"]
    assert actions(k8s.apply(extras, **options)) == ["unchanged"] * 4 + ["pruned"]
    assert len(k8s.get("customresourcedefinitions", f"widgets.{k8s.group}")["spec"]["versions"]) == 1
    assert not k8s.apply(extras, **options)["changed"]


def test_the_namespace_may_come_with_the_task(k8s, helm):
    options = {"chart": helm.write("app", {"c.yaml": m.config_map()}), "namespace": k8s.other}
    assert "record of the release" in k8s.fail(**options)["msg"]
    for run in (k8s.check, k8s.apply):
        assert actions(run([m.namespace(k8s.other)], **options)) == ["created"] * 2


def test_removal_spares_what_is_kept_and_what_the_release_never_made(k8s, helm):
    templates = {
        "a.yaml": m.config_map("a"),
        "b.yaml": m.config_map("b", annotations={"helm.sh/resource-policy": "keep"}),
    }
    k8s.apply(chart=helm.write("app", templates))
    k8s.create("configmaps", m.config_map("c"))
    k8s.apply(chart=helm.write("app", {**templates, "c.yaml": m.config_map("c")}), state="absent")
    assert k8s.names("configmaps") == ["b", "c"]


@with_both_helms
def test_values_show_in_no_error_argument_or_file(k8s, helm):
    chart = helm.write("app", {"a.yaml": '{{ fail (printf "%s is weak" .Values.password) }}'})
    spy = f'#!/bin/sh\n(echo "$@"; env; grep -r "" "$TMPDIR") >>{k8s.folder}/seen\nexec {helm.program} "$@"'
    write_files(k8s.folder, {"bin/helm": spy, "tmp/.keep": "", "v.yaml": f"password: {MARKER}"})
    (k8s.folder / "bin/helm").chmod(0o700)
    env = {"PATH": f"{k8s.folder}/bin:{k8s.environment['PATH']}", "TMPDIR": str(k8s.folder / "tmp")}
    message = k8s.fail(chart={**chart, "values_files": ["v.yaml"]}, env=env)["msg"]
    assert "app/templates/a.yaml:1" in message and "*** is weak" in message
    seen = (k8s.folder / "seen").read_text()
    assert "template" in seen
    assert_no_leak(seen)


@with_both_helms
def test_a_chart_that_needs_its_crds_or_a_lookup_to_render_at_all(k8s, helm):
    k8s.create("secrets", m.secret("given", stringData={"a": MARKER}))
    template = (
        f'{{{{ if not (.Capabilities.APIVersions.Has "{k8s.group}/v1") }}}}{{{{ fail "no CRD" }}}}{{{{ end }}}}\n'
        '{{ $found := required "no Secret" (lookup "v1" "Secret" .Release.Namespace "given").data }}\n'
        "{{ if .Values.fails }}{{ fail ($found.a | b64dec) }}{{ end }}\n"
    )
    chart = helm.write("app", {"a.yaml": template, "w.yaml": m.widget(k8s.group)}, **{"crds/w.yaml": m.crd(k8s.group)})
    assert "***" in k8s.fail(chart={**chart, "values": {"fails": True}})["msg"]
    assert actions(k8s.apply(chart=chart)) == ["created"] * 2


@pytest.mark.parametrize(
    ("chart", "complaint"),
    [
        ({"ref": "lost"}, "set chart.repo_url"),
        ({"ref": "app", "release": "Big"}, "cannot name a release"),
        ({"ref": "app", "values_files": ["app/templates/list.yaml"]}, "values must be a mapping"),
        ({"ref": "app", "value": {}}, "Did you mean 'values'"),
    ],
)
def test_a_wrong_option_says_what_to_do(k8s, helm, chart, complaint):
    helm.write("app", {"list.yaml": "[1]"})
    assert complaint in k8s.fail(chart=chart)["msg"]


def test_a_missing_helm_says_how_to_install_it(k8s):
    assert "kubernetes-helm" in k8s.fail(chart={"ref": "app"}, env={"PATH": "/nowhere"})["msg"]


@with_both_helms
def test_the_command_line(k8s, helm):
    templates = {
        "web.yaml": m.deployment(args=["--sidecar=quay.io/a/b:1"]),
        "c.yaml": m.config_map(data={"on": "{{ .Capabilities.KubeVersion.Minor }} {{ .Release.Name }}"}),
        "hook.yaml": charts.hook(m.job(image="drain:1"), "post-rollback"),
    }
    helm.write("app", templates)

    def run(*arguments, code=0, **env):
        command, environment = [tools.BINARY, *arguments, "--chart=app", "--release=r", "-n", k8s.name], k8s.environment
        done = subprocess.run(command, cwd=k8s.folder, env={**environment, **env}, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done.stdout + done.stderr

    assert run("images", KUBECONFIG="/nowhere") == "app:1\nquay.io/a/b:1\n"
    offline = json.dumps({"ref": "app", "release": "r", "kube_version": "1.27.0"})
    assert "27 r" in run("render", f"--option=chart={offline}", KUBECONFIG="/nowhere")
    assert "args[0]: quay.io/a/b:1" in run("apply", "--allowed-registry=docker.io", code=1)
    assert not k8s.names("secrets") and "+kind: Deployment" in run("diff", code=1)
    assert "created" in run("apply") and not run("diff") and "deleted" in run("delete")


def test_append_hash_spares_what_a_chart_looks_up_and_its_hooks(k8s, helm):
    templates = {"s.yaml": charts.KEPT_PASSWORD, "h.yaml": charts.hook(m.config_map(), "pre-install")}
    options = {"chart": helm.write("db", templates), "append_hash": True}
    assert list(by_name(k8s.apply(**options))) == ["config", "db"] and not k8s.apply(**options)["changed"]


def test_one_release_does_not_take_anothers_object(k8s, helm):
    chart = helm.write("app", {"c.yaml": m.config_map()})
    k8s.apply(chart=chart)
    assert f"belongs to the release {k8s.name}/app" in k8s.fail(chart={**chart, "release": "two"})["msg"]
    assert actions(k8s.apply(chart=chart, apply_set="app")) == ["configured"]


def test_what_only_an_install_has_is_warned_of(k8s, helm):
    once = "{{ if .Release.IsInstall }}\n" + yaml.safe_dump(m.secret()) + "{{ end }}"
    assert "only for an install" in k8s.apply(chart=helm.write("app", {"s.yaml": once}))["warnings"][0]


def test_an_interrupted_removal_is_not_rendered_as_an_upgrade(k8s, helm, proxy):
    guard = '{{ if and .Release.IsUpgrade (not (lookup "v1" "ConfigMap" .Release.Namespace "config")) }}'
    templates = {"s.yaml": m.secret(), "c.yaml": m.config_map(), "guard.yaml": guard + '{{ fail "lost" }}{{ end }}'}
    chart = helm.write("app", templates)
    k8s.apply(chart=chart)
    proxy.inject("DELETE .*/secrets/secret", status(403, "Forbidden"))
    assert actions(k8s.fail(chart=chart, state="absent")) == ["deleted", "failed"]
    assert actions(k8s.apply(chart=chart, state="absent")) == ["unchanged", "deleted"]


def test_a_file_of_values_is_read_as_helm_reads_it(k8s, helm):
    chart = helm.write("app", {"c.yaml": m.config_map(data={"a": "{{ .Values.a }} {{ .Values.b }} {{ .Values.c }}"})})
    k8s.apply(chart={**chart, "values_files": [k8s.write("\ufeffa: n\r\nb: 1e3\r\nc: 'n'", "v.yaml")]})
    assert (
        k8s.get("configmaps", "config")["data"] == yaml.safe_load(helm.run("template", "./app", "-f", "v.yaml"))["data"]
    )
