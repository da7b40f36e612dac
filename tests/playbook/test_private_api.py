"""What the plugins do to Ansible, and what happens when Ansible changes under them."""

import json

import pytest

from harness import manifests as m
from harness import tools
from harness.playbooks import MODULE, write_files

pytestmark = pytest.mark.smoke
RENDERING = {MODULE: {"definition": m.config_map(), "state": "rendered"}}
CALLBACK = """
import ansible.plugins.action
from ansible.plugins.callback import CallbackBase

class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "aggregate", "own"
"""
RENAMED = [
    "plugins.action.ActionBase._fixup_perms2",
    "parsing.vault.VaultLib.decrypt_and_get_vault_id",
    *(
        ["parsing.yaml.objects.AnsibleVaultEncryptedUnicode"]
        if tools.ANSIBLE in ("2.16", "2.17", "2.18")
        else [
            "parsing.vault.EncryptedString",
            "_internal._templating._jinja_bits._flatten_nodes",
            "_internal._templating._jinja_common.UndefinedMarker",
            "_internal._templating._utils.Omit",
        ]
    ),
]
# Lists the functions of Ansible that come from this collection.
SURVEY = """
import inspect, json, sys

def ours():
    owners = [module for name, module in list(sys.modules.items()) if name.split(".")[0] == "ansible"]
    owners += [value for module in owners for value in list(vars(module).values()) if inspect.isclass(value)]
    owners.append(sys.modules["ansible.plugins.loader"].lookup_loader)
    values = [(name, value) for owner in owners for name, value in list(vars(owner).items())]
    functions = [(name, value.func if type(value).__name__ == "partial" else value) for name, value in values]
    return [name for name, value in functions if inspect.isfunction(value) and "k8s_template" in (value.__module__ or "")]

class FilterModule:
    def filters(self):
        return {"patched": lambda _nothing: json.dumps(sorted(set(ours())))}
"""


@pytest.mark.parametrize("name", RENAMED)
def test_a_task_fails_if_ansible_has_renamed_what_it_relies_on(offline, name):
    # Ansible itself still needs most of these, so they are gone only while the action plugin is imported.
    owner, _, attribute = f"ansible.{name}".rpartition(".")
    sabotage = f"""
    def v2_playbook_on_start(self, playbook):
        original = {owner}.{attribute}
        del {owner}.{attribute}
        import ansible_collections.k8s_template.core.plugins.action.k8s_template
        if "ActionBase" not in "{owner}":
            {owner}.{attribute} = original
"""
    write_files(offline.folder, {"callback_plugins/own.py": CALLBACK + sabotage})
    play = {"hosts": "all", "gather_facts": False, "tasks": [{"include_tasks": "tasks.yml"}]}
    write_files(offline.folder, {"tasks.yml": json.dumps([RENDERING]), "play.yml": json.dumps([play])})
    (result,) = offline.finish(offline.start("play.yml")).results[-1:]
    assert result["failed"]
    assert "lacks" in result["msg"]
    assert attribute in result["msg"]


def test_ansible_is_patched_only_while_our_own_task_renders(offline):
    files = {"filter_plugins/survey.py": SURVEY, "own.j2": "kind: T\nv: {{ 0 | patched }}"}
    write_files(offline.folder, files)
    during = {MODULE: {"template": "own.j2", "state": "rendered"}, "failed_when": "0 | patched != '[]'"}
    # A later worker is a fork of the playbook's process, and so has whatever that has.
    rendering, later = offline.play([during, {"debug": {"msg": "x{{ 0 | patched }}"}}]).results
    assert "decrypt_and_get_vault_id" in rendering["documents"][0]["v"]
    assert not rendering["failed"]
    assert later["msg"] == "x[]"
