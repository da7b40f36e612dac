"""Upgrades that a plain server-side apply trips over."""

import base64

import pytest
import yaml

from harness import manifests as m
from harness.control_plane import eventually
from harness.sandbox import actions


def upgrade(k8s, documents, **options):
    """Check mode foresees it, it happens, and the rerun is unchanged."""
    foreseen, result = k8s.check(documents, **options), k8s.apply(documents, **options)
    assert actions(foreseen) == actions(result) and result["changed"]
    assert not k8s.apply(documents, **options)["changed"]
    return result


@pytest.mark.parametrize("writer", ["us", "them"])
def test_an_entry_that_names_a_dropped_version(k8s, writer):
    k8s.apply([m.crd(k8s.group, versions=["v1", "v1alpha1"])])
    k8s.apply([m.widget(k8s.group, version="v1alpha1" if writer == "us" else "v1", spec={"size": 1, "old": 1})])
    theirs = m.widget(k8s.group, version="v1alpha1" if writer == "them" else "v1", spec={"theirs": 1})
    k8s.kubectl("apply", "--server-side", "--field-manager=them", "-f", "-", documents=[theirs])
    uid = k8s.uid("widgets", "widget")
    k8s.apply([m.crd(k8s.group)])
    eventually(lambda: k8s.plane.request("GET", f"/apis/{k8s.group}/v1alpha1/widgets")[0] == 404)
    upgrade(k8s, [m.widget(k8s.group, spec={"size": 2})])
    stored = k8s.get("widgets", "widget")
    assert (stored["spec"], stored["metadata"]["uid"]) == ({"size": 2, "theirs": 1}, uid)


OPTIONS = {"type": "object", "additionalProperties": {"type": "boolean"}}
NAMED = {"type": "array", "x-kubernetes-list-type": "set", "items": {"type": "string"}}


@pytest.mark.parametrize(
    "schema",
    [
        None,
        {
            "properties": {
                "spec": {"type": "object", "properties": {"options": OPTIONS, "names": NAMED, "n": {"type": "integer"}}}
            }
        },
    ],
)
def test_a_mapping_or_list_that_becomes_empty(k8s, schema):
    k8s.apply([m.crd(k8s.group, schema), m.widget(k8s.group, spec={"options": {"a": True}, "names": ["a"], "n": 1})])
    upgrade(k8s, [m.widget(k8s.group, spec={"options": {}, "names": [], "n": 2})])
    assert k8s.get("widgets", "widget")["spec"] == {"options": {}, "names": [], "n": 2}
    upgrade(k8s, [m.widget(k8s.group, spec={"names": []})])
    assert k8s.get("widgets", "widget")["spec"] == {"names": []}


def test_an_emptied_mapping_rolls_a_workload_once_and_can_be_rolled_back(k8s):
    def context():
        return k8s.get("deployments", "web")["spec"]["template"]["spec"]["containers"][0]["securityContext"]

    k8s.apply([m.deployment(securityContext={"runAsUser": 1})])
    k8s.fail([m.deployment(securityContext={}), m.service("Bad")], rollback=True)
    assert context() == {"runAsUser": 1}
    upgrade(k8s, [m.deployment(securityContext={})])
    assert context() == {}


@pytest.mark.parametrize("conversion", [{}, {"conversion": {"strategy": "None"}}])
def test_a_conversion_webhook_goes_with_its_injected_bundle(k8s, conversion):
    crd = m.crd(k8s.group)
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:1", "caBundle": "Cg=="}}
    with_webhook = [{**crd, "spec": {**crd["spec"], "conversion": {"strategy": "Webhook", "webhook": webhook}}}]
    k8s.apply(with_webhook)
    bundle = {"clientConfig": {"caBundle": base64.b64encode(k8s.plane.authority.certificate.read_bytes()).decode()}}
    k8s.edit(
        "customresourcedefinitions", crd["metadata"]["name"], {"spec": {"conversion": {"webhook": bundle}}}, "injector"
    )
    assert not k8s.apply(with_webhook)["changed"]
    result = upgrade(k8s, [{**crd, "spec": {**crd["spec"], **conversion}}])
    assert "'injector'" in result["warnings"][0]
    assert k8s.get("customresourcedefinitions", crd["metadata"]["name"])["spec"]["conversion"] == {"strategy": "None"}


def test_leftovers_in_a_section_of_a_custom_resource(k8s):
    text = {"type": "string"}
    tls = {"type": "object", "required": ["host"], "properties": {"host": text, "issued": text}}
    schema = {"properties": {"spec": {"type": "object", "properties": {"tls": tls, "name": text}}}}
    k8s.apply([m.crd(k8s.group, schema), m.widget(k8s.group, spec={"name": "a", "tls": {"host": "h"}})])
    k8s.edit("widgets", "widget", {"spec": {"tls": {"issued": "x"}}})
    upgrade(k8s, [m.widget(k8s.group, spec={"name": "a"})])
    assert k8s.get("widgets", "widget")["spec"] == {"name": "a"}


@pytest.mark.parametrize("verb", [["create"], ["apply", "--server-side"]])
def test_a_field_that_helm_shared_goes_with_the_template(k8s, verb):
    def release(*names):
        return [m.deployment(env=[{"name": name, "value": "1"} for name in names])]

    k8s.kubectl(*verb, "--field-manager=helm", "-f", "-", documents=release("MODE", "DEBUG"))
    assert not k8s.apply(release("MODE", "DEBUG"))["changed"]
    upgrade(k8s, release("MODE"))
    assert k8s.get("deployments", "web")["spec"]["template"]["spec"]["containers"][0]["env"] == [
        {"name": "MODE", "value": "1"}
    ]


def test_a_template_that_only_adds_to_a_charts_object_takes_nothing_from_helm(k8s):
    k8s.create("configmaps", m.config_map(data=dict.fromkeys("abc", "1")), "helm")
    k8s.apply([m.config_map(data={"a": "1", "ours": "1"})])
    k8s.apply([m.config_map(data={"ours": "1"})])
    assert sorted(k8s.get("configmaps", "config")["data"]) == ["a", "b", "c", "ours"]


def test_a_node_port_that_a_leaving_member_holds_is_named_before_any_write(k8s, proxy):
    options = {"apply_set": "app", "prune": True}
    k8s.apply([m.service("old", {"type": "NodePort"})], **options)
    renamed = m.service("new", {"type": "NodePort", "ports": k8s.get("services", "old")["spec"]["ports"]})
    writes = len(proxy.writes())
    for verb in ("diff", "apply"):
        assert f"held by Service/{k8s.name}/old" in k8s.fail([m.config_map(), renamed], verb=verb, **options)["msg"]
    assert len(proxy.writes()) == writes
    k8s.delete("services", "old")
    assert k8s.apply([renamed], **options)["changed"]


@pytest.mark.parametrize("options", [{}, {"apply": False}, {"force": True}])
def test_an_exported_job_can_be_applied_created_and_recreated(k8s, options):
    k8s.create("jobs", m.job())
    exported = yaml.safe_load(k8s.kubectl("get", "job", "job", "-o", "yaml"))
    assert not k8s.apply([exported], **options)["changed"]
    k8s.apply([exported], state="absent", wait=True)
    assert [actions(k8s.apply([exported], **options)) for _ in range(2)] == [["created"], ["unchanged"]]
    exported["spec"]["template"]["spec"]["containers"][0]["image"] = "app:2"
    assert actions(upgrade(k8s, [exported], recreate=True, **options)) == ["replaced"]


def test_an_exported_token_is_issued_anew_for_a_new_account(k8s):
    def token():
        return (k8s.get("secrets", "secret") or {}).get("data", {}).get("token")

    account = m.resource("v1", "ServiceAccount", "app")
    k8s.apply(
        [
            account,
            m.secret(
                annotations={"kubernetes.io/service-account.name": "app"}, type="kubernetes.io/service-account-token"
            ),
        ]
    )
    eventually(token)
    old, documents = token(), [account, k8s.get("secrets", "secret")]
    k8s.apply(documents, state="absent", wait=True)
    k8s.apply(documents)
    eventually(lambda: token() not in (None, old))
    assert not k8s.apply(documents)["changed"]
