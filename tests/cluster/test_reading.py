"""What is read only in part, or is not meant to be applied, writes nothing."""

import base64

import pytest

from harness import manifests as m
from harness.control_plane import MARKER
from harness.playbooks import write_files
from harness.sandbox import actions

SET = {"apply_set": "app", "prune": True}
SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: secret}\nstringData:\n  password: %s\n"


@pytest.mark.parametrize("start", ["apiVersion: v1\nkind: ConfigMap\n", "kind: ConfigMap\n", ""])
def test_documents_that_ran_together_fail_with_the_line(k8s, proxy, start):
    text = f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: red}}\n{start}metadata: {{name: green}}\n"
    message = k8s.fail(text, **SET)["msg"]
    assert "app.yaml, line 4" in message and "'---'" in message and not proxy.writes()


@pytest.mark.parametrize("link", ["common", "common.yaml", "kustomization.yaml"])
def test_a_dangling_link_fails_with_its_name(k8s, proxy, link):
    k8s.write([m.config_map()], "app/web.yaml")
    (k8s.folder / "app" / link).symlink_to("../moved")
    assert f"app/{link} is a link to ../moved" in k8s.fail(template="app", **SET)["msg"] and not proxy.writes()


@pytest.mark.parametrize("password", [f"abc #{MARKER}", f"#{MARKER}"])
def test_a_password_that_yaml_would_cut_fails_with_the_cure(k8s, proxy, password):
    for written in ("{{ pw }}", "{{ pw }} # rotated monthly"):
        message = k8s.fail(SECRET % written, template_vars={"pw": password})["msg"]
        assert "line 5" in message and "password: {{ pw }}" in message and "to_json" in message and not proxy.writes()
    k8s.apply(SECRET % "{{ pw | to_json }} # rotated monthly", template_vars={"pw": password})
    assert base64.b64decode(k8s.get("secrets", "secret")["data"]["password"]).decode() == password


def test_a_templates_own_comment_stays_a_comment(k8s):
    write_files(k8s.folder, {"included.j2": SECRET % "{{ pw }} # rotated monthly"})
    k8s.apply("{% include 'included.j2' %}", template_vars={"pw": "plain"})
    assert base64.b64decode(k8s.get("secrets", "secret")["data"]["password"]) == b"plain"


def test_helm_hooks_for_tests_and_deletions_are_passed_over(k8s):
    events = ["test", "pre-delete", "post-rollback", "pre-install,pre-delete"]
    hooks = [m.config_map(f"hook{n}", annotations={"helm.sh/hook": event}) for n, event in enumerate(events)]
    result = k8s.apply([m.config_map(), *hooks])
    assert actions(result) == ["created", "created", "skipped", "skipped", "skipped"]
    assert "Helm hook for 'test'" in result["warnings"][0] and k8s.names("configmaps") == ["config", "hook3"]


def test_names_that_labels_select_are_not_hashed_again(k8s):
    k8s.apply([m.config_map(labels={"app": "shop"})], append_hash=True)
    options = {"kind": "ConfigMap", "label_selectors": ["app=shop"], "state": "absent", "append_hash": True}
    assert actions(k8s.apply(template=None, **options)) == ["deleted"] and not k8s.names("configmaps")


def test_a_reference_to_hashed_config_is_rewritten_or_finds_the_plain_name(k8s):
    csi = {"driver": "x.test", "volumeHandle": "h", "nodeStageSecretRef": {"name": "secret", "namespace": k8s.name}}
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteMany"], "csi": csi}
    volume = m.resource("v1", "PersistentVolume", k8s.name, spec=spec)
    documents = [m.secret(), volume, m.crd(k8s.group), m.widget(k8s.group, spec={"secretRef": {"name": "secret"}})]
    result = k8s.check(documents, append_hash=True)
    plain, hashed = sorted(r["name"] for r in result["resources"] if r["kind"] == "Secret")
    (stored,) = (
        entry["result"] for entry in result["result"]["results"] if entry["result"]["kind"] == "PersistentVolume"
    )
    assert stored["spec"]["csi"]["nodeStageSecretRef"]["name"] == hashed != plain == "secret"


@pytest.mark.parametrize("option", ["client_key", "client_cert", "ca_cert", "kubeconfig", "src"])
@pytest.mark.parametrize("encode", [base64.b64encode, bytes])
def test_a_key_in_place_of_a_path_is_not_shown(k8s, option, encode):
    key = encode(k8s.plane.key.read_bytes()).decode()
    files = {"client_cert": str(k8s.plane.certificate), "client_key": str(k8s.plane.key)}
    shown = str(k8s.fail(None if option == "src" else [m.config_map()], **{**files, option: key}))
    assert not any(key[start : start + 24] in shown for start in range(40, len(key) - 40, 24))


def test_a_warning_shows_no_secret(k8s):
    text = SECRET % "x" + f"{MARKER}: a line that lost its indentation\n" * 2
    assert "'***' is repeated" in k8s.fail(text)["warnings"][0]
