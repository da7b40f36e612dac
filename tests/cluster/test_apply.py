"""The main job: order, results, exact 'changed', check mode, diffs and deletion."""

import base64
import subprocess

import pytest
import yaml

from harness import manifests as m
from harness import tools
from harness.control_plane import MARKER, eventually
from harness.sandbox import actions

pytestmark = pytest.mark.smoke


def test_the_first_failure_stops_the_task(k8s):
    result = k8s.fail([m.config_map(), m.deployment(spec={"replicas": -1}), m.service()])
    assert actions(result) == ["created", "failed", "skipped"]
    assert (result["changed"], result["status"], result["reason"]) == (True, 422, "Invalid")
    assert result["msg"].startswith(f"Deployment.apps/{k8s.name}/web (app.yaml, document 2) was refused: spec.replicas")
    assert result["msg"].endswith("1 created, 1 skipped.")
    assert result["resources"][1]["error"]["fields"] == ["spec.replicas"]
    assert result["summary"]["failed"] == 1 and result["summary"]["pruned"] == 0
    assert k8s.get("services", "web") is None


@pytest.mark.parametrize("options", [{}, {"apply": False}])
@pytest.mark.parametrize("place", ["spec", "metadata"])
def test_a_misspelt_field_is_named(k8s, place, options):
    for exists in (False, True):
        if exists:
            k8s.apply([m.deployment()], **options)
        manifest = m.deployment()
        manifest[place]["replcias"] = 2
        assert k8s.fail([manifest], **options)["resources"][0]["error"]["fields"] == [f"{place}.replcias"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a: b: c", "app.yaml, line 7"),
        ("metadata: {name: a}", "document 2 has no kind"),
        ("{apiVersion: v1, kind: Service}", "document 2 has no name"),
        ("{apiVersion: v1, kind: Service, metadata: {name: 1}}", "must be a string"),
        ("{apiVersion: v1, kind: Service, metadata: {name: ../a}}", "metadata.name is not valid"),
        ("{apiVersion: v1, kind: Servcie, metadata: {name: a}}", "Did you mean Service (v1)?"),
        ("{apiVersion: apps/v1beta1, kind: Deployment, metadata: {name: a}}", "serves Deployment as apps/v1"),
        ("{apiVersion: x.test/v1, kind: Thing, metadata: {name: a}}", "kind_timeout"),
        ("{apiVersion: v1, kind: ConfigMap, metadata: {name: config}}", "document 1 and in app.yaml, document 2"),
    ],
)
def test_a_fault_anywhere_fails_before_the_first_write(k8s, proxy, text, words):
    first = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: config}\ndata:\n  a: b\n"
    result = k8s.fail(f"{first}---\n{text}\n")
    assert words in result["msg"]
    assert not result["changed"] and not proxy.writes()


def test_equal_twins_and_repeated_keys_only_warn(k8s):
    text = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {k: x, k: y}}\n"
    result = k8s.apply(text * 2)
    assert actions(result) == ["created"] and result["result"]["data"] == {"k": "y"}
    assert "'k' is repeated" in result["warnings"][0] and "defined twice" in result["warnings"][-1]


def test_nothing_rendered_is_fine(k8s):
    result = k8s.apply("# nothing\n")
    assert (result["changed"], result["resources"]) == (False, [])


def test_the_servers_warnings_are_passed_on(k8s):
    k8s.edit("namespaces", k8s.name, {"metadata": {"labels": {"pod-security.kubernetes.io/warn": "restricted"}}})
    assert eventually(lambda: "PodSecurity" in str(k8s.check([m.deployment()])["warnings"]))
    assert "PodSecurity" in k8s.apply([m.deployment()])["resources"][0]["warnings"][0]


def test_a_rerun_changes_and_writes_nothing(k8s, proxy):
    empties = m.deployment("empties", env=[], args=None, resources={}, securityContext=None)
    empties["metadata"].update(labels={}, annotations=None)
    empties["spec"]["template"]["spec"].update(volumes=[{"name": "v", "emptyDir": {}}], nodeSelector={}, tolerations=[])
    templates = [{"metadata": {"name": "d"}, "spec": m.claim()["spec"]}]
    typed = {"properties": {"spec": {"type": "object", "properties": {"a": {"type": "string"}}}}}
    udp = {"name": "u", "port": 53, "protocol": "UDP"}
    documents = [
        m.secret(stringData={"a": MARKER, "empty": ""}, data={"b": "Yg=="}),
        m.config_map(data={"empty": None, "odd": "\x7f\x85\u2028😀"}),
        m.deployment(resources={"limits": {"cpu": 0.5, "memory": "1024Mi"}}, ports=[{"containerPort": 80}]),
        empties,
        m.workload("StatefulSet", "db", {"volumeClaimTemplates": templates}),
        m.service(spec={"type": "NodePort"}),
        m.service("dns", {"type": "NodePort", "ports": [{"name": "t", "port": 53, "nodePort": 0}, udp]}),
        m.job(),
        m.crd(k8s.group, typed),
        m.widget(k8s.group, spec={}),
    ]
    assert set(actions(k8s.apply(documents))) == {"created"}
    assert k8s.get("configmaps", "config")["data"] == {"empty": "", "odd": "\x7f\x85\u2028😀"}
    proxy.requests.clear()
    for run in (k8s.check, k8s.apply):
        result = run(documents)
        assert set(actions(result)) == {"unchanged"} and not result["changed"] and not result["warnings"]
    assert not proxy.writes()


def test_a_null_in_a_custom_resource_means_what_it_does_to_create(k8s):
    fields = {"plain": {"type": "string"}, "values": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    fields["list"] = {"type": "array", "items": {"type": "object", "properties": {"plain": {"type": "object"}}}}
    crd = m.crd(k8s.group, {"properties": {"spec": {"type": "object", "properties": fields}}})
    documents = [crd, m.widget(k8s.group, spec={"plain": None, "values": {"off": None}, "list": [{"plain": None}]})]
    k8s.apply(documents)
    assert k8s.get("widgets", "widget")["spec"] == {"values": {"off": None}, "list": [{}]}
    assert not k8s.apply(documents)["changed"]


def test_an_exported_manifest_applies_unchanged(k8s):
    k8s.kubectl("apply", "-f-", documents=[m.deployment(), m.service()])
    eventually(lambda: k8s.get("deployments", "web")["status"])
    exported = k8s.kubectl("get", "deployment,service", "-oyaml", "--show-managed-fields")
    assert not k8s.apply(exported)["changed"]
    k8s.apply(exported, state="absent")
    assert actions(k8s.apply(exported)) == ["created", "created"]
    assert not k8s.apply(exported)["changed"]


def test_others_writing_meanwhile_is_no_change(k8s, proxy):
    documents = [m.deployment(resources={"limits": {"cpu": 0.5}})]
    k8s.apply(documents)

    def interfere(relay):
        k8s.edit("deployments", "web/status", {"status": {"collisionCount": 7}})
        k8s.edit("deployments", "web", {"metadata": {"annotations": {"theirs": "1"}}})
        relay.forward()

    proxy.inject("PATCH", interfere)
    assert actions(k8s.apply(documents)) == ["unchanged"]


def test_what_leaves_a_template_leaves_and_what_another_set_stays(k8s):
    k8s.apply([m.secret(stringData={"a": "1", "b": "2"})])
    k8s.apply([m.secret(stringData={"c": "3"})], file="other.yaml")
    assert actions(k8s.apply([m.secret(stringData={"a": "1"})])) == ["configured"]
    assert sorted(k8s.get("secrets", "secret")["data"]) == ["a", "c"]


def test_a_field_that_two_templates_keep_setting_belongs_to_both(k8s, proxy):
    one, other = [m.config_map(data={"both": "x", "a": "1"})], [m.config_map(data={"both": "x", "b": "2"})]
    for _ in range(3):
        proxy.requests.clear()
        k8s.apply(one)
        k8s.apply(other, file="other.yaml")
    assert not proxy.writes()
    k8s.apply([m.config_map(data={"b": "2"})], file="other.yaml")
    assert k8s.get("configmaps", "config")["data"] == {"both": "x", "a": "1", "b": "2"}


def test_an_overlay_is_not_taken_for_a_rename(k8s):
    k8s.apply([m.deployment(spec={"replicas": 3})])
    for spec in ({"replicas": 3, "paused": True}, {"paused": True}):
        result = k8s.apply([m.resource("apps/v1", "Deployment", "web", spec=spec)], file="overlay.yaml")
    assert result["result"]["spec"]["replicas"] == 3


def test_fields_follow_a_renamed_file(k8s):
    k8s.apply([m.config_map(data={"a": "1", "b": "2"})], file="old.yaml")
    assert not k8s.apply([m.config_map(data={"a": "1", "b": "2"})])["changed"]
    assert k8s.apply([m.config_map()])["result"]["data"] == {"a": "1"}
    assert [entry["manager"] for entry in k8s.get("configmaps", "config")["metadata"]["managedFields"]] == [
        "k8s_template/app.yaml"
    ]


def test_an_outside_edit_is_repaired_with_a_warning(k8s):
    k8s.apply([m.config_map()])
    k8s.edit("configmaps", "config", {"data": {"a": "edited"}})
    refused = k8s.fail([m.config_map()], server_side_apply={"force_conflicts": False})
    assert refused["status"] == 409 and "someone" in refused["msg"] and "force_conflicts" in refused["msg"]
    result = k8s.apply([m.config_map()])
    assert result["result"]["data"] == {"a": "1"}
    assert result["resources"][0]["warnings"] == ["took back data.a from the field manager 'someone'"]


def test_a_first_install_in_any_order_is_checked_applied_and_removed(k8s, proxy):
    documents = [m.widget(k8s.group), m.config_map(), m.crd(k8s.group), m.namespace(k8s.other)]
    checked = k8s.check(documents, namespace=k8s.other)
    assert [(r["kind"], r["action"], r["validated"]) for r in checked["resources"]] == [
        ("Namespace", "created", True),
        ("CustomResourceDefinition", "created", True),
        ("Widget", "created", False),
        ("ConfigMap", "created", False),
    ]
    assert not proxy.writes()
    assert set(actions(k8s.apply(documents, namespace=k8s.other))) == {"created"}
    removed = k8s.apply(documents, namespace=k8s.other, state="absent", wait=True, wait_timeout=60)
    assert [r["kind"] for r in removed["resources"]] == ["ConfigMap", "Widget", "CustomResourceDefinition", "Namespace"]
    assert set(actions(removed)) == {"deleted"} and k8s.get("namespaces", k8s.other) is None
    again = eventually(
        lambda: (result := k8s.apply(documents, namespace=k8s.other, state="absent"))["warnings"] and result
    )
    assert not again["changed"] and "CRD" in again["warnings"][0]


def test_check_mode_still_finds_a_typo_in_a_namespace_to_come(k8s):
    assert "dta" in k8s.check([m.config_map(dta={})], namespace=k8s.other, fails=True)["msg"]
    assert "namespace does not exist" in k8s.check([m.config_map()], namespace=k8s.other)["warnings"][0]


def test_absent_refuses_a_misspelt_kind_and_a_wrong_version(k8s):
    assert "Deployment" in k8s.fail([m.resource("apps/v1", "Deploymnet", "web")], state="absent")["msg"]
    k8s.apply([m.crd(k8s.group), m.widget(k8s.group)])
    assert f"{k8s.group}/v1" in k8s.fail([m.widget(k8s.group, version="v2")], state="absent")["msg"]


def test_diffs_are_readable_and_masked(k8s, proxy):
    k8s.apply([m.config_map(), m.config_map("same"), m.secret(stringData={"kept": MARKER, "new": f"{MARKER}-1"})])
    proxy.requests.clear()
    documents = [
        m.config_map(data={"a": "2"}),
        m.config_map("same"),
        m.secret(stringData={"kept": MARKER, "new": f"{MARKER}-2"}),
    ]
    config, secret, created = k8s.check([*documents, m.service()])["diff"]
    assert config["before_header"] == f"ConfigMap/{k8s.name}/config"
    assert yaml.safe_load(config["after"]) == m.config_map(data={"a": "2"}, namespace=k8s.name)
    assert yaml.safe_load(secret["after"])["data"] == {"kept": "***", "new": "*** (after)"}
    assert created["before"] == "" and "status" not in created["after"]
    deleted = k8s.check([m.config_map()], state="absent")["diff"][0]
    assert deleted["after"] == "" and "kind: ConfigMap" in deleted["before"]
    assert not proxy.writes() and k8s.get("configmaps", "config")


@pytest.mark.parametrize("options", [{}, {"apply": False}, {"force": True}])
def test_no_refusal_shows_a_secret(k8s, options):
    """The sandbox looks for the marker in every output."""
    k8s.kubectl("apply", "-f-", documents=[m.secret(stringData={"old": f"{MARKER}-live"})])
    for manifest in [
        m.secret(data={"a": f"{MARKER}!"}),
        m.secret(stringData={"a": [MARKER]}),
        m.secret(stringData={"a": {"b": MARKER}}),
        m.secret(stringdata={"a": MARKER}),
        m.secret(stringData=MARKER),
        m.secret(**{MARKER: "a line that lost its indentation"}),
        m.secret(stringData={"a": MARKER}, labels={"l": f"{MARKER}!"}),
        m.secret("docker", type="kubernetes.io/dockerconfigjson", stringData={".dockerconfigjson": MARKER}),
    ]:
        assert k8s.fail([manifest], **options)["resources"][0]["error"]["message"]


def test_secrets_are_hidden_by_structure_unless_asked_for(k8s):
    documents = [m.secret("cache", stringData={"password": "cache"})]
    result = k8s.apply(documents)
    assert result["resources"][0]["id"] == f"Secret/{k8s.name}/cache"
    assert result["result"]["hidden_data"] == ["password"] and "data" not in result["result"]
    assert "managedFields" not in result["result"]["metadata"]
    assert k8s.apply(documents, show_secrets=True)["result"]["data"] == {
        "password": base64.b64encode(b"cache").decode()
    }


def test_a_crd_of_one_mebibyte_applies(k8s):
    fields = {f"f{number}": {"type": "string", "description": "d" * 1000} for number in range(1050)}
    documents = [m.crd(k8s.group, {"properties": fields})]
    assert actions(k8s.apply(documents)) == ["created"]
    assert actions(k8s.apply(documents)) == ["unchanged"]


def test_label_selectors_spare_what_does_not_match_or_cannot_be_seen(k8s):
    documents = [m.config_map("a", labels={"l": "1"}), m.config_map("b")]
    k8s.apply(documents)
    k8s.fail(documents, state="absent", label_selectors=["l=1"], **k8s.limit(["delete"]))
    assert actions(k8s.apply(documents, state="absent", label_selectors=["l=1"])) == ["skipped", "deleted"]
    assert "is empty" in k8s.fail(kind="ConfigMap", name="", state="absent", delete_all=True)["msg"]
    assert k8s.names("configmaps") == ["b"]


def test_a_password_that_yaml_swallows_is_warned_of(k8s):
    text = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n  password: #abc\n"
    assert "'password' has no value" in k8s.check(text)["warnings"][0]


def test_outside_edits_that_rule_out_the_template_are_repaired(k8s):
    source = {"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    web = m.deployment(
        env=[source], livenessProbe={"tcpSocket": {"port": 1}}, ports=[{"name": "p", "containerPort": 1}]
    )
    web["spec"]["template"]["spec"]["volumes"] = [{"name": "v", "emptyDir": {}}]
    documents = [web, m.service(), m.service("named", {"ports": [{"name": "p", "port": 80}]})]
    wanted = [entry["result"]["spec"] for entry in k8s.apply(documents)["result"]["results"]]
    edited = m.pod_spec(
        env=[{"name": "A", "value": "1"}],
        livenessProbe={"exec": {"command": ["x"]}},
        ports=[{"name": "p", "containerPort": 2}],
    )
    k8s.edit(
        "deployments",
        "web",
        {"spec": {"template": {"spec": {**edited, "volumes": [{"name": "v", "hostPath": {"path": "/"}}]}}}},
    )
    k8s.edit("services", "web", {"spec": {"ports": [{"port": 81}]}})
    k8s.edit("services", "named", {"spec": {"ports": [{"name": "p", "port": 81}]}})
    k8s.fail(documents[1:], server_side_apply={"force_conflicts": False})
    for result, verb in ((k8s.check(documents), "would remove"), (k8s.apply(documents), "removed")):
        assert [entry["result"]["spec"] for entry in result["result"]["results"]] == wanted
        assert f"{verb} spec.ports[port=81,protocol=TCP] of the field manager 'someone'" in result["warnings"][-1]
    assert not k8s.apply(documents)["changed"]


def test_a_service_account_that_leaves_the_template_is_revoked(k8s):
    web = m.deployment()
    web["spec"]["template"]["spec"]["serviceAccountName"] = "mighty"
    k8s.apply([web])
    assert "mighty" not in str(k8s.apply([m.deployment()])["result"]["spec"])


@pytest.mark.parametrize("options", [{}, {"apply": False}])
def test_a_number_for_a_string_comes_with_advice(k8s, options):
    for _ in ("to create", "to change"):
        message = k8s.fail([m.config_map(data={"port": 80})], **options)["resources"][0]["error"]["message"]
        assert message.endswith("must be a string; put the value in quotes")
        k8s.apply([m.config_map()], **options)


def test_a_boolean_for_a_label_in_a_patch_comes_with_advice(k8s):
    k8s.apply([m.config_map()])
    assert "put the value in quotes" in k8s.fail([m.config_map(labels={"a": True})], apply=False)["msg"]


def test_a_secret_from_a_registered_result_says_why_it_has_no_data(k8s):
    registered = k8s.apply([m.secret()])["result"]
    assert "show_secrets" in k8s.fail(definition=registered)["msg"]
    assert actions(k8s.apply(definition=registered, state="absent")) == ["deleted"]


def test_a_user_who_may_only_patch_is_told_of_the_right_to_read(k8s):
    k8s.apply([m.config_map()])
    assert "cannot get" in k8s.fail([m.config_map()], **k8s.limit(["patch"]))["msg"]


def test_kubectls_spellings_of_flags_are_taken(k8s):
    flags = ["-R", "--server-side=true", "--prune=true", "--insecure-skip-tls-verify=false", "--applyset=app"]
    for document in (m.config_map("old"), m.config_map("new")):
        command = [tools.BINARY, "apply", "-n", k8s.name, "-f", k8s.write([document]), *flags]
        subprocess.run(command, cwd=k8s.folder, env=k8s.environment, check=True)
    assert k8s.names("configmaps") == ["new"]
