# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Takes a result's long lists past a copy that Ansible makes for each callback, and then copies again.

With 300 resources the first copy takes as long as the task's own work: https://github.com/ansible/ansible/issues/52910
It looks only into lists and dicts. The second makes a list of any sequence, so callbacks still get plain lists.
"""

from __future__ import annotations

import marshal
from collections.abc import Iterator, Sequence
from typing import Any

from . import compat


class Uncopied(Sequence[Any]):
    def __init__(self, items: list[Any]) -> None:
        self._items = items

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    # On the way from the worker to the playbook's own process. For plain data, marshal is faster than pickle.
    def __getstate__(self) -> bytes:
        return marshal.dumps(self._items)

    def __setstate__(self, state: bytes) -> None:
        self._items = marshal.loads(state)


def pass_on(result: dict[str, Any], task: Any) -> dict[str, Any]:
    return wrap(result) if compat.CALLBACKS_COPY_TWICE and _is_for_callbacks_alone(result, task) else result


def wrap(result: dict[str, Any]) -> dict[str, Any]:
    for holder, key in ((result, "resources"), (result, "documents"), (result.get("result"), "results")):
        if isinstance(holder, dict) and isinstance(holder.get(key), list):
            holder[key] = Uncopied(holder[key])
    return result


def _is_for_callbacks_alone(result: dict[str, Any], task: Any) -> bool:
    """A result becomes a variable by 'register', and by any failure. Another action may also have called ours."""
    may_fail = result.get("failed") or task.failed_when or task.changed_when or task.until or task.loop is not None
    return not (task.register or may_fail) and str(task.resolved_action).startswith("k8s_template.core.")
