# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Answers the binary's questions about templates, through Ansible's templar. See crates/jinja/src/templar.rs."""

from __future__ import annotations

import base64
import contextlib
import functools
import json
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

import ansible
from ansible.errors import AnsibleUndefinedVariable
from ansible.plugins.loader import filter_loader, test_loader
from jinja2 import TemplateSyntaxError

from ..runner.answers import Answers
from ..runner.conversation import plain
from . import compat, passes, tables, values
from .lookups import LookupJournal
from .vault import VaultedValues

# Ansible's own variables. They are not masked in errors: they are large, and hold paths and names that errors need.
MAGIC = re.compile(r"vars|hostvars|groups|playbook_dir|(role|inventory|template)_\w+|ansible_(?!\w*pass)\w+")


class TemplateAnswers(Answers):
    def __init__(self, action: Any, variables: dict[str, Any]) -> None:
        super().__init__(action, variables)
        compat.check(action)
        self._host_variables = variables
        own = action._task.args.get("template_vars")
        variables = {**variables, **own} if isinstance(own, dict) else variables
        self._task_variables = self._variables = variables
        self._search_path: list[str] | None = None
        self._journal = LookupJournal()
        self._vaulted = VaultedValues(action._loader, variables, action._task.args)
        self._codec = values.Codec(self._value_of, self._failure, compat.has_vault_password(action._loader))
        # The arguments of the current question and the template text of its variable, for masking values in errors.
        self._arguments: list[Any] = []
        self._source = ""

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with self._journal.watching(), self._vaulted.watching():
            yield

    def reply(self, question: dict[str, Any]) -> dict[str, Any]:
        self._arguments, self._source = [], ""
        return super().reply(question)

    def decrypt(self, path: str) -> str:
        return base64.b64encode(self._vaulted.read_file(path)).decode()

    def placement(self) -> dict[str, Any]:
        return passes.placement(self._action, self._host_variables)

    def begin(self, path: str, full_path: str) -> dict[str, Any]:
        search_path = [os.path.dirname(full_path)]
        for folder in self._task_variables.get("ansible_search_path", ()):
            search_path += [os.path.join(folder, "templates"), str(folder)]
        self._variables = compat.template_variables(path, full_path, self._task_variables)
        self._search_path = search_path
        vars(self).pop("_templar", None)
        self._journal.clear()
        return {
            "search_path": search_path,
            "custom_plugins": _custom_plugins(),
            "incompatibility": compat.INCOMPATIBILITY,
        }

    def variable(self, name: str) -> Any:
        if name not in self._variables:
            return {"missing": True}
        written = self._variables[name]
        if name == "vars":
            return self._codec.hold("mapping", self._value_of(name, []))
        if values.is_as_written(written) and tables.is_large(written):
            return self._codec.encode_large_variable(name, written)
        if values.is_literal(written):
            return self._codec.encode(written)
        return self._answer(name, [], written)

    def variable_names(self) -> list[str]:
        return [name for name in self._variables if isinstance(name, str)]

    def values_in(self, message: str) -> list[str]:
        """The values of variables that appear in a message. A short lower-case word counts only if it is quoted."""
        found = {text for text in self._texts() if text in message}
        return [text for text in found if f"'{text}'" in message or not re.fullmatch("[a-z]{,11}", text)]

    def any_value_holds(self, text: str) -> bool:
        return any(text in value for value in self._texts(with_numbers=False))

    def vaulted_values(self) -> list[str]:
        return self._vaulted.all()

    def lookup_hints(self) -> dict[str, Any] | None:
        return self._vaulted.lookup_hints()

    def masked_texts(self) -> list[str]:
        return self._vaulted.masked_texts()

    def resolve(self, handle: int) -> Any:
        lazy: values.Lazy = self._codec.held[handle]
        return self._answer(*values.steps_to(lazy.container, lazy.path), lazy.written)

    def chunk(self, stream: int, number: int) -> Any:
        return self._or_failure(lambda: self._during_an_evaluation(lambda: self._codec.chunk(stream, number)))

    def evaluate(self, what: str, expression: str, arguments: list[Any]) -> Any:
        def ask_jinja() -> Any:
            # Decoding may make Ansible read a large variable for the first time, which can also fail.
            self._arguments = self._codec.decode(arguments)
            return self._evaluated(expression, self._arguments)

        return self._or_failure(ask_jinja, what)

    def render(self, text: str, settings: dict[str, Any]) -> Any:
        self._journal.is_replaying = True
        try:
            rendered = compat.render(self._templar, text, settings)
        except Exception as error:
            return self._failure(str(error), undefined=isinstance(error, AnsibleUndefinedVariable), **_place(error))
        if rendered is None or isinstance(rendered, str):
            return rendered or ""
        return json.dumps(rendered, default=plain)

    @functools.cached_property
    def _templar(self) -> Any:
        """The templar for the current template. It is created on first use, as literal variables do not need it."""
        if self._search_path is None:
            return self._action._templar
        return self._action._templar.copy_with_new_env(
            searchpath=self._search_path, available_variables=self._variables
        )

    def _during_an_evaluation(self, work: Callable[[], Any]) -> Any:
        """Runs work while the templar evaluates a dummy expression, because lazy values can be read only then."""
        return compat.evaluate(self._templar, "0", [], lambda _zero: work())

    def _texts(self, with_numbers: bool = True) -> Iterator[str]:
        own = [value for name, value in self._variables.items() if not MAGIC.fullmatch(str(name))]
        return values.strings_in(own, with_numbers)

    def _value_of(self, expression: str, arguments: list[Any]) -> Any:
        return compat.evaluate(self._templar, expression, arguments, lambda value: value)

    def _answer(self, expression: str, arguments: list[Any], source: Any) -> Any:
        return self._or_failure(lambda: self._evaluated(expression, arguments), source)

    def _evaluated(self, expression: str, arguments: list[Any]) -> Any:
        return compat.evaluate(self._templar, expression, arguments, self._codec.encode)

    def _or_failure(self, answer: Callable[[], Any], source: Any = None) -> Any:
        self._source = source if isinstance(source, str) else ""
        try:
            return answer()
        except AnsibleUndefinedVariable as error:
            return {"undefined": str(error)}
        except Exception as error:
            return self._failure(str(error))

    def _failure(self, message: str, **details: Any) -> dict[str, Any]:
        texts = [*values.strings_in(self._arguments), *self._journal.failed_terms]
        quotable = [text for text in texts if text in message]
        return {"error": {"message": message, "source": self._source, "values": quotable, **details}}


def _place(error: BaseException | None) -> dict[str, Any]:
    """The template and line of the Jinja syntax error that caused this error, or an empty dict if there is none."""
    while error is not None and not isinstance(error, TemplateSyntaxError):
        error = error.__cause__ or error.__context__
    return {"line": error.lineno, "template": error.name} if error else {}


def _custom_plugins() -> list[str]:
    """The names of the user's own filters and tests. They override the native ones, as they override Ansible's."""
    built_in = os.path.dirname(ansible.__file__)
    names = []
    for loader in (filter_loader, test_loader):
        folders = [folder for folder in loader.print_paths().split(os.pathsep) if not folder.startswith(built_in)]
        # Loading every plugin is slow, so look for files first.
        if any(map(_holds_python, folders)):
            names += compat.names_of_plugins(loader, lambda file: not file.startswith(built_in))
    return names


def _holds_python(folder: str) -> bool:
    try:
        return any(name.endswith(".py") for name in os.listdir(folder))
    except OSError:
        return False
