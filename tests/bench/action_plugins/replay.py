"""Returns a result from a file of the binary's lines, to measure what Ansible takes to pass it on."""

from pathlib import Path

from ansible.plugins.action import ActionBase
from ansible_collections.k8s_template.core.plugins.plugin_utils import uncopied
from ansible_collections.k8s_template.core.plugins.plugin_utils.progress import Progress


class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        lines = Path(self._task.args["file"]).read_bytes().splitlines()
        (last,) = Progress(no_log=False, variables={}).messages(lines)
        return uncopied.wrap(last["result"])
