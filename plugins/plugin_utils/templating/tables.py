# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Sends a large value one level at a time, and only as far as it is used. crates/jinja/src/table.rs is the other end.

A table has the outlines of some values, its rows. What they hold waits in streams, which are read in chunks, and each
chunk is a table again. A key that many rows have gets a stream of its own. So a loop that reads one field of a thousand
objects asks a few times, and for nothing else.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

from . import compat

# As in crates/jinja/src/table.rs.
CHUNK = 256
# With no more parts than this, a value is sent whole.
SMALL = 1024
ROWS_OF_A_COLUMN = 32

Path = tuple[Any, ...]
# A value as it was written, and the keys that lead to it from the whole.
Row = tuple[Path, Any]


def is_container(value: Any) -> bool:
    # An OrderedDict and its kin print and behave in their own ways.
    return isinstance(value, (dict, list)) and type(value).__module__ != "collections"


def is_large(value: Any) -> bool:
    """It looks no further than it must, and evaluates nothing."""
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
    """Those of one large value."""

    encode_key: Callable[[Any], Any]
    # Whether all of these travel as they are, which is the quick way for a column of names or numbers.
    are_bare: Callable[[list[Any]], bool]
    # For all but containers.
    encode_part: Callable[[Path, Any], Any]
    # Gives a container a handle, by which it can be passed back.
    hold: Callable[[Path], int]
    # Each makes the table for a chunk's number.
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
            # To weigh each of many rows would cost more than it saves.
            if (len(containers) < ROWS_OF_A_COLUMN or len(value) > SMALL) and is_large(value):
                own["handle"] = self.hold(path)
            return own

        return {"rows": [outline(*row) for row in rows], "shapes": shapes.all, "rest": rest}

    def _stream(self, gather: Callable[[], list[Row]]) -> int:
        rows = functools.cache(gather)
        self.streams.append(lambda number: self.of(rows()[number * CHUNK : (number + 1) * CHUNK]))
        return len(self.streams) - 1


class _Shapes:
    """The keys of a table's dicts. Those with the same keys share an entry."""

    def __init__(self, describe: Callable[[Any], Any]) -> None:
        self._describe = describe
        self._numbers: dict[tuple[Any, ...], int] = {}
        self.all: list[list[Any]] = []

    def number_of(self, row: dict[Any, Any]) -> int:
        keys = tuple(row)
        if keys in self._numbers:
            return self._numbers[keys]
        # Other keys may be equal and still print differently, as 1 and True do.
        if all(isinstance(key, str) for key in keys):
            self._numbers[keys] = len(self.all)
        self.all.append([self._describe(key) for key in keys])
        return len(self.all) - 1


def _common_keys(containers: list[Row]) -> set[Any]:
    counts: collections.Counter[Any] = collections.Counter()
    if len(containers) >= ROWS_OF_A_COLUMN:
        counts.update(key for _path, row in containers if isinstance(row, dict) for key in row)
    common = {key for key, count in counts.items() if count >= ROWS_OF_A_COLUMN}
    # More keys than rows are names rather than fields, and a template then tends to want all of one row.
    return common if len(common) <= len(containers) else set()


def _column(key: Any, containers: list[Row]) -> list[Row]:
    return [((*path, key), row[key]) for path, row in containers if isinstance(row, dict) and key in row]


def _all_but(columns: set[Any], containers: list[Row]) -> list[Row]:
    def parts(row: Any) -> Iterable[tuple[Any, Any]]:
        return (part for part in row.items() if part[0] not in columns) if isinstance(row, dict) else enumerate(row)

    return [((*path, key), part) for path, row in containers for key, part in parts(row)]
