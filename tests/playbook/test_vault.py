"""Values from the Vault reach the cluster, and no output."""

import base64
import json

import pytest
import yaml

from harness import manifests as m
from harness.control_plane import MARKER
from harness.playbooks import MODULE, write_files
from harness.sandbox import assert_no_leak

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
    if way == "definition":
        # Ansible has run the lookup before the module starts.
        manifest["spec"]["template"]["spec"]["containers"][0]["env"].pop(list(EXPRESSIONS).index("lookup"))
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


def test_a_cut_password_fails_however_it_is_rendered(k8s, ansible):
    template = k8s.write("apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n  password: {{ pw }} # why\n")
    ways = [{"template": template}, {"template": template, "renderer": "ansible"}]
    ways.append({"definition": f"{{{{ lookup('template', '{template}') }}}}"})
    for password, fails in ((f"abc #{MARKER}", True), ("plain", False)):
        write_files(k8s.folder, {"vars.json": json.dumps({"pw": password})})
        run = ansible.play([{MODULE: {"namespace": k8s.name, **way}} for way in ways], "-e@vars.json")
        assert [result["failed"] for result in run.results] == [fails] * 3
        assert_no_leak(run.output)
