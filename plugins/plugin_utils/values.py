# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Template values as they travel to and from the binary. src/render/wire.rs is the other end."""

from __future__ import annotations

import contextlib
import datetime
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from jinja2 import Undefined
from markupsafe import Markup

from . import compat

# A longer list or dict is sent only as far as it is used, so many items at a time. As in src/render/wire.rs.
CHUNK = 256


def plain(value: Any) -> Any:
    """Task arguments as JSON, for the types that json does not know."""
    if isinstance(value, datetime.date):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, (set, frozenset, range)) else str(value)


def is_literal(value: Any) -> bool:
    """Whether a variable is the same after templating, so that Jinja need not see it. A large one is not searched."""
    if isinstance(value, str):
        has_delimiter = "{" in value and any(opening in value for opening in ("{{", "{%", "{#"))
        return not has_delimiter and "#jinja2:" not in value
    if isinstance(value, (dict, list)):
        written = compat.unevaluated(value)
        return len(written) <= CHUNK and all(
            map(is_literal, written.values() if isinstance(written, dict) else written)
        )
    return value is None or isinstance(value, (int, float))


def _is_settled(value: Any) -> bool:
    """Whether reading an item runs no template. A host's variables, alone or beside its name, travel as a handle."""
    # Not a subclass: Ansible's own kind of tuple does work when its items are read.
    if type(value) is tuple:  # pylint: disable=unidiomatic-typecheck
        return all(map(_is_settled, value))
    return is_literal(value) or bool(compat.written_variables(value))


def is_as_written(value: Any) -> bool:
    """Whether this is a plain list or dict that Ansible has not begun to evaluate."""
    is_plain = isinstance(value, (dict, list)) and type(value).__module__ != "collections"
    return is_plain and compat.unevaluated(value) is value


def is_large(value: Any) -> bool:
    """Whether a variable is sent in chunks."""
    return is_as_written(value) and len(value) > CHUNK


def strings_in(value: Any) -> Iterator[str]:
    """What an error about these arguments might quote."""
    if isinstance(value, (dict, list, tuple)):
        written = compat.unevaluated(value)
        for item in written.values() if isinstance(written, dict) else written:
            yield from strings_in(item)
    elif isinstance(value, (str, int, float)) and not isinstance(value, bool):
        yield str(value)
    elif compat.is_encrypted(value):
        # One that cannot be decrypted cannot be quoted either.
        with contextlib.suppress(Exception):
            yield str(value)


class Lazy(NamedTuple):
    """A value that is evaluated when the binary asks for it."""

    container: Any
    path: tuple[Any, ...]
    written: Any


class Codec:
    def __init__(
        self, evaluate: Callable[[str, list[Any]], Any], describe: Callable[[str], Any], has_vault: bool
    ) -> None:
        self._evaluate, self._describe, self._has_vault = evaluate, describe, has_vault
        # Of each large container, by its handle: its items as written, and their keys.
        self._large: dict[int, tuple[Any, Sequence[Any]]] = {}
        # Of those, the variables that Ansible has not had to read yet, by their handles.
        self._unread: dict[int, str] = {}
        # What the binary knows only by its position here.
        self.held: list[Any] = []

    def hold(self, kind: str, value: Any) -> dict[str, int]:
        self.held.append(value)
        return {kind: len(self.held) - 1}

    def encode(self, value: Any) -> Any:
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
        # An OrderedDict and its kin print and behave in their own ways.
        if isinstance(value, dict) and type(value).__module__ != "collections":
            keys = list(value)
            if len(keys) > CHUNK:
                return self._hold_large(value, compat.unevaluated(value))
            items = self._items(value, compat.unevaluated(value), keys)
            return {"dict": list(zip(map(self.encode, keys), items, strict=True))}
        if isinstance(value, list):
            written = compat.unevaluated(value)
            if len(value) > CHUNK or sum(len(item) for item in written if isinstance(item, list)) > 4 * CHUNK:
                return self._hold_large(value, written)
            return self._items(value, written, range(len(value)))
        if isinstance(value, tuple) and not hasattr(value, "_fields"):
            return {"tuple": [self.encode(item) for item in tuple.__iter__(value)]}
        if compat.is_omit(value):
            return {"omit": None}
        return self.hold("mapping" if isinstance(value, Mapping) else "object", value)

    def encode_large_variable(self, name: str, written: Any) -> dict[str, Any]:
        """Ansible would first wrap each of its items, which takes longer than most templates do."""
        encoded = self._hold_large(written, written)
        self._unread[encoded["large"]["handle"]] = name
        return encoded

    def _hold_large(self, container: Any, written: Any) -> dict[str, Any]:
        handle = self.hold("object", container)["object"]
        keys = list(written) if isinstance(written, dict) else range(len(written))
        self._large[handle] = written, keys
        encoded_keys = [self.encode(key) for key in keys] if isinstance(written, dict) else None
        return {"large": {"handle": handle, "length": len(keys), "keys": encoded_keys}}

    def _as_ansible_has_it(self, handle: int) -> Any:
        if handle in self._unread:
            self.held[handle] = self._evaluate(self._unread.pop(handle), [])
        return self.held[handle]

    def chunk(self, handle: int, number: int) -> list[Any]:
        written, keys = self._large[handle]
        keys = keys[number * CHUNK : (number + 1) * CHUNK]
        if all(is_literal(written[key]) for key in keys):
            return [self.encode(written[key]) for key in keys]
        return self._items(self._as_ansible_has_it(handle), written, keys)

    def _items(self, container: Any, written: Any, keys: Iterable[Any]) -> list[Any]:
        """The items, leaving unevaluated those that may be broken, slow or have effects."""
        if written is container:
            return [self.encode(written[key]) for key in keys]

        def item(key: Any) -> Any:
            if _is_settled(written[key]):
                return self.encode(written[key])
            if isinstance(written[key], (dict, list)):
                return self.encode(container[key])
            return self.hold("lazy", Lazy(container, (key,), written[key]))

        return [item(key) for key in keys]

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
