# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Encodes and decodes the template values exchanged with the binary. crates/jinja/src/wire.rs is the Rust side."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ansible.vars.hostvars import HostVarsVars
from jinja2 import Undefined
from markupsafe import Markup

from . import compat, tables


def is_literal(value: Any) -> bool:
    """Whether templating would leave a value unchanged. A long list or dict is not searched, and gives False."""
    if isinstance(value, str):
        has_delimiter = "{" in value and any(opening in value for opening in ("{{", "{%", "{#"))
        return not has_delimiter and "#jinja2:" not in value
    if isinstance(value, (dict, list)):
        written = compat.unevaluated(value)
        return len(written) <= tables.SMALL and all(
            map(is_literal, written.values() if isinstance(written, dict) else written)
        )
    return value is None or isinstance(value, (int, float))


def _is_settled(value: Any) -> bool:
    """Whether an item can be sent without running a template. So can a host's variables, which go as a handle."""
    # Subclasses are excluded, because Ansible's own tuple type does work when its items are read.
    if type(value) is tuple:  # pylint: disable=unidiomatic-typecheck
        return all(map(_is_settled, value))
    return is_literal(value) or isinstance(value, HostVarsVars)


def is_as_written(value: Any) -> bool:
    """Whether this is a plain list or dict that Ansible has not begun to evaluate."""
    return tables.is_container(value) and not compat.is_lazy(value)


def strings_in(value: Any, with_numbers: bool = True) -> Iterator[str]:
    """Yields the strings and numbers in a value, which an error message about it might quote."""
    if isinstance(value, (dict, list, tuple)):
        written = compat.unevaluated(value)
        for item in written.values() if isinstance(written, dict) else written:
            yield from strings_in(item, with_numbers)
    elif isinstance(value, str) or (with_numbers and isinstance(value, (int, float)) and not isinstance(value, bool)):
        yield str(value)
    elif compat.is_encrypted(value):
        # A Vault value that cannot be decrypted cannot appear in a message either.
        with contextlib.suppress(Exception):
            yield str(value)


class Lazy(NamedTuple):
    """A value that is evaluated when the binary asks for it."""

    container: Any
    path: tuple[Any, ...]
    written: Any


def steps_to(container: Any, path: tables.Path) -> tuple[str, list[Any]]:
    """Returns a Jinja expression that reads the part of a container at path, and the expression's arguments."""
    steps = "".join(f"[_{number}]" for number in range(1, len(path) + 1))
    # Keys become plain strings, because Ansible would render an argument that is still tagged as a trusted template.
    return f"_0{steps}", [container, *(str.__str__(key) if isinstance(key, str) else key for key in path)]


class Codec:
    def __init__(
        self, evaluate: Callable[[str, list[Any]], Any], describe: Callable[[str], Any], has_vault: bool
    ) -> None:
        self._evaluate, self._describe, self._has_vault = evaluate, describe, has_vault
        self._streams: list[Callable[[int], Any]] = []
        # For each handle whose value Ansible has not read yet, a function that reads it.
        self._unread: dict[int, Callable[[], Any]] = {}
        # The objects that stay in Python. The binary refers to each by a handle, which is its index in this list.
        self.held: list[Any] = []

    def hold(self, kind: str, value: Any) -> dict[str, int]:
        self.held.append(value)
        return {kind: len(self.held) - 1}

    def encode(self, value: Any) -> Any:
        return self._large(value, lambda: value) if tables.is_large(value) else self._small(value)

    def encode_large_variable(self, name: str, written: Any) -> dict[str, Any]:
        """Bypasses the templar, which would wrap every item first. That takes longer than most templates do."""
        return self._large(written, functools.cache(lambda: self._evaluate(name, [])))

    def chunk(self, stream: int, number: int) -> dict[str, Any]:
        return {"table": self._streams[stream](number)}

    def _small(self, value: Any) -> Any:
        if isinstance(value, Undefined):
            is_undefined, message = compat.read_marker(value)
            return {"undefined": message} if is_undefined else self._describe(message)
        if isinstance(value, str) and (value.isascii() or not any("\ud800" <= c <= "\udfff" for c in value)):
            if isinstance(value, Markup):
                return {"markup": str(value)}
            return {"vaulted": value} if self._has_vault and compat.is_vaulted(value) else value
        if value is None or (isinstance(value, int) and abs(value) < 2**63):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if isinstance(value, dict) and tables.is_container(value):
            keys = list(value)
            return {"dict": list(zip(map(self._small, keys), self._items(value, keys), strict=True))}
        if isinstance(value, list):
            return self._items(value, range(len(value)))
        if isinstance(value, tuple) and not hasattr(value, "_fields"):
            return {"tuple": [self.encode(item) for item in tuple.__iter__(value)]}
        if compat.is_omit(value):
            return {"omit": None}
        return self.hold("mapping" if isinstance(value, Mapping) else "object", value)

    def _items(self, container: Any, keys: Iterable[Any]) -> list[Any]:
        """Encodes a container's items. Templated ones stay lazy, as they may fail, be slow or have side effects."""
        written = compat.unevaluated(container)
        if written is container:
            return [self._small(written[key]) for key in keys]

        def item(key: Any) -> Any:
            if _is_settled(written[key]):
                return self._small(written[key])
            if isinstance(written[key], (dict, list)):
                return self._small(container[key])
            return self.hold("lazy", Lazy(container, (key,), written[key]))

        return [item(key) for key in keys]

    def _large(self, written: Any, read: Callable[[], Any]) -> dict[str, Any]:
        """Encodes a large value as a table. read() returns the value as a template would see it."""

        def encode_part(path: tables.Path, part: Any) -> Any:
            return self._small(part) if _is_settled(part) else self._unsettled(read(), path, part)

        def hold_part(path: tables.Path) -> int:
            handle = self.hold("object", None)["object"]
            self._unread[handle] = lambda: self._evaluate(*steps_to(read(), path)) if path else read()
            return handle

        parts = tables.Tables(self._small, self._are_bare, encode_part, hold_part, self._streams)
        return {"large": parts.of([((), written)])}

    def _are_bare(self, parts: list[Any]) -> bool:
        kinds = set(map(type, parts))
        if all(issubclass(kind, int) for kind in kinds):
            return all(abs(number) < 2**63 for number in parts)
        if self._has_vault or not all(issubclass(kind, str) and not issubclass(kind, Markup) for kind in kinds):
            return False
        text = " ".join(parts)
        return text.isascii() and is_literal(text)

    def _unsettled(self, value: Any, path: tables.Path, written: Any) -> Any:
        """Encodes a part that may be a template. It stays lazy only inside a lazy container: others are evaluated."""
        while path and not compat.is_lazy(value):
            value, path = value[path[0]], path[1:]
        return self.hold("lazy", Lazy(value, path, written)) if path else self.encode(value)

    def _as_ansible_has_it(self, handle: int) -> Any:
        if handle in self._unread:
            self.held[handle] = self._unread[handle]()
            del self._unread[handle]
        return self.held[handle]

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        kind, content = next(iter(value.items()))
        decoders: dict[str, Callable[[], Any]] = {
            "dict": lambda: {self.decode(key): self.decode(item) for key, item in content},
            "tuple": lambda: tuple(self.decode(content)),
            "range": lambda: range(*content),
            "markup": lambda: Markup(content),
            "object": lambda: self._as_ansible_has_it(content),
            "omit": lambda: self._evaluate("omit", []),
            "undefined": lambda: self._evaluate("undef(_0)", [content]),
        }
        return decoders[kind]()
