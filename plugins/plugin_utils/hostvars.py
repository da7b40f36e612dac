# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Answers questions about hostvars without Jinja, and answers a loop over hosts ahead of its questions."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ansible.errors import AnsibleError

from . import compat, harmless, tables, values

ITEM = "_0[_1]"
GET = ("_0.get(_2, **_1)", "_0.get(_2, _3, **_1)")
HAS, LACKS = "_0 in _1", "_0 not in _1"
# The same question about this many hosts is taken for a loop.
HOSTS_OF_A_LOOP = 32
# After a few hosts, a dict with many keys, such as ansible_facts, is sent only as far as it is used.
FEW_HOSTS, FEW_KEYS = 4, 16
NEEDS_JINJA = object()


@dataclasses.dataclass
class Reading:
    """A question about one key of one mapping."""

    expression: str
    arguments: list[Any]
    # Of the mapping among the arguments.
    position: int
    key: str

    @classmethod
    def of(cls, expression: str, arguments: list[Any]) -> Reading | None:
        if expression == ITEM:
            position, key = 0, arguments[1]
        elif expression in GET and arguments[1] == {"dict": []} and _is_bare(arguments[-1]):
            position, key = 0, arguments[2]
        elif expression in (HAS, LACKS):
            position, key = 1, arguments[0]
        elif re.fullmatch(r"_0\.\w+", expression):
            position, key = 0, expression[3:]
        else:
            return None
        is_held = isinstance(arguments[position], dict) and "object" in arguments[position]
        return cls(expression, arguments, position, key) if is_held and isinstance(key, str) else None

    @property
    def handle(self) -> int:
        return int(self.arguments[self.position]["object"])

    @functools.cached_property
    def gist(self) -> str:
        """The same for the same question about any mapping."""
        return json.dumps(self.question_about(0))

    def question_about(self, handle: int) -> list[Any]:
        arguments = list(self.arguments)
        arguments[self.position] = {"object": handle}
        return [self.expression, arguments]

    def answer_without_value(self, is_present: bool) -> Any:
        if self.expression in (HAS, LACKS):
            return is_present == (self.expression == HAS)
        if is_present:
            return NEEDS_JINJA
        if self.expression in GET:
            return self.arguments[3] if len(self.arguments) > 3 else None
        return {"undefined": f"the host has no variable {self.key!r}."}


class HostVariables:
    def __init__(
        self,
        codec: values.Codec,
        groups: Mapping[str, list[str]],
        during_an_evaluation: Callable[[Callable[[], Any]], Any],
    ) -> None:
        self._codec, self._groups, self._during_an_evaluation = codec, groups, during_an_evaluation
        # hostvars itself, and hostvars[name] for each name, by their handles.
        self._root = 0
        self._handles: dict[str, int] = {}
        self._names: dict[int, str] = {}
        # For each question, the handles of the hosts for which it has been answered.
        self._answered: dict[str, set[int]] = defaultdict(set)
        # The paths into such dicts that the template has taken.
        self._used: set[tuple[Any, ...]] = set()

    def answer(self, expression: str, arguments: list[Any], ask_jinja: Callable[[], Any]) -> Any:
        reading = Reading.of(expression, arguments)
        if reading is None:
            return ask_jinja()
        owner = self._codec.held[reading.handle]
        if hasattr(type(owner), reading.key):
            return ask_jinja()
        if compat.is_hostvars(owner) and expression not in (*GET, HAS, LACKS) and reading.key in owner:
            self._root = reading.handle
            return {"mapping": self._handle_of(reading.key)}
        if not compat.written_variables(owner):
            return ask_jinja()
        answer = self._plain_answer(reading, owner)
        answer = ask_jinja() if answer is NEEDS_JINJA else answer
        others = self._foresee(reading)
        return {"foreseeing": {"answer": answer, "others": others}} if others else answer

    def note_use(self, lazy: values.Lazy) -> None:
        self._used.add(lazy.path)

    def _handle_of(self, name: str) -> int:
        if name not in self._handles:
            handle = self._codec.hold("mapping", self._codec.held[self._root][name])["mapping"]
            self._handles[name], self._names[handle] = handle, name
        return self._handles[name]

    def _plain_answer(self, reading: Reading, host: Any) -> Any:
        written = compat.written_variables(host)
        answer = reading.answer_without_value(reading.key in written)
        if answer is not NEEDS_JINJA:
            return answer
        value = written[reading.key]
        is_wide = isinstance(value, dict) and len(value) > FEW_KEYS and values.is_as_written(value)
        if is_wide and len(self._answered[reading.gist]) > FEW_HOSTS:
            parts = (values.Lazy(host, (reading.key, key), part) for key, part in value.items())
            return {"dict": [[self._codec.encode(part.path[-1]), self._if_used(part)] for part in parts]}
        return self._codec.encode(value) if not tables.is_large(value) and values.is_literal(value) else NEEDS_JINJA

    def _if_used(self, part: values.Lazy) -> Any:
        is_worth_sending = part.path in self._used or not isinstance(part.written, (dict, list))
        if is_worth_sending and values.is_literal(part.written):
            return self._codec.encode(part.written)
        return self._codec.hold("lazy", part)

    def _foresee(self, reading: Reading) -> list[Any]:
        """Questions and answers for twice as many hosts again, so that a loop that ends early wastes little."""
        answered = self._answered[reading.gist]
        is_new = reading.handle not in answered
        answered.add(reading.handle)
        if not is_new or len(answered) < HOSTS_OF_A_LOOP:
            return []
        upcoming = (handle for handle in self._company(reading.handle, answered) if handle not in answered)
        handles = list(itertools.islice(upcoming, 2 * len(answered)))
        answered.update(handles)
        answers = {handle: self._plain_answer(reading, self._codec.held[handle]) for handle in handles}
        if templated := [handle for handle, answer in answers.items() if answer is NEEDS_JINJA]:
            answers |= self._during_an_evaluation(lambda: self._rendered(reading.key, templated))
        named = [(self._names[handle], handle) for handle in handles if handle in self._names]
        return [
            *([[ITEM, [{"object": self._root}, name]], {"mapping": handle}] for name, handle in named),
            *([reading.question_about(host), answer] for host, answer in answers.items() if answer is not NEEDS_JINJA),
        ]

    def _company(self, handle: int, answered: set[int]) -> Iterator[int]:
        """The smallest group that has the hosts so far. For a host out of a list, those that came after it."""
        held = self._codec.held
        if handle not in self._names:
            yield from (other for other in range(handle, len(held)) if compat.written_variables(held[other]))
            return
        seen = {self._names[other] for other in answered if other in self._names}
        groups = (hosts for hosts in self._groups.values() if len(hosts) >= len(seen) and seen.issubset(hosts))
        for name in min(groups, key=len, default=[]):
            # A host whose variables cannot be loaded is no fault until the template asks for it.
            with contextlib.suppress(AnsibleError):
                yield self._handle_of(name)

    def _rendered(self, key: str, handles: list[int]) -> dict[int, Any]:
        """Any value but a harmless scalar waits until it is asked for."""
        answers = {}
        for handle in handles:
            host = self._codec.held[handle]
            with contextlib.suppress(Exception):
                value = host[key] if harmless.is_harmless(key, compat.written_variables(host)) else None
                if isinstance(value, (str, int, float)):
                    answers[handle] = self._codec.encode(value)
        return answers


def _is_bare(encoded: Any) -> bool:
    """Whether Ansible would hand this argument back as it is."""
    return not isinstance(encoded, (dict, list)) or encoded in ([], {"dict": []})
