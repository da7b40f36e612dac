"""The modules helm, helm_template and helm_repository, and the lookup kustomize, beside their namesakes."""

import pytest
import yaml

from harness import manifests as m
from harness.charts import Publisher, hook, with_both_helms
from harness.control_plane import MARKER
from harness.playbooks import both, needs_the_peer, ours, picked, theirs, write_files
from harness.sandbox import assert_no_leak
from harness.servers import Server

# kubernetes.core refuses Helm 4.
with_helm_3 = pytest.mark.parametrize("helm", [3], indirect=True)
VALUES = m.config_map("{{ .Release.Name }}", {"all": "{{ toJson .Values | b64enc }}", "size": "{{ .Values.size }}"})
SET = [
    {"value": r"size=2000000,list[1].b=true,a\\.b={x,007},none=null,q='x y'"},
    {"value": "text=1", "value_type": "string"},
    {"value": 'json={"a":[1]}', "value_type": "json"},
    {"value": "file=text.txt", "value_type": "file"},
]


@pytest.fixture
def given(k8s, helm):
    """Values from every source."""
    helm.write("app", {"values.yaml": VALUES}, values={"none": 1})
    write_files(k8s.folder, {"first.yaml": "{a: 1, b: 1, list: [{a: 1}, {a: 2}]}", "text.txt": "from a file"})
    return {
        "chart_ref": "./app",
        "binary_path": str(helm.program),
        "values_files": ["first.yaml"],
        "values": {"b": 2},
        "set_values": SET,
    }


@with_helm_3
@needs_the_peer
def test_a_release_is_that_of_the_namesake(k8s, ansible, helm, given):
    keys, results = "app_version chart namespace revision status values", []
    for tool, name in [(ours, "a"), (theirs, "b")]:
        release = {"name": name, "namespace": k8s.name, "binary_path": given["binary_path"], "chart_ref": "./app"}
        reuse = tool("helm", **release, values={"c": 3}, reuse_values=True, reset_values=False)
        run = ansible.play([tool("helm", **release | given), reuse, *[tool("helm", **release, values={"c": 4})] * 2])
        results.append([(result["changed"], picked(result["status"], keys)) for result in run.results])
        results.append(yaml.safe_load(helm.run("get", "manifest", name, "--revision=1"))["data"])
        assert [
            result["changed"] for result in ansible.play([tool("helm", **release, state="absent")] * 2).results
        ] == [True, False]
    assert results[:2] == results[2:] and results[1]["size"] == "2000000" and not k8s.names("configmaps")


@with_both_helms
def test_it_continues_any_release_and_deletes_what_helm_would(k8s, ansible, helm):
    secret = m.secret(stringData={"a": "{{ .Values.password }}"})
    templates = {"secret.yaml": secret, "claim.yaml": m.claim(), "config.yaml": m.config_map(data={"a": "1", "b": "1"})}
    helm.write("app", templates)
    helm.run("install", "app", "./app", f"--set=password={MARKER}-1,old=1")
    release = {"name": "app", "namespace": k8s.name, "chart_ref": "app", "binary_path": str(helm.program)}
    same = ours("helm", **release, values={"password": f"{MARKER}-1", "old": 1})
    assert not ansible.play([same]).results[0]["changed"]

    crds = {"crds/widget.yaml": m.crd(k8s.group)}
    helm.write(
        "app", {"secret.yaml": secret, "config.yaml": m.config_map(), "hook.yaml": hook(m.job(), "pre-upgrade")}, **crds
    )
    upgrade = ours(
        "helm", **release, values={"password": f"{MARKER}-2"}, disable_hook=True, skip_crds=True, timeout="1m30s"
    )
    run = ansible.play([{**upgrade, "check_mode": True}, upgrade, upgrade], "-v", "--diff")
    assert_no_leak(run.output)
    assert [(result["failed"], result["changed"]) for result in run.results] == [
        (False, True),
        (False, True),
        (False, False),
    ]
    assert helm.statuses() == ["superseded", "deployed"] and k8s.get("configmaps", "config")["data"] == {"a": "1"}
    assert all("deletionTimestamp" in claim["metadata"] for claim in k8s.list("persistentvolumeclaims"))
    assert not k8s.names("jobs") and not k8s.get("customresourcedefinitions", f"widgets.{k8s.group}")


def test_what_cannot_be_honoured_fails_and_atomic_undoes(k8s, ansible, helm):
    helm.write("app", {"web.yaml": m.deployment()})
    release = {"name": "app", "namespace": k8s.name, "chart_ref": "app", "binary_path": str(helm.program)}
    cases = [
        {"force": True},
        {"purge": False},
        {"post_renderer": "cat"},
        {"timeout": "300"},
        {"atomic": True, "timeout": "2s"},
    ]
    results = ansible.play([ours("helm", **release, **case) for case in cases]).results
    for result, words in zip(results, ["'force'", "'purge'", "'post_renderer'", "'timeout'", "timed out"], strict=True):
        assert result["failed"] and words in result["msg"]
    assert not k8s.names("deployments")


@with_helm_3
@needs_the_peer
def test_a_rendering_is_that_of_the_namesake(k8s, ansible, given):
    options = {**given, "release_name": "r", "release_namespace": "n", "show_only": ["templates/values.yaml"]}
    mine, peers = ansible.play(both("helm_template", **options)).results
    assert (
        picked(mine, "stdout stdout_lines rc") == picked(peers, "stdout stdout_lines rc")
        and "2000000" in mine["stdout"]
    )


@with_both_helms
def test_a_rendering_is_changed_only_if_a_file_is(k8s, ansible, given):
    task = ours("helm_template", **given, output_dir="out")
    results = ansible.play([{**task, "check_mode": True}, task, task, ours("helm_template", **given)]).results
    assert [result["changed"] for result in results] == [True, True, False, False]
    assert (k8s.folder / "out/app/templates/values.yaml").read_text().strip() == results[3]["stdout"].strip()


@with_both_helms
def test_a_repository_with_a_login(k8s, ansible, helm):
    helm.write("shop", {"config.yaml": m.config_map()})
    helm.run("package", "shop")
    with Server(Publisher) as server:
        server.archive, server.login = (k8s.folder / "shop-1.0.0.tgz").read_bytes(), f"me:{MARKER}"
        repository = {"name": "mine", "url": server.url, "username": "me", "password": "{{ secret }}"}
        add, remove = ours("helm_repository", **repository), ours("helm_repository", name="mine", state="absent")
        tasks = [
            ours("helm_repository", **repository | {"password": "{{ secret }}-wrong"}),
            {**add, "check_mode": True},
            add,
            add,
        ]
        tasks += [
            ours("helm_repository", **repository, force=True),
            ours("helm_repository", name="mine", url=f"{server.url}/b"),
        ]
        tasks += [
            ours("helm", name="shop", namespace=k8s.name, chart_ref="mine/shop", update_repo_cache=True),
            remove,
            remove,
        ]
        defaults = {"binary_path": str(helm.program), "kubeconfig_path": str(k8s.plane.kubeconfig)}
        run = ansible.play(
            tasks, "-v", f"-esecret={MARKER}", play={"module_defaults": {"group/k8s_template.core.helm": defaults}}
        )
    outcomes = ["failed" if result["failed"] else "changed" if result["changed"] else "ok" for result in run.results]
    assert outcomes == "failed changed changed ok ok failed changed changed ok".split()
    assert_no_leak(run.output)


@needs_the_peer
def test_the_lookup_kustomize(k8s, ansible):
    kustomization = "configMapGenerator: [{name: a, literals: ['text={{ 1 + 1 }}']}]"
    write_files(k8s.folder, {"-base/kustomization.yaml": kustomization})
    calls = [
        f"'{name}.kustomize', dir='./-base', environment='A=1'" for name in ("k8s_template.core", "kubernetes.core")
    ]
    calls += ["'k8s_template.core.kustomize', '-base'", "'k8s_template.core.kustomize', dir='none'"]
    mine, peers, by_term, missing = ansible.play(
        [{"debug": {"msg": f"{{{{ lookup({call}) }}}}"}} for call in calls]
    ).results
    assert mine["msg"] == peers["msg"] == by_term["msg"] and "{{ 1 + 1 }}" in mine["msg"]
    assert missing["failed"] and "kustomize failed" in missing["msg"]


def test_helms_own_variables_and_the_namespace_of_the_context_count(k8s, ansible, helm):
    helm.write("app", {"config.yaml": m.config_map(data={"a": "{{ .Release.Namespace }}"})})
    config = k8s.plane.config()
    config["contexts"][0]["context"]["namespace"] = "of-the-context"
    chart = {"chart_ref": "./app", "binary_path": str(helm.program)}
    install = ours("helm", **chart, name="app", namespace=k8s.name)
    elsewhere, other_server, rendered = ansible.play(
        [
            {**install, "environment": {"HELM_KUBECONTEXT": "staging"}},
            {**install, "environment": {"HELM_KUBEAPISERVER": "https://staging.example.test"}},
            {**ours("helm_template", **chart), "environment": {"KUBECONFIG": k8s.write([config], "kubeconfig")}},
        ]
    ).results
    assert "staging" in elsewhere["msg"] and "'host'" in other_server["msg"] and not k8s.names("configmaps")
    assert "of-the-context" in rendered["stdout"]


def test_check_mode_fetches_no_dependencies(k8s, ansible, helm):
    helm.write("db", {"config.yaml": m.config_map()})
    needs = {"name": "db", "version": "1.0.0", "repository": "file://../db"}
    helm.write(
        "app", {}, **{"Chart.yaml": {"apiVersion": "v2", "name": "app", "version": "1.0.0", "dependencies": [needs]}}
    )
    task = ours("helm_template", chart_ref="./app", binary_path=str(helm.program), dependency_update=True)
    assert not ansible.play([task], "--check").results[0]["failed"] and not (k8s.folder / "app/charts").exists()
    assert "kind: ConfigMap" in ansible.play([task]).results[0]["stdout"]
