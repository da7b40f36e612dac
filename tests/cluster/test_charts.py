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
    notes = {"revision": 1, "notes": "Thank you: for installing."}
    assert first["chart"] == {"name": "shop", "version": "1.0.0", "app_version": None, **notes}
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
    assert actions(removed) == ["deleted"] * 5 and not k8s.names("secrets")
    # The CRD stays: on a busy machine, helm may render before discovery lists one that it has just made.
    write_files(k8s.folder, {"v.yaml": yaml.safe_dump({"greeting": "HI", **given["values"]})})
    helm.run("install", "shop", "./shop", "--values=v.yaml")
    assert content(k8s) == ours


@with_both_helms
def test_a_password_that_is_looked_up_stays_and_may_have_the_name_of_the_set(k8s, helm):
    phase = m.config_map(data={"upgrade": "{{ .Release.IsUpgrade }}"})
    options = {"chart": helm.write("db", {"s.yaml": charts.KEPT_PASSWORD, "c.yaml": phase}), "apply_set": "db"}
    assert not k8s.apply(**options)["warnings"] and k8s.get("configmaps", "config")["data"]["upgrade"] == "false"
    assert not k8s.apply(**options)["changed"] and not k8s.check(**options)["changed"]
    names = [name for name in k8s.names("secrets") if ".revision." not in name]
    assert names == ["db", "k8s-template.set.db", "sh.helm.release.v1.db.v1"]
    k8s.apply(**options, state="absent")
    assert not k8s.names("secrets")


def test_a_set_that_shares_its_name_with_a_secret_is_removed_by_name_alone(k8s, helm):
    k8s.apply(chart=helm.write("db", {"s.yaml": m.secret("db"), "c.yaml": m.config_map()}), apply_set="db")
    assert by_name(k8s.apply(state="absent", apply_set="db")) == {"db": "deleted", "config": "deleted"}
    assert not k8s.names("secrets")


@pytest.mark.parametrize("helm", [3], indirect=True)
def test_helm_3_is_spared_asking_for_each_object(k8s, helm, proxy):
    chart = helm.write("app", {f"{number}.yaml": m.config_map(f"c{number}") for number in range(10)})
    assert actions(k8s.apply(chart=chart)) == ["created"] * 10
    assert proxy.count("^PATCH .*/configmaps/c") == 10 and not proxy.count("^GET .*/configmaps/c")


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
    assert actions(k8s.apply(**{**options, "namespace": f"{k8s.other}2"}, create_namespace=True)) == ["created"] * 2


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
    assert "install" in seen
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
    write_files(k8s.folder, charts.files("app", {}))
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


@with_both_helms
def test_crds_are_only_created_whatever_comments_and_hook_annotations_they_have(k8s, helm):
    crd = yaml.safe_dump(charts.hook(m.crd(k8s.group), "crd-install"))
    seen = f'{{{{ empty (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "widgets.{k8s.group}") }}}}'
    files = {"crds/w.yaml": f"---\n# Source: upstream/templates/crds.yaml\n{crd}"}
    chart = helm.write("app", {"c.yaml": m.config_map(data={"missing": seen})}, **files)
    assert actions(k8s.apply(chart=chart)) == ["created"] * 2
    assert k8s.get("configmaps", "config")["data"] == {"missing": "false"}
    k8s.apply(chart=chart, state="absent", allow_delete=["CustomResourceDefinition"])
    assert "deletionTimestamp" not in k8s.get("customresourcedefinitions", f"widgets.{k8s.group}")["metadata"]


@with_both_helms
def test_what_helm_3_accepts_is_installed_upgraded_and_rerun(k8s, helm):
    env = [{"name": "LEVEL", "value": "info"}, {"name": "LEVEL", "value": "{{ .Values.level }}"}]
    web = m.deployment(env=env, stdin="YES", ports=[{"containerPort": "PORT", "name": name} for name in "ab"])
    text = yaml.safe_dump(web).replace("'YES'", "y").replace("PORT", "8e3")
    chart = helm.write("app", {"web.yaml": text})
    for level, changes in [("debug", True), ("trace", True), ("trace", False)]:
        assert k8s.apply(chart={**chart, "values": {"level": level}})["changed"] == changes
    (container,) = k8s.get("deployments", "web")["spec"]["template"]["spec"]["containers"]
    assert container["env"][-1]["value"] == "trace" and container["stdin"] is True
    assert [port["containerPort"] for port in container["ports"]] == [8000, 8000]


@with_both_helms
def test_any_number_of_independent_lookups_settles(k8s, helm):
    template = """{{- range $i := until 60 }}{{ $old := lookup "v1" "Secret" $.Release.Namespace (print "db" $i) }}
{{- if and $.Release.IsUpgrade (not $old) }}{{ fail "the password is lost" }}{{ end }}
---
{apiVersion: v1, kind: Secret, metadata: {name: db{{ $i }} }, data: {a: {{ dig "data" "a" (randAlpha 9 | b64enc) $old }} } }
{{- end }}"""
    chart = helm.write("app", {"s.yaml": template})
    k8s.apply(chart=chart, concurrency=8)
    assert set(actions(k8s.apply(chart={**chart, "values": {"unused": 1}}))) == {"unchanged"}


@pytest.mark.parametrize("options, ref", [({}, {}), ({"apply_set": "app"}, {"ref": "gone"})])
def test_removal_needs_no_chart_and_guards_a_claim(k8s, helm, options, ref):
    k8s.apply(chart=helm.write("app", {"c.yaml": m.config_map(), "claim.yaml": m.claim()}), **options)
    removal = {"chart": {**ref, "release": "app"}, "state": "absent", "env": {"PATH": "/nowhere"}, **options}
    assert "PersistentVolumeClaim to allow_delete" in k8s.fail(**removal)["msg"]
    assert helm.statuses() == ["uninstalling"] and not k8s.names("configmaps")
    assert by_name(k8s.apply(**removal, allow_delete=["PersistentVolumeClaim"]))["data"] == "deleted"
    assert not k8s.names("secrets") and not k8s.apply(**removal)["changed"]


def test_what_has_left_the_chart_is_remembered_until_it_is_pruned(k8s, helm):
    k8s.apply(chart=helm.write("app", {"a.yaml": m.config_map("a"), "b.yaml": m.config_map("b")}))
    chart = helm.write("app", {"a.yaml": m.config_map("a")})
    assert "/b is no longer in the chart" in k8s.apply(chart=chart)["warnings"][0]
    assert not k8s.apply(chart=chart)["warnings"]
    k8s.apply(chart={**chart, "values": {"unused": 1}})
    assert actions(k8s.apply(chart={**chart, "values": {"unused": 1}}, prune=True)) == ["unchanged", "pruned"]


def test_the_notes_are_masked(k8s, helm):
    templates = {"s.yaml": m.secret(stringData={"a": "{{ .Values.a }}"}), "NOTES.txt": "Log in with {{ .Values.a }}."}
    chart = {**helm.write("app", templates), "values_files": [k8s.write(f"a: {MARKER}", "v.yaml")]}
    assert [k8s.apply(chart=chart)["chart"]["notes"] for _ in range(2)] == ["Log in with ***."] * 2


@with_both_helms
def test_a_login_reaches_the_repository_and_no_argument(k8s, helm):
    helm.write("shop", {"c.yaml": m.config_map()})
    helm.run("package", "shop")
    write_files(k8s.folder, {"bin/helm": f'#!/bin/sh\n(echo "$@"; env) >>{k8s.folder}/seen\nexec {helm.program} "$@"'})
    (k8s.folder / "bin/helm").chmod(0o700)
    env, login = {"PATH": f"{k8s.folder}/bin:{k8s.environment['PATH']}"}, {"username": "me", "password": MARKER}
    with Server(charts.Publisher) as server:
        server.archive, server.login = (k8s.folder / "shop-1.0.0.tgz").read_bytes(), f"me:{MARKER}"
        registry = f"{server.url.replace('http', 'oci')}/charts"
        sources = [{"ref": "shop", "repo_url": server.url}, {"ref": f"{registry}/shop"}, {"ref": f"{server.url}/s.tgz"}]
        for name, url in [("by-repository", server.url), ("by-registry", registry)]:
            needs = [{"name": "shop", "version": "1.0.0", "repository": url}]
            helm.write(
                name,
                {},
                **{"Chart.yaml": {"apiVersion": "v2", "name": name, "version": "1.0.0", "dependencies": needs}},
            )
            sources.append({"ref": name, "dependency_update": True})
        for source in sources:
            k8s.fail(chart={**source, **login, "password": "wrong"}, state="rendered")
            assert len(k8s.apply(chart={**source, **login}, state="rendered", env=env)["documents"]) == 1, source
        helm.run("repo", "add", "my.charts", server.url, "--username=me", f"--password={MARKER}")
        for source in (sources[0], {"ref": "my.charts/shop"}):
            assert k8s.apply(chart=source, state="rendered", env=env)["documents"]
    assert_no_leak((k8s.folder / "seen").read_text())
    assert not (k8s.folder / "by-registry/charts").exists()
