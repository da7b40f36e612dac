# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Prints the binary's progress, and keeps the latest state of each resource in case the binary dies."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

from ansible import constants
from ansible.errors import AnsibleActionFail
from ansible.utils.display import Display

from . import binary, cache, ledger

# Stdout callbacks meant for people. A program may parse the output of any other, so progress then goes to stderr.
READ_BY_PEOPLE = "default minimal yaml debug unixy skippy actionable counter_enabled awx_display"
ACTIONS = "created configured unchanged replaced deleted pruned released failed skipped rolled_back unknown"
COLOURS = {
    "unchanged": "COLOR_OK",
    "failed": "COLOR_ERROR",
    "unknown": "COLOR_ERROR",
    "skipped": "COLOR_SKIP",
    "waiting": "COLOR_VERBOSE",
    "diff": "COLOR_DIFF_LINES",
}


class Progress:
    def __init__(self, no_log: bool, variables: dict[str, Any], account: str = "") -> None:
        self.cache = cache.of_account(account)
        self._is_silent = no_log
        has_company = len(variables.get("ansible_play_batch", ())) > 1
        self._suffix = f"  [{variables.get('inventory_hostname')}]" if has_company else ""
        callback = str(constants.DEFAULT_STDOUT_CALLBACK).rpartition(".")[2]
        self._to_stderr = callback not in READ_BY_PEOPLE.split()
        self._resources: dict[int, dict[str, Any]] = {}
        self.result: dict[str, Any] = {}

    def messages(self, lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
        """Handles progress notices, and yields the messages for the caller: hello, questions, handoff and result."""
        for line in lines:
            try:
                message = dict(json.loads(line))
            except (ValueError, TypeError):
                continue  # This is a login banner, or a line that a crash cut short.
            topic = message.get("tell")
            if topic == "resource":
                self._resources[message["index"]] = message["resource"]
            elif topic == "cache_entry":
                self.cache.keep(message)
            elif topic == "ledger":
                ledger.append(message["page"], message["entry"])
            elif topic == "line":
                self._show(message["topic"], message["text"])
            elif topic == "hello" and message.get("protocol") != binary.PROTOCOL:
                raise AnsibleActionFail(
                    f"The binary speaks protocol {message.get('protocol')}, but this collection speaks "
                    f"{binary.PROTOCOL}. {binary.ADVICE}"
                )
            elif topic or "ask" in message:
                self.result = message.get("result", {})
                yield message

    def result_so_far(self) -> dict[str, Any]:
        """Builds a module result from the latest state that the binary reported for each resource."""
        resources = [self._resources[index] for index in sorted(self._resources)]
        actions = [resource["action"] for resource in resources]
        summary = {action: actions.count(action) for action in ACTIONS.split()}
        changed = any(resource["changed"] for resource in resources)
        return {"changed": changed, "summary": summary, "resources": resources, "templates": [], "images": []}

    def _show(self, topic: str, text: str) -> None:
        if not self._is_silent:
            colour = getattr(constants, COLOURS.get(topic, "COLOR_CHANGED"))
            Display().display(text + self._suffix, color=colour, stderr=self._to_stderr)
