# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The action plugin of all modules. The binary prepares a task on the controller, then runs it on its host."""

from __future__ import annotations

import uuid
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase

from . import conversation, orphan, private_api, remote
from .answers import Answers
from .progress import Progress

# How often a task begins while other runs keep changing its Helm release.
ATTEMPTS = 5


class ModuleAction(ActionBase):
    _supports_check_mode = True
    _supports_async = True

    # The module's name in the binary.
    MODULE = ""
    # The class that answers the binary's questions. A module that renders templates uses a subclass.
    ANSWERS: type[Answers] = Answers
    # Whether the module's result always has 'resources' and 'summary', even if the binary has died.
    LISTS_RESOURCES = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        for _number in range(ATTEMPTS):
            result = self._attempt(task_vars or {})
            if not result.pop("is_overtaken", False):
                break
        return result

    def _attempt(self, variables: dict[str, Any]) -> dict[str, Any]:
        progress = Progress(self._task.no_log, variables, self._account(variables))
        try:
            private_api.require(self, private_api.USED_HERE)
            start, answers = self._start(progress), self.ANSWERS(self, variables)
            with orphan.ending_with_the_playbook():
                with answers.watching():
                    job = conversation.hold(start, progress, answers, self._loader.get_basedir())
                if job is not None:
                    remote.carry_out(self, job, progress)
        except AnsibleActionFail as error:
            so_far = progress.result_so_far() if self.LISTS_RESOURCES else {"changed": False}
            return {**so_far, "failed": True, "msg": error.message}
        # Ansible shows warnings even under no_log.
        if self._task.no_log or not progress.result.get("warnings"):
            progress.result.pop("warnings", None)
        return progress.result

    def _account(self, variables: dict[str, Any]) -> str:
        """Identifies the host and user that the task runs as, which may differ between the items of a loop."""
        host = self._task.delegate_to or variables.get("inventory_hostname")
        context = self._play_context
        user = [context.remote_user, bool(self._connection.become), context.become_user]
        return repr([host, context.remote_addr, *user])

    def _start(self, progress: Progress) -> dict[str, Any]:
        invocation = {
            "check_mode": bool(self._task.check_mode),
            "diff": bool(self._task.diff),
            "is_verbose": self._display.verbosity > 0,
            "environment": private_api.environment_of(self),
            "cache": progress.cache.for_binary(),
        }
        if self._connection.transport != "local":
            target = "another_machine"
        else:
            target = "another_user" if self._connection.become else "this_process"
        return {
            "module": self.MODULE,
            "arguments": self._task.args,
            "target": target,
            "invocation": invocation,
            "background": self._background() if self._task.async_val else None,
        }

    def _background(self) -> dict[str, Any]:
        return {
            "folder": private_api.remote_path(self, self.get_shell_option("async_dir", default="~/.ansible_async")),
            "id": f"j{uuid.uuid4().hex}",
            "seconds": self._task.async_val,
            "is_silent": bool(self._task.no_log),
        }
