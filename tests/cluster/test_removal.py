"""A task deletes no more than was asked, and in an order that lets finalizers finish."""

import pytest

from harness import manifests as m
from harness.control_plane import eventually
from harness.playbooks import write_files
from harness.sandbox import actions, by_name

SET = {"apply_set": "app", "prune": True}


@pytest.mark.parametrize("has_template", [True, False])
def test_removing_a_set_obeys_keep_marks_and_allow_delete(k8s, has_template):
    documents = [m.config_map("first"), m.claim(), m.ruled(m.secret(), keep="true"), m.config_map("last")]
    k8s.apply(documents, **SET)
    given = documents if has_template else None
    expected = {"first": "deleted", "data": "failed", "secret": "released", "last": "deleted"}
    for result in (k8s.check(given, state="absent", fails=True, **SET), k8s.fail(given, state="absent", **SET)):
        assert {name: action.replace("pruned", "deleted") for name, action in by_name(result).items()} == expected
        assert "Add PersistentVolumeClaim to allow_delete" in result["msg"]
    assert "deletionTimestamp" not in k8s.get("persistentvolumeclaims", "data")["metadata"]
    k8s.apply(given, state="absent", allow_delete=["PersistentVolumeClaim"], wait=True, **SET)
    assert k8s.names("secrets") == ["secret"] and not k8s.names("persistentvolumeclaims")


@pytest.mark.parametrize(
    "naming",
    [{"kind": "ConfigMap", "name": "config"}, {"definition": m.config_map()}, {"kind": "cm", "label_selectors": ["a"]}],
)
def test_a_task_that_names_one_object_of_a_set_deletes_only_that(k8s, naming):
    k8s.apply([m.config_map(labels={"a": "1"}), m.secret()], apply_set="app")
    assert by_name(k8s.apply(state="absent", apply_set="app", **naming)) == {"config": "deleted"}
    assert k8s.get("secrets", "secret") and k8s.history()["status"] == "deployed"


def test_the_set_goes_with_its_only_object(k8s):
    for state in ("present", "absent"):
        k8s.apply(definition=m.config_map(), apply_set="app", state=state)
    assert not k8s.names("secrets")


def test_a_removal_that_is_not_clear_about_its_objects_deletes_nothing(k8s):
    k8s.apply([m.config_map()])
    everything = {"state": "absent", "kind": "ConfigMap", "delete_all": True}
    in_context = {"kubeconfig": k8s.plane.config(namespace=k8s.name)}
    for options, words in (
        ({**everything, **in_context, "namespace": ""}, "'namespace' is empty"),
        ({**everything, "context": ""}, "'context' is empty"),
        ({"state": "absent", "kind": "ConfigMap"}, "does not say which ConfigMap"),
        ({"state": "absent", "definition": m.config_map(), "name": "other"}, "says to delete 'other'"),
        (
            {"state": "absent", "definition": m.config_map(namespace=""), **in_context, "namespace": None},
            "metadata.namespace is empty",
        ),
    ):
        assert words in k8s.fail(**options)["msg"]
    assert k8s.get("configmaps", "config")


def test_the_flag_namespace_refuses_a_document_of_another(k8s):
    documents = [m.namespace(k8s.other), m.config_map(namespace=k8s.other)]
    k8s.apply(documents)
    assert "but --namespace says" in k8s.run("delete", "-f", k8s.write(documents), status=1)
    assert k8s.get("configmaps", "config", k8s.other)


@pytest.mark.parametrize("renamed", ["db.yaml.j2", "db.yaml.tpl", "db.ymal", "db"])
def test_a_manifest_that_was_not_read_stops_pruning(k8s, renamed):
    k8s.write([m.config_map()], "app/config.yaml")
    k8s.write([m.secret()], "app/db.yaml")
    write_files(k8s.folder, {"app/README.md": "apiVersion: v1\n", "app/notes.txt": "nothing"})
    k8s.apply(src="app", **SET)
    (k8s.folder / "app/db.yaml").rename(k8s.folder / "app" / renamed)
    assert f"app/{renamed} was not read" in k8s.fail(src="app", **SET)["msg"] and k8s.get("secrets", "secret")
    (k8s.folder / "app" / renamed).rename(k8s.folder / "app/_db.j2")
    assert actions(k8s.apply(src="app", **SET)) == ["unchanged", "pruned"]


def test_config_that_the_task_still_names_is_not_pruned(k8s):
    k8s.apply([m.crd(k8s.group)], file="crd.yaml")
    users = [
        m.widget(k8s.group, spec={"login": "secret"}),
        m.deployment(envFrom=[{"configMapRef": {"name": "config"}}]),
    ]
    k8s.apply([m.secret(stringData={"a": "1"}), m.config_map(), *users], **SET)
    k8s.apply([m.secret(stringData={"a": "2"}), m.config_map(), *users], append_hash=True, **SET)
    assert k8s.get("secrets", "secret")["data"] == {"a": "Mg=="}
    result = k8s.apply(users, **SET)
    assert by_name(result)["secret"] == "skipped" and "still names it" in "".join(result["warnings"])
    assert k8s.get("secrets", "secret") and k8s.get("configmaps", "config")


@pytest.mark.parametrize("options", [{"state": "absent"}, {"state": "absent", "concurrency": 4, **SET}, SET])
def test_a_custom_resource_is_gone_before_its_operator_is_deleted(k8s, options):
    k8s.apply([m.crd(k8s.group)], file="crd.yaml")
    documents = [m.config_map(), m.widget(k8s.group), m.deployment(), *m.rights(["get"])]
    k8s.apply(documents, **(SET if "prune" in options else {}))
    k8s.edit("widgets", "widget", {"metadata": {"finalizers": ["example.test/clean-up"]}})
    given = documents if "state" in options else documents[:1]
    # The second run meets a resource that is terminating already.
    for _ in range(2):
        assert "example.test/clean-up" in k8s.fail(given, wait_timeout=1, **options)["msg"]
        assert k8s.get("deployments", "web")
    running = k8s.start(given, **options)
    k8s.edit("widgets", "widget", {"metadata": {"finalizers": None}})
    k8s.finish(running)
    assert not k8s.get("deployments", "web")


@pytest.mark.parametrize("concurrency", [1, 8])
def test_a_token_follows_its_account(k8s, concurrency):
    token = m.secret(
        annotations={"kubernetes.io/service-account.name": "ci"}, type="kubernetes.io/service-account-token"
    )
    result = k8s.apply([token, m.service(), m.resource("v1", "ServiceAccount", "ci")], concurrency=concurrency)
    assert [resource["name"] for resource in result["resources"]] == ["ci", "secret", "web"]
    eventually(lambda: "token" in k8s.get("secrets", "secret").get("data", {}))


def test_removing_a_part_of_a_set_takes_nothing_that_is_not_the_sets(k8s):
    k8s.create("configmaps", m.config_map("theirs", {"a": "1", "b": "2"}))
    k8s.create("configmaps", m.config_map("stranger"))
    k8s.apply([m.config_map("theirs", {"ours": "1"}), m.config_map(), m.secret()], apply_set="app")
    k8s.apply(state="absent", apply_set="app", kind="ConfigMap", delete_all=True)
    assert k8s.names("configmaps") == ["stranger", "theirs"] and k8s.get("secrets", "secret")
    assert k8s.get("configmaps", "theirs")["data"] == {"a": "1", "b": "2"}


def test_a_forgotten_or_misspelt_variable_is_not_written_as_text(k8s):
    k8s.write([m.secret(stringData={"a": "{{ password }}"})], "secret.yaml")
    k8s.write([m.config_map(data={"a": "{{ level }}"})], "config.yaml")
    assert "'password' is undefined" in k8s.run("apply", "secret.yaml", status=1)
    assert "'level' is undefined" in k8s.run("apply", "config.yaml", "-elevle=1", status=1)
    assert not k8s.names("secrets") and not k8s.names("configmaps")
