# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Wraps the private Ansible API that rendering needs, and all differences between versions of ansible-core.

Ansible is patched only for correctness, and only during the task. If a private name is missing, check() fails the task.
"""

from __future__ import annotations

import contextlib
import importlib
import operator
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import ansible.template
from ansible.errors import AnsibleError
from ansible.parsing.mod_args import ModuleArgsParser
from ansible.release import __version__
from ansible.utils.display import Display
from jinja2 import Undefined

from ..runner import private_api

T = TypeVar("T")

# This must match OMIT_PLACEHOLDER in crates/jinja/src/lib.rs.
OMIT_PLACEHOLDER = "__omit_place_holder__" + "0" * 40

# ansible-core 2.19 rewrote templating. The native renderer follows the rules of 2.19 and later.
HAS_LAZY_TEMPLATING = hasattr(ansible.template, "trust_as_template")

# The private names that this version of Ansible lacks.
_missing: list[str] = []


def _private(module: str, name: str) -> Any:
    """Imports a name from Ansible. If it is missing, check() fails the task and says so."""
    try:
        return operator.attrgetter(name)(importlib.import_module(f"ansible.{module}"))
    except (ImportError, AttributeError):
        _missing.append(name)
        return None


if HAS_LAZY_TEMPLATING:
    Origin = _private("_internal._datatag._tags", "Origin")
    Omit = _private("_internal._templating._utils", "Omit")
    UndefinedMarker = _private("_internal._templating._jinja_common", "UndefinedMarker")
    Marker = _private("_internal._templating._jinja_common", "Marker")
    get_ciphertext = _private("parsing.vault", "VaultHelper.get_ciphertext")
    EncryptedString = _private("parsing.vault", "EncryptedString")
    _template_variables = _private("_internal._templating._template_vars", "generate_ansible_template_vars")
    _private("_internal._templating._lazy_containers", "_AnsibleLazyTemplateList._non_lazy_copy")
    _private("_internal._templating._jinja_bits", "_flatten_nodes")
else:
    EncryptedString = _private("parsing.yaml.objects", "AnsibleVaultEncryptedUnicode")
    _template_variables = _private("template", "generate_ansible_template_vars")
    wrap_var = _private("utils.unsafe_proxy", "wrap_var")
_private("parsing.vault", "VaultLib.decrypt_and_get_vault_id")

INCOMPATIBILITY = None if HAS_LAZY_TEMPLATING else f"ansible-core {__version__} is older than 2.19"


def check(action: Any) -> None:
    """Fails the task if a private name is missing. Continuing could leak a vaulted value or confuse a task's runs."""
    attributes = "_task._parent _task._role _task._uuid _loader._FILE_CACHE _loader._vault.secrets"
    private_api.require(action, attributes, _missing)


@contextlib.contextmanager
def patched(owner: Any, name: str, replacement: Callable[..., Any]) -> Iterator[None]:
    """Replaces a function until the block ends. The replacement gets the original as its first argument."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *arguments, **options: replacement(original, *arguments, **options))
    try:
        yield
    finally:
        setattr(owner, name, original)


def template_variables(path: str, full_path: str, variables: dict[str, Any]) -> dict[str, Any]:
    """Returns the task's variables, with ansible_managed and the template_* variables added."""
    generated = _template_variables(path, full_path)
    if "ansible_managed" in variables and HAS_LAZY_TEMPLATING:
        generated.pop("ansible_managed", None)
    return {**variables, **generated}


def evaluate(templar: Any, expression: str, arguments: list[Any], take: Callable[[Any], T]) -> T:
    """Evaluates an expression in which _0, _1 and so on are the arguments, and returns take(value).

    take runs during the evaluation, where the value is still as a template sees it: lazy, and perhaps undefined.
    """
    taken: list[T] = []
    local: dict[str, Any] = {f"_{index}": argument for index, argument in enumerate(arguments)}
    call = f"_take([{expression}])"

    def _take(boxed: Any) -> None:
        taken.append(take(unevaluated(boxed)[0]))

    if HAS_LAZY_TEMPLATING:
        trusted = ansible.template.trust_as_template(call)
        templar.evaluate_expression(trusted, local_variables={**local, "_take": _take})
    else:
        # Mark the arguments as unsafe so they are not templated. Only plain types, as wrap_var would copy hostvars.
        local = {name: wrap_var(value) if type(value) in (str, list, dict) else value for name, value in local.items()}
        # Pass them through a function: a variable hostvars[name] would be rendered whole, and quoted whole in errors.
        naming = "".join(f"{{% set {name} = _argument('{name}') %}}" for name in local)
        scope = {**templar.available_variables, "_argument": local.get, "_take": _take}
        with templar.set_temporary_context(available_variables=scope), _quietly():
            templar.template(naming + "{{ " + call + " }}")
    return taken[0]


def render(templar: Any, text: str, settings: dict[str, Any]) -> Any:
    if HAS_LAZY_TEMPLATING:
        with _printing_omit():
            trusted = ansible.template.trust_as_template(text)
            return templar.template(trusted, escape_backslashes=False, overrides=settings)
    with _quietly():
        return templar.do_template(text, escape_backslashes=False, overrides=settings, convert_data=False)


def _printing_omit() -> contextlib.AbstractContextManager[None]:
    """Makes omit print a placeholder, so the binary can drop its key. Since 2.19 it would print as empty text."""

    def with_placeholders(flatten: Any, nodes: Iterable[Any]) -> list[Any]:
        printed = list(flatten(nodes))
        return [OMIT_PLACEHOLDER if is_omit(node) and len(printed) > 1 else node for node in printed]

    jinja_bits = importlib.import_module("ansible._internal._templating._jinja_bits")
    return patched(jinja_bits, "_flatten_nodes", with_placeholders)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Turns verbosity off. Before 2.19, -vvv prints the traceback of a failed lookup, which shows its terms."""
    display = Display()
    verbosity, display.verbosity = display.verbosity, 0
    try:
        yield
    finally:
        display.verbosity = verbosity


def is_lazy(container: Any) -> bool:
    """Whether this is one of Ansible's lazy containers, whose items are templated when they are read."""
    return hasattr(container, "_non_lazy_copy")


def unevaluated(container: Any) -> Any:
    """Returns a list or dict with its items not yet templated. A container that is not lazy is returned as is."""
    return container._non_lazy_copy() if is_lazy(container) else container


def is_vaulted(text: str) -> bool:
    return HAS_LAZY_TEMPLATING and bool(get_ciphertext(text, with_tags=False))


def is_encrypted(value: Any) -> bool:
    """Whether this is an inline Vault value as it was loaded, which str() decrypts."""
    return isinstance(value, EncryptedString)


def is_omit(value: Any) -> bool:
    return HAS_LAZY_TEMPLATING and value is Omit


def read_marker(marker: Undefined) -> tuple[bool, str]:
    """Returns whether a marker stands for an undefined value rather than an error, and the marker's message."""
    is_error = HAS_LAZY_TEMPLATING and isinstance(marker, Marker) and not isinstance(marker, UndefinedMarker)
    return (False, str(marker._as_exception())) if is_error else (True, marker._undefined_message)


def file_of(value: Any) -> str | None:
    """The file that a variable's value was written in, if Ansible remembers."""
    if HAS_LAZY_TEMPLATING:
        return getattr(Origin.get_tag(value), "path", None)
    return getattr(value, "_data_source", None)


def has_vault_password(loader: Any) -> bool:
    return bool(loader._vault.secrets)


def loaded_files(loader: Any) -> dict[str, Any]:
    """The variable files that Ansible has loaded so far, including those of other hosts, by path."""
    return dict(loader._FILE_CACHE)


def lineage(task: Any) -> Iterator[Any]:
    """Yields a task, then the blocks and includes around it, from the innermost outwards."""
    while task is not None:
        yield task
        task = task._parent


def loop_variable(statement: Any, scope: dict[str, Any], templar: Any) -> str:
    """The name of a loop's variable. In ansible-core 2.16, an include's variables lack ansible_loop_var."""
    if "ansible_loop_var" in scope:
        return str(scope["ansible_loop_var"])
    return str(templar.template(getattr(statement.loop_control, "loop_var", None) or "item"))


def place_in_play(task: Any) -> list[str]:
    """Identifies a task in its play. The result stays the same when a looped include reloads the task."""
    return [
        task.get_play()._uuid,
        *(statement.get_path() for statement in lineage(task) if hasattr(statement, "action")),
    ]


def settings_as_written(task: Any, wanted: tuple[str, ...]) -> dict[str, list[Any]]:
    """The untemplated layers of a task's wanted options and of its environment, lowest precedence first."""
    written = [statement.get_ds() for statement in (*lineage(task), task.get_play())]
    written = [statement for statement in reversed(written) if isinstance(statement, dict)]
    layers = []
    for defaults in (statement.get("module_defaults") for statement in written):
        for group in defaults if isinstance(defaults, list) else [defaults or {}]:
            layers += [options for name, options in group.items() if "k8s_template" in name]
    with contextlib.suppress(AnsibleError):
        arguments = ModuleArgsParser(task.get_ds(), task.collections).parse(skip_action_validation=True)[1]
        layers += [arguments.get("_variable_params") or arguments.get("_raw_params"), arguments]
    options = [
        {key: layer[key] for key in wanted if key in layer} if isinstance(layer, dict) else layer for layer in layers
    ]
    return {"options": options, "environment": [statement.get("environment") for statement in written]}


def role_of(task: Any) -> str | None:
    """The name of the task's role, or None. The variable role_name is not reliable, because a play may set it."""
    return str(task._role.get_name(include_role_fqcn=False)) if task._role else None


def use_of_role(task: Any) -> list[Any]:
    """What tells this use of the task's role from others: where it is listed or included, and its variables there."""
    if not task._role:
        return []
    *_inner, outermost = lineage(task)
    listed = [*(outermost.get_dep_chain() or ()), outermost._role] if outermost._role else []
    includes = [statement for statement in lineage(task) if hasattr(statement, "_role_name")]
    return [
        os.path.basename(task.get_play().get_path()),
        *([role.get_name(), role.get_role_params(), role.vars] for role in listed),
        *([os.path.basename(include.get_path()), (include.get_ds() or {}).get("vars")] for include in includes),
    ]


def names_of_plugins(loader: Any, is_wanted: Callable[[str], bool]) -> list[str]:
    """The names of the loader's plugins for which is_wanted returns true, given the path of the plugin's file."""
    return [plugin._load_name.rpartition(".")[2] for plugin in loader.all() if is_wanted(plugin._original_path)]
