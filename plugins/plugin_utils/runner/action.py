# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The action plugin of all modules. The binary prepares a task on the controller, then runs it on its host."""

from __future__ import annotations

import os
import uuid
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase

from . import conversation, ledger, orphan, private_api, quiet, remote
from .answers import Answers
from .progress import Progress

# How often a task begins while other runs keep changing its Helm release.
ATTEMPTS = 5
# The variable in which the role 'manifests' describes its call.
APPLICATION = "_k8s_template_application"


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
        if result.get("failed") and (self.LISTS_RESOURCES or result.get("resources")):
            return quiet.failure(result, self._task, is_of_role=APPLICATION in (task_vars or {}))
        return result

    def _attempt(self, variables: dict[str, Any]) -> dict[str, Any]:
        progress = Progress(self._task.no_log, variables, self._account(variables))
        try:
            private_api.require(self, private_api.USED_HERE)
            start, answers = self._start(progress, variables), self.ANSWERS(self, variables)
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

    def _start(self, progress: Progress, variables: dict[str, Any]) -> dict[str, Any]:
        invocation = {
            "check_mode": bool(self._task.check_mode),
            "diff": bool(self._task.diff),
            "is_verbose": self._display.verbosity > 0,
            "environment": private_api.environment_of(self),
            "cache": progress.cache.for_binary(),
            "review": self._review(variables),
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

    def _review(self, variables: dict[str, Any]) -> dict[str, Any]:
        approved = os.environ.get("K8S_TEMPLATE_APPROVED_PLAN")
        return {
            "ledger": ledger.folder(),
            "approved_plan": approved and os.path.abspath(os.path.expanduser(approved)),
            # The name as it is written, since the values that a template puts into it may be secret.
            "task": str((self._task.get_ds() or {}).get("name") or self._task.action),
            "task_id": self._task._uuid,
            "host": variables.get("inventory_hostname", ""),
            "no_log": bool(self._task.no_log),
            "application": self._templar.template(variables[APPLICATION]) if APPLICATION in variables else None,
        }

    def _background(self) -> dict[str, Any]:
        return {
            "folder": private_api.remote_path(self, self.get_shell_option("async_dir", default="~/.ansible_async")),
            "id": f"j{uuid.uuid4().hex}",
            "seconds": self._task.async_val,
            "is_silent": bool(self._task.no_log),
        }
