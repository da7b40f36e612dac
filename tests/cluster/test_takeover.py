"""Objects that kubernetes.core or kubectl made."""

import pytest

from harness import manifests as m
from harness.control_plane import MARKER, eventually
from harness.sandbox import actions

pytestmark = pytest.mark.smoke
PROBE = {"httpGet": {"path": "/", "port": 80}}
MAKERS = {
    "kubernetes.core": lambda k8s, plural, manifest: k8s.create(plural, manifest, "OpenAPI-Generator"),
    "kubectl apply": lambda k8s, _, manifest: k8s.kubectl("apply", "-f-", documents=[manifest]),
    "kubectl server-side": lambda k8s, _, manifest: k8s.kubectl("apply", "--server-side", "-f-", documents=[manifest]),
}


def container(k8s):
    return k8s.get("deployments", "web")["spec"]["template"]["spec"]["containers"][0]


@pytest.mark.parametrize("maker", MAKERS)
def test_declared_fields_become_ours_and_others_stay(k8s, proxy, maker):
    full = m.deployment(livenessProbe=PROBE, ports=[{"containerPort": 80}], resources={"limits": {"cpu": 0.5}})
    full["metadata"]["labels"] = {"ours": "1"}
    MAKERS[maker](k8s, "deployments", full)
    theirs = {"metadata": {"labels": {"theirs": "1"}}, "spec": {"template": {"spec": m.pod_spec(env=[{"name": "T"}])}}}
    k8s.edit("deployments", "web", theirs, "OpenAPI-Generator", "strategic-merge")
    template = k8s.get("deployments", "web")["spec"]["template"]
    for result in (k8s.check([full]), k8s.apply([full])):
        assert actions(result) == ["unchanged"] and not result["warnings"]
    live = k8s.get("deployments", "web")
    assert live["spec"]["template"] == template and "last-applied" not in str(live["metadata"].get("annotations"))
    proxy.requests.clear()
    assert not k8s.apply([full])["changed"] and not proxy.writes()

    assert actions(k8s.apply([m.deployment()])) == ["configured"]
    assert not {"livenessProbe", "ports"} & container(k8s).keys() and container(k8s)["env"] == [{"name": "T"}]
    assert k8s.get("deployments", "web")["metadata"]["labels"] == {"theirs": "1"}


def test_a_secrets_keys_become_ours_and_its_copy_is_never_shown(k8s):
    k8s.kubectl("apply", "-f-", documents=[m.secret(stringData={"a": MARKER, "b": "x"})])
    assert k8s.check([m.secret(stringData={"a": "new"})])["diff"]
    assert not k8s.apply([m.secret(stringData={"a": MARKER, "b": "x"})])["changed"]
    assert k8s.apply([m.secret(stringData={"a": MARKER})])["result"]["hidden_data"] == ["a"]


def test_an_aggregated_role_keeps_its_rules(k8s):
    api, labels = "rbac.authorization.k8s.io/v1", {"part-of": k8s.name}
    part = m.resource(api, "ClusterRole", f"{k8s.name}-part", labels=labels, rules=m.rights(["get"])[0]["rules"])
    whole = m.resource(
        api, "ClusterRole", k8s.name, rules=[], aggregationRule={"clusterRoleSelectors": [{"matchLabels": labels}]}
    )
    k8s.apply([part, whole])
    eventually(lambda: k8s.get("clusterroles", k8s.name)["rules"])
    result = k8s.apply([whole])
    assert not result["changed"] and result["result"]["rules"]


@pytest.mark.parametrize("maker", [*MAKERS, "us"])
def test_a_deployment_can_switch_to_recreate(k8s, maker):
    MAKERS.get(maker, lambda *_: k8s.apply([m.deployment()]))(k8s, "deployments", m.deployment())
    documents = [m.deployment(spec={"strategy": {"type": "Recreate"}})]
    assert actions(k8s.check(documents)) == actions(k8s.apply(documents)) == ["configured"]
    assert k8s.get("deployments", "web")["spec"]["strategy"] == {"type": "Recreate"}
    assert actions(k8s.apply(documents)) == ["unchanged"]


def test_a_probe_can_leave_where_the_server_will_not_show_its_defaults(k8s):
    def partial(**container):
        spec = {"template": {"spec": {"containers": [{"name": "app", **container}]}}}
        return [m.resource("apps/v1", "Deployment", "web", spec=spec)]

    k8s.create("deployments", m.deployment(livenessProbe=PROBE), "OpenAPI-Generator")
    assert not k8s.apply(partial(livenessProbe=PROBE))["changed"]
    k8s.apply(partial())
    assert "livenessProbe" not in container(k8s)


def test_a_patch_can_switch_to_recreate_too(k8s):
    k8s.apply([m.deployment()])
    documents = [m.deployment(spec={"strategy": {"type": "Recreate"}})]
    assert [k8s.apply(documents, apply=False)["changed"] for _ in range(2)] == [True, False]
