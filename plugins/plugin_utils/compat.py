# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""All that differs between versions of ansible-core, and all use of its private API.

Elsewhere, an action touches only the attributes that Ansible's guide shows: _task, _loader, _templar and their like.
Without what only native rendering needs, Ansible renders. Without anything else, check() fails the task.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import ansible.template
import ansible.utils.vars
import ansible.vars.clean
import ansible.vars.manager
from ansible.errors import AnsibleActionFail, AnsibleError
from ansible.inventory.group import Group
from ansible.parsing.mod_args import ModuleArgsParser
from ansible.parsing.vault import VaultLib
from ansible.plugins.loader import connection_loader, lookup_loader, vars_loader
from ansible.release import __version__
from ansible.utils.display import Display
from ansible.utils.unsafe_proxy import wrap_var
from jinja2 import Template, Undefined

from ansible import constants

T = TypeVar("T")

# As in src/manifest/omit.rs.
OMIT_PLACEHOLDER = "__omit_place_holder__" + "0" * 40

# 2.19 rewrote templating. The native renderer follows the new rules.
HAS_LAZY_TEMPLATING = hasattr(ansible.template, "trust_as_template")
# Since the same version, a worker and the programs that it starts have a session of their own.
WORKERS_LEAVE_THE_TERMINAL = HAS_LAZY_TEMPLATING
# Later versions have dropped the first copy, and earlier ones lack the second. See uncopied.py.
CALLBACKS_COPY_TWICE = __version__.startswith(("2.19.", "2.20."))


def _optional(module: str, name: str) -> Any:
    try:
        return getattr(importlib.import_module(f"ansible.{module}"), name, None)
    except ImportError:
        return None


Origin = _optional("_internal._datatag._tags", "Origin")
VaultHelper = _optional("parsing.vault", "VaultHelper")
_LAZY_LIST = _optional("_internal._templating._lazy_containers", "_AnsibleLazyTemplateList")
_ENGINE = _optional("_internal._templating._engine", "TemplateEngine")
_TEMPLATE_VARIABLES = _optional(
    "_internal._templating._template_vars" if HAS_LAZY_TEMPLATING else "template", "generate_ansible_template_vars"
)
_jinja_bits = sys.modules.get("ansible._internal._templating._jinja_bits")

INCOMPATIBILITY = None
if not HAS_LAZY_TEMPLATING:
    INCOMPATIBILITY = f"ansible-core {__version__} is older than 2.19"
elif not hasattr(_LAZY_LIST, "_non_lazy_copy"):
    INCOMPATIBILITY = f"ansible-core {__version__} has changed how it keeps variables"

_OF_AN_ACTION = """
    _compute_environment_string _find_needle _fixup_perms2 _low_level_execute_command _make_tmp_path _remote_expand_user
    _remove_tmp_path _transfer_data _is_pipelining_enabled _task._parent _task._role _task._uuid
    _loader._FILE_CACHE _loader._get_file_contents _loader._vault.secrets
"""


def check(action: Any) -> None:
    """Going on without one of these could leak a vaulted value, or mix up the passes of a task."""
    needs = {"generate_ansible_template_vars": _TEMPLATE_VARIABLES}
    needs["VaultLib.decrypt_and_get_vault_id"] = getattr(VaultLib, "decrypt_and_get_vault_id", None)
    if HAS_LAZY_TEMPLATING:
        needs |= {"Origin": Origin, "VaultHelper": VaultHelper}
    missing = [name for name, found in needs.items() if found is None]
    for path in _OF_AN_ACTION.split():
        try:
            operator.attrgetter(path)(action)
        except AttributeError:
            missing.append(path)
    if missing:
        raise AnsibleActionFail(
            f"ansible-core {__version__} lacks {', '.join(missing)}, which k8s_template.core relies on. "
            "Upgrade the collection, or use a version of ansible-core that its README names."
        )


@contextlib.contextmanager
def _replaced(owner: Any, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    """Put wrap(original) in the place of an attribute for a while, if there is one."""
    original = getattr(owner, name, None)
    if original is None:
        yield
        return
    setattr(owner, name, wrap(original))
    try:
        yield
    finally:
        setattr(owner, name, original)


def noting_decryptions(note: Callable[[bytes], None]) -> contextlib.AbstractContextManager[None]:
    def wrap(decrypt: Any) -> Any:
        def decrypt_and_note(*arguments: Any, **options: Any) -> Any:
            outcome = decrypt(*arguments, **options)
            note(outcome[0])
            return outcome

        return decrypt_and_note

    return _replaced(VaultLib, "decrypt_and_get_vault_id", wrap)


def wrapping_lookups(wrap: Callable[[Any], Any]) -> contextlib.AbstractContextManager[None]:
    """wrap gets the function that loads a lookup plugin."""
    return _replaced(lookup_loader, "get", wrap)


def wrap_copy_for_callbacks(wrap: Callable[[Any], Any]) -> None:
    """For good, as callbacks get a result after its task has ended."""
    name = "transform_to_native_types"
    if CALLBACKS_COPY_TWICE and hasattr(ansible.utils.vars, name):
        setattr(ansible.utils.vars, name, wrap(getattr(ansible.utils.vars, name)))


def listing_connections_once() -> contextlib.AbstractContextManager[None]:
    """For each host's variables, Ansible lists the connection plugins on disk. That is most of what hostvars costs."""

    def wrap(list_all: Any) -> Any:
        paths = functools.cache(lambda: list(list_all(path_only=True)))
        return lambda *given, **options: paths() if options == {"path_only": True} else list_all(*given, **options)

    return _replaced(connection_loader, "all", wrap)


class Gathering:
    """For each host, Ansible loads and compiles its groups' variables anew, copies its facts, and cleans empty ones.

    Only the native renderer leaves that out. The other is there for those who want Ansible just as it is.
    """

    def __init__(self) -> None:
        self._of_groups: dict[Any, dict[str, Any]] = {}
        self._compiled: dict[tuple[str, str, str], Template] = {}

    @contextlib.contextmanager
    def shortened(self) -> Iterator[None]:
        manager = ansible.vars.manager
        with (
            _replaced(manager, "get_vars_from_path", self._once_for_groups),
            _replaced(manager, "get_vars_from_inventory_sources", self._once_for_groups),
            _replaced(manager, "clean_facts", lambda clean: lambda facts: clean(facts) if facts else {}),
            _replaced(manager, "namespace_facts", self._without_copies),
            _replaced(_ENGINE, "_compile_template", self._compiled_once),
        ):
            yield

    def _compiled_once(self, compile_anew: Any) -> Any:
        """Each host has an engine. One that has no environment yet would make the same as the others did."""

        def compile_or_recall(*given: Any, **keywords: Any) -> Any:
            match given:
                case (_ENGINE(_environment=None, basedir=folder), str(text), options) if not keywords:
                    key = (folder, str.__str__(text), repr(options))
                    compiled = self._compiled.get(key) or compile_anew(*given)
                    # Anything else stands for an error, which names the variable's own file and line.
                    if isinstance(compiled, Template):
                        self._compiled[key] = compiled
                    return compiled
            return compile_anew(*given, **keywords)

        return compile_or_recall

    @staticmethod
    def _without_copies(rename: Any) -> Any:
        """A template gets a copy of what it reads anyway."""

        def rename_only(facts: Any) -> Any:
            with _replaced(ansible.vars.clean, "module_response_deepcopy", lambda _copy: lambda value: value):
                return rename(facts)

        return rename_only

    @functools.cached_property
    def _has_only_files(self) -> bool:
        """Any other vars plugin may answer differently each time."""
        found = [Path(path).stem for path in vars_loader.all(path_only=True)]
        return {*found, *constants.config.get_config_value("VARIABLE_PLUGINS_ENABLED")} <= {"host_group_vars"}

    def _stay_the_same(self, entities: list[Any]) -> bool:
        return self._has_only_files and all(isinstance(entity, Group) for entity in entities)

    def _once_for_groups(self, load: Any) -> Any:
        def load_once(*given: Any, **options: Any) -> Any:
            match given:
                case (_, place, [*entities], stage) if self._stay_the_same(entities):
                    key = (load, str(place), *(group.name for group in entities), stage)
                    if key not in self._of_groups:
                        self._of_groups[key] = load(*given, **options)
                    return dict(self._of_groups[key])
            return load(*given, **options)

        return load_once


def template_variables(path: str, full_path: str, variables: dict[str, Any]) -> dict[str, Any]:
    """The variables of a task, with ansible_managed and template_*."""
    generated = _TEMPLATE_VARIABLES(path, full_path)
    if "ansible_managed" in variables and HAS_LAZY_TEMPLATING:
        generated.pop("ansible_managed", None)
    return {**variables, **generated}


def evaluate(templar: Any, expression: str, arguments: list[Any], take: Callable[[Any], T]) -> T:
    """Evaluate an expression over _0, _1 and so on, and hand its value to take.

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
        # Data must not be taken for templates, but hostvars must not be copied either.
        local = {name: wrap_var(value) if type(value) in (str, list, dict) else value for name, value in local.items()}
        # As a variable, hostvars[name] would be rendered whole, and quoted whole if any part of it is undefined.
        naming = "".join(f"{{% set {name} = _argument('{name}') %}}" for name in local)
        scope = {**templar.available_variables, "_argument": local.get, "_take": _take}
        with templar.set_temporary_context(available_variables=scope), _quietly():
            templar.template(naming + "{{ " + call + " }}")
    return taken[0]


def compile_once(templar: Any) -> None:
    """Compiling takes most of the time of evaluate(), and a loop asks the same again and again."""
    environment = getattr(getattr(templar, "_engine", None), "environment", None)
    if environment is not None:
        anew = environment.compile_expression
        once = functools.cache(anew)
        environment.compile_expression = lambda text, *rest: (once if text.startswith("_take(") else anew)(text, *rest)


def is_hostvars(value: Any) -> bool:
    return type(value).__name__ == "HostVars"


def written_variables(value: Any) -> dict[str, Any]:
    """If this is hostvars[name], that host's variables as they were written."""
    return getattr(value, "_vars", {}) if type(value).__name__ == "HostVarsVars" else {}


def render(templar: Any, text: str, settings: dict[str, Any]) -> Any:
    if HAS_LAZY_TEMPLATING:
        with _printing_omit():
            trusted = ansible.template.trust_as_template(text)
            return templar.template(trusted, escape_backslashes=False, overrides=settings)
    with _quietly():
        return templar.do_template(text, escape_backslashes=False, overrides=settings, convert_data=False)


def _printing_omit() -> contextlib.AbstractContextManager[None]:
    """Since 2.19, omit prints as nothing, which leaves its key behind. A placeholder lets the binary drop the key."""

    def with_placeholders(flatten: Any, nodes: Iterable[Any]) -> list[Any]:
        printed = list(flatten(nodes))
        return [OMIT_PLACEHOLDER if is_omit(node) and len(printed) > 1 else node for node in printed]

    return _replaced(_jinja_bits, "_flatten_nodes", lambda flatten: functools.partial(with_placeholders, flatten))


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Before 2.19, -vvv prints the traceback of a failed lookup, with its terms."""
    display = Display()
    verbosity, display.verbosity = display.verbosity, 0
    try:
        yield
    finally:
        display.verbosity = verbosity


def is_lazy(container: Any) -> bool:
    """Whether its items are evaluated when they are read."""
    return hasattr(container, "_non_lazy_copy")


def unevaluated(container: Any) -> Any:
    """A list or dict with its items as they were written. For an ordinary one, that is itself."""
    return container._non_lazy_copy() if is_lazy(container) else container


def is_vaulted(text: str) -> bool:
    return HAS_LAZY_TEMPLATING and bool(VaultHelper.get_ciphertext(text, with_tags=False))


def is_encrypted(value: Any) -> bool:
    """Whether this is an inline Vault value as it was loaded, which str() decrypts."""
    return type(value).__name__ in ("EncryptedString", "AnsibleVaultEncryptedUnicode")


def is_omit(value: Any) -> bool:
    return type(value).__name__ == "_OmitType"


def read_marker(marker: Undefined) -> tuple[bool, str]:
    """Whether a marker stands for something undefined rather than for an error, and its message."""
    is_error = inspect.getattr_static(marker, "_as_exception", None) and type(marker).__name__ != "UndefinedMarker"
    return (False, str(marker._as_exception())) if is_error else (True, marker._undefined_message)


def file_of(value: Any) -> str | None:
    """The file that a variable's value was written in, if Ansible remembers."""
    if HAS_LAZY_TEMPLATING:
        return getattr(Origin.get_tag(value), "path", None)
    return getattr(value, "_data_source", None)


def decrypted(loader: Any, path: str) -> bytes:
    return bytes(loader._get_file_contents(path)[0])


def has_vault_password(loader: Any) -> bool:
    return bool(loader._vault.secrets)


def loaded_files(loader: Any) -> dict[str, Any]:
    """The files of variables that have been read so far, other hosts' too."""
    return dict(loader._FILE_CACHE)


def lineage(task: Any) -> Iterator[Any]:
    """A task, then the blocks and includes around it."""
    while task is not None:
        yield task
        task = task._parent


def loop_variable(statement: Any, scope: dict[str, Any], templar: Any) -> str:
    """In ansible-core 2.16, an include has its item among its variables, but not ansible_loop_var."""
    if "ansible_loop_var" in scope:
        return str(scope["ansible_loop_var"])
    return str(templar.template(getattr(statement.loop_control, "loop_var", None) or "item"))


def place_in_play(task: Any) -> list[str]:
    """The same for every run of one task of a play, though a looped include loads it anew for each item."""
    return [
        task.get_play()._uuid,
        *(statement.get_path() for statement in lineage(task) if hasattr(statement, "action")),
    ]


def host_patterns(task: Any) -> list[str]:
    hosts = task.get_play().hosts
    return [hosts] if isinstance(hosts, str) else list(hosts)


def settings_as_written(task: Any, wanted: tuple[str, ...]) -> dict[str, list[Any]]:
    """Not yet templated, and the weakest first: the layers of a task's wanted options, and of its environment."""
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


def identity(statement: Any) -> str:
    return str(statement._uuid)


def role_of(task: Any) -> str | None:
    """The variable role_name would not do: a play may set it."""
    return str(task._role.get_name(include_role_fqcn=False)) if task._role else None


def names_of_plugins(loader: Any, is_wanted: Callable[[str], bool]) -> list[str]:
    """is_wanted gets a plugin's file."""
    return [plugin._load_name.rpartition(".")[2] for plugin in loader.all() if is_wanted(plugin._original_path)]


def find(action: Any, folder: str, path: str) -> str:
    return str(action._find_needle(folder, path))


def environment_of(action: Any) -> dict[str, str]:
    environment: dict[str, Any] = {}
    action._compute_environment_string(environment)
    return {str(name): str(value) for name, value in environment.items()}


def remote_path(action: Any, path: str) -> str:
    return str(action._remote_expand_user(path))


def is_pipelining_enabled(action: Any) -> bool:
    return bool(action._is_pipelining_enabled("new"))


def execute(action: Any, command: str, data: bytes | None) -> dict[str, Any]:
    return dict(action._low_level_execute_command(command, in_data=data))


@contextlib.contextmanager
def remote_file(action: Any, data: bytes) -> Iterator[str]:
    """In Ansible's private temporary folder on the task's host, readable to the user that the task runs as."""
    folder = action._make_tmp_path()
    try:
        file = action._connection._shell.join_path(folder, "input")
        action._transfer_data(file, data)
        action._fixup_perms2([folder, file])
        yield file
    finally:
        action._remove_tmp_path(folder, force=True)
