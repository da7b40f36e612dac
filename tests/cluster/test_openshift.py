"""OpenShift's own APIs, made of CRDs and a proxy."""

import json

import pytest

from harness import manifests as m
from harness.sandbox import actions

PROJECTS = "/apis/project.openshift.io/v1/projects"


def also_serve(proxy, api_version, resource):
    def discover(relay):
        served = relay.server.plane.request("GET", relay.path)[1]
        relay.answer(200, {**served, "resources": [resource, *served["resources"]]})

    proxy.inject(f"^GET /apis/{api_version}$", discover, times=-1)


def forbid(verb):
    message = f'User "developer" cannot {verb} resource "projects"'
    return lambda relay: relay.answer(403, {"kind": "Status", "reason": "Forbidden", "message": message})


def test_a_template_is_stored_and_not_processed(k8s, proxy):
    k8s.apply([m.crd(k8s.group)])
    processed = {"name": "processedwidgets", "kind": "Widget", "namespaced": True, "verbs": ["create"]}
    also_serve(proxy, f"{k8s.group}/v1", processed)
    assert [actions(k8s.apply([m.widget(k8s.group)])) for _ in range(2)] == [["created"], ["unchanged"]]
    assert k8s.names("widgets") == ["widget"]


@pytest.fixture
def developer(k8s, proxy):
    """May request a project, and sees only those that exist. Like OpenShift, it carries out a request's dry run."""

    def grant(relay):
        request = json.loads(relay.sent)
        request["metadata"]["annotations"] = {"openshift.io/display-name": request.pop("displayName")}
        relay.answer(*k8s.plane.request("POST", PROJECTS, {**request, "kind": "Project"}))

    def read(relay):
        return relay.forward() if k8s.plane.request("GET", relay.path)[0] == 200 else forbid("get")(relay)

    crd = m.crd("project.openshift.io")
    crd["metadata"]["name"] = "projects.project.openshift.io"
    crd["spec"] |= {"scope": "Cluster", "names": {"kind": "Project", "plural": "projects"}}
    k8s.apply([crd])
    requests = {"name": "projectrequests", "kind": "ProjectRequest", "verbs": ["create", "list"]}
    also_serve(proxy, "project.openshift.io/v1", requests)
    proxy.inject("^POST .*/projectrequests", grant, times=-1)
    proxy.inject(f"^POST {PROJECTS}", forbid("create"), times=-1)
    proxy.inject(f"^GET {PROJECTS}/", read, times=-1)


def project(k8s, kind="Project"):
    return m.resource("project.openshift.io/v1", kind, k8s.name, displayName="Shop")


@pytest.mark.parametrize("kind", ["Project", "ProjectRequest"])
@pytest.mark.parametrize("options", [{}, {"apply": False}, {"preflight": True}])
def test_a_project_is_requested_once_and_never_in_check_mode(k8s, proxy, developer, kind, options):
    (foreseen,) = k8s.check([project(k8s, kind)], **options)["resources"]
    assert (foreseen["action"], foreseen["validated"], proxy.count("v1/projectrequests")) == ("created", False, 0)
    assert [actions(k8s.apply([project(k8s, kind)], **options)) for _ in range(2)] == [["created"], ["unchanged"]]
    stored = k8s.plane.request("GET", f"{PROJECTS}/{k8s.name}")[1]
    assert list(stored["metadata"]["annotations"].values()) == ["Shop"] and proxy.count("v1/projectrequests") == 1


@pytest.mark.parametrize("kind", ["Project", "ProjectRequest"])
def test_a_rollback_leaves_a_project_and_says_so(k8s, developer, kind):
    result = k8s.fail([project(k8s, kind), m.service("Bad")], rollback=True)
    assert result["resources"][0]["rolled_back"] is False
    assert k8s.plane.request("GET", f"{PROJECTS}/{k8s.name}")[0] == 200
