# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Keeps the cause of a failure in sight. Ansible prints all of a failed task's result, with its keys in order."""

from __future__ import annotations

from typing import Any

from ansible import constants
from ansible.plugins.loader import callback_loader
from ansible.utils.display import Display

from .progress import READ_BY_PEOPLE

# Callbacks that never look into a result.
INDIFFERENT = {"plan", "profile_roles", "profile_tasks", "timer"}


def failure(result: dict[str, Any], task: Any, is_of_role: bool) -> dict[str, Any]:
    """The role 'manifests' registers its results, and reads none that has failed."""
    if (task.register and not is_of_role) or _may_be_rescued(task) or _has_other_readers():
        return {**result, "why": result["msg"]}
    return {key: result[key] for key in ("changed", "failed", "msg", "warnings") if key in result}


def _may_be_rescued(statement: Any) -> bool:
    """A rescue section reads the result as ansible_failed_result."""
    return statement is not None and (bool(getattr(statement, "rescue", None)) or _may_be_rescued(statement._parent))


def _has_other_readers() -> bool:
    """AWX shows its output to people, but also stores each result."""
    for_the_screen = set(READ_BY_PEOPLE.split()) - {"awx_display"}
    names = {str(name).rpartition(".")[2] for name in [constants.DEFAULT_STDOUT_CALLBACK, *constants.CALLBACKS_ENABLED]}
    always_on = (
        getattr(callback, "CALLBACK_TYPE", "") != "stdout" and not getattr(callback, "CALLBACK_NEEDS_ENABLED", False)
        for callback in callback_loader.all(class_only=True)
    )
    return Display().verbosity > 0 or bool(names - for_the_screen - INDIFFERENT) or any(always_on)
