# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The loops that a task runs in, and whether its own loop names one ApplySet twice."""

from __future__ import annotations

import dataclasses
import itertools
from typing import Any

from ansible.errors import AnsibleError

from . import compat

# Together with the environment, these say which set is meant.
SET_OPTIONS = ("apply_set", "namespace", "context", "kubeconfig", "host")
# The role 'manifests' names its loop variable here. Each of its items has a field_scope and a set of its own.
DISTINCT_LOOP = "_k8s_template_distinct_loop"

# All items of a task's own loop run in one process, so it is evaluated once. By task and host.
_foreseen: dict[tuple[str, str], list[tuple[Any, str]]] = {}
# The items that are mappings, so far. By task and host.
_met: dict[tuple[str, str], list[dict[Any, Any]]] = {}


@dataclasses.dataclass
class Loop:
    # The task itself, or an include around it.
    statement: Any
    variable: str
    item: Any
    is_the_tasks_own: bool

    def first_form_of_item(self, host: str) -> Any:
        """An item that repeats an earlier one with keys left out has nothing of its own. It is that one, revised."""
        if not (self.is_the_tasks_own and self.item and isinstance(self.item, dict)):
            return self.item
        met = _met.setdefault((self.statement._uuid, host), [])
        met.append(dict(self.item))
        return next((earlier for earlier in met if met[-1].items() <= earlier.items()), self.item)

    def repeats_set(self, task: Any, templar: Any, variables: dict[str, Any]) -> bool:
        """Whether a later item names the set of this one. That serves only to refuse this item if it would prune."""
        key = (self.statement._uuid, variables["inventory_hostname"])
        if key not in _foreseen:
            _foreseen[key] = self._set_of_each_item(task, templar, variables)
        remaining = itertools.dropwhile(lambda pair: pair[0] != self.item, _foreseen[key])
        sets = [identity for _item, identity in remaining]
        return bool(sets) and sets[0] in sets[1:]

    def _set_of_each_item(self, task: Any, templar: Any, variables: dict[str, Any]) -> list[tuple[Any, str]]:
        try:
            items = self._items(templar)
        except AnsibleError:
            return []
        index_variable = getattr(self.statement.loop_control, "index_var", None) or "_"
        written, found = compat.settings_as_written(task, SET_OPTIONS), []
        for index, item in enumerate(items):
            extended = {**variables.get("ansible_loop", {}), "index": index + 1, "index0": index}
            scope = {**variables, self.variable: item, index_variable: index, "ansible_loop": extended}
            try:
                found.append((item, _identity(templar.copy_with_new_env(available_variables=scope).template(written))))
            except AnsibleError:
                continue  # An item that 'when' skips need not make sense.
        return found

    def _items(self, templar: Any) -> list[Any]:
        # The attribute 'loop' will not do: by now Ansible has wrapped a template in a list.
        keyword = f"with_{self.statement.loop_with}" if self.statement.loop_with else "loop"
        items = templar.template(self.statement.get_ds()[keyword])
        if self.statement.loop_with:
            terms = items if isinstance(items, list) else [items]
            items = templar.template(
                compat.evaluate(templar, "query(_0, *_1)", [self.statement.loop_with, terms], list)
            )
        return items if isinstance(items, list) else []


def _identity(settings: dict[str, Any]) -> str:
    options: dict[str, Any] = {}
    for layer in settings["options"]:
        options.update(layer if isinstance(layer, dict) else {})
    return repr([[str(options.get(option)) for option in SET_OPTIONS], settings["environment"]])


def loops_around(task: Any, templar: Any, variables: dict[str, Any]) -> list[Loop]:
    loops = []
    for statement in compat.lineage(task):
        if getattr(statement, "loop", None) is None:
            continue
        # An include keeps its item, also where an inner loop has taken the variable's name.
        scope = variables if statement is task else statement.vars
        name = compat.loop_variable(statement, scope, templar)
        if name in scope and name != variables.get(DISTINCT_LOOP):
            loops.append(Loop(statement, name, scope[name], statement is task))
    return loops
