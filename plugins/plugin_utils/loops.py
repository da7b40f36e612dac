# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Refuses a loop whose items would share one ApplySet, and so prune each other's resources."""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleActionFail, AnsibleError

from . import compat

# Together these say which set is meant.
OPTIONS = ("apply_set", "namespace", "context", "kubeconfig", "host")

# All items of a loop run in one process. For each loop: the sets of all its items, and of those so far.
_loops: dict[tuple[str, str], tuple[list[str], set[str]]] = {}


def refuse_repeated_set(task: Any, templar: Any, variables: dict[str, Any]) -> None:
    if not task.args.get("apply_set") or task.loop is None or "ansible_loop_var" not in variables:
        return
    loop = (task._uuid, variables["inventory_hostname"])
    if loop not in _loops:
        _loops[loop] = (_foresee(task, templar, variables), set())
    foreseen, seen = _loops[loop]
    this = _identity(task.args)
    if this in seen or len(set(foreseen)) < len(foreseen):
        raise AnsibleActionFail(
            f"apply_set '{task.args['apply_set']}' is in a loop that repeats a set's name, so the items would prune "
            "each other's resources. Give one task the list of templates, or give each item its own apply_set."
        )
    seen.add(this)


def _identity(arguments: dict[str, Any]) -> str:
    return repr([str(arguments.get(option)) for option in OPTIONS])


def _foresee(task: Any, templar: Any, variables: dict[str, Any]) -> list[str]:
    """The set of each item, since by the second item the first would have pruned already."""
    written = compat.arguments_as_written(task)
    written = {option: written[option] for option in OPTIONS if option in written}
    try:
        items = templar.template(task.loop)
        if task.loop_with:
            terms = items if isinstance(items, list) else [items]
            items = compat.evaluate(templar, "query(_0, *_1)", [task.loop_with, terms], list)
        sets = []
        for index, item in enumerate(items):
            scope = {**variables, variables["ansible_loop_var"]: item, variables.get("ansible_index_var", "_"): index}
            sets.append(_identity(templar.copy_with_new_env(available_variables=scope).template(written)))
    except AnsibleError:
        return []  # An item that 'when' skips need not make sense.
    return sets if "apply_set" in written and "ansible_loop" not in str(written) else []
