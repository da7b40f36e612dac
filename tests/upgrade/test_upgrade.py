"""What earlier releases stored is read whole."""

import base64
import gzip
import json
import time
from pathlib import Path

import pytest
import yaml

from harness import manifests as m
from harness.charts import Helm
from harness.sandbox import Sandbox, actions, by_name
from upgrade import scenario

pytestmark = pytest.mark.smoke
# As commit 4cba5fb, the release 0.1.0, wrote it.
RECORDING = json.loads(Path(__file__).with_name("format-1.json").read_text())
OLDER_THAN_THE_SET = ("whole", "labelled", "scaled")


@pytest.fixture
def k8s(plane, tmp_path):
    k8s = Sandbox(plane, tmp_path, scenario.NAMESPACE)
    for is_older in (True, False):
        for plural, item in RECORDING:
            if (item["metadata"]["name"] in OLDER_THAN_THE_SET) == is_older:
                restore(k8s, plural, item)
        # Creation times are in whole seconds.
        time.sleep(1.1 * is_older)
    return k8s


def restore(k8s, plural, item):
    metadata = {key: value for key, value in item["metadata"].items() if key not in ("uid", "resourceVersion")}
    spec = {key: value for key, value in item.get("spec", {}).items() if not key.startswith("clusterIP")}
    k8s.create(plural, {**item, "metadata": metadata, **({"spec": spec} if spec else {})})
    managers = [{"op": "add", "path": "/metadata/managedFields", "value": metadata["managedFields"]}]
    k8s.edit(plural, metadata["name"], managers, kind="json")


def test_a_rerun_writes_only_a_first_revision_and_what_leaves_the_templates_goes(k8s, proxy):
    for documents, options in scenario.tasks():
        result = k8s.apply(documents, **options)
        assert set(actions(result)) == {"unchanged"} and not result["changed"] and not result["warnings"]
    assert [k8s.history(name)["revision"] for name in ("shop", "patched")] == [1, 1]
    assert (
        all("/secrets/" in line for line in proxy.writes())
        and k8s.get("deployments", "web")["metadata"]["generation"] == 1
    )

    for name, options in (("plain", {"file": "plain.yaml.j2"}), ("scoped", {"field_scope": "scope"})):
        assert k8s.apply([m.config_map(name)], **options)["result"]["data"] == {"a": "1"}
    assert by_name(k8s.apply([m.config_map("kept")], **scenario.PATCHED)) == {"kept": "unchanged", "dropped": "pruned"}

    members = scenario.members()
    container = members["web"]["spec"]["template"]["spec"]["containers"][0]
    del container["env"]
    result = k8s.apply([members["config"], members["web"]], **scenario.SET)
    assert by_name(result) == {
        result["resources"][0]["name"]: "unchanged",
        "web": "configured",
        **dict.fromkeys(["front", "worker", "whole"], "pruned"),
        **dict.fromkeys(["labelled", "scaled"], "released"),
    }
    assert "env" not in k8s.get("deployments", "web")["spec"]["template"]["spec"]["containers"][0]
    assert k8s.get("deployments", "scaled")["spec"]["replicas"] == 2


def restored(plane, folder, number):
    k8s = Sandbox(plane, folder, f"{scenario.NAMESPACE}{number}")
    for plural, item in json.loads(Path(__file__).with_name(f"format-{number}.json").read_text()):
        restore(k8s, plural, item)
    return k8s


def test_of_what_0_2_0_stored_only_a_chart_changes(plane, tmp_path):
    k8s = restored(plane, tmp_path, "2")
    assert (k8s.history("one")["revision"], len(k8s.history("one")["members"])) == (None, 3)
    for documents, options in scenario.tasks_of_format_2(Helm(k8s, 4)):
        result = k8s.apply(documents, **options)
        is_chart = "chart" in options
        assert set(actions(result)) == {"configured" if is_chart else "unchanged"} and not result["warnings"]
        assert result["changed"] == is_chart and not k8s.apply(documents, **options)["changed"]
    sets = json.loads(k8s.run("list", "-ojson"))["sets"]
    assert [(found["name"], found["revision"]) for found in sets] == [("db", 1), ("one", 1), ("two", 1)]


def test_a_set_that_hosts_shared_in_0_2_0_is_refused_and_then_split_without_a_deletion(plane, tmp_path):
    k8s = restored(plane, tmp_path, "2-shared")
    uids = [k8s.uid("configmaps", name) for name in ("blue", "common", "red")]
    k8s.apply([m.config_map("common")], apply_set="app")
    (refused,) = scenario.play_of_hosts(k8s, "app", "--limit", "red")
    assert refused["failed"] and "Split it in two steps" in refused["msg"]

    # The host 'blue' is down, so its object is in no new set when the old one goes.
    assert not scenario.play_of_hosts(k8s, "app-{{ inventory_hostname }}", "--limit", "red")[0]["failed"]
    second_step = yaml.safe_load(refused["msg"].partition("this task once: ")[2].rpartition("}")[0] + "}")
    assert actions(k8s.apply(**second_step)) == ["released"] * 3 and not k8s.get("secrets", "app")
    assert not any(result["failed"] for result in scenario.play_of_hosts(k8s, "app-{{ inventory_hostname }}"))
    assert [item["metadata"]["uid"] for item in k8s.list("configmaps")] == uids
    for host in ("red", "blue"):
        k8s.apply(state="absent", apply_set=f"app-{host}")
    assert not k8s.names("configmaps")


def test_what_0_3_0_stored_gives_its_history_its_backup_and_its_way_back(plane, tmp_path):
    k8s = restored(plane, tmp_path, "3")
    history = [(entry["status"], entry["note"]) for entry in k8s.history()["history"]]
    assert history == [("failed", "release 3"), ("deployed", "release 2"), ("superseded", "release 1")]
    (backup,) = (item for item in k8s.list("secrets") if "backup" in item["metadata"]["name"])
    saved = json.loads(gzip.decompress(base64.b64decode(backup["data"]["part"])))["object"]["data"]["password"]

    documents, options = scenario.tasks_of_format_3()[-1]
    result = k8s.apply(documents, **options)
    assert (actions(result), result["revision"]) == (["unchanged", "created", "replaced"], 3)
    assert actions(k8s.apply(revision=1, **options)) == ["configured", "replaced"]
    assert (k8s.get("configmaps", "config")["data"], k8s.get("secrets", "secret")["data"]["password"]) == (
        {"a": "1"},
        saved,
    )


@pytest.mark.parametrize("number", ["2-chart", "3-chart"])
def test_a_release_continues_with_its_pods_its_random_values_and_no_hook(plane, tmp_path, number):
    k8s = restored(plane, tmp_path, number)
    helm = Helm(k8s, 4)

    def essence():
        secrets = [k8s.get("secrets", name).get("data") for name in ("app", "once", "random")]
        return secrets, k8s.get("deployments", "web")["spec"], k8s.uid("configmaps", "hook")

    before = essence()
    for changes in (number == "2-chart", False):
        result = k8s.apply(**scenario.task_with_random_values(helm))
        assert result["changed"] == changes and not result["warnings"] and essence() == before
    # Another API makes the task render the chart again, to see whether that matters.
    k8s.apply([m.crd(f"later.{k8s.group}")], file="crd.yaml")
    assert not k8s.apply(**scenario.task_with_random_values(helm))["changed"]
    assert helm.statuses() == ["deployed"] and not k8s.get("secrets", "k8s-template.chart.app")

    pasted = [{"target": {"kind": "Secret", "name": "random"}, "leave": ["stringData.password"]}]
    assert by_name(k8s.apply(**scenario.task_with_random_values(helm, a=1), rules=pasted))["random"] == "unchanged"
    helm.run("uninstall", "app")
    assert not k8s.get("deployments", "web") and not k8s.get("serviceaccounts", "bare")
