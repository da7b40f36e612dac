# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Takes a result's long lists past two copies that Ansible makes for each callback.

With 300 resources each takes as long as the task's own work: https://github.com/ansible/ansible/issues/52910
The first looks only into lists and dicts. The second turns Ansible's own types into plain ones, and JSON has none of
those. Should we fail to get around it, it makes a list of any sequence. Either way, callbacks get plain lists.
"""

from __future__ import annotations

import functools
import json
import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from . import compat

Place = tuple[str, ...]
PLACES: tuple[Place, ...] = (("resources",), ("documents",), ("result", "results"))


class Unparsed(Sequence[Any]):
    """A list that travels to the playbook's own process as a line of JSON, which has it under 'items'."""

    def __init__(self, line: bytes) -> None:
        self._line = line

    def new_list(self) -> list[Any]:
        items: list[Any] = json.loads(self._line)["items"]
        return items

    @functools.cached_property
    def _items(self) -> list[Any]:
        return self.new_list()

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)


def pass_on(result: dict[str, Any], task: Any) -> dict[str, Any]:
    if compat.CALLBACKS_COPY_TWICE and _is_for_callbacks_alone(result, task):
        return _wrap(result)
    for place, items in _find(Unparsed, result):
        result = _with(result, place, items.new_list())
    return result


def _wrap(result: dict[str, Any]) -> dict[str, Any]:
    for place, items in _find(list, result):
        result = _with(result, place, Unparsed(json.dumps({"items": items}).encode()))
    return result


def spare_callbacks_the_second_copy() -> None:
    """For the playbook's own process. Any result without a list of ours is copied as before."""
    if multiprocessing.parent_process() is None:
        compat.wrap_copy_for_callbacks(_around_our_lists)


def _around_our_lists(copy: Callable[..., Any]) -> Callable[..., Any]:
    def copy_the_rest(value: Any, *arguments: Any, **options: Any) -> Any:
        ours = _find(Unparsed, value)
        for place, _items in ours:
            value = _with(value, place, [])
        copied = copy(value, *arguments, **options)
        for place, items in ours:
            copied = _with(copied, place, items.new_list())
        return copied

    return copy_the_rest


def _find(kind: type, result: Any) -> list[tuple[Place, Any]]:
    found = [(place, _at(result, place)) for place in PLACES]
    return [(place, value) for place, value in found if isinstance(value, kind)]


def _at(value: Any, place: Place) -> Any:
    for key in place:
        value = dict.get(value, key) if isinstance(value, dict) else None
    return value


def _with(result: dict[str, Any], place: Place, value: Any) -> dict[str, Any]:
    key, rest = place[0], place[1:]
    return {**result, key: _with(result[key], rest, value) if rest else value}


def _is_for_callbacks_alone(result: dict[str, Any], task: Any) -> bool:
    """A result becomes a variable by 'register', and by any failure. Another action may also have called ours."""
    may_fail = result.get("failed") or task.failed_when or task.changed_when or task.until or task.loop is not None
    return not (task.register or may_fail) and str(task.resolved_action).startswith("k8s_template.core.")
