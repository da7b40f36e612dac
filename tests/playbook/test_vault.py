"""Values from the Vault reach the cluster, and no output."""

import base64
import json

import pytest
import yaml

from harness import manifests as m
from harness.control_plane import MARKER
from harness.playbooks import MODULE, write_files
from harness.sandbox import actions, assert_no_leak

pytestmark = pytest.mark.smoke
EXPRESSIONS = {
    "inline": "inline",
    "derived": "derived",
    "fact": "fact",
    "in_file": "in_file.token",
    "included": "included",
    "other_host": "hostvars.node2.theirs",
    "lookup": "lookup('file', 'lookup.txt')",
    "encoded": "('user:' ~ inline) | b64encode",
}


def prepare(ansible, version):
    def secret(name):
        return f"{MARKER}-{name}-{version}"

    files = {
        "group_vars/all/vault.yml": yaml.safe_dump({"in_file": {"token": secret("in_file")}}),
        "host_vars/node2.yml": yaml.safe_dump({"theirs": secret("other_host")}),
        "included.yml": yaml.safe_dump({"included": secret("included")}),
        "lookup.txt": secret("lookup"),
        "whole.yaml": yaml.safe_dump(m.config_map("whole", {"a": secret("whole")})),
    }
    write_files(ansible.folder, files)
    ansible.vault("encrypt", *files)
    inline = [ansible.vault("encrypt_string", secret(name), "-n", name) for name in ("inline", "source")]
    write_files(ansible.folder, {"group_vars/all/plain.yml": "\n".join([*inline, "derived: x{{ inline }}x"])})


@pytest.mark.parametrize("way", ["auto", "ansible", "definition"])
def test_vaulted_values_and_their_predecessors_are_masked_wherever_they_land(k8s, ansible, way):
    manifest = m.deployment(env=[{"name": name, "value": f"{{{{ {code} }}}}"} for name, code in EXPRESSIONS.items()])
    template = k8s.write(yaml.safe_dump(manifest, width=999).replace("''", "'"))
    options = (
        {"definition": manifest} if way == "definition" else {"template": [template, "whole.yaml"], "renderer": way}
    )
    tasks = [
        {"include_vars": "included.yml", "no_log": True},
        {"set_fact": {"fact": "x{{ source }}"}, "no_log": True},
        {MODULE: {"namespace": k8s.name, **options}},
        {MODULE: {"state": "rendered", **options}},
    ]
    for version in (1, 2):
        prepare(ansible, version)
        run = ansible.play(tasks, "--diff", "-v", inventory="node1,node2", play={"hosts": "node1"})
        applied, rendered = run.results[2:]
        assert applied["changed"] and not applied["failed"] and "name: in_file" in run.stdout, run.output
        assert_no_leak(run.output + json.dumps([applied, rendered]))
        assert "show_secrets" in run.stderr
    stored = k8s.get("deployments", "web")["spec"]["template"]["spec"]["containers"][0]["env"]
    assert all(MARKER in variable["value"] for variable in stored[:-1])
    assert base64.b64decode(stored[-1]["value"]).decode() == f"user:{MARKER}-inline-2"


def test_a_vaulted_value_stays_masked_when_its_field_goes_and_its_object_is_pruned(k8s, ansible):
    write_files(k8s.folder, {"vault.yml": f"password: {MARKER}"})
    ansible.vault("encrypt", "vault.yml")
    first = [
        m.deployment(env=[{"name": "P", "value": "{{ password }}"}], args=["-p", "{{ password }}"]),
        m.config_map(data={"app.conf": "level=1\npassword={{ password }}\n"}),
        m.config_map("pruned", {"a": "{{ password }}"}),
    ]
    second = [m.deployment(), m.config_map(data={"app.conf": "level=2\n"})]
    task = {"template": "app.yaml", "namespace": k8s.name, "apply_set": "app", "prune": True}
    k8s.write(yaml.safe_dump_all(first, width=999, default_style='"'))
    applied, again = ansible.play([{MODULE: task}] * 2, "-e@vault.yml").results
    assert applied["changed"] and not again["changed"]
    k8s.write(second)
    run = ansible.play([{MODULE: task}], "--diff", "-v")
    assert actions(run.results[0]) == ["configured", "configured", "pruned"] and "-    level=1" in run.stdout
    assert_no_leak(run.output)
    assert "k8s-template/masked" not in json.dumps(k8s.get("deployments", "web")["metadata"]["annotations"])


def test_a_vault_file_is_masked_however_a_lookup_has_read_it(k8s, ansible):
    files = {name: f"{MARKER}-{index}" for index, name in enumerate(["files/a", "secrets/prod.key", "deep/er/c"])}
    write_files(k8s.folder, files)
    ansible.vault("encrypt", *files)
    data = {"a": "{{ fact }}", "b": "{{ lookup('file', playbook_dir ~ '/secrets/' ~ stage ~ '.key') }}"}
    data["c"] = "{{ lookup('unvault', item) }}"
    tasks = [
        {"set_fact": {"fact": "{{ lookup('file', 'a') }}"}, "no_log": True},
        {MODULE: {"namespace": k8s.name, "definition": m.config_map(data=data)}, "loop": ["deep/er/c"]},
    ]
    assert_no_leak(ansible.play(tasks, "--diff", "-v", "-estage=prod").output)
    assert list(k8s.get("configmaps", "config")["data"].values()) == list(files.values())


def test_a_masked_value_is_never_written(k8s, ansible):
    write_files(k8s.folder, {"vault.yml": f"password: {MARKER}"})
    ansible.vault("encrypt", "vault.yml")
    definitions = [
        "{{ made.result }}",
        m.config_map("copy", {"a": "see {{ made.result.data.url }}"}),
        m.secret(data={"a": "{{ made.result.data.url | b64encode }}"}),
        m.config_map("banner", {"a": "*** welcome ***"}),
    ]
    tasks = [
        {
            MODULE: {"namespace": k8s.name, "definition": m.config_map(data={"url": "u:{{ password }}@db"})},
            "register": "made",
        }
    ]
    tasks += [{MODULE: {"namespace": k8s.name, "definition": definition}} for definition in definitions]
    results = ansible.play(tasks, "-e@vault.yml").results
    assert [result["failed"] for result in results] == [False, True, True, True, False]
    assert "show_secrets" in results[2]["msg"] and MARKER in k8s.get("configmaps", "config")["data"]["url"]
