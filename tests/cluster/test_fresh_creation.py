"""An upgrade ends as a fresh creation would, also where the server derives defaults or a list repeats a key."""

import copy
import random

import pytest

from harness import manifests as m
from harness.sandbox import actions

PROBES = [{"httpGet": {"port": 80}}, {"tcpSocket": {"port": 80}}, {"exec": {"command": ["true"]}}]
A, B = ({"name": name, "value": "1"} for name in "AB")
ENVS = [[A], [A, B], [A, B, {**A, "value": "$(A)2"}], [B, {**B, "value": "3"}, {**B, "value": "4"}]]
HTTP, ADMIN, UDP = (
    {"name": "http", "containerPort": 80},
    {"name": "admin", "containerPort": 80},
    {"name": "udp", "containerPort": 80, "protocol": "UDP"},
)


def some(rng, **choices):
    """Each key has one of its values, or is left out."""
    picked = {key: rng.choice([None, *values]) for key, values in choices.items()}
    return {key: copy.deepcopy(value) for key, value in picked.items() if value is not None}


def pod_spec(rng):
    container = some(
        rng,
        imagePullPolicy=[None, None, "Always", "Never"],
        env=ENVS,
        ports=[[HTTP], [HTTP, ADMIN], [UDP, HTTP]],
        readinessProbe=PROBES,
    )
    spec = m.pod_spec(rng.choice(["app", "app:1", "app:latest", f"app@sha256:{'0' * 64}"]), **container)
    account = some(rng, **{rng.choice(["serviceAccount", "serviceAccountName"]): ["one", "two"]})
    aliases = [[{"ip": "10.0.0.1", "hostnames": [name]} for name in names] for names in ("a", "ab")]
    volumes = [[{"name": "v"}], [{"name": "v", "configMap": {"name": "c"}}]]
    return spec | account | some(rng, hostAliases=aliases, volumes=volumes, hostNetwork=[False])


def workload(kind, key, strategies):
    def make(rng):
        manifest = m.workload(kind, "x", some(rng, **{key: strategies}))
        manifest["spec"]["template"]["spec"] = pod_spec(rng)
        return manifest

    return make


def cron_job(rng):
    template = {"spec": {**pod_spec(rng), "restartPolicy": "Never"}}
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": {"template": template}}}
    return m.resource("batch/v1", "CronJob", "x", spec=spec)


def policy(rng):
    rules = [[], [{"ports": [{"port": 80}]}]]
    spec = some(rng, ingress=rules, egress=rules, policyTypes=[None, None, ["Egress"], ["Ingress", "Egress"]])
    return m.resource("networking.k8s.io/v1", "NetworkPolicy", "x", spec={"podSelector": {}, **spec})


def service(rng):
    tcp, udp = {"name": "t", "port": 53}, {"name": "u", "port": 53, "protocol": "UDP"}
    spec = some(rng, type=["NodePort", "LoadBalancer"], sessionAffinity=["ClientIP"])
    return m.service("x", {**spec, "ports": rng.choice([[tcp], [udp], [tcp, udp], [{**tcp, "targetPort": 5353}]])})


def autoscaler(rng):
    manifest = m.autoscaler("x")
    memory = {"type": "Resource", "resource": {"name": "memory", "target": {"type": "Value", "averageValue": "1Gi"}}}
    behaviours = [{direction: {"stabilizationWindowSeconds": 9}} for direction in ("scaleUp", "scaleDown")]
    manifest["spec"] |= some(rng, metrics=[[memory]], behavior=behaviours, minReplicas=[2])
    return manifest


KINDS = {
    "deployments": workload("Deployment", "strategy", [{"type": "Recreate"}, {"rollingUpdate": {"maxSurge": 2}}]),
    "daemonsets": workload("DaemonSet", "updateStrategy", [{"type": "OnDelete"}]),
    "statefulsets": workload("StatefulSet", "updateStrategy", [{"type": "OnDelete"}]),
    "cronjobs": cron_job,
    "networkpolicies": policy,
    "services": service,
    "horizontalpodautoscalers": autoscaler,
}


def named(manifest, name):
    return {**manifest, "metadata": {"name": name}}


def spec_of(k8s, plural, name):
    """Without the addresses and ports that the server picks."""
    spec = {key: value for key, value in k8s.get(plural, name)["spec"].items() if not key.startswith("clusterIP")}
    for port in spec.get("ports", []):
        port.pop("nodePort", None)
    return spec


@pytest.mark.smoke
@pytest.mark.parametrize("plural", KINDS)
def test_a_then_b_is_b_on_its_own(k8s, plural):
    rng = random.Random(plural)
    versions = [[KINDS[plural](rng) for _ in range(12)] for _ in range(3)]
    for step, version in enumerate(versions):
        documents = [named(manifest, f"old{index}") for index, manifest in enumerate(version)]
        predicted = k8s.check(documents)
        assert actions(k8s.apply(documents)) == actions(predicted)
        assert set(actions(k8s.apply(documents))) == {"unchanged"}
        k8s.apply([named(manifest, f"new{step}-{index}") for index, manifest in enumerate(version)])
        for index in range(len(version)):
            history = [earlier[index]["spec"] for earlier in versions[: step + 1]]
            assert spec_of(k8s, plural, f"old{index}") == spec_of(k8s, plural, f"new{step}-{index}"), history


@pytest.mark.parametrize("apply", [True, False])
def test_a_network_policy_gains_and_loses_egress(k8s, apply):
    for egress, expected in (([], ["Ingress"]), ([{}], ["Ingress", "Egress"]), ([], ["Ingress"])):
        spec = {"podSelector": {}, "ingress": [{}], "egress": egress}
        documents = [m.resource("networking.k8s.io/v1", "NetworkPolicy", "p", spec=spec)]
        assert k8s.apply(documents, apply=apply)["changed"] and not k8s.apply(documents, apply=apply)["changed"]
        assert k8s.get("networkpolicies", "p")["spec"]["policyTypes"] == expected


def test_a_pull_policy_that_somebody_has_chosen_stays(k8s):
    k8s.apply([m.deployment(image="app:1")])
    chosen = {"spec": {"template": {"spec": {"containers": [{"name": "app", "imagePullPolicy": "Never"}]}}}}
    k8s.edit("deployments", "web", chosen, kind="strategic-merge")
    k8s.apply([m.deployment(image="app:latest")])
    assert k8s.get("deployments", "web")["spec"]["template"]["spec"]["containers"][0]["imagePullPolicy"] == "Never"


@pytest.mark.parametrize("key", ["serviceAccount", "serviceAccountName"])
def test_a_patch_changes_and_removes_the_account_by_either_name(k8s, key):
    for name in ("one", "two", None):
        manifest = m.deployment()
        manifest["spec"]["template"]["spec"][key] = name
        k8s.apply([manifest], apply=False)
        assert k8s.get("deployments", "web")["spec"]["template"]["spec"].get("serviceAccountName") == name


@pytest.mark.parametrize("options", [{"apply": True, "apply_set": "app", "prune": True}, {"apply": False}])
def test_repeated_keys_are_created_upgraded_and_rerun(k8s, options):
    steps = [([A, B], [HTTP]), (ENVS[2], [HTTP, ADMIN]), ([A, B, {**A, "value": "3"}], [HTTP, ADMIN, UDP])]
    for name, order in (("web", steps), ("other", steps[1:])):
        for env, ports in order:
            documents = [m.deployment(name, env=env, ports=ports)]
            task = {**options, **({"apply_set": name} if "prune" in options else {})}
            assert k8s.apply(documents, **task)["changed"] and not k8s.apply(documents, **task)["changed"]
            container = k8s.get("deployments", name)["spec"]["template"]["spec"]["containers"][0]
            assert container["env"] == env and container["ports"] == [{"protocol": "TCP", **port} for port in ports]


def test_a_patch_adds_a_second_protocol_to_a_port(k8s):
    udp, tcp = ({"name": name.lower(), "port": 53, "protocol": name} for name in ("UDP", "TCP"))
    for name, added in (("both", [tcp, udp]), ("alone", [tcp])):
        k8s.apply([m.service(name, {"ports": [udp]})], apply=False)
        documents = [m.service(name, {"ports": added})]
        assert k8s.apply(documents, apply=False)["changed"] and not k8s.apply(documents, apply=False)["changed"]
        assert sorted(port["protocol"] for port in k8s.get("services", name)["spec"]["ports"]) == ["TCP", "UDP"]


def test_a_rollback_restores_repeated_keys(k8s):
    k8s.apply([m.deployment(env=ENVS[2])])
    k8s.fail([m.deployment(env=ENVS[3]), m.config_map("Bad")], rollback=True)
    assert k8s.get("deployments", "web")["spec"]["template"]["spec"]["containers"][0]["env"] == ENVS[2]


def test_a_service_cannot_silently_stay_headless(k8s):
    k8s.apply([m.service(spec={"clusterIP": "None"})])
    assert "spec.clusterIP: the field is immutable" in k8s.fail([m.service()])["msg"]
    assert actions(k8s.apply([m.service()], recreate=True)) == ["replaced"]
    assert k8s.get("services", "web")["spec"]["clusterIP"] != "None"


def test_a_patch_of_one_list_with_repeated_keys_keeps_the_other(k8s):
    ports = [{"containerPort": 53, "protocol": protocol} for protocol in ("TCP", "UDP")]
    for value in "23":
        env = [{"name": "A", "value": "1"}, {"name": "A", "value": value}]
        k8s.apply(definition=m.deployment(env=env, ports=ports))
    (container,) = k8s.get("deployments", "web")["spec"]["template"]["spec"]["containers"]
    assert (container["env"][-1]["value"], container["ports"]) == ("3", ports)
