# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: plan
type: aggregate
short_description: Write one plan for all Kubernetes changes of a playbook
version_added: 0.3.0
description:
  - Gathers the changes that this collection's modules predict in a run with C(--check), from every task and host.
  - It writes C(plan.md), which is a comment for a pull request, and C(plan.json), which is what gets approved.
    Neither holds a secret. If the run fails, there is no C(plan.json).
  - In a later run, name C(plan.json) in the variable E(K8S_TEMPLATE_APPROVED_PLAN). A task then fails before its first
    write if it would make a change that the plan lacks. That run does not need this callback.
author:
  - The k8s_template contributors (@k8s-template)
requirements:
  - Enable it, as with C(ANSIBLE_CALLBACKS_ENABLED=k8s_template.core.plan).
options:
  plan_dir:
    description: The folder for the two files. It is created if it is missing.
    type: path
    env:
      - name: K8S_TEMPLATE_PLAN_DIR
    ini:
      - section: callback_k8s_template_plan
        key: plan_dir
"""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from ansible import context
from ansible.errors import AnsibleError
from ansible.plugins.callback import CallbackBase
from ansible.release import __version__

from ..plugin_utils.runner import binary, ledger

# This version counts no failure for an include_role that finds no role, and only takes the host out of its play.
# See https://github.com/ansible/ansible/issues/77336.
MISSES_FAILED_INCLUDES = __version__.startswith("2.16.")


def _hosts_taken_out(play: Any) -> set[str]:
    variables = play.get_variable_manager().get_vars(play=play)
    return set(variables["ansible_play_hosts_all"]) - set(variables["ansible_play_hosts"])


class CallbackModule(CallbackBase):
    """Ansible hides the results of a task with no_log from callbacks. So the tasks write to a draft in the ledger."""

    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "k8s_template.core.plan"
    CALLBACK_NEEDS_ENABLED = True

    def __init__(self) -> None:
        super().__init__()
        self._folder: Path | None = None
        self._playbooks_left = len(context.CLIARGS.get("args", ()))
        self._plays: list[Any] = []
        self._ends_hosts = False

    def v2_playbook_on_start(self, playbook: Any) -> None:
        named, approved = self.get_option("plan_dir"), os.environ.get("K8S_TEMPLATE_APPROVED_PLAN")
        if not named:
            self._display.warning("No plan is written, since K8S_TEMPLATE_PLAN_DIR is not set.")
            return
        folder = Path(named).absolute()
        # A run that verifies or applies a plan must not replace it.
        if approved and Path(approved).resolve() == (folder / "plan.json").resolve():
            return
        if not context.CLIARGS.get("check"):
            self._display.warning("No plan is written, since the run has no --check.")
            return
        self._folder = folder
        # If this run is cut short, an earlier plan must not pass for its own.
        for name in ("plan.json", "plan.md"):
            (folder / name).unlink(missing_ok=True)
        Path(ledger.folder()).mkdir(exist_ok=True)
        Path(ledger.folder(), "plan").touch()

    def v2_playbook_on_play_start(self, play: Any) -> None:
        self._plays.append(play)

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        self._ends_hosts |= task.action.endswith("meta") and task.args.get("_raw_params") == "end_host"

    def _failed_hosts(self, stats: Any) -> list[str]:
        summaries = {host: stats.summarize(host) for host in stats.processed}
        failed = {host for host, counts in summaries.items() if counts["failures"] or counts["unreachable"]}
        # `meta: end_host` takes a host out too, and that is no failure.
        if MISSES_FAILED_INCLUDES and not self._ends_hosts:
            failed = failed.union(*map(_hosts_taken_out, self._plays))
        return sorted(failed)

    def v2_playbook_on_stats(self, stats: Any) -> None:
        self._playbooks_left -= 1
        if self._folder is None:
            return
        failed_hosts = self._failed_hosts(stats)
        if self._playbooks_left > 0 and not failed_hosts:
            return
        command = [str(binary.for_controller()), "plan", ledger.folder(), str(self._folder)]
        done = subprocess.run(command, input=json.dumps(failed_hosts), capture_output=True, text=True, check=False)
        if done.returncode:
            raise AnsibleError(f"No plan was written. {done.stderr.strip()}")
        self._display.display(done.stdout.strip(), stderr=True)
