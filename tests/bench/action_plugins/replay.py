"""Returns a result from a file, to measure what Ansible takes to pass it on."""

import json
from pathlib import Path

from ansible.plugins.action import ActionBase
from ansible_collections.k8s_template.core.plugins.plugin_utils import uncopied


class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        return uncopied.wrap(json.loads(Path(self._task.args["file"]).read_text()))
