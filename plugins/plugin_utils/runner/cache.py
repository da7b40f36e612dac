# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Keeps the binary's cache between the items of a loop. crates/cluster/src/cache.rs is the Rust side."""

from __future__ import annotations

import multiprocessing
import os
from collections import defaultdict
from typing import Any

# The binary gets only this many entries, so a loop over more clusters forgets the oldest ones.
MOST_ENTRIES = 8


class SessionCache:
    def __init__(self) -> None:
        self._key = os.urandom(32).hex()
        self._entries: dict[str, str] = {}

    def for_binary(self) -> dict[str, Any]:
        return {"key": self._key, "entries": dict(list(self._entries.items())[-MOST_ENTRIES:])}

    def keep(self, entry: dict[str, str]) -> None:
        self._entries.pop(entry["id"], None)
        self._entries[entry["id"]] = entry["sealed"]


_of_this_task: defaultdict[str, SessionCache] = defaultdict(SessionCache)


def of_account(account: str) -> SessionCache:
    """Only a worker, which lives for one task, keeps its cache. The main process, where some lookups run, must not."""
    return SessionCache() if multiprocessing.parent_process() is None else _of_this_task[account]
