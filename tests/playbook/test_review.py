"""Diffs, approval and traced errors, through Ansible."""

from harness import manifests as m
from harness import tools
from harness.playbooks import MODULE, write_files
from harness.sandbox import actions

BROKEN = """{# A comment #}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ lookup('pipe', 'echo >>calls; echo Wrong') }}
"""


def test_the_diff_opens_with_its_summary_and_unfolds_at_v(k8s, ansible):
    task = {MODULE: {"template": k8s.write([m.crd(k8s.group), m.config_map()]), "namespace": k8s.name}}
    folded, whole = (ansible.play([task], "--check", "--diff", *flags).stdout for flags in ([], ["-v"]))
    assert folded.index(": 2 to create") < folded.index("folded: -v") < folded.index("+++ after")
    assert "openAPIV3Schema" not in folded and "+      openAPIV3Schema" in whole


def test_tracing_runs_no_lookup_again_and_says_when_ansible_rendered(k8s, ansible):
    options = {"template": k8s.write(BROKEN), "namespace": k8s.name}
    ours = "native" if tools.ANSIBLE == "2.16" else "auto"
    own, ansibles = ansible.play([{MODULE: {**options, "renderer": name}} for name in (ours, "ansible")]).results
    assert own["resources"][0]["source"]["line"] == 5 and (k8s.folder / "calls").read_text() == "\n\n"
    assert ansibles["resources"][0]["source"]["line"] == 2 and "Ansible rendered it" in ansibles["msg"]


def test_the_role_plans_and_then_applies_only_that(k8s, ansible):
    k8s.write([m.config_map(data={"a": "{{ value }}"})], "templates/app.j2")
    apps = [{"name": "app", "templates": "app.j2", "namespace": k8s.other, "create_namespace": True}]
    role = {"include_role": {"name": "k8s_template.core.manifests"}, "vars": {"manifests_apps": apps}}
    shown = {"debug": {"var": "manifests_digests"}}
    digests = ansible.play([role, shown], "--check", "-evalue=one").results[-1]["manifests_digests"]
    write_files(k8s.folder, {"approved.json": str({"manifests_approve": digests})})

    playbook = ansible.write([role], ignore_errors=False)
    refused = ansible.finish(ansible.start(playbook, "-e@approved.json", "-evalue=two"))
    assert refused.status and "+  a: two" in refused.output and not k8s.get("namespaces", k8s.other)
    applied = ansible.play([role], "-e@approved.json", "-evalue=one")
    assert [actions(result) for result in applied.results if "resources" in result][-1] == ["created", "created"]
