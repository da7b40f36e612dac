# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Tells the binary where a task stands in its playbook. src/engine/frontend/pass.rs is the other end."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from ansible import constants

from ..runner import ledger
from ..runner.conversation import plain
from . import compat, values
from .loops import loops_around

# A digest of the item ends up in the cluster, where it must be no help in guessing these.
CREDENTIAL = re.compile(r"(passw(or)?d|token)$", re.IGNORECASE)


def placement(action: Any, variables: dict[str, Any]) -> dict[str, Any]:
    task, templar, host = action._task, action._templar, variables.get("inventory_hostname", "")
    loops = loops_around(task, templar, variables)
    items = [loop.first_form_of_item(host) for loop in loops]
    own_host = [host] if len(_hosts_of_play(task, templar, variables)) > 1 else []
    # A task that runs only once has no pass.
    own_pass = {"id": _digest([own_host, items]), "values": [*own_host, *values.strings_in([it.item for it in loops])]}
    own_loops = [loop for loop in loops if loop.is_the_tasks_own and task.args.get("prune")]
    role_use = _digest(use, lambda _vaulted: None) if (use := compat.use_of_role(task)) else ""
    caller = {
        "task": _digest([constants.DEFAULT_LOCAL_TMP, compat.place_in_play(task)]),
        "pass": _digest([constants.DEFAULT_LOCAL_TMP, host, role_use, repr([loop.item for loop in loops])]),
        "task_file": os.path.basename(task.get_path().rpartition(":")[0]),
        "playbook_dir": os.path.realpath(action._loader.get_basedir()),
        "host": host,
        "item": _digest(items) if loops else "",
        "role_use": role_use,
        "machine": "" if action._connection.transport == "local" else task.delegate_to or host,
        "ledger": ledger.folder(),
        "repeats_set": any(loop.repeats_set(task, templar, variables) for loop in own_loops),
    }
    return {"role": compat.role_of(task), "pass": own_pass if loops or own_host else None, "caller": caller}


def _hosts_of_play(task: Any, templar: Any, variables: dict[str, Any]) -> list[str]:
    if task.run_once:
        return [variables.get("inventory_hostname", "")]
    if "ansible_limit" not in variables:
        return list(variables.get("ansible_play_hosts_all", ()))
    patterns = task.get_play().hosts
    patterns = [patterns] if isinstance(patterns, str) else list(patterns)
    # A host must get the same field manager with and without --limit.
    return compat.evaluate(templar, "query('inventory_hostnames', *_0)", [patterns], list)


def _digest(value: Any, default: Callable[[Any], Any] = plain) -> str:
    return hashlib.sha256(json.dumps(_without_credentials(value), default=default).encode()).hexdigest()[:12]


def _without_credentials(value: Any) -> Any:
    if isinstance(value, Mapping):
        pairs = sorted(((str(key), item) for key, item in value.items()), key=lambda pair: pair[0])
        return {key: _without_credentials(item) for key, item in pairs if not CREDENTIAL.search(key)}
    return [_without_credentials(item) for item in value] if isinstance(value, (list, tuple)) else value
