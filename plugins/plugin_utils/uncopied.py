# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Takes a result's long lists past a copy that Ansible makes for each callback, and then copies again.

With 300 resources the first copy takes as long as the task's own work: https://github.com/ansible/ansible/issues/52910
It looks only into lists and dicts. The second makes a list of any sequence, so callbacks still get plain lists.
"""

from __future__ import annotations

import functools
import json
import marshal
from collections.abc import Iterator, Sequence
from typing import Any

from . import compat


class Uncopied(Sequence[Any]):
    """A list that travels to the playbook's own process as bytes, and is decoded when somebody looks into it."""

    def __init__(self, encoded: bytes) -> None:
        self._encoded = encoded

    def _decode(self) -> Any:
        # For plain data, marshal is faster than pickle.
        return marshal.loads(self._encoded)

    @functools.cached_property
    def plain(self) -> Sequence[Any]:
        items: Sequence[Any] = self._decode()
        return items

    def __getitem__(self, index: Any) -> Any:
        return self.plain[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.plain)

    def __len__(self) -> int:
        return len(self.plain)


class _Untagged(dict[str, Any]):
    """The second copy makes a dict of any mapping, and looks for Ansible's tags only on those that are one already."""

    __slots__ = ()


class Unparsed(Uncopied):
    """Its bytes are the binary's own line of JSON, which has no spaces between values."""

    def _decode(self) -> Any:
        return json.loads(self._encoded)["items"]

    def __iter__(self) -> Iterator[Any]:
        """For the second copy. Each item is parsed into the memory of the last, as the copy does not keep it."""
        text, decoder = self._encoded.decode(), json.JSONDecoder(object_hook=_Untagged)
        delimiter = text.index("[")
        while not text.startswith(("[]", "]"), delimiter):
            item, delimiter = decoder.raw_decode(text, delimiter + 1)
            yield item


def pass_on(result: dict[str, Any], task: Any) -> dict[str, Any]:
    if compat.CALLBACKS_COPY_TWICE and _is_for_callbacks_alone(result, task):
        return wrap(result)
    for holder, key in _places_of(Unparsed, result):
        holder[key] = holder[key].plain
    return result


def wrap(result: dict[str, Any]) -> dict[str, Any]:
    for holder, key in _places_of(list, result):
        holder[key] = Uncopied(marshal.dumps(holder[key]))
    return result


def _places_of(kind: type, result: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    for holder, key in ((result, "resources"), (result, "documents"), (result.get("result"), "results")):
        if isinstance(holder, dict) and isinstance(holder.get(key), kind):
            yield holder, key


def _is_for_callbacks_alone(result: dict[str, Any], task: Any) -> bool:
    """A result becomes a variable by 'register', and by any failure. Another action may also have called ours."""
    may_fail = result.get("failed") or task.failed_when or task.changed_when or task.until or task.loop is not None
    return not (task.register or may_fail) and str(task.resolved_action).startswith("k8s_template.core.")
