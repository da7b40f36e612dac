"""An option either has its effect, or is refused."""

import json
import time

import pytest
import yaml

from harness import manifests as m
from harness.control_plane import MARKER, eventually
from harness.playbooks import write_files
from harness.sandbox import actions, by_name


@pytest.mark.parametrize("option", [{"fail_fast": True}, {"wait_condition": {"type": "Available"}}])
def test_an_option_of_a_wait_implies_it_unless_wait_is_false(k8s, option):
    assert k8s.fail([m.deployment()], wait_timeout=1, **option)["resources"][0]["error"]["reason"] == "Timeout"
    assert "ready" not in k8s.apply([m.deployment()], wait=False, **option)["resources"][0]


def test_what_the_template_holds_back_is_not_waited_for(k8s):
    job = m.job()
    job["spec"]["suspend"] = True
    assert actions(k8s.apply([m.deployment(spec={"paused": True}), job], wait=True, wait_timeout=5)) == ["created"] * 2


def test_a_sidecar_that_the_kubelet_has_ended_is_no_crash(k8s):
    job = m.job()
    job["spec"]["completions"] = 4
    job["spec"]["template"]["spec"]["initContainers"] = [{"name": "proxy", "image": "p:1", "restartPolicy": "Always"}]
    running = k8s.start([job], fail_fast=True)

    def ended(name, code):
        state = {"terminated": {"exitCode": code}}
        return [{"name": name, "image": "i", "imageID": "", "ready": False, "restartCount": 0, "state": state}]

    status = {"phase": "Succeeded", "initContainerStatuses": ended("proxy", 143), "containerStatuses": ended("app", 0)}
    for number in range(4):
        pod = eventually(lambda: [pod for pod in k8s.list("pods") if pod["status"]["phase"] == "Pending"])[0]
        # fail_fast gives a cause some seconds to heal.
        time.sleep(12 * (number == 3))
        k8s.edit("pods", f"{pod['metadata']['name']}/status", {"status": status})
    assert k8s.finish(running)["resources"][0]["ready"]


def test_a_patch_selects_by_the_labels_of_live_objects(k8s):
    k8s.apply([m.config_map(name, labels={"tier": tier}) for name, tier in (("a", "web"), ("b", "web"), ("c", "db"))])
    patch = {
        "state": "patched",
        "kind": "ConfigMap",
        "label_selectors": ["tier=web"],
        "definition": {"data": {"b": "2"}},
    }
    assert by_name(k8s.apply(name="a", **patch)) == {"a": "configured"}
    assert by_name(k8s.apply(name="c", **patch)) == {"c": "skipped"}
    assert by_name(k8s.apply(**patch)) == {"a": "unchanged", "b": "configured"}
    assert k8s.get("configmaps", "c")["data"] == {"a": "1"}


def test_the_namespace_reaches_a_file(k8s):
    crd = m.crd(k8s.group)
    crd["spec"]["scope"] = "Cluster"
    cluster = m.resource("postgresql.example.test/v1", "Cluster", "db")
    documents = [m.namespace("n"), crd, m.widget(k8s.group), m.secret(), m.config_map(namespace="n"), cluster]
    k8s.apply(documents, state="rendered", dest="out.yaml")
    written = [
        document["metadata"].get("namespace") for document in yaml.safe_load_all((k8s.folder / "out.yaml").read_text())
    ]
    assert written == [None, None, None, k8s.name, "n", k8s.name]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"force": True, "apply": True}, "mutually exclusive"),
        ({"force": True, "state": "patched"}, "replace the whole object"),
        ({"server_side_apply": {"field_manager": "me"}}, "needs 'apply: true'"),
        ({"drift": "remove"}, "needs 'apply: true'"),
        ({"images": [{"name": "app", "newTag": 1.2}]}, "'images.newTag' must be in quotes"),
        ({"state": "rendered", "dest": "f", "rules": [{"target": {}, "generate": ["a"]}]}, "needs the cluster"),
    ],
)
def test_a_combination_that_cannot_work_is_refused(k8s, options, words):
    assert words in k8s.fail(definition=m.secret(), **options)["msg"] and not k8s.names("secrets")


@pytest.mark.parametrize(
    ("api_version", "kind"), [("authentication.k8s.io/v1", "TokenRequest"), ("policy/v1", "Eviction")]
)
def test_a_subresource_is_called_one(k8s, api_version, kind):
    message = k8s.fail([m.resource(api_version, kind, "default")])["msg"]
    assert "subresource" in message and "kind_timeout" not in message


def test_istios_placeholder_stays_and_an_add_ons_group_is_not_built_in(k8s):
    spark = m.resource("sparkoperator.k8s.io/v1", "SparkApplication", "pi", spec={"image": "apache/spark:4"})
    policy = {"image_scope": "all", "registry_mirrors": {"docker.io": "r.test/hub"}, "allowed_registries": ["r.test"]}
    result = k8s.apply([m.deployment(image="auto"), spark], state="rendered", **policy)
    assert result["images"] == ["r.test/hub/apache/spark:4"]
    assert result["documents"][0]["spec"]["template"]["spec"]["containers"][0]["image"] == "auto"


def test_the_command_line_leaves_a_plain_manifest_as_it_is(k8s):
    data = {"run.sh": 'n=${#files[@]}\nbackup "$n"\nname=${name%#}\n', "rule": "{{ $labels.tag }} on {{instance}}"}
    k8s.run("apply", "-f", k8s.write([m.config_map(data=data)]), "-e", "tag=1")
    assert k8s.get("configmaps", "config")["data"] == data
    k8s.run("apply", "-f", k8s.write([m.config_map(data={"a": "v{{ tag }}"})]), "-e", "tag=1")
    assert k8s.get("configmaps", "config")["data"] == {"a": "v1"}


def test_a_value_of_an_env_file_is_plain_text(k8s):
    write_files(k8s.folder, {"a.env": "A=x{{ y }}{#z # why\n", "b.env": "A=x #y\n"})
    template = k8s.write(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {a: {{ A | to_json }} } }", "t.j2"
    )
    k8s.run("apply", template, "-e@a.env")
    assert k8s.get("configmaps", "c")["data"] == {"a": "x{{ y }}{#z"}
    assert "b.env: line 1" in k8s.run("apply", template, "-e@b.env", status=1)


def test_an_empty_variable_does_not_wipe_a_password(k8s):
    template = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n  password: {{ pw }}\n"
    k8s.apply(template, template_vars={"pw": MARKER})
    before = k8s.get("secrets", "s")
    for password in ("", "~", f"&{MARKER}", f"#{MARKER}"):
        assert "app.yaml:5" in k8s.fail(template, template_vars={"pw": password})["msg"]
    assert k8s.get("secrets", "s") == before


def test_a_secrets_value_is_masked_in_the_tasks_other_objects(k8s):
    def documents(password):
        values = {"password": password, "user": "shop", "port": "5432"}
        return [m.secret(stringData=values), m.config_map("shop", {"url": f"db://shop:{password}@db:5432"})]

    # The sandbox checks every result for the marker.
    assert "db://shop:***@db:5432" in json.dumps(k8s.check(documents(MARKER))["diff"])
    assert "db://shop:***@db:5432" in k8s.run("diff", k8s.write(documents(MARKER)), "-o", "markdown", status=1)
    k8s.apply(documents(MARKER))
    k8s.check([m.secret(stringData={"password": "another"}), m.config_map("shop")])
