"""Fields that autoscalers, injectors, controllers and webhooks fill in."""

import base64
import contextlib
import json
import re

import pytest

from harness import manifests as m
from harness.control_plane import eventually
from harness.sandbox import actions, reasons
from harness.servers import Handler, Server


def scale(k8s, count, manager="kube-controller-manager", name="web"):
    k8s.edit("deployments", f"{name}/scale", {"spec": {"replicas": count}}, manager)


def replicas(k8s):
    return k8s.get("deployments", "web")["spec"]["replicas"]


def web(image="app:1", count=1):
    return m.deployment(spec={"replicas": count}, image=image)


@pytest.mark.parametrize("options", [{}, {"apply": False}, {"force": True}])
@pytest.mark.parametrize("is_in_task", [True, False])
def test_an_autoscalers_count_stays_through_an_upgrade(k8s, options, is_in_task):
    k8s.apply([m.autoscaler()])
    rest = [m.autoscaler()] * is_in_task
    k8s.apply([web(), *rest], **options)
    scale(k8s, 5)
    rerun = k8s.apply([web(), *rest], **options)
    assert not rerun["changed"] and "HorizontalPodAutoscaler" in reasons(rerun)
    assert k8s.apply([web("app:2"), *rest], **options)["changed"] and replicas(k8s) == 5


def test_scaling_between_the_read_and_the_write_is_not_undone(k8s, proxy):
    def scale_first(relay):
        scale(k8s, 5)
        relay.forward()

    k8s.apply([web(), m.autoscaler()])
    proxy.inject("^PATCH (?!.*dryRun).*deployments", scale_first)
    assert k8s.apply([web("app:2"), m.autoscaler()])["changed"] and replicas(k8s) == 5


def test_keda_may_scale_to_zero(k8s):
    crd = m.crd("keda.sh", versions=["v1alpha1"])
    crd["metadata"]["name"] = "scaledobjects.keda.sh"
    crd["spec"]["names"] = {"kind": "ScaledObject", "plural": "scaledobjects"}
    k8s.apply(
        [crd, m.resource("keda.sh/v1alpha1", "ScaledObject", "s", spec={"scaleTargetRef": {"name": "web"}}), web()]
    )
    scale(k8s, 0, "keda")
    assert "ScaledObject" in reasons(k8s.apply([web("app:2")])) and replicas(k8s) == 0


def test_a_count_that_a_person_changed_is_restored(k8s):
    k8s.apply([web(), m.autoscaler("other")])
    scale(k8s, 5, "kubectl")
    assert k8s.apply([web()])["changed"] and replicas(k8s) == 1


def test_the_count_is_ours_again_once_the_autoscaler_is_pruned(k8s):
    k8s.apply([web(), m.autoscaler()], apply_set="app", prune=True)
    scale(k8s, 5)
    assert (
        actions(k8s.apply([web(count=2)], apply_set="app", prune=True)) == ["configured", "pruned"]
        and replicas(k8s) == 2
    )


def test_without_the_right_to_list_autoscalers_their_mark_is_enough(k8s):
    limited = k8s.limit(["patch", "create", "get"], ["deployments"])
    k8s.apply([web(), m.autoscaler()])
    scale(k8s, 5)
    assert not k8s.apply([web()], **limited)["changed"]
    scale(k8s, 6, "kubectl")
    assert k8s.apply([web()], **limited)["changed"] and replicas(k8s) == 1


def test_giving_up_replicas_changes_nothing_even_for_a_moment(k8s):
    k8s.apply([web(count=4)])
    assert not k8s.apply([m.deployment()])["changed"]
    k8s.apply([m.deployment(image="app:2"), m.autoscaler()])
    stored = k8s.get("deployments", "web")
    assert (stored["spec"]["replicas"], stored["metadata"]["generation"]) == (4, 2)


@pytest.mark.parametrize("options", [{}, {"apply": False}, {"force": True}])
@pytest.mark.parametrize("spec", [{}, {"replicas": 2}])
def test_an_autoscalers_count_survives_a_recreate(k8s, options, spec):
    k8s.apply([m.deployment(spec=spec), m.autoscaler()], **options)
    scale(k8s, 5)
    renamed = m.deployment("other", spec) | {"metadata": {"name": "web"}}
    assert actions(k8s.apply([renamed], recreate=True, **options)) == ["replaced"] and replicas(k8s) == 5


def test_a_rerun_of_300_with_rules_and_autoscalers_costs_hardly_more(k8s, proxy):
    def requests(documents, **options):
        before = len(proxy.requests)
        assert not k8s.apply(documents, **options)["changed"]
        return len(proxy.requests) - before

    reads = [{"configMapRef": {"name": "c0"}}, {"secretRef": {"name": "s0"}}]
    documents = [m.deployment(f"d{n}", {"replicas": 1, "paused": True}, envFrom=reads) for n in range(100)]
    documents += [m.config_map(f"c{n}") for n in range(100)] + [m.secret(f"s{n}") for n in range(100)]
    k8s.apply(documents, concurrency=8)
    plain = requests(documents)
    rules = [
        {"target": {"kind": "Secret"}, "generate": ["password"], "keep": True},
        {"target": {"kind": "ConfigMap"}, "leave": ["data.a"]},
    ]
    options = {"rules": rules, "restart_on_config": True}
    k8s.apply(documents + [m.autoscaler(f"d{n}") for n in range(100)], concurrency=8, **options)
    for n in range(100):
        scale(k8s, 2, name=f"d{n}")
        k8s.edit("configmaps", f"c{n}", {"data": {"a": "1" if n == 0 else "theirs"}})
    assert requests(documents, **options) <= plain + 2


def authority(k8s):
    return base64.b64encode(k8s.plane.authority.certificate.read_bytes()).decode()


@pytest.mark.parametrize("placeholder", [{"caBundle": ""}, {"caBundle": "Cg=="}, {"caBundle": None}, {}])
def test_an_injected_bundle_stays_in_any_kind(k8s, placeholder):
    def release(timeout, client=placeholder):
        hook = {
            "name": "a.example.test",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": timeout,
        }
        hooks = [{**hook, "clientConfig": {"url": "https://127.0.0.1:1", **client}}]
        configuration = m.resource(
            "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", k8s.name, webhooks=hooks
        )
        return [m.crd(k8s.group), configuration, m.widget(k8s.group, spec={"webhooks": hooks})]

    k8s.apply(release(1))
    _, configuration, widget = release(1, {"caBundle": authority(k8s)})
    widget["metadata"]["annotations"] = {"cert-manager.io/inject-ca-from": "a/b"}
    k8s.edit("validatingwebhookconfigurations", k8s.name, configuration, "injector")
    k8s.edit("widgets", "widget", widget, "injector")
    assert [k8s.apply(release(timeout))["changed"] for timeout in (1, 2, 2, 3)] == [False, True, False, True]
    for holder in (k8s.get("validatingwebhookconfigurations", k8s.name), k8s.get("widgets", "widget")["spec"]):
        assert holder["webhooks"][0]["clientConfig"]["caBundle"] == authority(k8s)


def test_what_controllers_add_to_an_account_stays(k8s):
    def account(*names):
        return [
            m.resource("v1", "ServiceAccount", "app", secrets=[], imagePullSecrets=[{"name": name} for name in names])
        ]

    k8s.apply(account("old"))
    added = {"secrets": [{"name": "token"}], "imagePullSecrets": [{"name": "old"}, {"name": "registry"}]}
    k8s.edit("serviceaccounts", "app", added, "registry-controller")
    assert not k8s.apply(account("old"))["changed"]
    for names in (["new"], []):
        assert [k8s.apply(account(*names))["changed"] for _ in range(2)] == [True, False]
        stored = k8s.get("serviceaccounts", "app")
        assert [item["name"] for item in stored["imagePullSecrets"] + stored["secrets"]] == [
            *names,
            "registry",
            "token",
        ]


def test_a_template_that_does_not_speak_of_pull_secrets_leaves_them(k8s):
    def account(name):
        return m.ruled(
            m.resource("v1", "ServiceAccount", "app", imagePullSecrets=[{"name": name}]), leave="imagePullSecrets"
        )

    k8s.apply([account("first")])
    assert not k8s.apply([account("second")])["changed"]
    for options in ({}, {"apply": False}):
        k8s.apply([m.resource("v1", "ServiceAccount", "app", labels={"a": "b"})], file="label.yaml", **options)
        assert k8s.get("serviceaccounts", "app")["imagePullSecrets"] == [{"name": "first"}]


@pytest.mark.parametrize("options", [{}, {"apply": False}, {"force": True}])
def test_a_recreated_pod_is_scheduled_anew(k8s, options):
    k8s.apply([m.pod(nodeName="")], **options)
    binding = {"metadata": {"name": "pod"}, "target": {"name": "first"}}
    assert k8s.plane.request("POST", k8s.path("pods", "pod/binding"), binding)[0] == 201
    k8s.edit("pods", "pod/status", {"status": {"phase": "Succeeded"}}, "kubelet")
    assert actions(k8s.apply([m.pod(nodeName="", hostname="new")], recreate=True, **options)) == ["replaced"]
    assert "nodeName" not in k8s.get("pods", "pod")["spec"]


@pytest.mark.parametrize("options", [{}, {"apply": False}])
def test_a_bound_claim_is_unchanged(k8s, options):
    claim = m.claim(volumeName="", storageClassName=k8s.name)
    volume = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": k8s.name,
        "hostPath": {"path": "/none"},
    }
    k8s.apply([m.resource("v1", "PersistentVolume", k8s.name, spec=volume)], file="volume.yaml")
    k8s.apply([claim], wait=True, **options)
    assert not k8s.apply([claim], **options)["changed"]
    claim["metadata"]["labels"] = {"release": "2"}
    assert actions(k8s.apply([claim], **options)) == ["configured"]
    assert k8s.get("persistentvolumeclaims", "data")["spec"]["volumeName"] == k8s.name


def test_an_empty_address_keeps_the_one_given_and_is_refused_for_a_headless_service(k8s):
    k8s.apply([m.service("db", {"clusterIP": "None"}), m.service("web", {"clusterIP": ""})])
    result = k8s.fail([m.service(name, {"clusterIP": ""}) for name in ("web", "db")])
    assert actions(result) == ["unchanged", "failed"] and "spec.clusterIP: the field is immutable" in result["msg"]


class Mirror(Handler):
    """Points the first container at a mirror, adds a toleration, and puts a sidecar last. Or picks a storage class."""

    def do_POST(self):
        review = json.loads(self.body())
        request = review["request"]
        place, spec = "/spec", request["object"]["spec"]
        if "template" in spec:
            place, spec = "/spec/template/spec", spec["template"]["spec"]
        patch = [
            {
                "op": "replace",
                "path": f"{place}/containers/0/image",
                "value": f"mirror/{spec['containers'][0]['image']}",
            },
            {"op": "add", "path": f"{place}/tolerations/-", "value": {"key": "spot", "operator": "Exists"}},
        ]
        if "volumeClaimTemplates" in request["object"]["spec"]:
            patch = [{"op": "add", "path": "/spec/volumeClaimTemplates/0/spec/storageClassName", "value": "fast"}]
        elif request["operation"] == "CREATE":
            patch.append({"op": "add", "path": f"{place}/containers/-", "value": {"name": "side", "image": "side"}})
        encoded = base64.b64encode(json.dumps(patch).encode()).decode()
        self.answer(
            200,
            {
                **review,
                "response": {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch", "patch": encoded},
            },
        )


def tolerant(manifest):
    spec = manifest["spec"].get("template", manifest)["spec"]
    spec["tolerations"] = [{"key": "ours", "operator": "Exists"}]
    return manifest


@contextlib.contextmanager
def mutating(k8s, plural, operations, probe):
    with Server(Mirror, (k8s.plane.certificate, k8s.plane.key)) as server:
        hook = {
            "name": "mirror.example.test",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": k8s.name}},
            "rules": [{"apiGroups": ["*"], "apiVersions": ["v1"], "resources": [plural], "operations": operations}],
            "clientConfig": {"url": server.url, "caBundle": authority(k8s)},
        }
        k8s.create("mutatingwebhookconfigurations", {"metadata": {"name": k8s.name}, "webhooks": [hook]})
        path = f"{k8s.path(plural)}?dryRun=All"
        eventually(lambda: re.search("mirror/|'fast'", str(k8s.plane.request("POST", path, probe))))
        yield
        k8s.delete("mutatingwebhookconfigurations", k8s.name)


@pytest.mark.parametrize("operations", [["CREATE"], ["CREATE", "UPDATE"]])
@pytest.mark.parametrize(
    "options", [{"recreate": True}, {"recreate": True, "apply": False}, {"rules": [{"target": {}, "run": "on_change"}]}]
)
def test_a_job_that_admission_changed_is_not_recreated(k8s, operations, options):
    with mutating(k8s, "jobs", operations, tolerant(m.job())):
        k8s.apply([tolerant(m.job())], **options)
        uid = k8s.uid("jobs", "job")
        assert not k8s.apply([tolerant(m.job())], **options)["changed"] and k8s.uid("jobs", "job") == uid
        assert actions(k8s.apply([tolerant(m.job(image="app:2"))], **options)) == ["replaced"]
        assert k8s.get("jobs", "job")["spec"]["template"]["spec"]["containers"][0]["image"] == "mirror/app:2"


@pytest.mark.parametrize(("plural", "make"), [("jobs", m.job), ("pods", m.pod)])
def test_its_labels_can_still_change(k8s, plural, make):
    manifest = tolerant(make("one"))
    with mutating(k8s, plural, ["CREATE"], manifest):
        k8s.apply([manifest])
        spec, manifest["metadata"]["labels"] = k8s.get(plural, "one")["spec"], {"release": "2"}
        assert [actions(k8s.apply([manifest])) for _ in range(2)] == [["configured"], ["unchanged"]]
        assert k8s.get(plural, "one")["spec"] == spec


@pytest.mark.parametrize("options", [{}, {"apply": False}, {"force": True}])
def test_claim_templates_that_admission_changed_do_not_block_an_upgrade(k8s, options):
    def database(image):
        return m.workload("StatefulSet", "db", {"volumeClaimTemplates": [m.claim()]}, image=image)

    with mutating(k8s, "statefulsets", ["CREATE"], database("app:1")):
        runs = [k8s.apply([database(f"app:{n}")], recreate=True, **options) for n in (1, 1, 2, 2)]
    assert [actions(run)[0] for run in runs] == ["created", "unchanged", "configured", "unchanged"]
