# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Tells the binary which of several runs of a task this is. src/engine/frontend/pass.rs is the other end.

A task runs several times in a loop, in a looped include, and on several hosts.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Mapping
from typing import Any

from ansible import constants
from ansible.errors import AnsibleActionFail

from ..runner import private_api
from ..runner.conversation import plain
from . import compat, values
from .loops import CLUSTER_OPTIONS, Loop, loops_around

# A digest of the item ends up in the cluster, where it must be no help in guessing these.
CREDENTIAL = re.compile(r"(passw(or)?d|token)$", re.IGNORECASE)


def describe(action: Any, variables: dict[str, Any]) -> dict[str, Any] | None:
    """Nothing for a task that runs once."""
    task, host = action._task, variables.get("inventory_hostname", "")
    loops = loops_around(task, action._templar, variables)
    hosts = _hosts_of_play(task, action._templar, variables)
    own_host = [host] if len(hosts) > 1 else []
    if not loops and not own_host:
        return None
    items = [loop.item for loop in loops]
    # What a remote host's kubeconfig leads to cannot be seen from here.
    machine = "" if action._connection.transport == "local" else task.delegate_to or host
    cluster = [machine, private_api.environment_of(action), [task.args.get(option) for option in CLUSTER_OPTIONS]]
    ledger = f"k8s_template-{_digest([compat.place_in_play(task), cluster])}"
    return {
        "id": _digest([own_host, [loop.first_form_of_item(host) for loop in loops]]),
        "values": [*own_host, *values.strings_in(items)],
        "ledger": os.path.join(constants.DEFAULT_LOCAL_TMP, ledger),
        "set": _sharing_of_set(action, loops, hosts, variables) if task.args.get("apply_set") else None,
    }


def _hosts_of_play(task: Any, templar: Any, variables: dict[str, Any]) -> list[str]:
    if task.run_once:
        return [variables.get("inventory_hostname", "")]
    if "ansible_limit" not in variables:
        return list(variables.get("ansible_play_hosts_all", ()))
    patterns = task.get_play().hosts
    patterns = [patterns] if isinstance(patterns, str) else list(patterns)
    # The hosts that --limit leaves out keep what they declared.
    return compat.evaluate(templar, "query('inventory_hostnames', *_0)", [patterns], list)


def _sharing_of_set(
    action: Any, loops: list[Loop], hosts: list[str], variables: dict[str, Any]
) -> dict[str, Any] | None:
    """Nothing if the set is this pass's alone."""
    shared = []
    for loop in loops:
        foresight = loop.foresee(action._task, action._templar, variables)
        if loop.is_the_tasks_own and foresight and foresight.repeats_a_set:
            raise AnsibleActionFail(
                f"apply_set '{action._task.args['apply_set']}' is in a loop that repeats a set's name, so the items "
                "would prune each other's resources. Give one task the list of templates, or give each item its own "
                "apply_set."
            )
        if foresight is None or len(foresight.companions) > 1:
            shared.append((loop, foresight))
    if not shared and len(hosts) < 2:
        return None
    item = _digest([loop.item for loop, _foresight in shared])
    items = None if shared else [item]
    if len(shared) == 1 and (foresight := shared[0][1]):
        items = [_digest([companion]) for companion in foresight.companions]
    # With run_once, another host may stand in next time.
    hosts, host = (hosts, variables["inventory_hostname"]) if len(hosts) > 1 else ([""], "")
    return {"host": _digest(host), "hosts": [_digest(name) for name in hosts], "item": item, "items": items}


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(_without_credentials(value), default=plain).encode()).hexdigest()[:12]


def _without_credentials(value: Any) -> Any:
    if isinstance(value, Mapping):
        pairs = sorted(((str(key), item) for key, item in value.items()), key=lambda pair: pair[0])
        return {key: _without_credentials(item) for key, item in pairs if not CREDENTIAL.search(key)}
    return [_without_credentials(item) for item in value] if isinstance(value, (list, tuple)) else value
