# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Sends a large value one level at a time, only as far as it is used. crates/jinja/src/table.rs is the receiver.

Each row of a table is a scalar, or the outline (keys or length) of a dict or list. The items go into streams, which the
binary fetches in chunks, and each chunk is again a table. A key that many rows share gets its own stream, so a loop
that reads one field of a thousand objects makes only a few requests and fetches no other field.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

from . import compat

# The number of values in one chunk. It must match CHUNK in crates/jinja/src/table.rs.
CHUNK = 256
# A value with at most this many items, counting nested ones, is sent whole.
SMALL = 1024
ROWS_OF_A_COLUMN = 32

Path = tuple[Any, ...]
# The keys that lead from the large value to one of its parts, and that part before templating.
Row = tuple[Path, Any]


def is_container(value: Any) -> bool:
    # An OrderedDict and its kin print and behave in their own ways.
    return isinstance(value, (dict, list)) and type(value).__module__ != "collections"


def is_large(value: Any) -> bool:
    """Whether a value has more than SMALL items, counting nested ones. It stops early and evaluates nothing."""
    pending, count = [value] if is_container(value) else [], 0
    for container in pending:
        count += len(container)
        if count > SMALL:
            return True
        written = compat.unevaluated(container)
        parts = written.values() if isinstance(written, dict) else written
        pending += [part for part in parts if isinstance(part, (dict, list, tuple))]
    return False


@dataclasses.dataclass
class Tables:
    """Builds the tables for one large value."""

    encode_key: Callable[[Any], Any]
    # Tells whether all these values can be sent without encoding, which is faster for a column of names or numbers.
    are_bare: Callable[[list[Any]], bool]
    # Encodes a part that is not a list or dict.
    encode_part: Callable[[Path, Any], Any]
    # Returns a handle for the list or dict at a path, which the binary can send back instead of the content.
    hold: Callable[[Path], int]
    # One function for each stream. It takes the number of a chunk and returns that chunk's table.
    streams: list[Callable[[int], Any]]

    def of(self, rows: list[Row]) -> dict[str, Any]:
        values = [value for _path, value in rows]
        if self.are_bare(values):
            return {"rows": values, "shapes": [], "rest": None}
        containers = [(path, compat.unevaluated(value)) for path, value in rows if is_container(value)]
        columns = _common_keys(containers)
        rest = self._stream(lambda: _all_but(columns, containers)) if containers else None
        streams = {key: self._stream(functools.partial(_column, key, containers)) for key in columns}
        shapes = _Shapes(lambda key: [self.encode_key(key), streams.get(key, rest)])

        def outline(path: Path, value: Any) -> Any:
            if not is_container(value):
                return self.encode_part(path, value)
            own = {"shape": shapes.number_of(value)} if isinstance(value, dict) else {"length": len(value)}
            # Only large containers get a handle. With many rows, measuring each one would cost more than it saves.
            if (len(containers) < ROWS_OF_A_COLUMN or len(value) > SMALL) and is_large(value):
                own["handle"] = self.hold(path)
            return own

        return {"rows": [outline(*row) for row in rows], "shapes": shapes.all, "rest": rest}

    def _stream(self, gather: Callable[[], list[Row]]) -> int:
        rows = functools.cache(gather)
        self.streams.append(lambda number: self.of(rows()[number * CHUNK : (number + 1) * CHUNK]))
        return len(self.streams) - 1


class _Shapes:
    """The key lists of a table's dicts. Dicts with the same keys share one entry."""

    def __init__(self, describe: Callable[[Any], Any]) -> None:
        self._describe = describe
        self._numbers: dict[tuple[Any, ...], int] = {}
        self.all: list[list[Any]] = []

    def number_of(self, row: dict[Any, Any]) -> int:
        keys = tuple(row)
        if keys in self._numbers:
            return self._numbers[keys]
        # Only string keys are shared. Other keys may be equal and still print differently, as 1 and True do.
        if all(isinstance(key, str) for key in keys):
            self._numbers[keys] = len(self.all)
        self.all.append([self._describe(key) for key in keys])
        return len(self.all) - 1


def _common_keys(containers: list[Row]) -> set[Any]:
    counts: collections.Counter[Any] = collections.Counter()
    if len(containers) >= ROWS_OF_A_COLUMN:
        counts.update(key for _path, row in containers if isinstance(row, dict) for key in row)
    common = {key for key, count in counts.items() if count >= ROWS_OF_A_COLUMN}
    # If there are more such keys than rows, they are names, not fields, and a template tends to read whole rows.
    return common if len(common) <= len(containers) else set()


def _column(key: Any, containers: list[Row]) -> list[Row]:
    return [((*path, key), row[key]) for path, row in containers if isinstance(row, dict) and key in row]


def _all_but(columns: set[Any], containers: list[Row]) -> list[Row]:
    def parts(row: Any) -> Iterable[tuple[Any, Any]]:
        return (part for part in row.items() if part[0] not in columns) if isinstance(row, dict) else enumerate(row)

    return [((*path, key), part) for path, row in containers for key, part in parts(row)]
