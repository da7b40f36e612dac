# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Keeps a lookup from running twice when the binary gives up on a template and Ansible renders it again."""

from __future__ import annotations

import contextlib
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.loader import lookup_loader
from jinja2 import Undefined

from . import compat
from .values import strings_in


def _fingerprint(value: Any, view: Callable[[Any], Any]) -> Any:
    """A hashable key for a value. view(container) returns a list's or dict's items, evaluated or not."""
    if isinstance(value, dict):
        return "dict", *((repr(key), _fingerprint(item, view)) for key, item in view(value).items())
    if isinstance(value, (list, tuple)):
        return "list", *(_fingerprint(item, view) for item in view(value))
    if isinstance(value, Undefined):
        return None
    if compat.is_encrypted(value):
        return id(value)
    # Any other Mapping is taken to be a host's variables. They are too many to compare, so the host's name is used.
    return ("host", repr(value.get("inventory_hostname"))) if isinstance(value, Mapping) else repr(value)


class LookupJournal:
    """Records and replays lookup results. Calls are matched by arguments, as Ansible evaluates in another order."""

    def __init__(self) -> None:
        self.is_replaying = False
        # The terms of lookups that failed, which their messages may quote.
        self.failed_terms: list[str] = []
        # The recorded results and exceptions, keyed by plugin and host, and then by the arguments.
        self._outcomes: dict[Any, dict[Any, deque[Any]]] = defaultdict(lambda: defaultdict(deque))
        self._is_inside = False

    def watching(self) -> contextlib.AbstractContextManager[None]:
        def load_journalled(load: Any, name: str, *arguments: Any, **options: Any) -> Any:
            plugin = load(name, *arguments, **options)
            # The 'vars' lookup is not recorded: it has no side effects, and its lazy result may run other lookups.
            if plugin is not None and name.rpartition(".")[2] != "vars":
                run = plugin.run
                plugin.run = lambda terms, variables=None, **named: self._run(
                    name, variables or {}, [terms, named], lambda: run(terms, variables=variables, **named)
                )
            return plugin

        return compat.patched(lookup_loader, "get", load_journalled)

    def clear(self) -> None:
        self._outcomes.clear()
        self.is_replaying = False

    def _run(self, name: str, variables: Mapping[str, Any], arguments: list[Any], run: Callable[[], Any]) -> Any:
        if self._is_inside:
            return run()
        # A lookup reached through hostvars sees other variables than the task does, even for the same host.
        calls = self._outcomes[name, repr(variables.get("inventory_hostname")), "hostvars" in variables]
        outcomes = calls[_fingerprint(arguments, compat.unevaluated)]
        if self.is_replaying and not outcomes and any(calls.values()):
            # The binary's calls were recorded with evaluated arguments, so evaluate these and look again.
            with contextlib.suppress(AnsibleError):
                outcomes = calls[_fingerprint(arguments, lambda items: items)]
        if self.is_replaying and outcomes:
            outcome = outcomes.popleft()
        else:
            outcome = self._outcome_of(run, arguments)
            if not self.is_replaying:
                outcomes.append(outcome)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _outcome_of(self, run: Callable[[], Any], arguments: list[Any]) -> Any:
        self._is_inside = True
        try:
            return run()
        except Exception as error:
            self.failed_terms += strings_in(arguments)
            return error
        finally:
            self._is_inside = False
