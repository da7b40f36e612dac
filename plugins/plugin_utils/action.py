# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What the action plugins of both modules do."""

from __future__ import annotations

import uuid
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase

from . import compat, conversation, orphan, remote
from .files import Files
from .progress import Progress


class BinaryAction(ActionBase):
    _supports_check_mode = True
    _supports_async = True

    # As in src/ansible/job.rs.
    PLUGIN = ""

    def answers(self, variables: dict[str, Any]) -> Files:
        return Files(self)

    def invocation(self, variables: dict[str, Any], environment: dict[str, str]) -> dict[str, Any]:
        return {"check_mode": bool(self._task.check_mode), "diff": bool(self._task.diff), "environment": environment}

    def aborted(self, progress: Progress) -> dict[str, Any]:
        """What is known when the binary has given no result."""
        return {"changed": False}

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        variables = task_vars or {}
        progress = Progress(self._task.no_log, variables, self._account(variables))
        try:
            compat.check(self)
            with orphan.ending_with_the_playbook():
                start = self._start(variables, progress)
                with self.answers(variables) as answers:
                    job = conversation.hold(start, progress, answers, self._loader.get_basedir())
                if job is not None:
                    remote.carry_out(self, job, progress)
        except AnsibleActionFail as error:
            return {**self.aborted(progress), "failed": True, "msg": error.message}
        # Ansible shows warnings even under no_log.
        if self._task.no_log or not progress.result.get("warnings"):
            progress.result.pop("warnings", None)
        return progress.result

    def _account(self, variables: dict[str, Any]) -> str:
        """Where and as whom the task runs, which may differ from one item of a loop to the next."""
        host = self._task.delegate_to or variables.get("inventory_hostname")
        context = self._play_context
        return repr(
            [host, context.remote_addr, context.remote_user, bool(self._connection.become), context.become_user]
        )

    def _start(self, variables: dict[str, Any], progress: Progress) -> dict[str, Any]:
        invocation = self.invocation(variables, compat.environment_of(self))
        if self._connection.transport != "local":
            site = "another_machine"
        else:
            site = "another_user" if self._connection.become else "this_process"
        return {
            "plugin": self.PLUGIN,
            "arguments": self._task.args,
            "site": site,
            "invocation": {**invocation, "memory": progress.memory.for_binary()},
            "background": self._background() if self._task.async_val else None,
        }

    def _background(self) -> dict[str, Any]:
        return {
            "folder": compat.remote_path(self, self.get_shell_option("async_dir", default="~/.ansible_async")),
            "id": f"j{uuid.uuid4().hex}",
            "seconds": self._task.async_val,
            "is_silent": bool(self._task.no_log),
        }
