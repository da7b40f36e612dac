# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Hands a task to the binary, with the host's variables for its templates."""

from __future__ import annotations

from typing import Any

from ..plugin_utils import compat, passes
from ..plugin_utils.action import BinaryAction
from ..plugin_utils.answers import Answers
from ..plugin_utils.progress import Progress

ACTIONS = "created configured unchanged replaced deleted pruned released failed skipped rolled_back unknown"


class ActionModule(BinaryAction):
    PLUGIN = "template"

    def answers(self, variables: dict[str, Any]) -> Answers:
        own = self._task.args.get("template_vars")
        return Answers(self, {**variables, **own} if isinstance(own, dict) else variables)

    def invocation(self, variables: dict[str, Any], environment: dict[str, str]) -> dict[str, Any]:
        own = {
            "is_verbose": self._display.verbosity > 0,
            "role": compat.role_of(self._task),
            "is_set_named_by_role": "_k8s_template_names_sets" in variables,
            "pass": passes.describe(self, variables, environment),
        }
        return {**super().invocation(variables, environment), **own}

    def aborted(self, progress: Progress) -> dict[str, Any]:
        resources = progress.resources()
        actions = [resource["action"] for resource in resources]
        return {
            "changed": any(resource["changed"] for resource in resources),
            "summary": {action: actions.count(action) for action in ACTIONS.split()},
            "resources": resources,
            "templates": [],
            "images": [],
        }
