# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Keeps a lookup from running twice when Ansible renders a template that the binary gave up on."""

from __future__ import annotations

from collections import defaultdict, deque
from typing import Any

from ansible.plugins.loader import lookup_loader

from .values import strings_in


class LookupJournal:
    def __init__(self) -> None:
        self.is_replaying = False
        # The terms of lookups that failed, which their messages may quote.
        self.failed_terms: list[str] = []
        self._outcomes: dict[str, deque[Any]] = defaultdict(deque)
        self._is_inside = False

    def open(self) -> None:
        load = lookup_loader.get

        def load_journalled(name: str, *arguments: Any, **options: Any) -> Any:
            plugin = load(name, *arguments, **options)
            # 'vars' has no effect of its own, and its lazy result may hold further lookups.
            if plugin is not None and name.rpartition(".")[2] != "vars":
                run = plugin.run
                plugin.run = lambda terms, *rest, **named: self._run(
                    name, terms, lambda: run(terms, *rest, **named), named
                )
            return plugin

        lookup_loader.get = load_journalled

    def close(self) -> None:
        del lookup_loader.get

    def clear(self) -> None:
        self._outcomes.clear()
        self.is_replaying = False

    def _run(self, name: str, terms: Any, run: Any, options: dict[str, Any]) -> Any:
        if self._is_inside:
            return run()
        quoted = list(strings_in([terms, {key: value for key, value in options.items() if key != "variables"}]))
        outcomes = self._outcomes[repr([name, sorted(options), list(strings_in(terms))])]
        if self.is_replaying and outcomes:
            outcome = outcomes.popleft()
        else:
            self._is_inside = True
            try:
                outcome = run()
            except Exception as error:
                self.failed_terms += quoted
                outcome = error
            finally:
                self._is_inside = False
            if not self.is_replaying:
                outcomes.append(outcome)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome
